//! Links on a faulty network with virtual time, checked at every step against a model: a queue of messages for each
//! sender, receiver and channel.

use link::{Channel, Config, Fragment, Full, Host, Link, Message, Nanos, PeerLost};
use oorandom::Rand64;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use wire::Nid;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1000 * MILLISECOND;
pub const LATENCY: Nanos = MILLISECOND / 10;
pub const DATAGRAM: usize = 600;
const KEY: [u8; 16] = *b"a key for a test";
/// A run that takes more steps than this is going round in circles.
const MAX_STEPS: usize = 2_000_000;

/// Percentages of datagrams.
#[derive(Debug, Clone, Copy, Default)]
pub struct Faults {
    pub drop: u64,
    pub dup: u64,
    pub reorder: u64,
    pub corrupt: u64,
    /// The sender has no buffer.
    pub unsent: u64,
}

/// A message whose contents follow from its serial number.
pub struct Probe {
    serial: [u8; 8],
    len: u64,
    awaited: bool,
    pub outcome: OnceLock<Result<(), PeerLost>>,
    pub arrived: OnceLock<Nanos>,
}

impl Probe {
    fn byte(&self, offset: u64) -> u8 {
        self.serial[0].wrapping_add((offset % 251) as u8)
    }
}

impl Message for Probe {
    fn header(&self) -> &[u8] {
        &self.serial
    }

    fn payload_len(&self) -> u64 {
        self.len
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        assert!(self.outcome.get().is_none(), "read after done");
        (offset..).zip(into).for_each(|(offset, byte)| *byte = self.byte(offset));
    }

    fn done(&self, outcome: Result<(), PeerLost>) {
        assert!(outcome.is_err() || self.arrived.get().is_some(), "done before it arrived");
        self.outcome.set(outcome).expect("done once");
    }

    fn is_awaited(&self) -> bool {
        self.awaited
    }
}

/// What a receiver has yet to get from one sender on one channel.
#[derive(Default)]
struct Expected {
    messages: VecDeque<Arc<Probe>>,
    offset: u64,
}

/// Everything but the nodes.
pub struct Medium {
    pub now: Nanos,
    pub faults: Faults,
    pub random: Rand64,
    /// Every datagram that was sent, and to whom.
    pub log: Vec<(usize, Vec<u8>)>,
    /// By time of arrival, then by order of sending.
    under_way: BTreeMap<(Nanos, u64), (usize, Vec<u8>)>,
    serial: u64,
    model: BTreeMap<(usize, usize, usize), Expected>,
}

impl Medium {
    fn happens(&mut self, percentage: u64) -> bool {
        self.random.rand_range(0..100) < percentage
    }

    fn carry(&mut self, to: usize, mut datagram: Vec<u8>) {
        if self.happens(self.faults.corrupt) {
            let index = self.random.rand_range(0..datagram.len() as u64) as usize;
            datagram[index] ^= 1 << self.random.rand_range(0..8);
        }
        let delay = if self.happens(self.faults.reorder) { self.random.rand_range(0..2 * LATENCY) } else { 0 };
        self.serial += 1;
        self.under_way.insert((self.now + LATENCY + delay, self.serial), (to, datagram));
    }
}

pub struct Node {
    pub link: Link,
    config: Config,
    wake_at: Cell<Option<Nanos>>,
    /// For each channel, how many more pieces it takes.
    room: [Cell<usize>; 3],
    /// It does nothing before this time, and what is sent to it waits.
    pub asleep_until: Nanos,
    /// What is sent to it vanishes.
    pub cut_off: bool,
    pub lost: RefCell<Vec<usize>>,
}

impl Node {
    fn new(config: Config) -> Node {
        let (link, room) = (Link::new(config), [usize::MAX; 3].map(Cell::new));
        Node { link, config, wake_at: Cell::new(None), room, asleep_until: 0, cut_off: false, lost: RefCell::default() }
    }
}

/// A node's view of the world.
struct View<'a>(&'a Node, &'a RefCell<Medium>);

impl Host for View<'_> {
    fn now(&self) -> Nanos {
        self.1.borrow().now
    }

    fn transmit(&self, to: Nid, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        assert!(len <= self.0.config.max_datagram);
        let medium = &mut *self.1.borrow_mut();
        if medium.happens(medium.faults.unsent) {
            return Err(Full);
        }
        let mut datagram = vec![0xaa; len];
        fill(&mut datagram);
        let copies = if medium.happens(medium.faults.drop) { 0 } else { 1 + medium.happens(medium.faults.dup) as u8 };
        (0..copies).for_each(|_| medium.carry(to.0 as usize, datagram.clone()));
        medium.log.push((to.0 as usize, datagram));
        Ok(())
    }

    fn deliver(&self, piece: Fragment<'_>) -> Result<(), Full> {
        let room = &self.0.room[piece.channel as usize];
        room.set(room.get().checked_sub(1).ok_or(Full)?);
        let Medium { model, now, .. } = &mut *self.1.borrow_mut();
        let route = (piece.from.0 as usize, self.0.config.nid.0 as usize, piece.channel as usize);
        let expected = model.entry(route).or_default();
        // A message that has failed may have arrived in part, in whole or not at all.
        let skipped =
            |message: &Arc<Probe>| message.outcome.get() == Some(&Err(PeerLost)) && message.header() != piece.header;
        while expected.messages.front().is_some_and(skipped) {
            expected.messages.pop_front();
            expected.offset = 0;
        }
        let message = expected.messages.front().expect("nothing arrives that was not sent");
        assert_eq!((piece.header, piece.total, piece.offset), (message.header(), message.len, expected.offset));
        assert!((piece.offset..).zip(piece.bytes).all(|(offset, &byte)| byte == message.byte(offset)));
        expected.offset += piece.bytes.len() as u64;
        if expected.offset == piece.total {
            message.arrived.set(*now).unwrap();
            expected.messages.pop_front();
            expected.offset = 0;
        }
        Ok(())
    }

    fn lost(&self, peer: Nid) {
        self.0.lost.borrow_mut().push(peer.0 as usize);
    }

    fn wake_at(&self, deadline: Nanos) {
        self.0.wake_at.set(Some(self.0.wake_at.get().map_or(deadline, |earlier| earlier.min(deadline))));
    }
}

pub struct World {
    pub nodes: Vec<Node>,
    pub medium: RefCell<Medium>,
    pub sent: Vec<Arc<Probe>>,
}

impl World {
    pub fn new(seed: u64, count: u32, faults: Faults, adjust: impl Fn(&mut Config)) -> World {
        let mut random = Rand64::new(seed.into());
        let node = |nid| {
            let mut config = Config::new(Nid(nid), KEY, random.rand_u64(), DATAGRAM);
            config.patience = Config::new(Nid::SERVICE, KEY, 0, DATAGRAM).patience;
            config.early_bytes = 16 * DATAGRAM;
            adjust(&mut config);
            Node::new(config)
        };
        let nodes = (0..count).map(node).collect();
        let (log, under_way, model) = Default::default();
        let medium = Medium { now: 1, faults, random, log, under_way, serial: 0, model };
        World { nodes, medium: RefCell::new(medium), sent: Vec::new() }
    }

    /// Two nodes on a perfect network.
    pub fn pair() -> World {
        World::new(0, 2, Faults::default(), |_| {})
    }

    fn view(&self, node: usize) -> View<'_> {
        View(&self.nodes[node], &self.medium)
    }

    pub fn now(&self) -> Nanos {
        self.medium.borrow().now
    }

    pub fn datagrams(&self) -> usize {
        self.medium.borrow().log.len()
    }

    /// Sends a message. Only the application's are awaited.
    pub fn send(&mut self, from: usize, to: usize, channel: Channel, len: u64) -> Arc<Probe> {
        let (serial, awaited) = ((self.sent.len() as u64).to_le_bytes(), !channel.is_system());
        let message = Arc::new(Probe { serial, len, awaited, outcome: OnceLock::new(), arrived: OnceLock::new() });
        self.sent.push(message.clone());
        self.medium
            .get_mut()
            .model
            .entry((from, to, channel as usize))
            .or_default()
            .messages
            .push_back(message.clone());
        self.nodes[from].link.send(&self.view(from), Nid(to as u32), channel, message.clone());
        message
    }

    /// Lets `node` take `pieces` more on `channel`, and then refuse.
    pub fn allow(&self, node: usize, channel: Channel, pieces: usize) {
        self.nodes[node].room[channel as usize].set(pieces);
        self.nodes[node].link.resume(&self.view(node), channel);
    }

    pub fn inject(&self, to: usize, datagram: &[u8]) {
        self.nodes[to].link.receive(&self.view(to), datagram);
    }

    pub fn forget(&self, node: usize, peer: usize) {
        self.nodes[node].link.forget(&self.view(node), Nid(peer as u32));
    }

    pub fn hears(&self, node: usize, peer: usize) -> Option<bool> {
        self.nodes[node].link.hears(&self.view(node), Nid(peer as u32))
    }

    pub fn restart(&mut self, node: usize) {
        self.nodes[node] =
            Node::new(Config { nonce: self.medium.get_mut().random.rand_u64(), ..self.nodes[node].config });
    }

    /// Does the next thing that is due by `limit`, if there is one.
    fn step(&mut self, limit: Nanos) -> bool {
        let due = |(index, node): (usize, &Node)| Some((node.wake_at.get()?.max(node.asleep_until), Some(index)));
        let medium = self.medium.get_mut();
        let arrival = medium.under_way.keys().next().map(|&(at, _)| (at, None));
        let next = self.nodes.iter().enumerate().filter_map(due).chain(arrival).min();
        let Some((at, ticking)) = next.filter(|&(at, _)| at <= limit) else { return false };
        medium.now = medium.now.max(at);
        if let Some(node) = ticking {
            self.nodes[node].wake_at.set(None);
            self.nodes[node].link.tick(&self.view(node));
        } else if let Some(((_, serial), (to, datagram))) = medium.under_way.pop_first() {
            if self.nodes[to].asleep_until > at {
                medium.under_way.insert((self.nodes[to].asleep_until, serial), (to, datagram));
            } else if !self.nodes[to].cut_off {
                self.inject(to, &datagram);
            }
        }
        true
    }

    fn run_until(&mut self, limit: Nanos) {
        assert!((0..MAX_STEPS).any(|_| !self.step(limit)), "the network does not come to rest");
    }

    pub fn run_for(&mut self, span: Nanos) {
        let limit = self.now() + span;
        self.run_until(limit);
        self.medium.get_mut().now = limit;
    }

    /// Runs until nothing is under way and no node wants a tick.
    pub fn settle(&mut self) {
        self.run_until(Nanos::MAX);
    }

    /// Settles, and checks that every message has arrived and nobody was taken for dead.
    pub fn finish(&mut self) {
        self.settle();
        assert!(self.sent.iter().all(|message| message.outcome.get() == Some(&Ok(()))), "a message is not delivered");
        assert!(self.nodes.iter().all(|node| node.lost.borrow().is_empty()), "a live peer is lost");
    }
}
