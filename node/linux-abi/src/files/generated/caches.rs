//! A core's `cache` directory in `/sys`. Without it hwloc asks each core that it can bind to, which for a rank is only
//! its own, and concludes that the others have no caches.

use super::topology::{Shared, as_list, as_mask, line};
use super::{Listing, fixed, listing, text};
use crate::files::node::Node;
use crate::{Task, errno::Errno};
use alloc::{format, vec::Vec};
use raw_cpuid::{CacheParameter, CacheType, CpuId};

/// The most caches that a core is shown to have. A key is a core's number times this, plus a cache's index.
const MAX_CACHES: u32 = 8;

/// Caches of this level and beyond are taken to be shared as the last is, and nearer ones to be one physical core's.
const SHARED_LEVEL: u8 = 3;

#[derive(Clone, Copy)]
struct Cache {
    level: u8,
    /// The text of its `type`.
    kind: &'static str,
    kilobytes: usize,
    line: usize,
}

const DATA: &str = "Data\n";
const INSTRUCTION: &str = "Instruction\n";
const UNIFIED: &str = "Unified\n";

impl From<CacheParameter> for Cache {
    fn from(cache: CacheParameter) -> Self {
        let kind = match cache.cache_type() {
            CacheType::Data => DATA,
            CacheType::Instruction => INSTRUCTION,
            _ => UNIFIED,
        };
        let line = cache.coherency_line_size();
        let bytes = line * cache.physical_line_partitions() * cache.associativity() * cache.sets();
        Self { level: cache.level(), kind, kilobytes: bytes >> 10, line }
    }
}

/// What AMD's processors report if they lack the leaf of cache parameters, as emulated ones do.
fn older_caches() -> Option<[Cache; 4]> {
    /// The unit of the third level's size, in kilobytes.
    const L3_UNIT: usize = 512;
    let (near, far) = (CpuId::new().get_l1_cache_and_tlb_info()?, CpuId::new().get_l2_l3_cache_and_tlb_info()?);
    let cache = |level, kind, kilobytes, line: u8| Cache { level, kind, kilobytes, line: line.into() };
    Some([
        cache(1, DATA, near.dcache_size().into(), near.dcache_line_size()),
        cache(1, INSTRUCTION, near.icache_size().into(), near.icache_line_size()),
        cache(2, UNIFIED, far.l2cache_size().into(), far.l2cache_line_size()),
        cache(3, UNIFIED, usize::from(far.l3cache_size()) * L3_UNIT, far.l3cache_line_size()),
    ])
}

/// Asked once, because `CPUID` is slow in a virtual machine. It outlasts the job, so it takes nothing from the heap.
fn caches() -> impl Iterator<Item = Cache> {
    static CACHES: spin::Once<[Option<Cache>; MAX_CACHES as usize]> = spin::Once::new();
    let find = || {
        let parameters = CpuId::new().get_cache_parameters().into_iter().flatten();
        let mut caches = Vec::from_iter(parameters.take(MAX_CACHES as usize).map(Cache::from));
        if caches.is_empty() {
            caches.extend(older_caches().into_iter().flatten().filter(|cache| cache.kilobytes > 0));
        }
        core::array::from_fn(|index| caches.get(index).copied())
    };
    CACHES.call_once(find).iter().flatten().copied()
}

fn cache(key: u32) -> Cache {
    caches().nth((key % MAX_CACHES) as usize).expect("keys are made only for the caches that there are")
}

/// The `cache` directory of `core`.
pub fn of_core(_: &Task, core: u32) -> Result<Listing, Errno> {
    let entry = |index| (format!("index{index}").into(), Node::Directory(describe, core * MAX_CACHES + index));
    Ok((0..caches().count() as u32).map(entry).collect())
}

fn describe(task: &Task, key: u32) -> Result<Listing, Errno> {
    let shared = if cache(key).level >= SHARED_LEVEL { Shared::Cache } else { Shared::Core };
    let sharers = shared.with(task, key / MAX_CACHES);
    listing([
        ("level", text(|_, key| line(format!("{}", cache(key).level)), key)),
        ("type", fixed(cache(key).kind)),
        ("size", text(|_, key| line(format!("{}K", cache(key).kilobytes)), key)),
        ("coherency_line_size", text(|_, key| line(format!("{}", cache(key).line)), key)),
        ("shared_cpu_map", text(as_mask, sharers)),
        ("shared_cpu_list", text(as_list, sharers)),
    ])
}
