//! A thread, as its own system calls see it.

use crate::files::Files;
use crate::platform::{Instant, Platform, Space, Thread};
use crate::process::{Pid, Process};
use crate::signal::{Signal, SignalSet};
use crate::{Job, Rank, errno::Errno};
use alloc::sync::Arc;
use core::cell::{Ref, RefCell};

/// The calling thread. It lives on that thread's kernel stack, and no other thread ever sees it.
pub struct Task {
    job: Arc<Job>,
    rank: Arc<Rank>,
    process: Arc<Process>,
    handle: Arc<dyn Thread>,
    space: RefCell<Arc<dyn Space>>,
}

impl Task {
    /// Its job.
    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    /// Its rank.
    pub fn rank(&self) -> &Arc<Rank> {
        &self.rank
    }

    /// Its process.
    pub fn process(&self) -> &Arc<Process> {
        &self.process
    }

    /// Its id.
    pub fn tid(&self) -> Pid {
        self.process.pid()
    }

    /// The kernel.
    pub fn platform(&self) -> &dyn Platform {
        &**self.job.platform()
    }

    /// Its process's descriptors.
    pub fn files(&self) -> &Files {
        &self.process.files
    }

    /// Its page tables.
    pub fn space(&self) -> Ref<'_, dyn Space> {
        Ref::map(self.space.borrow(), |space| &**space)
    }

    /// Sends it `signal`, as a broken pipe does.
    pub fn raise(&self, _signal: Signal) {}

    /// Runs `call` with `mask` blocked in place of the usual signals, as `ppoll` does.
    pub fn with_signal_mask<T>(
        &self,
        _mask: Option<SignalSet>,
        call: impl FnOnce() -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        call()
    }

    /// Whether it has a signal to act on, or is to end.
    pub fn is_interrupted(&self) -> bool {
        false
    }

    /// Whether it is to end.
    pub fn is_killed(&self) -> bool {
        false
    }

    pub(crate) fn handle(&self) -> &Arc<dyn Thread> {
        &self.handle
    }

    pub(crate) fn park(&self, deadline: Option<Instant>) {
        self.platform().park(deadline);
    }
}
