//! This PE's part in the job, and how it starts and stops.

use crate::ending::{self, Way};
use crate::fault::{self, Size, fatal};
use crate::host::{self, Host};
use crate::memory::heap::{Blocks, SLACK};
use crate::memory::{CONTROL_BYTES, HEAP_ALIGNMENT, MAX_HEAP, Memory};
use crate::network::{Network, Pending};
use crate::settings::{self, HeapSize};
use crate::team::Teams;
use crate::{Pe, context, locked};
use std::ffi::c_int;
use std::ops::Range;
use std::ptr::{self, null_mut};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, fence};
use wire::runtime::Step;
use wire::{Nid, Rank, RankMap, Run};

/// `SHMEM_THREAD_SINGLE` and `SHMEM_THREAD_MULTIPLE`.
pub const SINGLE: c_int = 0;
pub const MULTIPLE: c_int = 3;

/// The most address space that the heaps of a node's PEs take together, unless the user chooses their size.
const MOST_RESERVED: u64 = 32 << 40;

/// Counts the library's own operations, for which only `shmem_finalize` waits.
pub static UNWATCHED: Pending = Pending::new();

/// The world, between `shmem_init` and `shmem_finalize`.
static ACTIVE: AtomicPtr<World> = AtomicPtr::new(null_mut());

/// The world, from the first `shmem_init` on. It is never freed, so a later `shmem_init` takes it up again.
static MADE: AtomicPtr<World> = AtomicPtr::new(null_mut());

/// Whether this is the child of a `fork` by a PE.
static DISOWNED: AtomicBool = AtomicBool::new(false);

static LIFE: Mutex<Life> = Mutex::new(Life { users: 0, owes_finalize: false });

struct Life {
    /// Calls of `shmem_init` that `shmem_finalize` has not yet matched.
    users: usize,
    owes_finalize: bool,
}

/// All that a PE knows.
pub struct World {
    pub me: Pe,
    pub size: u32,
    pub memory: Memory,
    /// There is none if every PE can be seen.
    pub network: Option<Network>,
    pub host: Host,
    pub is_crowded: bool,
    /// Whether any PE has said that it has threads.
    pub has_threads: bool,
    /// Whether any PE has said that its threads may call at once.
    pub is_concurrent: bool,
    pub map: RankMap,
    /// The PEs of this node.
    pub node: Range<u32>,
    pub teams: Teams,
    pub blocks: Mutex<Blocks>,
}

impl World {
    /// The world, which the program must have started.
    #[inline(always)]
    pub fn current() -> &'static Self {
        Self::active().unwrap_or_else(|| absent())
    }

    #[inline(always)]
    pub fn active() -> Option<&'static Self> {
        // SAFETY: a world is never freed.
        unsafe { ACTIVE.load(Acquire).as_ref() }
    }

    /// The world, even if it has been finalised.
    pub fn made() -> Option<&'static Self> {
        // SAFETY: a world is never freed.
        unsafe { MADE.load(Acquire).as_ref() }
    }

    /// In the child of a `fork`: forgets the parent's world.
    pub fn disown() {
        ACTIVE.store(null_mut(), Relaxed);
        DISOWNED.fetch_or(!MADE.swap(null_mut(), Relaxed).is_null(), Relaxed);
    }

    /// `shmem_init_thread`, or if the program need not finalise, `start_pes`.
    pub fn start(threads: c_int, owes_finalize: bool) {
        if DISOWNED.load(Relaxed) {
            absent();
        }
        let mut life = locked(&LIFE);
        if life.users > 0 {
            life.users += usize::from(owes_finalize);
            return;
        }
        *life = Life { users: 1, owes_finalize };
        launcher::tell(Step::ShmemInit);
        let world = Self::made().unwrap_or_else(|| Box::leak(Box::new(Self::new(threads))));
        MADE.store(ptr::from_ref(world).cast_mut(), Release);
        ending::join(world);
        world.everyone().sync(world);
        ACTIVE.store(MADE.load(Relaxed), Release);
    }

    /// `shmem_finalize`.
    pub fn stop() {
        let Some(world) = Self::active().filter(|_| !ending::is_global_exit()) else { return };
        let mut life = locked(&LIFE);
        *life = Life { users: life.users.saturating_sub(1), owes_finalize: false };
        if life.users == 0 { world.leave(Way::Finalize) } else { world.barrier() }
    }

    /// The same, for a program that is exiting without it.
    pub fn stop_at_exit() {
        if let Some(world) = Self::active().filter(|_| !ending::is_global_exit()) {
            world.leave(if locked(&LIFE).owes_finalize { Way::Desertion } else { Way::Exit });
        }
    }

    fn leave(&self, way: Way) {
        ending::leave(self, way);
        // After `exit`, the program's other threads run on until the process ends.
        if way == Way::Finalize {
            ACTIVE.store(null_mut(), Release);
            context::destroy_all(self, |_| true);
            self.teams.clear();
            locked(&self.blocks).clear();
        }
    }

    fn new(threads: c_int) -> Self {
        let (me, map) = place_in_job();
        let node = map.node_of(Rank(me.0)).map_or(0..1, |node| node.first.0..node.first.0 + node.count);
        let (host, size, chosen) = (Host::find(), map.size(), settings::heap_size());
        let (mut memory, limit) = make_memory(host, me, node.len() as u32, chosen);

        let key = |pe: u32| format!("shmem.{pe}");
        let offer = (node.len() > 1).then(|| memory.offer()).flatten();
        // QK has no demand paging, so there the size that the user chose is a promise that can be kept.
        let promised = if matches!(host, Host::Qk) && chosen.is_some() { limit } else { 0 };
        if !memory.back(0..(CONTROL_BYTES + promised).next_multiple_of(CONTROL_BYTES)) {
            does_not_fit(chosen, "what is left of this PE's memory");
        }
        // The barrier is the whole job's, so a PE that is alone on its node takes part if any is not.
        if map.node_count() < size {
            launcher::put(&key(me.0), offer.as_deref().unwrap_or("private"));
            meet();
            memory.accept(Pe(node.start), node.clone().map(|pe| launcher::get(&key(pe))));
        }
        let network = (memory.seen() != (0..size)).then(|| Network::open(&memory));
        if network.is_some() {
            meet();
        }

        let mut world = Self {
            me,
            size,
            teams: Teams::new(&map, me, &memory),
            memory,
            network,
            host,
            is_crowded: host.is_crowded(),
            has_threads: true,
            is_concurrent: true,
            map,
            node,
            blocks: Mutex::new(Blocks::new(0)),
        };
        world.agree(limit, threads);
        ending::expect_exit();
        if me == Pe(0) {
            settings::announce();
        }
        world
    }

    /// Settles what must be the same on every PE.
    fn agree(&mut self, limit: usize, threads: c_int) {
        let fingerprint = self.memory.fingerprint();
        let mine = [limit as u64, fingerprint, !fingerprint, (MULTIPLE - threads) as u64];
        let [limit, lowest, not_highest, levels_unused] = self.everyone().least(self, mine);
        self.blocks = Mutex::new(Blocks::new(limit as usize));
        let threads = MULTIPLE - levels_unused as c_int;
        (self.has_threads, self.is_concurrent) = (threads != SINGLE, threads == MULTIPLE);
        if lowest != !not_highest {
            self.memory.mark_mixed();
        }
        if settings::is_set("DEBUG") {
            let (seen, limit) = (self.memory.seen().len(), Size(limit as usize));
            let far = self.size as usize - seen;
            fault::say(format_args!(
                "it sees {seen} PEs' memory and reaches {far} by Portals; its heap may hold {limit}"
            ));
        }
    }

    /// `shmem_quiet`.
    #[inline]
    pub fn quiet(&self) {
        self.finish(context::default_pending());
        fence(SeqCst);
    }

    /// `shmem_barrier_all`. Stores need no fence, as the barrier's own follow them.
    #[inline]
    pub fn barrier(&self) {
        self.finish(context::default_pending());
        self.everyone().sync(self);
    }
}

#[cold]
fn absent() -> ! {
    match World::made() {
        Some(_) => fatal!("an OpenSHMEM routine was called after shmem_finalize"),
        None if DISOWNED.load(Relaxed) => {
            fatal!("an OpenSHMEM routine was called in the child of a fork, which is no PE")
        }
        None => fatal!("an OpenSHMEM routine was called before shmem_init or start_pes"),
    }
}

/// This PE and the job's map. A program that yod did not start is a job of one.
pub fn place_in_job() -> (Pe, RankMap) {
    if let Some((rank, map)) = launcher::rank().zip(launcher::map()) {
        return (Pe(rank.0), map);
    }
    let sizes = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"].map(std::env::var);
    if sizes.iter().flatten().any(|size| size != "1") {
        fatal!("cannot reach yod: start the program with yod or its oshrun, and leave descriptor 3 open");
    }
    let alone = vec![Run { first: Nid(0), nodes: 1, ranks_a_node: 1, program: 0 }];
    (Pe(0), alone.try_into().expect("one rank is a valid map"))
}

fn meet() {
    launcher::barrier().unwrap_or_else(|| fatal!("cannot reach yod to wait for the other PEs"));
}

/// The PE's memory, and how many bytes its heap may hold.
fn make_memory(host: Host, me: Pe, neighbours: u32, chosen: Option<HeapSize>) -> (Memory, usize) {
    let share = host.share(neighbours).min(MAX_HEAP - SLACK);
    let limit = match chosen {
        Some(HeapSize { bytes, .. }) if bytes > share => does_not_fit(chosen, &format!("this PE's {}", Size(share))),
        Some(HeapSize { bytes, .. }) => bytes + SLACK,
        None => {
            let room = host::limit(libc::RLIMIT_AS).saturating_sub(HEAP_ALIGNMENT as u64) / 2;
            share.min((room.min(MOST_RESERVED) / u64::from(neighbours)) as usize)
        }
    };
    (Memory::new(host, me, limit).unwrap_or_else(|| does_not_fit(chosen, "the address space (see ulimit -v)")), limit)
}

fn does_not_fit(chosen: Option<HeapSize>, room: &str) -> ! {
    let Some(HeapSize { bytes, variable }) = chosen else { fatal!("the symmetric heap does not fit in {room}") };
    fatal!(
        "a symmetric heap of {} does not fit in {room}; lower {variable}, raise -mem, or put fewer PEs on a node",
        Size(bytes)
    )
}
