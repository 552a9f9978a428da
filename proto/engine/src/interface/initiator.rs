//! Memory descriptors, and the requests that are under way from them (sections 3.10 and 3.15).

use super::{Host, Interface};
use crate::atomic::WIDEST;
use crate::window::{Credit, Windows};
use crate::{
    Ack, Count, Descriptor, DescriptorOptions, Error, Event, EventKind, Failure, Handle, Header, Kind, List, Memory,
    Transfer, Verb, limits,
};
use alloc::vec::Vec;
use wire::Nid;

/// What became of a request, as its initiator is told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outcome {
    /// How it ended.
    pub failure: Failure,
    /// The list on which it matched.
    pub list: List,
    /// Where in the entry its data began.
    pub offset: u64,
    /// How many bytes were moved.
    pub moved: u64,
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self { failure, list: List::Priority, offset: 0, moved: 0 }
    }
}

/// A descriptor, or the part of one that a request uses. The descriptor may be released meanwhile.
#[derive(Clone)]
pub struct Buffer {
    pub memory: Memory,
    pub options: DescriptorOptions,
    queue: Handle,
    counter: Handle,
}

impl Buffer {
    /// Whether the process hears that it has been sent.
    pub fn reports_sending(&self) -> bool {
        let silenced = self.options.intersects(DescriptorOptions::NO_SEND_EVENT | DescriptorOptions::NO_SUCCESS_EVENT);
        self.queue != Handle::NO_QUEUE && !silenced || self.options.contains(DescriptorOptions::COUNT_SEND)
    }
}

/// A request that has been found valid.
pub struct Order {
    /// All of it but the operation's name.
    pub header: Header,
    /// The link's name for its target, unless the link is not needed.
    pub node: Option<Nid>,
    /// The data that it carries.
    pub source: Option<Buffer>,
    /// Where the data of its reply goes.
    pub sink: Option<Buffer>,
    pub operand: [u8; WIDEST],
    ack: Ack,
    user: u64,
}

/// A request under way.
pub struct Operation {
    /// Its data, until that has been reported as sent.
    source: Option<Buffer>,
    /// The response that it awaits, and the buffer for which that is reported.
    response: Option<(Kind, Buffer)>,
    ack: Ack,
    user: u64,
    node: Option<Nid>,
    /// The response is being received, and whoever does that ends the operation.
    receiving: bool,
    _credit: Option<Credit>,
}

impl<H: Host> Interface<H> {
    /// `PtlMDBind`. `memory` is what the descriptor's region describes.
    pub fn bind(&mut self, descriptor: &Descriptor, memory: Memory) -> Result<Handle, Error> {
        let Descriptor { queue, counter, options, .. } = *descriptor;
        self.queues.check(queue)?;
        self.check_counter(counter)?;
        if !DescriptorOptions::all().contains(options) {
            return Err(Error::Invalid);
        }
        self.descriptors.insert(&*self.host, Buffer { memory, options, queue, counter })
    }

    /// `PtlMDRelease`.
    pub fn release(&mut self, descriptor: Handle) -> Result<(), Error> {
        self.descriptors.remove(descriptor).map(drop).ok_or(Error::Invalid)
    }

    /// Checks a request to a process of `node`, which `header` describes, and finds its buffers.
    #[inline]
    pub(crate) fn prepare(
        &self,
        verb: &Verb,
        transfer: &Transfer,
        header: Header,
        node: Option<Nid>,
    ) -> Result<Order, Error> {
        if !header.is_valid() || transfer.portal >= limits::PORTALS {
            return Err(Error::Invalid);
        }
        let part = |descriptor, offset| {
            let whole = self.descriptors.get(descriptor).ok_or(Error::Invalid)?;
            let buffer = Buffer { memory: whole.memory.part(offset, transfer.length), ..*whole };
            if buffer.memory.length() == transfer.length { Ok(Some(buffer)) } else { Err(Error::Invalid) }
        };
        let own = part(transfer.descriptor, transfer.local_offset)?;
        let (source, sink, ack, operand) = match *verb {
            Verb::Put(ack) | Verb::Atomic(ack, _) => (own, None, ack, [0; WIDEST]),
            Verb::Get => (None, own, Ack::Full, [0; WIDEST]),
            Verb::Fetch(fetch) => (own, part(fetch.descriptor, fetch.offset)?, Ack::Full, fetch.operand),
        };
        Ok(Order { header, node, source, sink, operand, ack, user: transfer.user })
    }

    /// Starts a request, and returns its name.
    #[inline]
    pub(crate) fn begin(&mut self, order: &Order, windows: &Windows) -> Result<Handle, Error> {
        // Messages take memory until they have arrived, so while it is short they go one at a time.
        if !self.operations.is_empty() && (self.host.memory_is_low() || self.reserve_operation().is_err()) {
            return Err(Error::Busy);
        }
        let credit = match order.node.zip(order.header.weight()) {
            Some((node, weight)) => Some(windows.take(node, weight).ok_or(Error::Busy)?),
            None => None,
        };
        let Order { ref header, node, ref source, ref sink, ack, user, .. } = *order;
        let response = header.kind.response().and_then(|kind| Some((kind, sink.as_ref().or(source.as_ref())?.clone())));
        let operation =
            Operation { source: source.clone(), response, ack, user, node, receiving: false, _credit: credit };
        self.operations.insert(&*self.host, operation)
    }

    /// Makes sure that one more operation can start, however short memory becomes.
    pub(crate) fn reserve_operation(&mut self) -> Result<(), Error> {
        self.operations.reserve(&*self.host).map(drop)
    }

    /// The request has reached its target's node, unless reading its data ended in `failure`.
    pub(crate) fn sent(&mut self, handle: Handle, failure: Failure) {
        let Some(operation) = self.operations.get_mut(handle).filter(|operation| !operation.receiving) else { return };
        if operation.response.is_none() || failure != Failure::None {
            self.end(handle, failure, failure.into());
        } else {
            self.release_source(handle);
        }
    }

    /// The request no longer needs the process's copy of its data.
    pub(crate) fn release_source(&mut self, handle: Handle) {
        if let Some((source, user)) = self.operations.get_mut(handle).and_then(|op| Some((op.source.take()?, op.user)))
        {
            self.report_send(&source, user, Failure::None);
        }
    }

    /// A response of `kind` has begun to arrive from `node`. If it is awaited, returns where its data goes, and the
    /// caller must then `end` the operation.
    pub(crate) fn responding(&mut self, handle: Handle, kind: Kind, node: Nid) -> Option<Memory> {
        let operation = self.operations.get(handle).filter(|op| op.node == Some(node) && !op.receiving)?;
        let memory = operation.response.as_ref().filter(|(awaited, _)| *awaited == kind)?.1.memory.clone();
        // A response can overtake the link's acknowledgement, and shows just as well that the buffer is free.
        self.release_source(handle);
        self.operations.get_mut(handle)?.receiving = true;
        Some(memory)
    }

    /// Posts the events that an operation still owes, and forgets it. `sending` is how reading its data ended.
    pub(crate) fn end(&mut self, handle: Handle, sending: Failure, outcome: Outcome) {
        let Some(Operation { source, response, ack, user, .. }) = self.operations.remove(handle) else { return };
        self.agenda.retry();
        if let Some(source) = source {
            self.report_send(&source, user, sending);
        }
        let Some((response, mut buffer)) = response else { return };
        let (kind, counted_by) = match response {
            Kind::Ack => (EventKind::Ack, DescriptorOptions::COUNT_ACK),
            _ => (EventKind::Reply, DescriptorOptions::COUNT_REPLY),
        };
        if ack != Ack::Full {
            buffer.queue = Handle::NO_QUEUE;
        }
        if ack == Ack::Completed {
            buffer.options -= DescriptorOptions::COUNT_BYTES;
        }
        let Outcome { failure, list, offset, moved } = outcome;
        let event = Event { failure, list, offset, moved, ..Event::new(kind, user) };
        self.report_to(&buffer, &event, DescriptorOptions::empty(), counted_by);
    }

    /// The request will never reach its target. `sending` is what its send event says of that.
    pub(crate) fn undelivered(&mut self, handle: Handle, sending: Failure) {
        if self.operations.get(handle).is_some_and(|operation| !operation.receiving) {
            self.end(handle, sending, Failure::Undeliverable.into());
        }
    }

    /// Ends the operations whose target is on `node` as [`undelivered`](Self::undelivered).
    pub(crate) fn node_lost(&mut self, node: Nid, sending: Failure) {
        let lost = self.operations.iter().filter(|(_, operation)| operation.node == Some(node));
        for handle in lost.map(|(handle, _)| handle).collect::<Vec<_>>() {
            self.undelivered(handle, sending);
        }
    }

    fn report_send(&mut self, buffer: &Buffer, user: u64, failure: Failure) {
        let event = Event { failure, moved: buffer.memory.length(), ..Event::new(EventKind::Send, user) };
        self.report_to(buffer, &event, DescriptorOptions::NO_SEND_EVENT, DescriptorOptions::COUNT_SEND);
    }

    /// Posts and then counts `event`, as the buffer's options say. No option silences a failure.
    fn report_to(
        &mut self,
        buffer: &Buffer,
        event: &Event,
        silenced_by: DescriptorOptions,
        counted_by: DescriptorOptions,
    ) {
        let has = |options| buffer.options.intersects(options);
        if event.failure != Failure::None || !has(silenced_by | DescriptorOptions::NO_SUCCESS_EVENT) {
            self.queues.post(&*self.host, buffer.queue, event);
        }
        if has(counted_by) {
            self.add(buffer.counter, Count::of(event, has(DescriptorOptions::COUNT_BYTES)));
        }
    }
}
