//! Full events and counting events (sections 3.13 and 3.14 of the specification).

use crate::{Atomic, List, ProcessId};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// What an event reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromZeros, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub enum EventKind {
    /// A get has finished reading from an entry.
    Get = 0,
    /// A new entry or a search has taken the header of a get that came before it.
    GetOverflow = 1,
    /// A put has finished writing to an entry.
    Put = 2,
    /// A new entry or a search has taken the header of a put that came before it.
    PutOverflow = 3,
    /// An atomic operation has changed an entry.
    Atomic = 4,
    /// A new entry or a search has taken the header of an atomic operation that came before it.
    AtomicOverflow = 5,
    /// A fetch or swap has read and changed an entry.
    Fetch = 6,
    /// A new entry or a search has taken the header of a fetch or swap that came before it.
    FetchOverflow = 7,
    /// The data of a get, fetch or swap has arrived, or never will.
    Reply = 8,
    /// The buffer of a put may be reused.
    Send = 9,
    /// The target has dealt with a put.
    Ack = 10,
    /// Flow control has disabled a portal.
    PortalDisabled = 11,
    /// An entry has joined its list.
    Link = 12,
    /// An entry has left its list, and no message is using it.
    AutoUnlink = 13,
    /// No unexpected header refers to an unlinked overflow entry any more.
    AutoFree = 14,
    /// A search has found a header, or has ended.
    Search = 15,
}

/// How an operation ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromZeros, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub enum Failure {
    /// It succeeded.
    None = 0,
    /// The other process or its node is gone, or could not supply the data.
    Undeliverable,
    /// No entry matched.
    Dropped,
    /// The portal is disabled, or not there yet. The request had no effect, and may be repeated.
    PortalDisabled,
    /// The entry is for another user.
    Permission,
    /// The entry does not allow the operation.
    Operation,
    /// A search found nothing more.
    NoMatch,
    /// A buffer is not mapped for the access.
    Segv,
}

/// An event, laid out as `ptl_event_t`. Fields that the specification leaves undefined for its kind are zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromZeros, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Event {
    /// Where in the target's memory the data begins.
    pub start: u64,
    /// The word that was given with the entry or operation.
    pub user: u64,
    /// The initiator's own word.
    pub data: u64,
    /// The request's match bits.
    pub match_bits: u64,
    /// The length asked for.
    pub requested: u64,
    /// The length moved.
    pub moved: u64,
    /// At the target, the offset asked for; at the initiator, the one used.
    pub offset: u64,
    /// Who sent the request.
    pub initiator: ProcessId,
    /// Its user.
    pub uid: u32,
    /// The portal.
    pub portal: u32,
    /// What happened.
    pub kind: EventKind,
    /// The list on which the request matched.
    pub list: List,
    /// How it ended.
    pub failure: Failure,
    /// The atomic operation.
    pub atomic: Atomic,
    /// Padding.
    pub reserved: [u8; 3],
}

impl Event {
    /// An event that says no more than `kind` and `user`.
    pub fn new(kind: EventKind, user: u64) -> Self {
        Self { kind, user, ..Self::new_zeroed() }
    }
}

/// A counter's value, laid out as `ptl_ct_event_t`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, FromBytes, Immutable)]
#[repr(C)]
pub struct Count {
    /// The operations that have succeeded, or their bytes.
    pub success: u64,
    /// The operations that have failed.
    pub failure: u64,
}

impl Count {
    /// What `event` adds to a counter that counts `bytes`, or else operations.
    pub(crate) fn of(event: &Event, bytes: bool) -> Self {
        match event.failure {
            Failure::None => Self { success: if bytes { event.moved } else { 1 }, failure: 0 },
            _ => Self { success: 0, failure: 1 },
        }
    }
}

/// What a process is shown of a counter.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// See [`Count::success`].
    pub success: u64,
    /// See [`Count::failure`].
    pub failure: u64,
    /// How often it has been set or added to.
    pub changes: u64,
}

impl Tally {
    /// How far apart the cells lie in which counters are shown: a cache line.
    pub const CELL: u64 = 64;
}
