//! The upper half of every address space: the direct map, and a window onto devices' registers.
//!
//! Mappings are only ever added, so no TLB needs flushing.

use super::tables::{ENTRIES, GIGABYTE, GLOBAL, KERNEL_HALF, LARGE, LEAF, NO_EXECUTE, PRESENT, Table, WRITABLE};
use super::{permanent, phys};
use crate::cpu::CPUID;
use core::sync::atomic::Ordering::{Relaxed, Release};
use qk_abi::layout::{LARGE_PAGE, PAGE, SLOT};
use qk_abi::pct::{Extent, Phys};
use spin::Mutex;

/// Write-through and cache-disable, which select strong uncacheability in the page attribute table that a reset leaves.
const UNCACHED: u64 = 0b11 << 3;

/// The window is the last top-level slot, which every address space shares, up to the kernel's image.
const WINDOW: core::ops::Range<u64> = SLOT.wrapping_neg()..phys::KERNEL_BASE;

/// The direct map may take all the other slots.
const MAX_ADDRESS: u64 = (ENTRIES - KERNEL_HALF - 1) as u64 * SLOT;

/// The start of the window's unused part. It is held to change any of these tables.
static UNUSED: Mutex<u64> = Mutex::new(WINDOW.start);

static ROOT: Table = Table::empty();

unsafe extern "C" {
    /// Built by `entry.s`, with the first 4 GB in the direct map.
    safe static boot_root: Table;
}

/// Page tables that show the kernel alone, once [`finish`] has run.
pub fn root() -> Phys {
    phys::of(&raw const ROOT)
}

/// Makes [`root`]. The direct map is complete by then.
pub(super) fn finish() {
    ROOT.fill(|index| if index < KERNEL_HALF as u64 { 0 } else { boot_root.entry(index * SLOT, SLOT).load(Relaxed) });
}

/// Adds `memory` to the direct map, in 1 GB pages where it fills them and the processor has them.
pub fn show(memory: Extent) {
    let _held = UNUSED.lock();
    let (mut at, end) = (memory.start.0 - memory.start.0 % LARGE_PAGE, memory.end().0);
    assert!(end <= MAX_ADDRESS, "memory at {end:#x} is beyond what QK can map");
    let has_gigabyte_pages = end > 4 * GIGABYTE && CPUID.has_gigabyte_pages();
    at = at.max(4 * GIGABYTE);
    while at < end {
        let fills = has_gigabyte_pages && at.is_multiple_of(GIGABYTE) && end - at >= GIGABYTE;
        let (address, leaf) = (phys::pointer(Phys(at)).addr() as u64, at | LARGE);
        if fills && map(address, GIGABYTE, leaf) {
            at += GIGABYTE;
        } else {
            map(address, LARGE_PAGE, leaf);
            at += LARGE_PAGE;
        }
    }
}

/// Maps a device's `registers` uncached, for good.
pub fn device(registers: Extent) -> *mut u8 {
    let mut unused = UNUSED.lock();
    let (mut at, end) = (registers.start.0 - registers.start.0 % PAGE, registers.end().0.next_multiple_of(PAGE));
    // A long range keeps its place within a large page, so that it can have such.
    let first = if end - at < LARGE_PAGE { *unused } else { unused.next_multiple_of(LARGE_PAGE) + at % LARGE_PAGE };
    assert!(end - at <= WINDOW.end.saturating_sub(first), "there is no room to map a device's {registers:x?}");
    *unused = first;
    while at < end {
        let is_large = at.is_multiple_of(LARGE_PAGE) && end - at >= LARGE_PAGE;
        let (span, size) = if is_large { (LARGE_PAGE, LARGE) } else { (PAGE, 0) };
        map(*unused, span, at | size | UNCACHED);
        (at, *unused) = (at + span, *unused + span);
    }
    core::ptr::with_exposed_provenance_mut((first + registers.start.0 % PAGE) as usize)
}

/// Gives the page of `span` bytes at `address` the entry `leaf`, unless something is there. Says whether it did.
fn map(address: u64, span: u64, leaf: u64) -> bool {
    let mut table = &boot_root;
    for level in [SLOT, GIGABYTE, LARGE_PAGE].into_iter().take_while(|&level| level > span) {
        let entry = table.entry(address, level);
        if entry.load(Relaxed) == 0 {
            entry.store(permanent(PAGE).start.0 | PRESENT | WRITABLE, Release);
        } else if entry.load(Relaxed) & LARGE != 0 {
            return false;
        }
        // SAFETY: the entry is no leaf, and the kernel's tables are never freed.
        table = unsafe { Table::at(entry.load(Relaxed)) };
    }
    let leaf = leaf | LEAF | WRITABLE | GLOBAL | NO_EXECUTE;
    table.entry(address, span).compare_exchange(0, leaf, Release, Relaxed).is_ok()
}
