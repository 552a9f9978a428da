//! Contexts. Each is a count of its operations on the network, and the team that numbers its PEs.

use crate::Pe;
use crate::fault::fatal;
use crate::network::Pending;
use crate::team;
use crate::world::World;
use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// How many contexts a PE can have at once, the default one included.
const CONTEXTS: usize = 2048;

/// Threads with contexts of their own share no cache line.
#[repr(align(64))]
struct Context {
    pending: Pending,
    /// Its team's handle, or 0 if it is free.
    team: AtomicUsize,
}

static TABLE: [Context; CONTEXTS] =
    [const { Context { pending: Pending::new(), team: AtomicUsize::new(0) } }; CONTEXTS];

/// A `shmem_ctx_t`: an index in the table, plus one.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// The default context's operations.
#[inline(always)]
pub fn default_pending() -> &'static Pending {
    &TABLE[0].pending
}

impl Handle {
    pub const INVALID: Self = Self(0);
    pub const DEFAULT: Self = Self(1);

    /// A new context of `team`, unless there are too many.
    pub fn create(team: team::Handle) -> Option<Self> {
        let take = |context: &Context| {
            context.team.load(Relaxed) == 0 && context.team.compare_exchange(0, team.0, AcqRel, Relaxed).is_ok()
        };
        (1..CONTEXTS).find(|&index| take(&TABLE[index])).map(|index| Self(index + 1))
    }

    /// Completes its operations, and frees it.
    pub fn destroy(self, world: &World) {
        if self == Self::DEFAULT {
            fatal!("SHMEM_CTX_DEFAULT cannot be destroyed");
        }
        world.finish(self.open().0);
        TABLE[self.0 - 1].team.store(0, Release);
    }

    /// Its operations and its team.
    #[inline(always)]
    pub fn open(self) -> (&'static Pending, team::Handle) {
        if self == Self::DEFAULT {
            return (default_pending(), team::Handle::WORLD);
        }
        match TABLE.get(self.0.wrapping_sub(1)).map(|context| (&context.pending, context.team.load(Acquire))) {
            Some((pending, team @ 1..)) => (pending, team::Handle(team)),
            _ => fatal!("a context is SHMEM_CTX_INVALID, has been destroyed, or was never created"),
        }
    }

    /// Its operations, and the PE that it knows as `number`.
    #[inline(always)]
    pub fn aim(self, world: &World, number: c_int) -> (&'static Pending, Pe) {
        let (pending, team) = self.open();
        if team != team::Handle::WORLD {
            return (pending, pe_in(world, team, number));
        }
        if number as u32 >= world.size {
            out_of_range(number, "job", world.size);
        }
        (pending, Pe(number as u32))
    }
}

fn pe_in(world: &World, team: team::Handle, number: c_int) -> Pe {
    let members = world.teams.get(team).members;
    members.get(number).unwrap_or_else(|| out_of_range(number, "context's team", members.size))
}

/// Ends the job because the program named a PE that is not among the `size` of `whose`.
#[cold]
pub fn out_of_range(number: c_int, whose: &str, size: u32) -> ! {
    fatal!("PE {number} is out of range: the {whose} has PEs 0 to {}", size - 1)
}

/// Destroys the contexts of the teams that are `chosen`.
pub fn destroy_all(world: &World, chosen: impl Fn(team::Handle) -> bool) {
    for (index, context) in TABLE.iter().enumerate() {
        if let team @ 1.. = context.team.load(Acquire)
            && chosen(team::Handle(team))
        {
            Handle(index + 1).destroy(world);
        }
    }
}
