//! An open file of the host: what all kinds do alike, and the way to what they do differently.

use super::client::{Client, Pending};
use super::regular::{self, Regular, Text};
use super::{answer, opening::Opening};
use super::{directory::Directory, ioctl, leases::Stamp, mapping::Mapping, stream::Stream};
use crate::files::{Change, Entry, Events, File, Lock, LockKind, LockOwner, OpenFlags, Readiness, Seek};
use crate::files::{Sink, Socket, Source, Stat, StatFs, Transfer, Watch};
use crate::memory::Pages;
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use linux_raw_sys::general::{S_IFCHR, S_IFREG};
use linux_raw_sys::ioctl::FIONREAD;
use wire::Rank;
use wire::io::{Answer, Call, FileOp, Handle, Kind, Opened, Status, Transport};

/// An open file of the host.
pub struct HostFile {
    opening: Arc<Opening>,
    rank: Rank,
    /// If other files of the node share `opening`: one of its own for its locks, made with the first.
    own: Option<spin::Once<Arc<HostFile>>>,
    flags: OpenFlags,
    /// Its attributes when it was opened, and the moment just before.
    first: (Status, Stamp),
    /// Whether it has been written since the last flush.
    written: AtomicBool,
    body: Body,
}

enum Body {
    Regular { file: Regular, flush: bool },
    Directory(Directory),
    Direct,
    Stream(Stream),
}

impl HostFile {
    /// Sends a call that opens a file.
    pub fn start_open(client: &Arc<Client>, task: &Task, call: Call) -> Pending<Arc<HostFile>> {
        let (rank, stamp) = (task.rank().id(), client.leases.stamp(task.platform()));
        client.start(task, call, move |client, answer| match answer {
            Answer::Opened(opened) => Ok(Self::new(client, rank, opened, stamp)),
            _ => Err(Errno::IO),
        })
    }

    /// Asks for the descriptor that the rank starts with under `number`. But for rank 0, which has the input, one answer
    /// does for all ranks in a tree.
    pub fn start_inherit(client: &Arc<Client>, task: &Task, number: u32) -> Pending<Arc<HostFile>> {
        let (rank, stamp) = (task.rank().id(), client.leases.stamp(task.platform()));
        if rank == Rank(0) {
            return Self::start_open(client, task, Call::Inherit(number));
        }
        client.start_shared(task, Call::Inherit(number), move |client, answer| {
            let Answer::Opened(mut opened) = answer else { return Err(Errno::IO) };
            if opened.handle.as_inherited().is_some() {
                opened.handle = Handle::inherited(rank, number);
                // Each rank has a pipe or socket of its own, and the host numbers those in 32 bits.
                opened.status.stat.inode ^= u64::from(rank.0) << u32::BITS;
            }
            Ok(Self::new(client, rank, opened, stamp))
        })
    }

    /// Takes charge of a new handle. It must run on the receive path, ahead of any notice about that handle.
    pub fn new(client: &Arc<Client>, rank: Rank, opened: Opened, stamp: Stamp) -> Arc<Self> {
        Arc::new(Self::with(Opening::new(client, rank, &opened), rank, opened, stamp, false))
    }

    /// A file of `rank`'s that uses one of the node's openings of software.
    pub fn sharing(opening: Arc<Opening>, rank: Rank, opened: Opened, stamp: Stamp) -> Arc<Self> {
        Arc::new(Self::with(opening, rank, opened, stamp, true))
    }

    fn with(opening: Arc<Opening>, rank: Rank, opened: Opened, stamp: Stamp, is_software: bool) -> Self {
        let Opened { kind, flags, status, .. } = opened;
        let body = match kind {
            Kind::Regular { program, flush } => {
                let text = Text::new(&opening, status, stamp, program, is_software);
                Body::Regular { file: Regular::new(status.stat.size, text), flush }
            }
            Kind::Directory => Body::Directory(Directory::new((is_software && status.settled).then_some(stamp))),
            Kind::Direct => Body::Direct,
            Kind::Stream(transport, events) => Body::Stream(Stream::new(opening.clone(), transport, events)),
        };
        let (flags, own) = (OpenFlags::from_bits_truncate(flags), is_software.then(spin::Once::new));
        Self { opening, rank, own, flags, first: (status, stamp), written: AtomicBool::new(false), body }
    }

    /// Its name at iod.
    pub fn handle(&self) -> Handle {
        self.opening.handle
    }

    /// Its access mode, and whether it was opened for appending.
    pub fn flags(&self) -> OpenFlags {
        self.flags
    }

    /// The file as a stream.
    pub fn stream(&self) -> Option<&Stream> {
        if let Body::Stream(stream) = &self.body { Some(stream) } else { None }
    }

    /// Its attributes: those that came with the open, for as long as they can be believed.
    fn status(&self, task: &Task) -> Result<Status, Errno> {
        let (status, stamp) = self.first;
        // An inherited descriptor was described by another rank's. Only a device can be found by name and compared.
        let (is_inherited, is_device) = (self.handle().as_inherited().is_some(), status.stat.kind() == S_IFCHR);
        let believed = match self.body {
            Body::Stream(_) => !(is_inherited && is_device),
            // A loader asks after it has read the first block, which may take long to come down the tree.
            Body::Regular { ref file, .. } if self.handle().is_shared() && file.program(&self.opening).is_some() => {
                stamp.age(task.platform()) < relay::LIFETIME
            }
            Body::Regular { .. } | Body::Directory(_) => !self.flags.writable() && stamp.is_fresh(task.platform()),
            Body::Direct => false,
        };
        if believed && self.opening.client.leases.is_quiet_since(stamp) {
            return Ok(status);
        }
        let mut now = self.opening.call(task, FileOp::Stat, answer::status)?;
        // An open file never changes its identity.
        if is_inherited && !is_device {
            (now.stat.device, now.stat.inode) = (status.stat.device, status.stat.inode);
        }
        Ok(now)
    }

    /// Opens the same file again.
    fn open_again(&self, task: &Task, flags: OpenFlags) -> Result<Arc<Self>, Errno> {
        let client = &self.opening.client;
        let call = Call::File(self.handle(), FileOp::Reopen { flags: flags.bits() });
        Self::start_open(client, task, call).wait_or_cancel(client, task)
    }

    /// The file whose opening holds this one's locks.
    fn for_locks(&self, task: &Task) -> Result<&Self, Errno> {
        let Some(own) = &self.own else { return Ok(self) };
        if let Some(own) = own.get() {
            return Ok(own);
        }
        let file = self.open_again(task, OpenFlags::empty())?;
        Ok(own.call_once(|| file))
    }

    /// Does `op`, after which the node believes nothing that it knew of the file.
    fn synchronise(&self, task: &Task, op: FileOp) -> Result<(), Errno> {
        let Opening { client, handle, file, .. } = &*self.opening;
        let waits = matches!(op, FileOp::Lock { wait: true, .. });
        let pending = client.start(task, Call::File(*handle, op), |_, answer| answer::done(answer));
        let outcome = if waits { pending.wait_or_cancel(client, task) } else { pending.wait(task) };
        client.leases.expire(*file);
        outcome
    }
}

impl File for HostFile {
    fn stat(&self, task: &Task) -> Result<Stat, Errno> {
        Ok(self.status(task)?.stat)
    }

    fn stat_fs(&self, task: &Task) -> Result<StatFs, Errno> {
        self.opening.call(task, FileOp::StatFs, answer::file_system)
    }

    fn read(&self, task: &Task, sink: &mut Sink, how: Transfer) -> Result<usize, Errno> {
        match &self.body {
            Body::Regular { file, .. } => file.read(task, &self.opening, sink, how.offset),
            Body::Directory(_) => Err(Errno::ISDIR),
            Body::Direct => regular::read(task, &self.opening, sink, 0, how.offset),
            Body::Stream(_) if how.offset.is_some() => Err(Errno::SPIPE),
            Body::Stream(stream) => stream.read(task, sink, how.nonblocking),
        }
    }

    fn write(&self, task: &Task, source: &Source, how: Transfer) -> Result<usize, Errno> {
        self.written.store(true, Relaxed);
        match &self.body {
            Body::Regular { file, .. } => file.write(task, &self.opening, source, how),
            Body::Directory(_) => Err(Errno::BADF),
            Body::Direct => regular::write(task, &self.opening, source, how).map(|(len, _)| len),
            Body::Stream(_) if how.offset.is_some() => Err(Errno::SPIPE),
            Body::Stream(stream) => stream.write(task, source, how.nonblocking),
        }
    }

    fn seek(&self, task: &Task, to: Seek) -> Result<u64, Errno> {
        match &self.body {
            Body::Regular { file, .. } => file.seek(task, &self.opening, to),
            Body::Directory(directory) => directory.seek(task, to),
            Body::Direct => regular::seek(task, &self.opening, to),
            Body::Stream(_) => Err(Errno::SPIPE),
        }
    }

    fn list(&self, task: &Task, accept: &mut dyn FnMut(Entry) -> bool) -> Result<(), Errno> {
        let Body::Directory(directory) = &self.body else { return Err(Errno::NOTDIR) };
        directory.list(task, &self.opening, accept)
    }

    fn path(&self, task: &Task) -> Result<Vec<u8>, Errno> {
        self.opening.start(task, FileOp::Path, true, answer::path).wait(task)
    }

    fn reopen(&self, task: &Task, flags: OpenFlags) -> Result<Option<Arc<dyn File>>, Errno> {
        // A rank's standard streams stay one opening, so that `/dev/stdout` works whatever is behind it.
        if matches!(self.body, Body::Stream(_) | Body::Direct) && !flags.contains(OpenFlags::PATH) {
            let allowed = (self.flags.readable() || !flags.readable()) && (self.flags.writable() || !flags.writable());
            if allowed && !self.flags.contains(OpenFlags::PATH) {
                return Ok(None);
            }
        }
        Ok(Some(self.open_again(task, flags)?))
    }

    fn change(&self, task: &Task, change: Change) -> Result<(), Errno> {
        self.synchronise(task, FileOp::Change(change))
    }

    fn allocate(&self, task: &Task, mode: u32, offset: u64, len: u64) -> Result<(), Errno> {
        self.synchronise(task, FileOp::Allocate { mode, offset, len })
    }

    fn sync(&self, task: &Task, data_only: bool) -> Result<(), Errno> {
        self.synchronise(task, FileOp::Sync { data_only })
    }

    fn flush(&self, task: &Task) -> Result<(), Errno> {
        if matches!(self.body, Body::Regular { flush: true, .. }) && self.written.swap(false, Relaxed) {
            self.opening.call(task, FileOp::Flush, answer::done)?;
        }
        Ok(())
    }

    fn lock(&self, task: &Task, lock: Lock, wait: bool) -> Result<(), Errno> {
        if let LockOwner::Process(pid) = lock.owner {
            self.opening.client.locked.lock().insert((self.opening.file, pid));
        }
        self.for_locks(task)?.synchronise(task, FileOp::Lock { lock, wait })
    }

    fn conflict(&self, task: &Task, lock: Lock) -> Result<Option<Lock>, Errno> {
        self.for_locks(task)?.opening.call(task, FileOp::Conflict(lock), |answer| match answer {
            Answer::Conflict(found)
                if found.iter().all(|lock| !lock.range.is_empty() && *lock.range.end() <= Lock::END) =>
            {
                Ok(found)
            }
            _ => Err(Errno::IO),
        })
    }

    fn release_locks(&self, owner: LockOwner) {
        let Opening { client, handle, file, .. } = &*self.opening;
        if matches!(owner, LockOwner::Process(pid) if client.locked.lock().remove(&(*file, pid))) {
            let lock = Lock { owner, kind: LockKind::Unlock, range: 0..=Lock::END };
            client.post(self.rank, Call::File(*handle, FileOp::Lock { lock, wait: false }));
        }
    }

    fn ioctl(&self, task: &Task, request: u32, argument: u64) -> Result<usize, Errno> {
        match (&self.body, request) {
            (Body::Regular { file, .. }, FIONREAD) => {
                let position = file.seek(task, &self.opening, Seek::Current(0))?;
                ioctl::put_count(task, argument, self.stat(task)?.size.saturating_sub(position))
            }
            (Body::Stream(stream), FIONREAD) => ioctl::put_count(task, argument, stream.unread(task)?),
            (Body::Stream(stream), _) if stream.transport != Transport::Pipe => {
                ioctl::forward(task, &self.opening, request, argument)
            }
            // So `isatty` on a pipe or a file costs no message.
            _ if request != FIONREAD && self.first.0.stat.kind() != S_IFCHR => Err(Errno::NOTTY),
            _ => ioctl::forward(task, &self.opening, request, argument),
        }
    }

    fn poll(&self, _task: &Task, _wanted: Events, watch: &mut Watch) -> Option<Readiness> {
        self.stream().map(|stream| stream.inbox.poll(watch))
    }

    fn pages(&self, task: &Task, write_through: bool) -> Result<Arc<dyn Pages>, Errno> {
        if write_through || self.first.0.stat.kind() != S_IFREG {
            return Err(Errno::NODEV);
        }
        if let Body::Regular { file, .. } = &self.body
            && let Some(text) = file.program(&self.opening)
        {
            return Ok(text.clone());
        }
        Ok(Mapping::new(self.opening.clone(), self.status(task)?, false))
    }

    fn socket(&self) -> Option<&dyn Socket> {
        self.stream().filter(|stream| stream.transport != Transport::Pipe).map(|stream| stream as &dyn Socket)
    }
}
