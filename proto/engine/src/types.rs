//! Errors, addresses and memory ranges. The numbers are those of `portals4.h`.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// As a rank, node, process id, user or portal: whichever.
pub const ANY: u32 = u32::MAX;

/// Why a call was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Error {
    /// An argument is wrong.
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
    /// Matches every process.
    pub const ANY: Self = Self { major: ANY, minor: ANY };

    /// The logical address `rank`.
    pub const fn rank(rank: u32) -> Self {
        Self { major: rank, minor: 0 }
    }
}

/// Bytes of a process's address space. It proves nothing: they may not be mapped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, FromBytes, Immutable)]
#[repr(C)]
pub struct Region {
    /// The first.
    pub start: u64,
    /// How many.
    pub length: u64,
}

impl Region {
    /// As much of `length` bytes at `offset` as lies inside. It never wraps round to low addresses.
    pub fn part(self, offset: u64, length: u64) -> Region {
        Region { start: self.start.saturating_add(offset), length: length.min(self.length.saturating_sub(offset)) }
    }
}
