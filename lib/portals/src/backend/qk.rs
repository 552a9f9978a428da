//! The engine in QK, reached through the calls and rings of [`qk_abi::portals`].
//!
//! In accelerated mode a thread makes no call: it writes its commands, and polls for whatever it needs. Only if others
//! need its core, or the real one under that, does it wait in QK as in generic mode.

mod vetting;

use super::{Backend, Channel};
use crate::{Result, Status};
use core::ffi::c_int;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::time::Duration;
use engine::{Command, Flavor};
use portals_sys::{PTL_FAIL, PTL_NO_SPACE, PTL_PID_IN_USE};
use qk_abi::layout::{NODE_PAGE, NodePage};
use qk_abi::portals::{CLOSE, COMMAND_SLOTS, CommandRing, CommandSlot, FOREVER, Identity, OPEN, SUBMIT, WAIT, Watch};
use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::sync::Once;
use std::time::Instant;
use vetting::Vetting;

/// How long a thread polls for a command to complete. After that, it asks QK what has become of it.
const PATIENCE: Duration = Duration::from_secs(2);

/// How many forks lie between this process and the one that loaded the library.
static FORKS: AtomicU32 = AtomicU32::new(0);

fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static COUNTING: Once = Once::new();
    // SAFETY: The handler is safe at any time.
    COUNTING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Only for a process that has opened an interface.
fn node() -> &'static NodePage {
    // SAFETY: So this is QK, which shows every process that page.
    unsafe { &*(NODE_PAGE as *const NodePage) }
}

/// Whether a thread that waits can poll for as long as it takes, at nobody's expense.
fn may_poll() -> bool {
    let NodePage { accelerated, crowded, contended, .. } = node();
    accelerated.load(Relaxed) != 0 && crowded.load(Relaxed) == 0 && contended.load(Relaxed) == 0
}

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
        count_forks();
        let (vetting, forks) = (Vetting::new(flavor, identity.size), FORKS.load(Relaxed));
        Ok((Box::new(Commands { flavor, ring, vetting, forks, written: 0, checked: 0, refusal: Ok(()) }), identity))
    }

    fn wait(&self, watches: &[Watch], timeout: Option<Duration>) -> Result<()> {
        if may_poll() {
            core::hint::spin_loop();
            return Ok(());
        }
        let nanoseconds = timeout.and_then(|timeout| timeout.as_nanos().try_into().ok()).unwrap_or(FOREVER);
        // SAFETY: The call only reads `watches`.
        match unsafe { call(WAIT, [watches.as_ptr() as u64, watches.len() as u64, nanoseconds]) } {
            libc::EINTR | libc::ETIMEDOUT => Ok(()),
            errno => status(errno),
        }
    }

    fn should_spin(&self) -> bool {
        node().crowded.load(Relaxed) == 0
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

    /// Lets QK carry out the first `count` commands.
    fn submit(&self, count: u64) {
        // SAFETY: The ring is alive, and the field is an atomic.
        unsafe { &(*self.0.as_ptr()).submitted }.0.store(count, Release);
    }

    fn completed(&self) -> u64 {
        // SAFETY: As above.
        unsafe { &(*self.0.as_ptr()).completed }.0.load(Acquire)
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
    vetting: Vetting,
    /// What [`FORKS`] is in the process that has the interface.
    forks: u32,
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

    /// Whether a core watches the ring. None watches a forked child's copy.
    fn is_watched(&self) -> bool {
        node().accelerated.load(Relaxed) != 0 && self.forks == FORKS.load(Relaxed)
    }

    /// Submits everything in the ring, and waits until the first `count` commands are complete.
    fn complete(&self, count: u64) -> Result<()> {
        self.ring.submit(self.written);
        if self.is_watched() && self.poll_until(count) { Ok(()) } else { self.call(SUBMIT) }
    }

    /// Returns whether the first `count` commands were completed before it had to give up.
    fn poll_until(&self, count: u64) -> bool {
        const POLLS_A_LOOK_AT_THE_CLOCK: u32 = 1 << 10;
        let mut began = None;
        while began.is_none_or(|began: Instant| began.elapsed() < PATIENCE) {
            for _ in 0..POLLS_A_LOOK_AT_THE_CLOCK {
                match self.ring.completed() >= count {
                    false if may_poll() => core::hint::spin_loop(),
                    complete => return complete,
                }
            }
            began.get_or_insert_with(Instant::now);
        }
        false
    }

    /// Waits for the first `count` commands. Those before number `end` are ones that nobody has waited for.
    fn settle(&mut self, count: u64, end: u64) -> Result<()> {
        let unchecked = core::mem::replace(&mut self.checked, count)..end;
        self.complete(count)?;
        for sequence in unchecked {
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
        if self.is_watched() && self.vetting.vouches_for(&command) {
            self.ring.submit(self.written);
            return Ok(0);
        }
        let own = self.written - 1;
        self.settle(self.written, own)?;
        self.result(own).inspect(|&value| self.vetting.learn(&command, value))
    }

    fn defer(&mut self, command: Command) -> Result<()> {
        if self.written - self.checked == COMMAND_SLOTS {
            // The other half keeps an accelerator busy meanwhile.
            let half = self.checked + COMMAND_SLOTS / 2;
            self.settle(half, half)?;
        }
        // SAFETY: The slot is in the ring, and QK has finished with the command that was there.
        unsafe { (&raw mut (*self.ring.slot(self.written)).command).write(command) };
        self.written += 1;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.checked == self.written { Ok(()) } else { self.settle(self.written, self.written) }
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
