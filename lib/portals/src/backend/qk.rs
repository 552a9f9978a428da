//! The engine in QK, reached through the calls and rings of [`qk_abi::portals`].

use super::{Backend, Channel};
use crate::{Result, Status};
use core::ffi::c_int;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::time::Duration;
use engine::{Command, Flavor};
use portals_sys::{PTL_FAIL, PTL_NO_SPACE, PTL_PID_IN_USE};
use qk_abi::layout::{NODE_PAGE, NodePage};
use qk_abi::portals::{CLOSE, COMMAND_SLOTS, CommandRing, CommandSlot, FOREVER, Identity, OPEN, SUBMIT, WAIT, Watch};
use std::alloc::{Layout, alloc_zeroed, dealloc};

/// Makes one of QK's calls, and returns its `errno`. The process's own `errno` is left alone.
///
/// # Safety
/// The arguments are as the call's description asks.
unsafe fn call(number: u64, arguments: [u64; 3]) -> c_int {
    let result: u64;
    // SAFETY: The kernel changes only these registers, and the memory that the caller has given it.
    unsafe {
        core::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0],
            in("rsi") arguments[1],
            in("rdx") arguments[2],
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    result.wrapping_neg() as c_int
}

fn status(errno: c_int) -> Result<()> {
    match errno {
        0 => Ok(()),
        libc::EINVAL => Err(Status::INVALID),
        libc::EBUSY => Err(Status(PTL_PID_IN_USE)),
        libc::ENOMEM => Err(Status(PTL_NO_SPACE)),
        // Linux has none of the calls.
        _ => Err(Status(PTL_FAIL)),
    }
}

pub struct Qk;

impl Backend for Qk {
    fn open(&self, flavor: Flavor) -> Result<(Box<dyn Channel>, Identity)> {
        let ring = Ring::new()?;
        let mut identity = Identity::default();
        // SAFETY: The ring lives until the interface is closed, and `identity` is written only during the call.
        status(unsafe { call(OPEN, [flavor as u64, ring.0.as_ptr() as u64, &raw mut identity as u64]) })?;
        Ok((Box::new(Commands { flavor, ring, written: 0, checked: 0, refusal: Ok(()) }), identity))
    }

    fn wait(&self, watches: &[Watch], timeout: Option<Duration>) -> Result<()> {
        let nanoseconds = timeout.and_then(|timeout| timeout.as_nanos().try_into().ok()).unwrap_or(FOREVER);
        // SAFETY: The call only reads `watches`.
        match unsafe { call(WAIT, [watches.as_ptr() as u64, watches.len() as u64, nanoseconds]) } {
            libc::EINTR | libc::ETIMEDOUT => Ok(()),
            errno => status(errno),
        }
    }

    fn should_spin(&self) -> bool {
        // SAFETY: Only a process that has a queue waits, so this is QK, which shows every process that page.
        unsafe { &*(NODE_PAGE as *const NodePage) }.crowded.load(Relaxed) == 0
    }
}

/// Owns a [`CommandRing`]. QK writes to it, so it is never reached through a reference to the whole.
struct Ring(NonNull<CommandRing>);

// SAFETY: The ring is plain memory that belongs to no thread.
unsafe impl Send for Ring {}

impl Ring {
    const LAYOUT: Layout = Layout::new::<CommandRing>();

    fn new() -> Result<Self> {
        // SAFETY: The layout is not empty.
        NonNull::new(unsafe { alloc_zeroed(Self::LAYOUT) }).map(|ring| Self(ring.cast())).ok_or(Status(PTL_NO_SPACE))
    }

    fn slot(&self, sequence: u64) -> *mut CommandSlot {
        self.0.as_ptr().wrapping_byte_add(CommandRing::slot_offset(sequence) as usize).cast()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout, and QK has let go of it.
        unsafe { dealloc(self.0.as_ptr().cast(), Self::LAYOUT) }
    }
}

struct Commands {
    flavor: Flavor,
    ring: Ring,
    /// How many commands have been put in the ring.
    written: u64,
    /// How many of them have been completed and looked at.
    checked: u64,
    /// The first error of a deferred command that has not been reported.
    refusal: Result<()>,
}

impl Commands {
    /// Makes a call that takes only the flavor, again and again while signals interrupt it.
    fn call(&self, number: u64) -> Result<()> {
        loop {
            // SAFETY: QK has had the ring since `open`, and its commands name only memory that the program gave.
            match unsafe { call(number, [self.flavor as u64, 0, 0]) } {
                libc::EINTR => {}
                errno => return status(errno),
            }
        }
    }

    /// Has QK complete everything in the ring. The commands before number `end` are deferred ones.
    fn submit(&mut self, end: u64) -> Result<()> {
        // SAFETY: The ring is alive, and the field is an atomic.
        unsafe { &(*self.ring.0.as_ptr()).submitted }.store(self.written, Release);
        let deferred = core::mem::replace(&mut self.checked, self.written)..end;
        self.call(SUBMIT)?;
        for sequence in deferred {
            self.refusal = self.refusal.and(self.result(sequence).map(drop));
        }
        Ok(())
    }

    fn result(&self, sequence: u64) -> Result<u64> {
        // SAFETY: The slot is in the ring, and QK has finished with it.
        let completion = unsafe { (*self.ring.slot(sequence)).completion };
        // The engine's numbers for errors are the C interface's.
        if completion.error == 0 { Ok(completion.value) } else { Err(Status(completion.error as c_int)) }
    }
}

impl Channel for Commands {
    fn execute(&mut self, command: Command) -> Result<u64> {
        self.defer(command)?;
        let own = self.written - 1;
        self.submit(own)?;
        self.result(own)
    }

    fn defer(&mut self, command: Command) -> Result<()> {
        if self.written - self.checked == COMMAND_SLOTS {
            self.flush()?;
        }
        // SAFETY: The slot is in the ring, and QK has finished with the command that was there.
        unsafe { (&raw mut (*self.ring.slot(self.written)).command).write(command) };
        self.written += 1;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.checked == self.written { Ok(()) } else { self.submit(self.written) }
    }

    fn take_refusal(&mut self) -> Result<()> {
        core::mem::replace(&mut self.refusal, Ok(()))
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        // These fail only in a forked child, which never had the interface.
        let _ = self.flush();
        let _ = self.call(CLOSE);
    }
}
