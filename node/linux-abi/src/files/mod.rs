//! Descriptors, and the files that are served on the node.
#![expect(dead_code, reason = "the system calls that use these follow")]

mod buffers;
mod description;
mod file;
mod host;
mod path;
mod ready;
mod socket;
mod table;
mod types;

pub use buffers::{Buffer, MAX_TRANSFER, Sink, Source};
pub use description::Description;
pub use file::{File, Transfer};
pub use host::{At, FileSystem};
pub use ready::{Events, Readiness, Watch};
pub use socket::{Received, Socket};
pub use table::{Files, MAX_DESCRIPTORS};
pub use types::{
    Change, Creation, Entry, Lock, LockKind, LockOwner, NewTime, OpenFlags, Seek, Stat, StatFs, Timestamp,
};

use crate::syscall::Call;
use crate::{Task, errno::Errno};
use alloc::sync::Arc;

/// The calls on descriptors and paths.
pub const CALLS: &[Call] = crate::calls![];

/// Opens a program for `execveat(2)`, whose arguments these are.
pub fn open_program(_task: &Task, _directory: i32, _path: &[u8], _flags: u32) -> Result<Arc<Description>, Errno> {
    Err(Errno::NOSYS)
}
