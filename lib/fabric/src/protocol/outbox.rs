//! Sending: numbers each packet, keeps it until its destination has it, and sends it again if it is refused.

use super::packet::{Address, Envelope, Header, Kind, Offer};
use super::{Completion, Completions, Failure, Request, Transport};
use crate::buffer::Buffer;
use rustc_hash::FxHashMap;
use slab::Slab;
use std::collections::BTreeMap;
use std::time::Duration;
use zerocopy::IntoBytes;

/// While copies of this many bytes wait, a send is not complete until its own has arrived, and injection is refused.
pub const BACKLOG_LIMIT: usize = 4 << 20;

const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// A message to send.
pub struct Send<'a> {
    pub to: Address,
    pub tag: Option<u64>,
    pub data: Option<u64>,
    /// The pieces of its bytes.
    pub parts: &'a mut [Buffer],
    pub request: Request,
    pub urgency: Urgency,
}

/// When a send of no more than the eager limit is complete. A larger one is complete when it has been fetched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// When the call returns. If that takes memory beyond the limit, the call fails.
    Injected,
    /// As soon as memory allows.
    Copied,
    /// When the destination has it.
    Delivered,
}

/// Too much is waiting to be sent.
#[derive(Debug, PartialEq, Eq)]
pub struct Busy;

/// A packet that its destination may not have yet.
pub struct Packet {
    pub to: Address,
    pub bytes: Vec<u8>,
    sequence: u64,
    waiter: Waiter,
}

impl Packet {
    fn footprint(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }
}

/// What depends on a packet's fate.
enum Waiter {
    Nobody,
    Send(Request, Envelope),
    Offer(usize),
}

/// What became of a packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Arrived,
    /// The destination had no room, or is not up yet.
    Refused,
    /// The destination is gone.
    Lost,
}

/// A large message that has not been fetched.
struct Offered {
    request: Request,
    envelope: Envelope,
    /// The bytes of a message that came in several pieces.
    _gathered: Vec<u8>,
}

#[derive(Default, Clone, Copy)]
enum Flow {
    #[default]
    Open,
    /// Send nothing before this time.
    Paused { until: Duration, pause: Duration },
    /// Only this packet is on its way, to learn whether there is room again.
    Probing { sequence: u64, pause: Duration },
}

#[derive(Default)]
struct Peer {
    next_sequence: u64,
    /// By sequence number: packets that were refused, or that came after those.
    waiting: BTreeMap<u64, Packet>,
    flow: Flow,
}

/// An endpoint's sending half.
pub struct Outbox {
    source: Address,
    peers: FxHashMap<Address, Peer>,
    /// The peers that have packets waiting.
    stalled: Vec<Address>,
    offers: Slab<Offered>,
    backlog: usize,
}

impl Outbox {
    /// The outbox of the endpoint `source`.
    pub fn new(source: Address) -> Self {
        Self { source, peers: FxHashMap::default(), stalled: Vec::new(), offers: Slab::new(), backlog: 0 }
    }

    /// The bytes that it holds for packets that have not arrived.
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// Whether a packet waits for a call of [`Outbox::resume`].
    pub fn is_stalled(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// Whether the backlog has reached [`BACKLOG_LIMIT`].
    pub fn is_full(&self) -> bool {
        self.backlog >= BACKLOG_LIMIT
    }

    /// Starts `send`. If it is injected, it must not be longer than the eager limit.
    pub fn send(&mut self, send: Send, transport: &mut impl Transport, done: &mut Completions) -> Result<(), Busy> {
        let Send { to, tag, data, parts, request, urgency } = send;
        let envelope = Envelope { source: self.source, tag, data };
        let length: usize = parts.iter().map(Buffer::len).sum();
        if length > transport.eager_limit(to) {
            let (address, gathered) = match parts {
                [whole] => (whole.address(), Vec::new()),
                _ => {
                    let gathered = parts.iter().map(Buffer::bytes).collect::<Vec<_>>().concat();
                    (gathered.as_ptr().expose_provenance(), gathered)
                }
            };
            let id = self.offers.insert(Offered { request, envelope, _gathered: gathered });
            let offer = Offer { address: address as u64, length: length as u64, id: id as u64 };
            self.send_offer(to, Header::new(Kind::Offer, envelope), offer, Waiter::Offer(id), transport, done);
            return Ok(());
        }

        let header = Header::new(Kind::Eager, envelope);
        let payload = parts.iter().map(Buffer::bytes);
        if !self.deliver_now(to, header, payload.clone(), transport) {
            let waits = urgency == Urgency::Delivered || self.is_full();
            if waits && urgency == Urgency::Injected {
                return Err(Busy);
            }
            let waiter = if waits { Waiter::Send(request, envelope) } else { Waiter::Nobody };
            self.enqueue(to, header, payload, waiter, transport, done);
            if waits {
                return Ok(());
            }
        }
        done.push_back(Completion::sent(request, envelope, None));
        Ok(())
    }

    /// Tells the sender of `offer` that we have finished with it.
    pub fn reply(
        &mut self,
        to: Address,
        kind: Kind,
        offer: Offer,
        transport: &mut impl Transport,
        done: &mut Completions,
    ) {
        let header = Header::new(kind, Envelope { source: self.source, tag: None, data: None });
        self.send_offer(to, header, offer, Waiter::Nobody, transport, done);
    }

    /// Completes the large send `id`.
    pub fn withdraw(&mut self, id: usize, failure: Option<Failure>, done: &mut Completions) {
        if let Some(offered) = self.offers.try_remove(id) {
            done.push_back(Completion::sent(offered.request, offered.envelope, failure));
        }
    }

    /// Takes back a packet that was refused after [`Transport::put`] had returned.
    pub fn refused(&mut self, packet: Packet, now: Duration) {
        let peer = self.peers.entry(packet.to).or_default();
        let pause_for = |pause| Flow::Paused { until: now + pause, pause };
        peer.flow = match peer.flow {
            Flow::Open => pause_for(FIRST_PAUSE),
            Flow::Probing { sequence, pause } if sequence == packet.sequence => pause_for(LONGEST_PAUSE.min(pause * 2)),
            flow => flow,
        };
        self.hold(packet);
    }

    /// Takes back a packet that has arrived, or never will.
    pub fn settle(&mut self, packet: Packet, outcome: Outcome, done: &mut Completions) {
        let peer = self.peers.entry(packet.to).or_default();
        if matches!(peer.flow, Flow::Probing { sequence, .. } if sequence == packet.sequence) {
            peer.flow = Flow::Open;
        }
        self.backlog -= packet.footprint();
        let failure = (outcome == Outcome::Lost).then_some(Failure::Unreachable);
        match packet.waiter {
            Waiter::Send(request, envelope) => done.push_back(Completion::sent(request, envelope, failure)),
            Waiter::Offer(id) if failure.is_some() => self.withdraw(id, failure, done),
            Waiter::Offer(_) | Waiter::Nobody => {}
        }
    }

    /// Sends what is waiting, as far as its destinations and the transport allow.
    pub fn resume(&mut self, transport: &mut impl Transport, done: &mut Completions) {
        if !self.is_stalled() {
            return;
        }
        let mut stalled = std::mem::take(&mut self.stalled);
        // The first may use all the transport's room, so they take turns at being first.
        stalled.rotate_left(1);
        stalled.retain(|&to| self.resume_peer(to, transport, done));
        self.stalled = stalled;
    }

    /// Returns whether packets are still waiting.
    fn resume_peer(&mut self, to: Address, transport: &mut impl Transport, done: &mut Completions) -> bool {
        loop {
            let peer = self.peers.entry(to).or_default();
            let Some(first) = peer.waiting.first_entry() else { return false };
            peer.flow = match peer.flow {
                _ if !transport.has_room(to) => return true,
                Flow::Open => Flow::Open,
                Flow::Paused { until, pause } if until <= transport.now() => {
                    Flow::Probing { sequence: *first.key(), pause }
                }
                Flow::Paused { .. } | Flow::Probing { .. } => return true,
            };
            match transport.put(first.remove()) {
                None => {}
                // A refusal that comes at once costs the destination nothing, so there is no need to pause.
                Some((packet, Outcome::Refused)) => {
                    peer.flow = Flow::Open;
                    peer.waiting.insert(packet.sequence, packet);
                    return true;
                }
                Some((packet, outcome)) => self.settle(packet, outcome, done),
            }
        }
    }

    fn send_offer(
        &mut self,
        to: Address,
        header: Header,
        offer: Offer,
        waiter: Waiter,
        transport: &mut impl Transport,
        done: &mut Completions,
    ) {
        let payload = [offer.as_bytes()].into_iter();
        if !self.deliver_now(to, header, payload.clone(), transport) {
            self.enqueue(to, header, payload, waiter, transport, done);
        }
    }

    /// The path that needs no copy of ours.
    fn deliver_now<'a>(
        &mut self,
        to: Address,
        mut header: Header,
        payload: impl Iterator<Item = &'a [u8]> + Clone,
        transport: &mut impl Transport,
    ) -> bool {
        let peer = self.peers.entry(to).or_default();
        header.sequence = peer.next_sequence;
        let delivered = peer.waiting.is_empty() && transport.deliver_now(to, header.as_bytes(), payload);
        peer.next_sequence += u64::from(delivered);
        delivered
    }

    fn enqueue<'a>(
        &mut self,
        to: Address,
        mut header: Header,
        payload: impl Iterator<Item = &'a [u8]> + Clone,
        waiter: Waiter,
        transport: &mut impl Transport,
        done: &mut Completions,
    ) {
        let peer = self.peers.entry(to).or_default();
        header.sequence = peer.next_sequence;
        peer.next_sequence += 1;
        let mut bytes = Vec::with_capacity(size_of::<Header>() + payload.clone().map(<[u8]>::len).sum::<usize>());
        bytes.extend_from_slice(header.as_bytes());
        payload.for_each(|part| bytes.extend_from_slice(part));
        let packet = Packet { to, bytes, sequence: header.sequence, waiter };
        self.backlog += packet.footprint();
        self.hold(packet);
        self.resume(transport, done);
    }

    fn hold(&mut self, packet: Packet) {
        let waiting = &mut self.peers.entry(packet.to).or_default().waiting;
        if waiting.is_empty() {
            self.stalled.push(packet.to);
        }
        waiting.insert(packet.sequence, packet);
    }
}
