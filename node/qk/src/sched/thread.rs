//! Threads, and switching between a thread's kernel stack and its core's.

use crate::clock::{self, Instant};
use crate::cpu;
use crate::memory::{Grant, STACK_BLOCK, phys};
use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize, Ordering::*};
use linux_abi::platform::Exhausted;
use qk_abi::pct::Phys;
use spin::Mutex;
use wire::Core;

/// The lowest word of every kernel stack, which has no guard page.
const CANARY: u64 = 0x5354_4143_4b21_4b51;

// The states of `Thread::token`.
const AWAKE: u8 = 0;
const UNPARKED: u8 = 1;
const PARKED: u8 = 2;

/// What a thread runs.
pub type Body = Box<dyn FnOnce() + Send>;

/// A thread. It stays on one core unless it moves itself.
pub struct Thread {
    this: Weak<Thread>,
    pub(super) core: AtomicU32,
    token: AtomicU8,
    kicked: AtomicBool,
    /// Its kernel stack pointer, while it is off its core.
    pub(super) rsp: AtomicUsize,
    time: Mutex<Time>,
    pub(super) body: Mutex<Option<Body>>,
    /// Taken when the thread has ended, since handles may outlive it.
    stack: Mutex<Option<Stack>>,
}

#[derive(Default)]
struct Time {
    /// Nanoseconds in the turns that have ended.
    spent: u64,
    /// When this turn began, if the thread is on its core.
    since: Option<Instant>,
}

impl Time {
    fn until(&self, now: Instant) -> u64 {
        self.spent + self.since.map_or(0, |since| now.0.saturating_sub(since.0))
    }
}

struct Stack {
    grant: Arc<Grant>,
    block: Phys,
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the block came from this grant, and its thread has left it for good or never ran.
        unsafe { self.grant.free(self.block, STACK_BLOCK) }
    }
}

impl Thread {
    /// A thread whose first switch goes to `entry`.
    pub(super) fn new(
        grant: &Arc<Grant>,
        core: Core,
        body: Body,
        entry: extern "C" fn() -> !,
    ) -> Result<Arc<Self>, Exhausted> {
        let stack = Stack { block: grant.allocate(STACK_BLOCK)?, grant: grant.clone() };
        // What `switch` pops: six registers and where to go. The last word aligns the stack as a call would.
        let first_frame = [0, 0, 0, 0, 0, 0, entry as usize, 0];
        let bottom = phys::pointer(stack.block);
        // SAFETY: the block is new, and far larger than these words.
        let rsp = unsafe {
            bottom.cast::<u64>().write(CANARY);
            let rsp = bottom.add(STACK_BLOCK as usize).cast::<[usize; 8]>().sub(1);
            rsp.write(first_frame);
            rsp.addr()
        };
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            core: core.0.into(),
            token: AWAKE.into(),
            kicked: false.into(),
            rsp: rsp.into(),
            time: Mutex::default(),
            body: Mutex::new(Some(body)),
            stack: Mutex::new(Some(stack)),
        }))
    }

    /// Its core.
    pub fn core(&self) -> Core {
        Core(self.core.load(SeqCst))
    }

    /// Ends its current or next [`park`](super::park).
    pub fn unpark(&self) {
        if self.token.swap(UNPARKED, AcqRel) == PARKED
            && let Some(thread) = self.this.upgrade()
        {
            super::wake(thread);
        }
    }

    /// Whether it has been kicked since the last call.
    pub fn take_kick(&self) -> bool {
        self.kicked.swap(false, SeqCst)
    }

    /// Whether it has been kicked, so that a wait in one of QK's own calls should end.
    pub fn is_kicked(&self) -> bool {
        self.kicked.load(SeqCst)
    }

    /// Marks it parked, unless it has been unparked since its last wait.
    pub(super) fn begin_park(&self) -> bool {
        self.token.compare_exchange(AWAKE, PARKED, AcqRel, Acquire).is_ok()
    }

    /// Uses up the unpark that ended a wait.
    pub(super) fn end_park(&self) {
        self.token.swap(AWAKE, AcqRel);
    }

    /// Notes that it comes onto its core.
    pub(super) fn begin_turn(&self, now: Instant) {
        self.time.lock().since = Some(now);
    }

    /// Notes that it has left its core.
    pub(super) fn end_turn(&self, now: Instant) {
        let mut time = self.time.lock();
        *time = Time { spent: time.until(now), since: None };
        if let Some(stack) = &*self.stack.lock() {
            // SAFETY: the block is this thread's, and it is not running.
            let lowest = unsafe { phys::pointer(stack.block).cast::<u64>().read() };
            assert!(lowest == CANARY, "a kernel stack overflowed");
        }
    }

    /// Frees the stack of a thread that has ended.
    pub(super) fn bury(&self) {
        self.stack.lock().take();
    }
}

impl linux_abi::platform::Thread for Thread {
    fn unpark(&self) {
        self.unpark();
    }

    fn kick(&self) {
        self.kicked.store(true, SeqCst);
        self.unpark();
        cpu::get(self.core()).alert();
    }

    fn cpu_time(&self) -> u64 {
        self.time.lock().until(clock::now())
    }
}

/// Saves the stack pointer in `from`, and goes on from the one in `to`.
///
/// # Safety
/// `to` must hold what `switch` or [`Thread::new`] put there, for a stack that no core is on.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn switch(from: &AtomicUsize, to: &AtomicUsize) {
    core::arch::naked_asm!(
        ".irp register, rbx, rbp, r12, r13, r14, r15",
        "push \\register",
        ".endr",
        "mov [rdi], rsp",
        "mov rsp, [rsi]",
        ".irp register, r15, r14, r13, r12, rbp, rbx",
        "pop \\register",
        ".endr",
        "ret",
    )
}
