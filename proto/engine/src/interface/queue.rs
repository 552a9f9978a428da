//! Event queues. The events lie in the process's memory; only the counts are kept here.

use super::{Host, Interface};
use crate::slab::Slab;
use crate::{Class, Error, Event, Flavor, Handle, limits};

/// The most events that one request can cause: its own, its overflow, two unlinks and a freeing.
const EVENTS_A_REQUEST: u64 = 5;

/// Where a queue's events go. Event number `n` is in slot `n % slots`, so a full ring loses its oldest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ring {
    /// Where it lies. Only the [`Host`] knows its layout.
    pub address: u64,
    /// How many events it has room for.
    pub slots: u64,
}

impl Ring {
    /// The slots of a queue for `count` events, if there may be one. Flow control lets other processes fill `count`.
    /// As many again are for the process's own operations, so that a flood cannot make it lose their events.
    pub fn slots_for(count: u64) -> Option<u64> {
        // Each portal may have to say that it is disabled, and the slot that is being written cannot be read.
        const SPARE: u64 = EVENTS_A_REQUEST + limits::PORTALS as u64 + 1;
        (1..=limits::QUEUE_EVENTS).contains(&count).then(|| 2 * count + SPARE)
    }
}

struct Queue {
    ring: Ring,
    count: u64,
    written: u64,
    /// What the process last said that it had taken, and never more than `written`.
    taken: u64,
    /// Room that is promised to requests under way.
    reserved: u64,
}

impl Queue {
    fn is_full(&self) -> bool {
        self.written - self.taken + self.reserved >= self.count
    }
}

/// An interface's queues. A handle that names none of them stands for a queue that discards everything.
pub struct Queues(Slab<Queue>);

impl Queues {
    pub fn new(flavor: Flavor, generation: u32) -> Self {
        Self(Slab::new(Class::Queue, flavor, limits::QUEUES, generation))
    }

    /// Checks a handle that the process gave.
    pub fn check(&self, queue: Handle) -> Result<(), Error> {
        if queue == Handle::NO_QUEUE || self.0.get(queue).is_some() { Ok(()) } else { Err(Error::Invalid) }
    }

    pub fn written(&self, queue: Handle) -> Option<u64> {
        self.0.get(queue).map(|queue| queue.written)
    }

    pub fn post(&mut self, host: &impl Host, queue: Handle, event: &Event) {
        if let Some(queue) = self.0.get_mut(queue) {
            host.post(queue.ring, queue.written, event);
            queue.written += 1;
        }
    }

    /// Sets aside room for the events of one request, if there is any.
    pub fn reserve(&mut self, host: &impl Host, queue: Handle) -> bool {
        let Some(queue) = self.0.get_mut(queue) else { return true };
        if queue.is_full() {
            queue.taken = host.taken(queue.ring).min(queue.written);
            if queue.is_full() {
                return false;
            }
        }
        queue.reserved += EVENTS_A_REQUEST;
        true
    }

    pub fn unreserve(&mut self, queue: Handle) {
        if let Some(queue) = self.0.get_mut(queue) {
            queue.reserved -= EVENTS_A_REQUEST;
        }
    }
}

impl<H: Host> Interface<H> {
    /// `PtlEQAlloc`.
    pub fn alloc_queue(&mut self, address: u64, count: u64) -> Result<Handle, Error> {
        let ring = Ring { address, slots: Ring::slots_for(count).ok_or(Error::Invalid)? };
        self.queues.0.insert(&*self.host, Queue { ring, count, written: 0, taken: 0, reserved: 0 })
    }

    /// `PtlEQFree`. The ring is not touched again.
    pub fn free_queue(&mut self, queue: Handle) -> Result<(), Error> {
        self.queues.0.remove(queue).map(drop).ok_or(Error::Invalid)
    }
}
