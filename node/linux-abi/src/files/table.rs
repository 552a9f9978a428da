//! A process's descriptors.

use super::{Description, File, LockOwner, OpenFlags, path};
use crate::process::Pid;
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use alloc::{boxed::Box, string::String, sync::Arc, vec::Vec};
use core::ops::RangeInclusive;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The most descriptors that a process can have: the hard `RLIMIT_NOFILE`.
pub const MAX_DESCRIPTORS: u32 = 4096;

/// The bits that a file creation mask has.
const UMASK_BITS: u32 = 0o777;

#[derive(Clone)]
struct Slot {
    description: Arc<Description>,
    close_on_exec: bool,
}

/// Where relative paths start.
#[derive(Clone)]
pub(super) struct WorkingDirectory {
    /// The tidy absolute path that it had when it was entered.
    pub path: Arc<[u8]>,
    /// If it is the host's: an opening of it, which stays with it when it is renamed.
    pub host: Option<Arc<Description>>,
}

/// A process's descriptors, working directory and file creation mask.
pub struct Files {
    slots: spin::Mutex<Vec<Option<Slot>>>,
    directory: spin::Mutex<WorkingDirectory>,
    umask: AtomicU32,
    /// The soft `RLIMIT_NOFILE`.
    limit: AtomicU32,
    /// The process's id once it has set a record lock, and until then 0.
    locker: AtomicU32,
}

impl Files {
    /// What a rank of `job` starts with, but for its inherited descriptors.
    pub fn new(job: &wire::job::Job) -> Self {
        Self {
            slots: spin::Mutex::default(),
            directory: spin::Mutex::new(WorkingDirectory { path: path::tidy(&job.directory).into(), host: None }),
            umask: AtomicU32::new(job.user.umask & UMASK_BITS),
            limit: AtomicU32::new(MAX_DESCRIPTORS),
            locker: AtomicU32::new(0),
        }
    }

    /// A copy for a child process.
    pub fn fork(&self) -> Self {
        let slots = self.slots.lock().clone();
        Self {
            slots: spin::Mutex::new(slots),
            directory: spin::Mutex::new(self.directory()),
            umask: AtomicU32::new(self.umask()),
            limit: AtomicU32::new(self.limit()),
            locker: AtomicU32::new(0),
        }
    }

    /// Closes the descriptors that `execve` does not keep.
    pub fn exec(&self) {
        self.close_where(|_, slot| slot.close_on_exec);
    }

    /// Closes every descriptor.
    pub fn close_all(&self) {
        self.close_where(|_, _| true);
    }

    /// What `fd` refers to, unless that only names a file.
    pub fn get(&self, fd: i32) -> Result<Arc<Description>, Errno> {
        let description = self.get_any(fd)?;
        if description.flags().contains(OpenFlags::PATH) { Err(Errno::BADF) } else { Ok(description) }
    }

    /// What `fd` refers to, even if it was opened with `O_PATH`.
    pub fn get_any(&self, fd: i32) -> Result<Arc<Description>, Errno> {
        self.with_slot(fd, |slot| slot.description.clone())
    }

    /// Gives `description` the lowest free descriptor that is at least `lowest`.
    pub fn insert(&self, description: Arc<Description>, lowest: u32, close_on_exec: bool) -> Result<i32, Errno> {
        let mut slots = self.slots.lock();
        let is_free = |fd: &u32| slots.get(*fd as usize).is_none_or(Option::is_none);
        let fd = (lowest..self.limit()).find(is_free).ok_or(Errno::MFILE)?;
        *grow_to(&mut slots, fd) = Some(Slot { description, close_on_exec });
        Ok(fd as i32)
    }

    /// Gives a descriptor to `file`, which has just been opened with `flags`.
    pub fn add(&self, file: Arc<dyn File>, flags: OpenFlags, name: impl Into<Box<[u8]>>) -> Result<i32, Errno> {
        self.insert(Description::new(file, flags, name), 0, flags.contains(OpenFlags::CLOEXEC))
    }

    /// Makes `fd` refer to `description`, closing what it referred to.
    pub fn insert_at(&self, fd: i32, description: Arc<Description>, close_on_exec: bool) -> Result<(), Errno> {
        let fd = u32::try_from(fd).ok().filter(|&fd| fd < self.limit()).ok_or(Errno::BADF)?;
        let old = grow_to(&mut self.slots.lock(), fd).replace(Slot { description, close_on_exec });
        old.into_iter().for_each(|slot| drop(self.finish_closing(slot)));
        Ok(())
    }

    /// Closes `fd`, and returns what it referred to.
    pub fn close(&self, fd: i32) -> Result<Arc<Description>, Errno> {
        let slot = self.slots.lock().get_mut(fd as usize).and_then(Option::take).ok_or(Errno::BADF)?;
        Ok(self.finish_closing(slot))
    }

    /// The soft `RLIMIT_NOFILE`.
    pub fn limit(&self) -> u32 {
        self.limit.load(Relaxed)
    }

    /// Sets the soft `RLIMIT_NOFILE`, to at most [`MAX_DESCRIPTORS`].
    pub fn set_limit(&self, limit: u64) {
        self.limit.store(limit.min(MAX_DESCRIPTORS.into()) as u32, Relaxed);
    }

    /// Gives descriptors to two new files and stores them at `fds`, or else to neither.
    pub(super) fn add_pair(
        &self,
        task: &Task,
        files: [(Arc<dyn File>, OpenFlags, String); 2],
        fds: UserPtr<[i32; 2]>,
    ) -> Result<(), Errno> {
        let added = files.map(|(file, flags, name)| self.add(file, flags, name.into_bytes()));
        let stored = added[0].and_then(|first| fds.write(task, &[first, added[1]?]));
        stored.inspect_err(|_| added.into_iter().flatten().for_each(|fd| drop(self.close(fd))))
    }

    /// One more than the highest descriptor that there has been.
    pub(super) fn table_len(&self) -> usize {
        self.slots.lock().len()
    }

    pub(super) fn close_range(&self, range: RangeInclusive<u32>) {
        self.close_where(|fd, _| range.contains(&fd));
    }

    pub(super) fn closes_on_exec(&self, fd: i32) -> Result<bool, Errno> {
        self.with_slot(fd, |slot| slot.close_on_exec)
    }

    pub(super) fn set_close_on_exec(&self, fd: i32, close: bool) -> Result<(), Errno> {
        self.with_slot(fd, |slot| slot.close_on_exec = close)
    }

    /// Every open descriptor, lowest first.
    pub(super) fn descriptors(&self) -> Vec<(i32, Arc<Description>)> {
        self.slots
            .lock()
            .iter()
            .zip(0..)
            .filter_map(|(slot, fd)| Some((fd, slot.as_ref()?.description.clone())))
            .collect()
    }

    pub(super) fn directory(&self) -> WorkingDirectory {
        self.directory.lock().clone()
    }

    pub(super) fn set_directory(&self, directory: WorkingDirectory) {
        *self.directory.lock() = directory;
    }

    pub(super) fn umask(&self) -> u32 {
        self.umask.load(Relaxed)
    }

    pub(super) fn replace_umask(&self, umask: u32) -> u32 {
        self.umask.swap(umask & UMASK_BITS, Relaxed)
    }

    /// The owner of the process's record locks. From now on, closing a descriptor releases those on its file.
    pub(super) fn lock_owner(&self, pid: Pid) -> LockOwner {
        self.locker.store(pid.0, Relaxed);
        LockOwner::Process(pid.0)
    }

    fn with_slot<T>(&self, fd: i32, action: impl FnOnce(&mut Slot) -> T) -> Result<T, Errno> {
        self.slots.lock().get_mut(fd as usize).and_then(Option::as_mut).map(action).ok_or(Errno::BADF)
    }

    fn close_where(&self, chosen: impl Fn(u32, &Slot) -> bool) {
        let take = |(slot, fd): (&mut Option<Slot>, u32)| slot.take_if(|slot| chosen(fd, slot));
        let closed: Vec<Slot> = self.slots.lock().iter_mut().zip(0..).filter_map(take).collect();
        closed.into_iter().for_each(|slot| drop(self.finish_closing(slot)));
    }

    /// The part of closing that is done with the table unlocked.
    fn finish_closing(&self, slot: Slot) -> Arc<Description> {
        let locker = self.locker.load(Relaxed);
        if locker != 0 && !slot.description.flags().contains(OpenFlags::PATH) {
            slot.description.file().release_locks(LockOwner::Process(locker));
        }
        slot.description
    }
}

fn grow_to(slots: &mut Vec<Option<Slot>>, fd: u32) -> &mut Option<Slot> {
    slots.resize(slots.len().max(fd as usize + 1), None);
    &mut slots[fd as usize]
}
