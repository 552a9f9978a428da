//! An open regular file, and its mappings.

use super::{Inode, Locker};
use crate::files::{Change, File, Lock, LockOwner, OpenFlags, Seek, Sink, Source, Stat, StatFs, Transfer, metadata};
use crate::memory::Pages;
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use linux_raw_sys::general::{FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE};
use qk_abi::pct::Extent;

/// One opening of a regular file.
pub struct Opening {
    locker: Locker,
    position: spin::Mutex<u64>,
}

impl Opening {
    pub(super) fn new(inode: &Arc<Inode>) -> Self {
        Self { locker: Locker::new(inode), position: spin::Mutex::new(0) }
    }

    /// The file.
    pub fn inode(&self) -> &Arc<Inode> {
        self.locker.inode()
    }
}

impl File for Opening {
    fn stat(&self, _: &Task) -> Result<Stat, Errno> {
        Ok(self.inode().stat())
    }

    fn stat_fs(&self, task: &Task) -> Result<StatFs, Errno> {
        Ok(super::stat_fs(task))
    }

    fn read(&self, _: &Task, sink: &mut Sink, how: Transfer) -> Result<usize, Errno> {
        let mut position = self.position.lock();
        let len = self.inode().contents()?.read(how.offset.unwrap_or(*position), sink)?;
        if how.offset.is_none() {
            *position += len as u64;
        }
        Ok(len)
    }

    fn write(&self, task: &Task, source: &Source, how: Transfer) -> Result<usize, Errno> {
        if source.is_empty() {
            return Ok(0);
        }
        let mut position = self.position.lock();
        let mut contents = self.inode().contents()?;
        let offset = if how.append { contents.size() } else { how.offset.unwrap_or(*position) };
        let len = contents.write(offset, source).inspect_err(note_if_full(task, source.len() as u64))?;
        if how.offset.is_none() {
            *position = offset + len as u64;
        }
        self.inode().touch(task);
        Ok(len)
    }

    fn seek(&self, _: &Task, to: Seek) -> Result<u64, Errno> {
        let mut position = self.position.lock();
        *position = metadata::seek(*position, self.inode().contents()?.size(), to)?;
        Ok(*position)
    }

    fn reopen(&self, task: &Task, flags: OpenFlags) -> Result<Option<Arc<dyn File>>, Errno> {
        metadata::check_access(task, &self.inode().stat(), flags.access())?;
        self.inode().open(task, flags).map(Some)
    }

    fn change(&self, task: &Task, change: Change) -> Result<(), Errno> {
        self.inode().change(task, change)
    }

    fn allocate(&self, task: &Task, mode: u32, offset: u64, len: u64) -> Result<(), Errno> {
        const PUNCH: u32 = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
        match mode {
            0 | FALLOC_FL_KEEP_SIZE => {
                self.inode().contents()?.reserve(offset, len, mode != 0).inspect_err(note_if_full(task, len))?
            }
            PUNCH => self.inode().contents()?.punch(offset, len)?,
            _ => return Err(Errno::OPNOTSUPP),
        }
        self.inode().touch(task);
        Ok(())
    }

    fn sync(&self, _: &Task, _: bool) -> Result<(), Errno> {
        Ok(())
    }

    fn lock(&self, task: &Task, lock: Lock, wait: bool) -> Result<(), Errno> {
        self.locker.lock(task, &lock, wait)
    }

    fn conflict(&self, _: &Task, lock: Lock) -> Result<Option<Lock>, Errno> {
        Ok(self.locker.conflict(&lock))
    }

    fn release_locks(&self, owner: LockOwner) {
        self.locker.release(owner);
    }

    fn ioctl(&self, task: &Task, request: u32, argument: u64) -> Result<usize, Errno> {
        let position = *self.position.lock();
        let unread = self.inode().contents()?.size().saturating_sub(position);
        metadata::report_unread(task, request, argument, unread)
    }

    fn pages(&self, _: &Task, write_through: bool) -> Result<Arc<dyn Pages>, Errno> {
        self.inode().contents()?.map(write_through)?;
        Ok(Arc::new(Mapping { inode: self.inode().clone(), write_through }))
    }
}

/// To the program it is a full disk, but the user has to hear that it is memory.
fn note_if_full(task: &Task, bytes: u64) -> impl FnOnce(&Errno) {
    move |&errno| {
        if errno == Errno::NOSPC {
            task.rank().note_full_pool(bytes);
        }
    }
}

/// Keeps a file's frames in place.
struct Mapping {
    inode: Arc<Inode>,
    write_through: bool,
}

impl Pages for Mapping {
    fn extents(&self, _: &Task, offset: u64, len: u64) -> Result<Vec<Extent>, Errno> {
        self.inode.contents()?.extents(offset, len, self.write_through)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Ok(mut contents) = self.inode.contents() {
            contents.unmap(self.write_through);
        }
    }
}
