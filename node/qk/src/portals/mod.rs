//! Portals in the kernel: the engine, on the ranks' page tables and the link.
//!
//! A command runs on the core that submitted it, or on the [`accelerator`]'s, and a message from another node on the
//! core that took it from the NIC. Either way its target makes no call.

mod accelerator;
mod calls;
mod client;
mod commands;

pub use accelerator::{Duty, accelerate};
pub use calls::call;

use crate::net;
use crate::sched::crowd::Lookout;
use alloc::sync::Arc;
use client::Client;
use engine::{Node, Pid};
use link::{Channel, Fragment, Message};
use spin::{Mutex, Once};
use wire::ending::Traffic;
use wire::job::PortalsMode;
use wire::{Nid, NodeRanks};

static NODE: Once<Node<Client, Network>> = Once::new();

struct Network;

impl engine::Network for Network {
    fn send(&self, to: Nid, message: impl Message + 'static) {
        net::send(to, Channel::Application, message);
    }
}

/// Starts Portals on node `nid`, whose link has room for `peers` other nodes' ranks at a time.
pub fn init(nid: Nid, peers: u32) {
    NODE.call_once(|| Node::new(nid, Network, peers));
}

/// Takes a piece of an application message. It never waits or refuses.
pub fn receive(fragment: Fragment<'_>) {
    NODE.wait().receive(&fragment);
}

/// Fails whatever is under way to or from `nid`.
pub fn peer_lost(nid: Nid) {
    NODE.wait().node_lost(nid);
}

/// For each local rank, the process that has interfaces open.
type Holders = Arc<[Mutex<Option<Arc<Client>>>]>;

/// What Portals keeps for a job.
pub struct Job {
    engine: Arc<engine::Job<Client, Network>>,
    holders: Holders,
}

/// What Portals keeps for a process: nothing, until it opens an interface.
#[derive(Default)]
pub struct Process(Once<Arc<Client>>);

impl Job {
    /// For a job that has `ranks` here. It can be accelerated only if the system core is apart from theirs.
    pub fn new(job: &wire::job::Job, ranks: NodeRanks, system_is_apart: bool, lookout: Option<Lookout>) -> Self {
        let engine = NODE.wait().start_job(job.token, job.user.uid, job.map.clone()).expect("the job has ranks here");
        let holders: Holders = (0..ranks.count).map(|_| Mutex::new(None)).collect();
        if job.portals == PortalsMode::Accelerated && system_is_apart {
            accelerator::start(holders.clone(), lookout);
        }
        Self { engine, holders }
    }

    /// Drops the interfaces of a process of local rank `local` that has exited or execed.
    pub fn process_ended(&self, local: u32, process: &Process) {
        let Some(client) = process.0.get() else { return };
        let mut holder = self.holders[local as usize].lock();
        if holder.take_if(|holder| Arc::ptr_eq(holder, client)).is_some() {
            self.engine.abandon(Pid(local));
        }
    }

    /// Makes requests for local rank `local` fail for good.
    pub fn rank_ended(&self, local: u32) {
        self.engine.rank_ended(Pid(local));
    }

    /// Stops serving the job, and counts its messages in `traffic`.
    pub fn end(&self, traffic: &mut Traffic) {
        accelerator::stop();
        NODE.wait().end_job();
        self.engine.count_traffic(traffic);
    }
}
