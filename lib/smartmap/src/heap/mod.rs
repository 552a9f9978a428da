//! `malloc` on a Linux node: large blocks come from the rank's part of the node's file, in large pages that its peers
//! map too.
//!
//! Small blocks stay with glibc. A small message is copied through a board in any case, and after a `fork` glibc
//! resets locks and thread data in small blocks before any handler of ours could give the child its own copy.
//!
//! Large pages are backed when they are handed out, so a giant block, which may never be touched, is left private and
//! paged on demand. So is whatever the arena has no room for.

mod arena;
mod exports;
mod fork;
mod maps;
mod remap;
mod stacks;
mod underlying;

use crate::node::{Node, advise};
use crate::span::Span;
use crate::symbols::{self, Scope};
use arena::{Arena, Pages};
pub use fork::prepare as prepare_for_forks;
pub use remap::is_remapped;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use underlying::{Underlying, underlying};
use wire::smartmap::{Heap, Word};

const PAGE: usize = 4 << 10;
const LARGE_PAGE: usize = wire::smartmap::LARGE_PAGE as usize;

/// The smallest block that is shared.
const LARGE_BLOCK: usize = 32 << 10;

/// The largest block that is shared.
const GIANT_BLOCK: usize = 256 << 20;

/// The alignment that `malloc` promises.
const NATURAL_ALIGNMENT: usize = 16;

/// Set if `malloc` is ours to direct.
static POLICY: OnceLock<Policy> = OnceLock::new();

static ARENA: Mutex<Option<Arena>> = Mutex::new(None);

/// The arena's addresses, so that `free` needs no lock to tell whose block it has.
static ARENA_START: AtomicUsize = AtomicUsize::new(0);
static ARENA_LEN: AtomicUsize = AtomicUsize::new(0);

/// Whether `-heap` was given, and how much of it is left. Without it no block is counted.
static LIMITED: AtomicBool = AtomicBool::new(false);
static REMAINING: AtomicIsize = AtomicIsize::new(0);

/// Whether a request for a large block has ever come our way.
static REACHED: AtomicBool = AtomicBool::new(false);

struct Policy {
    node: &'static Node,
    /// Whether private blocks should have, and can have, large pages.
    private_large_pages: bool,
}

/// What the caller needs of a new block.
#[derive(Clone, Copy)]
struct Request {
    size: usize,
    alignment: usize,
    zeroed: bool,
}

impl Request {
    fn plain(size: usize) -> Self {
        Self::aligned(NATURAL_ALIGNMENT, size)
    }

    fn aligned(alignment: usize, size: usize) -> Self {
        Self { size, alignment, zeroed: false }
    }
}

/// Takes charge of `malloc`, unless the program has an allocator of its own.
pub fn start(node: &'static Node) {
    fork::watch();
    if !underlying().is_some_and(|next| next.is_glibc()) || !is_programs_malloc() {
        return record(node, Heap::OwnAllocator);
    }
    let private_large_pages = !node.launch.small_pages && has_transparent_huge_pages();
    let page_size = if private_large_pages { LARGE_PAGE } else { PAGE };
    _ = node.word(Word::PageSize).compare_exchange(0, page_size as u64, Relaxed, Relaxed);
    record(node, Heap::Private);
    _ = POLICY.set(Policy { node, private_large_pages });
    REMAINING.store(isize::try_from(node.launch.layout.share).unwrap_or(isize::MAX), Relaxed);
    LIMITED.store(node.launch.limited, Release);
}

/// Serves large blocks from the node's file from now on, if that can be done.
pub fn share(node: &'static Node) {
    let (Some(mapping), Some(_)) = (node.claim(), POLICY.get()) else { return };
    if !mapping.has_heaps {
        return record(node, Heap::Restricted);
    }
    arena().get_or_insert_with(|| {
        // Memory that is backed early may never be used, so unless the user chose the size, risk only half of it.
        let heap = node.heap(mapping);
        let heap = if node.launch.limited { heap } else { heap.part(0, (heap.len / 2).next_multiple_of(LARGE_PAGE)) };
        ARENA_START.store(heap.start as usize, Relaxed);
        ARENA_LEN.store(heap.len, Release);
        Arena::new(heap, if node.launch.small_pages { Pages::Small } else { Pages::Untried })
    });
    record(node, Heap::Shared);
}

/// Wrappers and helpers write the record too, so the value that says the most stands.
fn record(node: &Node, heap: Heap) {
    node.word(Word::Heap).fetch_max(heap as u64, Relaxed);
}

/// Whether the program's calls reach us. Comparing addresses would not tell, as a program that is not position
/// independent has its own address for `malloc`.
fn is_programs_malloc() -> bool {
    let (Some(malloc), Some(free)) = (Scope::GLOBAL.get(c"malloc"), Scope::GLOBAL.get(c"free")) else { return false };
    // SAFETY: those are the two functions' types.
    unsafe {
        let block = symbols::function::<unsafe extern "C" fn(usize) -> *mut c_void>(malloc)(LARGE_BLOCK);
        symbols::function::<unsafe extern "C" fn(*mut c_void)>(free)(block);
    }
    REACHED.load(Relaxed)
}

fn has_transparent_huge_pages() -> bool {
    // SAFETY: it only reads a flag of the process.
    let disabled = unsafe { libc::prctl(libc::PR_GET_THP_DISABLE, 0, 0, 0, 0) } == 1;
    let mode = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    !disabled && mode.is_ok_and(|mode| !mode.contains("[never]"))
}

fn arena() -> MutexGuard<'static, Option<Arena>> {
    ARENA.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
fn in_arena(block: *mut u8) -> bool {
    let len = ARENA_LEN.load(Acquire);
    (block as usize).wrapping_sub(ARENA_START.load(Relaxed)) < len
}

/// Whether the arena handed out `block`. Where the program has unmapped part of it, glibc may have put its own.
#[inline]
fn is_arenas(block: *mut u8) -> bool {
    in_arena(block) && (!is_remapped() || arena().as_ref().is_some_and(|arena| arena.capacity(block).is_some()))
}

/// Whether a request can go straight to the underlying allocator.
#[inline]
fn is_ordinary(size: usize) -> bool {
    size < LARGE_BLOCK && !LIMITED.load(Relaxed)
}

/// A new block, or null with `errno` set. One that is not to be shared comes from `private`, which makes the very call
/// that the program did: an allocator may build any of its functions on any other, and those calls come back to us.
#[inline]
fn allocate(request: Request, private: impl FnOnce(&Underlying) -> *mut u8) -> *mut u8 {
    let private = move || underlying().map_or_else(out_of_memory, private);
    if is_ordinary(request.size) { private() } else { allocate_with_policy(request, private) }
}

#[inline(never)]
fn allocate_with_policy(request: Request, private: impl FnOnce() -> *mut u8) -> *mut u8 {
    if request.size >= LARGE_BLOCK && !REACHED.load(Relaxed) {
        REACHED.store(true, Relaxed);
    }
    let Some(policy) = POLICY.get() else { return private() };
    let allocate = || policy.shared(request).unwrap_or_else(|| policy.private(private(), request.size));
    policy.within_limit(request.size, 0, allocate)
}

/// Frees `block`, which is null or came from [`allocate`].
#[inline]
unsafe fn release(block: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        if LIMITED.load(Relaxed) {
            REMAINING.fetch_add(capacity(block) as isize, Relaxed);
        }
        release_uncounted(block);
    }
}

/// A block for the library's own use, or null. Peers can see it if it is large, and `-heap` does not count it.
pub fn allocate_uncounted(size: usize) -> *mut u8 {
    let shared = POLICY.get().and_then(|policy| policy.shared(Request::plain(size)));
    // SAFETY: any size will do.
    shared.unwrap_or_else(|| underlying().map_or_else(out_of_memory, |next| unsafe { (next.malloc)(size) }))
}

/// Frees `block`, and leaves what remains of `-heap` as it is.
///
/// # Safety
/// It is null, or a live block from [`allocate`] or [`allocate_uncounted`].
#[inline]
pub unsafe fn release_uncounted(block: *mut u8) {
    if is_arenas(block) {
        with_block(|arena| arena.release(block, !is_remapped()));
    } else if let Some(next) = underlying() {
        // SAFETY: every other block is the underlying allocator's.
        unsafe { (next.free)(block) };
    }
}

/// How many bytes `block`, which is null or came from [`allocate`], has room for.
unsafe fn capacity(block: *mut u8) -> usize {
    if is_arenas(block) {
        with_block(|arena| arena.capacity(block))
    } else {
        // SAFETY: every other block is the underlying allocator's.
        underlying().map_or(0, |next| unsafe { (next.malloc_usable_size)(block) })
    }
}

/// Works on a block of the arena. Like glibc, it ends a program that names one that is not there.
#[inline(never)]
fn with_block<T>(work: impl FnOnce(&mut Arena) -> Option<T>) -> T {
    let result = arena().as_mut().and_then(work);
    result.unwrap_or_else(|| {
        eprintln!("libsmartmap: a pointer given to free or realloc was freed already, or is not from malloc");
        std::process::abort()
    })
}

/// `realloc`, for a block that is not null and a size that is not 0.
unsafe fn resize(block: *mut u8, size: usize) -> *mut u8 {
    let Some(next) = underlying() else { return out_of_memory() };
    // SAFETY: the caller passes a live block, and each allocator is given only its own.
    unsafe {
        let is_shared = is_arenas(block);
        let Some(policy) = POLICY.get().filter(|_| is_shared || !is_ordinary(size)) else {
            return (next.realloc)(block, size);
        };
        let old = capacity(block);
        if is_shared && (old / 2..=old).contains(&size) {
            return block;
        }
        policy.within_limit(size, old, || {
            // A move costs a copy, so a block that grows by small steps is given room for more of them.
            let roomy = if LIMITED.load(Relaxed) || size < old { size } else { size.max(old + old / 4) };
            let moved = match (is_shared || size > old).then(|| policy.shared(Request::plain(roomy))).flatten() {
                Some(moved) => moved,
                None if is_shared => policy.private((next.malloc)(size), size),
                None => return policy.private((next.realloc)(block, size), size),
            };
            if !moved.is_null() {
                Span::new(moved, size).fill_from(Span::new(block, old));
                release_uncounted(block);
            }
            moved
        })
    }
}

fn out_of_memory() -> *mut u8 {
    // SAFETY: it is this thread's `errno`.
    unsafe { *libc::__errno_location() = libc::ENOMEM };
    std::ptr::null_mut()
}

/// What libraries may be taken to hold of a heap, as on QK.
const LIBRARY_DATA: isize = 8 << 20;

impl Policy {
    /// Calls `allocate` for a block of `size` that replaces `old` bytes, unless that would go past `-heap`.
    fn within_limit(&self, size: usize, old: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        if !LIMITED.load(Relaxed) {
            return allocate();
        }
        let growth = isize::try_from(size.saturating_sub(old)).unwrap_or(isize::MAX);
        // What libraries have taken does not keep a program from having its whole heap as one block.
        let share = self.node.launch.layout.share as isize;
        let is_only_block = |remaining| size as u64 <= share as u64 && share - remaining <= LIBRARY_DATA.min(share / 2);
        let fits = |remaining| growth == 0 || growth <= remaining || is_only_block(remaining);
        let take = |remaining: isize| fits(remaining).then(|| remaining - growth);
        if REMAINING.fetch_update(Relaxed, Relaxed, take).is_err() {
            self.node.word(Word::Refused).store(size as u64, Relaxed);
            return out_of_memory();
        }
        let block = allocate();
        // SAFETY: the block has just been allocated.
        let grown = if block.is_null() { 0 } else { unsafe { capacity(block) as isize - old as isize } };
        REMAINING.fetch_add(growth - grown, Relaxed);
        block
    }

    /// A block from the arena, if it belongs there and there is room.
    fn shared(&self, request: Request) -> Option<*mut u8> {
        let can_align = request.alignment.is_power_of_two() && request.alignment <= LARGE_PAGE;
        if !(LARGE_BLOCK..=GIANT_BLOCK).contains(&request.size) || !can_align || is_remapped() {
            return None;
        }
        let mut guard = arena();
        let arena = guard.as_mut()?;
        let pages = arena.pages();
        // An old kernel has large pages for private memory only, and a program's own work gains more from them.
        if pages == Pages::Small && self.private_large_pages && request.size >= 2 * LARGE_PAGE {
            return None;
        }
        let (block, used) = arena.allocate(request.size, request.alignment)?;
        if arena.pages() != pages {
            let page_size = if arena.pages() == Pages::Large { LARGE_PAGE } else { PAGE };
            self.node.word(Word::PageSize).store(page_size as u64, Relaxed);
        }
        drop(guard);
        if request.zeroed {
            // SAFETY: it is part of the new block.
            unsafe { used.start.write_bytes(0, used.len) };
        }
        Some(block)
    }

    /// Asks for large pages for a private block that the rank could afford to have backed whole.
    fn private(&self, block: *mut u8, size: usize) -> *mut u8 {
        let affordable = LARGE_PAGE..=self.node.launch.layout.share as usize;
        if self.private_large_pages && !block.is_null() && affordable.contains(&size) {
            // Advice for less than glibc's whole mapping would split it, and `realloc` could no longer remap it.
            let lead = block as usize % PAGE;
            // SAFETY: the block has just been allocated.
            let len = (lead + unsafe { capacity(block) }).next_multiple_of(PAGE);
            _ = advise(Span::new(block.wrapping_sub(lead), len), libc::MADV_HUGEPAGE);
        }
        block
    }
}
