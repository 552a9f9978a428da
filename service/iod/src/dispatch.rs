//! Where each request is served, and how it is answered.

use crate::handles::{Handles, Open, Origin, Owner};
use crate::leases::Confirmations;
use crate::tree::Tree;
use crate::workers::{Order, Workers};
use crate::{files, inodes::Inodes, locks, names::Names, paths, sockets, streams, waits::Waits, watcher::Watcher};
use rustix::{fs::OFlags, io::Errno};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::{collections::HashMap, io, os::fd::OwnedFd, sync::Arc};
use wire::io::{Answer, Call, ErrorNumber, FileOp, Kind, Notice, Opened, PathOp, Reply, Request, Tag};
use wire::{Nid, Rank, RankMap};

/// The bytes of a node's requests that may be waiting. A sound node stays far below; beyond it they get `ENOMEM`.
const MAX_BACKLOG: usize = 32 << 20;

/// What a request counts for beyond its own bytes.
const REQUEST_COST: usize = 1 << 10;

/// The result of a request.
pub type Outcome<'a> = Result<Answer<'a>, Errno>;

/// How messages leave.
pub type Outlet = Box<dyn Fn(Nid, Vec<u8>) + Send + Sync>;

/// What all of a server's threads share.
pub struct Service {
    map: RankMap,
    outlet: Outlet,
    backlogs: HashMap<Nid, Arc<AtomicUsize>>,
    pub confirmations: Confirmations,
    pub handles: Handles,
    pub inodes: Inodes,
    pub names: Names,
    pub tree: Tree,
    pub waits: Waits,
    pub watcher: Watcher,
    pub workers: Workers,
    /// The bytes of programs and mapped files that nodes have asked for.
    pub fetched: AtomicU64,
    /// How many messages have come.
    pub messages: AtomicU64,
}

/// A request on its way to a worker.
pub struct Job {
    owner: Owner,
    tag: Option<Tag>,
    bytes: Vec<u8>,
    /// The handle that it is about, looked up on arrival because a `Close` may follow at once.
    open: Option<Arc<Open>>,
    order: Option<Order>,
    /// Whether `EAGAIN` means that it is to be tried again.
    patient: bool,
    /// The FIFO that it has opened, and whose writer it awaits.
    fifo: Option<OwnedFd>,
    backlog: Arc<AtomicUsize>,
}

impl Drop for Job {
    fn drop(&mut self) {
        self.backlog.fetch_sub(self.bytes.len() + REQUEST_COST, Ordering::Relaxed);
    }
}

/// The reply to the request with `tag`.
pub fn reply(tag: Tag, outcome: Outcome<'_>) -> Reply<'_> {
    Reply { tag, outcome: outcome.map_err(|errno| ErrorNumber(errno.raw_os_error() as u16)) }
}

impl Service {
    /// A service for the nodes of `map`.
    pub fn new(map: RankMap, outlet: Outlet) -> io::Result<Self> {
        Ok(Self {
            backlogs: map.nodes().map(|node| (node.nid, Arc::default())).collect(),
            tree: Tree::new(map.clone()),
            map,
            outlet,
            confirmations: Confirmations::default(),
            handles: Handles::default(),
            inodes: Inodes::default(),
            names: Names::default(),
            waits: Waits::default(),
            watcher: Watcher::new()?,
            workers: Workers::default(),
            fetched: AtomicU64::new(0),
            messages: AtomicU64::new(0),
        })
    }

    /// Whether `rank` runs on `node`.
    pub fn hosts(&self, node: Nid, rank: Rank) -> bool {
        self.map.node_of(rank).is_some_and(|host| host.nid == node)
    }

    /// Whether some rank on `node` has not ended.
    pub fn has_ranks(&self, node: Nid) -> bool {
        self.map.node(node).is_some_and(|node| node.ranks().any(|rank| !self.handles.is_released(rank)))
    }

    /// Sends `message` straight to a node.
    pub fn send(&self, node: Nid, message: Vec<u8>) {
        (self.outlet)(node, message);
    }

    /// Sends `notice` to a node.
    pub fn tell(&self, node: Nid, notice: &Notice) {
        let message = wire::encode(notice);
        match notice {
            Notice::Stream { handle, .. } if handle.as_inherited().is_some() => self.tree.post(self, node, message),
            _ => self.send(node, message),
        }
    }

    /// Replies, if a reply was asked for.
    pub fn answer(&self, node: Nid, tag: Option<Tag>, outcome: Outcome) {
        let opened = if let Ok(Answer::Opened(opened)) = outcome { Some(opened) } else { None };
        if let Some(tag) = tag {
            self.tell(node, &Notice::Reply(reply(tag, outcome)));
        }
        self.introduce(node, opened);
    }

    /// Starts the notices about a new stream, now that its node has been told of it.
    pub fn introduce(&self, node: Nid, opened: Option<Opened>) {
        if let Some(Opened { handle, kind: Kind::Stream(..), .. }) = opened
            && let Ok(open) = self.handles.get(node, handle)
        {
            streams::introduce(self, &open);
        }
    }

    /// Takes a message from a node.
    pub fn deliver(self: &Arc<Self>, from: Nid, bytes: Vec<u8>) {
        self.messages.fetch_add(1, Ordering::Relaxed);
        match relay::Message::decode(&bytes) {
            Some((message, _)) => self.tree.deliver(self, from, message),
            None => self.take_request(from, bytes),
        }
    }

    /// Serves a request if that cannot block, and otherwise hands it to a worker.
    pub fn take_request(self: &Arc<Self>, from: Nid, bytes: Vec<u8>) {
        let Some(backlog) = self.backlogs.get(&from) else { return };
        let Ok(Request { rank, tag, call }) = wire::decode(&bytes) else { return };
        if !self.hosts(from, rank) {
            return self.answer(from, tag, Err(Errno::PERM));
        }
        let owner = Owner { node: from, rank };

        let open = match call {
            Call::File(handle, _)
            | Call::Stream(handle, _)
            | Call::Fetch { through: handle, .. }
            | Call::Digest { through: handle, .. } => {
                let get = || self.handles.get(from, handle);
                match get().or_else(|_| self.inherit_late(from, handle).and_then(|()| get())) {
                    Ok(open) => Some(open),
                    Err(errno) => return self.answer(from, tag, Err(errno)),
                }
            }
            _ => None,
        };
        let (order, patient) = match (call, &open) {
            (Call::Cancel(waiting), _) => {
                if self.waits.cancel(from, waiting) {
                    self.answer(from, Some(waiting), Err(Errno::INTR));
                }
                return self.answer(from, tag, Ok(Answer::Done));
            }
            (Call::Confirm(round), _) => {
                self.confirmations.take(from, round);
                return self.answer(from, tag, Ok(Answer::Done));
            }
            (Call::Close(handle), _) => {
                let closed = self.handles.remove(from, handle).map(|open| self.close(open));
                return self.answer(from, tag, closed.map(|()| Answer::Done));
            }
            (Call::Socket { family, kind, protocol }, _) => {
                let opened =
                    sockets::create(family, kind, protocol).and_then(|fd| self.adopt(owner, fd, Origin::Opened));
                return self.answer(from, tag, opened.map(Answer::Opened));
            }
            (Call::Stream(_, op), Some(open)) if !streams::may_block(open, &op) => {
                return streams::serve(self, open, tag, op);
            }
            (Call::File(handle, FileOp::Write { .. }), _) => (Some(Order::Writes(handle)), false),
            (Call::File(_, FileOp::Lock { wait, .. }), Some(open)) => (Some(Order::Locks(open.inode.id)), wait),
            (Call::File(_, FileOp::Conflict(_)), Some(open)) => (Some(Order::Locks(open.inode.id)), false),
            (
                Call::Path(_, PathOp::Open { flags, .. })
                | Call::LookUp(_, PathOp::Open { flags, .. })
                | Call::File(_, FileOp::Reopen { flags }),
                _,
            ) => (None, flags & OFlags::NONBLOCK.bits() == 0),
            _ => (None, false),
        };

        let waiting = backlog.fetch_add(bytes.len() + REQUEST_COST, Ordering::Relaxed);
        let job = Job { owner, tag, bytes, open, order, patient, fifo: None, backlog: backlog.clone() };
        if waiting > MAX_BACKLOG {
            return self.answer(from, tag, Err(Errno::NOMEM));
        }
        if let Some(tag) = tag.filter(|_| patient) {
            self.waits.expect(from, tag);
        }
        self.submit(job);
    }

    /// Tries again every request that waits.
    pub fn retry(self: &Arc<Self>) {
        for job in self.waits.take_parked() {
            self.submit(job);
        }
    }

    /// Finishes with what has left the table of handles.
    pub fn close(self: &Arc<Self>, open: Arc<Open>) {
        open.closed.store(true, Ordering::Relaxed);
        if open.stream.is_some() {
            self.watcher.forget(&open.fd);
            if !open.locked.load(Ordering::Relaxed) && !sockets::lingers(&open.fd) {
                return;
            }
        }
        // Closing may wait for a disk. The order keeps a later request for a lock from finding this one's in its way.
        let service = self.clone();
        self.workers.run(Some(Order::Locks(open.inode.id)), move || {
            if open.locked.load(Ordering::Relaxed) {
                locks::abandon(&open, service.handles.is_released(open.owner.rank));
                service.retry();
            }
        });
    }

    fn submit(self: &Arc<Self>, job: Job) {
        let service = self.clone();
        self.workers.run(job.order, move || service.work(job));
    }

    fn work(self: &Arc<Self>, mut job: Job) {
        let Ok(Request { call, .. }) = wire::decode(&job.bytes) else { return };
        let (owner, mut buffer) = (job.owner, Vec::new());
        let mut outcome = match (call, &job.open) {
            _ if self.handles.is_released(owner.rank) => Err(Errno::SRCH),
            (Call::Inherit(number), _) => self.inherit(owner, number).map(Answer::Opened),
            (Call::Path(at, op), _) => {
                let alters = !op.only_looks();
                let outcome = paths::serve(self, owner, at, op, &mut job.fifo, &mut buffer);
                if alters && outcome.is_ok() {
                    self.names.changed(self, owner.node, None);
                }
                outcome
            }
            (Call::Survey(path), _) => paths::survey(self, owner, path, &mut buffer),
            (Call::LookUp(path, op), _) => paths::look_up(self, owner, path, op, &mut job.fifo, &mut buffer),
            (Call::File(_, FileOp::Reopen { flags }), Some(open)) => {
                paths::reopen(self, owner, open, flags, &mut job.fifo)
            }
            (Call::File(_, op), Some(open)) => files::serve(self, owner.node, open, op, &mut buffer),
            (Call::Fetch { block, .. }, Some(open)) => files::fetch(self, open, block, &mut buffer),
            (Call::Digest { first, blocks, .. }, Some(open)) => files::digest(open, first, blocks),
            (Call::Stream(_, op), Some(open)) => return streams::serve(self, open, job.tag, op),
            _ => Err(Errno::INVAL),
        };

        let tag = job.tag;
        if let Some(tag) = tag.filter(|_| job.patient) {
            if outcome == Err(Errno::AGAIN) {
                if self.waits.park(owner.node, tag, job) {
                    return self.watcher.wake();
                }
                outcome = Err(Errno::INTR);
            }
            self.waits.finish(owner.node, tag);
        }
        self.answer(owner.node, tag, outcome);
    }
}
