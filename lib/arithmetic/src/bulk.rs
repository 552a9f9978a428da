//! Long copies between ranks, at the sizes where glibc's `memcpy` chooses badly.

use std::arch::x86_64::{__cpuid, __m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
use std::sync::LazyLock;

/// From about the size of a core's own cache, glibc gives up the processor's string instructions for a slower loop.
/// A shorter copy gains nothing from [`copy`].
pub const LONG: usize = 512 << 10;

/// So long copies go in pieces of this size.
const PIECE: usize = 64 << 10;

/// From here on, source and target overflow a core's share of the last cache. An ordinary store would then read each
/// line from memory only to overwrite it.
const UNCACHED: usize = 4 << 20;

const LINE: usize = 64;

/// On AMD's processors glibc takes the cache of all dies for one, and so streams only from hundreds of megabytes. On
/// Intel's its own choice stands: some of them stream slowly.
static SHOULD_STREAM: LazyLock<bool> = LazyLock::new(|| __cpuid(0).ebx.to_le_bytes() == *b"Auth");

/// As `memmove`. Other cores see the copy after every earlier store, and before any later one.
///
/// # Safety
/// `len` bytes can be read at `from` and written at `to`.
#[inline(never)]
pub unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller's promise. Only `copy_from` is given buffers that overlap, and then whole.
    unsafe {
        match len {
            _ if to.addr().abs_diff(from.addr()) < len => to.copy_from(from, len),
            ..UNCACHED => {
                (0..len).step_by(PIECE).for_each(|at| to.add(at).copy_from(from.add(at), PIECE.min(len - at)))
            }
            _ => {
                // Streaming stores, ours or glibc's, may pass earlier ones too. `shmem_fence` relies on that order.
                _mm_sfence();
                if *SHOULD_STREAM { stream(to, from, len) } else { to.copy_from(from, len) }
            }
        }
    }
}

/// Copies with stores that bypass the cache.
///
/// # Safety
/// As for [`copy`], and the buffers do not overlap.
unsafe fn stream(to: *mut u8, from: *const u8, len: usize) {
    let head = to.align_offset(LINE).min(len);
    let tail = len - (len - head) % LINE;
    // SAFETY: the caller answers for `len` bytes at both, and each streaming store is aligned.
    unsafe {
        to.copy_from_nonoverlapping(from, head);
        for line in (head..tail).step_by(LINE) {
            let (to, from) = (to.add(line).cast::<__m128i>(), from.add(line).cast::<__m128i>());
            (0..LINE / size_of::<__m128i>()).for_each(|at| _mm_stream_si128(to.add(at), _mm_loadu_si128(from.add(at))));
        }
        // Otherwise a later store, such as the flag that announces these, may pass them.
        _mm_sfence();
        to.add(tail).copy_from_nonoverlapping(from.add(tail), len - tail);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(copy: unsafe fn(*mut u8, *const u8, usize), len: usize, from: usize, to: usize) {
        let mut bytes: Vec<u8> = (0..from.max(to) + len + LINE).map(|at| (at % 251) as u8).collect();
        let (mut expected, start) = (bytes.clone(), bytes.as_mut_ptr());
        expected.copy_within(from..from + len, to);
        // SAFETY: both runs are in the vector.
        unsafe { copy(start.add(to), start.add(from), len) };
        assert!(bytes == expected, "{len} bytes from {from} to {to}");
    }

    #[test]
    fn streaming_is_exact_at_every_alignment() {
        (0..200).for_each(|len| (200..200 + LINE).for_each(|to| check(stream, len, len % 7, to + 8)));
    }

    #[test]
    fn long_copies_are_exact_even_with_overlap() {
        for len in [LONG + 3, UNCACHED + 67] {
            [(1, len + 5), (0, 3), (3, 0)].into_iter().for_each(|(from, to)| check(copy, len, from, to));
        }
    }
}
