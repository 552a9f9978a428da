//! How a PE leaves: by `shmem_finalize`, by exiting without it, or by `shmem_global_exit`.
//!
//! A PE that leaves must stay until all do, since they may still use its memory. If they are waiting for it instead,
//! the job would hang. So each PE keeps a word that says what it is doing, and one that has left watches those words.

use crate::atomic::{Change, Width, Word};
use crate::fault::{self, fatal};
use crate::memory::Place;
use crate::world::{UNWATCHED, World};
use crate::{Pe, locked};
use std::ffi::{CStr, c_int, c_void};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};
use wire::runtime::Step;

/// Each PE's word. It is [`RUNNING`], [`LEFT`], or the number of a long wait above a count of its ticks.
const STATE: Place = Place::control(0);
const RUNNING: u64 = 0;
const LEFT: u64 = u64::MAX;
const TICK_BITS: u32 = 32;

/// On PE 0: whether some PE has said that it has deserted, and is being kept waiting.
const WARNED: Place = Place::control(size_of::<u64>());

/// How long the others may go on after one PE has exited without `shmem_finalize`. Then the job ends if it has threads,
/// whose waits prove nothing. If not, the user is told: a PE that polls for ever looks just like one that works.
const GRACE: Duration = Duration::from_secs(10);

/// The status given to `shmem_global_exit`.
static GLOBAL_EXIT: OnceLock<c_int> = OnceLock::new();

/// Whether the program is exiting with 0.
static EXITS_WELL: AtomicBool = AtomicBool::new(false);

static VIGIL: Mutex<Vigil> = Mutex::new(Vigil {
    waits: 0,
    way: Way::Finalize,
    since: None,
    has_warned: false,
    running: Pe(0),
    stalled: Vec::new(),
});

/// How a PE came to leave.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Finalize,
    /// It exited, as a program that began with `start_pes` may.
    Exit,
    /// It exited, though it should have called `shmem_finalize`.
    Desertion,
}

struct Vigil {
    /// How many long waits this PE has had.
    waits: u32,
    way: Way,
    since: Option<Instant>,
    has_warned: bool,
    /// The PE that was last seen running, and so probably still is.
    running: Pe,
    /// The states of the PEs that had not left, when none was running.
    stalled: Vec<(Pe, u64)>,
}

fn state_of(world: &World, pe: Pe) -> u64 {
    world.fetch(Word::new(pe, STATE, Width::Eight), Change::Nothing)
}

fn set_state(world: &World, state: u64) {
    world.update(&UNWATCHED, Word::new(world.me, STATE, Width::Eight), Change::Set(state));
}

pub fn has_left(world: &World) -> bool {
    state_of(world, world.me) == LEFT
}

/// A long wait for other PEs goes on.
pub fn stall(world: &World) {
    if let Some(&status) = GLOBAL_EXIT.get() {
        // An exit handler has called a collective routine.
        fault::leave(status);
    }
    let mut vigil = locked(&VIGIL);
    match state_of(world, world.me) {
        LEFT => vigil.watch(world),
        // Another thread, or an operation that is still on its way, could set things moving again.
        _ if world.has_threads || world.network.as_ref().is_some_and(|network| !network.under_way().is_empty()) => {}
        RUNNING => {
            vigil.waits += 1;
            set_state(world, u64::from(vigil.waits) << TICK_BITS);
        }
        state => set_state(world, state + 1),
    }
}

/// It has ended.
pub fn resume(world: &World) {
    if !has_left(world) {
        set_state(world, RUNNING);
    }
}

impl Vigil {
    /// Ends the job if every PE that has not left has stayed in one wait, and looked again, since all were waiting.
    fn watch(&mut self, world: &World) {
        let how =
            if self.way == Way::Finalize { "called shmem_finalize" } else { "exited without calling shmem_finalize" };
        let is_overdue = self.way == Way::Desertion && self.since.get_or_insert_with(Instant::now).elapsed() >= GRACE;
        if is_overdue && world.has_threads {
            fatal!("this PE {how}, and {} seconds later others have not finished", GRACE.as_secs());
        }
        let census = self.census(world);
        if is_overdue && census.is_none() && !mem::replace(&mut self.has_warned, true) {
            self.warn(world, how);
        }
        let now = census.unwrap_or_default();
        let pairs = || self.stalled.iter().zip(&now);
        let is_same_wait =
            |(before, now): (&(Pe, u64), &(Pe, u64))| before.0 == now.0 && (before.1 ^ now.1) >> TICK_BITS == 0;
        if now.is_empty() || now.len() != self.stalled.len() || !pairs().all(is_same_wait) {
            self.stalled = now;
        } else if pairs().all(|(before, now)| now.1 >= before.1 + 2) {
            fatal!("this PE {how}, but {} still waits, and no PE is left to end that wait", now[0].0);
        }
    }

    /// Says what the job is waiting for, unless another PE has.
    fn warn(&self, world: &World, how: &str) {
        if world.fetch(Word::new(Pe(0), WARNED, Width::Eight), Change::Set(1)) == 0 {
            let (seconds, running) = (GRACE.as_secs(), self.running);
            fault::say(format_args!(
                "this PE {how}, and {seconds} seconds later {running} still runs; the job hangs if it polls for this PE"
            ));
        }
    }

    /// The states of the PEs that have not left, unless one is running.
    fn census(&mut self, world: &World) -> Option<Vec<(Pe, u64)>> {
        let mut stalled = Vec::new();
        for pe in (self.running.0..world.size).chain(0..self.running.0).map(Pe) {
            match state_of(world, pe) {
                RUNNING => {
                    self.running = pe;
                    return None;
                }
                LEFT => {}
                state => stalled.push((pe, state)),
            }
        }
        Some(stalled)
    }
}

/// Notes that the PE takes part from now on.
pub fn join(world: &World) {
    set_state(world, RUNNING);
}

/// Completes the PE's operations, and waits until every PE has left and none will touch another's memory again.
pub fn leave(world: &World, way: Way) {
    let drain = || world.network.iter().for_each(|network| world.finish(network.under_way()));
    fault::flush_output();
    drain();
    locked(&VIGIL).way = way;
    set_state(world, LEFT);
    world.leavers().sync(world);
    drain();
    launcher::barrier();
    launcher::tell(Step::ShmemFinalize);
}

/// Whether `shmem_global_exit` has been called.
pub fn is_global_exit() -> bool {
    GLOBAL_EXIT.get().is_some()
}

/// Exits as a program normally does, and has yod end the job with this PE.
pub fn global_exit(status: c_int) -> ! {
    if GLOBAL_EXIT.set(status).is_err() {
        fault::leave(status);
    }
    launcher::tell(Step::GlobalExit(status));
    std::process::exit(status)
}

/// Arranges to learn the status with which the program exits.
pub fn expect_exit() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn note(status: c_int, _: *mut c_void) {
        EXITS_WELL.store(status as u8 == 0, Relaxed);
    }
    // SAFETY: the library is never unloaded.
    unsafe { on_exit(note, std::ptr::null_mut()) };
}

/// This runs after the program's exit handlers and destructors, which may still make calls, and before Portals closes.
#[cfg_attr(not(test), used, unsafe(link_section = ".fini_array"))]
#[cfg_attr(test, expect(dead_code, reason = "the unit tests do not link Portals"))]
static ON_UNLOAD: extern "C" fn() = on_unload;

/// A PE that exits with 0 finalises first. With any other status, or in the midst of MPI, its exit ends the job.
extern "C" fn on_unload() {
    if EXITS_WELL.load(Relaxed)
        && World::active().is_some()
        && mpi_says(c"PMPI_Initialized") == mpi_says(c"PMPI_Finalized")
    {
        World::stop_at_exit();
    }
}

/// The answer of one of the two queries that an MPI library takes at any time. Without MPI, it is no.
fn mpi_says(query: &CStr) -> bool {
    type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
    let mut flag = 0;
    // SAFETY: that is both queries' type.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, query.as_ptr());
        mem::transmute::<*mut c_void, Option<Query>>(found).map(|query| query(&mut flag));
    }
    flag != 0
}
