//! The Process Control Thread: a node's policy. It takes a job, passes it down the tree, starts the local ranks,
//! passes signals on, and reports how each rank ended.
//!
//! It has no I/O and no clock. It is told of [`Event`]s and acts through a [`Kernel`], so the same code runs on QK,
//! on Linux and in simulation.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod grants;
mod node;
mod tenancy;
pub mod tree;

pub use node::Pct;

use alloc::string::String;
use wire::control::{Message, NodeInfo};
use wire::ending::{NodeReport, RankEnd};
use wire::job::Job;
use wire::{Nid, NodeRanks};

/// The mechanism under the PCT. A node runs one job at a time.
pub trait Kernel {
    /// Sends a control message, reliably and in order.
    fn send(&mut self, to: Nid, message: &Message);
    /// Starts the node's ranks, each of which later gives one [`Event::RankEnded`]; or starts none and says why.
    fn start(&mut self, job: &Job, ranks: NodeRanks) -> Result<(), String>;
    /// Sends a signal to every rank that has not ended.
    fn signal(&mut self, signal: u8);
    /// Takes back all that the job had. Called once after each successful `start`, when its last rank has ended.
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
}
