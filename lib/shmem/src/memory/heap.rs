//! The symmetric heap's blocks. Every PE makes the same calls, and so comes to the same offsets with no talk.
//!
//! The records are in private memory, where a stray put cannot damage them. The allocator knows only the part of the
//! heap that has memory on every PE, and that part grows when a block does not fit.

use super::pages::LARGE_PAGE;
use super::{CONTROL_BYTES, HEAP_ALIGNMENT, Place};
use crate::fault::fatal;
use crate::locked;
use crate::world::World;
use range_alloc::RangeAllocator;
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

/// No two blocks share a cache line.
const GRAIN: usize = 64;

/// What a heap has beyond the size that the user chose, to make up for the rounding of blocks.
pub const SLACK: usize = 64 << 10;

/// Offsets from the start of the heap.
pub struct Blocks {
    ranges: RangeAllocator<usize>,
    /// Each block's start and end.
    live: BTreeMap<usize, usize>,
    /// How far the heap may grow.
    limit: usize,
}

/// Gives every PE's heap memory between these offsets, and says whether it could.
type Grow<'a> = &'a mut dyn FnMut(Range<usize>) -> bool;

impl Blocks {
    /// A heap that may hold `bytes`. A block of the library's part keeps the allocator's range from being empty.
    pub fn new(bytes: usize) -> Self {
        let mut ranges = RangeAllocator::new(0..CONTROL_BYTES);
        _ = ranges.allocate_range(CONTROL_BYTES);
        Self { ranges, live: BTreeMap::new(), limit: CONTROL_BYTES + bytes / GRAIN * GRAIN }
    }

    fn end(&self) -> usize {
        self.ranges.initial_range().end
    }

    /// The end of the last block that starts before `offset`.
    fn end_before(&self, offset: usize) -> usize {
        self.live.range(..offset).next_back().map_or(CONTROL_BYTES, |(_, &end)| end)
    }

    /// Makes the heap reach `end`.
    fn reach(&mut self, end: usize, grow: Grow) -> Option<()> {
        if end > self.end() {
            let end = (end <= self.limit).then(|| end.next_multiple_of(LARGE_PAGE).min(self.limit))?;
            grow(self.end()..end).then(|| self.ranges.grow_to(end))?;
        }
        Some(())
    }

    fn rounded(&self, size: usize) -> Option<usize> {
        (size <= self.limit).then(|| size.next_multiple_of(GRAIN))
    }

    fn allocate(&mut self, size: usize, alignment: usize, grow: Grow) -> Option<usize> {
        let (len, alignment) = (self.rounded(size)?, alignment.max(GRAIN));
        let block = self.ranges.allocate_range_aligned(len, alignment).ok().or_else(|| {
            self.reach(self.end_before(usize::MAX).next_multiple_of(alignment) + len, grow)?;
            self.ranges.allocate_range_aligned(len, alignment).ok()
        })?;
        self.live.insert(block.start, block.end);
        Some(block.start)
    }

    fn free(&mut self, start: usize) {
        if let Some(end) = self.live.remove(&start) {
            self.ranges.free_range(start..end);
        }
    }

    /// The block's new start. The new block may overlap the old one, which stays if there is no room.
    fn resize(&mut self, block: Range<usize>, size: usize, grow: Grow) -> Option<usize> {
        let len = self.rounded(size)?;
        if len <= block.len() {
            if len < block.len() {
                self.live.insert(block.start, block.start + len);
                self.ranges.free_range(block.start + len..block.end);
            }
            return Some(block.start);
        }
        let end = self.end_before(block.start) + len;
        let fits_among_neighbours = match self.live.range(block.end..).next() {
            Some((&next, _)) => end <= next,
            None => self.reach(end, grow).is_some(),
        };
        if fits_among_neighbours {
            self.free(block.start);
            self.allocate(size, GRAIN, grow)
        } else {
            self.allocate(size, GRAIN, grow).inspect(|_| self.free(block.start))
        }
    }

    /// Frees every block.
    pub fn clear(&mut self) {
        std::mem::take(&mut self.live).into_iter().for_each(|(start, end)| self.ranges.free_range(start..end));
    }
}

impl World {
    /// A block on every PE, or null on every PE.
    pub fn allocate(&self, size: usize, alignment: usize) -> *mut u8 {
        if size == 0 {
            return null_mut();
        }
        self.meet("allocate a symmetric block", [size, alignment]);
        if !alignment.is_power_of_two() || alignment > HEAP_ALIGNMENT {
            return null_mut();
        }
        let start = locked(&self.blocks).allocate(size, alignment, &mut |offsets| self.grow(offsets));
        start.map_or(null_mut(), |start| self.memory.own(Place::control(start)))
    }

    /// As [`Self::allocate`], and all zeros.
    pub fn allocate_zeroed(&self, size: usize) -> *mut u8 {
        let block = self.allocate(size, 1);
        if !block.is_null() {
            // SAFETY: it is the new block.
            unsafe { block.write_bytes(0, size) };
            self.everyone().sync(self);
        }
        block
    }

    pub fn free(&self, block: *mut u8) {
        if !block.is_null() {
            let start = self.block_at(block).start;
            self.meet("free a symmetric block", [0, start]);
            locked(&self.blocks).free(start);
        }
    }

    pub fn resize(&self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.allocate(size, 1);
        } else if size == 0 {
            self.free(block);
            return null_mut();
        }
        let old = self.block_at(block);
        self.meet("resize a symmetric block", [size, old.start]);
        let start = locked(&self.blocks).resize(old.clone(), size, &mut |offsets| self.grow(offsets));
        let Some(moved) = start.map(|start| self.memory.own(Place::control(start))) else { return null_mut() };
        // SAFETY: both are in the heap, and no PE uses either until all have moved theirs.
        unsafe { moved.copy_from(block, old.len().min(size)) };
        self.everyone().sync(self);
        moved
    }

    fn block_at(&self, block: *mut u8) -> Range<usize> {
        let start = (block as usize).wrapping_sub(self.memory.heap);
        match locked(&self.blocks).live.get(&start) {
            Some(&end) => start..end,
            None => {
                fatal!("address {block:p} is not a symmetric block: it is not from shmem_malloc, or has been freed")
            }
        }
    }

    /// A barrier that also checks that every PE has the same `arguments`. Their heaps would drift apart otherwise.
    fn meet(&self, purpose: &str, arguments: [usize; 2]) {
        self.quiet();
        let [first, second] = arguments.map(|argument| argument as u64);
        let mine = [first, !first, second, !second];
        if self.everyone().least(self, mine) != mine {
            fatal!("the PEs must all {purpose} together and with the same arguments, but they differ");
        }
    }

    fn grow(&self, offsets: Range<usize>) -> bool {
        let is_backed = self.memory.back(offsets.start..offsets.end.next_multiple_of(LARGE_PAGE));
        let is_everywhere = self.everyone().least(self, [is_backed.into()]) == [1];
        if is_everywhere {
            self.memory.usable.store(offsets.end - CONTROL_BYTES, Relaxed);
        }
        is_everywhere
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn the_heap_grows_to_its_limit_and_a_refusal_changes_nothing() {
        let (blocks, grow) = (&mut Blocks::new(5 * MIB), &mut |_| true);
        assert_eq!(blocks.allocate(MIB, 1, &mut |_| false), None);
        assert_eq!(blocks.allocate(1, 1, grow), Some(CONTROL_BYTES));
        assert_eq!(blocks.allocate(usize::MAX, 1, grow), None);
        assert_eq!(blocks.allocate(5 * MIB, 1, grow), None);
        assert_eq!(blocks.allocate(3 * MIB, 4 * MIB, grow), Some(4 * MIB));
        blocks.clear();
        assert_eq!(blocks.allocate(5 * MIB, 1, &mut |_| false), Some(CONTROL_BYTES));
    }

    #[test]
    fn a_block_can_grow_to_fill_the_heap() {
        let (blocks, grow) = (&mut Blocks::new(8 * MIB), &mut |_| true);
        let [first, second] = [MIB, 5 * MIB].map(|size| blocks.allocate(size, 1, grow).unwrap());
        assert_eq!(blocks.resize(second..second + 5 * MIB, 8 * MIB, grow), None);
        blocks.free(first);
        assert_eq!(blocks.resize(second..second + 5 * MIB, 8 * MIB, grow), Some(first));
        assert_eq!(blocks.resize(first..first + 8 * MIB, 1, grow), Some(first));
        assert_eq!(blocks.allocate(8 * MIB - GRAIN, 1, grow), Some(first + GRAIN));
    }
}
