//! What a process can ask of its interface. Commands have a fixed layout, so that they can lie in shared memory.

use crate::atomic::WIDEST;
use crate::{Atomic, Count, DescriptorOptions, EntryOptions, Handle, List, PortalOptions, ProcessId, Region};
use zerocopy::{FromBytes, Immutable, TryFromBytes};

/// Memory that puts read from and gets write to.
#[derive(Debug, Clone, Copy, FromBytes, Immutable)]
#[repr(C)]
pub struct Descriptor {
    /// The memory; or, for a vector, where its regions lie and how many they are.
    pub region: Region,
    /// Where its operations are reported, or [`Handle::NO_QUEUE`].
    pub queue: Handle,
    /// Where they are counted, or [`Handle::NO_COUNTER`].
    pub counter: Handle,
    /// Its options.
    pub options: DescriptorOptions,
}

/// Memory that other processes may put to or get from, and the requests that it matches.
#[derive(Debug, Clone, Copy, FromBytes, Immutable)]
#[repr(C)]
pub struct Entry {
    /// The memory; or, for a vector, where its regions lie and how many they are.
    pub region: Region,
    /// Where its events are counted, or [`Handle::NO_COUNTER`].
    pub counter: Handle,
    /// The sender to match. Either part may be [`ANY`](crate::ANY).
    pub source: ProcessId,
    /// The bits to match.
    pub match_bits: u64,
    /// Those that need not.
    pub ignore_bits: u64,
    /// A locally managed entry is unlinked when fewer bytes than this are left.
    pub min_free: u64,
    /// The word that its events carry.
    pub user: u64,
    /// Its portal.
    pub portal: u32,
    /// The user who may use it, or [`ANY`](crate::ANY).
    pub uid: u32,
    /// Its options.
    pub options: EntryOptions,
}

/// What every request has.
#[derive(Debug, Clone, Copy, FromBytes, Immutable)]
#[repr(C)]
pub struct Transfer {
    /// The memory on this side.
    pub descriptor: Handle,
    /// Where in it the data begins.
    pub local_offset: u64,
    /// How many bytes.
    pub length: u64,
    /// The other process.
    pub target: ProcessId,
    /// What its entries are matched against.
    pub match_bits: u64,
    /// Where in the entry the data begins.
    pub remote_offset: u64,
    /// The word that this side's events carry.
    pub user: u64,
    /// The word that the target's event carries.
    pub data: u64,
    /// The target's portal.
    pub portal: u32,
}

/// How the initiator wants to hear that the target has dealt with a put or an atomic operation (section 3.15.1).
#[derive(Debug, Clone, Copy, PartialEq, Eq, TryFromBytes, Immutable)]
#[repr(u8)]
pub enum Ack {
    /// Not at all.
    None = 0,
    /// By an event, and by its counter.
    Full,
    /// By its counter alone.
    Counted,
    /// By its counter alone, and never in bytes.
    Completed,
}

/// An atomic operation that returns what it found.
#[derive(Debug, Clone, Copy, TryFromBytes, Immutable)]
#[repr(C)]
pub struct Fetch {
    /// The memory that gets the old values.
    pub descriptor: Handle,
    /// Where in it they begin.
    pub offset: u64,
    /// What a swap compares with, or its mask.
    pub operand: [u8; WIDEST],
    /// The operation.
    pub atomic: Atomic,
}

/// What a [`Transfer`] does to the target's memory.
#[derive(Debug, Clone, Copy, TryFromBytes, Immutable)]
#[repr(u8)]
pub enum Verb {
    /// Writes it.
    Put(Ack),
    /// Reads it.
    Get,
    /// Combines it with the data.
    Atomic(Ack, Atomic),
    /// Reads it, and combines it with the data.
    Fetch(Fetch),
}

/// What can be done either at once or when a counter says so.
#[derive(Debug, Clone, Copy, TryFromBytes, Immutable)]
#[repr(u8)]
pub enum Action {
    /// Starts a request.
    Transfer(Verb, Transfer),
    /// Adds to one half of a counter.
    Add(Handle, Count),
    /// Sets a counter.
    Set(Handle, Count),
    /// Adds an entry to the end of a list. Its handle is the result, at once in either case.
    Append(List, Entry),
    /// Removes an entry, once the requests that it has accepted are finished.
    Unlink(Handle),
}

/// When an [`Action`] is due (section 3.16).
#[derive(Debug, Clone, Copy, FromBytes, Immutable)]
#[repr(C)]
pub struct Trigger {
    /// The counter.
    pub counter: Handle,
    /// What its successes and failures must add up to.
    pub threshold: u64,
}

/// A count that an interface keeps (section 3.3.7).
#[derive(Debug, Clone, Copy, PartialEq, Eq, TryFromBytes, Immutable)]
#[repr(u8)]
pub enum Register {
    /// Requests that matched nothing, or found their portal disabled.
    Drops,
    /// Requests from the wrong user.
    PermissionViolations,
    /// Requests that their entry did not allow.
    OperationViolations,
}

/// A request to an interface. Its result is one word, which is zero unless said otherwise.
#[derive(Debug, Clone, Copy, TryFromBytes, Immutable)]
#[repr(u8)]
pub enum Command {
    /// Does something at once.
    Now(Action),
    /// Checks something at once, and does it when it is due, with no help from the process.
    When(Trigger, Action),
    /// Makes a counter, and returns its handle. Its cell is at the handle's index in the array at this address.
    AllocCounter(u64),
    /// Forgets a counter, and the actions that wait for it. Whatever still refers to it counts nothing.
    FreeCounter(Handle),
    /// Forgets the actions that wait for a counter.
    Cancel(Handle),
    /// Makes an event queue of the [`Ring`](crate::Ring) at `address`, and returns its handle.
    AllocQueue {
        /// Where the ring lies.
        address: u64,
        /// How many events it was made for.
        count: u64,
    },
    /// Forgets an event queue. Whatever still refers to it reports nothing.
    FreeQueue(Handle),
    /// Allocates a portal, and returns its index.
    AllocPortal {
        /// The index wanted, or [`ANY`](crate::ANY).
        index: u32,
        /// Its options.
        options: PortalOptions,
        /// Where its entries report, or [`Handle::NO_QUEUE`].
        queue: Handle,
    },
    /// Frees a portal that has no entries.
    FreePortal(u32),
    /// Lets a portal accept requests.
    EnablePortal(u32),
    /// Makes a portal refuse requests. It is busy until those that it has accepted are finished.
    DisablePortal(u32),
    /// Makes a memory descriptor, and returns its handle.
    Bind(Descriptor),
    /// Forgets a memory descriptor. Its operations go on.
    Release(Handle),
    /// Reports the unexpected headers that an entry would match.
    Search(Entry),
    /// Takes those headers.
    SearchAndDelete(Entry),
    /// Returns a count.
    Status(Register),
    /// Returns a rank's node in the low half, and its process id in the high half.
    Locate(u32),
    /// Returns the rank of a physical address.
    RankAt(ProcessId),
    /// Lowers the number of unexpected headers that the interface keeps.
    LimitHeaders(u32),
    /// Ends every wait for the interface's queues and counters, from now on.
    Abort,
}

impl Command {
    /// The request that it starts at once, if any.
    pub fn transfer(&self) -> Option<&Transfer> {
        match self {
            Self::Now(Action::Transfer(_, transfer)) => Some(transfer),
            _ => None,
        }
    }
}
