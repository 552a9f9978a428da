//! The values that file operations take and give, on a node and on the wire.

use core::ops::RangeInclusive;
use serde::{Deserialize, Serialize};

/// A time of day.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp {
    /// Seconds since 1970.
    pub seconds: i64,
    /// Nanoseconds beyond them.
    pub nanoseconds: u32,
}

/// What `stat(2)` tells.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    /// The file system, as `st_dev`.
    pub device: u64,
    /// The file's number in it.
    pub inode: u64,
    /// Its type and permissions.
    pub mode: u32,
    /// How many names it has.
    pub links: u32,
    /// Its owner.
    pub uid: u32,
    /// Its group.
    pub gid: u32,
    /// The device that it stands for, as `st_rdev`.
    pub special: u64,
    /// Its length.
    pub size: u64,
    /// A good size for a read or write.
    pub block_size: u32,
    /// The space that it takes, in units of 512 bytes.
    pub blocks: u64,
    /// When it was last read.
    pub accessed: Timestamp,
    /// When its data last changed.
    pub modified: Timestamp,
    /// When anything about it last changed.
    pub changed: Timestamp,
}

impl Stat {
    /// Its type: one of the `S_IF*` values.
    pub fn kind(&self) -> u32 {
        const S_IFMT: u32 = 0o170_000;
        self.mode & S_IFMT
    }

    /// Which file it is.
    pub fn id(&self) -> FileId {
        FileId { device: self.device, inode: self.inode }
    }

    /// Which contents it has.
    pub fn version(&self) -> Version {
        Version { file: self.id(), size: self.size, modified: self.modified, changed: self.changed }
    }
}

/// Tells a file from the others of its host.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId {
    /// Its file system.
    pub device: u64,
    /// Its number there.
    pub inode: u64,
}

/// A file as it was at some time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    /// The file.
    pub file: FileId,
    /// Its length.
    pub size: u64,
    /// When its data last changed, as far as its owner admits.
    pub modified: Timestamp,
    /// When anything about it last changed.
    pub changed: Timestamp,
}

/// Some of a file's contents: [`BLOCK`](super::BLOCK) bytes, or fewer at its end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Block {
    /// The file.
    pub version: Version,
    /// How many blocks come before.
    pub index: u64,
}

impl Block {
    /// Its offset and its length, unless the file ends before it.
    pub fn span(self) -> Option<(u64, u64)> {
        let offset = self.index.checked_mul(super::BLOCK).filter(|&offset| offset < self.version.size)?;
        Some((offset, super::BLOCK.min(self.version.size - offset)))
    }
}

/// What `statfs(2)` tells, laid out as `struct statfs`.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, zerocopy::IntoBytes, zerocopy::Immutable, Serialize, Deserialize,
)]
#[repr(C)]
pub struct StatFs {
    /// The file system's magic number.
    pub kind: u64,
    /// A good size for a read or write.
    pub block_size: u64,
    /// Its capacity, in fragments.
    pub blocks: u64,
    /// How many are free.
    pub free_blocks: u64,
    /// How many of those a user may have.
    pub available_blocks: u64,
    /// How many files it can hold.
    pub files: u64,
    /// How many more.
    pub free_files: u64,
    /// Its id.
    pub id: u64,
    /// The longest name.
    pub name_max: u64,
    /// The size of a fragment.
    pub fragment_size: u64,
    /// How it is mounted.
    pub flags: u64,
    /// Zeros.
    pub spare: [u64; 4],
}

/// Where `lseek(2)` is to go.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seek {
    /// So far from the start.
    Start(i64),
    /// So far from the position.
    Current(i64),
    /// So far from the end.
    End(i64),
    /// To the first data from this offset.
    Data(i64),
    /// To the first hole from this offset.
    Hole(i64),
}

/// A change to a file's attributes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// Its permissions.
    Mode(u32),
    /// Its owner and its group.
    Owner(Option<u32>, Option<u32>),
    /// When it was accessed and when it was modified.
    Times(NewTime, NewTime),
    /// Its length, at most `i64::MAX`.
    Size(u64),
}

/// What a timestamp is to become.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum NewTime {
    /// What it is.
    Keep,
    /// The present.
    Now,
    /// This.
    At(Timestamp),
}

/// A lock on a file, or its removal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    /// Who holds it.
    pub owner: LockOwner,
    /// What it keeps out.
    pub kind: LockKind,
    /// The bytes that it covers. It ends at [`Lock::END`] if it covers the file however that grows.
    pub range: RangeInclusive<u64>,
}

impl Lock {
    /// The last byte that a file could have.
    pub const END: u64 = i64::MAX as u64;
}

/// What a lock keeps out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum LockKind {
    /// Nothing: the owner's locks in the range are removed.
    Unlock,
    /// Exclusive locks.
    Shared,
    /// All locks.
    Exclusive,
}

/// Who holds a lock. An opening's locks end with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum LockOwner {
    /// The process with this id: a POSIX record lock.
    Process(u32),
    /// The opening: an `F_OFD_SETLK` lock.
    Opening,
    /// The opening: a `flock(2)` lock, which record locks do not see.
    Flock,
}
