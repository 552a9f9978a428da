//! One job's part on this node, and the kernel's three ways in.

use crate::files::Namespace;
use crate::futex::Futexes;
use crate::memory::{Allocator, segments::Segments};
use crate::platform::{Leftover, Platform};
use crate::process::{self, Table};
use crate::remote::Remote;
use crate::semaphores::Semaphores;
use crate::signal::{Info, Signal};
use crate::{Rank, wait::Mutex};
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use qk_abi::pct::Grants;
use wire::{Nid, NodeRanks};

/// A job, from its start until the kernel and its last thread let go of it.
pub struct Job {
    platform: Arc<dyn Platform>,
    description: wire::job::Job,
    node: NodeRanks,
    ranks: Vec<Arc<Rank>>,
    pool: Arc<Allocator>,
    remote: Remote,
    namespace: Namespace,
    pub(crate) table: spin::Mutex<Table>,
    pub(crate) futexes: Futexes,
    pub(crate) segments: Mutex<Segments>,
    pub(crate) semaphores: Semaphores,
    /// Whether ranks that are killed are to say where they were.
    pub(crate) locating: AtomicBool,
}

impl Job {
    /// Starts every local rank. It never waits: each rank loads itself, on its own thread. The pool holds zeros but
    /// for `leftovers`.
    ///
    /// # Panics
    /// If the job has no ranks on this node.
    pub fn start(
        platform: Arc<dyn Platform>,
        description: wire::job::Job,
        grants: &Grants,
        leftovers: &[Leftover],
    ) -> Arc<Job> {
        let job = Job::new(platform, description, grants);
        job.remote.start(leftovers);
        job.ranks.iter().for_each(|rank| process::start_rank(&job, rank));
        job
    }

    pub(crate) fn new(platform: Arc<dyn Platform>, description: wire::job::Job, grants: &Grants) -> Arc<Job> {
        let node = description.map.node(platform.node().nid).expect("the PCT starts a job only on its own nodes");
        let rank = |(id, grant)| Arc::new(Rank::new(&platform, node, id, grant));
        let pool = Allocator::new(platform.clone(), &grants.pool);
        Arc::new(Job {
            node,
            ranks: node.ranks().zip(&grants.ranks).map(rank).collect(),
            remote: Remote::new(platform.clone(), &description, node, pool.clone()),
            namespace: Namespace::new(&description),
            pool,
            table: spin::Mutex::new(Table::new(node.index)),
            futexes: Futexes::new(),
            segments: Mutex::default(),
            semaphores: Semaphores::default(),
            locating: AtomicBool::new(false),
            description,
            platform,
        })
    }

    /// Sends `signal` to every local rank: to its first process and that one's group, as a terminal would.
    pub fn signal(&self, signal: u8) {
        self.locating.fetch_or(signal == wire::remains::LOCATE, Relaxed);
        let Ok(signal) = Signal::new(signal.into()) else { return };
        let info = Info::from_process(signal, process::Pid::LAUNCHER, self.description.user.uid);
        for process in self.processes() {
            if process.is_first() || self.process(process.group()).is_some_and(|leader| leader.is_first()) {
                // Only a real-time signal can be refused, and there is nobody to tell.
                let _ = self.send(&process, None, info);
            }
        }
    }

    /// Takes an I/O message. It never waits.
    pub fn deliver(&self, from: Nid, message: Vec<u8>) {
        self.remote.deliver(from, message);
    }

    /// The bytes of programs and mapped files that the node has fetched.
    pub fn fetched_bytes(&self) -> u64 {
        self.remote.fetched_bytes()
    }

    /// The way to the host's files and sockets.
    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    /// The files that the node serves itself.
    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    /// If the job has several hosts, the interface by which the others reach the one that serves this node's sockets.
    pub fn interface(&self) -> Option<&str> {
        match &self.description.environment.iter().find(|variable| *variable.name == b"YOD_INTERFACE")?.value {
            wire::job::Value::Text(name) => str::from_utf8(name).ok(),
            _ => None,
        }
    }

    /// The kernel.
    pub fn platform(&self) -> &Arc<dyn Platform> {
        &self.platform
    }

    /// What yod said about it.
    pub fn description(&self) -> &wire::job::Job {
        &self.description
    }

    /// Which of its ranks are on this node.
    pub fn node(&self) -> NodeRanks {
        self.node
    }

    /// The local ranks, lowest first.
    pub fn ranks(&self) -> &[Arc<Rank>] {
        &self.ranks
    }

    /// The memory for what ranks share.
    pub fn pool(&self) -> &Arc<Allocator> {
        &self.pool
    }
}
