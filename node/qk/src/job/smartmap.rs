//! SMARTMAP: each attached process's top-level table shows the others' first slots.

use crate::clock::NODE_PAGE;
use crate::cpu::tlb;
use crate::memory::{Frames, Grant, PageTables, UserMemory};
use alloc::{sync::Arc, vec, vec::Vec};
use core::sync::atomic::Ordering::SeqCst;
use linux_abi::platform::{Access, BadAddress};
use qk_abi::layout::SLOT;
use spin::RwLock;

/// The process that each local rank's slot shows. A slot keeps the tables that it shows alive.
pub struct Slots(RwLock<Vec<Option<Arc<PageTables>>>>);

/// Tells the peers that they must flush before they look again.
pub fn raise_generation() {
    NODE_PAGE.0.generation.fetch_add(1, SeqCst);
}

impl Slots {
    /// An empty slot for each of `ranks` ranks.
    pub fn new(ranks: u32) -> Self {
        Self(RwLock::new(vec![None; ranks as usize]))
    }

    /// Gives slot `local` to `tables`, unless others have it.
    pub fn attach(&self, local: u32, tables: &Arc<PageTables>) -> bool {
        let mut slots = self.0.write();
        if !Arc::ptr_eq(slots[local as usize].get_or_insert_with(|| tables.clone()), tables) {
            return false;
        }
        for (index, peer) in attached(&slots) {
            // SAFETY: both are the job's, and both are in their slots, which `detach` empties only after a flush.
            unsafe {
                tables.set_slot(index + 1, Some(peer));
                peer.set_slot(local + 1, Some(tables));
            }
        }
        true
    }

    /// Empties slot `local`, whose process runs no more.
    ///
    /// Its tables will be used again, perhaps at another level, so this is the one change that interrupts the peers.
    pub fn detach(&self, local: u32) {
        let mut slots = self.0.write();
        for (_, peer) in attached(&slots) {
            // SAFETY: an empty slot shows nothing.
            unsafe { peer.set_slot(local + 1, None) };
            tlb::flush(peer.root());
        }
        slots[local as usize] = None;
        raise_generation();
    }

    /// Looks up an address in a peer's slot, for a process of `grant`'s job.
    pub fn frames<'a>(
        &self,
        grant: &'a Grant,
        address: u64,
        len: u64,
        access: Access,
    ) -> Result<Frames<'a>, BadAddress> {
        let slots = self.0.read();
        let peer = slots.get((address / SLOT).wrapping_sub(1) as usize).and_then(Option::as_ref).ok_or(BadAddress)?;
        Ok(grant.frames(peer.frames(address % SLOT, len, access)?.extent()))
    }
}

fn attached(slots: &[Option<Arc<PageTables>>]) -> impl Iterator<Item = (u32, &PageTables)> {
    (0..).zip(slots).filter_map(|(index, slot)| Some((index, &**slot.as_ref()?)))
}
