//! The C library's functions that the shared heap replaces or amends. Each keeps glibc's contract.

use super::{PAGE, POLICY, Request, allocate, capacity, in_arena, out_of_memory, release, resize};
use crate::node::Node;
use std::ffi::{c_int, c_long};

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut u8 {
    allocate(Request::plain(size))
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut u8 {
    count
        .checked_mul(size)
        .map_or_else(out_of_memory, |size| allocate(Request { zeroed: true, ..Request::plain(size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut u8) {
    // SAFETY: the caller passes null or a live block.
    unsafe { release(block) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        return allocate(Request::plain(size));
    }
    // SAFETY: the caller passes a live block.
    unsafe {
        if size == 0 {
            release(block);
            return std::ptr::null_mut();
        }
        resize(block, size)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn reallocarray(block: *mut u8, count: usize, size: usize) -> *mut u8 {
    // SAFETY: the caller passes null or a live block. It goes to the program's `realloc`, which may not be ours.
    count.checked_mul(size).map_or_else(out_of_memory, |size| unsafe { libc::realloc(block.cast(), size).cast() })
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> *mut u8 {
    let aligned = |alignment| allocate(Request { alignment, ..Request::plain(size) });
    alignment.checked_next_power_of_two().map_or_else(out_of_memory, aligned)
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut u8 {
    memalign(alignment, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut *mut u8, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = allocate(Request { alignment, ..Request::plain(size) });
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller passes a place for the pointer.
    unsafe { result.write(block) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn valloc(size: usize) -> *mut u8 {
    memalign(PAGE, size)
}

#[unsafe(no_mangle)]
extern "C" fn pvalloc(size: usize) -> *mut u8 {
    size.checked_next_multiple_of(PAGE).map_or_else(out_of_memory, |size| memalign(PAGE, size))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(block: *mut u8) -> usize {
    // SAFETY: the caller passes null or a live block.
    unsafe { capacity(block) }
}

/// A program may count on zeros after `MADV_DONTNEED`, which in a shared file takes `MADV_REMOVE`.
#[unsafe(no_mangle)]
unsafe extern "C" fn madvise(start: *mut u8, len: usize, advice: c_int) -> c_int {
    let is_shared = in_arena(start) && Node::get().is_some_and(|node| !node.is_disowned());
    let discards = matches!(advice, libc::MADV_DONTNEED | libc::MADV_FREE);
    let advice = if is_shared && discards { libc::MADV_REMOVE } else { advice };
    // SAFETY: the caller keeps the call's contract.
    unsafe {
        // An allocator may call before it is ready for `dlsym` to allocate.
        match POLICY.get().and_then(|policy| policy.madvise) {
            Some(next) => next(start, len, advice),
            None => libc::syscall(libc::SYS_madvise, start, len, c_long::from(advice)) as c_int,
        }
    }
}

/// Locking the node's file at once would back every rank's whole heap.
#[unsafe(no_mangle)]
extern "C" fn mlockall(flags: c_int) -> c_int {
    let lazily = if Node::get().is_some() && flags != 0 { libc::MCL_ONFAULT } else { 0 };
    // SAFETY: it changes no memory's contents.
    unsafe { libc::syscall(libc::SYS_mlockall, c_long::from(flags | lazily)) as c_int }
}
