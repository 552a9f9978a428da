//! Forwarded I/O: the host's files, streams and sockets, reached through iod ([`wire::io`]).

mod ahead;
mod answer;
mod budget;
mod cache;
mod chunk;
mod client;
mod directory;
mod file;
mod inbox;
mod ioctl;
mod leases;
mod leftovers;
mod mapping;
mod names;
mod opening;
mod pipeline;
mod regular;
mod socket;
mod stream;
mod tree;

use crate::files::{At, Change, Creation, Description, File, FileSystem, OpenFlags, Stat, StatFs, path};
use crate::memory::Allocator;
use crate::platform::{Leftover, Platform};
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use client::Client;
use core::any::Any;
use core::sync::atomic::Ordering::Relaxed;
use file::HostFile;
use names::{Found, Names};
use relay::Relay;
use tree::Tree;
use wire::io::{Call, INHERITED, Location, PathOp, data};
use wire::{Nid, NodeRanks};

/// A job's way to the service side.
pub struct Remote {
    client: Arc<Client>,
    names: Names,
    /// The paths of the program and of the directory that the ranks start with, which all of them open.
    program: Vec<u8>,
    directory: Vec<u8>,
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.client.ended.store(true, Relaxed);
    }
}

impl Remote {
    /// The way for `node`, with its caches in `pool`.
    pub fn new(platform: Arc<dyn Platform>, job: &wire::job::Job, node: NodeRanks, pool: Arc<Allocator>) -> Self {
        let relay = Relay::new(&job.map, node.nid, job.iod).filter(|_| !job.own_iod);
        let tree = relay.or_else(|| (node.count > 1).then(|| Relay::alone(node.index, job.iod))).map(Tree::new);
        let program = job.programs.get(node.program as usize).map_or(Vec::new(), |program| program.path.to_vec());
        let (client, directory) = (Client::new(platform, job.iod, node.first, tree, pool), path::tidy(&job.directory));
        Self { client, names: Names::default(), program, directory }
    }

    /// Takes in what the last job left in the pool, and greets the node's neighbours in the tree.
    pub fn start(&self, leftovers: &[Leftover]) {
        self.client.cache.adopt(&self.client.pool, leftovers);
        self.client.tree.iter().for_each(|tree| tree.start(&self.client));
    }

    /// Goes on without a node that has died.
    pub fn lost(&self, nid: Nid) {
        self.client.tree.iter().for_each(|tree| tree.lost(&self.client, nid));
    }

    /// Leaves the tree, once the ranks here and on the nodes below have ended. Returns up to `most` leftovers.
    pub fn leave(&self, most: usize) -> Vec<Leftover> {
        self.client.tree.iter().for_each(|tree| tree.leave(&self.client));
        self.client.cache.bequeath(most)
    }

    /// Takes a message from the network. It never waits.
    pub fn deliver(&self, from: Nid, message: Vec<u8>) {
        self.client.deliver(from, message);
    }

    /// The bytes of programs and mapped files that the node has fetched.
    pub fn fetched_bytes(&self) -> u64 {
        self.client.cache.fetched.load(Relaxed)
    }

    /// Gives the first process of a rank the descriptors and the directory that it starts with.
    pub fn inherit(&self, task: &Task) -> Result<(), Errno> {
        let asked: Vec<_> = (0..INHERITED).map(|fd| HostFile::start_inherit(&self.client, task, fd)).collect();
        crate::files::open_working_directory(task);
        for (fd, pending) in (0..).zip(asked) {
            match pending.wait(task) {
                Ok(file) => {
                    let flags = file.flags();
                    task.files().insert_at(fd, Description::new(file, flags, []), false)?;
                }
                Err(Errno::BADF) => {}
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }

    /// Whether the answer to `op` on `at` may be kept: it is about software, or is a step of every rank's load.
    fn is_kept(&self, at: At, op: &PathOp) -> bool {
        let is_of_load = || match *op {
            PathOp::Open { flags, .. } if OpenFlags::from_bits_retain(flags).contains(OpenFlags::PATH) => {
                flags & OpenFlags::DIRECTORY.bits() != 0 && path::tidy(at.path) == self.directory
            }
            PathOp::Stat { .. } => self.names.was_searched(at.path),
            _ => at.path == self.program,
        };
        op.only_looks()
            && (names::is_software(at) || self.client.tree.is_some() && at.directory.is_none() && is_of_load())
    }

    /// Does an operation that changes nothing, from memory if it can.
    fn look(&self, task: &Task, at: At, op: PathOp) -> Result<Found, Errno> {
        if self.is_kept(at, &op) {
            return self.names.look_up(&self.client, task, at.path, op, self.client.leases.stamp(task.platform()));
        }
        self.client.call(task, Call::Path(locate(at)?, op), Found::new)
    }

    /// Does an operation that changes names or attributes.
    fn alter(&self, task: &Task, at: At, op: PathOp) -> Result<(), Errno> {
        let outcome = self.client.call(task, Call::Path(locate(at)?, op), answer::done);
        self.client.leases.note_alteration();
        outcome
    }
}

fn locate(at: At<'_>) -> Result<Location<'_>, Errno> {
    let handle = |file: &dyn File| (file as &dyn Any).downcast_ref().map(HostFile::handle).ok_or(Errno::XDEV);
    Ok(Location { directory: at.directory.map(handle).transpose()?, path: data(at.path) })
}

impl FileSystem for Remote {
    fn open(&self, task: &Task, at: At, flags: OpenFlags, creation: Creation) -> Result<Arc<dyn File>, Errno> {
        let op = PathOp::Open { flags: (flags - OpenFlags::CLOEXEC).bits(), creation };
        if self.is_kept(at, &op) {
            let stamp = self.client.leases.stamp(task.platform());
            return match self.names.look_up(&self.client, task, at.path, op, stamp)? {
                Found::Shared(opening, opened) => {
                    Ok(HostFile::sharing(opening, task.rank().id(), opened, stamp.renewed(task.platform())))
                }
                Found::Private(file) => Ok(file),
                _ => Err(Errno::IO),
            };
        }
        let call = Call::Path(locate(at)?, op);
        let opened = HostFile::start_open(&self.client, task, call).wait_or_cancel(&self.client, task);
        if flags.intersects(OpenFlags::CREAT | OpenFlags::TRUNC) {
            self.client.leases.note_alteration();
        }
        Ok(opened?)
    }

    fn stat(&self, task: &Task, at: At, follow: bool) -> Result<Stat, Errno> {
        let Found::Status(status) = self.look(task, at, PathOp::Stat { follow })? else { return Err(Errno::IO) };
        Ok(status.stat)
    }

    fn stat_fs(&self, task: &Task, at: At) -> Result<StatFs, Errno> {
        self.client.call(task, Call::Path(locate(at)?, PathOp::StatFs), answer::file_system)
    }

    fn access(&self, task: &Task, at: At, mode: u32, follow: bool) -> Result<(), Errno> {
        self.look(task, at, PathOp::Access { mode, follow }).map(drop)
    }

    fn read_link(&self, task: &Task, at: At) -> Result<Vec<u8>, Errno> {
        let Found::Target(target) = self.look(task, at, PathOp::ReadLink)? else { return Err(Errno::IO) };
        Ok(target)
    }

    fn make_directory(&self, task: &Task, at: At, creation: Creation) -> Result<(), Errno> {
        self.alter(task, at, PathOp::MakeDirectory(creation))
    }

    fn make_fifo(&self, task: &Task, at: At, creation: Creation) -> Result<(), Errno> {
        self.alter(task, at, PathOp::MakeFifo(creation))
    }

    fn symlink(&self, task: &Task, target: &[u8], at: At) -> Result<(), Errno> {
        self.alter(task, at, PathOp::Symlink { target: data(target) })
    }

    fn link(&self, task: &Task, from: At, to: At, follow: bool) -> Result<(), Errno> {
        self.alter(task, from, PathOp::Link { to: locate(to)?, follow })
    }

    fn remove(&self, task: &Task, at: At, directory: bool) -> Result<(), Errno> {
        self.alter(task, at, PathOp::Remove { directory })
    }

    fn rename(&self, task: &Task, from: At, to: At, flags: u32) -> Result<(), Errno> {
        self.alter(task, from, PathOp::Rename { to: locate(to)?, flags })
    }

    fn change(&self, task: &Task, at: At, change: Change, follow: bool) -> Result<(), Errno> {
        self.alter(task, at, PathOp::Change { change, follow })
    }

    fn socket(&self, task: &Task, family: u32, kind: u32, protocol: u32) -> Result<Arc<dyn File>, Errno> {
        Ok(HostFile::start_open(&self.client, task, Call::Socket { family, kind, protocol }).wait(task)?)
    }
}
