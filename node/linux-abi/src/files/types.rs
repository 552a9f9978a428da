//! The values that file operations take and give.

use crate::errno::Errno;
use linux_raw_sys::general as linux;
pub use wire::io::{Change, Creation, Lock, LockKind, LockOwner, NewTime, Seek, Stat, StatFs, Timestamp};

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
    /// The flags of a call such as `pipe2(2)`, which may be `O_NONBLOCK` and `O_CLOEXEC` under other names.
    pub fn of_descriptor(flags: u32) -> Result<Self, Errno> {
        Some(Self::from_bits_retain(flags))
            .filter(|&flags| (Self::NONBLOCK | Self::CLOEXEC).contains(flags))
            .ok_or(Errno::INVAL)
    }

    /// Whether the access mode allows reading.
    pub fn readable(self) -> bool {
        !self.intersects(Self::WRONLY | Self::PATH)
    }

    /// Whether the access mode allows writing.
    pub fn writable(self) -> bool {
        self.contains(Self::WRONLY) != self.contains(Self::RDWR)
    }

    /// The permissions that opening needs, as `access(2)` takes them.
    pub fn access(self) -> u32 {
        let writes = self.writable() || self.contains(Self::TRUNC);
        (if self.readable() { linux::R_OK } else { 0 }) | (if writes { linux::W_OK } else { 0 })
    }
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

/// What comes before the name in a `struct linux_dirent64`.
#[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
#[repr(C, packed)]
pub(crate) struct EntryHeader {
    pub inode: u64,
    pub next: u64,
    pub len: u16,
    pub kind: u8,
}
