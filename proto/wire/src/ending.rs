//! How ranks ended, and what they and their nodes used.

use crate::remains::Remains;
use crate::smartmap::HeapReport;
use crate::{Nid, Rank};
use alloc::{boxed::Box, string::String, vec::Vec};
use core::ops::Range;
use serde::{Deserialize, Serialize};

/// One rank's end. A rank ends with its first process; its other processes are killed then.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankEnd {
    /// The rank.
    pub rank: Rank,
    /// How it ended.
    pub ending: Ending,
    /// What it used.
    pub usage: Usage,
    /// The last system call that it made and that is not implemented.
    pub unimplemented: Option<String>,
    /// The size in bytes of the last request for memory that it was refused.
    pub refused_bytes: Option<u64>,
    /// Where it was, if it crashed or was looked for.
    pub remains: Box<Remains>,
}

/// Consecutive ranks that have ended, when no more than this is wanted of how.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    /// The ranks.
    pub ranks: Range<u32>,
    /// Whether they all failed, rather than none.
    pub failed: bool,
}

impl Stretch {
    /// That of one rank.
    pub fn of(end: &RankEnd) -> Self {
        Self { ranks: end.rank.0..end.rank.0.saturating_add(1), failed: end.ending.is_failure() }
    }
}

/// How a rank ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It exited with this status.
    Exited(u8),
    /// A signal ended it.
    Signaled {
        /// Linux's number for the signal.
        signal: u8,
    },
    /// Its program could not be started.
    NotLoaded {
        /// What `execve` would have set `errno` to.
        errno: i32,
        /// The cause, for the user.
        cause: String,
    },
}

impl Ending {
    /// Whether it ends the job.
    pub fn is_failure(&self) -> bool {
        *self != Ending::Exited(0)
    }
}

/// What a rank used.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Its cores, as the node's system numbers them.
    pub cores: Vec<u32>,
    /// Nanoseconds from start to end.
    pub elapsed: u64,
    /// Nanoseconds that its threads ran.
    pub cpu_time: u64,
    /// The most bytes of memory that it held.
    pub peak_memory: u64,
    /// The size of its heap's pages.
    pub page_size: u64,
    /// Requests that it sent to iod.
    pub forwarded_calls: u64,
    /// Interrupts that stopped its code.
    pub interrupts: u64,
    /// System calls and exceptions on its cores.
    pub traps: u64,
    /// Page faults that it took.
    pub page_faults: u64,
    /// Whether it was `-heap` that last refused it memory, rather than the size of its node.
    pub reached_heap_limit: bool,
    /// On a Linux node, what `libsmartmap` did for its memory, if it was loaded.
    pub heap: Option<HeapReport>,
}

/// What a node did for a job.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeReport {
    /// The node.
    pub nid: Nid,
    /// Bytes of its memory that no job can have.
    pub os_memory: u64,
    /// The most bytes of the kernel's heap, a part of `os_memory`, that were ever in use.
    pub kernel_heap_peak: u64,
    /// Bytes of programs and libraries that it fetched.
    pub fetched_bytes: u64,
    /// Its traffic.
    pub traffic: Traffic,
}

/// A node's Portals traffic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// Its ranks' messages to other nodes.
    pub sent: Flow,
    /// Other nodes' messages to its ranks.
    pub received: Flow,
    /// Messages between its ranks.
    pub local: Flow,
    /// Load, control and I/O messages, both ways.
    pub system: Flow,
    /// Packets that it sent again.
    pub retransmitted: u64,
    /// Packets that it dropped as damaged or forged.
    pub rejected: u64,
}

/// A count of messages and of their payload.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flow {
    /// Messages.
    pub messages: u64,
    /// Bytes.
    pub bytes: u64,
}
