//! Memory that the application lends for the length of an operation.

use std::{ptr, slice};

/// Bytes that nobody else touches until the operation that holds them completes.
#[derive(Debug, Default)]
pub struct Buffer {
    address: usize,
    length: usize,
}

impl Buffer {
    /// No bytes.
    pub const EMPTY: Buffer = Buffer { address: 0, length: 0 };

    /// # Safety
    /// The bytes must stay valid and otherwise unused while the value or a part of it lives. They must be writable
    /// unless they are only sent.
    pub unsafe fn new(start: *const u8, length: usize) -> Self {
        Self { address: start.expose_provenance(), length }
    }

    /// Where it starts, in the form that Portals and peers take.
    pub fn address(&self) -> usize {
        self.address
    }

    /// How many bytes it has.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Its present contents.
    pub fn bytes(&self) -> &[u8] {
        if self.length == 0 {
            return &[];
        }
        // SAFETY: the contract of `new`.
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.address), self.length) }
    }

    /// Copies in as much of `source` as fits.
    pub fn fill(&mut self, source: &[u8]) {
        let start = ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: the contract of `new`, by which `source` is no part of this buffer.
        unsafe { ptr::copy_nonoverlapping(source.as_ptr(), start, source.len().min(self.length)) }
    }

    /// Splits off the first `length` bytes, or all if there are fewer.
    pub fn take_front(&mut self, length: usize) -> Buffer {
        let front = Buffer { address: self.address, length: length.min(self.length) };
        self.address += front.length;
        self.length -= front.length;
        front
    }
}
