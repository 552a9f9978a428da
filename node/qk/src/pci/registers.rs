//! A device's registers in memory.

use crate::memory;
use qk_abi::pct::Extent;
use x86_64::instructions::port::{PortRead, PortWrite};

/// What one access moves.
pub trait Word: Copy + PortRead + PortWrite {
    /// What a read gives when no device answers.
    const ABSENT: Self;
}

impl Word for u8 {
    const ABSENT: u8 = u8::MAX;
}

impl Word for u16 {
    const ABSENT: u16 = u16::MAX;
}

impl Word for u32 {
    const ABSENT: u32 = u32::MAX;
}

/// A stretch of registers. Offsets may come from the device: outside the stretch, it is as if no device answered.
#[derive(Clone, Copy)]
pub struct Registers {
    start: usize,
    len: usize,
}

impl Registers {
    /// Maps `extent`.
    ///
    /// # Safety
    /// It must be a device's registers. Whoever writes them must tell the device of no memory but its own.
    pub unsafe fn map(extent: Extent) -> Registers {
        Registers { start: memory::device(extent).expose_provenance(), len: extent.len as usize }
    }

    /// The `len` bytes at `offset`, if they are within.
    pub fn part(self, offset: usize, len: usize) -> Option<Registers> {
        (offset.checked_add(len)? <= self.len).then(|| Registers { start: self.start + offset, len })
    }

    fn pointer<T>(self, offset: usize) -> Option<*mut T> {
        let pointer: *mut T = core::ptr::with_exposed_provenance_mut(self.part(offset, size_of::<T>())?.start);
        pointer.is_aligned().then_some(pointer)
    }

    /// Reads the register at `offset`.
    pub fn read<T: Word>(self, offset: usize) -> T {
        // SAFETY: the pointer is aligned, and within what `map` was vouched for.
        self.pointer::<T>(offset).map_or(T::ABSENT, |pointer| unsafe { pointer.read_volatile() })
    }

    /// Writes the register at `offset`.
    pub fn write<T: Word>(self, offset: usize, value: T) {
        if let Some(pointer) = self.pointer::<T>(offset) {
            // SAFETY: as for `read`.
            unsafe { pointer.write_volatile(value) }
        }
    }

    /// Writes the two registers at `offset`, which hold the low and the high half of `value`.
    pub fn write_pair(self, offset: usize, value: u64) {
        self.write(offset, value as u32);
        self.write(offset + size_of::<u32>(), (value >> u32::BITS) as u32);
    }
}
