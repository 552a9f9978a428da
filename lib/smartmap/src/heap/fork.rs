//! Gives the child of a `fork` a heap of its own, as a shared mapping would otherwise stay shared.
//!
//! Just before the fork, with the arena locked, the live blocks are copied to private memory. The child moves its
//! copy over the arena, and the parent drops its own. Neither waits for the other. `system`, `popen` and
//! `posix_spawn` do not fork, and cost nothing.

use super::arena::{Arena, Pages};
use super::{ARENA_LEN, arena, maps, stacks};
use crate::node::{Node, advise, anonymous};
use crate::span::Span;
use crate::symbols;
use std::cell::Cell;
use std::ffi::{c_int, c_long, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering;
use std::sync::{LazyLock, MutexGuard, Once};

type Handler = Option<extern "C" fn()>;
type Fork = unsafe extern "C" fn() -> libc::pid_t;

unsafe extern "C" {
    // glibc's recursive lock on its list of streams.
    safe fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_list_resetlock();
}

/// The C library's `fork` and `_Fork`. They are found on loading, as a signal handler may fork but may not look.
static NEXT: LazyLock<[Option<Fork>; 2]> = LazyLock::new(|| {
    // SAFETY: that is both functions' type.
    [c"fork", c"_Fork"].map(|name| symbols::next(name).map(|next| unsafe { symbols::function(next) }))
});

/// What the forking thread carries from before the fork to after it.
struct Forking {
    arena: MutexGuard<'static, Option<Arena>>,
    /// The copy, unless none was needed or there was no memory for it.
    copy: Option<Span>,
    /// Last, so that no handler runs until the arena is unlocked.
    _signals: BlockedSignals,
}

thread_local!(static FORKING: Cell<Option<ManuallyDrop<Forking>>> = const { Cell::new(None) });

/// Holds signals back while it lasts: the child's handler would write to the parent's heap. It has the former mask.
struct BlockedSignals(libc::sigset_t);

impl BlockedSignals {
    fn new() -> Self {
        // SAFETY: all zeros is a valid set, and the calls write only the two sets.
        unsafe {
            let (mut all, mut former) = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut former);
            Self(former)
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: it only reads the set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// Finds what a fork needs, while that is safe.
pub fn prepare() {
    LazyLock::force(&NEXT);
}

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

#[unsafe(no_mangle)]
extern "C" fn fork() -> libc::pid_t {
    extern "C" fn with_handlers() -> libc::pid_t {
        // SAFETY: the program has asked for it.
        NEXT[0].map_or(-1, |next| unsafe { next() })
    }
    stacks::on_private_stack(with_handlers)
}

/// The form of `fork` that runs no handlers, and takes none of glibc's locks.
#[unsafe(no_mangle)]
extern "C" fn _Fork() -> libc::pid_t {
    extern "C" fn without_handlers() -> libc::pid_t {
        let Some(next) = NEXT[1] else { return fork() };
        copy_heap();
        // SAFETY: the program has asked for it.
        let pid = unsafe { next() };
        if pid == 0 {
            adopt_copy()
        } else {
            drop_copy()
        }
        pid
    }
    stacks::on_private_stack(without_handlers)
}

/// `fork` is about to lock the list of streams. That must come before the arena: `fflush(NULL)` holds the list while it
/// waits for a stream, and `getline` holds a stream while it allocates.
extern "C" fn before() {
    _IO_list_lock();
    copy_heap();
}

extern "C" fn in_parent() {
    // SAFETY: `before` took the lock.
    unsafe { _IO_list_unlock() };
    drop_copy();
}

extern "C" fn in_child() {
    // SAFETY: this is the only thread. glibc has already done the same if the parent had others.
    unsafe { _IO_list_resetlock() };
    adopt_copy();
}

fn copy_heap() {
    let _signals = BlockedSignals::new();
    let arena = arena();
    let copy = arena.as_ref().zip(Node::get()).and_then(|(arena, node)| {
        let extent = arena.shared_extent().filter(|extent| extent.len != 0)?;
        let copy = Span::new(anonymous(extent.len, libc::PROT_READ | libc::PROT_WRITE)?, extent.len);
        if arena.pages() == Pages::Large {
            _ = advise(copy, libc::MADV_HUGEPAGE);
        }
        for live in arena.live() {
            // SAFETY: the copy is new, and as long as the extent, in which the blocks lie.
            unsafe { node.read(live, copy.skip(live.start as usize - extent.start as usize)) };
        }
        Some(copy)
    });
    FORKING.set(Some(ManuallyDrop::new(Forking { arena, copy, _signals })));
}

fn drop_copy() {
    if let Some(Forking { copy: Some(copy), .. }) = FORKING.take().map(ManuallyDrop::into_inner) {
        // SAFETY: nothing else knows of the copy.
        unsafe { libc::munmap(copy.start.cast(), copy.len) };
    }
}

fn adopt_copy() {
    let Some(mut forking) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
    crate::mpi::Session::abandon();
    let Some(node) = Node::get() else { return };
    let extent = forking.arena.as_ref().and_then(Arena::shared_extent);
    // SAFETY: this is the only thread, and the session is over.
    unsafe { node.disown(extent) };
    let (Some(arena), Some(extent)) = (forking.arena.as_mut(), extent) else { return };
    arena.retire();
    ARENA_LEN.store(extent.len, Ordering::Release);
    if extent.len != 0 && !forking.copy.is_some_and(|copy| replace(node, extent, copy)) {
        let message = b"libsmartmap: no memory to copy the heap for the child of a fork\n";
        // SAFETY: it reads only the message. Another thread of the parent may have held the lock that `eprintln` takes.
        unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
        std::process::abort();
    }
}

/// Moves `copy` over those parts of `extent` that are still the node's file, each with the protection that it had.
pub fn replace(node: &Node, extent: Span, copy: Span) -> bool {
    let flags = c_long::from(libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
    let mut is_whole = true;
    maps::for_each_part(extent, node.launch.inode, |Span { start, len }, access| {
        let source = copy.skip(start as usize - extent.start as usize).start;
        // SAFETY: the copy has the same contents. UCX patches libc's `mremap` with one that drops the last argument.
        is_whole &= unsafe {
            libc::syscall(libc::SYS_mremap, source, len, len, flags, start) == start as c_long
                && libc::mprotect(start.cast(), len, access) == 0
        };
    });
    // SAFETY: nothing else knows of what is left of the copy.
    unsafe { libc::syscall(libc::SYS_munmap, copy.start, copy.len) };
    is_whole
}
