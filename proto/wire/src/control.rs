//! Messages between yod and the PCTs.
//!
//! A job's nodes form a tree under its first node, which alone talks to yod. `Load` and `Signal` go down the tree;
//! `Ended`, `Refused` and `Finished` go up. Each rank gives one `Ended` unless its node refused the job, and the
//! last thing that yod hears of a job is a `Finished` whose `last` is set.
//!
//! A standing machine is [`Nid::SERVICE`] itself, and each job's yod has an id above that. The machine sends each of a
//! job's nodes `Assign` before the job and `Release` after it, however it ended. It also sends `Release` after a boot.

use crate::ending::{NodeReport, RankEnd};
use crate::job::Job;
use crate::{JobId, Nid};
use alloc::{boxed::Box, string::String, vec::Vec};
use serde::{Deserialize, Serialize};

/// A control message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// From a node that has booted, straight to [`Nid::SERVICE`]; and from one that is assigned, to its yod.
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
    /// A rank has ended.
    Ended {
        /// The job.
        job: JobId,
        /// The rank, and how.
        end: Box<RankEnd>,
    },
    /// A node cannot do its part, or was lost.
    Refused {
        /// The job.
        job: JobId,
        /// The node.
        nid: Nid,
        /// Why, for the user.
        cause: String,
    },
    /// These nodes have nothing left of the job.
    Finished {
        /// The job.
        job: JobId,
        /// What each did.
        reports: Vec<NodeReport>,
        /// Whether that is now true of the sender and all nodes under it.
        last: bool,
    },
    /// Take the load of this job, and of no other.
    Assign {
        /// The job.
        job: JobId,
        /// Its yod.
        launcher: Nid,
    },
    /// Kill what is left of this job and take back all that it had. The answer is `Idle`, or else `Refused`.
    Release(JobId),
    /// The node has nothing of any job.
    Idle(NodeInfo),
    /// Asks for nothing but the link's receipt.
    Ping,
}

/// What a node offers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeInfo {
    /// Cores.
    pub cores: u32,
    /// Bytes of memory that are free. In `Idle`, that includes the heaps of QK and the PCT.
    pub free_bytes: u64,
}
