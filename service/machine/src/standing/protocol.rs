//! What the daemon and its clients say. Both are of one build, so none of it is a stored or released format.

use super::{Claim, Status};
use serde::{Deserialize, Serialize};
use wire::{JobId, Nid};

/// From a client. Each gets one [`Reply`].
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// Answered by `Status`.
    Status,
    /// Answered by `Console`.
    Console(Nid),
    /// Takes a node out.
    Down(Nid),
    /// Boots a node again, and is answered when it is ready.
    Up(Nid),
    /// Ends a job, and is answered when its nodes are free.
    Kill(JobId),
    /// Asks for nodes for this connection's job. Answered by `Granted` or `Taken`.
    Claim(Claim),
    /// Holds that job's nodes still, or lets them go on.
    Pause(bool),
    /// Gives back that job's nodes, and is answered when they are free.
    Release,
}

/// From the daemon.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    Done,
    /// It was not done, for this reason.
    Refused(String),
    Status(Status),
    Console(Vec<String>),
    /// It comes with the job's port, and then a socket for each node that is lent or is a Linux node, in the order of the
    /// claim.
    Granted(Grant),
    /// One of the nodes is no longer free.
    Taken,
    /// Sent unasked, at most once to a job.
    Evicted(Eviction),
    /// Sent unasked: the daemon reads the sockets that it had lent.
    Recalled,
}

/// What a job's yod needs to join the machine's network.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Grant {
    pub job: JobId,
    pub launcher: Nid,
    pub key: [u8; 16],
    pub crowded: bool,
    /// Whether any of the nodes is a real one.
    pub remote: bool,
    /// Whether yod is to switch the nodes' frames itself.
    pub lends: bool,
}

/// Why a machine took its nodes back from a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Eviction {
    /// This node of the job went down, for this reason.
    Down(Nid, String),
    /// By `cnw kill`.
    Killed,
    /// By `cnw halt`, or a signal to the daemon.
    Halted,
    /// The other end of the connection has gone without a word.
    Vanished,
}
