//! The C library's functions that the shared heap replaces or amends. Each keeps glibc's contract.

use super::{PAGE, Request, allocate, capacity, out_of_memory, release, resize};
use crate::node::Node;
use std::ffi::{c_int, c_long};

/// Defines functions that return a new block, each from what it asks of one.
macro_rules! allocating {
    ($($name:ident($($argument:ident),*) => $request:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: usize),*) -> *mut u8 {
            // SAFETY: the function takes any numbers.
            allocate($request, move |next| unsafe { (next.$name)($($argument),*) })
        }
    )*};
}

allocating! {
    malloc(size) => Request::plain(size);
    calloc(count, size) => Request { zeroed: true, ..Request::plain(count.saturating_mul(size)) };
    memalign(alignment, size) => Request::aligned(alignment, size);
    aligned_alloc(alignment, size) => Request::aligned(alignment, size);
    valloc(size) => Request::aligned(PAGE, size);
    pvalloc(size) => Request::aligned(PAGE, size.checked_next_multiple_of(PAGE).unwrap_or(size));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut u8) {
    // SAFETY: the caller passes null or a live block.
    unsafe { release(block) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        // SAFETY: it takes null and any size.
        return allocate(Request::plain(size), move |next| unsafe { (next.realloc)(block, size) });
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
unsafe extern "C" fn posix_memalign(result: *mut *mut u8, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = allocate(Request::aligned(alignment, size), |next| {
        let mut block = std::ptr::null_mut();
        // SAFETY: it writes only `block`, and that only if it succeeds.
        unsafe { (next.posix_memalign)(&mut block, alignment, size) };
        block
    });
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller passes a place for the pointer.
    unsafe { result.write(block) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(block: *mut u8) -> usize {
    // SAFETY: the caller passes null or a live block.
    unsafe { capacity(block) }
}

/// Locking the node's file at once would back every rank's whole heap.
#[unsafe(no_mangle)]
extern "C" fn mlockall(flags: c_int) -> c_int {
    let lazily = if Node::get().is_some() && flags != 0 { libc::MCL_ONFAULT } else { 0 };
    // SAFETY: it changes no memory's contents.
    unsafe { libc::syscall(libc::SYS_mlockall, c_long::from(flags | lazily)) as c_int }
}
