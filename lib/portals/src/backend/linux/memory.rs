//! This process, as the engine sees it.

use super::guarded;
use engine::{Event, Fault, Host, Process, Region, Ring, Tally};
use qk_abi::portals::{CounterCell, EventRing};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;

/// Rings and counters are the library's own allocations, which outlive the engine's use of them. Every other address
/// is one that the program gave for the purpose, and may be bad.
#[derive(Default)]
pub struct Memory {
    wakings: AtomicU32,
}

impl Memory {
    /// A number that changes whenever something has happened that a thread may be waiting for.
    pub fn wakings(&self) -> u32 {
        self.wakings.load(Acquire)
    }
}

fn counts(ring: &Ring) -> &EventRing {
    // SAFETY: The ring is alive, and starts with these atomics.
    unsafe { &*(ring.address as *const EventRing) }
}

impl Host for Memory {
    fn post(&self, ring: Ring, sequence: u64, event: &Event) {
        let slot = ring.address + EventRing::slot_offset(sequence % ring.slots);
        // A reader that sees a part of this event must also see the count that tells it to discard its copy.
        fence(Release);
        // SAFETY: The slot is in the ring.
        unsafe { (slot as *mut Event).write(*event) };
        counts(&ring).written.0.store(sequence + 1, Release);
    }

    fn taken(&self, ring: Ring) -> u64 {
        counts(&ring).taken.0.load(Acquire)
    }

    fn show(&self, cell: u64, tally: Tally) {
        // SAFETY: The cell is alive, and holds only atomics.
        unsafe { &*(cell as *const CounterCell) }.show(tally);
    }

    fn memory_is_low(&self) -> bool {
        false
    }
}

impl Process for Memory {
    fn check(&self, region: Region, write: bool) -> Result<(), Fault> {
        guarded::check(region, write)
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        // SAFETY: The bytes are ours to write.
        unsafe { guarded::copy(bytes.as_mut_ptr() as u64, address, bytes.len() as u64) }
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        // SAFETY: The program has given the address to be written.
        unsafe { guarded::copy(address, bytes.as_ptr() as u64, bytes.len() as u64) }
    }

    fn copy(&self, from: Region, _to: &Self, address: u64) -> Result<(), Fault> {
        // SAFETY: Likewise. The engine knows no other process.
        unsafe { guarded::copy(address, from.start, from.length) }
    }

    fn compare_exchange(&self, address: u64, old: u64, new: u64) -> Result<u64, Fault> {
        // SAFETY: Likewise.
        unsafe { guarded::compare_exchange(address, old, new) }
    }

    /// The engine runs under the station's lock, so no increment is lost.
    fn wake(&self) {
        self.wakings.store(self.wakings.load(Relaxed).wrapping_add(1), Release);
    }
}
