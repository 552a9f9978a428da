//! A heap of fixed size whose every operation takes constant time.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use rlsf::{GRANULARITY, Tlsf};
use spin::Mutex;

/// A global allocator that knows how full it is.
#[derive(Default)]
pub struct Heap {
    blocks: Mutex<Tlsf<'static, u32, u16, 24, 16>>,
    // Written only under the lock, and read without it.
    size: AtomicUsize,
    used: AtomicUsize,
    peak: AtomicUsize,
}

impl Heap {
    /// A heap with no memory yet.
    pub const fn new() -> Self {
        let blocks = Mutex::new(Tlsf::new());
        Self { blocks, size: AtomicUsize::new(0), used: AtomicUsize::new(0), peak: AtomicUsize::new(0) }
    }

    /// Adds memory.
    ///
    /// # Safety
    /// The `len` bytes at `start` must be writable, and used for nothing else from now on.
    pub unsafe fn add(&self, start: *mut u8, len: usize) {
        let Some(block) = NonNull::new(ptr::slice_from_raw_parts_mut(start, len)) else { return };
        let mut blocks = self.blocks.lock();
        // SAFETY: the caller gives up the block for good.
        let added = unsafe { blocks.insert_free_block_ptr(block) };
        self.size.fetch_add(added.map_or(0, usize::from), Relaxed);
    }

    /// Bytes that are not in use.
    pub fn free(&self) -> usize {
        self.size.load(Relaxed).saturating_sub(self.used.load(Relaxed))
    }

    /// The most bytes that were in use since the last call.
    pub fn take_peak(&self) -> usize {
        let _held = self.blocks.lock();
        self.peak.swap(self.used.load(Relaxed), Relaxed)
    }
}

/// What an allocation takes, with its header and padding.
fn cost(layout: Layout) -> usize {
    (layout.size() + layout.align().max(GRANULARITY / 2)).next_multiple_of(GRANULARITY)
}

// SAFETY: `Tlsf` hands out disjoint blocks that fit their layouts, from memory that `add` was given for good.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut blocks = self.blocks.lock();
        let Some(block) = blocks.allocate(layout) else { return ptr::null_mut() };
        let used = self.used.load(Relaxed) + cost(layout);
        self.used.store(used, Relaxed);
        self.peak.store(used.max(self.peak.load(Relaxed)), Relaxed);
        block.as_ptr()
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let mut blocks = self.blocks.lock();
        // SAFETY: the caller passes a block that `alloc` returned for this layout, so it is not null.
        unsafe { blocks.deallocate(NonNull::new_unchecked(block), layout.align()) };
        self.used.store(self.used.load(Relaxed) - cost(layout), Relaxed);
    }
}
