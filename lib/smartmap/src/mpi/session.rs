//! What lasts from `MPI_Init` to `MPI_Finalize`, and how the ranks agree to have it.

use super::abi::{Abi, Handle};
use super::datatype::Catalogue;
use super::library::{Library, output};
use super::registry::Registry;
use super::{Outcome, check};
use crate::node::Node;
use crate::space::{Space, Window};
use crate::span::Span;
use crate::symbols::{self, Symbol};
use crate::team::{Boards, Patience};
use crate::{heap, launcher};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use wire::smartmap::{Collectives, MpiReport, Request, WITHOUT_PROCESS_VM};

/// The libraries through which an MPI reaches buffers in a GPU's memory.
const GPU_DRIVERS: [&str; 4] = ["/libcuda.so", "/libamdhip64.so", "/libhsa-runtime64.so", "/libze_loader.so"];

/// The largest job in which every rank sends to every other as it ends. Larger ones do not run over TCP.
const MAX_FAREWELLS: usize = 256;

/// The session, which is never freed, while it is on.
static SESSION: AtomicPtr<Session> = AtomicPtr::new(null_mut());

/// The state of a process whose job has the fast path on.
pub struct Session {
    pub(super) mpi: Library,
    pub(super) catalogue: Catalogue,
    pub(super) registry: Registry,
    /// This process's view of its peers.
    pub space: Space,
    /// What it has done.
    pub counts: Counts,
    pub(super) patience: Patience,
    /// The node of each rank of `MPI_COMM_WORLD`.
    pub(super) nodes: Vec<u32>,
    /// The other ranks of this node, in the order of their process ids.
    neighbours: Vec<Introduction>,
    boards: Mutex<Boards>,
    /// A communicator with no messages, so that probing it always drives MPI's progress. It has every
    /// rank, as MPICH answers for a communicator of one without looking any further.
    silent: Handle,
    process_vm: bool,
    /// Whether MPI may have the faults that `matched`, `persistent` and `finalize` mend.
    pub(super) is_open_mpi_on_provider: bool,
}

/// A count that costs no more than a plain addition, and so may lose some if threads add at once.
#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    /// Adds `amount`, and returns the sum.
    #[inline]
    pub fn add(&self, amount: u64) -> u64 {
        let sum = self.0.load(Relaxed) + amount;
        self.0.store(sum, Relaxed);
        sum
    }
}

/// The counts of an [`MpiReport`].
#[derive(Default)]
pub struct Counts {
    pub fast_calls: Count,
    pub passed_calls: Count,
    pub copied_bytes: Count,
}

impl Counts {
    fn report(&self, collectives: Collectives, process_vm: bool) {
        let [fast_calls, passed_calls, copied_bytes] =
            [&self.fast_calls, &self.passed_calls, &self.copied_bytes].map(|count| count.0.load(Relaxed));
        launcher::ask(Request::Report(MpiReport { collectives, process_vm, fast_calls, passed_calls, copied_bytes }));
    }
}

/// What each rank tells all the others.
#[derive(Clone, Copy)]
#[repr(C)]
struct Introduction {
    window: Window,
    node: u32,
    pid: libc::pid_t,
    sees_heaps: bool,
    has_gpu: bool,
}

/// What a process has for reaching its peers.
struct Place {
    node: u32,
    space: Space,
    boards: Option<Span>,
    sees_heaps: bool,
    crowded: bool,
}

impl Place {
    fn find() -> Option<Self> {
        let nid = std::env::var("YOD_NID").ok()?.parse().ok()?;
        let Some(node) = Node::get() else {
            let space = Space::attach()?;
            return Some(Self { node: nid, space, boards: None, sees_heaps: true, crowded: space.is_crowded() });
        };
        let mapping = node.claim()?;
        heap::share(node);
        node.close_on_exec();
        let heap = node.heap(mapping);
        let space = Space::mapped(mapping.base, heap.start as usize..heap.start as usize + heap.len);
        let (boards, crowded) = (Some(node.boards(mapping)), node.launch.crowded);
        Some(Self { node: nid, space, boards, sees_heaps: mapping.has_heaps, crowded })
    }
}

impl Session {
    /// The session, if it is on.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        // SAFETY: a session is never freed.
        unsafe { SESSION.load(Acquire).as_ref() }
    }

    /// Turns the session off for good, without a word to anyone.
    pub fn abandon() {
        SESSION.store(null_mut(), Release);
    }

    /// Runs `init`, which starts the MPI library that holds `symbol`, and then the session if every rank can have one.
    pub(super) fn start(symbol: Symbol, init: impl FnOnce() -> c_int) -> c_int {
        static STARTED: AtomicBool = AtomicBool::new(false);
        let place = (!STARTED.swap(true, Relaxed) && launcher::is_present()).then(Place::find).flatten();
        let Some(place) = place else { return init() };
        let process_vm = probe_process_vm();
        let mpi = Library::find(symbol);
        let joined = mpi.is_some() && launcher::ask(Request::Join);
        let code = init();
        if code == 0 {
            let collectives = match mpi {
                None => Ok(Collectives::UnknownMpi),
                // SAFETY: MPI has started, and every rank comes this way.
                Some(mpi) if joined && launcher::ask(Request::Agree) => unsafe { Self::open(mpi, place, process_vm) },
                Some(_) => Ok(Collectives::NotEverywhere),
            };
            // MPI's errors are fatal until the program says otherwise, which it has had no chance to do.
            Counts::default().report(collectives.unwrap_or(Collectives::UnknownMpi), process_vm);
            if Node::get().is_none() && !uses_provider() {
                launcher::ask(Request::WithoutProvider);
            }
        }
        code
    }

    unsafe fn open(mpi: Library, mut place: Place, process_vm: bool) -> Outcome<Collectives> {
        let is_driver = |path: &std::ffi::CString| GPU_DRIVERS.iter().any(|name| path.to_string_lossy().contains(name));
        let me = Introduction {
            window: place.space.window,
            node: place.node,
            pid: std::process::id() as libc::pid_t,
            sees_heaps: place.sees_heaps,
            has_gpu: symbols::loaded_libraries().iter().any(is_driver),
        };
        // SAFETY: the caller's promise.
        let ranks = unsafe { mpi.gather(mpi.world, output(|size| (mpi.Comm_size)(mpi.world, size))? as usize, me)? };
        if mpi.abi == Abi::Mpich && Node::get().is_some() {
            unlink_mpich_segments();
        }
        if ranks.iter().any(|rank| rank.has_gpu) {
            return Ok(Collectives::Accelerator);
        }
        let mut neighbours: Vec<_> = ranks.iter().copied().filter(|rank| rank.node == me.node).collect();
        if !neighbours.iter().all(|rank| rank.sees_heaps) {
            place.space.window = place.space.window.closed();
            neighbours.clear();
        }
        neighbours.retain(|rank| rank.pid != me.pid);
        neighbours.sort_by_key(|rank| rank.pid);

        // SAFETY: the handles are MPI's own. `MPI_Finalize` starts by deleting the attributes of `MPI_COMM_SELF`, the
        // newest first, so ours goes after any that may still call collectives.
        let silent = unsafe {
            let key = output(|key| (mpi.Comm_create_keyval)(do_not_copy, close, key, null_mut()))?;
            check((mpi.Comm_set_attr)(mpi.comm_self, key, null_mut()))?;
            output(|silent| (mpi.Comm_dup)(mpi.world, silent))?
        };
        let session = Self {
            catalogue: Catalogue::new(&mpi)?,
            registry: Registry::new(&mpi)?,
            is_open_mpi_on_provider: mpi.abi == Abi::OpenMpi && uses_provider(),
            mpi,
            space: place.space,
            counts: Counts::default(),
            patience: Patience { progress: || Self::get().map_or((), Self::progress), crowded: place.crowded },
            nodes: ranks.iter().map(|rank| rank.node).collect(),
            neighbours,
            boards: Mutex::new(Boards::new(place.boards)),
            silent,
            process_vm,
        };
        if session.is_open_mpi_on_provider {
            // SAFETY: the caller is in `MPI_Init`, and a session is opened once.
            unsafe { super::persistent::mend(&session.mpi) };
        }
        SESSION.store(Box::leak(Box::new(session)), Release);
        Ok(Collectives::On)
    }

    /// Lets MPI move the process's other messages. Call it only where the program has called MPI.
    pub(super) fn progress(&self) {
        // SAFETY: the communicator is valid, and has a rank 0.
        unsafe { (self.mpi.Iprobe)(0, 0, self.silent, &mut 0, self.mpi.abi.status_ignore()) };
    }

    /// What can be seen of process `pid`, if it is another rank of this node.
    pub fn window_of(&self, pid: libc::pid_t) -> Option<&Window> {
        self.neighbours.binary_search_by_key(&pid, |rank| rank.pid).ok().map(|index| &self.neighbours[index].window)
    }

    pub(super) fn boards(&self) -> MutexGuard<'_, Boards> {
        self.boards.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps an attribute from a communicator's duplicates.
pub unsafe extern "C" fn do_not_copy(
    _: Handle,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    keep: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a place for the flag.
    unsafe { keep.write(0) };
    0
}

/// Ends the session. On QK a rank's boards go with it, so none may exit while another could still be reading them.
unsafe extern "C" fn close(_: Handle, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    let Some(session) = Session::get() else { return 0 };
    let (mpi, mut silent, size) = (&session.mpi, session.silent, session.nodes.len());
    // Over TCP, MPICH's UCX layer ends by waiting for an answer from each rank that it has sent to, and then stops
    // answering. It hangs unless every rank has sent to every other, and all have left MPI before the first one asks.
    let is_fragile = mpi.abi == Abi::Mpich && size <= MAX_FAREWELLS;
    // SAFETY: all of MPI still works at this point of `MPI_Finalize`.
    unsafe {
        if is_fragile {
            let (ones, places) = (vec![1; size], Vec::from_iter(0..size as c_int));
            let (mut sent, mut received) = (vec![0; size], vec![0; size]);
            let (ones, places, byte) = (ones.as_ptr(), places.as_ptr(), mpi.byte);
            (mpi.Alltoallv)(sent.as_mut_ptr(), ones, places, byte, received.as_mut_ptr(), ones, places, byte, silent);
        } else {
            (mpi.Barrier)(silent);
        }
        Session::abandon();
        (mpi.Comm_free)(&mut silent);
    }
    session.counts.report(Collectives::On, session.process_vm);
    if is_fragile {
        launcher::barrier();
    }
    0
}

/// Whether MPI has chosen our libfabric provider, which otherwise is not loaded.
fn uses_provider() -> bool {
    symbols::loaded_libraries().iter().any(|path| path.to_bytes().ends_with(b"/libcatamount-fi.so"))
}

/// MPICH 5 keeps the name of its shared memory until it finalises, so a job that is killed would leave that behind.
/// Once every rank has started MPI, none needs the name.
fn unlink_mpich_segments() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let paths = maps.lines().filter_map(|line| line.split_ascii_whitespace().last());
    paths.filter(|path| path.starts_with("/dev/shm/mpich_")).for_each(|path| _ = std::fs::remove_file(path));
}

/// Whether `process_vm_readv` is allowed. If it is not, tells MPI, which would find out only by failing.
fn probe_process_vm() -> bool {
    let mut bytes = [0_u8; 2];
    let [target, source] = bytes.each_mut().map(|byte| libc::iovec { iov_base: (&raw mut *byte).cast(), iov_len: 1 });
    // SAFETY: it copies one of our bytes to the other.
    let allowed = unsafe { libc::process_vm_readv(libc::getpid(), &target, 1, &source, 1, 0) } == 1;
    for (name, value) in WITHOUT_PROCESS_VM {
        if !allowed && std::env::var_os(name).is_none() {
            // SAFETY: `MPI_Init` sets variables too, so no other thread of the program may be reading them now.
            unsafe { std::env::set_var(name, value) };
        }
    }
    allowed
}
