//! The PCT's main on QK: a ring-3 program that joins the `pct` crate's policy to QK's calls.

#![no_std]

extern crate alloc;

use alloc::string::{String, ToString};
use alloc::{borrow::Cow, vec, vec::Vec};
use core::time::Duration;
use pct::{Event, Kernel, Pct, Peers};
use qk_abi::pct::{Inventory, MAX_CALL, Notice, Request, Scrubbing};
use wire::control::{Message, NodeInfo};
use wire::ending::NodeReport;
use wire::job::Job;
use wire::{Nid, NodeRanks};

#[cfg_attr(feature = "image", global_allocator)]
static HEAP: freestanding::Heap = freestanding::Heap::new();

/// Where QK starts the PCT.
///
/// # Safety
/// The `len` bytes at `heap` must be the program's to keep.
#[cfg_attr(feature = "image", unsafe(export_name = "_start"))]
pub unsafe extern "C" fn main(heap: *mut u8, len: usize) -> ! {
    // SAFETY: the caller's promise is `add`'s.
    unsafe { HEAP.add(heap, len) };
    let mut calls = Calls { answer: vec![0; MAX_CALL] };
    let inventory: Inventory = calls.ask(&Request::Inventory);
    let mut pct = Pct::new(inventory.nid);
    let info = NodeInfo { cores: inventory.cores, free_bytes: inventory.memory.iter().map(|extent| extent.len).sum() };
    let mut qk = Qk { calls, inventory };
    qk.send(Nid::SERVICE, &Message::Ready(info));
    loop {
        while pct.is_between_jobs() && qk.scrub() == Scrubbing::Unfinished {}
        let deadline = pct.deadline().map(|deadline| deadline.as_nanos() as u64);
        let event = match qk.calls.ask(&Request::Wait(deadline)) {
            Notice::Message { from, bytes } => match wire::decode(bytes) {
                Ok(message) => Event::Message { from, message },
                // The answer's first byte tells the sender which version this node speaks.
                Err(_) => {
                    qk.send(from, &Message::Ready(info));
                    continue;
                }
            },
            Notice::RankEnded(end) => Event::RankEnded(end),
            Notice::Lost(nid) => Event::Lost(nid),
            Notice::Tick => Event::Tick,
        };
        pct.handle(event, &mut qk);
    }
}

/// QK, as the policy sees it.
struct Qk {
    calls: Calls,
    inventory: Inventory,
}

impl Qk {
    /// A page at a time, because the node takes no interrupt during a call, and must not fall silent.
    fn scrub(&mut self) -> Scrubbing {
        self.calls.ask(&Request::Scrub)
    }
}

impl Peers for Qk {
    fn send(&mut self, to: Nid, message: &Message) {
        self.calls.ask(&Request::Send { to, bytes: &wire::encode(message) })
    }

    fn forget(&mut self, nid: Nid) {
        self.calls.ask(&Request::Forget(nid))
    }
}

impl Kernel for Qk {
    fn now(&mut self) -> Duration {
        Duration::from_nanos(self.calls.ask(&Request::Now))
    }

    fn hears(&mut self, nid: Nid) -> Option<bool> {
        self.calls.ask(&Request::Hears(nid))
    }

    fn start(&mut self, job: &Job, ranks: NodeRanks) -> Result<(), String> {
        while self.scrub() != Scrubbing::Done {}
        let grants = pct::grants::divide(&self.inventory, ranks.count, job.resources);
        self.calls
            .ask(&Request::Start { job: Cow::Borrowed(job), grants: grants.map_err(|misfit| misfit.to_string())? })
    }

    fn signal(&mut self, signal: u8) {
        self.calls.ask(&Request::Signal(signal))
    }

    fn finish(&mut self) -> NodeReport {
        self.calls.ask(&Request::Revoke)
    }

    fn forget_peers(&mut self) {
        self.calls.ask(&Request::ForgetPeers)
    }

    fn reclaim(&mut self) -> Result<NodeInfo, String> {
        let free = self.calls.ask::<Result<u64, String>>(&Request::Reclaim)?;
        Ok(NodeInfo { cores: self.inventory.cores, free_bytes: free + HEAP.free() as u64 })
    }

    fn log(&mut self, line: &str) {
        self.calls.ask(&Request::Log(line))
    }
}

/// Makes calls, with one buffer for their answers.
struct Calls {
    answer: Vec<u8>,
}

impl Calls {
    fn ask<'a, T: serde::Deserialize<'a>>(&'a mut self, request: &Request) -> T {
        let len = call(&wire::encode(request), &mut self.answer);
        wire::decode(&self.answer[..len]).expect("QK and the PCT are built together")
    }
}

fn call(request: &[u8], answer: &mut [u8]) -> usize {
    let len;
    // SAFETY: QK reads the one slice and writes within the other, and changes only the registers named here.
    unsafe {
        core::arch::asm!(
            "syscall",
            in("rdi") request.as_ptr(), in("rsi") request.len(), in("rdx") answer.as_mut_ptr(), in("r10") answer.len(),
            lateout("rax") len, lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    len
}

#[cfg(feature = "image")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    loop {
        call(&wire::encode(&Request::Panic(&info.to_string())), &mut []);
    }
}
