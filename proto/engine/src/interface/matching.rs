//! Finds the entry for a request, and the unexpected headers for an entry (section 2.4).
//!
//! The specification describes lists that are walked in order. Here each list is split into chains, one for each
//! pattern without wildcards and one for the rest, and the oldest of the chains' candidates wins.

use super::{Host, Request};
use crate::chains::Chains;
use crate::memory::Vector;
use crate::slab::Slab;
use crate::{ANY, Class, Entry, EntryOptions, Error, Event, Flavor, Handle, List, Memory, ProcessId, limits};
use alloc::sync::Arc;
use core::num::NonZeroU64;

/// What all members of a chain have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Pattern {
    Anything,
    Bits(u64),
    BitsFrom(u64, ProcessId),
}

impl Pattern {
    /// Those that a request fits, in the order of [`Pattern::depth`].
    fn all_for(bits: u64, source: ProcessId) -> [Pattern; 3] {
        [Self::Anything, Self::Bits(bits), Self::BitsFrom(bits, source)]
    }

    /// The narrowest that every request that matches `entry` fits.
    fn of(entry: &Entry) -> Self {
        match entry.source {
            _ if entry.ignore_bits != 0 => Self::Anything,
            ProcessId { major: ANY, .. } | ProcessId { minor: ANY, .. } => Self::Bits(entry.match_bits),
            source => Self::BitsFrom(entry.match_bits, source),
        }
    }

    fn depth(self) -> usize {
        match self {
            Self::Anything => 0,
            Self::Bits(_) => 1,
            Self::BitsFrom(..) => 2,
        }
    }
}

fn matches(entry: &Entry, portal: u32, bits: u64, source: ProcessId) -> bool {
    let agrees = |wanted, actual| wanted == ANY || wanted == actual;
    entry.portal == portal
        && (entry.match_bits ^ bits) & !entry.ignore_bits == 0
        && agrees(entry.source.major, source.major)
        && agrees(entry.source.minor, source.minor)
}

/// An entry that the interface holds: on its list, or off it and waiting for what still uses it.
pub struct Posted {
    /// Its region is that of its [`Memory`].
    pub entry: Entry,
    vector: Option<Arc<Vector>>,
    pub list: List,
    /// It only describes a search, and no process has its handle.
    pub is_search: bool,
    /// Its place in its list, while it is on it.
    order: Option<NonZeroU64>,
    /// Where the next message goes, if offsets are managed locally. Never beyond the end.
    next_offset: u64,
    /// Requests under way that will report to it.
    pub busy: u32,
    /// Unexpected headers whose data lies in it.
    pub headers: u32,
    /// The event that it owes once it is off its list and no longer busy.
    pub farewell: Option<Farewell>,
}

/// The last but one event of an overflow entry, and the last of any other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Farewell {
    AutoUnlink,
    /// A search has found nothing.
    NoMatch,
    /// A search has found all that there is. That is counted, but not posted.
    NoMore,
    /// Its process has unlinked it, and hears no more of it.
    Withdrawn,
}

impl Posted {
    pub fn has(&self, options: EntryOptions) -> bool {
        self.entry.options.intersects(options)
    }

    pub fn is_linked(&self) -> bool {
        self.order.is_some()
    }

    /// As much of `length` bytes at `offset` as lies inside.
    pub fn part(&self, offset: u64, length: u64) -> Memory {
        Memory { region: self.entry.region.part(offset, length), vector: self.vector.clone() }
    }

    /// Where in the entry `request` goes.
    pub fn offset_for(&self, request: &Request) -> u64 {
        if self.has(EntryOptions::MANAGE_LOCAL) { self.next_offset } else { request.offset }
    }

    /// Moves the local offset past a message of `length` bytes.
    pub fn advance(&mut self, length: u64) {
        let alignment = if self.has(EntryOptions::MAY_ALIGN) { size_of::<u64>() as u64 } else { 1 };
        let end = self.next_offset.saturating_add(length).checked_next_multiple_of(alignment);
        self.next_offset = end.unwrap_or(u64::MAX).min(self.entry.region.length);
    }

    /// Whether the message that it has just taken is its last.
    pub fn is_used_up(&self) -> bool {
        self.has(EntryOptions::USE_ONCE)
            || self.has(EntryOptions::MANAGE_LOCAL) && self.entry.region.length - self.next_offset < self.entry.min_free
    }

    fn accepts(&self, list: List, request: &Request) -> bool {
        let fits = || self.entry.region.part(self.offset_for(request), request.length).length == request.length;
        self.list == list
            && matches(&self.entry, request.portal, request.match_bits, request.initiator)
            && (!self.has(EntryOptions::NO_TRUNCATE) || fits())
    }

    fn key(&self) -> (u32, List, Pattern) {
        (self.entry.portal, self.list, Pattern::of(&self.entry))
    }
}

/// The priority and overflow lists of every portal.
pub struct Lists {
    pub entries: Slab<Posted>,
    chains: Chains<(u32, List, Pattern)>,
    appended: u64,
}

impl Lists {
    pub fn new(flavor: Flavor, generation: u32) -> Self {
        let entries = Slab::new(Class::Entry, flavor, limits::ENTRIES, generation);
        Self { entries, chains: Chains::default(), appended: 0 }
    }

    /// Holds `entry`, and makes room to link it.
    pub fn insert(&mut self, host: &impl Host, entry: Entry, memory: Memory, list: List) -> Result<Handle, Error> {
        self.chains.reserve(self.entries.reserve(host)?)?;
        let (entry, vector) = (Entry { region: memory.region, ..entry }, memory.vector);
        let posted = Posted {
            entry,
            vector,
            list,
            is_search: false,
            order: None,
            next_offset: 0,
            busy: 0,
            headers: 0,
            farewell: None,
        };
        self.entries.insert(host, posted)
    }

    pub fn link(&mut self, index: u32) {
        self.appended += 1;
        self.entries[index].order = NonZeroU64::new(self.appended);
        self.chains.push(self.entries[index].key(), index);
    }

    pub fn unlink(&mut self, index: u32) {
        self.entries[index].order = None;
        self.chains.remove(&self.entries[index].key(), index);
    }

    /// The first entry of `list` that accepts `request`.
    pub fn find(&self, list: List, request: &Request) -> Option<u32> {
        let mut best: Option<u32> = None;
        // The wildcards come last, so that they are walked only as far as the best entry without any.
        for pattern in Pattern::all_for(request.match_bits, request.initiator).into_iter().rev() {
            let older = |&index: &u32| best.is_none_or(|best| self.entries[index].order < self.entries[best].order);
            let mut candidates = self.chains.iter(&(request.portal, list, pattern)).take_while(older);
            best = candidates.find(|&index| self.entries[index].accepts(list, request)).or(best);
        }
        best
    }
}

/// What is remembered of a request that an overflow entry took.
pub struct Remembered {
    /// The overflow event that it will become.
    pub event: Event,
    /// The overflow entry.
    pub owner: u32,
    /// Whether its data is still moving.
    pub under_way: bool,
    /// The entry that took it meanwhile.
    pub claimant: Option<u32>,
}

/// The unexpected lists of every portal. A header is on three chains, one for each pattern that it fits.
pub struct Unexpected {
    pub headers: Slab<Remembered>,
    chains: [Chains<(u32, Pattern)>; 3],
}

impl Unexpected {
    pub fn new(flavor: Flavor) -> Self {
        Self { headers: Slab::new(Class::Header, flavor, limits::HEADERS, 0), chains: Default::default() }
    }

    /// Makes sure that the next `push` succeeds.
    pub fn reserve(&mut self, host: &impl Host) -> Result<(), Error> {
        let index = self.headers.reserve(host)?;
        self.chains.iter_mut().try_for_each(|chains| chains.reserve(index))
    }

    pub fn push(&mut self, host: &impl Host, event: Event, owner: u32) -> Result<u32, Error> {
        let index = self.headers.insert(host, Remembered { event, owner, under_way: true, claimant: None })?.index();
        for pattern in Pattern::all_for(event.match_bits, event.initiator) {
            self.chains[pattern.depth()].push((event.portal, pattern), index);
        }
        Ok(index)
    }

    /// Takes a header off its list.
    pub fn unlink(&mut self, index: u32) {
        let event = &self.headers[index].event;
        for pattern in Pattern::all_for(event.match_bits, event.initiator) {
            self.chains[pattern.depth()].remove(&(event.portal, pattern), index);
        }
    }

    /// The oldest header that matches `entry`, or the oldest that is younger than `after`, which matches it too.
    pub fn find(&self, entry: &Entry, after: Option<u32>) -> Option<u32> {
        let pattern = Pattern::of(entry);
        let chains = &self.chains[pattern.depth()];
        let first = after.map_or_else(|| chains.first(&(entry.portal, pattern)), |index| chains.next(index));
        core::iter::successors(first, |&index| chains.next(index)).find(|&index| {
            let event = &self.headers[index].event;
            matches(entry, event.portal, event.match_bits, event.initiator)
        })
    }
}
