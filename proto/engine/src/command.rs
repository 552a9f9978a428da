//! What a process can ask of its interface. Commands have a fixed layout, so that they can lie in shared memory.

use crate::{DescriptorOptions, EntryOptions, Handle, List, PortalOptions, ProcessId, Region};
use zerocopy::{FromBytes, Immutable, TryFromBytes};

/// Memory that puts read from and gets write to.
#[derive(Debug, Clone, Copy, FromBytes, Immutable)]
#[repr(C)]
pub struct Descriptor {
    /// The memory.
    pub region: Region,
    /// Where its operations are reported, or [`Handle::NO_QUEUE`].
    pub queue: Handle,
    /// Its options.
    pub options: DescriptorOptions,
}

/// Memory that other processes may put to or get from, and the requests that it matches.
#[derive(Debug, Clone, Copy, FromBytes, Immutable)]
#[repr(C)]
pub struct Entry {
    /// The memory.
    pub region: Region,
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

/// A put or a get.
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
    /// Adds an entry to the end of a list, and returns its handle.
    Append(List, Entry),
    /// Reports the unexpected headers that an entry would match.
    Search(Entry),
    /// Takes those headers.
    SearchAndDelete(Entry),
    /// Removes an entry that nothing is using.
    Unlink(Handle),
    /// Starts a put.
    Put(Transfer),
    /// Starts a put that its target acknowledges.
    AckedPut(Transfer),
    /// Starts a get.
    Get(Transfer),
    /// Returns a count.
    Status(Register),
    /// Returns a rank's node in the low half, and its process id in the high half.
    Locate(u32),
}
