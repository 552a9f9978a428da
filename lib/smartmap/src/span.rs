//! Runs of bytes that belong to the program or to a peer, and so cannot be slices.

/// An address and a length. It proves nothing about the memory there.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    /// The first byte.
    pub start: *mut u8,
    /// How many there are.
    pub len: usize,
}

impl Span {
    /// No bytes.
    pub const EMPTY: Self = Self::new(std::ptr::null_mut(), 0);

    /// `len` bytes from `start`.
    pub const fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len }
    }

    /// As many of the `len` bytes from `offset` as there are.
    pub fn part(self, offset: usize, len: usize) -> Self {
        Self::new(self.start.wrapping_add(offset), len.min(self.len.saturating_sub(offset)))
    }

    /// What lies beyond the first `offset` bytes.
    pub fn skip(self, offset: usize) -> Self {
        self.part(offset, usize::MAX)
    }

    /// Copies as much of `source` as fits. The two may overlap.
    ///
    /// # Safety
    /// `source` can be read and `self` written.
    pub unsafe fn fill_from(self, source: Span) {
        let len = self.len.min(source.len);
        if len != 0 && self.start != source.start {
            // SAFETY: the caller's promise.
            unsafe { std::ptr::copy(source.start, self.start, len) };
        }
    }
}
