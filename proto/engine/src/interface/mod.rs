//! One interface of one process. It decides what becomes of each request and reports it, and copies no data.

mod entries;
mod initiator;
mod matching;
mod portal;
mod queue;
mod target;

pub use initiator::Outcome;
pub use queue::Ring;
pub use target::{Delivery, Request};

use crate::slab::Slab;
use crate::{Class, Descriptor, Event, Flavor, Register, limits};
use alloc::sync::Arc;
use initiator::Operation;
use matching::{Lists, Unexpected};
use portal::Portal;
use queue::Queues;

/// What an interface needs from the system under it. These are called under the interface's lock, and never wait.
pub trait Host {
    /// Stores event number `sequence` in `ring`, and then shows the process that there are `sequence + 1`.
    fn post(&self, ring: Ring, sequence: u64, event: &Event);
    /// How many events the process says that it has taken from `ring`.
    fn taken(&self, ring: Ring) -> u64;
    /// Whether tables must stop growing.
    fn memory_is_low(&self) -> bool;
}

/// An interface. Whoever shares it locks it, but not while data is being copied.
pub struct Interface<H> {
    host: Arc<H>,
    flavor: Flavor,
    portals: [Option<Portal>; limits::PORTALS as usize],
    queues: Queues,
    lists: Lists,
    unexpected: Unexpected,
    descriptors: Slab<Descriptor>,
    operations: Slab<Operation>,
    registers: [u64; 3],
}

impl<H: Host> Interface<H> {
    /// An interface with nothing in it. Its handles count up from `generation`, which should be far from those of
    /// the rank's earlier interfaces.
    pub fn new(host: Arc<H>, flavor: Flavor, generation: u32) -> Self {
        Self {
            host,
            flavor,
            portals: [const { None }; limits::PORTALS as usize],
            queues: Queues::new(flavor, generation),
            lists: Lists::new(flavor, generation),
            unexpected: Unexpected::new(flavor),
            descriptors: Slab::new(Class::Descriptor, flavor, limits::DESCRIPTORS, generation),
            operations: Slab::new(Class::Operation, flavor, limits::OPERATIONS, generation),
            registers: [0; 3],
        }
    }

    /// The system under it.
    pub fn host(&self) -> &Arc<H> {
        &self.host
    }

    /// One of its counts.
    pub fn status(&self, register: Register) -> u64 {
        self.registers[register as usize]
    }

    /// Disables every portal, and tells whether the process's memory is now out of use.
    pub fn quiesce(&mut self) -> bool {
        let mut idle = self.operations.is_empty();
        for portal in self.portals.iter_mut().flatten() {
            portal.enabled = false;
            idle &= portal.busy == 0;
        }
        idle
    }
}
