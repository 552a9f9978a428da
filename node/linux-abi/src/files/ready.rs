//! How a file says that it is ready, and how to wait until it is.

use crate::platform::Instant;
use crate::wait::WaitQueue;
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
        /// The peer will send no more.
        const RDHUP = linux::POLLRDHUP;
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
    pub(super) active: bool,
    pub(super) queues: Vec<Arc<WaitQueue>>,
    pub(super) deadline: Option<Instant>,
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
}
