//! A process's mappings, and the frames and page tables that follow from them.

use super::area::{Area, Inherit, Mapping, View};
use super::{Allocator, Frames, page_of};
use crate::platform::{Access, Space};
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use core::ops::Range;
use qk_abi::layout::{LARGE_PAGE, PAGE, USER_END};
use rangemap::RangeMap;

/// The most areas that a process may have. Each costs about a hundred bytes of the kernel's heap.
const MAX_AREAS: usize = 8192;

/// Nothing is mapped below this, so that null pointers fault.
const LOWEST: u64 = 64 << 10;

/// What is left unmapped below the first thread's stack. Even a frame with huge arrays lands in it.
const STACK_GUARD: u64 = 16 << 30;

/// Every range that its methods take is whole pages, and not empty.
///
/// A page that is accessible is in the page tables, unless it lies past the end of its file. Its frame is the one in
/// `owned` if there is one, else the file's. An inaccessible page keeps any frame that it had.
pub(crate) struct Map {
    space: Arc<dyn Space>,
    areas: RangeMap<u64, Area>,
    owned: Frames,
    /// From where `brk` started to where it is. It is mapped up to the next large page.
    pub heap: Range<u64>,
    /// The first thread's stack.
    pub stack: Range<u64>,
    /// Where the program's arguments and environment were put.
    pub arguments: Range<u64>,
    pub environment: Range<u64>,
    /// Where its auxiliary vector was put.
    pub auxiliary: Range<u64>,
}

/// What a page fault means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// The access would work now.
    Retry,
    Unmapped,
    Forbidden,
    PastEndOfFile,
}

impl Map {
    pub fn new(space: Arc<dyn Space>, allocator: Arc<Allocator>) -> Self {
        let (owned, stack) = (Frames::new(allocator), USER_END..USER_END);
        Self {
            space,
            areas: RangeMap::new(),
            owned,
            heap: 0..0,
            stack,
            arguments: 0..0,
            environment: 0..0,
            auxiliary: 0..0,
        }
    }

    /// The area that holds `address`.
    pub fn area_at(&self, address: u64) -> Option<(Range<u64>, Area)> {
        self.areas.get_key_value(&address).map(|(range, area)| (range.clone(), area.clone()))
    }

    /// The first area in `range`, cut to it.
    pub fn first_in(&self, range: Range<u64>) -> Option<(Range<u64>, Area)> {
        let (found, area) = self.areas.overlapping(&range).next().filter(|_| !range.is_empty())?;
        Some((found.start.max(range.start)..found.end.min(range.end), area.clone()))
    }

    /// Whether a mapping could go in `range` without replacing another.
    pub fn is_free(&self, range: &Range<u64>) -> bool {
        range.start >= LOWEST && range.end <= USER_END && !self.areas.overlaps(range)
    }

    /// `ENOMEM` unless all of `range` is mapped.
    pub fn require(&self, range: &Range<u64>) -> Result<(), Errno> {
        self.areas.gaps(range).next().map_or(Ok(()), |_| Err(Errno::NOMEM))
    }

    /// Whether `address` is in the guard below the first thread's stack.
    pub fn is_below_stack(&self, address: u64) -> bool {
        (self.stack.start.saturating_sub(STACK_GUARD)..self.stack.start).contains(&address)
    }

    /// The highest free `len` bytes. If they could hold a large page, their start is `phase` bytes into one.
    pub fn find(&self, len: u64, phase: u64) -> Result<Range<u64>, Errno> {
        self.find_aligned(len, if len >= LARGE_PAGE { LARGE_PAGE } else { PAGE }, phase)
    }

    /// The highest free `len` bytes that start `phase` bytes past a multiple of `alignment`, a power of two.
    pub fn find_aligned(&self, len: u64, alignment: u64, phase: u64) -> Result<Range<u64>, Errno> {
        let mut ceiling = self.stack.start.saturating_sub(STACK_GUARD);
        for below in self.areas.iter().rev().map(|(range, _)| range).chain([&(0..LOWEST)]) {
            let highest = ceiling.checked_sub(len).ok_or(Errno::NOMEM)?;
            let start = highest.saturating_sub(highest.wrapping_sub(phase) & (alignment - 1));
            if start >= below.end {
                return Ok(start..start + len);
            }
            ceiling = ceiling.min(below.start);
        }
        Err(Errno::NOMEM)
    }

    /// Maps `area` in place of whatever is in `range`. If there is too little memory, nothing is left there.
    pub fn insert(&mut self, task: &Task, range: Range<u64>, area: Area) -> Result<(), Errno> {
        if range.start < LOWEST {
            return Err(Errno::PERM);
        }
        if range.end > USER_END {
            return Err(Errno::NOMEM);
        }
        self.room_for_areas(task)?;
        if self.areas.overlaps(&range) {
            self.clear(range.clone())?;
        }
        let shown = if area.access.is_empty() { Ok(()) } else { self.show(task, range.clone(), &area) };
        self.areas.insert(range.clone(), area);
        shown.or_else(|errno| self.clear(range).and(Err(errno)))
    }

    /// Unmaps `range`.
    pub fn remove(&mut self, task: &Task, range: Range<u64>) -> Result<(), Errno> {
        if self.area_at(range.start).is_some_and(|(area, _)| area.start < range.start && range.end < area.end) {
            self.room_for_areas(task)?;
        }
        self.clear(range)
    }

    /// Sets the access to all of `range`.
    pub fn protect(&mut self, task: &Task, range: Range<u64>, access: Access) -> Result<(), Errno> {
        self.update(task, range, |map, part, area| {
            if access.contains(Access::WRITE) && area.view.as_ref().is_some_and(|v| v.shared && !v.object.writable) {
                return Err(Errno::ACCESS);
            }
            let changed = Area { access, ..area.clone() };
            if access != area.access {
                map.show(task, part.clone(), &changed).or_else(|errno| map.show(task, part, &area).and(Err(errno)))?;
            }
            Ok(changed)
        })
    }

    /// Sets what `fork` does with all of `range`.
    pub fn set_inherit(&mut self, task: &Task, range: Range<u64>, inherit: Inherit) -> Result<(), Errno> {
        self.update(task, range, |_, _, area| match inherit {
            Inherit::Zeros if area.view.is_some() => Err(Errno::INVAL),
            _ => Ok(Area { inherit, ..area }),
        })
    }

    /// Makes the private pages of `range` what they were when they were mapped.
    pub fn discard(&mut self, task: &Task, range: Range<u64>) -> Result<(), Errno> {
        let mut at = range.start;
        while let Some((part, area)) = self.first_in(at..range.end) {
            at = part.end;
            // Giving frames back may cut a run of them in two, which takes heap.
            let may_release = !task.platform().heap_is_low();
            if area.view.is_none() && !(area.access.is_empty() && may_release) {
                self.owned.zero(part);
            } else if !area.is_shared() {
                if !may_release {
                    return Err(Errno::AGAIN);
                }
                self.space.unmap(part.start, part.end - part.start)?;
                self.owned.release(part.clone());
                self.show(task, part, &area)?;
            }
        }
        self.require(&range)
    }

    /// Moves `from`, which is all `area`, to the start of the free range `to`, and continues it over the rest of that.
    /// No contents are copied.
    pub fn relocate(&mut self, task: &Task, from: Range<u64>, area: &Area, to: Range<u64>) -> Result<(), Errno> {
        self.room_for_areas(task)?;
        let moved = area.clone().moved(from.start, to.start);
        let kept = to.start..to.start + (from.end - from.start);
        self.space.unmap(from.start, from.end - from.start)?;
        self.owned.relocate(from.clone(), to.start);
        if let Err(errno) = self.show(task, to.clone(), &moved) {
            self.owned.relocate(kept, from.start);
            self.clear(to)?;
            return self.show(task, from, area).and(Err(errno));
        }
        self.areas.remove(from);
        self.areas.insert(to, moved);
        Ok(())
    }

    /// Moves the end of the heap.
    pub fn set_break(&mut self, task: &Task, end: u64) -> Result<(), Errno> {
        if !(self.heap.start..=USER_END).contains(&end) {
            return Err(Errno::NOMEM);
        }
        let (mapped, needed) = (self.heap.end.next_multiple_of(LARGE_PAGE), end.next_multiple_of(LARGE_PAGE));
        if needed > mapped {
            if !self.is_free(&(mapped..needed)) {
                return Err(Errno::NOMEM);
            }
            self.insert(task, mapped..needed, Area::anonymous(Access::READ | Access::WRITE))?;
        } else if needed < mapped {
            self.remove(task, needed..mapped)?;
        }
        // `calloc` counts on zeros in pages that the heap gains, even if it had them before.
        self.owned.zero(end.next_multiple_of(PAGE)..self.heap.end.next_multiple_of(PAGE).min(needed));
        self.heap.end = end;
        Ok(())
    }

    /// Fills the empty `child` with a copy of everything.
    pub fn fork(&self, task: &Task, child: &mut Map) -> Result<(), Errno> {
        let inherited = || self.areas.iter().filter(|(_, area)| area.inherit != Inherit::Nothing);
        let needed = inherited().map(|(range, _)| self.owned.bytes_in(range.clone())).sum();
        if needed > task.rank().memory().usage().free() {
            return Err(task.rank().refuse(needed));
        }
        for (range, area) in inherited() {
            if area.inherit == Inherit::Contents {
                child.owned.duplicate(&self.owned, range.clone())?;
            }
            child.insert(task, range.clone(), area.clone())?;
        }
        (child.heap, child.stack) = (self.heap.clone(), self.stack.clone());
        (child.arguments, child.environment) = (self.arguments.clone(), self.environment.clone());
        child.auxiliary = self.auxiliary.clone();
        Ok(())
    }

    /// Explains a page fault. The file may have grown since it was mapped, or another thread changed the mapping.
    pub fn explain(&mut self, task: &Task, address: u64, wanted: Access) -> Verdict {
        let Some((range, area)) = self.area_at(address) else { return Verdict::Unmapped };
        if area.access.is_empty() || !(area.access | Access::READ).contains(wanted) {
            return Verdict::Forbidden;
        }
        let works = |map: &Self| map.space.translate(address, 1, wanted).is_ok();
        if works(self) || (self.show(task, page_of(address)..range.end, &area).is_ok() && works(self)) {
            Verdict::Retry
        } else {
            Verdict::PastEndOfFile
        }
    }

    /// Every area, lowest first.
    pub fn mappings(&self) -> Vec<Mapping> {
        let describe = |(range, area): (&Range<u64>, &Area)| {
            let role = [(&self.heap, "[heap]"), (&self.stack, "[stack]")]
                .into_iter()
                .find(|(part, _)| part.start < range.end && range.start < part.end);
            let file = area.view.as_ref().map(|view| view.object.name.clone());
            Mapping {
                range: range.clone(),
                access: area.access,
                shared: area.is_shared(),
                offset: area.view.as_ref().map_or(0, |view| view.offset_of(range.start)),
                name: file.or_else(|| role.map(|(_, name)| name.as_bytes().into())),
                owned: self.owned.bytes_in(range.clone()),
            }
        };
        self.areas.iter().map(describe).collect()
    }

    /// `ENOMEM` unless an area may be cut in three.
    fn room_for_areas(&self, task: &Task) -> Result<(), Errno> {
        if self.areas.len() + 2 > MAX_AREAS || task.platform().heap_is_low() { Err(Errno::NOMEM) } else { Ok(()) }
    }

    /// Replaces each area of `range`, all of which must be mapped, with what `change` makes of it.
    fn update(
        &mut self,
        task: &Task,
        range: Range<u64>,
        mut change: impl FnMut(&mut Self, Range<u64>, Area) -> Result<Area, Errno>,
    ) -> Result<(), Errno> {
        self.require(&range)?;
        self.room_for_areas(task)?;
        let mut at = range.start;
        while let Some((part, area)) = self.first_in(at..range.end) {
            at = part.end;
            let changed = change(self, part.clone(), area)?;
            self.areas.insert(part, changed);
        }
        Ok(())
    }

    fn clear(&mut self, range: Range<u64>) -> Result<(), Errno> {
        self.space.unmap(range.start, range.end - range.start)?;
        self.owned.release(range.clone());
        self.areas.remove(range);
        Ok(())
    }

    /// Makes the page tables agree that `range` is `area`, taking the frames that this needs.
    fn show(&mut self, task: &Task, range: Range<u64>, area: &Area) -> Result<(), Errno> {
        if area.access.is_empty() {
            return Ok(self.space.unmap(range.start, range.end - range.start)?);
        }
        match &area.view {
            None => self.back(task, range.clone())?,
            Some(view) => {
                let mut at = range.start;
                while let Some(gap) = self.owned.first_gap(at..range.end) {
                    at = gap.end;
                    self.show_object(task, gap, view, area.access)?;
                }
            }
        }
        self.owned.pieces(range).try_for_each(|(address, frames)| Ok(self.space.map(address, frames, area.access)?))
    }

    /// Maps the object's own frames at `range`, or copies them if stores must not reach them.
    fn show_object(&mut self, task: &Task, range: Range<u64>, view: &View, access: Access) -> Result<(), Errno> {
        let (offset, len) = (view.offset_of(range.start), range.end - range.start);
        offset.checked_add(len).ok_or(Errno::OVERFLOW)?;
        let extents = view.object.pages.extents(task, offset, len);
        if matches!(extents, Err(Errno::NOMEM)) {
            task.rank().note_full_pool(len);
        }
        let extents = extents?;
        let private_copy = !view.shared && access.contains(Access::WRITE);
        if private_copy {
            self.back(task, range.start..range.start + extents.iter().map(|frames| frames.len).sum::<u64>())?;
        }
        let mut at = range.start;
        for frames in extents {
            if private_copy {
                self.owned.copy_from(at, frames)?;
            } else {
                self.space.map(at, frames, access)?;
            }
            at += frames.len;
        }
        Ok(())
    }

    fn back(&mut self, task: &Task, range: Range<u64>) -> Result<(), Errno> {
        self.owned.back(range.clone()).map_err(|_| task.rank().refuse(range.end - range.start))
    }
}

impl Drop for Map {
    /// The page tables may outlive the map, and must not show frames that have gone back.
    fn drop(&mut self) {
        let unmapped = self.space.unmap(0, USER_END);
        debug_assert!(unmapped.is_ok(), "unmapping everything splits no large page");
    }
}
