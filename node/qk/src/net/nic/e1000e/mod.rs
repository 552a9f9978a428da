//! Intel's 82574 gigabit controller, with one ring of legacy descriptors each way.
//!
//! Reading a register takes a microsecond, so frames and free buffers are found by looking at the rings alone.

mod controller;

pub use controller::Controller;

use super::buffers::{Buffer, MAX_BUFFERS, Memory, Plan, Pool};
use super::{Fault, Nic, State};
use alloc::{collections::VecDeque, vec::Vec};
use controller::{BUFFER_UNIT, Queue, USUAL_BUFFER};
use core::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::*, fence};
use link::Full;
use spin::Mutex;

pub const NAME: &str = "e1000e";

/// The 82574L under both its ids, and the 82583V, which is one without MSI-X.
pub const IDS: [(u16, u16); 3] = [(0x8086, 0x10d3), (0x8086, 0x10f6), (0x8086, 0x150c)];

/// A ring's length is a multiple of this many descriptors.
const RING_UNIT: u16 = 8;
/// The checksum, for which a buffer must have room even though it is stripped.
const CRC: usize = 4;

// The second word of a descriptor, which starts with 16 bits of length.
const DONE: u64 = 1 << 32;
const RECEIVED_END: u64 = 1 << 33;
/// Errors of the CRC, a symbol, the sequence, the carrier extension or the data.
const RECEIVED_DAMAGED: u64 = 0x97 << 40;
/// The frame ends here, gets its CRC, and is reported as done.
const SEND_WHOLE: u64 = 0b1011 << 24;

#[repr(C)]
struct Descriptor {
    address: AtomicU64,
    details: AtomicU64,
}

/// Descriptors that the controller goes round in order, and their buffers.
struct Ring {
    descriptors: Memory,
    size: u16,
    pool: Pool,
}

impl Ring {
    fn new(count: u16, buffer_len: usize) -> Result<Ring, Fault> {
        let size = (count - count % RING_UNIT).clamp(RING_UNIT, MAX_BUFFERS);
        let descriptors = Memory::new(usize::from(MAX_BUFFERS) * size_of::<Descriptor>())?;
        Ok(Ring { descriptors, size, pool: Pool::new(size, buffer_len)? })
    }

    fn at(&self, index: u16) -> &Descriptor {
        // SAFETY: the memory was made for them, and they are all atomics.
        let all: &[Descriptor; MAX_BUFFERS as usize] = unsafe { self.descriptors.view() };
        &all[usize::from(index)]
    }

    fn after(&self, index: u16) -> u16 {
        if index + 1 == self.size { 0 } else { index + 1 }
    }

    /// Points descriptor `index` at buffer `id`.
    fn set(&self, index: u16, id: u16, details: u64) {
        self.at(index).address.store(self.pool.address(id).0, Relaxed);
        self.at(index).details.store(details, Relaxed);
    }

    /// What the controller has written in descriptor `index`, if it is done with it.
    fn outcome(&self, index: u16) -> Option<u64> {
        Some(self.at(index).details.load(Acquire)).filter(|details| details & DONE != 0)
    }
}

struct Transmitter {
    /// The last one is used first, since its memory is the most likely to be cached.
    idle: Vec<Buffer>,
    /// The buffers that the controller has, oldest first, each with its descriptor.
    lent: VecDeque<(u16, Buffer)>,
    tail: u16,
}

/// A running controller.
pub struct E1000e {
    controller: Controller,
    /// Each of its descriptors has the buffer of the same number.
    arrivals: Ring,
    /// The descriptor of the next frame. Only the holder of `within_frame` changes it.
    next: AtomicU16,
    /// Whether that descriptor goes on with a frame that was too long for one buffer.
    within_frame: Mutex<bool>,
    /// Whether an arrival interrupts, so that the controller need not be told again.
    is_armed: AtomicBool,
    departures: Ring,
    transmitter: Mutex<Transmitter>,
}

impl E1000e {
    pub fn start(controller: Controller, plan: Plan) -> Result<E1000e, Fault> {
        controller.reset()?;
        let buffer_len = (plan.max_frame + CRC).next_multiple_of(BUFFER_UNIT).max(USUAL_BUFFER);
        let (arrivals, departures) = (Ring::new(plan.receive, buffer_len)?, Ring::new(plan.transmit, buffer_len)?);
        (0..arrivals.size).for_each(|index| arrivals.set(index, index, 0));
        for (queue, ring) in [(Queue::Receive, &arrivals), (Queue::Transmit, &departures)] {
            controller.add_ring(queue, ring.descriptors.start(), usize::from(ring.size) * size_of::<Descriptor>());
        }
        fence(Release);
        controller.run(plan.max_frame, buffer_len);
        // A ring whose tail meets its head is empty, so one descriptor of each is always held back.
        controller.set_tail(Queue::Receive, arrivals.size - 1);
        // SAFETY: each is made once, and is kept no longer than its ring.
        let idle: Vec<_> = (1..departures.size).map(|id| unsafe { departures.pool.buffer(id) }).collect();
        Ok(E1000e {
            controller,
            arrivals,
            next: AtomicU16::new(0),
            within_frame: Mutex::new(false),
            is_armed: AtomicBool::new(false),
            departures,
            transmitter: Mutex::new(Transmitter { lent: VecDeque::with_capacity(idle.len()), idle, tail: 0 }),
        })
    }

    fn has_arrival(&self) -> bool {
        self.arrivals.outcome(self.next.load(Relaxed)).is_some()
    }

    fn want_interrupts(&self, wanted: bool) {
        if self.is_armed.load(Relaxed) != wanted {
            self.is_armed.store(wanted, SeqCst);
            self.controller.want_interrupts(wanted);
        }
    }
}

impl Drop for E1000e {
    fn drop(&mut self) {
        self.controller.stop();
    }
}

impl Nic for E1000e {
    fn transmit(&self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        let ring = &self.departures;
        let mut buffer = {
            let Transmitter { idle, lent, .. } = &mut *self.transmitter.lock();
            while let Some((_, buffer)) = lent.pop_front_if(|(index, _)| ring.outcome(*index).is_some()) {
                idle.push(buffer);
            }
            idle.pop().ok_or(Full)?
        };
        fill(&mut buffer.bytes()[..len]);
        let Transmitter { lent, tail, .. } = &mut *self.transmitter.lock();
        ring.set(*tail, buffer.id(), len as u64 | SEND_WHOLE);
        lent.push_back((*tail, buffer));
        *tail = ring.after(*tail);
        fence(Release);
        self.controller.set_tail(Queue::Transmit, *tail);
        Ok(())
    }

    fn receive(&self, budget: usize, interrupts: bool, mut take: impl FnMut(&[u8])) -> bool {
        let (ring, mut within_frame) = (&self.arrivals, self.within_frame.lock());
        let mut last = None;
        for _ in 0..budget {
            let index = self.next.load(Relaxed);
            let Some(details) = ring.outcome(index) else { break };
            if !*within_frame && details & (RECEIVED_END | RECEIVED_DAMAGED) == RECEIVED_END {
                // SAFETY: the controller is done with it until the tail moves, and the lock keeps other cores away.
                let mut buffer = unsafe { ring.pool.buffer(index) };
                take(buffer.bytes().get(..usize::from(details as u16)).unwrap_or_default());
            }
            *within_frame = details & RECEIVED_END == 0;
            ring.set(index, index, 0);
            self.next.store(ring.after(index), Relaxed);
            last = Some(index);
        }
        if let Some(last) = last {
            fence(Release);
            self.controller.set_tail(Queue::Receive, last);
        }
        let is_drained = !self.has_arrival();
        if is_drained && interrupts {
            self.want_interrupts(true);
        }
        is_drained
    }

    fn peek(&self) -> bool {
        self.want_interrupts(false);
        self.has_arrival()
    }

    fn acknowledge(&self) {
        self.controller.acknowledge();
        // MSI-X has masked the cause. Where MSI has not, unmasking it again does no harm.
        self.is_armed.store(false, SeqCst);
    }

    fn state(&self) -> State {
        self.controller.state()
    }
}
