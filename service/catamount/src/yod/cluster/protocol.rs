//! What yod and its agents say to each other. Both are of one build, so nothing here needs to last.
//!
//! The start and the very end go through `srun`: see [`Order`] and [`Answer`]. All else is a [`Message`] between
//! neighbours in the tree.

use crate::yod::services::Brief;
use crate::yod::streams::Outlets;
use machine::slurm::secrecy::Public;
use serde::{Deserialize, Serialize};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;
use std::time::Duration;
use wire::job::Resources;
use wire::{Bytes, Nid, Rank};

/// The one argument that makes yod an agent.
pub const AGENT_ARGUMENT: &str = "--slurm-agent";

/// The longest that any agent may lag behind the others at each step of the start.
pub const START_LIMIT: Duration = Duration::from_secs(60);

/// One word that names this build.
pub fn build() -> String {
    let version = crate::version();
    format!("{}+{}", version.release, version.build)
}

/// From yod to every agent, in this order. `Exit` may come at any time.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Get ready to run this job.
    Prepare(Box<Charter>),
    /// Start the nodes. These are the agents' addresses, in the order of the map.
    Start(Vec<SocketAddrV4>),
    /// Leave nothing behind, and exit with the job's status, which makes it the step's.
    Exit(u8),
    /// In a step of its own, instead of all these: remove what killed agents have left of the job with this token.
    Sweep(u64),
}

/// All that an agent needs to know of a job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Charter {
    /// What authenticates the job's messages, masked for each agent in the order of the map.
    pub keys: Vec<[u8; 16]>,
    /// Who has masked them.
    pub masked_by: Public,
    /// Where yod is.
    pub launcher: SocketAddrV4,
    /// The hosts, in the order of the map.
    pub posts: Vec<Post>,
    /// The job.
    pub brief: Brief,
    /// What each rank gets.
    pub resources: Resources,
    /// The memory of a node, if the user chose it.
    pub memory: Option<u64>,
    /// Where the ranks start.
    pub directory: Bytes,
    /// Where their output goes.
    pub outlets: Outlets,
    /// How long a host may fail to answer.
    pub silence: Duration,
}

/// One host's part.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Post {
    /// Slurm's name for the host.
    pub host: String,
    /// Its node.
    pub nid: Nid,
    /// How many cores that is to have.
    pub cores: u32,
    /// The bytes of the host's memory that the allocation has, unless it has all.
    pub memory: Option<u64>,
}

/// From an agent to yod.
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// It has started, saw `srun` at this address, and wants the key masked for this.
    Hello(Option<Ipv4Addr>, Public),
    /// It has done [`Order::Prepare`].
    Prepared(Prepared),
    /// It cannot go on, for this reason, and waits for [`Order::Exit`].
    Failed(String),
}

/// What an agent has found on its host.
#[derive(Debug, Serialize, Deserialize)]
pub struct Prepared {
    /// Where it and its node receive.
    pub address: SocketAddrV4,
    /// The node's bytes of memory.
    pub memory: u64,
    /// The name of what runs the node, if it is virtual.
    pub accel: Option<String>,
    /// Whether the node has to share its processors.
    pub crowded: bool,
    /// Where the ranks' own Portals receives, on Linux.
    pub portals: Option<wire::hosted::Host>,
}

/// Reads of the ranks' output, in order. One without bytes ends its rank's stream.
pub type Batch = Vec<(Rank, Bytes)>;

/// Between neighbours in the tree.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// Either way: the sender is alive.
    Beat,
    /// Either way: whether the sender is about to be stopped, so that its silence means nothing.
    Away(bool),
    /// Either way: for the receiver's PMI server.
    Pmi(Bytes),

    /// Down: hold the nodes still, or let them go on.
    Pause(bool),
    /// Down: close what these ranks, which have ended, still hold.
    Release(Range<u32>),
    /// Down: the agent of this node has ended, so do not wait for it.
    Gone(Nid),
    /// Down: stop the nodes, and send what is left of their output.
    Drain {
        /// Whether to send their consoles too.
        consoles: bool,
    },
    /// Down: one more batch may be sent to this outlet.
    Credit(usize),
    /// Down, to rank 0's agent: the next of its input, or none at the end.
    Input(Bytes),

    /// Up: how many bytes of the last `Input` rank 0 has read. If not all, it will read no more.
    Taken(usize),
    /// Up: the sender's whole subtree has come this far.
    Reached(Stage),
    /// Up: output for this outlet.
    Output(usize, Batch),
    /// Up: a node has failed, for this reason.
    Down(Nid, String),
    /// Up: the agent of a node is silent.
    Silent {
        /// The node.
        nid: Nid,
        /// Whether it has ever been heard.
        was_heard: bool,
    },
    /// Up: some agent has had this signal this many times.
    Signalled(u8, u32),
    /// Up: the last lines of a node's console.
    Console(Nid, Vec<String>),
    /// Up: the sender's subtree has no more output for this outlet.
    EndOfOutput(usize),
}

/// Something that each node comes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    /// It can take the load.
    Ready,
    /// It has been told to pause. Only yod's own children say so, and only of themselves.
    Paused,
    /// No rank is left on it.
    Stopped,
}
