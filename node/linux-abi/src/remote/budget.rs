//! Bounds on the memory that forwarded I/O takes.

use crate::wait::WaitQueue;
use crate::{Task, errno::Errno};
use alloc::sync::Arc;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// A number of bytes that a node's threads share.
pub struct Budget {
    free: AtomicUsize,
    returned: WaitQueue,
}

/// Some of a [`Budget`], until it is dropped.
pub struct Permit {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    /// A budget of `bytes`.
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self { free: AtomicUsize::new(bytes), returned: WaitQueue::new() })
    }

    /// Takes `bytes` if they are free.
    pub fn try_take(self: &Arc<Self>, bytes: usize) -> Option<Permit> {
        self.free.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(bytes)).ok()?;
        Some(Permit { budget: self.clone(), bytes })
    }

    /// Waits for `bytes`. The caller must hold no permit that only it can give back, or two callers could deadlock.
    pub fn take(self: &Arc<Self>, task: &Task, bytes: usize) -> Result<Permit, Errno> {
        Ok(task.wait_killable(&self.returned, None, || self.try_take(bytes))?)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.free.fetch_add(self.bytes, SeqCst);
            self.budget.returned.notify_all();
        }
    }
}
