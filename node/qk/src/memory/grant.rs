//! The memory that one job may use.
//!
//! It is of two kinds, which never mix. Ranks may map the one, so QK keeps nothing there and treats its bytes as
//! changing at any time. The other holds page tables and kernel stacks. So a stale mapping, or a copy that races with
//! `munmap`, can reach nothing but the job's own data.

use super::{node, phys};
use alloc::vec::Vec;
use core::marker::PhantomData;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use linux_abi::platform::Exhausted;
use qk_abi::layout::{LARGE_PAGE, PAGE};
use qk_abi::pct::{Extent, Phys};
use spin::Mutex;

/// The size of a thread's kernel stack, on which its user registers are kept too.
pub const STACK_BLOCK: u64 = 64 << 10;

/// Whether a job holds the grantable memory.
static GRANTED: AtomicBool = AtomicBool::new(false);

/// Memory that its holder alone uses, until the last page table and stack in it is gone and this is dropped.
pub struct Grant {
    mappable: Vec<Extent>,
    system: Mutex<System>,
    /// Whether to use no large pages.
    pub small_pages: bool,
    is_job: bool,
}

/// Where page tables and stacks come from.
struct System {
    untouched: Vec<Extent>,
    /// How much of that only page tables may have.
    kept_for_tables: u64,
    /// Freed pages and freed stack blocks. Each holds the address of the next, or 0.
    freed: [Phys; 2],
}

impl Grant {
    /// Whether the last job's grant has been dropped.
    pub fn is_available() -> bool {
        !GRANTED.load(Acquire)
    }

    /// Takes and scrubs a job's memory, if it is disjoint large pages of what is grantable and available.
    pub fn for_job(mappable: Vec<Extent>, system: Vec<Extent>, small_pages: bool) -> Result<Self, &'static str> {
        let mut all = [&mappable[..], &system[..]].concat();
        all.sort_unstable_by_key(|extent| extent.start);
        let is_grantable = |extent: &Extent| {
            (extent.start.0 | extent.len).is_multiple_of(LARGE_PAGE)
                && node().grantable.iter().any(|range| range.contains(*extent))
        };
        if !all.iter().all(is_grantable) || all.windows(2).any(|pair| pair[0].end() > pair[1].start) {
            return Err("the PCT granted memory that it does not have");
        }
        if GRANTED.swap(true, Acquire) {
            return Err("the last job's memory is still in use");
        }
        // SAFETY: these are grantable large pages, and no other grant of such exists.
        all.into_iter().for_each(|extent| unsafe { node().scrub(extent) });
        Ok(Self::new(mappable, system, small_pages, true))
    }

    /// Scrubs one large page that the next job would have to, unless a job holds the memory. Says whether it did.
    pub fn scrub_ahead() -> bool {
        if GRANTED.swap(true, Acquire) {
            return false;
        }
        // SAFETY: it is a grantable large page, and no grant of such exists.
        let scrubbed = node().next_used().map(|page| unsafe { node().scrub(page) });
        GRANTED.store(false, Release);
        scrubbed.is_some()
    }

    /// Takes memory from the heap for good, and says where the mappable part is.
    pub fn permanent(mappable: u64, system: u64) -> (Self, Extent) {
        let mappable = super::permanent(mappable);
        (Self::new([mappable].into(), [super::permanent(system)].into(), true, false), mappable)
    }

    fn new(mappable: Vec<Extent>, untouched: Vec<Extent>, small_pages: bool, is_job: bool) -> Self {
        let kept_for_tables = if is_job { untouched.iter().map(|extent| extent.len).sum::<u64>() / 4 } else { 0 };
        Self {
            mappable,
            system: Mutex::new(System { untouched, kept_for_tables, freed: [Phys(0); 2] }),
            small_pages,
            is_job,
        }
    }

    /// Checks `extent`, and gives it to be read or written.
    pub fn frames(&self, extent: Extent) -> Frames<'_> {
        self.check(extent);
        node().mark_used(extent);
        Frames { extent, grant: PhantomData }
    }

    /// Checks that `extent` is memory that the job's ranks may map. Anything else is a fault in the kernel.
    pub(super) fn check(&self, extent: Extent) {
        let mut unchecked = extent;
        // Shares adjoin, and one request may span two.
        while unchecked.len > 0 {
            let first = Extent { len: 1, ..unchecked };
            let holder = self.mappable.iter().find(|range| range.contains(first));
            let end = holder.unwrap_or_else(|| panic!("{extent:x?} is not the job's")).end();
            unchecked = Extent { start: end, len: unchecked.end().0.saturating_sub(end.0) };
        }
    }

    /// A block of system memory, of a page or of [`STACK_BLOCK`] bytes. Its contents are arbitrary.
    pub fn allocate(&self, len: u64) -> Result<Phys, Exhausted> {
        let mut system = self.system.lock();
        let freed = &mut system.freed[usize::from(len != PAGE)];
        if *freed != Phys(0) {
            // SAFETY: `free` stored the link in this block, which has not been used since.
            let next = unsafe { phys::pointer(*freed).cast::<Phys>().read() };
            return Ok(core::mem::replace(freed, next));
        }
        // A stack is never taken back for tables, so a burst of threads must leave some for them.
        let left: u64 = system.untouched.iter().map(|extent| extent.len).sum();
        if len != PAGE && left < system.kept_for_tables + len {
            return Err(Exhausted);
        }
        let source = system.untouched.iter_mut().find(|extent| extent.len >= len).ok_or(Exhausted)?;
        source.len -= len;
        node().mark_used(Extent { start: source.end(), len });
        Ok(source.end())
    }

    /// Takes back a block.
    ///
    /// # Safety
    /// It must have come from [`allocate`](Self::allocate) with this `len`, and no core may use it any more.
    pub unsafe fn free(&self, block: Phys, len: u64) {
        let next = &mut self.system.lock().freed[usize::from(len != PAGE)];
        // SAFETY: the caller gives up the block.
        unsafe { phys::pointer(block).cast::<Phys>().write(core::mem::replace(next, block)) };
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        if self.is_job {
            GRANTED.store(false, Release);
        }
    }
}

/// Some of a job's mappable memory. It stays the job's while this lives, though ranks may change it at any time, so
/// its bytes are only ever copied.
#[derive(Clone, Copy)]
pub struct Frames<'a> {
    extent: Extent,
    grant: PhantomData<&'a Grant>,
}

impl<'a> Frames<'a> {
    /// Frames that page tables of `_grant` map.
    pub(super) fn mapped(extent: Extent, _grant: &'a Grant) -> Self {
        Self { extent, grant: PhantomData }
    }

    /// Where they are.
    pub fn extent(self) -> Extent {
        self.extent
    }

    /// How many bytes they are.
    pub fn len(self) -> usize {
        self.extent.len as usize
    }

    fn pointer(self) -> *mut u8 {
        phys::pointer(self.extent.start)
    }

    /// Copies them to the start of `bytes`.
    pub fn read(self, bytes: &mut [u8]) {
        // SAFETY: the frames are the job's memory, which holds nothing of the kernel's, and the slice has the length.
        unsafe { self.pointer().copy_to_nonoverlapping(bytes[..self.len()].as_mut_ptr(), self.len()) }
    }

    /// Fills them from the start of `bytes`.
    pub fn write(self, bytes: &[u8]) {
        // SAFETY: as in `read`.
        unsafe { self.pointer().copy_from_nonoverlapping(bytes[..self.len()].as_ptr(), self.len()) }
    }

    /// Fills them with zeros.
    pub fn zero(self) {
        // SAFETY: as in `read`.
        unsafe { self.pointer().write_bytes(0, self.len()) }
    }

    /// Copies as much as both have to `to`, and returns how much that was.
    pub fn copy_to(self, to: Frames) -> usize {
        let len = self.len().min(to.len());
        // SAFETY: both are job memory of at least that length. They may overlap.
        unsafe { self.pointer().copy_to(to.pointer(), len) };
        len
    }

    /// Their first four bytes as an atomic word, if they are that many and aligned.
    pub fn word(self) -> Option<&'a AtomicU32> {
        let pointer = self.pointer().cast::<u32>();
        // SAFETY: the word is aligned job memory that lasts as long as the grant, and any bits are a `u32`.
        (self.len() >= 4 && pointer.is_aligned()).then(|| unsafe { AtomicU32::from_ptr(pointer) })
    }

    /// Their first eight bytes as an atomic counter, if they are that many and aligned.
    pub fn counter(self) -> Option<&'a AtomicU64> {
        let pointer = self.pointer().cast::<u64>();
        // SAFETY: as in `word`.
        (self.len() >= 8 && pointer.is_aligned()).then(|| unsafe { AtomicU64::from_ptr(pointer) })
    }
}
