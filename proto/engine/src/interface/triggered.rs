//! Triggered operations (section 3.16).
//!
//! A counter keeps the deeds that wait for it. When they are due they join the interface's agenda, from which one core
//! at a time takes them, so they start in order although the lock is dropped while data moves.

use super::counter::Counter;
use super::{Host, Interface, Order};
use crate::window::Windows;
use crate::{Count, Entry, Error, Handle, List, Memory, Trigger, limits};
use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};

/// An [`Action`](crate::Action) that has been checked.
pub enum Deed {
    Transfer(Box<Order>),
    Add(Handle, Count),
    Set(Handle, Count),
    /// The entry is held meanwhile.
    Link(Handle),
    Unlink(Handle),
}

/// A counter's deeds, by threshold and then by age.
pub type Waiting = BTreeMap<(u64, u64), Deed>;

#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum State {
    #[default]
    Unattended,
    /// A core is working through the agenda.
    Claimed,
    /// The first deed must wait until some request has ended.
    Stalled,
}

/// The deeds that are due.
#[derive(Default)]
pub struct Agenda {
    due: VecDeque<Deed>,
    state: State,
    /// How many deeds are waiting or due.
    held: u32,
    /// How many there have ever been.
    posted: u64,
}

impl Agenda {
    /// Takes those of `counter`'s deeds that are due.
    pub fn take_from(&mut self, counter: &mut Counter) {
        let total = counter.total();
        while let Some(first) = counter.waiting.first_entry().filter(|first| first.key().0 <= total) {
            self.due.push_back(first.remove());
        }
    }

    /// Notes that a request has ended, so that what stalled may go on.
    pub fn retry(&mut self) {
        if self.state == State::Stalled {
            self.state = State::Unattended;
        }
    }

    pub fn is_clear(&self) -> bool {
        self.due.is_empty() && self.state != State::Claimed
    }
}

impl<H: Host> Interface<H> {
    /// `PtlCTInc`, as a deed.
    pub(crate) fn addition(&self, counter: Handle, more: Count) -> Result<Deed, Error> {
        let valid = self.counters.get(counter).is_some() && (more.success == 0 || more.failure == 0);
        valid.then_some(Deed::Add(counter, more)).ok_or(Error::Invalid)
    }

    /// `PtlCTSet`, as a deed.
    pub(crate) fn setting(&self, counter: Handle, value: Count) -> Result<Deed, Error> {
        self.counters.get(counter).map(|_| Deed::Set(counter, value)).ok_or(Error::Invalid)
    }

    /// `PtlMEUnlink`, as a deed.
    pub(crate) fn unlinking(&self, entry: Handle) -> Result<Deed, Error> {
        let known = self.lists.entries.get(entry).is_some() || self.lists.entries.has_expired(entry);
        known.then_some(Deed::Unlink(entry)).ok_or(Error::Invalid)
    }

    /// Holds `entry`, and links it when `trigger` says so.
    pub(crate) fn append_when(
        &mut self,
        trigger: Trigger,
        list: List,
        entry: &Entry,
        memory: Memory,
    ) -> Result<Handle, Error> {
        let handle = self.hold(entry, memory, list)?;
        self.postpone(trigger, Deed::Link(handle)).inspect_err(|_| self.discard(handle))?;
        Ok(handle)
    }

    /// Keeps `deed` until `trigger` says that it is due, which may be now.
    pub(crate) fn postpone(&mut self, trigger: Trigger, deed: Deed) -> Result<(), Error> {
        let (agenda, counter) = (&mut self.agenda, self.counters.get_mut(trigger.counter).ok_or(Error::Invalid)?);
        if agenda.held >= limits::TRIGGERED
            || self.host.memory_is_low()
            || agenda.due.try_reserve(agenda.held as usize + 1 - agenda.due.len()).is_err()
        {
            return Err(Error::NoSpace);
        }
        agenda.held += 1;
        agenda.posted += 1;
        counter.waiting.insert((trigger.threshold, agenda.posted), deed);
        agenda.take_from(counter);
        Ok(())
    }

    /// `PtlCTCancelTriggered`.
    pub fn cancel(&mut self, counter: Handle) -> Result<(), Error> {
        let counter = self.counters.get_mut(counter).ok_or(Error::Invalid)?;
        for deed in core::mem::take(&mut counter.waiting).into_values() {
            self.agenda.held -= 1;
            if let Deed::Link(entry) = deed {
                self.discard(entry);
            }
        }
        Ok(())
    }

    /// Whether deeds are due, and nobody is seeing to them.
    pub(crate) fn needs_attention(&self) -> bool {
        !self.agenda.due.is_empty() && self.agenda.state == State::Unattended
    }

    /// Makes the caller the one to call [`next_due`](Self::next_due) until that has nothing more, if one is needed.
    pub(crate) fn claim_agenda(&mut self) -> bool {
        let needed = self.needs_attention();
        if needed {
            self.agenda.state = State::Claimed;
        }
        needed
    }

    /// Lets a deed that waits for room in a window try again.
    pub(crate) fn retry_agenda(&mut self) {
        self.agenda.retry();
    }

    /// Does what is due, up to the next request. That has begun, and the caller must send it.
    pub(crate) fn next_due(&mut self, windows: &Windows) -> Option<(Handle, Box<Order>)> {
        self.agenda.state = State::Unattended;
        while let Some(deed) = self.agenda.due.pop_front() {
            let Ok(begun) = self.attempt(&deed, windows) else {
                self.agenda.due.push_front(deed);
                self.agenda.state = State::Stalled;
                break;
            };
            self.agenda.held -= 1;
            if let (Some(operation), Deed::Transfer(order)) = (begun, deed) {
                self.agenda.state = State::Claimed;
                return Some((operation, order));
            }
        }
        None
    }

    /// Does `deed`, unless it must wait. If it is a request, returns the operation that it has become.
    pub(crate) fn attempt(&mut self, deed: &Deed, windows: &Windows) -> Result<Option<Handle>, Error> {
        match *deed {
            Deed::Transfer(ref order) => return self.begin(order, windows).map(Some),
            Deed::Add(counter, more) => self.add(counter, more),
            Deed::Set(counter, value) => self.set(counter, value),
            Deed::Link(entry) => self.link(entry),
            // There is nobody to tell if the entry has gone, or has unexpected headers.
            Deed::Unlink(entry) => {
                if self.unlink(entry) == Err(Error::Busy) {
                    return Err(Error::Busy);
                }
            }
        }
        Ok(None)
    }
}
