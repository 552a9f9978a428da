//! The calls that only the PCT may make.

use crate::topology::Topology;
use alloc::{borrow::Cow, vec::Vec};
use serde::{Deserialize, Serialize};
use wire::ending::RankEnd;
use wire::job::Job;
use wire::{Core, Cores, Nid};

/// A physical address.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Phys(pub u64);

/// Consecutive bytes of physical memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// The first.
    pub start: Phys,
    /// How many.
    pub len: u64,
}

impl Extent {
    /// The address after the last byte.
    pub fn end(self) -> Phys {
        Phys(self.start.0.saturating_add(self.len))
    }

    /// Whether all of `other` lies inside.
    pub fn contains(self, other: Extent) -> bool {
        self.start <= other.start && other.end() <= self.end()
    }

    /// What it has in common with `other`, if anything.
    pub fn overlap(self, other: Extent) -> Option<Extent> {
        let (start, end) = (self.start.max(other.start), self.end().min(other.end()));
        (start < end).then(|| Extent { start, len: end.0 - start.0 })
    }
}

/// What the PCT gives a job. Every extent is whole large pages, and holds zeros when the job starts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grants {
    /// For each local rank.
    pub ranks: Vec<RankGrant>,
    /// For what ranks share: text, `/dev/shm` and the scratch directory.
    pub pool: Vec<Extent>,
    /// For page tables and kernel stacks. No rank ever maps it.
    pub system: Vec<Extent>,
    /// The core that runs the PCT and takes the device interrupts.
    pub system_core: Core,
}

/// What the PCT gives a rank.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankGrant {
    /// Its cores.
    pub cores: Cores,
    /// Its share of memory, the nearest first.
    pub memory: Vec<Extent>,
}

/// What the PCT has to give.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    /// The node.
    pub nid: Nid,
    /// Its cores.
    pub cores: u32,
    /// All memory that QK does not keep, in whole large pages.
    pub memory: Vec<Extent>,
    /// How they lie.
    pub topology: Topology,
}

/// Something that the PCT must deal with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice<'a> {
    /// A control message has arrived.
    Message {
        /// Its sender.
        from: Nid,
        /// Its encoding.
        bytes: &'a [u8],
    },
    /// A rank has no process left.
    RankEnded(RankEnd),
    /// A node has stopped answering.
    Lost(Nid),
    /// The deadline has passed.
    Tick,
}

/// A call from the PCT. It passes the address and length of the encoded request, and those of a buffer for the
/// encoded answer, whose length it gets back. QK panics on a malformed call, since a node is nothing without its PCT.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "one lives at a time, only to be encoded or acted on")]
pub enum Request<'a> {
    /// Answers with the [`Inventory`].
    Inventory,
    /// Waits, at most until the clock shows this, and answers with the next [`Notice`].
    Wait(Option<u64>),
    /// Answers with the clock, in nanoseconds.
    Now,
    /// Answers with an `Option<bool>`: whether a packet has come from this node since the last call, if it has a
    /// connection. If none has, the link asks for one.
    Hears(Nid),
    /// Drops the connection to this node.
    Forget(Nid),
    /// Sends a control message.
    Send {
        /// The receiver.
        to: Nid,
        /// Its encoding.
        bytes: &'a [u8],
    },
    /// Scrubs the grants and starts every local rank. Answers with a `Result<(), String>`.
    Start {
        /// The job.
        job: Cow<'a, Job>,
        /// What it gets.
        grants: Grants,
    },
    /// Sends a signal to every local rank.
    Signal(u8),
    /// Takes back the grants of a job whose ranks have all ended. Answers with a `NodeReport`.
    Revoke,
    /// Drops the connections to all but the service side.
    ForgetPeers,
    /// Drops all that is left of a revoked job, unread notices too. Answers with a `Result<u64, String>`: the bytes of
    /// memory that are free, those of QK's heap among them.
    Reclaim,
    /// Scrubs one large page that the last job used, ahead of the next. Answers with the [`Scrubbing`].
    Scrub,
    /// Writes a line on the console.
    Log(&'a str),
    /// The PCT has failed, for this reason.
    Panic(&'a str),
}

/// How things stand after a [`Request::Scrub`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scrubbing {
    /// No more can be scrubbed.
    Done,
    /// There may be more.
    Unfinished,
    /// There may be more, and a notice is waiting.
    Interrupted,
}

/// The memory that the PCT has beside its program: [`STACK`] bytes of stack, then its heap. It starts with the heap's
/// address and length as its two arguments.
pub const MEMORY: u64 = 5 * wire::MAX_MESSAGE as u64;

/// The size of the PCT's stack.
pub const STACK: u64 = 64 << 10;

/// The longest request or answer: a message, and the grants or the few bytes around it.
pub const MAX_CALL: usize = wire::MAX_MESSAGE + (16 << 10);
