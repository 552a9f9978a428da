//! A thread, as its own system calls see it, and the loop that runs it.

use crate::files::Files;
use crate::memory::{Memory, policy::Policy};
use crate::platform::{self, Cpu, Platform, Space, Stop};
use crate::process::{Attention, Pid, Process, Thread};
use crate::signal::{AlternateStack, SignalSet};
use crate::strace::Tracer;
use crate::{Job, Rank, syscall};
use alloc::sync::Arc;
use core::cell::{Cell, Ref, RefCell};
use wire::Core;

/// The calling thread. It lives on that thread's kernel stack, and no other thread ever sees it.
pub struct Task {
    pub(crate) job: Arc<Job>,
    pub(crate) process: Arc<Process>,
    pub(crate) thread: Arc<Thread>,
    pub(crate) handle: Arc<dyn platform::Thread>,
    pub(crate) memory: RefCell<Arc<Memory>>,
    /// The core whose load it counts in.
    pub(crate) core: Cell<Core>,
    pub(crate) local: Local,
}

/// What only the thread itself reads or sets.
#[derive(Default)]
pub(crate) struct Local {
    /// The word to clear when it ends.
    pub clear_tid: Cell<u64>,
    pub robust_list: Cell<u64>,
    /// What it passed to `exit`.
    pub status: Cell<u8>,
    /// The system call that it was in when it was told to end.
    pub last_call: Cell<Option<u64>>,
    pub alternate_stack: Cell<AlternateStack>,
    /// The mask to go back to once the signal that interrupted a `sigsuspend` or the like has been dealt with.
    pub saved_mask: Cell<Option<SignalSet>>,
    pub policy: Cell<Policy>,
}

impl Task {
    /// Its job.
    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    /// Its rank.
    pub fn rank(&self) -> &Arc<Rank> {
        self.process.rank()
    }

    /// Its process.
    pub fn process(&self) -> &Arc<Process> {
        &self.process
    }

    /// Its id.
    pub fn tid(&self) -> Pid {
        self.thread.tid()
    }

    /// The kernel.
    pub fn platform(&self) -> &dyn Platform {
        &**self.job.platform()
    }

    /// Its process's descriptors.
    pub fn files(&self) -> &Files {
        self.process.files()
    }

    /// Its page tables.
    pub fn space(&self) -> Ref<'_, dyn Space> {
        Ref::map(self.memory(), |memory| &**memory.space())
    }

    /// Whether it has a signal to act on, or is to end.
    pub fn is_interrupted(&self) -> bool {
        self.thread.attention().intersects(Attention::SIGNAL | Attention::END)
    }

    /// Whether it is to end.
    pub fn is_killed(&self) -> bool {
        self.thread.attention().contains(Attention::END)
    }

    pub(crate) fn memory(&self) -> Ref<'_, Arc<Memory>> {
        self.memory.borrow()
    }

    pub(crate) fn handle(&self) -> &Arc<dyn platform::Thread> {
        &self.handle
    }

    /// Runs user code, and serves it, until the thread is to end.
    pub(crate) fn run(&self, cpu: &mut dyn Cpu) {
        let (mut call, tracer) = (None, Tracer::of(self));
        while self.attend(cpu, call) {
            call = match &tracer {
                None => self.run_quietly(cpu),
                Some(tracer) => tracer.step(self, cpu),
            };
        }
        self.local.last_call.set(call);
    }

    /// The fast path: serves system calls until the thread needs attention. Returns the number of the call that has
    /// just ended, if one has.
    fn run_quietly(&self, cpu: &mut dyn Cpu) -> Option<u64> {
        let thread = &*self.thread;
        loop {
            match cpu.run() {
                Stop::Syscall => {
                    if let Some(number) = syscall::serve(self, cpu, || !thread.attention().is_empty()) {
                        return Some(number);
                    }
                }
                Stop::Kicked => return None,
                Stop::Exception { vector, error, address } => {
                    self.take_exception(cpu, vector, error, address);
                    return None;
                }
            }
        }
    }

    /// Does whatever must come before more user code. False if there is to be none.
    #[inline(never)]
    fn attend(&self, cpu: &mut dyn Cpu, call: Option<u64>) -> bool {
        self.deliver_signals(cpu, call);
        if self.thread.attention().contains(Attention::MOVE) {
            self.settle(cpu);
        }
        !self.is_killed()
    }
}
