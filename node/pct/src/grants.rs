//! Dividing a qk node's cores and memory between a job's ranks.

use alloc::vec::Vec;
use qk_abi::layout::LARGE_PAGE;
use qk_abi::pct::{Extent, Grants, Inventory, RankGrant};
use wire::job::Resources;
use wire::{Core, Cores};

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

/// Gives each of `ranks` ranks its cores and an equal share of memory, and the job all memory that is left.
pub fn divide(node: &Inventory, ranks: u32, each: Resources) -> Result<Grants, Misfit> {
    let cores = u64::from(ranks) * u64::from(each.cores);
    if cores == 0 || cores > u64::from(node.cores) {
        return Err(Misfit::Cores { needed: cores, present: node.cores });
    }
    let free: u64 = node.memory.iter().map(|extent| extent.len).sum();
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

    let mut left = node.memory.clone();
    let system = take(&mut left, system);
    let grant = |local| RankGrant {
        cores: Cores { first: Core(local * each.cores), count: each.cores },
        memory: take(&mut left, share),
    };
    let ranks = (0..ranks).map(grant).collect();
    let system_core = Core(if cores < u64::from(node.cores) { node.cores - 1 } else { 0 });
    Ok(Grants { ranks, pool: left, system, system_core })
}

fn whole_pages(bytes: u64) -> u64 {
    bytes - bytes % LARGE_PAGE
}

/// Removes the first `bytes` from `left`, which has that many.
fn take(left: &mut Vec<Extent>, mut bytes: u64) -> Vec<Extent> {
    let mut taken = Vec::new();
    left.retain_mut(|extent| {
        let len = bytes.min(extent.len);
        if len > 0 {
            taken.push(Extent { start: extent.start, len });
        }
        extent.start.0 += len;
        extent.len -= len;
        bytes -= len;
        extent.len > 0
    });
    taken
}

#[cfg(test)]
mod tests {
    use super::*;
    use qk_abi::pct::Phys;

    const EACH: Resources = Resources { cores: 1, heap: None, stack: 16 * MIB, image: 0, small_pages: false };

    /// A node with a hole below 4 GiB.
    fn node() -> Inventory {
        let memory = [(12, 3058), (4096, 1024)].map(|(at, len)| Extent { start: Phys(at * MIB), len: len * MIB });
        Inventory { nid: wire::Nid(0), cores: 4, memory: memory.into() }
    }

    fn total(extents: &[Extent]) -> u64 {
        extents.iter().map(|extent| extent.len).sum()
    }

    #[test]
    fn every_large_page_is_granted_once_and_shares_are_equal() {
        for ranks in 1..=4 {
            let grants = divide(&node(), ranks, EACH).unwrap();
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
