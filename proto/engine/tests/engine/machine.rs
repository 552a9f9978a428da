//! Two nodes of two ranks each, whose messages move only when a test says so.

use engine::*;
use link::{Channel, Fragment, Message, PeerLost};
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use wire::{Nid, RankMap, Run};

pub const TOKEN: u64 = 0x5eed;
pub const UID: u32 = 1000;
pub const FLAVOR: Flavor = Flavor::MatchingLogical;
/// Each process has the addresses below this.
pub const MEMORY: u64 = 4096;
/// The size of a fragment, which is small and odd so that every boundary is met.
const PIECE: u64 = 37;

/// A process with one event queue.
#[derive(Default)]
pub struct Pretended {
    pub memory: Mutex<Vec<u8>>,
    pub memory_is_low: AtomicBool,
    pub wakes: AtomicU64,
    events: Mutex<Vec<Event>>,
    taken: AtomicU64,
    cells: Mutex<HashMap<u64, Tally>>,
}

impl Pretended {
    pub fn take_events(&self) -> Vec<Event> {
        let events = std::mem::take(&mut *self.events.lock().unwrap());
        self.taken.fetch_add(events.len() as u64, Relaxed);
        events
    }

    pub fn bytes(&self, range: Range<usize>) -> Vec<u8> {
        self.memory.lock().unwrap()[range].to_vec()
    }

    fn with<T>(&self, start: u64, length: usize, work: impl FnOnce(&mut [u8]) -> T) -> Result<T, Fault> {
        let range = if length == 0 { 0..0 } else { start as usize..(start as usize).saturating_add(length) };
        self.memory.lock().unwrap().get_mut(range).map(work).ok_or(Fault)
    }
}

impl Host for Pretended {
    fn post(&self, ring: Ring, sequence: u64, event: &Event) {
        let mut events = self.events.lock().unwrap();
        assert_eq!(sequence, self.taken.load(Relaxed) + events.len() as u64);
        events.push(*event);
        assert!((events.len() as u64) < ring.slots, "an event was lost");
    }

    fn taken(&self, _ring: Ring) -> u64 {
        self.taken.load(Relaxed)
    }

    fn show(&self, cell: u64, tally: Tally) {
        self.cells.lock().unwrap().insert(cell, tally);
    }

    fn memory_is_low(&self) -> bool {
        self.memory_is_low.load(Relaxed)
    }
}

impl Process for Pretended {
    fn check(&self, region: Region, _write: bool) -> Result<(), Fault> {
        self.with(region.start, region.length as usize, |_| ())
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        self.with(address, bytes.len(), |memory| bytes.copy_from_slice(memory))
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        self.with(address, bytes.len(), |memory| memory.copy_from_slice(bytes))
    }

    fn copy(&self, from: Region, to: &Self, address: u64) -> Result<(), Fault> {
        to.write(address, &self.with(from.start, from.length as usize, |memory| memory.to_vec())?)
    }

    fn compare_exchange(&self, address: u64, old: u64, new: u64) -> Result<u64, Fault> {
        assert!(address.is_multiple_of(8));
        self.with(address, 8, |word| {
            let found = u64::from_le_bytes(word.try_into().unwrap());
            word.copy_from_slice(&if found == old { new } else { found }.to_le_bytes());
            found
        })
    }

    fn wake(&self) {
        self.wakes.fetch_add(1, Relaxed);
    }
}

/// The messages that one node has sent to the other.
#[derive(Clone, Default)]
pub struct Wire(Arc<Mutex<VecDeque<Box<dyn Message>>>>);

impl Wire {
    pub fn pop(&self) -> Option<Box<dyn Message>> {
        self.0.lock().unwrap().pop_front()
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}

impl Network for Wire {
    fn send(&self, _to: Nid, message: impl Message + 'static) {
        self.0.lock().unwrap().push_back(Box::new(message));
    }
}

/// A rank with an interface, a queue, portal 0 and a descriptor of all its addresses.
pub struct Member {
    pub job: Arc<Job<Pretended, Wire>>,
    pub pid: Pid,
    pub process: Arc<Pretended>,
    pub queue: Handle,
    pub descriptor: Handle,
}

impl Member {
    pub fn execute(&self, command: Command) -> Result<u64, Error> {
        self.job.execute(self.pid, FLAVOR, &command)
    }

    pub fn append(&self, entry: Entry) -> Handle {
        Handle(self.execute(Command::Now(Action::Append(List::Priority, entry))).unwrap())
    }

    pub fn bind(&self, options: DescriptorOptions) -> Handle {
        self.bind_to(Region { start: 0, length: u64::MAX }, Handle::NO_COUNTER, options)
    }

    pub fn bind_to(&self, region: Region, counter: Handle, options: DescriptorOptions) -> Handle {
        Handle(self.execute(Command::Bind(Descriptor { region, queue: self.queue, counter, options })).unwrap())
    }

    pub fn counter(&self) -> Handle {
        Handle(self.execute(Command::AllocCounter(0)).unwrap())
    }

    /// The successes and failures that the process has been shown.
    pub fn count(&self, counter: Handle) -> (u64, u64) {
        let tally = self.process.cells.lock().unwrap()[&(u64::from(counter.index()) * Tally::CELL)];
        (tally.success, tally.failure)
    }

    /// Describes `length` bytes at `local_offset`, for portal 0 of `rank`.
    pub fn with(&self, rank: u32, local_offset: u64, length: u64) -> Transfer {
        let (descriptor, target) = (self.descriptor, ProcessId::rank(rank));
        Transfer {
            descriptor,
            local_offset,
            length,
            target,
            match_bits: 0,
            remote_offset: 0,
            user: 0,
            data: 0,
            portal: 0,
        }
    }

    /// The kind, failure and length of each new event.
    pub fn events(&self) -> Vec<(EventKind, Failure, u64)> {
        self.process.take_events().iter().map(|event| (event.kind, event.failure, event.moved)).collect()
    }
}

pub struct Machine {
    pub nodes: [Node<Pretended, Wire>; 2],
    /// From each node.
    pub wires: [Wire; 2],
}

impl Machine {
    pub fn new() -> Self {
        let wires = [Wire::default(), Wire::default()];
        Self { nodes: [0, 1].map(|nid| Node::new(Nid(nid), wires[nid as usize].clone(), 1)), wires }
    }

    /// A machine on which all four ranks are ready, with queues for `count` events.
    pub fn running(count: u64, options: PortalOptions) -> (Self, [Member; 4]) {
        let machine = Self::new();
        let jobs = [0, 1].map(|node| machine.start(node));
        (machine, [0, 1, 2, 3].map(|rank| join(&jobs[rank as usize / 2], rank, count, options)))
    }

    pub fn start(&self, node: usize) -> Arc<Job<Pretended, Wire>> {
        let map = RankMap::try_from(vec![Run { first: Nid(0), nodes: 2, ranks_a_node: 2, program: 0 }]).unwrap();
        self.nodes[node].start_job(TOKEN, UID, map).unwrap()
    }

    /// Hands some pieces of a message from node `from` to the other.
    pub fn carry(&self, from: usize, message: &dyn Message, pieces: Range<u64>) {
        let total = message.payload_len();
        for offset in pieces.map(|piece| piece * PIECE).take_while(|&offset| offset < total.max(1)) {
            let mut bytes = vec![0; PIECE.min(total - offset) as usize];
            message.read(offset, &mut bytes);
            let (header, channel) = (message.header(), Channel::Application);
            let fragment = Fragment { from: Nid(from as u32), channel, header, total, offset, bytes: &bytes };
            self.nodes[1 - from].receive(&fragment);
        }
    }

    /// Delivers the next message from node `from`, if there is one.
    pub fn step(&self, from: usize) -> bool {
        let deliver = |message: Box<dyn Message>| {
            self.carry(from, &*message, 0..u64::MAX);
            message.done(Ok(()));
        };
        self.wires[from].pop().map(deliver).is_some()
    }

    /// Delivers everything.
    pub fn settle(&self) {
        while self.step(0) | self.step(1) {}
    }

    /// Makes each node lose the other.
    pub fn cut(&self) {
        for node in 0..2 {
            std::iter::from_fn(|| self.wires[node].pop()).for_each(|message| message.done(Err(PeerLost)));
            self.nodes[node].node_lost(Nid(1 - node as u32));
        }
    }
}

/// Opens the interface of `rank`, and fills its memory with bytes that no other rank has at the same address.
pub fn join(job: &Arc<Job<Pretended, Wire>>, rank: u32, count: u64, options: PortalOptions) -> Member {
    let memory = Mutex::new((0..MEMORY as u32).map(|address| (address % 251 + rank) as u8).collect());
    let (pid, process) = (Pid(rank % 2), Arc::new(Pretended { memory, ..Pretended::default() }));
    job.open(pid, FLAVOR, process.clone()).unwrap();
    let mut member = Member { job: job.clone(), pid, process, queue: Handle(0), descriptor: Handle(0) };
    member.queue = Handle(member.execute(Command::AllocQueue { address: 0, count }).unwrap());
    member.execute(Command::AllocPortal { index: 0, options, queue: member.queue }).unwrap();
    member.descriptor = member.bind(DescriptorOptions::empty());
    member
}
