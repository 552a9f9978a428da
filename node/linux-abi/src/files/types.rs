//! The values that file operations take and give.

use core::ops::RangeInclusive;
use linux_raw_sys::general as linux;

bitflags::bitflags! {
    /// `open(2)`'s flags.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct OpenFlags: u32 {
        /// Only writing. With neither this nor [`OpenFlags::RDWR`], only reading.
        const WRONLY = linux::O_WRONLY;
        /// Reading and writing.
        const RDWR = linux::O_RDWR;
        /// Make the file if it is absent.
        const CREAT = linux::O_CREAT;
        /// Fail if it is not.
        const EXCL = linux::O_EXCL;
        /// Take no controlling terminal.
        const NOCTTY = linux::O_NOCTTY;
        /// Empty the file.
        const TRUNC = linux::O_TRUNC;
        /// Write at the end.
        const APPEND = linux::O_APPEND;
        /// Never wait for a peer.
        const NONBLOCK = linux::O_NONBLOCK;
        /// Write data through to the disk.
        const DSYNC = linux::O_DSYNC;
        /// Bypass the cache.
        const DIRECT = linux::O_DIRECT;
        /// Allow large offsets, as is always so.
        const LARGEFILE = linux::O_LARGEFILE;
        /// It must be a directory.
        const DIRECTORY = linux::O_DIRECTORY;
        /// Follow no symbolic link that comes last.
        const NOFOLLOW = linux::O_NOFOLLOW;
        /// Leave the access time.
        const NOATIME = linux::O_NOATIME;
        /// Close the descriptor on `execve`.
        const CLOEXEC = linux::O_CLOEXEC;
        /// Write everything through to the disk.
        const SYNC = linux::O_SYNC;
        /// Only name the file.
        const PATH = linux::O_PATH;
        /// Make a file without a name in the directory.
        const TMPFILE = linux::O_TMPFILE;
    }
}

impl OpenFlags {
    /// Whether the access mode allows reading.
    pub fn readable(self) -> bool {
        !self.intersects(Self::WRONLY | Self::PATH)
    }

    /// Whether the access mode allows writing.
    pub fn writable(self) -> bool {
        self.contains(Self::WRONLY) != self.contains(Self::RDWR)
    }
}

/// A time of day.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Timestamp {
    /// Seconds since 1970.
    pub seconds: i64,
    /// Nanoseconds beyond them.
    pub nanoseconds: u32,
}

/// What `stat(2)` tells.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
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
        self.mode & linux::S_IFMT
    }
}

/// What `statfs(2)` tells, laid out as `struct statfs`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, zerocopy::IntoBytes, zerocopy::Immutable)]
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

/// A name in a directory.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    /// The file's number.
    pub inode: u64,
    /// The directory's position after this entry.
    pub next: u64,
    /// The file's type: one of the `DT_*` values.
    pub kind: u8,
    /// The name, without a terminator.
    pub name: &'a [u8],
}

/// Where `lseek(2)` is to go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NewTime {
    /// What it is.
    Keep,
    /// The present.
    Now,
    /// This.
    At(Timestamp),
}

/// A lock on a file, or its removal.
#[derive(Debug, Clone, PartialEq, Eq)]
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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockKind {
    /// Nothing: the owner's locks in the range are removed.
    Unlock,
    /// Exclusive locks.
    Shared,
    /// All locks.
    Exclusive,
}

/// Who holds a lock. An opening's locks end with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockOwner {
    /// The process with this id: a POSIX record lock.
    Process(u32),
    /// The opening: an `F_OFD_SETLK` lock.
    Opening,
    /// The opening: a `flock(2)` lock, which record locks do not see.
    Flock,
}

/// The permissions of a new file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Creation {
    /// What the program asked for.
    pub mode: u32,
    /// Its mask.
    pub umask: u32,
}
