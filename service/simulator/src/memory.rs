//! Measuring the heap that each simulated node uses.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

/// The system's allocator, with a count. A program that is to measure memory makes it its global allocator.
#[derive(Debug)]
pub struct Counting;

/// The bytes that something holds, and the most that it has.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Account {
    live: isize,
    peak: isize,
}

thread_local! {
    static CURRENT: Cell<Account> = const { Cell::new(Account { live: 0, peak: 0 }) };
}

impl Account {
    /// Runs `work`, and counts here what it allocates and frees.
    pub fn during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(*self);
        let result = work();
        *self = CURRENT.replace(outer);
        result
    }

    pub fn peak(self) -> u64 {
        self.peak as u64
    }
}

/// Runs `work`, whose memory is the simulator's own and no node's.
pub(crate) fn apart<T>(work: impl FnOnce() -> T) -> T {
    Account::default().during(work)
}

/// Counts `bytes` as allocated, or if negative as freed.
pub(crate) fn charge(bytes: isize) {
    let Account { live, peak } = CURRENT.get();
    CURRENT.set(Account { live: live.wrapping_add(bytes), peak: peak.max(live.wrapping_add(bytes)) });
}

/// Whether [`Counting`] is the global allocator.
pub(crate) fn is_counted() -> bool {
    let mut account = Account::default();
    account.during(|| drop(black_box(Box::new(0u8))));
    account.peak > 0
}

// SAFETY: every call is passed on to `System` as it came, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        charge(layout.size() as isize);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        charge(layout.size() as isize);
        // SAFETY: as in `alloc`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        charge(-(layout.size() as isize));
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        charge(size as isize - layout.size() as isize);
        // SAFETY: as in `alloc`.
        unsafe { System.realloc(block, layout, size) }
    }
}
