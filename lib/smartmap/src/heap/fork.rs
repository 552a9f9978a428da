//! Gives the child of a `fork` a heap of its own, as a shared mapping would otherwise stay shared.
//!
//! Just before the fork, with the arena locked, the live blocks are copied to private memory. The child moves its
//! copy over the arena, and the parent drops its own. Neither waits for the other. `system`, `popen` and
//! `posix_spawn` do not fork, and cost nothing.

use super::arena::{Arena, Pages};
use super::{ARENA_LEN, arena};
use crate::node::{Node, advise, anonymous};
use crate::span::Span;
use crate::symbols;
use std::cell::Cell;
use std::ffi::{c_int, c_long, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering;
use std::sync::{MutexGuard, Once};

type Handler = Option<extern "C" fn()>;

/// What the forking thread carries from before the fork to after it.
struct Forking {
    arena: MutexGuard<'static, Option<Arena>>,
    /// The copy, unless none was needed or there was no memory for it.
    copy: Option<Span>,
}

thread_local!(static FORKING: Cell<Option<ManuallyDrop<Forking>>> = const { Cell::new(None) });

/// Registers our handlers before any others. So the copy is made after every other library has taken its locks, and
/// is in place before any runs in the child.
pub fn watch() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the library is never unloaded, so its handlers need no owner.
        unsafe { register(Some(before), Some(in_parent), Some(in_child), std::ptr::null_mut()) };
    });
}

unsafe fn register(before: Handler, parent: Handler, child: Handler, owner: *mut c_void) -> c_int {
    type Register = unsafe extern "C" fn(Handler, Handler, Handler, *mut c_void) -> c_int;
    // SAFETY: that is the function's type, and the caller answers for the arguments.
    symbols::next(c"__register_atfork")
        .map_or(libc::ENOSYS, |next| unsafe { symbols::function::<Register>(next)(before, parent, child, owner) })
}

/// What `pthread_atfork` calls. Other libraries' constructors run before ours.
#[unsafe(no_mangle)]
unsafe extern "C" fn __register_atfork(before: Handler, parent: Handler, child: Handler, owner: *mut c_void) -> c_int {
    watch();
    // SAFETY: the caller answers for the arguments.
    unsafe { register(before, parent, child, owner) }
}

/// The form of `fork` that runs no handlers.
#[unsafe(no_mangle)]
unsafe extern "C" fn _Fork() -> libc::pid_t {
    // SAFETY: that is the function's type, and a C library that lacks it has `fork`.
    unsafe {
        let Some(next) = symbols::next(c"_Fork") else { return libc::fork() };
        before();
        let pid = symbols::function::<unsafe extern "C" fn() -> libc::pid_t>(next)();
        if pid == 0 {
            in_child()
        } else {
            in_parent()
        }
        pid
    }
}

extern "C" fn before() {
    let arena = arena();
    let copy = arena.as_ref().and_then(|arena| {
        let len = arena.shared_extent()?.len;
        let copy = Span::new(anonymous(len, libc::PROT_READ | libc::PROT_WRITE)?, len);
        if arena.pages() == Pages::Large {
            _ = advise(copy, libc::MADV_HUGEPAGE);
        }
        // SAFETY: the copy is new, and long enough.
        unsafe { arena.copy_to(copy) };
        Some(copy)
    });
    FORKING.set(Some(ManuallyDrop::new(Forking { arena, copy })));
}

extern "C" fn in_parent() {
    if let Some(Forking { copy: Some(copy), .. }) = FORKING.take().map(ManuallyDrop::into_inner) {
        // SAFETY: nothing else knows of the copy.
        unsafe { libc::munmap(copy.start.cast(), copy.len) };
    }
}

extern "C" fn in_child() {
    let Some(Forking { mut arena, copy }) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
    crate::mpi::Session::abandon();
    if let Some(node) = Node::get() {
        // SAFETY: this is the only thread, the session is over, and the heap is put back below.
        unsafe { node.disown() };
    }
    let Some(arena) = arena.as_mut() else { return };
    let Some(extent) = arena.shared_extent() else { return };
    arena.retire();
    ARENA_LEN.store(extent.len, Ordering::Release);
    let flags = c_long::from(libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
    // SAFETY: the copy goes where the arena was until a moment ago. UCX patches libc's `mremap` with one that drops
    // the last argument.
    let restore =
        |Span { start, len }| unsafe { libc::syscall(libc::SYS_mremap, start, len, len, flags, extent.start) };
    if extent.len != 0 && copy.map(restore) != Some(extent.start as c_long) {
        let message = b"libsmartmap: no memory to copy the heap for the child of a fork\n";
        // SAFETY: it reads only the message. Another thread of the parent may have held the lock that `eprintln` takes.
        unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
        std::process::abort();
    }
}
