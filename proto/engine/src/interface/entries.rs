//! Appending, searching and unlinking entries (sections 3.11 and 3.12).

use super::matching::Farewell;
use super::{Host, Interface};
use crate::{ANY, Count, Entry, EntryOptions, Error, Event, EventKind, Failure, Handle, List, Memory, ProcessId};

/// The options that only a match entry may have.
const MATCHING_ONLY: EntryOptions = EntryOptions::MANAGE_LOCAL
    .union(EntryOptions::NO_TRUNCATE)
    .union(EntryOptions::MAY_ALIGN)
    .union(EntryOptions::SKIP_UNEXPECTED);

/// How many unexpected headers an entry has matched.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    Nothing,
    Some,
    /// They have used it up.
    Enough,
}

impl<H: Host> Interface<H> {
    /// `PtlMEAppend` and `PtlLEAppend`. `memory` is what the entry's region describes.
    pub fn append(&mut self, list: List, entry: &Entry, memory: Memory) -> Result<Handle, Error> {
        self.hold(entry, memory, list).inspect(|handle| self.link(*handle))
    }

    /// Gives an entry that is held the unexpected headers that are its due, and links it unless they use it up.
    pub(super) fn link(&mut self, handle: Handle) {
        let index = handle.index();
        if self.lists.entries[index].list == List::Priority && self.claim_headers(index) == Found::Enough {
            let posted = &mut self.lists.entries[index];
            posted.farewell = Some(Farewell::AutoUnlink);
            if !posted.has(EntryOptions::USE_ONCE) {
                self.filled = Some(handle);
            }
            self.settle(index);
        } else {
            self.lists.link(index);
            self.report_for(index, Event::new(EventKind::Link, 0));
        }
    }

    /// `PtlMESearch` and `PtlLESearch`. One that finds nothing posts a [`Failure::NoMatch`] event. One that is not used
    /// up by a match counts a failure, to mark its end.
    pub fn search(&mut self, entry: &Entry, memory: Memory, delete: bool) -> Result<(), Error> {
        let index = self.hold(entry, memory, List::Priority)?.index();
        self.lists.entries[index].is_search = true;
        let found = if delete { self.claim_headers(index) } else { self.report_headers(index) };
        self.lists.entries[index].farewell = match found {
            Found::Nothing => Some(Farewell::NoMatch),
            Found::Some => Some(Farewell::NoMore),
            Found::Enough => None,
        };
        self.settle(index);
        Ok(())
    }

    /// `PtlMEUnlink` and `PtlLEUnlink`. It takes effect at once, and is [`Error::Busy`] until the requests under way
    /// are finished. An entry that a message has used up counts as in use: its events are coming.
    pub fn unlink(&mut self, handle: Handle) -> Result<(), Error> {
        let expired = self.lists.entries.has_expired(handle);
        // The reference implementation links such an entry after all, so its programs unlink it.
        if expired && self.filled.take_if(|filled| *filled == handle).is_some() {
            return Ok(());
        }
        let posted = self.lists.entries.get_mut(handle).ok_or(if expired { Error::InUse } else { Error::Invalid })?;
        if posted.is_linked() && posted.headers == 0 {
            posted.farewell = Some(Farewell::Withdrawn);
            self.lists.unlink(handle.index());
        }
        match &self.lists.entries[handle.index()] {
            posted if posted.farewell != Some(Farewell::Withdrawn) => Err(Error::InUse),
            posted if posted.busy > 0 => Err(Error::Busy),
            _ => {
                self.discard(handle);
                Ok(())
            }
        }
    }

    /// Forgets an entry that is on no list, without a word.
    pub(super) fn discard(&mut self, handle: Handle) {
        if let Some(posted) = self.lists.entries.remove(handle)
            && let Ok(portal) = self.portal(posted.entry.portal)
        {
            portal.entries -= 1;
        }
    }

    /// Checks `entry` and stores it, on no list yet. A list entry becomes a match entry that matches everything.
    pub(super) fn hold(&mut self, entry: &Entry, memory: Memory, list: List) -> Result<Handle, Error> {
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
        self.check_counter(entry.counter)?;
        let handle = self.lists.insert(&*self.host, entry, memory, list)?;
        self.portal(entry.portal)?.entries += 1;
        Ok(handle)
    }

    /// Reports the headers that the entry at `index` matches.
    fn report_headers(&mut self, index: u32) -> Found {
        let mut last = None;
        while let Some(header) = self.unexpected.find(&self.lists.entries[index].entry, last) {
            self.report_for(index, Event { kind: EventKind::Search, ..self.unexpected.headers[header].event });
            if self.lists.entries[index].has(EntryOptions::USE_ONCE) {
                return Found::Enough;
            }
            last = Some(header);
        }
        if last.is_some() { Found::Some } else { Found::Nothing }
    }

    /// Gives the entry at `index` the headers that it matches.
    fn claim_headers(&mut self, index: u32) -> Found {
        let mut found = self.unexpected.find(&self.lists.entries[index].entry, None);
        let short_of_enough = if found.is_some() { Found::Some } else { Found::Nothing };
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
                return Found::Enough;
            }
        }
        short_of_enough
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
        // Whoever has withdrawn an entry comes back for it.
        if posted.is_linked() || posted.busy > 0 || posted.farewell == Some(Farewell::Withdrawn) {
            return;
        }
        let (list, portal, headers) = (posted.list, posted.entry.portal, posted.headers);
        let no_match = Event { failure: Failure::NoMatch, ..Event::new(EventKind::Search, 0) };
        match posted.farewell.take() {
            Some(Farewell::AutoUnlink) => self.report_for(index, Event::new(EventKind::AutoUnlink, 0)),
            Some(Farewell::NoMatch) => self.report_for(index, no_match),
            Some(Farewell::NoMore) => self.count_for(index, &no_match),
            Some(Farewell::Withdrawn) | None => {}
        }
        if headers == 0 {
            if list == List::Overflow {
                self.report_for(index, Event::new(EventKind::AutoFree, 0));
            }
            // A search must not wipe out the memory of the entry whose place it took.
            let entries = &mut self.lists.entries;
            if entries[index].is_search {
                entries.vacate(index)
            } else {
                entries.expire(index)
            };
            if let Ok(portal) = self.portal(portal) {
                portal.entries -= 1;
            }
        }
    }

    /// Posts and then counts `event` on behalf of the entry at `index`, as its options say.
    pub(super) fn report_for(&mut self, index: u32, event: Event) {
        use EventKind::*;
        let posted = &self.lists.entries[index];
        let success =
            if event.failure == Failure::None { EntryOptions::NO_SUCCESS_EVENT } else { EntryOptions::empty() };
        let silenced_by = match event.kind {
            Link => EntryOptions::NO_LINK_EVENT,
            AutoUnlink | AutoFree => EntryOptions::NO_UNLINK_EVENT,
            PutOverflow | GetOverflow | AtomicOverflow | FetchOverflow => EntryOptions::NO_OVERFLOW_EVENT | success,
            _ => EntryOptions::NO_COMM_EVENT | success,
        };
        if !posted.has(silenced_by) {
            self.report(&Event { user: posted.entry.user, portal: posted.entry.portal, ..event });
        }
        self.count_for(index, &event);
    }

    fn count_for(&mut self, index: u32, event: &Event) {
        use EventKind::*;
        let counted_by = match event.kind {
            Put | Get | Atomic | Fetch => EntryOptions::COUNT_COMM,
            PutOverflow | GetOverflow | AtomicOverflow | FetchOverflow | Search => EntryOptions::COUNT_OVERFLOW,
            _ => return,
        };
        let posted = &self.lists.entries[index];
        if posted.has(counted_by) {
            self.add(posted.entry.counter, Count::of(event, posted.has(EntryOptions::COUNT_BYTES)));
        }
    }
}
