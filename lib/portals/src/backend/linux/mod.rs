//! The engine in the rank's own process, on a Linux node.
//!
//! Each rank is a node to its engine, so a peer's [`Nid`](wire::Nid) there and in the link is its rank. Messages reach
//! the node's other ranks through [`neighbours`], and all others through [`network`]. The [`station`] joins those, and
//! is driven by whoever polls or waits; while nobody does, by [`helpers`].

mod guarded;
mod helpers;
mod lanes;
mod memory;
mod neighbours;
mod network;
mod node_file;
mod office;
mod outlet;
mod rapport;
mod ring;
mod station;

use super::{Backend, Channel};
use crate::{Result, Status, lock};
use engine::{Command, Flavor};
use node_file::{NodeFile, Refusal};
use portals_sys::{PTL_FAIL, PTL_PID_IN_USE};
use qk_abi::portals::{Identity, Watch};
use station::Station;
use std::ffi::c_int;
use std::io::{self, Write};
use std::mem::{self, MaybeUninit};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

/// Made for the first interface, and kept until the process ends: peers need answers after the last has closed.
static STATION: OnceLock<&'static Station> = OnceLock::new();

/// Set in a forked child, which has a copy of the station but neither its threads nor its place in the job.
static FORKED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    if let Ok(station) = station() {
        station.take_leave();
    }
}

extern "C" fn after_fork() {
    FORKED.store(true, Relaxed);
}

#[inline]
fn station() -> Result<&'static Station> {
    STATION.get().copied().filter(|_| !FORKED.load(Relaxed)).ok_or(Status::INVALID)
}

/// Takes the rank's place in the job, unless this process has it.
fn join() -> Result<&'static Station> {
    static JOINING: Mutex<()> = Mutex::new(());
    if FORKED.load(Relaxed) {
        return Err(Status(PTL_PID_IN_USE));
    }
    let _joining = lock(&JOINING);
    station().or_else(|_| match NodeFile::claim().and_then(Station::start) {
        Ok(station) => {
            stay_loaded();
            // SAFETY: The handler only stores to an atomic.
            unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
            Ok(*STATION.get_or_init(|| station))
        }
        Err(Refusal::Taken) => Err(Status(PTL_PID_IN_USE)),
        Err(Refusal::Because(cause)) => {
            _ = writeln!(io::stderr(), "libportals: cannot open an interface: {cause}");
            Err(Status(PTL_FAIL))
        }
    })
}

/// Keeps `dlclose` from unmapping the code of our threads and handlers, as libfabric would with its providers.
fn stay_loaded() {
    let mut library = MaybeUninit::uninit();
    // SAFETY: `dladdr` fills `library` if it succeeds, and opening a library that is loaded runs none of its code.
    unsafe {
        if libc::dladdr(stay_loaded as *const _, library.as_mut_ptr()) != 0 {
            libc::dlopen(library.assume_init().dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}

pub struct Linux;

impl Backend for Linux {
    fn open(&self, flavor: Flavor) -> Result<(Box<dyn Channel>, Identity)> {
        let identity = join()?.open(flavor).map_err(status)?;
        Ok((Box::new(Commands { flavor, refusal: Ok(()) }), identity))
    }

    fn wait(&self, watches: &[Watch], timeout: Option<Duration>) -> Result<()> {
        station().map(|station| station.wait(watches, timeout))
    }

    /// `wait` itself polls before it sleeps, and knows better for how long.
    fn should_spin(&self) -> bool {
        false
    }

    fn progress(&self) -> bool {
        station().is_ok_and(Station::progress)
    }
}

/// The engine's numbers for errors are the C interface's.
fn status(error: engine::Error) -> Status {
    Status(error as c_int)
}

/// A deferred command is carried out at once, but its message waits, to share a datagram with the next ones.
struct Commands {
    flavor: Flavor,
    /// The first error of a deferred command that has not been reported.
    refusal: Result<()>,
}

impl Channel for Commands {
    fn execute(&mut self, command: Command) -> Result<u64> {
        station()?.execute(self.flavor, &command).map_err(status)
    }

    fn defer(&mut self, command: Command) -> Result<()> {
        self.refusal = self.refusal.and(station()?.defer(self.flavor, &command).map(drop).map_err(status));
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        station().map(Station::flush)
    }

    fn take_refusal(&mut self) -> Result<()> {
        mem::replace(&mut self.refusal, Ok(()))
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        if let Ok(station) = station() {
            station.close(self.flavor);
        }
    }
}
