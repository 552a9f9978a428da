//! Which address spaces a core's TLB may hold, and under which process-context identifiers (Intel's manual, volume 3,
//! section 4.10).
//!
//! Without PCID it holds only the one that is loaded. With it, a core that switches between a rank and the PCT, or
//! between a rank's processes, finds their entries again. One flag makes it forget them all: flushes are rare, and a
//! flush for SMARTMAP must hold whichever address space the core happens to load next.

use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*};
use qk_abi::pct::Phys;

/// With the rest, they fill a cache line.
const TAGS: usize = 5;

/// In a value for `CR3`: keep what the TLB has under this PCID.
const KEEP: u64 = 1 << 63;

/// One core's record. Any core may read it or make it stale, and only its own may [`switch`](Self::switch).
#[derive(Default)]
pub struct Tags {
    loaded: AtomicU64,
    /// The root whose entries each PCID from 1 on has, or 0 if it has to be flushed before it is used.
    held: [AtomicU64; TAGS],
    turn: AtomicUsize,
    stale: AtomicBool,
}

impl Tags {
    /// Notes that the core is to use the tables at `root`, and gives the value to write to `CR3`, if any is needed.
    pub fn switch(&self, Phys(root): Phys, has_pcid: bool) -> Option<u64> {
        // Whoever makes it stale too late for this finds `root` loaded, and alerts the core.
        let is_loaded = self.loaded.swap(root, SeqCst) == root;
        if self.stale.load(SeqCst) {
            self.stale.store(false, SeqCst);
            self.held.iter().for_each(|held| held.store(0, Relaxed));
        } else if is_loaded {
            return None;
        }
        if !has_pcid {
            return Some(root);
        }
        if let Some(index) = self.held.iter().position(|held| held.load(Relaxed) == root) {
            return Some(root | (index as u64 + 1) | KEEP);
        }
        let index = self.turn.load(Relaxed);
        self.turn.store((index + 1) % TAGS, Relaxed);
        self.held[index].store(root, SeqCst);
        Some(root | (index as u64 + 1))
    }

    /// Whether the core has the tables at `root` loaded.
    pub fn has_loaded(&self, root: Phys) -> bool {
        self.loaded.load(SeqCst) == root.0
    }

    /// Whether it may yet use entries that it has from them.
    pub fn holds(&self, root: Phys) -> bool {
        self.has_loaded(root) || self.held.iter().any(|held| held.load(SeqCst) == root.0)
    }

    /// Makes it forget every entry, at its next [`switch`](Self::switch).
    pub fn make_stale(&self) {
        self.stale.store(true, SeqCst);
    }

    /// Whether it has yet to.
    pub fn is_stale(&self) -> bool {
        self.stale.load(SeqCst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPACES: usize = 2 * TAGS;

    fn root(space: usize) -> Phys {
        Phys((space as u64 + 1) << 12)
    }

    /// The TLB is modelled as the address space, and the version of its tables, that each PCID has entries from.
    #[test]
    fn a_core_never_uses_old_entries_or_those_of_another_address_space() {
        for has_pcid in [false, true] {
            let (tags, mut random) = (Tags::default(), oorandom::Rand32::new(7));
            let (mut tlb, mut versions, mut pcid, mut kept) = ([None; TAGS + 1], [0; SPACES], 0, 0);
            for _ in 0..20_000 {
                let space = random.rand_range(0..SPACES as u32) as usize;
                if random.rand_range(0..8) == 0 {
                    versions[space] += 1;
                    tags.holds(root(space)).then(|| tags.make_stale());
                    continue;
                }
                if let Some(cr3) = tags.switch(root(space), has_pcid) {
                    assert!(cr3 & !KEEP & !0xfff == root(space).0 && (has_pcid || cr3 == root(space).0));
                    pcid = (cr3 & 0xfff) as usize;
                    if cr3 & KEEP == 0 { tlb[pcid] = None } else { kept += 1 }
                }
                assert_eq!(*tlb[pcid].get_or_insert((space, versions[space])), (space, versions[space]));
            }
            assert_eq!(kept > 1000, has_pcid);
        }
    }

    #[test]
    fn a_flush_for_smartmap_holds_though_another_address_space_is_loaded_first() {
        let tags = Tags::default();
        let keeps = |space| tags.switch(root(space), true).is_none_or(|cr3| cr3 & KEEP != 0);
        assert_eq!([0, 1, 0].map(keeps), [false, false, true]);
        tags.make_stale();
        assert_eq!([1, 0, 1].map(keeps), [false, false, true]);
    }
}
