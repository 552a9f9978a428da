//! How a node's cores and memory lie. A NUMA node is called a domain here, to tell it from a node of the machine.

use crate::pct::{Extent, Phys};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use wire::Core;

/// The most domains that a node is shown to have, so that a set of them fits a word.
pub const MAX_DOMAINS: u32 = 64;

/// ACPI's distance from a domain to itself.
pub const LOCAL_DISTANCE: u8 = 10;

/// The distance to another, if the firmware gives none.
pub const REMOTE_DISTANCE: u8 = 20;

/// A node's layout. Cores that share a domain have consecutive numbers, and so have those that share a physical core.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    /// Each core's. With none, the node is one package, and each core a whole physical one.
    pub places: Vec<Place>,
    /// The domains, or none if all memory is equally near.
    pub domains: Vec<Domain>,
}

/// What a core shares with others. Each kind of thing is numbered from 0, across the node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Its domain.
    pub domain: u8,
    /// Its package.
    pub package: u8,
    /// Its last level of cache.
    pub cache: u8,
    /// The physical core of which it is a hardware thread.
    pub core: u8,
    /// Whether a device can interrupt it.
    pub takes_interrupts: bool,
}

/// Memory that is equally near to any one core.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Domain {
    /// Its ranges.
    pub memory: Vec<Extent>,
    /// How far each domain's memory is from this one's cores.
    pub distances: Vec<u8>,
}

impl Topology {
    /// That of a node whose cores are all alike.
    pub const FLAT: Self = Self { places: Vec::new(), domains: Vec::new() };

    /// Where `core` is.
    pub fn place(&self, core: Core) -> Place {
        let flat = Place { domain: 0, package: 0, cache: 0, core: core.0 as u8, takes_interrupts: true };
        self.places.get(core.0 as usize).copied().unwrap_or(flat)
    }

    /// How many domains there are.
    pub fn domain_count(&self) -> u8 {
        self.domains.len().max(1) as u8
    }

    /// The domain that has `address`. What the firmware leaves out counts as the first's.
    pub fn domain_of(&self, address: Phys) -> u8 {
        let has = |domain: &Domain| domain.memory.iter().any(|range| range.contains(Extent { start: address, len: 1 }));
        self.domains.iter().position(has).unwrap_or(0) as u8
    }

    /// How far the memory of domain `to` is from the cores of `from`.
    pub fn distance(&self, from: u8, to: u8) -> u8 {
        self.domains.get(usize::from(from)).map_or(LOCAL_DISTANCE, |domain| domain.distances[usize::from(to)])
    }
}
