//! Messages between yod and the PCTs.
//!
//! A job's nodes form a [tree](crate::tree) under yod. `Muster`, `Load` and `Signal` go down it; `Present`, `Ended`,
//! `Refused`, `Lost` and `Summary` go up. Each rank is in one `Ended` or `Summary` unless its node refused the job or was
//! lost, and the last thing that a parent hears from a child is a `Summary` whose `last` is set.
//!
//! A standing machine is [`Nid::SERVICE`] itself, and each job's yod has an id above that. The machine sends each of a
//! job's nodes `Assign` before the job and `Release` after it, however it ended. It also sends `Release` after a boot.

use crate::ending::{NodeReport, RankEnd, Stretch};
use crate::job::{Job, Variable};
use crate::{Bytes, JobId, Nid, RankMap};
use alloc::{boxed::Box, string::String, vec::Vec};
use core::time::Duration;
use serde::{Deserialize, Serialize};

/// A control message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// From a node that has booted, straight to [`Nid::SERVICE`]; and from a child of yod's that is assigned, to yod.
    Ready(NodeInfo),
    /// Run this job.
    Load(Box<Job>),
    /// Send a signal to every rank.
    Signal {
        /// The job.
        job: JobId,
        /// Linux's number for the signal.
        signal: u8,
    },
    /// A rank has ended, and yod may need to know how.
    Ended {
        /// The job.
        job: JobId,
        /// The rank, and how.
        end: Box<RankEnd>,
    },
    /// A node cannot do its part.
    Refused {
        /// The job.
        job: JobId,
        /// The node.
        nid: Nid,
        /// Why, for the user.
        cause: String,
    },
    /// What has been gathered in the sender's subtree.
    Summary {
        /// The job.
        job: JobId,
        /// Ranks that have ended.
        ranks: Vec<Stretch>,
        /// What nodes that have finished did, if yod wants [details](Oversight::details).
        reports: Vec<NodeReport>,
        /// Whether the subtree has nothing left of the job.
        last: bool,
    },
    /// Take the load of this job, and of no other.
    Assign {
        /// The job.
        job: JobId,
        /// Its yod, if that is the node's parent.
        launcher: Option<Nid>,
    },
    /// Kill what is left of this job and take back all that it had. The answer is `Idle`, or else `Refused`.
    Release(JobId),
    /// The node has nothing of any job.
    Idle(NodeInfo),
    /// Asks for nothing but the link's receipt.
    Ping,
    /// Take a part in this job under the sender, and answer `Present`.
    Muster(Box<Muster>),
    /// The sender and all nodes under it are ready for the load.
    Present(JobId),
    /// Nodes have stopped answering.
    Lost {
        /// The job.
        job: JobId,
        /// The nodes.
        nids: Vec<Nid>,
    },
    /// yod is about to be stopped, or is going on. Its children answer the first with the same message.
    Hush {
        /// The job.
        job: JobId,
        /// Whether yod's silence is now to mean nothing.
        on: bool,
    },
    /// What is this node's own in the job that is to come. The answer is `Ready`.
    Settle(Box<Settlement>),
}

impl Message {
    /// The job that it is about, if it names one.
    pub fn job(&self) -> Option<JobId> {
        match self {
            Self::Ready(_) | Self::Idle(_) | Self::Ping | Self::Settle(_) => None,
            Self::Load(job) => Some(job.id),
            Self::Muster(muster) => Some(muster.job),
            Self::Signal { job, .. }
            | Self::Ended { job, .. }
            | Self::Refused { job, .. }
            | Self::Summary { job, .. }
            | Self::Assign { job, .. }
            | Self::Release(job)
            | Self::Present(job)
            | Self::Lost { job, .. }
            | Self::Hush { job, .. } => Some(*job),
        }
    }
}

/// What a node must know of a job to take its place in the tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Muster {
    /// The job.
    pub job: JobId,
    /// As [`Job::map`].
    pub map: RankMap,
    /// As [`Job::oversight`].
    pub oversight: Oversight,
}

impl Muster {
    /// That of `job`.
    pub fn of(job: &Job) -> Self {
        Self { job: job.id, map: job.map.clone(), oversight: job.oversight }
    }
}

/// What yod wants to hear from the tree.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Oversight {
    /// Whether every ending is to go up whole, and every node's report. That takes a message a rank.
    pub details: bool,
    /// How nodes are found dead, unless something else watches them all.
    pub watch: Option<Watch>,
}

/// The terms of a job's heartbeats.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    /// How long a node may be silent before its parent gives it up.
    pub silence: Duration,
    /// Whether a node also gives up its parent, and kills its ranks. One on yod's own host need not: it dies with yod.
    pub abandons: bool,
}

/// What a host's agent changes in a job for its own node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settlement {
    /// Variables that join the job's, and replace any of the same name.
    pub environment: Vec<Variable>,
    /// In place of [`Job::scratch`].
    pub scratch: Bytes,
}

impl Settlement {
    /// Makes the changes.
    pub fn apply(self, job: &mut Job) {
        job.environment.retain(|old| self.environment.iter().all(|new| new.name != old.name));
        job.environment.extend(self.environment);
        job.scratch = self.scratch;
    }
}

/// What a node offers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeInfo {
    /// Cores.
    pub cores: u32,
    /// Bytes of memory that are free. In `Idle`, that includes the heaps of QK and the PCT.
    pub free_bytes: u64,
}
