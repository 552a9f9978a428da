//! `mmap`, `munmap`, `mremap` and `madvise` on a block of the shared heap, which programs take for private memory.
//!
//! Once a program has replaced any of the heap's pages, its peers no longer see what it does. So from then on the rank
//! lends nothing, and takes no new block from the arena.
//!
//! UCX and Open MPI find these functions with `dlsym` and overwrite their code. They must find glibc's, or they would
//! miss the pages that glibc gives back. So ours have glibc's symbol version, but not as their default: a program's
//! references bind to them, and `dlsym` passes them over.
#![cfg_attr(not(symbol_versions), expect(dead_code, reason = "this linker cannot export the functions"))]

use super::{ARENA_LEN, ARENA_START, PAGE, fork, maps, out_of_memory, record};
use crate::node::{Node, anonymous};
use crate::span::Span;
use crate::symbols::{self, c_name};
use std::ffi::{CStr, c_int, c_long};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use wire::smartmap::Heap;

static REMAPPED: AtomicBool = AtomicBool::new(false);

/// Whether the program has replaced or unmapped any page of the arena.
#[inline]
pub fn is_remapped() -> bool {
    REMAPPED.load(Relaxed)
}

macro_rules! export {
    ($($name:literal => $function:ident),*) => {$(
        #[cfg(symbol_versions)]
        std::arch::global_asm!(
            ".pushsection .text",
            concat!(".globl \"", $name, "@GLIBC_2.2.5\""),
            concat!(".type \"", $name, "@GLIBC_2.2.5\", @function"),
            concat!("\"", $name, "@GLIBC_2.2.5\": jmp {}"),
            ".popsection",
            sym $function,
        );
    )*};
}

export!("mmap" => mmap, "mmap64" => mmap, "munmap" => munmap, "mremap" => mremap, "madvise" => madvise);

/// The definition that follows ours. Every argument of these functions is an integer in a register.
struct Next {
    function: OnceLock<unsafe extern "C" fn(usize, ...) -> isize>,
    sought: AtomicBool,
}

impl Next {
    /// Calls it. While it is being sought, which may allocate and so come back here, the system call stands in.
    unsafe fn call(&self, name: &CStr, number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> isize {
        // SAFETY: that is how the function is called, and the caller answers for the arguments.
        unsafe {
            if !self.sought.swap(true, Relaxed)
                && let Some(next) = symbols::next(name)
            {
                _ = self.function.set(symbols::function(next));
            }
            match self.function.get() {
                Some(next) => next(a, b, c, d, e, f),
                None => libc::syscall(number, a, b, c, d, e, f) as isize,
            }
        }
    }
}

macro_rules! next {
    ($name:ident, $number:ident, $($argument:expr),*) => {{
        static NEXT: Next = Next { function: OnceLock::new(), sought: AtomicBool::new(false) };
        let mut given = [$($argument as usize),*].into_iter();
        NEXT.call(c_name!($name), libc::$number, std::array::from_fn(|_| given.next().unwrap_or(0)))
    }};
}

/// The pages of the arena that a call names, if there are any and its address is valid.
fn in_arena(start: *mut u8, len: usize) -> Option<(&'static Node, Span)> {
    let (arena_len, arena) = (ARENA_LEN.load(Acquire), ARENA_START.load(Relaxed));
    let end = (start as usize).checked_add(len)?.checked_next_multiple_of(PAGE)?.min(arena + arena_len);
    let first = arena.max(start as usize);
    let node = Node::get().filter(|_| first < end && (start as usize).is_multiple_of(PAGE))?;
    Some((node, Span::new(first as *mut u8, end - first)))
}

/// Notes that these pages are about to be replaced, and returns those that are in the arena, if that is shared.
fn withdraw(start: *mut u8, len: usize) -> Option<(&'static Node, Span)> {
    let (node, pages) = in_arena(start, len)?;
    REMAPPED.store(true, Relaxed);
    (!node.is_disowned()).then(|| {
        record(node, Heap::Remapped);
        (node, pages)
    })
}

unsafe extern "C" fn mmap(start: *mut u8, len: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> isize {
    if flags & libc::MAP_FIXED != 0 {
        withdraw(start, len);
    }
    // SAFETY: the caller answers for the arguments.
    unsafe { next!(mmap, SYS_mmap, start, len, access, flags, file, offset) }
}

unsafe extern "C" fn munmap(start: *mut u8, len: usize) -> c_int {
    withdraw(start, len);
    // SAFETY: the caller answers for the arguments.
    unsafe { next!(munmap, SYS_munmap, start, len) as c_int }
}

unsafe extern "C" fn mremap(start: *mut u8, len: usize, new_len: usize, flags: c_int, target: *mut u8) -> isize {
    if flags & libc::MREMAP_FIXED != 0 {
        withdraw(target, new_len);
    }
    // The pages become private first. A mapping of the node's file would grow into other blocks.
    if let Some((node, pages)) = withdraw(start, len) {
        let copy = anonymous(pages.len, libc::PROT_READ | libc::PROT_WRITE).map(|copy| Span::new(copy, pages.len));
        // SAFETY: the pages are the arena's, and the copy is new and as long.
        let copy = copy.inspect(|&copy| unsafe { node.read(pages, copy) });
        if !copy.is_some_and(|copy| fork::replace(node, pages, copy)) {
            out_of_memory();
            return -1;
        }
    }
    // SAFETY: the caller answers for the arguments.
    unsafe { next!(mremap, SYS_mremap, start, len, new_len, flags, target) }
}

unsafe extern "C" fn madvise(start: *mut u8, len: usize, advice: c_int) -> c_int {
    // SAFETY: the caller answers for the arguments. Where it discards pages, so may we.
    let next = |Span { start, len }, advice: c_int| unsafe { next!(madvise, SYS_madvise, start, len, advice) as c_int };
    let discards = matches!(advice, libc::MADV_DONTNEED | libc::MADV_FREE);
    let Some((node, pages)) = in_arena(start, len).filter(|(node, _)| discards && !node.is_disowned()) else {
        return next(Span::new(start, len), advice);
    };
    // Only a hole in the file reads as zeros. None may be made in a file that the program has mapped there.
    let mut result = next(Span::new(start, len), libc::MADV_DONTNEED);
    let mut punch = |part, _| result |= next(part, libc::MADV_REMOVE);
    if is_remapped() {
        maps::for_each_part(pages, node.launch.inode, punch)
    } else {
        punch(pages, 0)
    }
    result
}
