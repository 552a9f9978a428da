//! Choosing and numbering a node's cores, and placing them and its memory in NUMA nodes.

use crate::acpi::Affinity;
use crate::apic::MAX_SHORT_ID;
use crate::cpuid::Sharing;
use alloc::vec::Vec;
use qk_abi::boot::MAX_CORES;
use qk_abi::pct::Extent;
use qk_abi::topology::{Domain, LOCAL_DISTANCE, MAX_DOMAINS, Place, REMOTE_DISTANCE, Topology};

/// A node's hardware threads, as the firmware and the processor describe them.
pub struct Threads<'a> {
    /// The APIC id of the one that booted.
    pub first: u32,
    /// What their ids mean.
    pub sharing: Sharing,
    /// Their proximity domains.
    pub affinity: &'a Affinity,
}

impl Threads<'_> {
    /// The firmware's number for the domain of a thread. One that it omits is with a neighbour that it lists.
    fn domain(&self, id: u32) -> u32 {
        self.affinity.threads.iter().min_by_key(|(listed, _)| listed ^ id).map_or(0, |&(_, domain)| domain)
    }

    /// The APIC ids of the node's cores, in the order of their numbers: the booting one first, and those that share a
    /// domain, package, cache or physical core together. It takes one thread of each physical core unless `smt`, and
    /// none beyond `max_id`.
    pub fn choose(&self, listed: &[u32], smt: bool, max_id: u32) -> Vec<u32> {
        let mut ids = Vec::from_iter(listed.iter().copied().filter(|&id| id <= max_id && id != self.first));
        ids.push(self.first);
        let (home, Sharing { core, cache, package }) = (self.domain(self.first), self.sharing);
        ids.sort_by_cached_key(|&id| {
            let (domain, is_apart) =
                (self.domain(id), [package, cache, core, 0].map(|bits| (id ^ self.first) >> bits != 0));
            (domain != home, domain, is_apart, id)
        });
        if !smt {
            ids.dedup_by_key(|id| *id >> core);
        }
        // Too many are thinned out evenly, so that every domain keeps its part.
        let count = ids.len().min(MAX_CORES as usize);
        (0..count).map(|index| ids[index * ids.len() / count]).collect()
    }

    /// The layout of the cores `ids` and of `ram`. Domains are numbered in the order of their cores, and those that have
    /// only memory come last.
    pub fn topology(&self, ids: &[u32], ram: &[Extent]) -> Topology {
        let parts =
            |&(range, domain): &(Extent, u32)| ram.iter().filter_map(move |ram| Some((ram.overlap(range)?, domain)));
        let memory = Vec::from_iter(self.affinity.memory.iter().flat_map(parts));
        let mut known = Vec::new();
        let of_cores = Vec::from_iter(ids.iter().map(|&id| number(&mut known, self.domain(id))));
        let of_memory = Vec::from_iter(memory.iter().map(|&(_, domain)| number(&mut known, domain)));
        let is_numa = (2..=MAX_DOMAINS as usize).contains(&known.len()) && !memory.is_empty();

        let [mut packages, mut caches, mut cores] = [const { Vec::new() }; 3];
        let place = |(&id, domain): (&u32, u8)| Place {
            domain: if is_numa { domain } else { 0 },
            package: number(&mut packages, (id >> self.sharing.package, 0)),
            // A cache that is split between domains is shown as one in each.
            cache: number(&mut caches, (id >> self.sharing.cache, domain)),
            core: number(&mut cores, (id >> self.sharing.core, 0)),
            takes_interrupts: id <= MAX_SHORT_ID,
        };
        let domain = |(index, &from): (usize, &u32)| Domain {
            memory: memory
                .iter()
                .zip(&of_memory)
                .filter(|(_, of)| usize::from(**of) == index)
                .map(|(part, _)| part.0)
                .collect(),
            distances: known.iter().map(|&to| self.distance(from, to)).collect(),
        };
        Topology {
            places: ids.iter().zip(of_cores).map(place).collect(),
            domains: if is_numa { known.iter().enumerate().map(domain).collect() } else { Vec::new() },
        }
    }

    fn distance(&self, from: u32, to: u32) -> u8 {
        let listed = self.affinity.distances.get(from as usize).and_then(|row| row.get(to as usize)).copied();
        // Some firmware calls every domain local.
        if from == to { LOCAL_DISTANCE } else { listed.filter(|&far| far > LOCAL_DISTANCE).unwrap_or(REMOTE_DISTANCE) }
    }
}

/// The place of `key` among those `known`, to which it is added if it is new.
fn number<T: PartialEq>(known: &mut Vec<T>, key: T) -> u8 {
    let index = known.iter().position(|other| *other == key).unwrap_or(known.len());
    known.extend((index == known.len()).then_some(key));
    index.try_into().unwrap_or(u8::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::extent;
    use alloc::vec;

    /// Two packages of two cores with two threads, listed as firmware does, with each core's first thread first.
    const LISTED: [u32; 8] = [0, 256, 2, 258, 1, 257, 3, 259];
    const SHARING: Sharing = Sharing { core: 1, cache: 8, package: 8 };

    fn affinity() -> Affinity {
        Affinity {
            threads: LISTED[..7].iter().map(|&id| (id, if id < 256 { 2 } else { 0 })).collect(),
            memory: vec![(extent(0, 100), 2), (extent(100, 100), 0), (extent(200, 50), 1), (extent(900, 100), 3)],
            distances: vec![vec![10, 31, 21], vec![31, 10, 10], vec![21, 17, 10]],
        }
    }

    #[test]
    fn cores_that_share_something_are_neighbours_and_the_booting_one_is_first() {
        let threads = Threads { first: 3, sharing: SHARING, affinity: &affinity() };
        assert_eq!(threads.choose(&LISTED, true, u32::MAX), [3, 2, 0, 1, 256, 257, 258, 259]);
        assert_eq!(threads.choose(&LISTED, false, u32::MAX), [3, 0, 256, 258]);
        assert_eq!(threads.choose(&LISTED, false, MAX_SHORT_ID), [3, 0]);
        assert_eq!(threads.choose(&[], false, u32::MAX), [3]);
    }

    #[test]
    fn too_many_cores_are_thinned_out_in_every_package() {
        let threads = Threads { first: 0, sharing: SHARING, affinity: &Affinity::default() };
        let ids = threads.choose(&Vec::from_iter(0..512), true, u32::MAX);
        assert_eq!((ids.len(), ids[0], ids.iter().filter(|&&id| id < 256).count()), (255, 0, 128));
    }

    #[test]
    fn domains_are_numbered_by_their_cores_and_hold_only_real_memory() {
        let threads = Threads { first: 0, sharing: SHARING, affinity: &affinity() };
        let topology = threads.topology(&[0, 1, 2, 259], &[extent(10, 40), extent(60, 190)]);
        let places = topology.places.iter().map(|at| (at.domain, at.package, at.core, at.takes_interrupts));
        assert_eq!(Vec::from_iter(places), [(0, 0, 0, true), (0, 0, 0, true), (0, 0, 1, true), (1, 1, 2, false)]);
        let expected = [
            Domain { memory: vec![extent(10, 40), extent(60, 40)], distances: vec![10, 21, 17] },
            Domain { memory: vec![extent(100, 100)], distances: vec![21, 10, 31] },
            Domain { memory: vec![extent(200, 50)], distances: vec![20, 31, 10] },
        ];
        assert_eq!(topology.domains, expected);
        assert_eq!(threads.topology(&[0, 1], &[extent(10, 40)]).domains, []);
    }
}
