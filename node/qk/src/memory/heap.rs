//! The kernel's heap, of a fixed size, with a reserve for work that is under way.
//!
//! Calls that would keep memory are refused once the reserve is being used. It is a pool of its own, so that however
//! a rank fragments the rest, a large block can still be had.

use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use freestanding::Heap;
use linux_abi::platform::HEAP_RESERVE;

/// How much may spill into the reserve before the heap counts as low.
const SPILL: usize = 128 << 10;

const RESERVE: usize = HEAP_RESERVE + SPILL;

/// The kernel's heap. Each block is physically contiguous and below 4 GB, so a device may be given it.
#[cfg_attr(feature = "image", global_allocator)]
pub static HEAP: KernelHeap = KernelHeap { reserve: Heap::new(), main: Heap::new(), reserve_at: AtomicUsize::new(0) };

/// See [`HEAP`].
pub struct KernelHeap {
    reserve: Heap,
    main: Heap,
    /// Where the reserve starts, once there is one.
    reserve_at: AtomicUsize,
}

impl KernelHeap {
    /// Adds memory. The first piece that is large enough gives the reserve too.
    ///
    /// # Safety
    /// The `len` bytes at `start` must be writable, and used for nothing else from now on.
    pub(super) unsafe fn add(&self, start: *mut u8, len: usize) {
        let reserved = if self.reserve_at.load(Relaxed) == 0 && len >= RESERVE { RESERVE } else { 0 };
        // SAFETY: the two parts are disjoint, and the caller gives up both.
        unsafe {
            self.main.add(start.add(reserved), len - reserved);
            if reserved > 0 {
                self.reserve.add(start, reserved);
                self.reserve_at.store(start.addr(), Relaxed);
            }
        }
    }

    /// Whether so little is free that only work under way may take more.
    pub fn is_low(&self) -> bool {
        self.reserve.free() < HEAP_RESERVE
    }

    /// Bytes that are not in use.
    pub fn free(&self) -> usize {
        self.main.free() + self.reserve.free()
    }

    /// The most bytes that were in use since the last call.
    pub fn take_peak(&self) -> usize {
        self.main.take_peak() + self.reserve.take_peak()
    }
}

// SAFETY: each block comes from one of two sound allocators, and goes back to the one whose memory it is in.
unsafe impl GlobalAlloc for KernelHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            Some(self.main.alloc(layout)).filter(|block| !block.is_null()).unwrap_or_else(|| self.reserve.alloc(layout))
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let is_reserve = block.addr().wrapping_sub(self.reserve_at.load(Relaxed)) < RESERVE;
        let pool = if is_reserve { &self.reserve } else { &self.main };
        // SAFETY: the caller passes a block that `alloc` returned, so it is this pool's.
        unsafe { pool.dealloc(block, layout) }
    }
}
