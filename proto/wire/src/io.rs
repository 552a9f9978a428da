//! Forwarded I/O: what a node asks of iod, and what iod tells it.
//!
//! Flags, modes, addresses and error numbers are those of Linux on x86-64. Messages arrive in order in each direction,
//! but requests are served side by side; only the writes through one handle are done in order.
//!
//! No request waits for a stream's peer. iod answers `EAGAIN` and sends a [`Notice::Stream`] when that changes, so a
//! node can give up at any moment. The two that do wait, for a lock and for a FIFO's other end, obey [`Call::Cancel`].
//!
//! Bulk data is the last field of its message, so that encoding never has to move it.

mod file;
mod handle;
pub mod ioctl;

pub use file::{Block, Change, FileId, Lock, LockKind, LockOwner, NewTime, Seek, Stat, StatFs, Timestamp, Version};
pub use handle::{Handle, INHERITED};

use crate::Rank;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// The most data in one message.
pub const MAX_DATA: usize = 256 << 10;

/// The unit in which programs are fetched.
pub const BLOCK: u64 = 128 << 10;

/// The most names in a survey of a directory.
pub const MAX_SURVEY: usize = 256;

/// Bytes that are borrowed from a message.
pub type Data<'a> = &'a serde_bytes::Bytes;

/// `bytes`, for a message.
pub fn data(bytes: &[u8]) -> Data<'_> {
    serde_bytes::Bytes::new(bytes)
}

/// Pairs a reply with its request. The node chooses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Tag(pub u64);

/// One of Linux's error numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorNumber(pub u16);

/// A message from a node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request<'a> {
    /// Who asks. What the call opens is closed when this rank ends.
    pub rank: Rank,
    /// `None` asks for no reply.
    pub tag: Option<Tag>,
    /// What is asked.
    #[serde(borrow)]
    pub call: Call<'a>,
}

/// What a node can ask. Where no [`Answer`] is named, it is [`Answer::Done`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Call<'a> {
    /// Takes, once, the descriptor that the rank starts with under this number. [`Answer::Opened`], or `EBADF`.
    Inherit(u32),
    /// `socket(2)`. [`Answer::Opened`].
    Socket {
        /// An Internet family, or routing netlink, through which programs list interfaces.
        family: u32,
        /// The type, free of flags.
        kind: u32,
        /// The protocol.
        protocol: u32,
    },
    /// An operation on a name.
    Path(#[serde(borrow)] Location<'a>, PathOp<'a>),
    /// An operation that changes nothing, on an absolute path. The node keeps the answer, and is owed a
    /// [`Notice::NamesChanged`]. A regular file or directory that it opens is the node's, and outlasts the rank.
    LookUp(Data<'a>, PathOp<'a>),
    /// As a [`Call::LookUp`] of [`PathOp::Stat`] for each of the first [`MAX_SURVEY`] names in a directory, but for
    /// symbolic links. [`Answer::Data`] holds [`Surveyed`] records.
    Survey(Data<'a>),
    /// An operation on anything that is open.
    File(Handle, FileOp<'a>),
    /// An operation on a [`Kind::Stream`]. It is answered at once, by a [`Notice::Stream`].
    Stream(Handle, StreamOp<'a>),
    /// A block of a file, as [`Answer::Data`]; `ESTALE` if the file is no longer that version. The answer depends on
    /// `block` alone, so whoever has it may give it.
    Fetch {
        /// The contents that are wanted.
        block: Block,
        /// An opening of the file, which shows the right to read it.
        through: Handle,
    },
    /// Makes the request with this tag fail with `EINTR` if it waits or comes to wait. It is answered either way.
    Cancel(Tag),
    /// Gives up a handle.
    Close(Handle),
    /// The xxh64 of what [`Call::Fetch`] would give for some blocks, one after another. [`Answer::Number`].
    Digest {
        /// Where `blocks` counts from.
        first: Block,
        /// A bit for each that is wanted.
        blocks: u16,
        /// An opening of the file.
        through: Handle,
    },
    /// Says that the node has acted on every notice up to the [`Notice::Confirm`] with this number.
    Confirm(u64),
}

/// A path, as the `*at` calls take it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location<'a> {
    /// Where a relative path starts.
    pub directory: Option<Handle>,
    /// The path.
    #[serde(borrow)]
    pub path: Data<'a>,
}

/// The permissions of a new file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Creation {
    /// What the program asked for.
    pub mode: u32,
    /// Its mask, which a directory's default access list overrides.
    pub umask: u32,
}

/// An operation on a name, each as its system call. `follow` is about a symbolic link that comes last.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are the system calls' arguments")]
pub enum PathOp<'a> {
    /// `openat(2)`. [`Answer::Opened`].
    Open { flags: u32, creation: Creation },
    /// `fstatat(2)`. [`Answer::Status`].
    Stat { follow: bool },
    /// `statfs(2)`. [`Answer::FileSystem`].
    StatFs,
    /// `faccessat2(2)`.
    Access { mode: u32, follow: bool },
    /// `readlinkat(2)`. [`Answer::Data`].
    ReadLink,
    /// `mkdirat(2)`.
    MakeDirectory(Creation),
    /// `mkfifoat(3)`.
    MakeFifo(Creation),
    /// `symlinkat(2)`.
    Symlink {
        #[serde(borrow)]
        target: Data<'a>,
    },
    /// `linkat(2)`. An empty path stands for the handle's own file.
    Link { to: Location<'a>, follow: bool },
    /// `unlinkat(2)`.
    Remove { directory: bool },
    /// `renameat2(2)`.
    Rename { to: Location<'a>, flags: u32 },
    /// `fchmodat(2)`, `fchownat(2)`, `utimensat(2)` or `truncate(2)`.
    Change { change: Change, follow: bool },
}

impl PathOp<'_> {
    /// Whether it leaves every name and file as it is.
    pub fn only_looks(&self) -> bool {
        use linux_raw_sys::general::{O_ACCMODE, O_CREAT, O_TRUNC};
        match self {
            Self::Open { flags, .. } => flags & (O_ACCMODE | O_CREAT | O_TRUNC) == 0,
            Self::Stat { .. } | Self::StatFs | Self::Access { .. } | Self::ReadLink => true,
            _ => false,
        }
    }
}

/// An operation on a handle, each as its system call. An `offset` of `None` is the host descriptor's own position.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are the system calls' arguments")]
pub enum FileOp<'a> {
    /// `fstat(2)`. [`Answer::Status`].
    Stat,
    /// `fstatfs(2)`. [`Answer::FileSystem`].
    StatFs,
    /// The file's absolute path, as [`Answer::Data`].
    Path,
    /// Opens the same file again. [`Answer::Opened`].
    Reopen { flags: u32 },
    /// `pread(2)`. [`Answer::Data`]. With `lease` the node keeps the data, and is owed a [`Notice::Changed`].
    Read { offset: Option<u64>, len: u32, lease: bool },
    /// `pwrite(2)`. [`Answer::Written`].
    Write {
        offset: Option<u64>,
        append: bool,
        #[serde(borrow)]
        data: Data<'a>,
    },
    /// `lseek(2)`. [`Answer::Number`].
    Seek(Seek),
    /// `getdents64(2)`, from a position. [`Answer::Entries`].
    List { position: u64, len: u32 },
    /// `fchmod(2)`, `fchown(2)`, `futimens(3)` or `ftruncate(2)`.
    Change(Change),
    /// `fallocate(2)`.
    Allocate { mode: u32, offset: u64, len: u64 },
    /// `fsync(2)` or `fdatasync(2)`.
    Sync { data_only: bool },
    /// Reports what `close(2)` would, and leaves the handle open.
    Flush,
    /// Sets or removes a lock.
    Lock { lock: Lock, wait: bool },
    /// Finds a lock that is in the way. [`Answer::Conflict`].
    Conflict(Lock),
    /// One of the requests that [`ioctl::shape`] knows, with what it reads. [`Answer::Data`] is what it writes.
    Ioctl { request: u32, input: Data<'a> },
}

/// An operation on a stream, each as its system call on a non-blocking descriptor.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are the system calls' arguments")]
pub enum StreamOp<'a> {
    /// Takes data, which comes as the notice's [`Arrival`]. [`Answer::Number`] is 0 at the end of a byte stream.
    Receive { len: u32 },
    /// `recvfrom(2)` with `MSG_PEEK` or `MSG_OOB`, which leave the stream as it is. [`Answer::Seen`].
    Look { len: u32, flags: u32 },
    /// Lets iod send so many more bytes of a stream socket as they arrive, unasked.
    Grant(u32),
    /// `write(2)` or `sendto(2)`. [`Answer::Number`].
    Send {
        flags: u32,
        #[serde(borrow)]
        to: Option<Data<'a>>,
        data: Data<'a>,
    },
    /// `bind(2)`.
    Bind(Data<'a>),
    /// `listen(2)`.
    Listen(i32),
    /// `accept(2)`. [`Answer::Accepted`].
    Accept,
    /// `connect(2)`. With `finish`, a connection that is settled at once is reported in place of `EINPROGRESS`.
    Connect { address: Data<'a>, finish: bool },
    /// `shutdown(2)`.
    Shutdown(u32),
    /// `getsockname(2)`, or `getpeername(2)`. [`Answer::Data`].
    Address { peer: bool },
    /// `getsockopt(2)`. [`Answer::Data`].
    Option { level: u32, name: u32, len: u32 },
    /// `setsockopt(2)`.
    SetOption { level: u32, name: u32, value: Data<'a> },
}

/// A message from iod.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice<'a> {
    /// A request has been served.
    Reply(#[serde(borrow)] Reply<'a>),
    /// The state of a stream, after a request or a change. An event that is not in `events` does not hold, or another
    /// notice is on its way.
    Stream {
        /// The stream.
        handle: Handle,
        /// `poll(2)`'s events, once `arrival` has been taken.
        events: u16,
        /// The reply, if there was a request.
        reply: Option<Reply<'a>>,
        /// What iod has taken from the stream. The node keeps it, whatever became of the thread that asked.
        arrival: Option<Arrival<'a>>,
    },
    /// A rank has changed a file on which the node had a lease, which ends here. It is sent before that rank's reply.
    Changed(FileId),
    /// A rank has done what may change the answer to a [`Call::LookUp`]. It is sent before any [`Notice::Changed`].
    NamesChanged,
    /// Asks for a [`Call::Confirm`], for which a rank on another node is waiting.
    Confirm(u64),
}

/// How a request went.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply<'a> {
    /// The request's.
    pub tag: Tag,
    /// Its result.
    #[serde(borrow)]
    pub outcome: Result<Answer<'a>, ErrorNumber>,
}

/// Data from a stream: some bytes, or one datagram.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival<'a> {
    /// Whether it uses up a [`StreamOp::Grant`].
    pub granted: bool,
    /// A datagram's length before it was cut to what was asked.
    pub whole: u32,
    /// A datagram's sender.
    #[serde(borrow)]
    pub from: Data<'a>,
    /// The bytes.
    pub data: Data<'a>,
}

/// The result of a request that succeeded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer<'a> {
    /// Nothing more is to be said.
    Done,
    /// A count or a position.
    Number(u64),
    /// Bytes.
    Data(#[serde(borrow)] Data<'a>),
    /// A new handle.
    Opened(Opened),
    /// A new connection, and its peer's address.
    Accepted(Opened, Data<'a>),
    /// A file's attributes.
    Status(Status),
    /// A file system's.
    FileSystem(StatFs),
    /// Data has been written.
    Written {
        /// How many bytes.
        len: u32,
        /// The offset after the last.
        end: u64,
    },
    /// Some of a directory.
    Entries {
        /// Whether nothing follows.
        last: bool,
        /// A run of `struct linux_dirent64`.
        records: Data<'a>,
    },
    /// The lock that is in the way, if any.
    Conflict(Option<Lock>),
    /// What [`StreamOp::Look`] saw.
    Seen(Arrival<'a>),
}

/// A file's attributes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// What `stat(2)` tells.
    pub stat: Stat,
    /// Whether its last change is old enough that another would show in its timestamps. Only then does its
    /// [`Version`] name its contents.
    pub settled: bool,
}

/// One name of a [`Call::Survey`]. They are encoded one by one, so that a node never holds more than it has checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Surveyed<'a> {
    /// The name.
    #[serde(borrow)]
    pub name: Data<'a>,
    /// The file's attributes.
    pub status: Status,
}

impl<'a> Surveyed<'a> {
    /// Adds it to `records`.
    pub fn append_to(&self, records: &mut Vec<u8>) {
        records.extend(postcard::to_allocvec(self).expect("a name has a known length"));
    }

    /// Those in `records`, up to the first that is malformed.
    pub fn all_in(mut records: &'a [u8]) -> impl Iterator<Item = Self> {
        let next = move || {
            let (first, rest) = postcard::take_from_bytes(records).ok()?;
            records = rest;
            Some(first)
        };
        core::iter::from_fn(next).take(MAX_SURVEY)
    }
}

/// A new handle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opened {
    /// Its name.
    pub handle: Handle,
    /// How it is to be used.
    pub kind: Kind,
    /// Its access mode and `O_APPEND`.
    pub flags: u32,
    /// The file's attributes. A regular file that is open for reading alone comes with a lease.
    pub status: Status,
}

/// How a handle is to be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A regular file. The node keeps the position.
    Regular {
        /// It is open for reading alone, and is an ELF file.
        program: bool,
        /// Its file system may keep a write's error until [`FileOp::Flush`].
        flush: bool,
    },
    /// A directory.
    Directory,
    /// What is always ready, and whose position the host keeps: a device, an inherited file, or a mere name.
    Direct,
    /// What can be polled, with the events that hold.
    Stream(Transport, u16),
}

/// What a stream is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transport {
    /// A pipe, FIFO or terminal, which other processes may read too.
    Pipe,
    /// A socket that carries bytes.
    Bytes,
    /// A socket that carries datagrams.
    Datagrams,
}
