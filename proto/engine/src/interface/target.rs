//! What becomes of a request at its target (sections 2.4 and 2.7).

use super::matching::Farewell;
use super::{Host, Interface, Outcome};
use crate::{ANY, Atomic, EntryOptions, Event, EventKind, Failure, Handle, List, Memory, ProcessId, Register};
use zerocopy::FromZeros;

/// What a request does to its entry's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Writes it.
    Put,
    /// Reads it.
    Get,
    /// Changes it.
    Atomic(Atomic),
    /// Reads and changes it.
    Fetch(Atomic),
}

impl Access {
    /// What the entry must allow.
    fn needs(self) -> EntryOptions {
        match self {
            Self::Put | Self::Atomic(_) => EntryOptions::PUT,
            Self::Get => EntryOptions::GET,
            Self::Fetch(_) => EntryOptions::PUT | EntryOptions::GET,
        }
    }

    /// Its own event, the one that its unexpected header becomes, and its operation.
    fn events(self) -> (EventKind, EventKind, Option<Atomic>) {
        match self {
            Self::Put => (EventKind::Put, EventKind::PutOverflow, None),
            Self::Get => (EventKind::Get, EventKind::GetOverflow, None),
            Self::Atomic(atomic) => (EventKind::Atomic, EventKind::AtomicOverflow, Some(atomic)),
            Self::Fetch(atomic) => (EventKind::Fetch, EventKind::FetchOverflow, Some(atomic)),
        }
    }
}

/// A request, as its target sees it.
#[derive(Debug, Clone, Copy)]
pub struct Request {
    /// What it does.
    pub access: Access,
    /// The portal.
    pub portal: u32,
    /// Who sent it, as the system stamped it.
    pub initiator: ProcessId,
    /// Its user, likewise.
    pub uid: u32,
    /// What entries are matched against.
    pub match_bits: u64,
    /// The offset asked for.
    pub offset: u64,
    /// The length asked for.
    pub length: u64,
    /// The initiator's own word.
    pub data: u64,
}

/// A request that has been accepted. Its entry stays in use until this goes back to [`Interface::finish`].
#[derive(Debug)]
#[must_use]
pub struct Delivery {
    event: Event,
    memory: Memory,
    /// Where in the entry the data begins.
    offset: u64,
    entry: u32,
    header: Option<u32>,
    /// The queue in which it has reserved room.
    reserved: Handle,
}

impl Delivery {
    /// The memory to write or read. It is shorter than the request if that was truncated.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// What to tell the initiator, if moving the data ends in `failure`.
    pub fn outcome(&self, failure: Failure) -> Outcome {
        match failure {
            Failure::None => Outcome { failure, list: self.event.list, offset: self.offset, moved: self.event.moved },
            failure => failure.into(),
        }
    }
}

impl<H: Host> Interface<H> {
    /// Finds the memory for `request`. A refusal changes no entry.
    pub fn accept(&mut self, request: &Request) -> Result<Delivery, Failure> {
        self.admit(request).inspect_err(|failure| {
            let register = match failure {
                Failure::Permission => Register::PermissionViolations,
                Failure::Operation => Register::OperationViolations,
                _ => Register::Drops,
            };
            self.registers[register as usize] += 1;
        })
    }

    /// Reports that the data of `delivery`, which this interface accepted, has been moved or never will be.
    pub fn finish(&mut self, delivery: Delivery, failure: Failure) {
        let Delivery { event, entry, header, reserved, .. } = delivery;
        self.queues.unreserve(reserved);
        self.report_for(entry, Event { failure, ..event });
        if let Some(header) = header {
            let remembered = &mut self.unexpected.headers[header];
            (remembered.under_way, remembered.event.failure) = (false, failure);
            if let Some(claimant) = remembered.claimant {
                self.hand_over(header, claimant);
                self.lists.entries[claimant].busy -= 1;
                self.settle(claimant);
            }
        }
        self.lists.entries[entry].busy -= 1;
        self.settle(entry);
        if let Ok(portal) = self.portal(event.portal) {
            portal.busy -= 1;
        }
        self.announce_if_disabled(event.portal);
        self.agenda.retry();
    }

    fn admit(&mut self, request: &Request) -> Result<Delivery, Failure> {
        let (queue, flow_control) = match self.portals.get(request.portal as usize).ok_or(Failure::Dropped)? {
            Some(portal) if portal.enabled => (portal.queue, portal.flow_control),
            // A portal that is not allocated may be about to be, so the initiator is told that it can try again.
            _ => return Err(Failure::PortalDisabled),
        };
        let found = self.lists.find(List::Priority, request).or_else(|| self.lists.find(List::Overflow, request));
        let Some(index) = found else { return Err(self.exhausted(request.portal, EntryOptions::empty())) };

        let posted = &self.lists.entries[index];
        let options = posted.entry.options;
        if posted.entry.uid != ANY && posted.entry.uid != request.uid {
            return Err(Failure::Permission);
        }
        if !options.contains(request.access.needs()) {
            return Err(Failure::Operation);
        }
        let remember = posted.list == List::Overflow && !posted.has(EntryOptions::NO_UNEXPECTED_HEADER);
        let reserved = if flow_control && (remember || reports_success(options)) { queue } else { Handle::NO_QUEUE };
        if remember && self.unexpected.reserve(&*self.host).is_err() || !self.queues.reserve(&*self.host, reserved) {
            return Err(self.exhausted(request.portal, options));
        }
        Ok(self.consume(index, request, remember, reserved))
    }

    /// Gives `request` its part of the entry at `index`.
    fn consume(&mut self, index: u32, request: &Request, remember: bool, reserved: Handle) -> Delivery {
        let posted = &mut self.lists.entries[index];
        let offset = posted.offset_for(request);
        let (kind, overflow, atomic) = request.access.events();
        let mut memory = posted.part(offset, request.length);
        if let Some(atomic) = atomic {
            // Truncation leaves whole elements.
            memory = memory.part(0, memory.length() - memory.length() % atomic.datatype.size() as u64);
        }
        let event = Event {
            start: memory.run(0).start,
            data: request.data,
            match_bits: request.match_bits,
            requested: request.length,
            moved: memory.length(),
            offset: request.offset,
            initiator: request.initiator,
            uid: request.uid,
            portal: request.portal,
            list: posted.list,
            atomic: atomic.unwrap_or_else(Atomic::new_zeroed),
            ..Event::new(kind, 0)
        };
        let header = if remember {
            self.unexpected.push(&*self.host, Event { kind: overflow, ..event }, index).ok()
        } else {
            None
        };
        posted.headers += u32::from(header.is_some());
        posted.busy += 1;
        posted.advance(memory.length());
        if posted.is_used_up() {
            posted.farewell = Some(Farewell::AutoUnlink);
            self.lists.unlink(index);
        }
        if let Ok(portal) = self.portal(request.portal) {
            portal.busy += 1;
        }
        Delivery { event, memory, offset, entry: index, header, reserved }
    }

    /// Refuses a request for want of an entry, a header or room for events. `options` are its entry's, if it has one.
    fn exhausted(&mut self, index: u32, options: EntryOptions) -> Failure {
        match self.portal(index) {
            Ok(portal) if portal.flow_control => {
                portal.enabled = false;
                portal.must_announce |= !options.contains(EntryOptions::NO_FLOW_CONTROL_EVENT);
                self.announce_if_disabled(index);
                Failure::PortalDisabled
            }
            _ => Failure::Dropped,
        }
    }
}

/// Whether a request that succeeds at an entry with `options` may cause an event.
fn reports_success(options: EntryOptions) -> bool {
    !options.intersects(EntryOptions::NO_COMM_EVENT | EntryOptions::NO_SUCCESS_EVENT)
        || options.intersects(EntryOptions::USE_ONCE | EntryOptions::MANAGE_LOCAL)
            && !options.contains(EntryOptions::NO_UNLINK_EVENT)
}
