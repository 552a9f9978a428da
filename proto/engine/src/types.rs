//! What a process describes to its interface. The numbers are those of `portals4.h`.

use bitflags::bitflags;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// As a rank, node, process id, user or portal: whichever.
pub const ANY: u32 = u32::MAX;

/// Why a call was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Error {
    /// An argument is wrong, or asks for something that is not implemented.
    Invalid = 1,
    /// The object is still in use, or the entry has been unlinked by a message.
    InUse,
    /// A limit has been reached, or memory is short.
    NoSpace,
    /// Another process of the rank holds its process id.
    PidInUse,
    /// Every portal is allocated.
    TableFull,
    /// Flow control needs an event queue.
    QueueNeeded,
    /// The portal is already allocated, or still has entries.
    PortalInUse,
    /// Too many operations are under way. They end without any process's help, and then this one can start.
    Busy,
}

/// One of the four interfaces that a process can have. Messages pass only between those of one flavor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromZeros, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub enum Flavor {
    /// Match entries, and ranks as addresses.
    MatchingLogical = 0,
    /// Match entries, and nodes and process ids as addresses.
    MatchingPhysical,
    /// List entries, and ranks as addresses.
    PlainLogical,
    /// List entries, and nodes and process ids as addresses.
    PlainPhysical,
}

impl Flavor {
    /// Each, at the index that is its number.
    pub const ALL: [Flavor; 4] =
        [Self::MatchingLogical, Self::MatchingPhysical, Self::PlainLogical, Self::PlainPhysical];

    /// Whether entries are matched by bits and sender.
    pub fn is_matching(self) -> bool {
        matches!(self, Self::MatchingLogical | Self::MatchingPhysical)
    }

    /// Whether addresses are ranks.
    pub fn is_logical(self) -> bool {
        matches!(self, Self::MatchingLogical | Self::PlainLogical)
    }
}

/// One of a portal's two lists of entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, FromZeros, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub enum List {
    /// Searched first.
    Priority = 0,
    /// Takes the messages that nothing on the priority list expects.
    Overflow,
}

/// A process, laid out as `ptl_process_t`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ProcessId {
    /// Its rank on a logical interface, else its node.
    pub major: u32,
    /// Zero on a logical interface, else its process id.
    pub minor: u32,
}

impl ProcessId {
    /// The logical address `rank`.
    pub const fn rank(rank: u32) -> Self {
        Self { major: rank, minor: 0 }
    }
}

bitflags! {
    /// A portal's options (section 3.7.1).
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct PortalOptions: u32 {
        /// A promise that every priority entry is used once.
        const ONLY_USE_ONCE = 1;
        /// A promise that every priority entry truncates.
        const ONLY_TRUNCATE = 1 << 1;
        /// Disable the portal rather than lose a message or an event.
        const FLOW_CONTROL = 1 << 2;
        /// Start disabled.
        const DISABLED = 1 << 3;
    }

    /// A memory descriptor's options (section 3.10.1). Bit 0 is kept for I/O vectors.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct DescriptorOptions: u32 {
        /// Report failures only.
        const NO_SUCCESS_EVENT = 1 << 1;
        /// Do not report that a put's buffer is free.
        const NO_SEND_EVENT = 1 << 2;
        /// Permits reordering, of which no use is made.
        const UNORDERED = 1 << 3;
        /// The buffer of a short put may be reused as soon as the call returns.
        const VOLATILE = 1 << 4;
        /// Permits loss, of which no use is made.
        const UNRELIABLE = 1 << 5;
    }

    /// An entry's options (sections 3.11.1 and 3.12.1). Bit 0 is kept for I/O vectors.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct EntryOptions: u32 {
        /// Allow puts.
        const PUT = 1 << 1;
        /// Allow gets.
        const GET = 1 << 2;
        /// Unlink after one message.
        const USE_ONCE = 1 << 3;
        /// On the overflow list, keep no headers.
        const NO_UNEXPECTED_HEADER = 1 << 4;
        /// A promise that the memory is mapped.
        const ACCESSIBLE = 1 << 5;
        /// Do not report linking.
        const NO_LINK_EVENT = 1 << 6;
        /// Do not report puts, gets and searches.
        const NO_COMM_EVENT = 1 << 7;
        /// Do not report that a message for this entry disabled the portal.
        const NO_FLOW_CONTROL_EVENT = 1 << 8;
        /// Report only those puts, gets, searches and overflows that fail.
        const NO_SUCCESS_EVENT = 1 << 9;
        /// Do not report overflows.
        const NO_OVERFLOW_EVENT = 1 << 10;
        /// Do not report unlinking and freeing.
        const NO_UNLINK_EVENT = 1 << 11;
        /// Place each message after the one before, whatever offset it asks for.
        const MANAGE_LOCAL = 1 << 16;
        /// Do not match a message that does not fit.
        const NO_TRUNCATE = 1 << 17;
        /// Start each locally managed message at a multiple of 8 bytes from the first.
        const MAY_ALIGN = 1 << 18;
        /// Leave room for each unexpected message whose header the entry takes.
        const SKIP_UNEXPECTED = 1 << 19;
    }
}
