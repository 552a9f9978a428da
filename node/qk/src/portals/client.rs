//! A process as the engine sees it: its memory, its rings and its sleeping threads.

use super::commands::Commands;
use crate::clock::{self, Instant};
use crate::job::Space;
use crate::memory::{self, PageTables, UserMemory};
use crate::sched::{self, Thread, crowd};
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::mem::offset_of;
use core::sync::atomic::Ordering::*;
use engine::{Event, Fault, Flavor, Host, Region, Ring, Tally};
use linux_abi::errno::Errno;
use linux_abi::platform::{Access, BadAddress};
use qk_abi::portals::{CounterCell, EventRing};
use spin::Mutex;
use wire::Cores;
use zerocopy::IntoBytes;

/// Messages under way outlive their process, so this keeps none of its memory alive. Once that is gone, every access
/// faults.
pub struct Client {
    /// For buffers, which may lie in a peer's SMARTMAP slot.
    pub space: Weak<Space>,
    /// For rings. Those are written under an interface's lock, where the last handle on the space must not be dropped.
    pub tables: Weak<PageTables>,
    pub cores: Cores,
    pub commands: [Commands; Flavor::ALL.len()],
    sleepers: Mutex<Vec<Arc<Thread>>>,
}

impl Client {
    pub fn new(space: &Arc<Space>) -> Self {
        Self {
            space: Arc::downgrade(space),
            tables: Arc::downgrade(space.tables()),
            cores: space.job.cores[space.local as usize],
            commands: Default::default(),
            sleepers: Mutex::default(),
        }
    }

    /// Repeats `attempt`, whenever the engine wakes the process, until it gives a result.
    #[inline]
    pub fn wait_for<T>(&self, deadline: Option<Instant>, mut attempt: impl FnMut() -> Option<T>) -> Result<T, Errno> {
        attempt().map_or_else(|| self.sleep(deadline, &mut attempt), Ok)
    }

    #[cold]
    fn sleep<T>(&self, deadline: Option<Instant>, attempt: &mut dyn FnMut() -> Option<T>) -> Result<T, Errno> {
        let thread = sched::current();
        self.sleepers.lock().push(thread.clone());
        let result = loop {
            match attempt() {
                Some(result) => break Ok(result),
                None if thread.is_kicked() => break Err(Errno::INTR),
                None if deadline.is_some_and(|deadline| clock::now() >= deadline) => break Err(Errno::TIMEDOUT),
                None => sched::park(deadline),
            }
        };
        self.sleepers.lock().retain(|sleeper| !Arc::ptr_eq(sleeper, &thread));
        result
    }

    fn access<T>(&self, work: impl FnOnce(&Space) -> Result<T, BadAddress>) -> Result<T, Fault> {
        work(&*self.space.upgrade().ok_or(Fault)?).map_err(|BadAddress| Fault)
    }
}

impl Host for Client {
    fn post(&self, ring: Ring, sequence: u64, event: &Event) {
        let Some(tables) = self.tables.upgrade() else { return };
        let slot = ring.address.wrapping_add(EventRing::slot_offset(sequence % ring.slots));
        // A process that has unmapped its ring has no way left to be told.
        if tables.copy_out(slot, event.as_bytes()).is_ok()
            && let Ok(written) = tables.counter(ring.address.wrapping_add(offset_of!(EventRing, written) as u64))
        {
            written.store(sequence + 1, Release);
        }
    }

    fn taken(&self, ring: Ring) -> u64 {
        let address = ring.address.wrapping_add(offset_of!(EventRing, taken) as u64);
        self.tables.upgrade().and_then(|tables| Some(tables.counter(address).ok()?.load(Acquire))).unwrap_or(0)
    }

    fn show(&self, cell: u64, tally: Tally) {
        let Some(tables) = self.tables.upgrade() else { return };
        for (offset, value) in CounterCell::words(tally) {
            if let Ok(word) = tables.counter(cell.wrapping_add(offset as u64)) {
                word.store(value, Release);
            }
        }
    }

    fn memory_is_low(&self) -> bool {
        memory::heap_is_low()
    }
}

impl engine::Process for Client {
    fn check(&self, region: Region, write: bool) -> Result<(), Fault> {
        let access = if write { Access::WRITE } else { Access::READ };
        self.access(|space| space.each_page(region.start, region.length as usize, access, |_, _| {}))
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        self.access(|space| space.copy_in(address, bytes))
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        let aligned = address.is_multiple_of(bytes.len() as u64);
        self.access(|space| match (bytes.try_into(), bytes.try_into()) {
            (Ok(word), _) if aligned => space.word(address).map(|at| at.store(u32::from_ne_bytes(word), Release)),
            (_, Ok(word)) if aligned => space.counter(address).map(|at| at.store(u64::from_ne_bytes(word), Release)),
            _ => space.copy_out(address, bytes),
        })
    }

    fn copy(&self, from: Region, to: &Self, address: u64) -> Result<(), Fault> {
        // `memmove` would store a word twice.
        if matches!(from.length, 4 | 8) {
            let word = &mut [0; size_of::<u64>()][..from.length as usize];
            engine::Process::read(self, from.start, word)?;
            return engine::Process::write(to, address, word);
        }
        let target = to.space.upgrade().ok_or(Fault)?;
        self.access(|source| {
            let mut done = 0;
            while done < from.length {
                let left = from.length - done;
                let frames = source.frames(from.start.wrapping_add(done), left, Access::READ)?;
                done += frames.copy_to(target.frames(address.wrapping_add(done), left, Access::WRITE)?) as u64;
            }
            Ok(())
        })
    }

    fn compare_exchange(&self, address: u64, old: u64, new: u64) -> Result<u64, Fault> {
        self.access(|space| {
            Ok(space.counter(address)?.compare_exchange(old, new, SeqCst, SeqCst).unwrap_or_else(|found| found))
        })
    }

    fn wake(&self) {
        self.sleepers.lock().iter().for_each(|sleeper| sleeper.unpark());
        // A thread that polls on a crowded node has told nobody what it is waiting for.
        if crowd::is_crowded() {
            self.cores.iter().for_each(crowd::end_nap);
        }
    }
}
