//! The Process Control Thread: a node's policy. It takes a job, passes it down the tree, starts the local ranks,
//! passes signals on, watches its neighbours, and gathers how the ranks of its subtree ended.
//!
//! It has no I/O and no clock. It is told of [`Event`]s and acts through a [`Kernel`], so the same code runs on QK,
//! on Linux and in simulation.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod branches;
mod gather;
pub mod grants;
mod node;
mod part;
mod seating;
mod tenancy;
mod watch;

pub use branches::Branches;
pub use node::Pct;
pub use watch::round;

use alloc::string::String;
use core::time::Duration;
use wire::control::{Message, NodeInfo};
use wire::ending::{NodeReport, RankEnd};
use wire::job::Job;
use wire::{Nid, NodeRanks};

/// The way to other nodes.
pub trait Peers {
    /// Sends a control message, reliably and in order.
    fn send(&mut self, to: Nid, message: &Message);
    /// Drops the connection to `nid`, which is taken for dead, with whatever is under way on it.
    fn forget(&mut self, nid: Nid);
}

/// The mechanism under the PCT. A node runs one job at a time.
pub trait Kernel: Peers {
    /// The time since any fixed moment.
    fn now(&mut self) -> Duration;
    /// Whether a packet has come from `nid` since the last call, or `None` without a connection. If none has, the link
    /// asks for one.
    fn hears(&mut self, nid: Nid) -> Option<bool>;
    /// Starts the node's ranks, each of which later gives one [`Event::RankEnded`]; or starts none and says why.
    fn start(&mut self, job: &Job, ranks: NodeRanks) -> Result<(), String>;
    /// Sends a signal to every rank that has not ended.
    fn signal(&mut self, signal: u8);
    /// Takes back all that the job had. Called once after each successful `start`, when its last rank has ended and
    /// the nodes under this one have finished.
    fn finish(&mut self) -> NodeReport;
    /// Drops the connections to all but [`Nid::SERVICE`], with whatever is under way on them.
    fn forget_peers(&mut self);
    /// Returns the node, which has no ranks, to its state after boot, and measures it; or says why it cannot.
    fn reclaim(&mut self) -> Result<NodeInfo, String>;
    /// Writes a line on the node's console.
    fn log(&mut self, line: &str);
}

/// Something that has happened.
#[derive(Debug)]
pub enum Event {
    /// A control message has arrived.
    Message {
        /// Its sender.
        from: Nid,
        /// The message.
        message: Message,
    },
    /// A local rank has no process left.
    RankEnded(RankEnd),
    /// A node has stopped answering.
    Lost(Nid),
    /// Nothing has, but time has passed.
    Tick,
}
