//! A process as QK knows it: its address space, its SMARTMAP slot and its Portals interfaces.

use super::{Job, smartmap};
use crate::clock::NODE_PAGE;
use crate::memory::{Frames, PageTables, UserMemory};
use crate::portals;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering::*};
use linux_abi::errno::Errno;
use linux_abi::platform::{self, Access, BadAddress, Exhausted};
use qk_abi::layout::{self, PAGE, SLOT};
use qk_abi::pct::{Extent, Phys};

/// The vDSO, padded to a page.
#[repr(C, align(4096))]
struct Vdso([u8; PAGE as usize]);

static VDSO: Vdso = {
    let (image, mut page) = (include_bytes!(concat!(env!("OUT_DIR"), "/vdso.so")), [0; PAGE as usize]);
    page.split_at_mut(image.len()).0.copy_from_slice(image);
    Vdso(page)
};

/// A process's address space. It lasts until the process execs or exits.
pub struct Space {
    /// The process's job.
    pub job: Arc<Job>,
    /// Its rank's place on the node.
    pub local: u32,
    /// Its Portals state.
    pub portals: portals::Process,
    tables: Arc<PageTables>,
    attached: AtomicBool,
}

impl Space {
    pub(super) fn new(job: Arc<Job>, local: u32) -> Result<Self, Exhausted> {
        let tables = PageTables::new(job.grant.clone())?;
        tables.show(layout::NODE_PAGE, &NODE_PAGE, Access::READ)?;
        tables.show(layout::VDSO, &VDSO, Access::EXECUTE)?;
        Ok(Self { job, local, portals: Default::default(), tables: Arc::new(tables), attached: false.into() })
    }

    /// Its page tables.
    pub fn tables(&self) -> &Arc<PageTables> {
        &self.tables
    }

    /// Takes the rank's SMARTMAP slot, and returns the local rank.
    pub(super) fn attach(&self) -> Result<u32, Errno> {
        if !self.job.slots.attach(self.local, &self.tables) {
            return Err(Errno::BUSY);
        }
        // Another thread may have changed a mapping that a peer could already see.
        self.attached.store(true, SeqCst);
        smartmap::raise_generation();
        Ok(self.local)
    }

    fn change(&self, address: u64, len: u64, frames: Option<(Phys, Access)>) -> Result<(), Exhausted> {
        let mut lost = false;
        let result = self.tables.change(address, len, frames, &mut lost);
        if lost && self.attached.load(SeqCst) {
            smartmap::raise_generation();
        }
        result
    }
}

/// Addresses in the peers' slots work as they do for the process.
impl UserMemory for Space {
    #[inline]
    fn frames(&self, address: u64, len: u64, access: Access) -> Result<Frames<'_>, BadAddress> {
        if address >= SLOT && self.attached.load(Relaxed) {
            return self.job.slots.frames(self.tables.grant(), address, len, access);
        }
        self.tables.frames(address, len, access)
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        self.job.portals.process_ended(self.local, &self.portals);
        if *self.attached.get_mut() {
            self.job.slots.detach(self.local);
        }
    }
}

impl platform::Space for Space {
    fn map(&self, address: u64, frames: Extent, access: Access) -> Result<(), Exhausted> {
        self.change(address, frames.len, Some((frames.start, access)))
    }

    fn unmap(&self, address: u64, len: u64) -> Result<(), Exhausted> {
        self.change(address, len, None)
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), BadAddress> {
        self.copy_in(address, bytes)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), BadAddress> {
        self.copy_out(address, bytes)
    }

    fn translate(&self, address: u64, len: u64, access: Access) -> Result<Extent, BadAddress> {
        self.frames(address, len, access).map(Frames::extent)
    }

    fn compare_exchange(&self, address: u64, old: u32, new: u32) -> Result<u32, BadAddress> {
        Ok(self.word(address)?.compare_exchange(old, new, SeqCst, SeqCst).unwrap_or_else(|found| found))
    }
}
