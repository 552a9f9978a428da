//! Descriptors, and the files that are served on the node.
//!
//! A process's [`Files`] maps descriptors to [`Description`]s, each of which holds a [`File`]. The job's [`Namespace`]
//! says which paths are the node's: the memory file system, a few devices, `/proc` and `/sys`. Every other path goes to
//! the host, through [`FileSystem`]. Pipes, Unix sockets and the files for waiting never leave the node.

mod buffers;
mod calls;
mod description;
mod device;
mod epoll;
mod eventfd;
mod file;
mod generated;
mod host;
mod hosts;
mod metadata;
mod namespace;
mod node;
mod open;
pub(crate) mod path;
mod pipe;
mod poll;
mod queue;
mod ready;
mod signalfd;
mod socket;
mod spot;
mod table;
mod timerfd;
mod tmpfs;
mod types;
mod unix;

pub use buffers::{Buffer, MAX_TRANSFER, Sink, Source};
pub use calls::CALLS;
pub use description::Description;
pub use file::{File, Transfer};
pub use host::{At, FileSystem};
pub use namespace::Namespace;
pub use open::{open, open_program, open_working_directory};
pub use ready::{Events, Readiness, Watch};
pub use socket::{Received, Socket};
pub use table::{Files, MAX_DESCRIPTORS};
pub(crate) use types::EntryHeader;
pub use types::{
    Change, Creation, Entry, Lock, LockKind, LockOwner, NewTime, OpenFlags, Seek, Stat, StatFs, Timestamp,
};
