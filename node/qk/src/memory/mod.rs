//! Physical memory: the little that QK keeps, the grants of the rest, and the page tables that show them.

mod grant;
mod heap;
pub mod phys;
pub mod shelf;
mod tables;
mod user;

pub use grant::{Frames, Grant, STACK_BLOCK};
pub use heap::HEAP;
pub use tables::PageTables;
pub use user::UserMemory;

use alloc::{boxed::Box, vec::Vec};
use core::alloc::Layout;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use qk_abi::layout::{LARGE_PAGE, PAGE};
use qk_abi::pct::{Extent, Phys};
use spin::Once;
use tables::Table;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// QK keeps the bottom of memory: this much, and [`KEPT_A_CORE`]. All but its image is its heap, from which the NIC's
/// buffers and the PCT's memory come too.
const KEPT: u64 = 12 * MIB;
const KEPT_A_CORE: u64 = MIB / 2;

/// How much at the top of each range of memory the firmware may have used, and not reserved.
const FIRMWARE_SCRATCH: u64 = 2 * LARGE_PAGE;

static MEMORY: Once<Memory> = Once::new();
static KERNEL_ROOT: Table = Table::empty();

/// The node's memory.
pub struct Memory {
    /// What the PCT may grant, in whole large pages.
    pub grantable: Vec<Extent>,
    /// All of it in bytes, the firmware's part included.
    pub total: u64,
    /// A bit for each large page, set if it may not be all zeros.
    used: Box<[AtomicU64]>,
}

unsafe extern "C" {
    static kernel_end: u8;
    static boot_root: Table;
}

/// The node's memory.
pub fn node() -> &'static Memory {
    MEMORY.wait()
}

/// Whether so little of the heap is free that only work under way may take more.
pub fn heap_is_low() -> bool {
    HEAP.is_low()
}

/// Page tables that show the kernel alone, once [`init`] has run.
pub fn kernel_root() -> Phys {
    phys::of(&raw const KERNEL_ROOT)
}

/// Zeroed, page-aligned memory from the heap, which is never freed.
pub fn permanent(len: u64) -> Extent {
    let layout = Layout::from_size_align(len.max(1) as usize, PAGE as usize).expect("the length fits the heap");
    // SAFETY: the layout's size is not zero.
    let block = unsafe { alloc::alloc::alloc_zeroed(layout) };
    assert!(!block.is_null(), "no room for {len} bytes of the kernel's own");
    Extent { start: phys::of(block), len }
}

/// Maps a device's `registers` uncached, for good. Only the booting core may call it.
pub fn device(registers: Extent) -> *mut u8 {
    phys::pointer(registers.start)
}

/// The top of a new stack that is never freed.
pub fn stack(len: usize) -> usize {
    phys::pointer(permanent(len as u64).end()).addr()
}

/// Starts the heap on the memory after the kernel's image, which every node has.
pub fn init_heap() {
    add_to_heap(phys::of(&raw const kernel_end).0, KEPT);
}

fn add_to_heap(start: u64, end: u64) {
    // SAFETY: each caller passes memory that is not in the image, the heap or any grant, in rising order.
    unsafe { HEAP.add(phys::pointer(Phys(start)), (end - start) as usize) }
}

/// Divides `ram` between the heap and the PCT, leaving `module` readable until the first job.
pub fn init(ram: &[Extent], module: Extent, cores: usize, is_zero: bool) {
    let kept = (KEPT + cores as u64 * KEPT_A_CORE).next_multiple_of(LARGE_PAGE);
    let bottom = Extent { start: Phys(MIB), len: kept - MIB };
    assert!(
        ram.iter().any(|range| range.contains(bottom)) && module.start >= bottom.end(),
        "{cores} cores need more memory than the node has"
    );
    add_to_heap(KEPT, kept);

    let whole_pages = |range: &Extent| {
        let (start, end) = (range.start.0.max(kept).next_multiple_of(LARGE_PAGE), range.end().0 & !(LARGE_PAGE - 1));
        (start < end).then(|| Extent { start: Phys(start), len: end - start })
    };
    let grantable: Vec<Extent> = ram.iter().filter_map(whole_pages).collect();
    let top = grantable.iter().map(|range| range.end().0).max().unwrap_or(kept);
    // The firmware's holes and reservations lie within the large pages that usable memory touches.
    let touched = |range: &Extent| range.end().0.next_multiple_of(LARGE_PAGE) - (range.start.0 & !(LARGE_PAGE - 1));
    let total = ram.iter().filter(|range| range.end().0 > MIB).map(touched).sum();
    let word = |_| AtomicU64::new(if is_zero { 0 } else { u64::MAX });
    let used = (0..(top / LARGE_PAGE).div_ceil(64)).map(word).collect();
    let memory = MEMORY.call_once(|| Memory { grantable, total, used });
    memory.mark_used(module);
    for range in &memory.grantable {
        let len = range.len.min(FIRMWARE_SCRATCH);
        memory.mark_used(Extent { start: Phys(range.end().0 - len), len });
    }
    // SAFETY: `entry.s` built this table, and nothing else changes it.
    tables::init_kernel_root(&KERNEL_ROOT, unsafe { &boot_root }, top.div_ceil(GIB));
}

impl Memory {
    /// The bit of each large page that `extent` touches.
    fn bits(&self, extent: Extent) -> impl Iterator<Item = (Phys, &AtomicU64, u64)> {
        let pages = extent.start.0 / LARGE_PAGE..extent.end().0.div_ceil(LARGE_PAGE);
        pages.map_while(|page| Some((Phys(page * LARGE_PAGE), self.used.get(page as usize / 64)?, 1 << (page % 64))))
    }

    /// Notes that `extent` may be written.
    fn mark_used(&self, extent: Extent) {
        for (_, word, bit) in self.bits(extent).filter(|(_, word, bit)| word.load(Relaxed) & bit == 0) {
            word.fetch_or(bit, Relaxed);
        }
    }

    /// A grantable large page that may have been written.
    fn next_used(&self) -> Option<Extent> {
        let words = (0..).zip(&self.used).filter(|(_, word)| word.load(Relaxed) != 0);
        let stretches = words.map(|(index, _)| Extent { start: Phys(index * 64 * LARGE_PAGE), len: 64 * LARGE_PAGE });
        let used =
            stretches.flat_map(|stretch| self.bits(stretch)).filter(|(_, word, bit)| word.load(Relaxed) & bit != 0);
        used.map(|(start, ..)| Extent { start, len: LARGE_PAGE })
            .find(|&page| self.grantable.iter().any(|range| range.contains(page)))
    }

    /// Zeroes what may have been written in `extent`, but for what is on the [`shelf`].
    ///
    /// # Safety
    /// It must be whole large pages that nothing is using.
    unsafe fn scrub(&self, extent: Extent) {
        for (page, word, bit) in self.bits(extent) {
            if word.fetch_and(!bit, Relaxed) & bit != 0 {
                shelf::around(page.0..page.0 + LARGE_PAGE, |part| {
                    // SAFETY: the caller vouches for the page.
                    unsafe { phys::pointer(Phys(part.start)).write_bytes(0, (part.end - part.start) as usize) }
                });
            }
        }
    }
}
