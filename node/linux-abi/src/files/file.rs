//! What a descriptor can refer to.

use super::{Change, Seek};
use super::{Entry, Events, Lock, LockOwner, OpenFlags, Readiness, Sink, Socket, Source, Stat, StatFs, Watch};
use crate::memory::Pages;
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use core::any::Any;

/// How one read or write is to be done.
#[derive(Debug, Clone, Copy, Default)]
pub struct Transfer {
    /// Where in the file, at most `i64::MAX`. With `None` it is at the file's position, which then advances.
    pub offset: Option<u64>,
    /// Write at the end of the file.
    pub append: bool,
    /// Fail with `EAGAIN` rather than wait for a peer.
    pub nonblocking: bool,
}

/// One opening of a file, with its position. The defaults give Linux's errors for a file that lacks an operation.
///
/// Callers have checked the access mode, and hold no spin lock, so every method but [`File::poll`] may wait. Dropping
/// the file closes it, and must not wait.
pub trait File: Any + Send + Sync {
    /// `fstat(2)`.
    fn stat(&self, task: &Task) -> Result<Stat, Errno>;

    /// `fstatfs(2)`.
    fn stat_fs(&self, _task: &Task) -> Result<StatFs, Errno> {
        Ok(StatFs::default())
    }

    /// Reads into `sink`, and returns how many bytes.
    fn read(&self, _task: &Task, _sink: &mut Sink, _how: Transfer) -> Result<usize, Errno> {
        Err(Errno::INVAL)
    }

    /// Writes from `source`, and returns how many bytes. The caller turns `EPIPE` into `SIGPIPE`.
    fn write(&self, _task: &Task, _source: &Source, _how: Transfer) -> Result<usize, Errno> {
        Err(Errno::INVAL)
    }

    /// Moves the position, and returns it. A directory's position is an [`Entry::next`], or 0.
    fn seek(&self, _task: &Task, _to: Seek) -> Result<u64, Errno> {
        Err(Errno::SPIPE)
    }

    /// Offers a directory's entries to `accept`, from the position, until it refuses one. The position moves past
    /// those that it took. Offering none means the end.
    fn list(&self, _task: &Task, _accept: &mut dyn FnMut(Entry) -> bool) -> Result<(), Errno> {
        Err(Errno::NOTDIR)
    }

    /// The absolute path, free of symbolic links, or a name such as `pipe:[7]`, as `/proc/self/fd` shows it. With
    /// `ENOENT` the caller uses the path that the file was opened by.
    fn path(&self, _task: &Task) -> Result<Vec<u8>, Errno> {
        Err(Errno::NOENT)
    }

    /// Opens the same file again, as opening `/proc/self/fd/N` does. With `None` the caller shares this opening.
    fn reopen(&self, _task: &Task, _flags: OpenFlags) -> Result<Option<Arc<dyn File>>, Errno> {
        Ok(None)
    }

    /// `fchmod(2)`, `fchown(2)`, `futimens(3)` and `ftruncate(2)`.
    fn change(&self, _task: &Task, _change: Change) -> Result<(), Errno> {
        Err(Errno::INVAL)
    }

    /// `fallocate(2)`.
    fn allocate(&self, _task: &Task, _mode: u32, _offset: u64, _len: u64) -> Result<(), Errno> {
        Err(Errno::NODEV)
    }

    /// `fsync(2)`, or `fdatasync(2)`.
    fn sync(&self, _task: &Task, _data_only: bool) -> Result<(), Errno> {
        Err(Errno::INVAL)
    }

    /// Reports what `close(2)` is to report, such as the failure of an earlier write.
    fn flush(&self, _task: &Task) -> Result<(), Errno> {
        Ok(())
    }

    /// Sets or removes a lock. If another is in the way it fails with `EAGAIN`, or with `wait` waits interruptibly.
    fn lock(&self, _task: &Task, _lock: Lock, _wait: bool) -> Result<(), Errno> {
        Err(Errno::NOLCK)
    }

    /// A lock that is in the way of `lock`.
    fn conflict(&self, _task: &Task, _lock: Lock) -> Result<Option<Lock>, Errno> {
        Err(Errno::NOLCK)
    }

    /// Removes the record locks that `owner`, a process, has on the file through any opening. It is called whenever a
    /// process that has ever set one closes a descriptor, and must not wait.
    fn release_locks(&self, _owner: LockOwner) {}

    /// `ioctl(2)`, but for the requests that set flags of the descriptor.
    fn ioctl(&self, _task: &Task, _request: u32, _argument: u64) -> Result<usize, Errno> {
        Err(Errno::NOTTY)
    }

    /// What would not wait now, after telling `watch` how to learn of a change. It never waits. `None` is for a file
    /// that is always ready, which epoll refuses.
    fn poll(&self, _task: &Task, _wanted: Events, _watch: &mut Watch) -> Option<Readiness> {
        None
    }

    /// The frames that a mapping of the file shows. With `write_through`, stores to them must change the file.
    fn pages(&self, _task: &Task, _write_through: bool) -> Result<Arc<dyn Pages>, Errno> {
        Err(Errno::NODEV)
    }

    /// The file as a socket.
    fn socket(&self) -> Option<&dyn Socket> {
        None
    }
}
