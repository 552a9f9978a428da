//! The frames of one grant: a rank's share, or the job's pool.

use crate::platform::Platform;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::ops::Range;
use qk_abi::layout::{LARGE_PAGE, PAGE};
use qk_abi::pct::{Extent, Phys};
use rangemap::RangeSet;

/// Hands out zeroed frames. Small requests are packed into large frames that are already broken, and a large frame
/// is whole again as soon as its last small one comes back.
pub struct Allocator {
    platform: Arc<dyn Platform>,
    free: spin::Mutex<Free>,
    cache: spin::Once<Weak<dyn Reclaim>>,
}

/// What keeps frames that it can do without.
pub trait Reclaim: Send + Sync {
    /// Shows `visit` those that it could give back now.
    fn each_spare(&self, visit: &mut dyn FnMut(Extent));
    /// Gives some back, without waiting. False if it has none to spare.
    fn release_some(&self) -> bool;
}

struct Free {
    /// The grant, in the order in which it is used.
    order: Vec<Extent>,
    /// Free large frames.
    whole: RangeSet<u64>,
    /// The free parts of the other large frames.
    broken: RangeSet<u64>,
    /// Frames that were never handed out, and so still hold the zeros that the job started with.
    fresh: RangeSet<u64>,
    usage: Usage,
}

/// How much of a grant is in use, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// The grant.
    pub total: u64,
    /// In use now.
    pub used: u64,
    /// The most that ever was.
    pub peak: u64,
}

impl Usage {
    /// Not in use.
    pub fn free(self) -> u64 {
        self.total - self.used
    }
}

impl Allocator {
    /// An allocator for `grant`, which is whole large pages of zeros, the nearest first.
    pub fn new(platform: Arc<dyn Platform>, grant: &[Extent]) -> Arc<Self> {
        let whole: RangeSet<u64> = grant.iter().filter(|extent| extent.len > 0).map(|&extent| span(extent)).collect();
        let total = whole.iter().map(|range| range.end - range.start).sum();
        let free = Free {
            order: grant.into(),
            fresh: whole.clone(),
            whole,
            broken: RangeSet::new(),
            usage: Usage { total, used: 0, peak: 0 },
        };
        Arc::new(Self { platform, free: spin::Mutex::new(free), cache: spin::Once::new() })
    }

    /// The bytes of the grant.
    pub fn total(&self) -> u64 {
        self.free.lock().usage.total
    }

    /// How much is in use. What the cache can do without is not.
    pub fn usage(&self) -> Usage {
        let (spare, usage) = (self.spare(|frames| frames.len), self.free.lock().usage);
        Usage { used: usage.used.saturating_sub(spare), ..usage }
    }

    /// How many bytes that are not in use lie in `ranges`.
    pub(crate) fn free_within(&self, ranges: &[Extent]) -> u64 {
        let within = |run: Extent| ranges.iter().filter_map(|range| range.overlap(run)).map(|part| part.len).sum();
        let (spare, free) = (self.spare(within), self.free.lock());
        let runs = free.whole.iter().chain(free.broken.iter()).cloned().map(extent);
        spare + runs.map(within).sum::<u64>().min(free.usage.free())
    }

    /// The sum of `measure` over the frames that the cache can do without.
    fn spare(&self, measure: impl Fn(Extent) -> u64) -> u64 {
        let mut sum = 0;
        self.cache().inspect(|cache| cache.each_spare(&mut |frames| sum += measure(frames)));
        sum
    }

    fn cache(&self) -> Option<Arc<dyn Reclaim>> {
        self.cache.get()?.upgrade()
    }

    /// From now on, hands out no more than `bytes` beyond what is in use.
    pub(crate) fn limit_growth(&self, bytes: u64) {
        let usage = &mut self.free.lock().usage;
        usage.total = usage.total.min(usage.used.saturating_add(bytes - bytes % PAGE));
    }

    /// Names the one cache that is to give frames back when too few are free.
    pub fn reclaim_from(&self, cache: Weak<dyn Reclaim>) {
        self.cache.call_once(|| cache);
    }

    /// Whether `bytes` are free, once the cache has given what it must.
    pub(super) fn make_room(&self, bytes: u64) -> bool {
        let fits = || bytes <= self.free.lock().usage.free();
        while bytes > 0 && (!fits() || self.platform.heap_is_low()) {
            if !self.reclaim() {
                return fits();
            }
        }
        true
    }

    /// Has the cache give some frames back, if it can.
    fn reclaim(&self) -> bool {
        self.cache().is_some_and(|cache| cache.release_some())
    }

    pub(super) fn platform(&self) -> &dyn Platform {
        &*self.platform
    }

    /// Takes zeroed frames for as much as it can of the non-empty, page-aligned `wanted`, from its start, such that
    /// large frames fall on large pages of it. `None` if no frame is free, or there is no heap to keep track of one.
    pub(super) fn take(&self, wanted: Range<u64>) -> Option<Extent> {
        // Another thread, or a block that has come for a child, may have taken the room that was made for these.
        let (frames, stale) = loop {
            match self.take_stale(wanted.clone()) {
                None if self.reclaim() => {}
                taken => break taken?,
            }
        };
        if stale > 0 {
            self.platform.zero_frames(Extent { len: stale, ..frames });
        }
        Some(frames)
    }

    /// Like [`Allocator::take`], but it only says how many bytes at the start may not be zero.
    pub(super) fn take_stale(&self, wanted: Range<u64>) -> Option<(Extent, u64)> {
        debug_assert!(!wanted.is_empty() && (wanted.start | wanted.end).is_multiple_of(PAGE));
        if self.platform.heap_is_low() {
            return None;
        }
        let mut free = self.free.lock();
        let len = (wanted.end - wanted.start).min(free.usage.free());
        let to_boundary = LARGE_PAGE - wanted.start % LARGE_PAGE;
        let large = if to_boundary == LARGE_PAGE { free.take_whole(len - len % LARGE_PAGE) } else { None };
        let taken = large.or_else(|| free.take_broken(len.min(to_boundary)))?;
        free.usage.used += taken.end - taken.start;
        free.usage.peak = free.usage.peak.max(free.usage.used);
        // Frames go out lowest first, so it is the end of a run that is worth looking up.
        let fresh = free.fresh.get(&(taken.end - 1)).map_or(taken.end, |fresh| fresh.start.max(taken.start));
        free.fresh.remove(taken.clone());
        Some((extent(taken.clone()), fresh - taken.start))
    }

    /// Takes these very `frames`, which have never been handed out, with whatever they hold.
    pub(super) fn claim(&self, frames: Extent) {
        let (mut free, span) = (self.free.lock(), span(frames));
        let around = span.start - span.start % LARGE_PAGE..span.end.next_multiple_of(LARGE_PAGE);
        let Free { whole, broken, .. } = &mut *free;
        broken.extend(whole.overlapping(&around).map(|run| run.start.max(around.start)..run.end.min(around.end)));
        whole.remove(around);
        broken.remove(span.clone());
        free.fresh.remove(span);
        free.usage.used += frames.len;
    }

    /// Takes back frames that [`Allocator::take`] gave, in any pieces.
    pub(super) fn give_back(&self, frames: Extent) {
        if frames.len == 0 {
            return;
        }
        let mut free = self.free.lock();
        free.usage.used -= frames.len;
        free.broken.insert(span(frames));
        let run = free.broken.get(&frames.start.0).cloned().unwrap_or_default();
        let whole = run.start.next_multiple_of(LARGE_PAGE)..run.end - run.end % LARGE_PAGE;
        if !whole.is_empty() {
            free.broken.remove(whole.clone());
            free.whole.insert(whole);
        }
    }
}

impl Free {
    fn take_whole(&mut self, most: u64) -> Option<Range<u64>> {
        let lowest_in = |part: &Extent| part.overlap(extent(self.whole.overlapping(span(*part)).next()?.clone()));
        let run = span(self.order.iter().find_map(lowest_in)?);
        take_from(&mut self.whole, run, most)
    }

    fn take_broken(&mut self, most: u64) -> Option<Range<u64>> {
        if self.broken.is_empty() && most > 0 {
            let frame = self.take_whole(LARGE_PAGE)?;
            self.broken.insert(frame);
        }
        let run = self.broken.first()?.clone();
        take_from(&mut self.broken, run, most)
    }
}

fn take_from(set: &mut RangeSet<u64>, run: Range<u64>, most: u64) -> Option<Range<u64>> {
    let taken = (most > 0).then(|| run.start..run.end.min(run.start + most))?;
    set.remove(taken.clone());
    Some(taken)
}

fn span(extent: Extent) -> Range<u64> {
    extent.start.0..extent.end().0
}

fn extent(range: Range<u64>) -> Extent {
    Extent { start: Phys(range.start), len: range.end - range.start }
}
