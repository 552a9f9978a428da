//! The contents of files, left where they lie from one job to the next.
//!
//! The memory stays free: whatever the next job's pool does not hold is scrubbed like the rest. The records are of a
//! fixed size and not on the heap, so a node's free memory is the same after every job.

use super::node;
use alloc::vec::Vec;
use core::ops::Range;
use linux_abi::platform::Leftover;
use qk_abi::pct::Extent;
use spin::Mutex;

/// Enough for an MPI program's libraries.
pub const RECORDS: usize = 256;

/// Empty during a job. Its extents are disjoint, and scrubbing passes over them.
static SHELF: Mutex<[Option<Leftover>; RECORDS]> = Mutex::new([None; RECORDS]);

/// Keeps the first of `leftovers`, which are disjoint frames of the job that is ending.
pub fn put(leftovers: impl IntoIterator<Item = Leftover>) {
    SHELF.lock().iter_mut().zip(leftovers).for_each(|(record, leftover)| *record = Some(leftover));
}

/// Takes off the leftovers that are `wanted`. Their frames will be scrubbed unless they are put back.
pub fn take(wanted: impl Fn(Extent) -> bool) -> Vec<Leftover> {
    let mut shelf = SHELF.lock();
    let taken = shelf.iter_mut().filter_map(|record| record.take_if(|leftover| wanted(leftover.frames)));
    taken.inspect(|leftover| node().mark_used(leftover.frames)).collect()
}

/// Gives `scrub` each stretch of `addresses` that holds no leftover.
pub(super) fn around(mut addresses: Range<u64>, mut scrub: impl FnMut(Range<u64>)) {
    let shelf = SHELF.lock();
    while !addresses.is_empty() {
        let kept = shelf.iter().flatten().map(|leftover| leftover.frames.start.0..leftover.frames.end().0);
        let next = kept.filter(|kept| kept.end > addresses.start).min_by_key(|kept| kept.start);
        let next = next.unwrap_or(addresses.end..addresses.end);
        scrub(addresses.start..next.start.clamp(addresses.start, addresses.end));
        addresses.start = next.end;
    }
}
