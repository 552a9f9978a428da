//! Takes messages from the link, piece by piece, straight into the memory that they are for.

use super::job::Port;
use super::outgoing::{Answer, INTACT, Outgoing, Payload, Sequel, payload_len};
use super::{Job, Network, Process, Uplink};
use crate::window::Credit;
use crate::{Delivery, Failure, Handle, Header, Kind, Outcome, Pid, Region, limits};
use alloc::{sync::Arc, vec::Vec};
use link::Fragment;
use spin::Mutex;
use wire::Nid;

/// Nodes whose ids differ by a multiple of this share a lock, which is held for a few instructions.
const SHARDS: usize = 16;

/// The header of `fragment`, if it is one and agrees with the length of the payload.
pub fn checked_header(fragment: &Fragment<'_>) -> Option<Header> {
    let header = Header::parse(fragment.header)?;
    let end = fragment.offset.checked_add(fragment.bytes.len() as u64)?;
    let valid = header.length.get() <= limits::MESSAGE && fragment.total == payload_len(header.data_len());
    (valid && end <= fragment.total).then_some(header)
}

fn is_last(fragment: &Fragment<'_>) -> bool {
    fragment.offset + fragment.bytes.len() as u64 == fragment.total
}

/// A message of which some pieces have come.
struct Arrival<P> {
    header: Header,
    /// Where its data goes, or why nowhere.
    sink: Result<Sink<P>, Failure>,
    /// The right to answer it, if it asks for an answer.
    debt: Option<Credit>,
}

struct Sink<P> {
    port: Port<P>,
    region: Region,
    /// A request's entry. A response goes to its operation's buffer instead.
    delivery: Option<Delivery>,
    failure: Failure,
}

impl<P: Process> Sink<P> {
    /// Copies a piece of a payload of `data_len` bytes and a trailer.
    fn fill(&mut self, fragment: &Fragment<'_>, data_len: u64) {
        let part = self.region.part(fragment.offset, fragment.bytes.len() as u64);
        let wanted = &fragment.bytes[..part.length as usize];
        if self.failure == Failure::None && !wanted.is_empty() && self.port.process.write(part.start, wanted).is_err() {
            self.failure = Failure::Segv;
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
    pub(super) fn refuse(&self, header: &Header, fragment: &Fragment<'_>, failure: Failure) {
        if is_last(fragment) {
            self.answer(fragment.from, header, failure.into(), &[], self.debts.take());
        }
    }

    fn answer(&self, to: Nid, request: &Header, outcome: Outcome, data: &[u8], debt: Option<Credit>) {
        if let (Some(kind), Some(debt)) = (request.kind.response(), debt) {
            self.network.send(to, Answer::new(request.response(kind, outcome), data, debt));
        }
    }
}

impl<P: Process, N: Network> Job<P, N> {
    pub(super) fn receive(self: &Arc<Self>, header: &Header, fragment: &Fragment<'_>) {
        let from = fragment.from;
        let mut arrival = match self.arrivals.take(from) {
            Some(arrival) if fragment.offset > 0 && arrival.header == *header => arrival,
            unfinished => {
                unfinished.into_iter().for_each(|arrival| self.abort(from, arrival));
                if fragment.offset > 0 {
                    // It began to arrive before the job had started here.
                    return self.uplink.refuse(header, fragment, Failure::PortalDisabled);
                }
                self.begin(header, from)
            }
        };
        if let Ok(sink) = &mut arrival.sink {
            sink.fill(fragment, header.data_len());
        }
        if is_last(fragment) { self.complete(from, arrival) } else { self.arrivals.keep(from, arrival) }
    }

    pub(super) fn node_lost(self: &Arc<Self>, node: Nid) {
        self.arrivals.take(node).into_iter().for_each(|arrival| self.abort(node, arrival));
        self.for_all(|interface| interface.node_lost(node));
        self.wake_stalled();
    }

    fn begin(&self, header: &Header, from: Nid) -> Arrival<P> {
        let (pid, flavor) = (Pid(header.target.get()), header.flavor);
        let debt = header.kind.response().and_then(|_| self.uplink.debts.take());
        let sink = match header.kind {
            Kind::Ack | Kind::Reply => {
                let awaited = self.lock(pid, flavor, |interface| {
                    let buffer = interface.responding(Handle(header.operation.get()), header.kind, from)?;
                    Some((Port { pid, flavor, process: interface.host().clone() }, buffer))
                });
                awaited.flatten().ok_or(Failure::Dropped).map(|(port, buffer)| {
                    let failure =
                        if header.length.get() > buffer.length { Failure::Undeliverable } else { header.failure };
                    Sink { port, region: buffer.part(0, header.data_len()), delivery: None, failure }
                })
            }
            // Only a peer that ignores its window comes here.
            Kind::AckedPut | Kind::Get if debt.is_none() => Err(Failure::Dropped),
            Kind::Put | Kind::AckedPut | Kind::Get => {
                self.accept(pid, flavor, &header.request(from)).map(|(port, delivery)| {
                    let region = delivery.region().part(0, header.data_len());
                    Sink { port, region, delivery: Some(delivery), failure: Failure::None }
                })
            }
        };
        if let Some(seat) = self.seat(pid).filter(|_| header.kind != Kind::Ack) {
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
        let Sink { port, delivery, failure, .. } = match sink {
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
                let outcome = delivery.outcome(failure);
                // The event comes first, so that an initiator that has the answer can count on it.
                self.resume(&port, |interface| interface.finish(delivery, failure));
                self.uplink.answer(from, &header, outcome, &[], debt);
            }
        }
    }

    /// Answers a get. A short reply is read at once; a long one as the link sends it.
    fn reply(self: &Arc<Self>, to: Nid, get: &Header, port: Port<P>, delivery: Delivery, debt: Credit) {
        let region = delivery.region();
        let mut short = [0; limits::ORDERED_GET as usize];
        let read = match short.get_mut(..region.length as usize) {
            Some([]) => Ok(()),
            Some(bytes) => port.process.read(region.start, bytes),
            None => port.process.check(region, false),
        };
        let failure = read.map_or(Failure::Segv, |()| Failure::None);
        let outcome = delivery.outcome(failure);
        self.seat(port.pid).inspect(|seat| seat.sent.count(outcome.moved));
        if let Some(data) = short.get(..outcome.moved as usize) {
            self.resume(&port, |interface| interface.finish(delivery, failure));
            self.uplink.answer(to, get, outcome, data, Some(debt));
        } else {
            let payload = Payload::in_place(port.process.clone(), region);
            let sequel = Sequel::Reply { job: self.clone(), port, delivery, _debt: debt };
            self.uplink.network.send(to, Outgoing::new(get.response(Kind::Reply, outcome), payload, sequel));
        }
    }
}
