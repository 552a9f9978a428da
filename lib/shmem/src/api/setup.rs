//! Starting and stopping, queries, the heap and ordering.

use crate::context::{Handle, out_of_range};
use crate::settings::{VENDOR, VERSION};
use crate::world::{self, MULTIPLE, SINGLE, World};
use crate::{ending, team};
use std::ffi::{c_int, c_long};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, compiler_fence, fence as full_fence};

/// The level of thread support that the program asked for, and so has.
static THREADS: AtomicI32 = AtomicI32::new(SINGLE);

pub extern "C" fn init() {
    World::start(SINGLE, true);
}

pub extern "C" fn start_pes() {
    World::start(SINGLE, false);
}

extern "C" fn init_thread(requested: c_int, provided: Option<&mut c_int>) -> c_int {
    if !(SINGLE..=MULTIPLE).contains(&requested) {
        return 1;
    }
    if World::made().is_none() {
        THREADS.store(requested, Relaxed);
    }
    World::start(requested, true);
    query_thread(provided);
    0
}

extern "C" fn query_thread(provided: Option<&mut c_int>) {
    if let Some(provided) = provided {
        *provided = THREADS.load(Relaxed);
    }
}

pub extern "C" fn finalize() {
    World::stop();
}

pub extern "C" fn global_exit(status: c_int) -> ! {
    ending::global_exit(status)
}

/// Old programs ask this, and the next, before they start.
pub extern "C" fn my_pe() -> c_int {
    World::made().map_or_else(|| world::place_in_job().0, |world| world.me).0 as c_int
}

pub extern "C" fn n_pes() -> c_int {
    World::made().map_or_else(|| world::place_in_job().1.size(), |world| world.size) as c_int
}

pub extern "C" fn pe_accessible(pe: c_int) -> c_int {
    ((pe as u32) < World::current().size).into()
}

pub extern "C" fn addr_accessible(address: *const u8, pe: c_int) -> c_int {
    pe_accessible(pe) & c_int::from(World::current().memory.find(address as usize, 1).is_some())
}

pub extern "C" fn ptr(address: *const u8, pe: c_int) -> *mut u8 {
    team_ptr(team::Handle::WORLD, address, pe)
}

extern "C" fn team_ptr(team: team::Handle, address: *const u8, pe: c_int) -> *mut u8 {
    let world = World::current();
    if team == team::Handle::INVALID {
        return null_mut();
    }
    let members = world.teams.get(team).members;
    let pe = members.get(pe).unwrap_or_else(|| out_of_range(pe, "team", members.size));
    world.memory.find(address as usize, 1).and_then(|place| world.memory.direct(pe, place)).unwrap_or(null_mut())
}

pub extern "C" fn info_get_version(major: &mut c_int, minor: &mut c_int) {
    (*major, *minor) = VERSION;
}

unsafe extern "C" fn info_get_name(name: *mut u8) {
    // SAFETY: it has room for `SHMEM_MAX_NAME_LEN` bytes.
    unsafe {
        name.copy_from(VENDOR.as_ptr(), VENDOR.len());
        name.add(VENDOR.len()).write(0);
    }
}

extern "C" fn malloc(size: usize) -> *mut u8 {
    align(1, size)
}

/// Every block suits atomics and signals.
extern "C" fn malloc_with_hints(size: usize, _hints: c_long) -> *mut u8 {
    malloc(size)
}

extern "C" fn calloc(count: usize, size: usize) -> *mut u8 {
    World::current().allocate_zeroed(count.saturating_mul(size))
}

extern "C" fn align(alignment: usize, size: usize) -> *mut u8 {
    World::current().allocate(size, alignment)
}

extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
    World::current().resize(block, size)
}

/// `shmem_finalize` has freed every block, but destructors may run after it.
extern "C" fn free(block: *mut u8) {
    if !block.is_null() && (World::active().is_some() || World::made().is_none()) {
        World::current().free(block);
    }
}

/// Both the processor and Portals keep a PE's puts to one target in order.
pub extern "C" fn fence() {
    compiler_fence(SeqCst);
}

pub extern "C" fn quiet() {
    World::current().quiet();
}

extern "C" fn ctx_quiet(context: Handle) {
    if context != Handle::INVALID {
        World::current().finish(context.open().0);
        full_fence(SeqCst);
    }
}

pub extern "C" fn barrier_all() {
    World::current().barrier();
}

pub extern "C" fn sync_all() {
    let world = World::current();
    world.everyone().sync(world);
}

/// For `shmem_pcontrol`, which is there for profilers to replace, and the cache routines: caches are coherent.
pub extern "C" fn nothing() {}

export! {
    "init" => init;
    "init_thread" => init_thread;
    "query_thread" => query_thread;
    "finalize" => finalize;
    "global_exit" => global_exit;
    "my_pe" => my_pe;
    "n_pes" => n_pes;
    "pe_accessible" => pe_accessible;
    "addr_accessible" => addr_accessible;
    "ptr" => ptr;
    "team_ptr" => team_ptr;
    "info_get_version" => info_get_version;
    "info_get_name" => info_get_name;
    "malloc" => malloc;
    "malloc_with_hints" => malloc_with_hints;
    "calloc" => calloc;
    "align" => align;
    "realloc" => realloc;
    "free" => free;
    "fence" => fence;
    "ctx_fence" => fence;
    "quiet" => quiet;
    "ctx_quiet" => ctx_quiet;
    "barrier_all" => barrier_all;
    "sync_all" => sync_all;
    "pcontrol" => nothing;
    "clear_cache_inv" => nothing;
    "set_cache_inv" => nothing;
    "clear_cache_line_inv" => nothing;
    "set_cache_line_inv" => nothing;
    "udcflush" => nothing;
    "udcflush_line" => nothing;
}

/// Cray's names.
macro_rules! export_old {
    ($($name:literal => $routine:path;)*) => {$(
        alias!($name => $routine);
        alias!("p", $name => $routine);
    )*};
}

export_old! {
    "start_pes" => start_pes;
    "_my_pe" => my_pe;
    "_num_pes" => n_pes;
    "shmalloc" => malloc;
    "shmemalign" => align;
    "shrealloc" => realloc;
    "shfree" => free;
}

alias!("my_pe" => my_pe);
alias!("num_pes" => n_pes);
