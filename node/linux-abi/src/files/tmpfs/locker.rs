//! Locking a file through one of its openings.

use super::Inode;
use super::locks::{Holder, Locks};
use crate::files::{Lock, LockKind, LockOwner, metadata, ready::Blocking};
use crate::wait::WaitQueue;
use crate::{Task, errno::Errno};
use alloc::sync::Arc;

/// A file's locks, and those who wait for them.
#[derive(Default)]
pub struct SharedLocks {
    held: spin::Mutex<Locks>,
    released: WaitQueue,
}

/// An opening's hold on its file. Dropping it releases the opening's locks.
pub struct Locker {
    inode: Arc<Inode>,
    number: u64,
}

impl Locker {
    /// For a new opening of `inode`.
    pub fn new(inode: &Arc<Inode>) -> Self {
        Self { inode: inode.clone(), number: metadata::unique_number() }
    }

    /// The file.
    pub fn inode(&self) -> &Arc<Inode> {
        &self.inode
    }

    /// Sets or removes a lock.
    pub fn lock(&self, task: &Task, lock: &Lock, wait: bool) -> Result<(), Errno> {
        let locks = &self.inode.locks;
        if lock.kind != LockKind::Unlock && task.platform().heap_is_low() {
            return Err(Errno::NOLCK);
        }
        // As on Linux, flock gives up the old lock first, so two that turn shared locks exclusive do not deadlock.
        if lock.owner == LockOwner::Flock && lock.kind == LockKind::Exclusive && self.conflict(lock).is_some() {
            self.release(LockOwner::Flock);
        }
        Blocking::unless(!wait).retry(task, &locks.released, || locks.held.lock().set(lock, self.number))?;
        locks.released.notify_all();
        Ok(())
    }

    /// A lock that is in the way of `lock`.
    pub fn conflict(&self, lock: &Lock) -> Option<Lock> {
        self.inode.locks.held.lock().conflict(lock, self.number)
    }

    /// Removes all of `owner`'s locks.
    pub fn release(&self, owner: LockOwner) {
        if self.inode.locks.held.lock().release(Holder::new(owner, self.number)) {
            self.inode.locks.released.notify_all();
        }
    }
}

impl Drop for Locker {
    fn drop(&mut self) {
        self.release(LockOwner::Opening);
        self.release(LockOwner::Flock);
    }
}
