//! Appending, searching and unlinking entries (sections 3.11 and 3.12).

use super::matching::Farewell;
use super::{Host, Interface};
use crate::{ANY, Entry, EntryOptions, Error, Event, EventKind, Failure, Handle, List, ProcessId};

/// The options that only a match entry may have.
const MATCHING_ONLY: EntryOptions = EntryOptions::MANAGE_LOCAL
    .union(EntryOptions::NO_TRUNCATE)
    .union(EntryOptions::MAY_ALIGN)
    .union(EntryOptions::SKIP_UNEXPECTED);

impl<H: Host> Interface<H> {
    /// `PtlMEAppend` and `PtlLEAppend`.
    pub fn append(&mut self, list: List, entry: &Entry) -> Result<Handle, Error> {
        let handle = self.hold(entry, list)?;
        let index = handle.index();
        if list == List::Priority && self.claim_headers(index) {
            self.lists.entries[index].farewell = Some(Farewell::AutoUnlink);
            self.settle(index);
        } else {
            self.lists.link(index);
            self.report_for(index, Event::new(EventKind::Link, 0));
        }
        Ok(handle)
    }

    /// `PtlMESearch` and `PtlLESearch`. Unless it is used up by a match, it ends with a [`Failure::NoMatch`] event.
    pub fn search(&mut self, entry: &Entry, delete: bool) -> Result<(), Error> {
        let index = self.hold(entry, List::Priority)?.index();
        let used_up = if delete { self.claim_headers(index) } else { self.report_headers(index) };
        self.lists.entries[index].farewell = (!used_up).then_some(Farewell::NoMatch);
        self.settle(index);
        Ok(())
    }

    /// `PtlMEUnlink` and `PtlLEUnlink`. An entry that a message has used up counts as in use: its events are coming.
    pub fn unlink(&mut self, handle: Handle) -> Result<(), Error> {
        match self.lists.entries.get(handle) {
            Some(posted) if posted.is_linked() && posted.busy == 0 && posted.headers == 0 => {
                self.portal(posted.entry.portal)?.entries -= 1;
                self.lists.unlink(handle.index());
                self.lists.entries.remove(handle);
                Ok(())
            }
            None if !self.lists.entries.has_expired(handle) => Err(Error::Invalid),
            _ => Err(Error::InUse),
        }
    }

    /// Checks `entry` and stores it, on no list yet. A list entry becomes a match entry that matches everything.
    fn hold(&mut self, entry: &Entry, list: List) -> Result<Handle, Error> {
        let mut entry = *entry;
        let mut allowed = EntryOptions::all();
        if !self.flavor.is_matching() {
            allowed -= MATCHING_ONLY;
            (entry.source, entry.ignore_bits) = (ProcessId::ANY, u64::MAX);
        } else if self.flavor.is_logical() {
            entry.source = if entry.source.major == ANY { ProcessId::ANY } else { ProcessId::rank(entry.source.major) };
        }
        if !allowed.contains(entry.options) {
            return Err(Error::Invalid);
        }
        self.portal(entry.portal)?;
        let handle = self.lists.insert(&*self.host, entry, list)?;
        self.portal(entry.portal)?.entries += 1;
        Ok(handle)
    }

    /// Reports the headers that the entry at `index` matches, and tells whether that used it up.
    fn report_headers(&mut self, index: u32) -> bool {
        let mut last = None;
        while let Some(header) = self.unexpected.find(&self.lists.entries[index].entry, last) {
            self.report_for(index, Event { kind: EventKind::Search, ..self.unexpected.headers[header].event });
            if self.lists.entries[index].has(EntryOptions::USE_ONCE) {
                return true;
            }
            last = Some(header);
        }
        false
    }

    /// Gives the entry at `index` the headers that it matches, and tells whether that used it up.
    fn claim_headers(&mut self, index: u32) -> bool {
        let mut found = self.unexpected.find(&self.lists.entries[index].entry, None);
        while let Some(header) = found {
            let (posted, remembered) = (&mut self.lists.entries[index], &mut self.unexpected.headers[header]);
            let skips = posted.entry.options.contains(EntryOptions::MANAGE_LOCAL | EntryOptions::SKIP_UNEXPECTED);
            if skips {
                posted.advance(remembered.event.requested);
            }
            let used_up = posted.has(EntryOptions::USE_ONCE) || skips && posted.is_used_up();
            let under_way = remembered.under_way;
            if under_way {
                remembered.claimant = Some(index);
                posted.busy += 1;
            }
            found = if used_up { None } else { self.unexpected.find(&posted.entry, Some(header)) };
            self.unexpected.unlink(header);
            if !under_way {
                let owner = self.hand_over(header, index);
                self.settle(owner);
            }
            if used_up {
                return true;
            }
        }
        false
    }

    /// Reports a header to the entry that claimed it, and forgets it. Returns the overflow entry that has its data.
    pub(super) fn hand_over(&mut self, header: u32, claimant: u32) -> u32 {
        let (event, owner) = (self.unexpected.headers[header].event, self.unexpected.headers[header].owner);
        self.unexpected.headers.expire(header);
        self.report_for(claimant, event);
        self.lists.entries[owner].headers -= 1;
        owner
    }

    /// Posts the last events of an entry that is off its list, and forgets it, as far as what still uses it allows.
    pub(super) fn settle(&mut self, index: u32) {
        let posted = &mut self.lists.entries[index];
        if posted.is_linked() || posted.busy > 0 {
            return;
        }
        let (list, portal, headers) = (posted.list, posted.entry.portal, posted.headers);
        match posted.farewell.take() {
            Some(Farewell::AutoUnlink) => self.report_for(index, Event::new(EventKind::AutoUnlink, 0)),
            Some(Farewell::NoMatch) => {
                self.report_for(index, Event { failure: Failure::NoMatch, ..Event::new(EventKind::Search, 0) });
            }
            None => {}
        }
        if headers == 0 {
            if list == List::Overflow {
                self.report_for(index, Event::new(EventKind::AutoFree, 0));
            }
            self.lists.entries.expire(index);
            if let Ok(portal) = self.portal(portal) {
                portal.entries -= 1;
            }
        }
    }

    /// Posts `event` on behalf of the entry at `index`, unless its options say not to.
    pub(super) fn report_for(&mut self, index: u32, event: Event) {
        let posted = &self.lists.entries[index];
        let success =
            if event.failure == Failure::None { EntryOptions::NO_SUCCESS_EVENT } else { EntryOptions::empty() };
        let silenced_by = match event.kind {
            EventKind::Link => EntryOptions::NO_LINK_EVENT,
            EventKind::AutoUnlink | EventKind::AutoFree => EntryOptions::NO_UNLINK_EVENT,
            EventKind::PutOverflow | EventKind::GetOverflow => EntryOptions::NO_OVERFLOW_EVENT | success,
            _ => EntryOptions::NO_COMM_EVENT | success,
        };
        if !posted.has(silenced_by) {
            self.report(&Event { user: posted.entry.user, portal: posted.entry.portal, ..event });
        }
    }
}
