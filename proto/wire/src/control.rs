//! Messages between yod and the PCTs.
//!
//! A job's nodes form a tree under its first node, which alone talks to yod. `Load` and `Signal` go down the tree;
//! `Ended`, `Refused` and `Finished` go up. Each rank gives one `Ended` unless its node refused the job, and the
//! last thing that yod hears of a job is a `Finished` whose `last` is set.

use crate::ending::{NodeReport, RankEnd};
use crate::job::Job;
use crate::{JobId, Nid};
use alloc::{boxed::Box, string::String, vec::Vec};
use serde::{Deserialize, Serialize};

/// A control message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// From a node that has booted, straight to [`Nid::SERVICE`].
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
}

/// What a node offers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeInfo {
    /// Cores.
    pub cores: u32,
    /// Bytes of memory that a job can have.
    pub free_bytes: u64,
}
