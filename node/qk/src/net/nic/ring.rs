//! A split virtqueue in which each descriptor has one buffer for good (Virtio 1.2, section 2.7).

use super::Fault;
use super::buffers::{Buffer, MAX_BUFFERS, Memory, Pool};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering::*, fence};
use qk_abi::pct::Phys;

const DEVICE_WRITES: u16 = 2;
const NO_INTERRUPT: u16 = 1;
const NO_NOTIFY: u16 = 1;

#[repr(C, align(16))]
struct Descriptor {
    address: AtomicU64,
    len: AtomicU32,
    flags: AtomicU16,
    next: AtomicU16,
}

/// One side's list of descriptors for the other.
#[repr(C, align(64))]
struct Area<T> {
    flags: AtomicU16,
    index: AtomicU16,
    entries: [T; MAX_BUFFERS as usize],
}

#[repr(C)]
struct Used {
    id: AtomicU32,
    len: AtomicU32,
}

/// What the driver and the device both touch.
#[repr(C)]
struct Shared {
    descriptors: [Descriptor; MAX_BUFFERS as usize],
    available: Area<AtomicU16>,
    used: Area<Used>,
}

/// Which way a ring's frames go. The value is the queue's number on a network device.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Receive = 0,
    Transmit = 1,
}

pub struct Ring {
    shared: Memory,
    pool: Pool,
    /// How many descriptors the device knows of: a power of two.
    size: u16,
    /// A bit for each buffer, set while the device has it.
    lent: [u64; MAX_BUFFERS as usize / 64],
    offered: u16,
    taken: u16,
}

impl Ring {
    /// Lays out a ring of at most `limit` descriptors, and returns it with up to `count` buffers of `len` bytes.
    pub fn new(direction: Direction, limit: u16, count: u16, len: usize) -> Result<(Ring, Vec<Buffer>), Fault> {
        let limit = 1 << limit.min(MAX_BUFFERS).checked_ilog2().ok_or("it lacks a queue")?;
        let count = count.min(limit);
        let (shared, pool) = (Memory::new(size_of::<Shared>())?, Pool::new(count, len)?);
        let ring = Ring { shared, pool, size: count.next_power_of_two(), lent: [0; _], offered: 0, taken: 0 };
        for (id, descriptor) in (0..count).zip(&ring.shared().descriptors) {
            descriptor.address.store(ring.pool.address(id).0, Relaxed);
            descriptor.flags.store(if direction == Direction::Receive { DEVICE_WRITES } else { 0 }, Relaxed);
        }
        // SAFETY: each is made once, and the driver keeps them no longer than the ring.
        let buffers = (0..count).map(|id| unsafe { ring.pool.buffer(id) }).collect();
        Ok((ring, buffers))
    }

    fn shared(&self) -> &Shared {
        // SAFETY: the memory was made for it, and it is all atomics.
        unsafe { self.shared.view() }
    }

    /// The number of descriptors.
    pub fn size(&self) -> u16 {
        self.size
    }

    /// Where the descriptors, the driver's area and the device's area are.
    pub fn areas(&self) -> [Phys; 3] {
        use core::mem::offset_of;
        [offset_of!(Shared, descriptors), offset_of!(Shared, available), offset_of!(Shared, used)]
            .map(|offset| Phys(self.shared.start().0 + offset as u64))
    }

    /// Lends the device `buffer`, or its first `len` bytes. Returns whether it must be notified.
    #[must_use]
    pub fn offer(&mut self, buffer: Buffer, len: usize) -> bool {
        let (id, place) = (buffer.id(), usize::from(self.offered & (self.size - 1)));
        self.lent[usize::from(id / 64)] |= 1 << (id % 64);
        self.offered = self.offered.wrapping_add(1);
        let Shared { descriptors, available, used } = self.shared();
        descriptors[usize::from(id)].len.store(len.min(self.pool.len()) as u32, Relaxed);
        available.entries[place].store(id, Relaxed);
        available.index.store(self.offered, Release);
        fence(SeqCst);
        used.flags.load(Relaxed) & NO_NOTIFY == 0
    }

    /// Takes back a buffer that the device is done with, and the number of bytes that it wrote.
    pub fn take(&mut self) -> Option<(Buffer, usize)> {
        while self.has_used() {
            let Used { id, len } = &self.shared().used.entries[usize::from(self.taken & (self.size - 1))];
            let (id, len) = (id.load(Relaxed), len.load(Relaxed));
            self.taken = self.taken.wrapping_add(1);
            // What the device says is not trusted.
            let bit = 1 << (id % 64);
            if let Some(lent) = self.lent.get_mut(id as usize / 64).filter(|lent| **lent & bit != 0) {
                *lent &= !bit;
                // SAFETY: `offer` took the only `Buffer` of it, and the device has now given it back.
                return Some((unsafe { self.pool.buffer(id as u16) }, self.pool.len().min(len as usize)));
            }
        }
        None
    }

    pub fn has_used(&self) -> bool {
        self.shared().used.index.load(Acquire) != self.taken
    }

    /// Says whether a used buffer should raise an interrupt. One used before this returns may not.
    pub fn want_interrupts(&self, wanted: bool) {
        self.shared().available.flags.store(if wanted { 0 } else { NO_INTERRUPT }, Relaxed);
        fence(SeqCst);
    }
}
