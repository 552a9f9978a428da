//! Four-level page tables (Intel's manual, volume 3, section 4.5).
//!
//! Any core may walk them without a lock, as the processor does. For that to be safe, a table stays with its address
//! space, at its level, until the whole space goes.
//!
//! Only memory that may have been written is scrubbed for the next job. A small page counts as written once it is mapped.
//! A large one, such as most of a stack, counts only if the processor has set its dirty bit or QK has written to it.

use super::{Frames, Grant, UserMemory, kernel_root, node, phys};
use crate::cpu::tlb;
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::*};
use linux_abi::platform::{Access, BadAddress, Exhausted};
use qk_abi::layout::{LARGE_PAGE, PAGE, SLOT, USER_END};
use qk_abi::pct::{Extent, Phys};
use spin::Mutex;

pub(super) const PRESENT: u64 = 1;
pub(super) const WRITABLE: u64 = 1 << 1;
const USER: u64 = 1 << 2;
const ACCESSED: u64 = 1 << 5;
const DIRTY: u64 = 1 << 6;
pub(super) const LARGE: u64 = 1 << 7;
pub(super) const GLOBAL: u64 = 1 << 8;
pub(super) const NO_EXECUTE: u64 = 1 << 63;
const ADDRESS: u64 = 0x000f_ffff_ffff_f000;

/// An entry that maps memory. It starts accessed and dirty, so that the processor never writes to a lowest-level table,
/// which may be put to another use while a SMARTMAP peer still walks through it.
pub(super) const LEAF: u64 = PRESENT | ACCESSED | DIRTY;

/// An entry that leads to another table, and leaves the rights to it.
const BRANCH: u64 = PRESENT | WRITABLE | USER | ACCESSED;

pub(super) const ENTRIES: usize = 512;
pub(super) const KERNEL_HALF: usize = ENTRIES / 2;
pub(super) const GIGABYTE: u64 = 1 << 30;

/// A table at any level.
#[repr(C, align(4096))]
pub struct Table([AtomicU64; ENTRIES]);

impl Table {
    pub const fn empty() -> Self {
        Self([const { AtomicU64::new(0) }; ENTRIES])
    }

    /// The table that `entry`, or a bare address, leads to.
    ///
    /// # Safety
    /// It must be a table for as long as the result is used.
    pub(super) unsafe fn at<'a>(entry: u64) -> &'a Self {
        // SAFETY: the caller vouches for it, and its entries are atomic.
        unsafe { &*phys::pointer(Phys(entry & ADDRESS)).cast() }
    }

    /// The entry for `address`, in a table whose entries each cover `span` bytes.
    pub(super) fn entry(&self, address: u64, span: u64) -> &AtomicU64 {
        &self.0[(address / span) as usize % ENTRIES]
    }

    pub(super) fn fill(&self, entry: impl Fn(u64) -> u64) {
        (0..).zip(&self.0).for_each(|(index, slot)| slot.store(entry(index), Relaxed));
    }
}

/// A process's page tables. Every leaf below [`USER_END`] is a mappable frame of the grant.
pub struct PageTables {
    grant: Arc<Grant>,
    root: Phys,
    /// The table in the root's first slot, which SMARTMAP shares.
    own: Phys,
    /// Held to change the tables.
    owned: Mutex<Owned>,
}

#[derive(Default)]
struct Owned {
    /// Every table.
    all: Vec<Phys>,
    /// Lowest-level tables that are not in use.
    spare: Vec<Phys>,
}

impl PageTables {
    /// Tables that show the kernel alone.
    pub fn new(grant: Arc<Grant>) -> Result<Self, Exhausted> {
        let mut tables = Self { grant, root: Phys(0), own: Phys(0), owned: Mutex::default() };
        let mut owned = tables.owned.lock();
        // SAFETY: the kernel's root lasts for good.
        let kernel = unsafe { Table::at(kernel_root().0) };
        let own = tables.allocate(&mut owned, |_| 0)?;
        let slot = |index| if index == 0 { own.0 | BRANCH } else { kernel.0[index as usize].load(Relaxed) };
        let root = tables.allocate(&mut owned, slot)?;
        drop(owned);
        (tables.root, tables.own) = (root, own);
        Ok(tables)
    }

    /// What a core loads.
    pub fn root(&self) -> Phys {
        self.root
    }

    /// The grant that they and their frames come from.
    pub fn grant(&self) -> &Arc<Grant> {
        &self.grant
    }

    fn table(&self, entry: u64) -> &Table {
        // SAFETY: callers pass only branches of these tables, whose targets are freed when `self` is dropped.
        unsafe { Table::at(entry) }
    }

    fn allocate(&self, owned: &mut Owned, entry: impl Fn(u64) -> u64) -> Result<Phys, Exhausted> {
        owned.all.try_reserve(1).map_err(|_| Exhausted)?;
        let table = self.grant.allocate(PAGE)?;
        owned.all.push(table);
        self.table(table.0).fill(entry);
        Ok(table)
    }

    /// Maps `frames` at `address`, or with `None` unmaps `len` bytes there. Sets `lost` if it removed or changed a
    /// mapping, and then no thread of this process has that any more.
    pub fn change(
        &self,
        address: u64,
        len: u64,
        frames: Option<(Phys, Access)>,
        lost: &mut bool,
    ) -> Result<(), Exhausted> {
        assert!((address | len).is_multiple_of(PAGE) && len <= USER_END && address <= USER_END - len);
        let leaf = frames.filter(|(_, access)| !access.is_empty()).map_or(0, |(start, access)| {
            assert!(start.0.is_multiple_of(PAGE));
            self.grant.check(Extent { start, len });
            start.0 | rights(access)
        });
        let result = self.set(address, address + len, leaf, lost);
        if *lost {
            tlb::flush(self.root);
        }
        result
    }

    /// Shows a page of the kernel's at `address`, above [`USER_END`], to be read and perhaps run.
    pub fn show<T>(&self, address: u64, page: &'static T, access: Access) -> Result<(), Exhausted> {
        assert!(align_of::<T>() as u64 == PAGE && !access.contains(Access::WRITE));
        assert!((USER_END..SLOT).contains(&address));
        self.set(address, address + size_of::<T>() as u64, phys::of(page).0 | rights(access), &mut false)
    }

    /// Gives the pages from `address` to `end` consecutive entries that start with `first`, or empty ones if that is 0.
    fn set(&self, address: u64, end: u64, first: u64, lost: &mut bool) -> Result<(), Exhausted> {
        let mut owned = self.owned.lock();
        let leaf = |at: u64| if first == 0 { 0 } else { first + (at - address) };
        let mut at = address;
        while at < end {
            let branch = self.table(self.own.0).entry(at, GIGABYTE);
            if branch.load(Relaxed) == 0 {
                if first == 0 {
                    at = (at + 1).next_multiple_of(GIGABYTE);
                    continue;
                }
                branch.store(self.allocate(&mut owned, |_| 0)?.0 | BRANCH, Release);
            }
            let entry = self.table(branch.load(Relaxed)).entry(at, LARGE_PAGE);
            let (old, stop) = (entry.load(Relaxed), end.min((at + 1).next_multiple_of(LARGE_PAGE)));
            let may_be_large = !self.grant.small_pages && (leaf(at) & ADDRESS).is_multiple_of(LARGE_PAGE);
            if stop - at == LARGE_PAGE && (first == 0 || may_be_large) {
                let new = if first == 0 { 0 } else { leaf(at) & !DIRTY | LARGE };
                // The processor may set the dirty bit until the moment that the entry is replaced.
                let old = entry.swap(new, AcqRel);
                note_if_written(old);
                *lost |= old != 0 && old != new;
                if old != 0 && old & LARGE == 0 {
                    // It may be used elsewhere next, so no core may still walk through it.
                    tlb::flush(self.root);
                    owned.spare.push(Phys(old & ADDRESS));
                }
            } else if old != 0 || first != 0 {
                let table = self.split(&mut owned, entry)?;
                if first != 0 {
                    node().mark_used(Extent { start: Phys(leaf(at) & ADDRESS), len: stop - at });
                }
                for page in (at..stop).step_by(PAGE as usize) {
                    let slot = table.entry(page, PAGE);
                    let old = slot.load(Relaxed);
                    slot.store(leaf(page), Release);
                    *lost |= old != 0 && old != leaf(page);
                }
            }
            at = stop;
        }
        Ok(())
    }

    /// The lowest-level table under `entry`, which is made if need be, and maps what `entry` did.
    fn split(&self, owned: &mut Owned, entry: &AtomicU64) -> Result<&Table, Exhausted> {
        let old = entry.load(Relaxed);
        if old != 0 && old & LARGE == 0 {
            return Ok(self.table(old));
        }
        note_if_written(old | DIRTY);
        let part = |index| if old == 0 { 0 } else { (old & !LARGE | DIRTY) + index * PAGE };
        let table = match owned.spare.pop() {
            Some(spare) => {
                self.table(spare.0).fill(part);
                spare
            }
            None => self.allocate(owned, part)?,
        };
        entry.store(table.0 | BRANCH, Release);
        Ok(self.table(table.0))
    }

    /// Makes top-level slot `slot` show the first slot of `peer`, or nothing.
    ///
    /// # Safety
    /// `peer` must be of the same grant, and while a core may run these tables, it must not be dropped before the slot
    /// is emptied and flushed.
    pub unsafe fn set_slot(&self, slot: u32, peer: Option<&Self>) {
        assert!((1..KERNEL_HALF).contains(&(slot as usize)));
        let entry = peer.map_or(0, |peer| peer.own.0 | BRANCH | NO_EXECUTE);
        self.table(self.root.0).0[slot as usize].store(entry, Release);
    }
}

impl UserMemory for PageTables {
    #[inline]
    fn frames(&self, address: u64, len: u64, access: Access) -> Result<Frames<'_>, BadAddress> {
        // The pages that QK shows above `USER_END` are not the job's frames.
        let mut entry = if address < USER_END { self.own.0 } else { return Err(BadAddress) };
        for span in [GIGABYTE, LARGE_PAGE, PAGE] {
            entry = self.table(entry).entry(address, span).load(Acquire);
            let is_denied = entry & PRESENT == 0
                || access.contains(Access::WRITE) && entry & WRITABLE == 0
                || access.contains(Access::EXECUTE) && entry & NO_EXECUTE != 0;
            if is_denied {
                break;
            }
            if span == PAGE || entry & LARGE != 0 {
                let (start, len) = (Phys((entry & ADDRESS) + address % span), len.min(span - address % span));
                if access.contains(Access::WRITE) && entry & DIRTY == 0 {
                    node().mark_used(Extent { start, len });
                }
                return Ok(Frames::mapped(Extent { start, len }, &self.grant));
            }
        }
        Err(BadAddress)
    }
}

/// Has the large page that `entry` maps scrubbed, if it does map one and is dirty.
fn note_if_written(entry: u64) {
    if entry & (LARGE | DIRTY) == LARGE | DIRTY {
        node().mark_used(Extent { start: Phys(entry & ADDRESS), len: LARGE_PAGE });
    }
}

fn rights(access: Access) -> u64 {
    let write = if access.contains(Access::WRITE) { WRITABLE } else { 0 };
    let execute = if access.contains(Access::EXECUTE) { 0 } else { NO_EXECUTE };
    LEAF | USER | write | execute
}

impl Drop for PageTables {
    fn drop(&mut self) {
        let entries = |table| self.table(table).0.iter().map(|entry| entry.load(Acquire)).filter(|&entry| entry != 0);
        // There is no table of its own if `new` failed.
        Some(self.own.0)
            .filter(|&own| own != 0)
            .into_iter()
            .flat_map(entries)
            .flat_map(entries)
            .for_each(note_if_written);
        // The next tables may have the same root, and must not find this one's entries under its PCID.
        if self.root != Phys(0) {
            tlb::flush(self.root);
        }
        for &table in &self.owned.get_mut().all {
            // SAFETY: a core has these tables loaded only while one of its threads holds them, and a SMARTMAP slot
            // holds them too.
            unsafe { self.grant.free(table, PAGE) };
        }
    }
}
