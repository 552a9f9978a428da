//! What a core does while it has no thread to run: it halts, or in accelerated mode it may poll.

use super::{here, interrupt, system};
use crate::portals::{self, Duty};
use crate::{clock, cpu};

/// Returns when there may be a thread to run.
pub fn wait() {
    match portals::accelerate() {
        Duty::None => halt(None),
        Duty::Return(time) => halt(Some(time)),
        Duty::Poll => system::without_net_interrupts(poll),
    }
}

fn halt(until: Option<clock::Instant>) {
    here().own.lock().arm(clock::now(), until);
    cpu::this().halt_unless_alerted().into_iter().for_each(interrupt);
}

fn poll() {
    here().own.lock().arm(clock::now(), None);
    while !cpu::this().is_alerted() && portals::accelerate() == Duty::Poll {
        system::poll_net_if_due();
        if let Some(vector) = cpu::take_interrupt() {
            return interrupt(vector);
        }
    }
}
