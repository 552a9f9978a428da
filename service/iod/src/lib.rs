//! iod, which does on this host the I/O that nodes forward ([`wire::io`]).
//!
//! Streams are non-blocking, and are served on the thread that delivers the request; one more thread watches them.
//! Whatever may wait for a disk goes to a bounded pool of workers. A request that waits for another process, for a
//! lock or a FIFO's other end, holds no thread: it is tried again until it succeeds or is cancelled.
//!
//! Programs, look-ups and the standard streams go over a tree of the nodes, of which iod is the root.

mod attributes;
mod bequests;
mod dispatch;
mod files;
mod handles;
mod inodes;
mod leases;
mod locks;
mod names;
mod paths;
mod sockets;
mod streams;
mod sys;
mod tree;
mod waits;
mod watcher;
mod workers;

use dispatch::Service;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{io, os::fd::OwnedFd, sync::Arc, thread};
use wire::{Nid, Rank, RankMap};

/// What a server must know of its job.
#[derive(Debug, Clone)]
pub struct Config {
    /// Which rank runs where. A node may speak only for its own ranks.
    pub map: RankMap,
}

/// The iod of one job. Dropping it closes everything, and waits for no disk or peer.
pub struct Server {
    service: Arc<Service>,
    watcher: Option<thread::JoinHandle<()>>,
}

impl Server {
    /// Starts a server that answers through `send`, which must not block, and may be called from within
    /// [`Server::deliver`]. It raises this process's limit on descriptors, since it holds those of every rank.
    pub fn start(config: Config, send: impl Fn(Nid, Vec<u8>) + Send + Sync + 'static) -> io::Result<Server> {
        let maximum = getrlimit(Resource::Nofile).maximum;
        // If this is refused, ranks get EMFILE sooner.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

        let service = Arc::new(Service::new(config.map, Box::new(send))?);
        let watched = service.clone();
        let watcher = thread::Builder::new().name("iod-watcher".into()).spawn(move || watcher::run(&watched))?;
        Ok(Server { service, watcher: Some(watcher) })
    }

    /// Gives `rank` a descriptor to start with, under a `number` below [`wire::io::INHERITED`]. Its status flags are
    /// left as they are, so it may be shared with other processes. Ranks other than 0 must all get the same kinds.
    pub fn inherit(&self, rank: Rank, number: u32, descriptor: OwnedFd) {
        self.service.handles.bequeath(rank, number, descriptor);
    }

    /// Takes a message from a node. It never blocks, and ignores what is not a request.
    pub fn deliver(&self, from: Nid, bytes: Vec<u8>) {
        self.service.deliver(from, bytes);
    }

    /// The bytes of programs and mapped files that nodes have asked for.
    pub fn fetched_bytes(&self) -> u64 {
        self.service.fetched.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// How many messages it has taken from nodes.
    pub fn messages(&self) -> u64 {
        self.service.messages.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// Closes what `rank`, which has ended, still holds.
    pub fn release(&self, rank: Rank) {
        for open in self.service.handles.release(rank) {
            self.service.close(open);
        }
        self.service.confirmations.note_end();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.service.watcher.stop();
        if let Some(watcher) = self.watcher.take() {
            let _ = watcher.join();
        }
        self.service.tree.stop();
        self.service.confirmations.stop();
        self.service.workers.stop();
        self.service.waits.clear();
        self.service.handles.clear();
    }
}

/// Locks `mutex`. A panic in one request must not take the others with it, so poison is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
