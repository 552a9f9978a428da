//! Owned frames, and what can be mapped.

use super::Allocator;
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use core::ops::Range;
use qk_abi::layout::PAGE;
use qk_abi::pct::{Extent, Phys};
use rangemap::RangeMap;

/// Frames that mappings share: a file's contents, or a shared memory segment.
pub trait Pages: Send + Sync {
    /// The frames behind `len` bytes from `offset`, in order; both are multiples of a page. They stop after the last
    /// page that the object has, in which whatever follows its end is zero. They must stay the object's until it is
    /// dropped, because a mapping keeps the object and not the frames. It may wait.
    fn extents(&self, task: &Task, offset: u64, len: u64) -> Result<Vec<Extent>, Errno>;
}

/// Frames that stand behind some pages of a range of offsets or addresses. They go back to their allocator when they
/// are released or dropped.
pub struct Frames {
    allocator: Arc<Allocator>,
    /// What to add to an offset, wrapping, to get its physical address. So neighbours in both merge.
    shifts: RangeMap<u64, u64>,
}

impl Allocator {
    /// Zeroed frames behind the offsets below `len`, rounded up to a page.
    pub fn allocate(self: &Arc<Self>, len: u64) -> Result<Frames, Errno> {
        let mut frames = Frames::new(self.clone());
        frames.back(0..len)?;
        Ok(frames)
    }
}

impl Frames {
    /// No frames yet.
    pub fn new(allocator: Arc<Allocator>) -> Self {
        Self { allocator, shifts: RangeMap::new() }
    }

    /// Puts zeroed frames behind every page that `range` touches and that has none, large ones where they fit.
    /// `ENOMEM` if there are too few, in which case some may have been added.
    pub fn back(&mut self, range: Range<u64>) -> Result<(), Errno> {
        if range.is_empty() {
            return Ok(());
        }
        let range = range.start - range.start % PAGE..range.end.checked_next_multiple_of(PAGE).ok_or(Errno::NOMEM)?;
        if !self.allocator.make_room(range.end - range.start - self.bytes_in(range.clone())) {
            return Err(Errno::NOMEM);
        }
        let mut at = range.start;
        while let Some(gap) = self.first_gap(at..range.end) {
            let frames = self.allocator.take(gap.clone()).ok_or(Errno::NOMEM)?;
            at = gap.start + frames.len;
            self.shifts.insert(gap.start..at, frames.start.0.wrapping_sub(gap.start));
        }
        Ok(())
    }

    /// Puts `frames`, which their allocator has never handed out, behind the pages from `offset`, as they are.
    pub(crate) fn claim(&mut self, offset: u64, frames: Extent) {
        self.allocator.claim(frames);
        self.shifts.insert(offset..offset + frames.len, frames.start.0.wrapping_sub(offset));
    }

    /// Copies what `other` has in the pages `range`, which have no frames here, without zeroing the new ones first.
    pub(super) fn duplicate(&mut self, other: &Frames, range: Range<u64>) -> Result<(), Errno> {
        for (start, from) in other.pieces(range) {
            let mut done = 0;
            while done < from.len {
                let at = start + done;
                let (to, _) = self.allocator.take_stale(at..start + from.len).ok_or(Errno::NOMEM)?;
                self.allocator.platform().copy_frames(Extent { start: Phys(from.start.0 + done), ..to }, to.start);
                self.shifts.insert(at..at + to.len, to.start.0.wrapping_sub(at));
                done += to.len;
            }
        }
        Ok(())
    }

    /// Gives back the frames of the pages that lie wholly in `range`. Nothing may map them any more.
    pub fn release(&mut self, range: Range<u64>) {
        let range = range.start.checked_next_multiple_of(PAGE).unwrap_or(u64::MAX)..range.end - range.end % PAGE;
        // One run at a time, so that the allocator's records grow no faster than these shrink.
        while let Some((start, frames)) = { self.pieces(range.clone()).next() } {
            self.shifts.remove(start..start + frames.len);
            self.allocator.give_back(frames);
        }
    }

    /// Moves the frames of the pages `from` to the pages at `to`, which have none and do not overlap them.
    pub(super) fn relocate(&mut self, from: Range<u64>, to: u64) {
        let mut at = from.start;
        while let Some((start, frames)) = { self.pieces(at..from.end).next() } {
            at = start + frames.len;
            self.shifts.remove(start..at);
            let target = to + (start - from.start);
            self.shifts.insert(target..target + frames.len, frames.start.0.wrapping_sub(target));
        }
    }

    /// The backed parts of `range`, in order, each with its offset.
    pub fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Extent)> {
        let Range { start, end } = range;
        self.shifts.overlapping(range).filter(move |_| start < end).map(move |(run, shift)| {
            let (start, end) = (run.start.max(start), run.end.min(end));
            (start, Extent { start: Phys(start.wrapping_add(*shift)), len: end - start })
        })
    }

    /// The first part of `range` that has no frames.
    pub fn first_gap(&self, range: Range<u64>) -> Option<Range<u64>> {
        if range.is_empty() { None } else { self.shifts.gaps(&range).next() }
    }

    /// How many bytes of `range` are backed.
    pub fn bytes_in(&self, range: Range<u64>) -> u64 {
        self.pieces(range).map(|(_, frames)| frames.len).sum()
    }

    /// The frames behind `len` bytes from `offset`, up to the first page that has none.
    pub fn contiguous(&self, offset: u64, len: u64) -> Vec<Extent> {
        let end = offset.saturating_add(len);
        let end = self.first_gap(offset..end).map_or(end, |gap| gap.start);
        self.pieces(offset..end).map(|(_, frames)| frames).collect()
    }

    /// Fills `bytes` from `offset`. What has no frames reads as zeros.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) {
        let mut done = 0;
        for (start, frames) in self.pieces(offset..offset.saturating_add(bytes.len() as u64)) {
            let start = (start - offset) as usize;
            bytes[done..start].fill(0);
            done = start + frames.len as usize;
            self.allocator.platform().read_frames(frames.start, &mut bytes[start..done]);
        }
        bytes[done..].fill(0);
    }

    /// Stores `bytes` at `offset`, backing it first.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Errno> {
        let range = offset..offset.checked_add(bytes.len() as u64).ok_or(Errno::NOMEM)?;
        self.back(range.clone())?;
        for (start, frames) in self.pieces(range) {
            let piece = &bytes[(start - offset) as usize..][..frames.len as usize];
            self.allocator.platform().write_frames(frames.start, piece);
        }
        Ok(())
    }

    /// Copies the frames `from` to `offset`, backing it first.
    pub fn copy_from(&mut self, offset: u64, from: Extent) -> Result<(), Errno> {
        let range = offset..offset.checked_add(from.len).ok_or(Errno::NOMEM)?;
        self.back(range.clone())?;
        for (start, to) in self.pieces(range) {
            let from = Extent { start: Phys(from.start.0 + (start - offset)), len: to.len };
            self.allocator.platform().copy_frames(from, to.start);
        }
        Ok(())
    }

    /// Zeroes whatever is backed in `range`.
    pub fn zero(&self, range: Range<u64>) {
        self.pieces(range).for_each(|(_, frames)| self.allocator.platform().zero_frames(frames));
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        self.release(0..u64::MAX);
    }
}

impl Pages for Frames {
    fn extents(&self, _: &Task, offset: u64, len: u64) -> Result<Vec<Extent>, Errno> {
        Ok(self.contiguous(offset, len))
    }
}
