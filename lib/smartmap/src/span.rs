//! Runs of bytes that belong to the program or to a peer, and so cannot be slices.

use arithmetic::bulk;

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
    #[inline]
    pub fn part(self, offset: usize, len: usize) -> Self {
        Self::new(self.start.wrapping_add(offset), len.min(self.len.saturating_sub(offset)))
    }

    /// What lies beyond the first `offset` bytes.
    #[inline]
    pub fn skip(self, offset: usize) -> Self {
        self.part(offset, usize::MAX)
    }

    /// Copies as much of `source` as fits. The two may overlap.
    ///
    /// # Safety
    /// `source` can be read and `self` written.
    #[inline(always)]
    pub unsafe fn fill_from(self, source: Span) {
        let (from, to, len) = (source.start, self.start, self.len.min(source.len));
        // SAFETY: the caller's promise. Short copies make no call, so that a post's stores follow each other closely:
        // a reader that polls between two of them takes the cache line away.
        unsafe {
            match len {
                0 => {}
                4..8 => copy_ends::<4>(from, to, len),
                8..16 => copy_ends::<8>(from, to, len),
                16..32 => copy_ends::<16>(from, to, len),
                32..=64 => copy_ends::<32>(from, to, len),
                _ if from == to => {}
                bulk::LONG.. => bulk::copy(to, from, len),
                _ => std::ptr::copy(from, to, len),
            }
        }
    }
}

/// Copies `N` to `2 * N` bytes, as the first `N` and the last.
#[inline(always)]
unsafe fn copy_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller answers for `len` bytes at both.
    unsafe {
        let (first, last) = (from.cast::<[u8; N]>().read(), from.add(len - N).cast::<[u8; N]>().read());
        to.cast::<[u8; N]>().write(first);
        to.add(len - N).cast::<[u8; N]>().write(last);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_copied_exactly_even_with_overlap() {
        for (len, from, to) in (0..80).flat_map(|len| [(len, 0, 3), (len, 3, 0), (len, 1, 100)]) {
            let mut bytes: Vec<u8> = (0..200).collect();
            let (mut expected, all) = (bytes.clone(), Span::new(bytes.as_mut_ptr(), bytes.len()));
            expected.copy_within(from..from + len, to);
            // SAFETY: both spans are in the vector.
            unsafe { all.skip(to).fill_from(all.part(from, len)) };
            assert_eq!(bytes, expected);
        }
    }
}
