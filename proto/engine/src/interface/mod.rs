//! One interface of one process. It decides what becomes of each request and reports it, and copies no data.

mod counter;
mod entries;
mod initiator;
mod matching;
mod portal;
mod queue;
mod target;
mod triggered;

pub use initiator::Outcome;
pub(crate) use initiator::{Buffer, Order};
pub use queue::Ring;
pub use target::{Access, Delivery, Request};
pub(crate) use triggered::Deed;

use crate::slab::Slab;
use crate::{Class, Error, Event, Flavor, Handle, Register, Tally, limits};
use alloc::sync::Arc;
use counter::Counter;
use initiator::Operation;
use matching::{Lists, Unexpected};
use portal::Portal;
use queue::Queues;
use triggered::Agenda;

/// What an interface needs from the system under it. These are called under the interface's lock, and never wait.
pub trait Host {
    /// Stores event number `sequence` in `ring`, and then shows the process that there are `sequence + 1`.
    fn post(&self, ring: Ring, sequence: u64, event: &Event);
    /// How many events the process says that it has taken from `ring`.
    fn taken(&self, ring: Ring) -> u64;
    /// Shows the process the new value of the counter whose cell is at `cell`, its `changes` last.
    fn show(&self, cell: u64, tally: Tally);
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
    descriptors: Slab<Buffer>,
    operations: Slab<Operation>,
    counters: Slab<Counter>,
    agenda: Agenda,
    /// The last entry that unexpected messages filled before it could be linked.
    filled: Option<Handle>,
    registers: [u64; 3],
    aborted: bool,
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
            counters: Slab::new(Class::Counter, flavor, limits::COUNTERS, generation),
            agenda: Agenda::default(),
            filled: None,
            registers: [0; 3],
            aborted: false,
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

    /// Keeps no more than `headers` unexpected headers, unless it has had one already.
    pub fn limit_headers(&mut self, headers: u32) {
        self.unexpected.headers.limit_to(headers);
    }

    /// `PtlAbort`: from now on, nothing can be waited for.
    pub fn abort(&mut self) {
        self.aborted = true;
    }

    /// What a sleeper watches: how many events have ever been posted to a queue, or how often a counter has changed.
    pub fn written(&self, watched: Handle) -> Result<u64, Error> {
        let changes = || self.counters.get(watched).map(|counter| counter.tally.changes);
        self.queues.written(watched).or_else(changes).filter(|_| !self.aborted).ok_or(Error::Invalid)
    }

    /// Disables every portal, and tells whether the process's memory is now out of use.
    pub fn quiesce(&mut self) -> bool {
        let mut idle = self.operations.is_empty() && self.agenda.is_clear();
        for portal in self.portals.iter_mut().flatten() {
            portal.enabled = false;
            idle &= portal.busy == 0;
        }
        idle
    }
}
