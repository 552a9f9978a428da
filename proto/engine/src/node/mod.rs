//! The interfaces of one node, and the messages between them and the link.
//!
//! Each interface has a lock of its own. No two are ever held together, and none while data is copied or sent.
//! Triggered operations are started by whichever core made them due, as the last thing before it leaves the engine.

mod atomics;
mod commands;
mod job;
mod outgoing;
mod receive;
mod send;

pub use job::Job;

use crate::window::Allowance;
use crate::{Failure, Host, Region};
use alloc::sync::Arc;
use job::Peers;
use link::{Fragment, Message};
use receive::Piece;
use spin::RwLock;
use wire::Nid;

/// Some memory is not mapped for the access. A part of it may have been copied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fault;

/// A process that has interfaces. Its memory can be reached from any core, at any time.
pub trait Process: Host + Send + Sync + 'static {
    /// Checks that all of `region` can be read, and written too if `write`.
    fn check(&self, region: Region, write: bool) -> Result<(), Fault>;
    /// Copies from its memory.
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Fault>;
    /// Copies to its memory. An aligned word of 4 or 8 bytes is stored once, since the process may reset it as
    /// soon as it changes.
    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Fault>;
    /// Copies from its memory to `to`'s, with no buffer between.
    fn copy(&self, from: Region, to: &Self, address: u64) -> Result<(), Fault>;
    /// Stores `new` in the aligned word at `address` if that holds `old`, in one step. Returns what it held.
    fn compare_exchange(&self, address: u64, old: u64, new: u64) -> Result<u64, Fault>;
    /// Wakes its threads that wait for an event, or to repeat a command that was busy.
    fn wake(&self);
}

/// A message whose data a network may take straight from the sender's memory.
pub trait Parcel: Message {
    /// As much of the payload from `offset` on as lies in one piece in the sender's memory, if any does.
    fn place(&self, _offset: u64) -> Option<Region> {
        None
    }
}

/// The link's application channel.
pub trait Network: Send + Sync + 'static {
    /// Sends `message` after those before it, without waiting. It may be called from [`Message::done`].
    fn send(&self, to: Nid, message: impl Parcel + 'static);
}

/// What outlasts a job.
struct Uplink<N> {
    nid: Nid,
    network: N,
    /// For the responses that the link has yet to deliver.
    debts: Allowance,
}

enum Tenant<P, N> {
    Running(Arc<Job<P, N>>),
    /// Holds the token of the last job.
    Idle(Option<u64>),
}

/// A node's Portals. It runs one job at a time.
pub struct Node<P, N> {
    uplink: Arc<Uplink<N>>,
    /// Written only when a job starts or ends.
    tenant: RwLock<Tenant<P, N>>,
}

impl<P: Process, N: Network> Node<P, N> {
    /// Node `nid`, whose link holds at most `peers` peers at a time.
    pub fn new(nid: Nid, network: N, peers: u32) -> Self {
        let uplink = Arc::new(Uplink { nid, network, debts: Allowance::for_debts(peers) });
        Self { uplink, tenant: RwLock::new(Tenant::Idle(None)) }
    }

    /// Starts to serve a job of user `uid`, unless `map` gives it no rank here.
    pub fn start_job(&self, token: u64, uid: u32, map: wire::RankMap) -> Option<Arc<Job<P, N>>> {
        self.start(token, uid, map, Peers::Nodes)
    }

    /// Starts to serve one rank of a job. Here the link's peers are ranks: every [`Nid`] that passes between this and
    /// its network, its own too, is the number of a rank. Processes still see the ids of real nodes.
    pub fn start_rank(&self, token: u64, uid: u32, map: wire::RankMap) -> Option<Arc<Job<P, N>>> {
        self.start(token, uid, map, Peers::Ranks)
    }

    fn start(&self, token: u64, uid: u32, map: wire::RankMap, peers: Peers) -> Option<Arc<Job<P, N>>> {
        let job = Arc::new(Job::new(self.uplink.clone(), token, uid, map, peers)?);
        *self.tenant.write() = Tenant::Running(job.clone());
        Some(job)
    }

    /// Stops serving the job. No message that arrives later reaches its memory.
    pub fn end_job(&self) {
        let Ok(job) = self.job(None) else { return };
        *self.tenant.write() = Tenant::Idle(Some(job.token));
        job.pids().for_each(|pid| job.rank_ended(pid));
    }

    /// Takes a piece of a message from the application channel. Pieces from different nodes may come at once.
    pub fn receive(&self, fragment: &Fragment<'_>) {
        self.take(Piece { fragment, len: fragment.bytes.len() as u64, fetch: None });
    }

    /// Takes a piece of `len` bytes that are not in `fragment`, but where its [`Parcel`] says. `fetch` copies them,
    /// from an offset in the piece to a region of the receiver's memory.
    pub fn receive_by(
        &self,
        fragment: &Fragment<'_>,
        len: u64,
        fetch: &mut dyn FnMut(u64, Region) -> Result<(), Fault>,
    ) {
        self.take(Piece { fragment, len, fetch: Some(&mut |offset, region| fetch(offset, region)) });
    }

    fn take(&self, mut piece: Piece<'_>) {
        let Some(header) = piece.checked_header() else { return };
        match self.job(Some(header.token.get())) {
            Ok(job) => {
                job.receive(&header, &mut piece);
                job.fire();
            }
            Err(failure) => self.uplink.refuse(&header, &piece, failure),
        }
    }

    /// Fails whatever is under way to or from `node`.
    pub fn node_lost(&self, node: Nid) {
        if let Ok(job) = self.job(None) {
            job.node_lost(node);
            job.fire();
        }
    }

    /// The running job, if it has `token`; else what to tell the sender of that token.
    fn job(&self, token: Option<u64>) -> Result<Arc<Job<P, N>>, Failure> {
        match &*self.tenant.read() {
            Tenant::Running(job) if token.is_none_or(|token| token == job.token) => Ok(job.clone()),
            // The sender's part of a job may start before ours.
            Tenant::Idle(last) if *last != token => Err(Failure::PortalDisabled),
            _ => Err(Failure::Undeliverable),
        }
    }
}
