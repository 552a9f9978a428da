//! The reading end of an event queue.

use crate::{Result, Status};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::fence;
use engine::Ring;
use portals_sys::{PTL_NO_SPACE, ptl_event_t};
use qk_abi::portals::EventRing;
use std::alloc::{Layout, alloc_zeroed, dealloc};

/// An event, and whether some before it were lost.
pub struct Taken {
    pub event: ptl_event_t,
    pub after_gap: bool,
}

/// Owns an [`EventRing`] and the events after it. The engine must have let go of them before this is dropped.
pub struct Queue {
    ring: NonNull<EventRing>,
    layout: Layout,
    slots: u64,
}

// SAFETY: The ring is plain memory that belongs to no thread.
unsafe impl Send for Queue {}

impl Queue {
    /// An empty ring for `count` events.
    pub fn new(count: u64) -> Result<Self> {
        let slots = Ring::slots_for(count).ok_or(Status(PTL_NO_SPACE))?;
        let size = EventRing::slot_offset(slots) as usize;
        let layout = Layout::from_size_align(size, align_of::<EventRing>()).map_err(|_| Status(PTL_NO_SPACE))?;
        // SAFETY: The layout is not empty.
        let ring = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or(Status(PTL_NO_SPACE))?.cast();
        Ok(Self { ring, layout, slots })
    }

    pub fn address(&self) -> u64 {
        self.ring.as_ptr() as u64
    }

    /// How many events have been taken or lost.
    pub fn taken(&self) -> u64 {
        self.counts().taken.0.load(Relaxed)
    }

    /// The oldest event that has not been overwritten.
    #[inline]
    pub fn take(&mut self) -> Option<Taken> {
        let (counts, taken) = (self.counts(), self.taken());
        let mut written = counts.written.0.load(Acquire);
        if written == taken {
            return None;
        }
        loop {
            let oldest = taken.max(written.saturating_sub(self.slots - 1));
            // SAFETY: The slot is in the ring, and any bytes are a valid event. If they were torn, it is not used.
            let event = unsafe { self.slot(oldest).read_volatile() };
            fence(Acquire);
            written = counts.written.0.load(Acquire);
            if written - oldest < self.slots {
                counts.taken.0.store(oldest + 1, Release);
                return Some(Taken { event, after_gap: oldest != taken });
            }
        }
    }

    fn counts(&self) -> &EventRing {
        // SAFETY: The ring is alive, and holds only atomics.
        unsafe { self.ring.as_ref() }
    }

    fn slot(&self, sequence: u64) -> *mut ptl_event_t {
        self.ring.as_ptr().wrapping_byte_add(EventRing::slot_offset(sequence % self.slots) as usize).cast()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.ring.as_ptr().cast(), self.layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post(queue: &Queue, count: u64) {
        for _ in 0..count {
            let sequence = queue.counts().written.0.fetch_add(1, Release);
            // SAFETY: The slot is in the ring, and no other thread reads it.
            unsafe { (*queue.slot(sequence)).hdr_data = sequence };
        }
    }

    fn drain(queue: &mut Queue) -> Vec<(u64, bool)> {
        core::iter::from_fn(|| queue.take()).map(|taken| (taken.event.hdr_data, taken.after_gap)).collect()
    }

    #[test]
    fn a_full_ring_loses_its_oldest_events_and_says_so_once() {
        let mut queue = Queue::new(4).unwrap();
        let room = queue.slots - 1;
        post(&queue, room);
        assert_eq!(drain(&mut queue), (0..room).map(|number| (number, false)).collect::<Vec<_>>());
        post(&queue, room + 3);
        let first = room + 3;
        assert_eq!(
            drain(&mut queue),
            (first..first + room).map(|number| (number, number == first)).collect::<Vec<_>>()
        );
    }
}
