//! Open file descriptions: what duplicated and inherited descriptors share.

use super::{Events, File, OpenFlags, Readiness, Sink, Source, Stat, Transfer, Watch, device::Device};
use crate::memory::Pages;
use crate::signal::Signal;
use crate::{Task, errno::Errno};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::any::Any;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The flags that matter only while a file is being opened.
const OPENING_FLAGS: OpenFlags =
    OpenFlags::CREAT.union(OpenFlags::EXCL).union(OpenFlags::NOCTTY).union(OpenFlags::TRUNC).union(OpenFlags::CLOEXEC);

/// An open file, its access mode and its status flags.
pub struct Description {
    file: Arc<dyn File>,
    flags: AtomicU32,
    name: Box<[u8]>,
}

impl Description {
    /// `file`, which was opened with `flags`. `name` is its absolute path, if it has one.
    pub fn new(file: Arc<dyn File>, flags: OpenFlags, name: impl Into<Box<[u8]>>) -> Arc<Self> {
        Arc::new(Self { file, flags: AtomicU32::new((flags - OPENING_FLAGS).bits()), name: name.into() })
    }

    /// The file.
    pub fn file(&self) -> &Arc<dyn File> {
        &self.file
    }

    /// The file, if it is a `T`.
    pub fn downcast<T: File>(&self) -> Option<&T> {
        (&*self.file as &dyn Any).downcast_ref()
    }

    /// Its access mode and status flags.
    pub fn flags(&self) -> OpenFlags {
        OpenFlags::from_bits_retain(self.flags.load(Relaxed))
    }

    /// Gives the flags in `mask` the values that they have in `flags`.
    pub fn set_flags(&self, mask: OpenFlags, flags: OpenFlags) {
        self.flags.fetch_and(!(mask - flags).bits(), Relaxed);
        self.flags.fetch_or((mask & flags).bits(), Relaxed);
    }

    /// Whether `O_NONBLOCK` is set.
    pub fn is_nonblocking(&self) -> bool {
        self.flags().contains(OpenFlags::NONBLOCK)
    }

    /// The name that it was opened by.
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// Its true path, if that can be found. It may wait.
    pub fn path(&self, task: &Task) -> Vec<u8> {
        self.file.path(task).unwrap_or_else(|_| self.name.to_vec())
    }

    /// `fstat(2)`.
    pub fn stat(&self, task: &Task) -> Result<Stat, Errno> {
        self.file.stat(task)
    }

    /// How to read or write at `offset`, or else at the position.
    pub fn transfer(&self, offset: Option<u64>) -> Transfer {
        Transfer { offset, append: self.flags().contains(OpenFlags::APPEND), nonblocking: self.is_nonblocking() }
    }

    /// `read(2)` and its relatives.
    pub fn read(&self, task: &Task, sink: &mut Sink, how: Transfer) -> Result<usize, Errno> {
        if !self.flags().readable() {
            return Err(Errno::BADF);
        }
        self.file.read(task, sink, how)
    }

    /// `write(2)` and its relatives.
    pub fn write(&self, task: &Task, source: &Source, how: Transfer) -> Result<usize, Errno> {
        if !self.flags().writable() {
            return Err(Errno::BADF);
        }
        let written = self.file.write(task, source, how);
        if written == Err(Errno::PIPE) {
            task.raise(Signal::PIPE);
        }
        written
    }

    /// Fills `bytes` from `offset`. Returns how many, which is fewer only at the end of the file.
    pub fn read_at(&self, task: &Task, offset: u64, bytes: &mut [u8]) -> Result<usize, Errno> {
        let mut done = 0;
        while done < bytes.len() {
            let offset = offset.checked_add(done as u64).filter(|&at| at <= i64::MAX as u64).ok_or(Errno::INVAL)?;
            match self.read(task, &mut Sink::kernel(&mut bytes[done..]), self.transfer(Some(offset)))? {
                0 => break,
                len => done += len,
            }
        }
        Ok(done)
    }

    /// The frames for `mmap(2)`, where `write_through` means `MAP_SHARED` with `PROT_WRITE`.
    pub fn pages(&self, task: &Task, write_through: bool) -> Result<Arc<dyn Pages>, Errno> {
        if !self.flags().readable() || (write_through && !self.flags().writable()) {
            return Err(Errno::ACCESS);
        }
        self.file.pages(task, write_through)
    }

    /// Whether it is `/dev/zero`, whose mappings are anonymous memory.
    pub fn maps_anonymous_memory(&self) -> bool {
        self.downcast() == Some(&Device::Zero)
    }

    /// Those of `wanted` that hold now, and the events that are always reported.
    pub(super) fn poll(&self, task: &Task, wanted: Events, watch: &mut Watch) -> Readiness {
        let always = Readiness { events: Events::IN | Events::OUT, ..Readiness::default() };
        let readiness = self.file.poll(task, wanted.with_synonyms(), watch).unwrap_or(always);
        Readiness { events: readiness.events.with_synonyms() & (wanted | Events::ERR | Events::HUP), ..readiness }
    }
}
