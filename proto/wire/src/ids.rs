//! Names for nodes, ranks, cores and jobs.

use alloc::{format, string::String};
use core::fmt;
use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A node's address in its machine. Compute nodes count from 0.
    Nid(u32)
}
id! {
    /// A process's place in its job, as in `MPI_COMM_WORLD`.
    Rank(u32)
}
id! {
    /// One of the cores that a node has, counted from 0 in the order in which ranks get them.
    Core(u32)
}
id! {
    /// Tells a job from the others of its machine.
    JobId(u32)
}

impl Nid {
    /// Whoever booted the nodes: a standing machine, or else yod and the iod that it runs.
    pub const SERVICE: Nid = Nid(0x00ff_fff0);

    /// The node's host name, as on the Cray XT.
    pub fn hostname(self) -> String {
        format!("nid{:05}", self.0)
    }
}

/// Consecutive cores of a node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cores {
    /// The lowest.
    pub first: Core,
    /// How many.
    pub count: u32,
}

impl Cores {
    /// Each core, lowest first.
    pub fn iter(self) -> impl Iterator<Item = Core> + Clone {
        (self.first.0..self.first.0.saturating_add(self.count)).map(Core)
    }

    /// Whether `core` is one of them.
    pub fn contains(self, core: Core) -> bool {
        core.0.checked_sub(self.first.0).is_some_and(|index| index < self.count)
    }
}
