//! What a machine says of itself.
//!
//! These types are the format of `cnw status -json`. Within one [`FORMAT`], fields are only ever added.

use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use wire::{JobId, Nid};

/// Raised when a field is removed or changes its meaning.
pub(super) const FORMAT: u32 = 1;

/// A machine's nodes and jobs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The format's number.
    pub format: u32,
    /// The release that booted the machine.
    pub version: String,
    /// The daemon's process id.
    pub pid: u32,
    /// What the nodes run.
    pub os: Os,
    /// What runs the qk nodes of this host.
    pub accel: Option<String>,
    /// Whether the nodes have more cores than the host.
    pub crowded: bool,
    /// How long a node may be silent before it is marked down.
    pub silence_seconds: f64,
    /// Where it listens for real nodes.
    pub listen: Option<SocketAddr>,
    /// Every node, by id.
    pub nodes: Vec<NodeStatus>,
    /// The jobs that have nodes, oldest first.
    pub jobs: Vec<JobStatus>,
}

impl Status {
    /// The node `nid`, if there is one.
    pub fn node(&self, nid: Nid) -> Option<&NodeStatus> {
        self.nodes.binary_search_by_key(&nid, |node| node.nid).ok().map(|index| &self.nodes[index])
    }

    /// Tells a user that there is no node `nid`.
    pub fn lacks(&self, nid: Nid) -> String {
        match self.nodes.last() {
            Some(last) if last.nid < nid => format!("there is no node {nid}; the machine's last is {}", last.nid),
            _ => format!("there is no node {nid}; cnw status lists those that have joined"),
        }
    }
}

/// What nodes run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    /// Our kernel.
    Qk,
    /// The host's Linux.
    Linux,
}

impl Os {
    /// The value of `-os`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Qk => "qk",
            Self::Linux => "linux",
        }
    }
}

/// One node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeStatus {
    /// Its id.
    pub nid: Nid,
    /// How many cores it has.
    pub cores: u32,
    /// Whether a job can have it.
    pub state: NodeState,
    /// All of its memory.
    pub memory_bytes: u64,
    /// What it measured as free when it last had no job. It is 0 unless the node is free.
    pub free_bytes: u64,
    /// The id of its process on this host.
    pub pid: Option<u32>,
    /// A real node's Ethernet address.
    pub mac: Option<String>,
    /// Where a real node is, while it is part of the machine.
    pub address: Option<SocketAddr>,
    /// The job that has it.
    pub job: Option<JobId>,
    /// Why it is down.
    pub cause: Option<String>,
}

/// Whether a job can have a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    /// It can.
    Free,
    /// A job has it.
    Busy,
    /// It has failed, was taken out, or is booting.
    Down,
}

/// One job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    /// Its id.
    pub job: JobId,
    /// How far it is.
    pub state: JobState,
    /// The process id of its yod.
    pub pid: u32,
    /// How many ranks it has.
    pub ranks: u32,
    /// The nodes that it still has.
    pub nids: Vec<Nid>,
    /// Its first program and the start of the arguments.
    pub command: String,
    /// The time since it was given its nodes.
    pub elapsed_seconds: f64,
}

/// How far a job is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    /// It is loading or running.
    Running,
    /// Its yod has been suspended, and its nodes with it.
    Paused,
    /// Its nodes are being taken back.
    Ending,
}
