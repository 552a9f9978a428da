//! Takes messages from the link, piece by piece, straight into the memory that they are for.

use super::job::Port;
use super::outgoing::{Answer, INTACT, Outgoing, Payload, Sequel, payload_len};
use super::{Fault, Job, Network, Process, Uplink};
use crate::window::Credit;
use crate::{Delivery, Failure, Handle, Header, Kind, Memory, Outcome, Pid, Region, limits};
use alloc::{sync::Arc, vec::Vec};
use link::Fragment;
use spin::Mutex;
use wire::Nid;

/// Nodes whose ids differ by a multiple of this share a lock, which is held for a few instructions.
const SHARDS: usize = 16;

/// See [`Node::receive_by`](super::Node::receive_by).
type Fetcher<'a> = &'a mut dyn FnMut(u64, Region) -> Result<(), Fault>;

/// `len` bytes of a message: those of the fragment, or else those that `fetch` copies.
pub struct Piece<'a> {
    pub fragment: &'a Fragment<'a>,
    pub len: u64,
    pub fetch: Option<Fetcher<'a>>,
}

impl Piece<'_> {
    /// The message's header, if it is one and agrees with the length of the payload.
    pub fn checked_header(&self) -> Option<Header> {
        let Fragment { header, total, offset, .. } = *self.fragment;
        let (header, end) = (Header::parse(header)?, offset.checked_add(self.len)?);
        (header.is_valid() && total == payload_len(header.data_len()) && end <= total).then_some(header)
    }

    fn is_last(&self) -> bool {
        self.fragment.offset + self.len == self.fragment.total
    }
}

/// A message of which some pieces have come.
struct Arrival<P> {
    header: Header,
    /// Where its data goes, or why nowhere.
    sink: Result<Sink<P>, Failure>,
    /// The right to answer it, if it asks for an answer.
    debt: Option<Credit>,
}

enum Landing {
    /// Each piece is copied there as it comes. What does not fit is dropped.
    InPlace(Memory),
    /// An atomic operation is done only once all of it has come, and is known to be good.
    Staged(Vec<u8>),
}

struct Sink<P> {
    port: Port<P>,
    landing: Landing,
    /// A request's entry. A response goes to its operation's buffer instead.
    delivery: Option<Delivery>,
    failure: Failure,
}

impl<P: Process> Sink<P> {
    /// Copies a piece of a payload of `data_len` bytes and a trailer.
    fn fill(&mut self, piece: &mut Piece<'_>, data_len: u64) {
        let fragment = piece.fragment;
        let data = &fragment.bytes[..fragment.bytes.len().min(data_len.saturating_sub(fragment.offset) as usize)];
        match &mut self.landing {
            _ if self.failure != Failure::None => {}
            Landing::InPlace(memory) => {
                let written = match &mut piece.fetch {
                    Some(fetch) => memory.each_run(fragment.offset, piece.len, |run, at| fetch(at as u64, run)),
                    None => memory.write(&*self.port.process, fragment.offset, data),
                };
                self.failure = written.map_or(Failure::Segv, |()| Failure::None);
            }
            Landing::Staged(staged) if staged.len() as u64 == fragment.offset && piece.fetch.is_none() => {
                staged.extend_from_slice(data)
            }
            Landing::Staged(_) => self.failure = Failure::Undeliverable,
        }
        let trailer = data_len.checked_sub(fragment.offset).and_then(|at| fragment.bytes.get(at as usize));
        if trailer.is_some_and(|&trailer| trailer != INTACT) {
            self.failure = Failure::Undeliverable;
        }
    }
}

/// The messages that are half received: at most one for each peer in the link's table.
pub struct Arrivals<P>([Mutex<Shard<P>>; SHARDS]);

type Shard<P> = Vec<(Nid, Arrival<P>)>;

impl<P> Default for Arrivals<P> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<P> Arrivals<P> {
    fn take(&self, from: Nid) -> Option<Arrival<P>> {
        let mut shard = self.0[from.0 as usize % SHARDS].lock();
        let index = shard.iter().position(|(nid, _)| *nid == from)?;
        Some(shard.swap_remove(index).1)
    }

    fn keep(&self, from: Nid, arrival: Arrival<P>) {
        self.0[from.0 as usize % SHARDS].lock().push((from, arrival));
    }
}

impl<N: Network> Uplink<N> {
    /// Answers a request that nothing here has accepted, once all of it has come.
    pub(super) fn refuse(&self, header: &Header, piece: &Piece<'_>, failure: Failure) {
        if piece.is_last() {
            self.answer(piece.fragment.from, header, failure.into(), &[], self.debt_for(header));
        }
    }

    /// The right to answer `request`, if it asks for an answer and its sender has kept to its window.
    fn debt_for(&self, request: &Header) -> Option<Credit> {
        self.debts.take(request.weight()?)
    }

    fn answer(&self, to: Nid, request: &Header, outcome: Outcome, data: &[u8], debt: Option<Credit>) {
        if let (Some(kind), Some(debt)) = (request.kind.response(), debt) {
            self.network.send(to, Answer::new(request.response(kind, outcome), data, debt));
        }
    }
}

impl<P: Process, N: Network> Job<P, N> {
    pub(super) fn receive(self: &Arc<Self>, header: &Header, piece: &mut Piece<'_>) {
        let Fragment { from, offset, .. } = *piece.fragment;
        let mut arrival = match self.arrivals.take(from) {
            Some(arrival) if offset > 0 && arrival.header == *header => arrival,
            unfinished => {
                unfinished.into_iter().for_each(|arrival| self.abort(from, arrival));
                if offset > 0 {
                    // It began to arrive before the job had started here.
                    return self.uplink.refuse(header, piece, Failure::PortalDisabled);
                }
                self.begin(header, from)
            }
        };
        if let Ok(sink) = &mut arrival.sink {
            sink.fill(piece, header.data_len());
        }
        if piece.is_last() { self.complete(from, arrival) } else { self.arrivals.keep(from, arrival) }
    }

    pub(super) fn node_lost(self: &Arc<Self>, node: Nid) {
        self.arrivals.take(node).into_iter().for_each(|arrival| self.abort(node, arrival));
        self.for_all(|interface| interface.node_lost(node, self.sending_to_the_lost()));
        self.wake_stalled();
    }

    fn begin(&self, header: &Header, from: Nid) -> Arrival<P> {
        let (pid, flavor) = (Pid(header.target.get()), header.flavor);
        let debt = self.uplink.debt_for(header);
        let sink = match header.kind {
            Kind::Ack | Kind::Reply => {
                let awaited = self.lock(pid, flavor, |interface| {
                    let buffer = interface.responding(Handle(header.operation.get()), header.kind, from)?;
                    Some((Port { pid, flavor, process: interface.host().clone() }, buffer))
                });
                awaited.flatten().ok_or(Failure::Dropped).map(|(port, buffer)| {
                    let failure =
                        if header.length.get() > buffer.length() { Failure::Undeliverable } else { header.failure };
                    Sink { port, landing: Landing::InPlace(buffer.part(0, header.data_len())), delivery: None, failure }
                })
            }
            // Only a peer that ignores its window comes here.
            kind if kind.response().is_some() && debt.is_none() => Err(Failure::Dropped),
            kind => self.accept(pid, flavor, &header.request(self.node_of(from))).map(|(port, delivery)| {
                let landing = match kind.is_atomic() {
                    true => Landing::Staged(Vec::with_capacity(header.data_len() as usize)),
                    false => Landing::InPlace(delivery.memory().part(0, header.data_len())),
                };
                Sink { port, landing, delivery: Some(delivery), failure: Failure::None }
            }),
        };
        if let Some(seat) = self.seat(pid).filter(|_| header.kind != Kind::Ack && !self.is_neighbour(from)) {
            seat.received.count(header.data_len());
        }
        Arrival { header: *header, sink, debt }
    }

    /// Ends a message whose rest will never come.
    fn abort(self: &Arc<Self>, from: Nid, mut arrival: Arrival<P>) {
        if let Ok(sink) = &mut arrival.sink {
            sink.failure = Failure::Undeliverable;
        }
        self.complete(from, Arrival { debt: None, ..arrival });
    }

    fn complete(self: &Arc<Self>, from: Nid, Arrival { header, sink, debt }: Arrival<P>) {
        let Sink { port, mut landing, delivery, mut failure } = match sink {
            Ok(sink) => sink,
            Err(failure) => return self.uplink.answer(from, &header, failure.into(), &[], debt),
        };
        let Some(delivery) = delivery else {
            let outcome = if failure == Failure::None { header.outcome() } else { failure.into() };
            self.resume(&port, |interface| interface.end(Handle(header.operation.get()), Failure::None, outcome));
            return self.wake_stalled();
        };
        match debt {
            Some(debt) if header.kind == Kind::Get => self.reply(from, &header, port, delivery, debt),
            debt => {
                let mut found = &[][..];
                if let (Landing::Staged(payload), Failure::None) = (&mut landing, failure) {
                    match self.combine(&port, &header, delivery.memory(), payload) {
                        Ok(()) if header.kind == Kind::Fetch => found = &payload[..delivery.memory().length() as usize],
                        Ok(()) => {}
                        Err(Fault) => failure = Failure::Segv,
                    }
                }
                let outcome = delivery.outcome(failure);
                // The event comes first, so that an initiator that has the answer can count on it.
                self.resume(&port, |interface| interface.finish(delivery, failure));
                self.uplink.answer(from, &header, outcome, found, debt);
            }
        }
    }

    /// Answers a get. A short reply is read at once; a long one as the link sends it.
    fn reply(self: &Arc<Self>, to: Nid, get: &Header, port: Port<P>, delivery: Delivery, debt: Credit) {
        let memory = delivery.memory().clone();
        let mut short = [0; limits::ORDERED_GET as usize];
        let read = match short.get_mut(..memory.length() as usize) {
            Some(bytes) => memory.read(&*port.process, 0, bytes),
            None => memory.check(&*port.process, false),
        };
        let failure = read.map_or(Failure::Segv, |()| Failure::None);
        let outcome = delivery.outcome(failure);
        self.seat(port.pid).inspect(|seat| self.count_sent(seat, to, outcome.moved));
        if let Some(data) = short.get(..outcome.moved as usize) {
            self.resume(&port, |interface| interface.finish(delivery, failure));
            self.uplink.answer(to, get, outcome, data, Some(debt));
        } else {
            let payload = Payload::in_place(port.process.clone(), memory);
            let sequel = Sequel::Reply { job: self.clone(), port, delivery, _debt: debt };
            self.uplink.network.send(to, Outgoing::new(get.response(Kind::Reply, outcome), payload, sequel, true));
        }
    }
}
