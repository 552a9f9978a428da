//! How a file says that it is ready, and how to wait until it is.

use super::Transfer;
use crate::platform::Instant;
use crate::user::SMALL_ARRAY;
use crate::wait::{Patience, WaitError, WaitQueue};
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use linux_raw_sys::general as linux;

bitflags::bitflags! {
    /// `poll(2)`'s events, which are also epoll's.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct Events: u32 {
        /// Reading would not wait.
        const IN = linux::POLLIN;
        /// Urgent data has arrived.
        const PRI = linux::POLLPRI;
        /// Writing would not wait.
        const OUT = linux::POLLOUT;
        /// An error is pending, or a pipe has no reader.
        const ERR = linux::POLLERR;
        /// The peer is gone.
        const HUP = linux::POLLHUP;
        /// Another name for [`Events::IN`], which files need not report.
        const RDNORM = linux::POLLRDNORM;
        /// Another name for [`Events::OUT`], which files need not report.
        const WRNORM = linux::POLLWRNORM;
        /// The peer will send no more.
        const RDHUP = linux::POLLRDHUP;
    }
}

impl Events {
    /// The events, with both names of each that has two.
    pub(super) fn with_synonyms(self) -> Self {
        let pairs = [Self::IN | Self::RDNORM, Self::OUT | Self::WRNORM];
        pairs.into_iter().filter(|&pair| self.intersects(pair)).fold(self, Self::union)
    }

    /// The events if `condition` holds, and else none.
    pub(super) fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::empty() }
    }
}

/// The state of a file, for polling.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Readiness {
    /// What holds now.
    pub events: Events,
    /// Changes whenever input arrives, so that edge-triggered epoll can tell new input from old.
    pub input_edge: u32,
    /// Changes whenever there is room to write again.
    pub output_edge: u32,
}

/// What a poll must wait on to learn that its files have changed.
#[derive(Default)]
pub struct Watch {
    /// False for a poll that will not wait, which then costs no allocation.
    active: bool,
    queues: Vec<Arc<WaitQueue>>,
    deadline: Option<Instant>,
}

impl Watch {
    /// Look again when `queue` is notified.
    pub fn queue(&mut self, queue: &Arc<WaitQueue>) {
        if self.active {
            self.queues.push(queue.clone());
        }
    }

    /// Look again at `instant`.
    pub fn deadline(&mut self, instant: Instant) {
        self.deadline = Some(self.deadline.map_or(instant, |earlier| earlier.min(instant)));
    }

    fn is_like(&self, other: &Self) -> bool {
        self.deadline == other.deadline && self.queues.iter().map(Arc::as_ptr).eq(other.queues.iter().map(Arc::as_ptr))
    }
}

/// Calls `scan` until it counts some ready file, for `timeout` nanoseconds or for ever. A scan that succeeds at once,
/// or may not wait, touches neither the clock nor a queue.
pub(super) fn wait_for_any(
    task: &Task,
    timeout: Option<u64>,
    mut scan: impl FnMut(&mut Watch) -> Result<usize, Errno>,
) -> Result<usize, Errno> {
    let ready = scan(&mut Watch::default())?;
    if ready > 0 || timeout == Some(0) {
        return Ok(ready);
    }
    let deadline = timeout.map(|timeout| task.deadline_in(timeout));
    let mut watched = Watch::default();
    loop {
        // What must be watched can change during the wait, as when a file is added to an epoll set.
        let look = || {
            let mut watch = Watch { active: true, ..Watch::default() };
            let ready = scan(&mut watch);
            (ready != Ok(0) || !watch.is_like(&watched)).then_some((ready, watch))
        };
        let queues: Vec<&WaitQueue> = watched.queues.iter().map(|queue| &**queue).collect();
        let until = deadline.into_iter().chain(watched.deadline).min();
        match task.wait_on(&queues, Patience::Interruptible, until, look) {
            Ok((Ok(0), watch)) if size_of_val(&watch.queues[..]) > SMALL_ARRAY && task.platform().heap_is_low() => {
                return Err(Errno::NOMEM);
            }
            Ok((Ok(0), watch)) => watched = watch,
            Ok((ready, _)) => return ready,
            Err(WaitError::Interrupted) => return Err(Errno::RESTART_UNLESS_HANDLED),
            Err(WaitError::TimedOut) if until == deadline => return Ok(0),
            Err(WaitError::TimedOut) => {}
        }
    }
}

/// How long an operation that cannot go on may wait.
#[derive(Clone, Copy)]
pub(super) enum Blocking {
    Never,
    Until(Instant),
    Always,
}

impl Blocking {
    pub fn unless(nonblocking: bool) -> Self {
        if nonblocking { Self::Never } else { Self::Always }
    }

    /// For a read or write of a file that has no offsets.
    pub fn for_stream(how: Transfer) -> Result<Self, Errno> {
        if how.offset.is_some() { Err(Errno::SPIPE) } else { Ok(Self::unless(how.nonblocking)) }
    }

    /// Tries `attempt` again whenever `queue` is notified, while it fails with `EAGAIN`.
    pub fn retry<T>(
        self,
        task: &Task,
        queue: &WaitQueue,
        mut attempt: impl FnMut() -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        let deadline = match self {
            Self::Never => return attempt(),
            Self::Until(deadline) => Some(deadline),
            Self::Always => None,
        };
        match task.wait_until(queue, deadline, || Some(attempt()).filter(|done| !matches!(done, Err(Errno::AGAIN)))) {
            Ok(done) => done,
            Err(WaitError::TimedOut) => Err(Errno::AGAIN),
            Err(WaitError::Interrupted) => Err(if deadline.is_some() { Errno::INTR } else { Errno::RESTART }),
        }
    }
}

/// Calls `step` with the count so far until that is `len`, or a step does nothing. An error counts only if it comes
/// first.
pub(super) fn transfer_all(len: usize, mut step: impl FnMut(usize) -> Result<usize, Errno>) -> Result<usize, Errno> {
    let mut done = step(0)?;
    while 0 < done && done < len {
        match step(done) {
            Ok(0) | Err(_) => break,
            Ok(more) => done += more,
        }
    }
    Ok(done)
}
