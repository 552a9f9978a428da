//! Physical memory: the little that QK keeps, the grants of the rest, and the page tables that show them.

mod grant;
mod heap;
mod kernel_map;
pub mod phys;
pub mod shelf;
mod tables;
mod user;

pub use grant::{Frames, Grant, STACK_BLOCK};
pub use heap::HEAP;
pub use kernel_map::{device, root as kernel_root, show};
pub use tables::PageTables;
pub use user::UserMemory;

use alloc::{boxed::Box, vec::Vec};
use board::ram::Division;
use core::alloc::Layout;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use qk_abi::layout::{LARGE_PAGE, PAGE};
use qk_abi::pct::{Extent, Phys};
use spin::Once;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// QK keeps the bottom of memory: this much, and [`KEPT_A_CORE`]. All but its image is its heap, from which the NIC's
/// buffers and the PCT's memory come too.
const KEPT: u64 = 12 * MIB;
const KEPT_A_CORE: u64 = MIB / 2;

/// The heap's first piece, in which the loader's and the firmware's tables are read.
const FIRST_HEAP: usize = 192 << 10;

/// How much at the top of each range of memory the firmware may have used, and not reserved.
const FIRMWARE_SCRATCH: u64 = 2 * LARGE_PAGE;

static MEMORY: Once<Memory> = Once::new();

/// The node's memory.
pub struct Memory {
    /// What the PCT may grant, in whole large pages.
    pub grantable: Vec<Extent>,
    /// All of it in bytes, the firmware's part included.
    pub total: u64,
    /// A bit for each large page, set if it may not be all zeros.
    used: Box<[AtomicU64]>,
    /// The boot module.
    module: Extent,
}

unsafe extern "C" {
    static kernel_end: u8;
}

/// The node's memory.
pub fn node() -> &'static Memory {
    MEMORY.wait()
}

/// Whether so little of the heap is free that only work under way may take more.
pub fn heap_is_low() -> bool {
    HEAP.is_low()
}

/// Zeroed, page-aligned memory from the heap, which is never freed.
pub fn permanent(len: u64) -> Extent {
    let layout = Layout::from_size_align(len.max(1) as usize, PAGE as usize).expect("the length fits the heap");
    // SAFETY: the layout's size is not zero.
    let block = unsafe { alloc::alloc::alloc_zeroed(layout) };
    assert!(!block.is_null(), "no room for {len} bytes of the kernel's own");
    Extent { start: phys::of(block), len }
}

/// The top of a new stack that is never freed.
pub fn stack(len: usize) -> usize {
    phys::pointer(permanent(len as u64).end()).addr()
}

/// Starts the heap within the kernel's image, since the loader may have put its things anywhere else.
pub fn start_heap() {
    static mut FIRST: [u8; FIRST_HEAP] = [0; _];
    // SAFETY: this runs once, and nothing else names the array.
    unsafe { HEAP.add(phys::pointer(phys::of(&raw mut FIRST)), FIRST_HEAP) }
}

/// Divides `ram` between the heap and the PCT, leaving `module` readable until the PCT runs.
pub fn init(ram: &[Extent], module: Extent, cores: usize, is_zero: bool) {
    let top = ram.last().map_or(0, |range| range.end().0);
    // The direct map may need a table for each gigabyte, which matters only on the largest nodes.
    let tables = top / GIB * PAGE / LARGE_PAGE * LARGE_PAGE;
    let kept = (KEPT + cores as u64 * KEPT_A_CORE).next_multiple_of(LARGE_PAGE) + tables;
    let Some(Division { heap, grantable, total }) =
        board::ram::divide(ram, phys::of(&raw const kernel_end), module, kept)
    else {
        panic!("{cores} cores need more memory than the node has");
    };
    // SAFETY: these pieces are usable memory that is not in the image, the module or any grant.
    heap.iter().for_each(|piece| unsafe { HEAP.add(phys::pointer(piece.start), piece.len as usize) });
    assert!(!heap_is_low(), "the firmware has left too little of the lowest memory in one piece");
    grantable.iter().copied().for_each(show);
    kernel_map::finish();

    let word = |_| AtomicU64::new(if is_zero { 0 } else { u64::MAX });
    let used = (0..(top / LARGE_PAGE).div_ceil(64)).map(word).collect();
    let memory = MEMORY.call_once(|| Memory { grantable, total, used, module });
    memory.mark_used(module);
    for range in &memory.grantable {
        let len = range.len.min(FIRMWARE_SCRATCH);
        memory.mark_used(Extent { start: Phys(range.end().0 - len), len });
    }
}

/// Zeroes all that is grantable but the module, what lies `near` first. Cores that do so at once share the work.
///
/// # Safety
/// No job may start until every caller has returned.
pub unsafe fn scrub_at_boot(near: &[Extent]) {
    let memory = node();
    let nearest = memory.grantable.iter().flat_map(|range| near.iter().filter_map(|near| near.overlap(*range)));
    for (start, ..) in nearest.chain(memory.grantable.iter().copied()).flat_map(|range| memory.bits(range)) {
        let page = Extent { start, len: LARGE_PAGE };
        if page.overlap(memory.module).is_none() {
            // SAFETY: it is a grantable large page, and the caller vouches that there is no grant.
            unsafe { memory.scrub(page) };
        }
    }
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
