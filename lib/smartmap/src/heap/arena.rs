//! The blocks and pages of one rank's shared heap.
//!
//! All bookkeeping is in private memory. So a free page can be given back whole, a peer's stray write cannot damage
//! the allocator, and the child of a `fork` needs only the contents of live blocks.

use super::{LARGE_PAGE, PAGE};
use crate::node::advise;
use crate::span::Span;
use range_alloc::RangeAllocator;
use std::collections::BTreeMap;
use std::ops::Range;

const CACHE_LINE: usize = 64;

/// One in this many of the arena's pages may stay backed while no block uses them.
const IDLE_SHARE: usize = 4;

/// Which pages the kernel gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pages {
    /// None has been asked for.
    Untried,
    /// It has given large ones.
    Large,
    /// It has not yet had a large one to spare.
    Scarce,
    /// Large ones are not wanted, or not possible.
    Small,
}

/// A large page's worth of the arena.
#[derive(Clone, Copy, Default)]
struct Frame {
    /// The live blocks that overlap it.
    blocks: u16,
    /// Whether it has been handed out since it was last a hole, which reads as zeros.
    used: bool,
}

/// A heap in a shared file.
pub struct Arena {
    start: usize,
    /// Offsets from `start`.
    ranges: RangeAllocator<usize>,
    /// Each live block's offset and capacity.
    blocks: BTreeMap<usize, usize>,
    /// As far as any block has reached.
    frames: Vec<Frame>,
    /// How many frames are used, but by no live block.
    idle: usize,
    pages: Pages,
    /// Whether this is the private copy in the child of a `fork`, which only ever shrinks.
    retired: bool,
}

impl Arena {
    /// An arena in `memory`: whole large pages of a shared mapping, all holes.
    pub fn new(memory: Span, pages: Pages) -> Self {
        _ = advise(memory, if pages == Pages::Small { libc::MADV_NOHUGEPAGE } else { libc::MADV_HUGEPAGE });
        let (start, ranges) = (memory.start as usize, RangeAllocator::new(0..memory.len));
        Self { start, ranges, blocks: BTreeMap::new(), frames: Vec::new(), idle: 0, pages, retired: false }
    }

    /// Which pages it gets.
    pub fn pages(&self) -> Pages {
        self.pages
    }

    /// A block, and the part of it outside which there are only zeros.
    pub fn allocate(&mut self, size: usize, alignment: usize) -> Option<(*mut u8, Span)> {
        if self.retired {
            return None;
        }
        // In large pages, arrays that lie a power of two apart would fight over the same cache sets.
        let len = size.next_multiple_of(CACHE_LINE);
        let len = if len.is_multiple_of(2 * PAGE) { len + PAGE } else { len };
        let block = self.ranges.allocate_range_aligned(len, alignment.max(CACHE_LINE)).ok()?;
        self.blocks.insert(block.start, len);

        let frames = frames_of(&block);
        if self.frames.len() < frames.end {
            _ = advise(self.span(self.frames.len() * LARGE_PAGE..frames.end * LARGE_PAGE), libc::MADV_DODUMP);
            self.frames.resize(frames.end, Frame::default());
        }
        let mut used_end = block.start;
        for index in frames {
            let Frame { blocks, used } = self.frames[index];
            if used {
                self.idle -= usize::from(blocks == 0);
                used_end = block.end.min((index + 1) * LARGE_PAGE);
            } else {
                self.back(index);
            }
            self.frames[index] = Frame { blocks: blocks + 1, used: true };
        }
        let used = self.span(block.start..used_end);
        Some((used.start, used))
    }

    /// Makes a hole a large page. The kernel does that for any user, whatever its policy for shared memory, but only
    /// where there is already a small one.
    fn back(&mut self, index: usize) {
        if self.pages == Pages::Small {
            return;
        }
        let frame = self.frame(index);
        // SAFETY: no block overlaps the frame yet.
        unsafe { frame.start.write_volatile(0) };
        let collapse = || advise(frame, libc::MADV_COLLAPSE);
        self.pages = match collapse().or_else(|error| if error == libc::EAGAIN { collapse() } else { Err(error) }) {
            Ok(()) => Pages::Large,
            Err(_) if self.pages == Pages::Large => Pages::Large,
            Err(libc::EAGAIN | libc::ENOMEM | libc::EBUSY) => Pages::Scarce,
            Err(_) => Pages::Small,
        };
    }

    /// The capacity of `block`, if it is live.
    pub fn capacity(&self, block: *mut u8) -> Option<usize> {
        self.blocks.get(&(block as usize - self.start)).copied()
    }

    /// Frees `block`, if it is live. Pages are given back only if they are all `still_ours`, and not the program's.
    pub fn release(&mut self, block: *mut u8, still_ours: bool) -> Option<()> {
        let offset = block as usize - self.start;
        let block = offset..offset + self.blocks.remove(&offset)?;
        for frame in &mut self.frames[frames_of(&block)] {
            frame.blocks -= 1;
            self.idle += usize::from(frame.blocks == 0);
        }
        self.ranges.free_range(block);
        if still_ours {
            self.trim();
        }
        Some(())
    }

    /// Gives back idle frames beyond those worth keeping, the highest first.
    fn trim(&mut self) {
        let (keep, advice) = match self.retired {
            false => (self.ranges.initial_range().end / LARGE_PAGE / IDLE_SHARE, libc::MADV_REMOVE),
            true => (0, libc::MADV_DONTNEED),
        };
        for index in (0..self.frames.len()).rev() {
            if self.idle <= keep {
                break;
            }
            if matches!(self.frames[index], Frame { blocks: 0, used: true })
                && advise(self.frame(index), advice).is_ok()
            {
                self.frames[index].used = false;
                self.idle -= 1;
            }
        }
    }

    /// The memory that blocks have ever reached, unless the arena is no longer shared.
    pub fn shared_extent(&self) -> Option<Span> {
        (!self.retired).then(|| self.span(0..self.frames.len() * LARGE_PAGE))
    }

    /// The runs of live blocks.
    pub fn live(&self) -> impl Iterator<Item = Span> {
        self.ranges.allocated_ranges().map(|offsets| self.span(offsets))
    }

    /// Hands out no more blocks, now that the memory is a private copy.
    pub fn retire(&mut self) {
        self.retired = true;
    }

    fn span(&self, offsets: Range<usize>) -> Span {
        Span::new((self.start + offsets.start) as *mut u8, offsets.len())
    }

    fn frame(&self, index: usize) -> Span {
        self.span(index * LARGE_PAGE..(index + 1) * LARGE_PAGE)
    }
}

fn frames_of(block: &Range<usize>) -> Range<usize> {
    block.start / LARGE_PAGE..block.end.div_ceil(LARGE_PAGE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arena(frames: usize) -> Arena {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: it replaces no mapping.
        let room = unsafe { libc::mmap(std::ptr::null_mut(), (frames + 1) * LARGE_PAGE, access, flags, -1, 0) };
        assert_ne!(room, libc::MAP_FAILED);
        let start = (room as usize).next_multiple_of(LARGE_PAGE);
        Arena::new(Span::new(start as *mut u8, frames * LARGE_PAGE), Pages::Small)
    }

    fn bytes<'a>(block: *mut u8, len: usize) -> &'a mut [u8] {
        // SAFETY: the tests pass live blocks, of arenas that are never unmapped.
        unsafe { std::slice::from_raw_parts_mut(block, len) }
    }

    #[test]
    fn blocks_keep_their_contents_and_are_zero_beyond_their_used_part() {
        let (mut arena, mut live, mut seed) = (arena(8), Vec::<(*mut u8, usize, u8)>::new(), 1_usize);
        for turn in 0..200 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (size, alignment) = (1 + (seed >> 20) % (3 << 20), 1 << ((seed >> 50) % 20));
            if let Some((block, used)) = arena.allocate(size, alignment) {
                assert!((block as usize).is_multiple_of(alignment) && arena.capacity(block) >= Some(size));
                assert!(bytes(block, size).iter().skip(used.len).step_by(509).all(|&byte| byte == 0));
                bytes(block, size).fill(turn + 1);
                live.push((block, size, turn + 1));
                continue;
            }
            for (block, size, mark) in live.drain((seed >> 40) % live.len()..) {
                assert!(bytes(block, size).iter().step_by(509).all(|&byte| byte == mark));
                assert_eq!(arena.release(block, true), Some(()));
            }
        }
    }

    #[test]
    fn idle_memory_goes_back_to_the_system() {
        let mut arena = arena(8);
        let (block, _) = arena.allocate(15 << 20, 1).unwrap();
        assert!(arena.allocate(LARGE_PAGE, 1).is_none());
        bytes(block, 15 << 20).fill(1);
        arena.release(block, true).unwrap();
        assert_eq!(arena.release(block, true), None);
        assert_eq!(arena.allocate(15 << 20, 1).unwrap().1.len, 8 / IDLE_SHARE * LARGE_PAGE);
    }
}
