//! Waiting in a system call.

use crate::platform::{Instant, Thread};
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use core::ops::{Deref, DerefMut};

/// Threads that wait for something to change. Change it first, then notify.
#[derive(Default)]
pub struct WaitQueue(spin::Mutex<Vec<Arc<dyn Thread>>>);

impl WaitQueue {
    /// A queue with nobody in it.
    pub const fn new() -> Self {
        Self(spin::Mutex::new(Vec::new()))
    }

    /// Makes every waiter look at its condition again. It never waits.
    pub fn notify_all(&self) {
        // A waiter takes the lock as soon as it wakes, and a virtual core that it wakes may displace this one.
        let waiters = self.0.lock();
        let (first, others) = (waiters.first().cloned(), waiters.get(1..).unwrap_or_default().to_vec());
        drop(waiters);
        first.into_iter().chain(others).for_each(|thread| thread.unpark());
    }

    fn join(&self, thread: &Arc<dyn Thread>) {
        self.0.lock().push(thread.clone());
    }

    fn leave(&self, thread: &Arc<dyn Thread>) {
        let mut waiters = self.0.lock();
        if let Some(index) = waiters.iter().position(|waiter| Arc::ptr_eq(waiter, thread)) {
            waiters.swap_remove(index);
        }
    }
}

/// What may end a wait early.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// Any signal that the thread has to act on.
    Interruptible,
    /// Only the end of the thread.
    Killable,
    /// Nothing. What it waits for must come soon, even to a job that is being killed.
    Uninterruptible,
}

/// Why a wait ended before its condition held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WaitError {
    /// The deadline passed.
    TimedOut,
    /// A signal arrived, or the thread is to end.
    Interrupted,
}

impl From<WaitError> for Errno {
    fn from(error: WaitError) -> Self {
        match error {
            WaitError::TimedOut => Errno::TIMEDOUT,
            WaitError::Interrupted => Errno::RESTART,
        }
    }
}

impl Task {
    /// Waits until `condition` gives a value, the deadline passes or a signal arrives.
    pub fn wait_until<T>(
        &self,
        queue: &WaitQueue,
        deadline: Option<Instant>,
        condition: impl FnMut() -> Option<T>,
    ) -> Result<T, WaitError> {
        self.wait_on(&[queue], Patience::Interruptible, deadline, condition)
    }

    /// Like [`Task::wait_until`], but only a signal that ends the thread interrupts it.
    pub fn wait_killable<T>(
        &self,
        queue: &WaitQueue,
        deadline: Option<Instant>,
        condition: impl FnMut() -> Option<T>,
    ) -> Result<T, WaitError> {
        self.wait_on(&[queue], Patience::Killable, deadline, condition)
    }

    /// Waits on any number of queues. `condition` is tried first, so it wins over a signal or a past deadline.
    pub fn wait_on<T>(
        &self,
        queues: &[&WaitQueue],
        patience: Patience,
        deadline: Option<Instant>,
        mut condition: impl FnMut() -> Option<T>,
    ) -> Result<T, WaitError> {
        if let Some(value) = condition() {
            return Ok(value);
        }
        queues.iter().for_each(|queue| queue.join(self.handle()));
        let outcome = loop {
            if let Some(value) = condition() {
                break Ok(value);
            }
            let interrupted = match patience {
                Patience::Interruptible => self.is_interrupted(),
                Patience::Killable => self.is_killed(),
                Patience::Uninterruptible => false,
            };
            if interrupted {
                break Err(WaitError::Interrupted);
            }
            if deadline.is_some_and(|deadline| self.platform().now() >= deadline) {
                break Err(WaitError::TimedOut);
            }
            self.park(deadline);
        };
        queues.iter().for_each(|queue| queue.leave(self.handle()));
        outcome
    }
}

/// A lock that may be held while waiting, because those who want it sleep.
#[derive(Default)]
pub struct Mutex<T> {
    value: spin::Mutex<T>,
    released: WaitQueue,
}

impl<T> Mutex<T> {
    /// A lock around `value`.
    pub const fn new(value: T) -> Self {
        Self { value: spin::Mutex::new(value), released: WaitQueue::new() }
    }

    /// Takes the lock, unless the thread is killed first.
    pub fn lock(&self, task: &Task) -> Result<MutexGuard<'_, T>, Errno> {
        self.lock_with(task, Patience::Killable)
    }

    /// Takes the lock, unless `patience` runs out.
    pub fn lock_with(&self, task: &Task, patience: Patience) -> Result<MutexGuard<'_, T>, Errno> {
        Ok(task.wait_on(&[&self.released], patience, None, || self.try_lock())?)
    }

    /// Takes the lock if it is free.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        Some(MutexGuard { value: self.value.try_lock()?, _notify: NotifyOnDrop(&self.released) })
    }

    /// The value, for its only owner.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

/// A held [`Mutex`].
pub struct MutexGuard<'a, T> {
    // Fields drop in order, so the lock is free before the waiters wake.
    value: spin::MutexGuard<'a, T>,
    _notify: NotifyOnDrop<'a>,
}

struct NotifyOnDrop<'a>(&'a WaitQueue);

impl Drop for NotifyOnDrop<'_> {
    fn drop(&mut self) {
        self.0.notify_all();
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
