//! The calls that only the PCT may make.

use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use wire::{Core, Cores};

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
    /// Its share of memory.
    pub memory: Vec<Extent>,
}
