//! A split virtqueue in which each descriptor has one buffer for good (Virtio 1.2, section 2.7).

use crate::memory::phys;
use core::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering::*, fence};
use qk_abi::pct::Phys;

/// The number of descriptors. A ring may use fewer.
pub const SIZE: u16 = 64;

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
    entries: [T; SIZE as usize],
}

#[repr(C)]
struct Used {
    id: AtomicU32,
    len: AtomicU32,
}

/// What the driver and the device both touch.
#[repr(C)]
pub struct Shared {
    descriptors: [Descriptor; SIZE as usize],
    available: Area<AtomicU16>,
    used: Area<Used>,
}

/// Which way a ring's frames go. The value is the queue's number on a network device.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Receive = 0,
    Transmit = 1,
}

/// A buffer that the device does not have. There is at most one of these for each descriptor.
pub struct Buffer {
    id: u16,
    start: Phys,
}

impl Buffer {
    /// The length of every buffer.
    pub const LEN: usize = super::virtio::BUFFER_LEN;

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory is the ring's for good, and neither the device nor another `Buffer` has this part now.
        unsafe { core::slice::from_raw_parts_mut(phys::pointer(self.start), Self::LEN) }
    }
}

pub struct Ring {
    start: Phys,
    shared: &'static Shared,
    buffers: Phys,
    /// Bit `i` is set while the device has buffer `i`.
    lent: u64,
    offered: u16,
    taken: u16,
}

impl Ring {
    /// Lays out a ring at `start`, and returns it with its `count` buffers, which lie from `buffers` on.
    ///
    /// # Safety
    /// Both stretches of memory must be the ring's alone for good, and the first zeroed and aligned for [`Shared`].
    pub unsafe fn new(
        direction: Direction,
        start: Phys,
        buffers: Phys,
        count: u16,
    ) -> (Ring, impl Iterator<Item = Buffer>) {
        // SAFETY: the caller vouches for the memory, and atomics may be changed behind a shared reference.
        let shared: &Shared = unsafe { &*phys::pointer(start).cast() };
        for (id, descriptor) in (0..count).zip(&shared.descriptors) {
            descriptor.address.store(Self::buffer(buffers, id).start.0, Relaxed);
            descriptor.flags.store(if direction == Direction::Receive { DEVICE_WRITES } else { 0 }, Relaxed);
        }
        let ring = Ring { start, shared, buffers, lent: 0, offered: 0, taken: 0 };
        (ring, (0..count.min(SIZE)).map(move |id| Self::buffer(buffers, id)))
    }

    fn buffer(buffers: Phys, id: u16) -> Buffer {
        Buffer { id, start: Phys(buffers.0 + u64::from(id) * Buffer::LEN as u64) }
    }

    /// Where the descriptors, the driver's area and the device's area are.
    pub fn areas(&self) -> [Phys; 3] {
        use core::mem::offset_of;
        [offset_of!(Shared, descriptors), offset_of!(Shared, available), offset_of!(Shared, used)]
            .map(|offset| Phys(self.start.0 + offset as u64))
    }

    /// Lends the device the first `len` bytes of `buffer`. Returns whether it must be notified.
    #[must_use]
    pub fn offer(&mut self, buffer: Buffer, len: usize) -> bool {
        let Shared { descriptors, available, used } = self.shared;
        descriptors[usize::from(buffer.id)].len.store(len.min(Buffer::LEN) as u32, Relaxed);
        available.entries[usize::from(self.offered % SIZE)].store(buffer.id, Relaxed);
        self.lent |= 1 << buffer.id;
        self.offered = self.offered.wrapping_add(1);
        available.index.store(self.offered, Release);
        fence(SeqCst);
        used.flags.load(Relaxed) & NO_NOTIFY == 0
    }

    /// Takes back a buffer that the device is done with, and the number of bytes that it wrote.
    pub fn take(&mut self) -> Option<(Buffer, usize)> {
        while self.has_used() {
            let Used { id, len } = &self.shared.used.entries[usize::from(self.taken % SIZE)];
            self.taken = self.taken.wrapping_add(1);
            // What the device says is not trusted.
            let id = id.load(Relaxed);
            if let Some(bit) = 1u64.checked_shl(id).filter(|bit| self.lent & bit != 0) {
                self.lent &= !bit;
                return Some((Self::buffer(self.buffers, id as u16), Buffer::LEN.min(len.load(Relaxed) as usize)));
            }
        }
        None
    }

    pub fn has_used(&self) -> bool {
        self.shared.used.index.load(Acquire) != self.taken
    }

    /// Says whether a used buffer should raise an interrupt. One used before this returns may not.
    pub fn want_interrupts(&self, wanted: bool) {
        self.shared.available.flags.store(if wanted { 0 } else { NO_INTERRUPT }, Relaxed);
        fence(SeqCst);
    }
}
