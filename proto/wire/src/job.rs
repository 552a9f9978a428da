//! What yod tells every node about a job.

use crate::{Bytes, JobId, Nid, NodeRanks, Rank, RankMap};
use alloc::{string::ToString, vec::Vec};
use serde::{Deserialize, Serialize};

/// A job. Every node gets the same description, and finds its own part in [`Job::map`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// Its name in later messages.
    pub id: JobId,
    /// A random number that its application traffic carries.
    pub token: u64,
    /// Which rank runs where.
    pub map: RankMap,
    /// What the ranks run.
    pub programs: Vec<Program>,
    /// The ranks' whole environment. No name comes twice.
    pub environment: Vec<Variable>,
    /// The absolute path of the directory that the ranks start in.
    pub directory: Bytes,
    /// The absolute path that is each node's own scratch directory for the job, and the ranks' `TMPDIR`.
    pub scratch: Bytes,
    /// Whom the ranks run as.
    pub user: User,
    /// What each rank gets.
    pub resources: Resources,
    /// Where Portals does its work.
    pub portals: PortalsMode,
    /// Whether a qk node is to act as if its cores share fewer real ones, if the user has said.
    pub crowded: Option<bool>,
    /// What joins its ranks, if they are on several Linux nodes.
    pub network: Option<crate::hosted::Network>,
    /// What helps to find a fault in the ranks.
    pub debugging: Debugging,
    /// What yod wants to hear of it.
    pub oversight: crate::control::Oversight,
    /// The node whose iod serves forwarded calls.
    pub iod: Nid,
    /// Whether that id stands for another iod at each node, so that nodes can share no files and relay nothing.
    pub own_iod: bool,
    /// The time of day at the launch, in nanoseconds since 1970.
    pub unix_time: u64,
}

impl Job {
    /// What a variable costs a node beside its bytes.
    const VARIABLE_OVERHEAD: usize = 128;

    /// The memory that a node needs to hold the description. yod keeps it within [`MAX_MESSAGE`](crate::MAX_MESSAGE).
    pub fn footprint(&self) -> usize {
        // Two bytes more make it a `Load`.
        crate::encode(self).len() + 2 + self.environment.len() * Self::VARIABLE_OVERHEAD
    }
}

/// A program and its arguments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    /// The absolute path of the file.
    pub path: Bytes,
    /// `argv`, each word with its terminator. A list would cost a node far more for many short words than their bytes.
    arguments: Bytes,
}

impl Program {
    /// The program at `path`. `arguments` start with its name, and hold no zero byte.
    pub fn new<'a>(path: Bytes, arguments: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let words = arguments.into_iter().flat_map(|word| word.iter().copied().chain([0]));
        Self { path, arguments: Vec::from_iter(words).into() }
    }

    /// `argv`, the program's name included.
    pub fn arguments(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.arguments.split_inclusive(|&byte| byte == 0).map(|word| &word[..word.len() - 1])
    }
}

/// The identity of yod's user.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// The user id.
    pub uid: u32,
    /// The group id.
    pub gid: u32,
    /// The supplementary groups.
    pub groups: Vec<u32>,
    /// The file creation mask.
    pub umask: u32,
}

/// What each rank gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    /// Cores.
    pub cores: u32,
    /// Bytes of heap, or `None` for an equal share of the node.
    pub heap: Option<u64>,
    /// Bytes of stack for the first thread.
    pub stack: u64,
    /// Bytes of its program's file that are loaded, of which a qk node keeps one copy for all its ranks.
    pub image: u64,
    /// Use 4 KB pages only.
    pub small_pages: bool,
}

/// Where Portals does its work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PortalsMode {
    /// On the ranks' own cores.
    #[default]
    Generic,
    /// On the node's last core, if the ranks leave that free; on other nodes, as in generic mode.
    Accelerated,
}

/// What helps to find a fault in the ranks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Debugging {
    /// Whether each system call is shown on its rank's standard error.
    pub strace: bool,
    /// The most bytes of a core file, as `ulimit -c` gives it.
    pub core_limit: u64,
}

/// An environment variable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    /// Its name.
    pub name: Bytes,
    /// Its value.
    pub value: Value,
}

/// A variable's value. All but `Text` differ between ranks, and are filled in on the node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Value {
    /// These bytes.
    Text(Bytes),
    /// The rank.
    Rank,
    /// The rank's place on its node.
    LocalRank,
    /// How many ranks the node holds.
    LocalSize,
    /// The node's id.
    Nid,
    /// The node's host name.
    Hostname,
    /// These values, one after another.
    Joined(Vec<Part>),
}

/// A piece of [`Value::Joined`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    /// These bytes.
    Text(Bytes),
    /// The node's host name.
    Hostname,
}

impl Variable {
    /// A variable called `name`.
    pub fn new(name: impl Into<Vec<u8>>, value: Value) -> Self {
        Self { name: Bytes::from(name.into()), value }
    }

    /// A variable that is the same for every rank.
    pub fn text(name: impl Into<Vec<u8>>, text: impl Into<Vec<u8>>) -> Self {
        Self::new(name, Value::Text(Bytes::from(text.into())))
    }

    /// The value that `rank`, one of `node`'s, sees.
    pub fn value_for(&self, node: NodeRanks, rank: Rank) -> Vec<u8> {
        let number = |number: u32| number.to_string().into_bytes();
        let hostname = || node.nid.hostname().into_bytes();
        match &self.value {
            Value::Text(text) => text.to_vec(),
            Value::Rank => number(rank.0),
            Value::LocalRank => number(rank.0 - node.first.0),
            Value::LocalSize => number(node.count),
            Value::Nid => number(node.nid.0),
            Value::Hostname => hostname(),
            Value::Joined(parts) => {
                let bytes = |part: &Part| if let Part::Text(text) = part { text.to_vec() } else { hostname() };
                parts.iter().flat_map(bytes).collect()
            }
        }
    }
}
