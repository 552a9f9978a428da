//! Mapping memory. Addresses are plain numbers here, since most of them are another process's.

use std::ffi::{c_int, c_long};
use std::ops::Range;

pub const PAGE: usize = qk_abi::layout::PAGE as usize;
pub const LARGE_PAGE: usize = qk_abi::layout::LARGE_PAGE as usize;
pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

/// New private memory, all zeros, at `hint` if that is free.
pub fn anonymous(hint: usize, len: usize, access: c_int) -> Option<usize> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: it replaces no mapping.
    let start = unsafe { libc::mmap(hint as *mut _, len, access, flags, -1, 0) };
    (start != libc::MAP_FAILED).then_some(start as usize)
}

/// Address space that starts at a multiple of `alignment`, and at `hint` if that is free.
pub fn reserve(hint: usize, len: usize, alignment: usize) -> Option<usize> {
    Some(anonymous(hint, len + alignment, libc::PROT_NONE)?.next_multiple_of(alignment))
}

/// Changes the access to `range`. On QK, that gives it memory or fails.
///
/// # Safety
/// Nothing that uses the range is hurt by that.
pub unsafe fn protect(range: &Range<usize>, access: c_int) -> bool {
    // SAFETY: the caller's promise. An MPI's or a sanitiser's wrapper of libc's call might write to a global variable.
    unsafe { libc::syscall(libc::SYS_mprotect, range.start, range.len(), c_long::from(access)) == 0 }
}

/// Gives advice that changes no contents, and says whether it was taken.
pub fn advise(range: &Range<usize>, advice: c_int) -> bool {
    // SAFETY: callers give only such advice.
    unsafe { libc::madvise(range.start as *mut _, range.len(), advice) == 0 }
}

/// Backs a shared mapping with large pages where they fit. Linux does that for any user, whatever its policy for
/// shared memory, but only where there is already a small page.
///
/// # Safety
/// The range can be read.
pub unsafe fn collapse(range: &Range<usize>) {
    for start in (range.start.next_multiple_of(LARGE_PAGE)..range.end / LARGE_PAGE * LARGE_PAGE).step_by(LARGE_PAGE) {
        // SAFETY: the caller's promise.
        unsafe { (start as *const u8).read_volatile() };
        // The first try can fail while the small page is still on its way to the kernel's lists.
        if !(0..2).any(|_| advise(&(start..start + LARGE_PAGE), libc::MADV_COLLAPSE)) {
            return;
        }
    }
}
