//! What is to be simulated, and the limits of that.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;
use wire::{Nid, tree};

/// In a smaller job some node has no neighbour, and does not use the relay. A larger one needs more than 16 GiB.
const NODES: RangeInclusive<u32> = 2 * tree::FAN_OUT..=300_000;
const RANKS_A_NODE: RangeInclusive<u32> = 1..=256;
const PROGRAM: RangeInclusive<u64> = 1..=1 << 30;
const DATAGRAM: RangeInclusive<usize> = 512..=65_507;
const LOSS_PERCENT: RangeInclusive<f64> = 0.0..=50.0;

/// The most nodes for which payloads are real by default.
const REAL_NODES: u32 = 1000;

/// The most for which they can be. The blocks under way take up to 1.2 MB a node.
const MOST_REAL_NODES: u32 = 10_000;

/// How the program's blocks travel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Payloads {
    /// As bytes, which every node compares with the file's. Every datagram is authenticated.
    Real,
    /// As references, which take the time and count as the memory of the bytes. No datagram is authenticated.
    ByReference,
}

/// A machine and its job.
#[derive(Debug, Clone, PartialEq)]
pub struct Setup {
    /// Nodes.
    pub nodes: u32,
    /// Ranks on each.
    pub ranks_a_node: u32,
    /// The bytes of the program.
    pub program: u64,
    /// How they travel.
    pub payloads: Payloads,
    /// The longest datagram.
    pub datagram: usize,
    /// The share of datagrams that the network loses, from 0 to 1.
    pub loss: f64,
    /// Nodes that fall silent.
    pub dead: BTreeSet<Nid>,
    /// When they do.
    pub dead_after: Duration,
    /// Decides the program's contents, the key, and which datagrams are lost.
    pub seed: u64,
}

/// Why a [`Setup`] cannot be simulated.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Misfit(String);

impl Setup {
    /// A program of 10 MB with one rank on each of `nodes`, where nothing fails.
    pub fn new(nodes: u32) -> Self {
        Self {
            nodes,
            ranks_a_node: 1,
            program: 10_000_000,
            payloads: if nodes <= REAL_NODES { Payloads::Real } else { Payloads::ByReference },
            datagram: link::frame::MAX_DATAGRAM,
            loss: 0.0,
            dead: BTreeSet::new(),
            dead_after: Duration::ZERO,
            seed: 1,
        }
    }

    /// How many ranks the job has.
    pub fn ranks(&self) -> u64 {
        u64::from(self.nodes) * u64::from(self.ranks_a_node)
    }

    pub(crate) fn check(&self) -> Result<(), Misfit> {
        within("the number of nodes", self.nodes, NODES)?;
        if self.payloads == Payloads::Real {
            within("with real payloads, the number of nodes", self.nodes, *NODES.start()..=MOST_REAL_NODES)?;
        }
        within("the number of ranks a node", self.ranks_a_node, RANKS_A_NODE)?;
        within("the program's size in bytes", self.program, PROGRAM)?;
        within("a datagram's size in bytes", self.datagram, DATAGRAM)?;
        within("the loss in percent", self.loss * 100.0, LOSS_PERCENT)?;
        self.dead.last().map_or(Ok(()), |last| within("a dead node's id", last.0, 0..=self.nodes - 1))
    }
}

fn within<T: PartialOrd + Display>(what: &str, value: T, limits: RangeInclusive<T>) -> Result<(), Misfit> {
    let misfit = || Misfit(format!("{what} must be from {} to {}, not {value}", limits.start(), limits.end()));
    limits.contains(&value).then_some(()).ok_or_else(misfit)
}
