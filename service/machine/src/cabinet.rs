//! The places of nodes on this host: their ports on the switch, their key and their processors.

use crate::network::{self, LinkFaults, Network};
use crate::process::Process;
use crate::{Accel, Error, Handover, Listener, Qemu, host, linux};
use nix::sys::signal::SigSet;
use pct_linux::handover::Settings;
use pct_linux::topology::Topology;
use std::collections::BTreeMap;
use wire::Nid;

/// A node to boot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Node {
    /// Its id.
    pub nid: Nid,
    /// How many cores it has.
    pub cores: u32,
    /// Its bytes of memory, a whole number of MiB.
    pub memory: u64,
}

/// What nodes run.
#[derive(Debug)]
pub enum System {
    /// QK, each in a QEMU.
    Qk(Qemu),
    /// The host's Linux, each with a PCT that is this program run again: see [`serve_if_node`](crate::serve_if_node).
    Linux,
}

impl System {
    /// What runs the nodes, if they are virtual.
    pub fn accel(&self) -> Option<Accel> {
        if let Self::Qk(qemu) = self { Some(qemu.accel) } else { None }
    }
}

/// What a node is given that belongs to a machine of several hosts, whose part on this one is a Slurm step.
#[derive(Debug)]
pub struct Member {
    /// That machine's key.
    pub key: [u8; 16],
    /// A Linux node's processors, unless Linux is to share them out.
    pub cpus: Option<Vec<u32>>,
    /// Whether it has fewer real cores to itself than it has cores.
    pub crowded: bool,
}

/// What a set of nodes is started in, and started again.
pub(crate) struct Cabinet {
    pub network: Network,
    pub key: [u8; 16],
    /// Whether the nodes have more cores than this process may keep busy.
    pub crowded: bool,
    pub system: System,
    /// Each Linux node's processors, if the host has enough for all.
    cpus: BTreeMap<Nid, Vec<u32>>,
    /// Whether the nodes are within a Slurm step, whose signals they must outlive.
    in_step: bool,
}

/// A node that has been started.
pub(crate) struct Started {
    pub process: Process,
    /// The way to a Linux node's PCT.
    pub handover: Option<Handover>,
}

impl Cabinet {
    /// Makes the network, and finds places for `nodes`.
    pub fn new(
        system: System,
        nodes: &[Node],
        faults: LinkFaults,
        on_traffic: impl Fn(network::Event) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::on(Network::start(host::random()?, faults, on_traffic)?, system, nodes)
    }

    /// Finds places for `nodes` on `network`.
    pub fn on(network: Network, system: System, nodes: &[Node]) -> Result<Self, Error> {
        let key = network.key();
        let cores = nodes.iter().map(|node| node.cores as usize).sum();
        let chosen = match system {
            System::Qk(_) => None,
            System::Linux => Topology::read()?.choose(cores),
        };
        let cpus = chosen.map(Vec::into_iter).map_or_else(BTreeMap::new, |mut cpus| {
            nodes.iter().map(|node| (node.nid, cpus.by_ref().take(node.cores as usize).collect())).collect()
        });
        Ok(Self { network, key, crowded: cores > host::cores() as usize, system, cpus, in_step: false })
    }

    /// The place of node `nid` alone, on `network`.
    pub fn for_member(system: System, nid: Nid, Member { key, cpus, crowded }: Member, network: Network) -> Self {
        Self { network, key, crowded, system, cpus: cpus.map(|cpus| (nid, cpus)).into_iter().collect(), in_step: true }
    }

    /// Starts `node`, without waiting: it says when it is ready, in a control message. `listener` hears of its end.
    pub fn start(&self, node: Node, standing: bool, listener: Listener) -> Result<Started, Error> {
        let (&Self { key, crowded, in_step, .. }, Node { nid, cores, memory }) = (self, node);
        let is_lendable = standing && matches!(self.system, System::Qk(_));
        let socket = if is_lendable { self.network.attach_to_lend(nid) } else { self.network.attach(nid) }?;
        let (launch, handover) = match &self.system {
            System::Qk(qemu) => (qemu.launch(node, key, crowded, socket)?, None),
            System::Linux => {
                let cpus = self.cpus.get(&nid).cloned();
                let (ours, theirs) =
                    Handover::new(Settings { nid, key, cores, cpus, memory, crowded, standing, in_step })?;
                (linux::launch(socket, theirs, in_step), Some(ours))
            }
        };
        let name = launch.name;
        let blocked = if in_step { pct_linux::echoes::passed_on() } else { SigSet::empty() };
        let process = Process::spawn(nid, launch, blocked, listener).map_err(|cause| Error::Spawn { name, cause })?;
        Ok(Started { process, handover })
    }
}

impl Started {
    /// Tells the node to end, without waiting.
    pub fn stop(&self) {
        self.process.stop();
        self.handover.iter().for_each(Handover::close);
    }
}
