//! Memory descriptors, and the puts and gets that are under way from them (sections 3.10 and 3.15).

use super::{Host, Interface};
use crate::window::Credit;
use crate::{
    Descriptor, DescriptorOptions, Error, Event, EventKind, Failure, Handle, Kind, List, Region, Transfer, limits,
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

/// A put or get under way. It keeps what it needs of its descriptor, which may be released meanwhile.
pub struct Operation {
    kind: Kind,
    buffer: Descriptor,
    user: u64,
    node: Nid,
    stage: Stage,
    _credit: Option<Credit>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// A put whose buffer is still needed.
    Sending,
    /// The response has not begun to arrive.
    Waiting,
    /// The response is being received, and whoever does that ends the operation.
    Receiving,
}

impl<H: Host> Interface<H> {
    /// `PtlMDBind`.
    pub fn bind(&mut self, descriptor: &Descriptor) -> Result<Handle, Error> {
        self.queues.check(descriptor.queue)?;
        if !DescriptorOptions::all().contains(descriptor.options) {
            return Err(Error::Invalid);
        }
        self.descriptors.insert(&*self.host, *descriptor)
    }

    /// `PtlMDRelease`.
    pub fn release(&mut self, descriptor: Handle) -> Result<(), Error> {
        self.descriptors.remove(descriptor).map(drop).ok_or(Error::Invalid)
    }

    /// Starts a request to a process of `node`. Returns its name, and its descriptor cut down to its buffer.
    pub(crate) fn begin(
        &mut self,
        kind: Kind,
        transfer: &Transfer,
        node: Nid,
        credit: Option<Credit>,
    ) -> Result<(Handle, Descriptor), Error> {
        let descriptor = self.descriptors.get(transfer.descriptor).ok_or(Error::Invalid)?;
        let region = descriptor.region.part(transfer.local_offset, transfer.length);
        if region.length < transfer.length || transfer.length > limits::MESSAGE || transfer.portal >= limits::PORTALS {
            return Err(Error::Invalid);
        }
        // Messages take memory until they have arrived, so while it is short they go one at a time.
        let can_wait = !self.operations.is_empty();
        if can_wait && self.host.memory_is_low() {
            return Err(Error::Busy);
        }
        let buffer = Descriptor { region, ..*descriptor };
        let stage = if kind == Kind::Get { Stage::Waiting } else { Stage::Sending };
        let operation = Operation { kind, buffer, user: transfer.user, node, stage, _credit: credit };
        let handle = self.operations.insert(&*self.host, operation);
        Ok((handle.map_err(|error| if can_wait { Error::Busy } else { error })?, buffer))
    }

    /// Makes sure that one operation can always start, however short memory becomes.
    pub(crate) fn reserve_operation(&mut self) -> Result<(), Error> {
        self.operations.reserve(&*self.host).map(drop)
    }

    /// The request has reached its target's node, or never will.
    pub(crate) fn sent(&mut self, handle: Handle, failure: Failure) {
        let Some(operation) = self.operations.get_mut(handle) else { return };
        if operation.kind == Kind::Put || failure != Failure::None && operation.stage != Stage::Receiving {
            self.end(handle, failure, failure.into());
        } else if operation.stage == Stage::Sending {
            operation.stage = Stage::Waiting;
            let (buffer, user) = (operation.buffer, operation.user);
            self.report_send(&buffer, user, failure);
        }
    }

    /// A response of `kind` has begun to arrive from `node`. If it is awaited, returns where its data goes, and the
    /// caller must then `end` the operation.
    pub(crate) fn responding(&mut self, handle: Handle, kind: Kind, node: Nid) -> Option<Region> {
        let operation = self.operations.get(handle)?;
        if operation.kind.response() != Some(kind) || operation.node != node || operation.stage == Stage::Receiving {
            return None;
        }
        // An acknowledgement can overtake the link's own, and shows just as well that the buffer is free.
        self.sent(handle, Failure::None);
        let operation = self.operations.get_mut(handle)?;
        operation.stage = Stage::Receiving;
        Some(operation.buffer.region)
    }

    /// Posts the events that an operation still owes, and forgets it. `sending` is how reading a put's buffer ended.
    pub(crate) fn end(&mut self, handle: Handle, sending: Failure, outcome: Outcome) {
        let Some(Operation { kind, buffer, user, stage, .. }) = self.operations.remove(handle) else { return };
        if stage == Stage::Sending {
            self.report_send(&buffer, user, sending);
        }
        if let Some(response) = kind.response() {
            let kind = if response == Kind::Ack { EventKind::Ack } else { EventKind::Reply };
            let Outcome { failure, list, offset, moved } = outcome;
            self.report_to(&buffer, &Event { failure, list, offset, moved, ..Event::new(kind, user) });
        }
    }

    /// Fails the operations whose target is on `node`.
    pub(crate) fn node_lost(&mut self, node: Nid) {
        let lost = self.operations.iter().filter(|(_, op)| op.node == node && op.stage != Stage::Receiving);
        for handle in lost.map(|(handle, _)| handle).collect::<Vec<_>>() {
            self.sent(handle, Failure::Undeliverable);
        }
    }

    fn report_send(&mut self, buffer: &Descriptor, user: u64, failure: Failure) {
        if failure != Failure::None || !buffer.options.contains(DescriptorOptions::NO_SEND_EVENT) {
            let event = Event { failure, moved: buffer.region.length, ..Event::new(EventKind::Send, user) };
            self.report_to(buffer, &event);
        }
    }

    fn report_to(&mut self, buffer: &Descriptor, event: &Event) {
        if event.failure != Failure::None || !buffer.options.contains(DescriptorOptions::NO_SUCCESS_EVENT) {
            self.queues.post(&*self.host, buffer.queue, event);
        }
    }
}
