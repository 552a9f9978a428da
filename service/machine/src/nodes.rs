//! The nodes that a job runs on, and nodes that are booted on this host for one job.

use crate::cabinet::{Cabinet, Member, Started};
use crate::network::{LinkFaults, Network, Sender};
use crate::process::STOP_LIMIT;
use crate::{Error, Event, Handover, Listener, Node, System};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;
use wire::{JobId, Nid};

/// The nodes that one job has. Each says in a control message when it is ready for the load.
pub trait Partition {
    /// The job's id.
    fn job(&self) -> JobId;
    /// The id under which the nodes know this process.
    fn launcher(&self) -> Nid;
    /// Whether the host's nodes have more cores than it may keep busy.
    fn is_crowded(&self) -> bool;
    /// Whether the nodes could be cut off from this process, and must then end their ranks by themselves.
    fn is_remote(&self) -> bool {
        false
    }
    /// Whether something beside the job's own heartbeats finds a node that has fallen silent.
    fn is_watched(&self) -> bool {
        false
    }
    /// Whether only the nodes at the top of the job's tree say unasked that they are ready.
    fn needs_muster(&self) -> bool {
        false
    }
    /// What sends messages to the nodes.
    fn sender(&self) -> Sender;
    /// The way to give Linux node `nid` the job's terms and its ranks' descriptors. Only then does it become ready.
    fn handover(&self, nid: Nid) -> Option<&Handover>;
    /// The last lines of each node's console.
    fn consoles(&self) -> Vec<(Nid, Vec<String>)>;
    /// Has hosts that serve their own nodes close what these ranks, which have ended, still hold there.
    fn release(&self, _ranks: Range<u32>) {}
    /// Holds every node still, until [`Partition::resume`].
    fn pause(&self);
    /// Lets the nodes go on.
    fn resume(&self);
    /// Gives up the nodes, and waits until no rank is left on them.
    fn stop(&self);
}

/// Nodes that are booted for one job. They stop when it is dropped, and when this process ends in any way.
pub struct Machine {
    nodes: BTreeMap<Nid, Started>,
    cabinet: Cabinet,
}

impl Machine {
    /// Starts `nodes`, without waiting.
    pub fn boot(
        system: System,
        nodes: &[Node],
        faults: LinkFaults,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let listener: Listener = Arc::new(on_event);
        let on_traffic = Arc::clone(&listener);
        let cabinet = Cabinet::new(system, nodes, faults, move |event| on_traffic(Event::Network(event)))?;
        Self::start(cabinet, nodes, listener)
    }

    /// Starts the one node that this host adds to a machine of several hosts. The caller must watch it for silence.
    pub fn join(
        system: System,
        node: Node,
        member: Member,
        faults: LinkFaults,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let listener: Listener = Arc::new(on_event);
        let on_traffic = Arc::clone(&listener);
        let network = Network::start_patient(member.key, faults, move |event| on_traffic(Event::Network(event)))?;
        Self::start(Cabinet::for_member(system, node.nid, member, network), &[node], listener)
    }

    /// The nodes' switch.
    pub fn network(&self) -> &Network {
        &self.cabinet.network
    }

    fn start(cabinet: Cabinet, nodes: &[Node], listener: Listener) -> Result<Self, Error> {
        let mut machine = Self { nodes: BTreeMap::new(), cabinet };
        for &node in nodes {
            machine.nodes.insert(node.nid, machine.cabinet.start(node, false, Arc::clone(&listener))?);
        }
        Ok(machine)
    }
}

impl Partition for Machine {
    fn job(&self) -> JobId {
        JobId(std::process::id())
    }

    fn launcher(&self) -> Nid {
        Nid::SERVICE
    }

    fn is_crowded(&self) -> bool {
        self.cabinet.crowded
    }

    fn sender(&self) -> Sender {
        self.cabinet.network.sender()
    }

    fn handover(&self, nid: Nid) -> Option<&Handover> {
        self.nodes.get(&nid)?.handover.as_ref()
    }

    fn consoles(&self) -> Vec<(Nid, Vec<String>)> {
        self.nodes.iter().map(|(&nid, node)| (nid, node.process.console())).collect()
    }

    fn pause(&self) {
        self.nodes.values().for_each(|node| node.process.pause());
    }

    fn resume(&self) {
        self.nodes.values().for_each(|node| node.process.resume());
    }

    fn stop(&self) {
        self.nodes.values().for_each(Started::stop);
        let deadline = Instant::now() + STOP_LIMIT;
        self.nodes.values().for_each(|node| node.process.wait(deadline));
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.stop();
    }
}
