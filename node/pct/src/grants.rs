//! Dividing a qk node's cores and memory between a job's ranks.

use crate::seating;
use alloc::{vec, vec::Vec};
use qk_abi::layout::LARGE_PAGE;
use qk_abi::pct::{Extent, Grants, Inventory, RankGrant};
use wire::Cores;
use wire::job::Resources;

const MIB: u64 = 1 << 20;

/// What a rank needs beside its stack and heap, for its libraries' data.
const RANK_OVERHEAD: u64 = 8 * MIB;

/// The pool is an eighth of the node, but up to a quarter while that is less than this: enough for the libraries of
/// a large application.
const AMPLE_POOL: u64 = 512 * MIB;

/// The smallest pool, which holds a C library and a small program.
const LEAST_POOL: u64 = 8 * MIB;

/// Why a job does not fit a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    /// Too few cores.
    #[error("its ranks need {needed} cores, and it has {present}")]
    Cores {
        /// What the job needs.
        needed: u64,
        /// What the node has.
        present: u32,
    },
    /// Too little memory.
    #[error(
        "its ranks need {} MiB of memory, and it has {} MiB free; raise -mem, or lower -heap or -stack",
        needed / MIB, free / MIB
    )]
    Memory {
        /// What the job needs, in bytes.
        needed: u64,
        /// What the node has.
        free: u64,
    },
}

/// Gives each of `ranks` ranks its cores and an equal share of memory, as near to them as can be, and the job all
/// memory that is left.
pub fn divide(node: &Inventory, ranks: u32, each: Resources) -> Result<Grants, Misfit> {
    let cores = u64::from(ranks) * u64::from(each.cores);
    if cores == 0 || cores > u64::from(node.cores) {
        return Err(Misfit::Cores { needed: cores, present: node.cores });
    }
    let free = total(&node.memory);
    // Tables for small pages take 1/512 of what they map. The rest is for processes and kernel stacks.
    let system = whole_pages(free / 128) + u64::from(ranks + 1) * LARGE_PAGE;
    let pool = (free / 8).max(AMPLE_POOL.min(free / 4)).max(LEAST_POOL);
    // A large program leaves half of the usual pool for everything else.
    let pool = pool.max(each.image.saturating_add(pool / 2));
    let equal = whole_pages(free.saturating_sub(system).saturating_sub(pool) / u64::from(ranks));
    let least = each.heap.unwrap_or(0).saturating_add(each.stack).saturating_add(RANK_OVERHEAD + LARGE_PAGE - 1);
    let share = equal.max(whole_pages(least));
    let needed = share.saturating_mul(ranks.into()).saturating_add(system + LEAST_POOL).saturating_add(each.image);
    if needed > free {
        return Err(Misfit::Memory { needed, free });
    }

    let seats = seating::ranks(node, ranks, each.cores);
    let mut left = by_domain(node);
    let mut shares = own_memory(node, &seats, share, &mut left);
    // What its own domains lack comes from the nearest others, and is used last.
    for (memory, cores) in shares.iter_mut().zip(&seats) {
        let home = node.topology.place(cores.first).domain;
        let mut nearest = Vec::from_iter((0..).zip(&mut left));
        nearest.sort_by_key(|&(domain, _)| node.topology.distance(home, domain));
        nearest.into_iter().for_each(|(_, left)| memory.extend(take(left, share - total(memory))));
    }
    let system = left.iter_mut().fold(Vec::new(), |mut taken, left| {
        taken.extend(take(left, system - total(&taken)));
        taken
    });
    let system_core = seating::system(node, &seats);
    let ranks = seats.into_iter().zip(shares).map(|(cores, memory)| RankGrant { cores, memory }).collect();
    Ok(Grants { ranks, pool: left.concat(), system, system_core })
}

/// The memory of each domain. A large page counts where it starts.
fn by_domain(node: &Inventory) -> Vec<Vec<Extent>> {
    let ranges = || node.topology.domains.iter().flat_map(|domain| &domain.memory);
    let mut memory = vec![Vec::new(); node.topology.domain_count().into()];
    for mut rest in node.memory.iter().copied() {
        while rest.len > 0 {
            let edges = ranges().flat_map(|range| [range.start, range.end()]).filter(|&edge| edge > rest.start);
            let len = edges.map(|edge| (edge.0 - rest.start.0).next_multiple_of(LARGE_PAGE)).fold(rest.len, u64::min);
            memory[usize::from(node.topology.domain_of(rest.start))].push(Extent { len, ..rest });
            (rest.start.0, rest.len) = (rest.start.0 + len, rest.len - len);
        }
    }
    memory
}

/// Takes up to `share` for each rank from the domains of its cores. One that is short is divided evenly by core.
fn own_memory(node: &Inventory, seats: &[Cores], share: u64, left: &mut [Vec<Extent>]) -> Vec<Vec<Extent>> {
    let mut shares = vec![Vec::new(); seats.len()];
    for (domain, left) in (0..).zip(left) {
        let here =
            |cores: &Cores| cores.iter().filter(|&core| node.topology.place(core).domain == domain).count() as u64;
        let (bytes, busy) = (total(left), seats.iter().map(here).sum::<u64>().max(1));
        for (memory, cores) in shares.iter_mut().zip(seats) {
            let part = (share * here(cores) / u64::from(cores.count)).min(bytes * here(cores) / busy);
            memory.extend(take(left, whole_pages(part)));
        }
    }
    shares
}

fn total(extents: &[Extent]) -> u64 {
    extents.iter().map(|extent| extent.len).sum()
}

fn whole_pages(bytes: u64) -> u64 {
    bytes - bytes % LARGE_PAGE
}

/// Removes the last `bytes` from `left`, or all that it has. So the pool starts at the same place in every job.
fn take(left: &mut Vec<Extent>, mut bytes: u64) -> Vec<Extent> {
    let mut taken = Vec::new();
    while let Some(last) = left.last_mut().filter(|_| bytes > 0) {
        let len = bytes.min(last.len);
        (last.len, bytes) = (last.len - len, bytes - len);
        taken.push(Extent { start: last.end(), len });
        left.pop_if(|last| last.len == 0);
    }
    taken
}

#[cfg(test)]
mod tests {
    use super::*;
    use qk_abi::pct::Phys;
    use qk_abi::topology::{Domain, Place, Topology};
    use wire::Core;

    const EACH: Resources = Resources { cores: 1, heap: None, stack: 16 * MIB, image: 0, small_pages: false };

    /// A node with a hole below 4 GiB.
    fn node() -> Inventory {
        let memory = [(12, 3058), (4096, 1024)].map(|(at, len)| Extent { start: Phys(at * MIB), len: len * MIB });
        Inventory { nid: wire::Nid(0), cores: 4, memory: memory.into(), topology: Topology::FLAT }
    }

    /// The same memory in two domains with six cores each, of `threads` to a physical core, and a far one with none.
    fn numa(threads: u8) -> Inventory {
        let place = |core| Place {
            domain: core / 6,
            package: core / 6,
            cache: 0,
            core: core / threads,
            takes_interrupts: core < 11,
        };
        let domain = |(at, len, distances): (u64, u64, [u8; 3])| Domain {
            memory: vec![Extent { start: Phys(at * MIB), len: len * MIB }],
            distances: distances.into(),
        };
        let domains = [(0, 2001, [10, 20, 30]), (2001, 2999, [20, 10, 30]), (5000, 120, [30, 30, 10])].map(domain);
        Inventory {
            cores: 12,
            topology: Topology { places: (0..12).map(place).collect(), domains: domains.into() },
            ..node()
        }
    }

    /// The domains of a rank's memory, in the order of its use.
    fn domains(node: &Inventory, rank: &RankGrant) -> Vec<u8> {
        let ends = rank.memory.iter().flat_map(|part| [part.start, Phys(part.end().0 - LARGE_PAGE)]);
        let mut domains = Vec::from_iter(ends.map(|page| node.topology.domain_of(page)));
        domains.dedup();
        domains
    }

    #[test]
    fn ranks_spread_over_domains_and_physical_cores_and_the_system_keeps_clear_of_them() {
        let seats = |node, ranks, cores| {
            let grants = divide(&node, ranks, Resources { cores, ..EACH }).unwrap();
            (Vec::from_iter(grants.ranks.iter().map(|rank| rank.cores.first.0)), grants.system_core.0)
        };
        assert_eq!(seats(numa(1), 2, 1), (vec![0, 6], 10));
        assert_eq!(seats(numa(1), 2, 4), (vec![0, 6], 10));
        assert_eq!(seats(numa(1), 3, 4), (vec![0, 4, 8], 0));
        assert_eq!(seats(numa(2), 5, 1), (vec![0, 2, 4, 6, 9], 10));
        assert_eq!(seats(numa(2), 6, 1), (vec![0, 2, 4, 6, 8, 10], 9));
        assert_eq!(seats(numa(2), 1, 9), (vec![0], 10));
    }

    #[test]
    fn a_rank_gets_the_memory_of_its_own_domain_and_then_the_nearest() {
        let node = numa(1);
        let of_each = |ranks, cores| {
            let grants = divide(&node, ranks, Resources { cores, ..EACH }).unwrap();
            Vec::from_iter(grants.ranks.iter().map(|rank| domains(&node, rank)))
        };
        assert_eq!(of_each(12, 1), [[[0]; 6], [[1]; 6]].concat());
        assert_eq!(of_each(2, 6), [[0], [1]]);
        assert_eq!(of_each(3, 1), [vec![0, 1], vec![0, 1], vec![1]]);
        assert_eq!(of_each(3, 4), [vec![0], vec![0, 1], vec![1]]);
    }

    #[test]
    fn every_large_page_is_granted_once_and_shares_are_equal() {
        for (layout, ranks) in
            [node(), numa(2)].iter().flat_map(|node| (1..=node.cores).map(move |ranks| (node, ranks)))
        {
            let grants = divide(layout, ranks, EACH).unwrap();
            assert!(grants.ranks.iter().all(|rank| total(&rank.memory) == total(&grants.ranks[0].memory)));
            let shares = grants.ranks.iter().flat_map(|rank| &rank.memory);
            let mut all: Vec<Extent> = shares.chain(&grants.pool).chain(&grants.system).copied().collect();
            all.sort_by_key(|extent| extent.start);
            assert!(all.windows(2).all(|pair| pair[0].end() <= pair[1].start));
            assert!(all.iter().all(|part| part.len % LARGE_PAGE == 0));
            assert!(all.iter().all(|&part| node().memory.iter().any(|whole| whole.contains(part))));
            assert_eq!(total(&all), total(&node().memory));
        }
    }

    #[test]
    fn the_pool_grows_to_hold_a_large_program() {
        let with_image = |image| divide(&node(), 2, Resources { image, ..EACH });
        assert!(total(&with_image(2048 * MIB).unwrap().pool) >= (2048 + 256) * MIB);
        assert!(matches!(with_image(4050 * MIB), Err(Misfit::Memory { .. })));
    }

    #[test]
    fn the_system_takes_a_spare_core() {
        assert_eq!(divide(&node(), 3, EACH).unwrap().system_core, Core(3));
        assert_eq!(divide(&node(), 2, Resources { cores: 2, ..EACH }).unwrap().system_core, Core(0));
    }

    #[test]
    fn a_large_heap_comes_out_of_the_pool_until_it_cannot() {
        let with_heap = |heap| divide(&node(), 1, Resources { heap: Some(heap), ..EACH });
        assert!(total(&with_heap(3900 * MIB).unwrap().ranks[0].memory) > 3916 * MIB);
        assert!(matches!(with_heap(4090 * MIB), Err(Misfit::Memory { .. })));
        assert!(matches!(with_heap(u64::MAX), Err(Misfit::Memory { .. })));
        assert_eq!(divide(&node(), 5, EACH), Err(Misfit::Cores { needed: 5, present: 4 }));
    }
}
