//! Counting events (section 3.14). Their values are kept here, and shown in cells of the process's memory.

use super::triggered::Waiting;
use super::{Host, Interface};
use crate::{Count, Error, Handle, Tally};

pub struct Counter {
    cell: u64,
    pub tally: Tally,
    pub waiting: Waiting,
}

impl Counter {
    /// What thresholds are compared with.
    pub fn total(&self) -> u64 {
        self.tally.success.saturating_add(self.tally.failure)
    }
}

impl<H: Host> Interface<H> {
    /// `PtlCTAlloc`. The counter's cell is at its handle's index in the array at `cells`.
    pub fn alloc_counter(&mut self, cells: u64) -> Result<Handle, Error> {
        let cell = cells.saturating_add(u64::from(self.counters.reserve(&*self.host)?) * Tally::CELL);
        self.host.show(cell, Tally::default());
        self.counters.insert(&*self.host, Counter { cell, tally: Tally::default(), waiting: Waiting::new() })
    }

    /// `PtlCTFree`. The cell is not touched again.
    pub fn free_counter(&mut self, counter: Handle) -> Result<(), Error> {
        self.cancel(counter)?;
        self.counters.remove(counter);
        Ok(())
    }

    /// Checks a handle that the process gave for a descriptor or an entry.
    pub(super) fn check_counter(&self, counter: Handle) -> Result<(), Error> {
        if counter == Handle::NO_COUNTER || self.counters.get(counter).is_some() { Ok(()) } else { Err(Error::Invalid) }
    }

    /// Adds to a counter, if there is one. The sums wrap, so that a program can subtract.
    pub(super) fn add(&mut self, counter: Handle, more: Count) {
        if let Some(Counter { tally, .. }) = self.counters.get(counter) {
            let success = tally.success.wrapping_add(more.success);
            self.set(counter, Count { success, failure: tally.failure.wrapping_add(more.failure) });
        }
    }

    /// Sets a counter, if there is one.
    pub(super) fn set(&mut self, counter: Handle, Count { success, failure }: Count) {
        if let Some(counter) = self.counters.get_mut(counter) {
            counter.tally = Tally { success, failure, changes: counter.tally.changes + 1 };
            self.host.show(counter.cell, counter.tally);
            self.agenda.take_from(counter);
        }
    }
}
