//! Teams, and the one exchange that all their collectives are built on: combining a short value from each member.
//!
//! A team has the same slot of the library's symmetric memory on each member. The slot holds two sets of lines, used
//! in turn, so that a member can be one exchange ahead of another. A line is the exchange's number and then a value,
//! so a short value arrives in the same cache line as its flag, and nothing ever has to be reset.

mod members;
mod schedule;

pub use members::Members;

use crate::atomic::{Change, Width, Word};
use crate::fault::fatal;
use crate::memory::{CONTROL_BYTES, Memory, Place};
use crate::transfer::copy;
use crate::waiter::Waiter;
use crate::world::{UNWATCHED, World};
use crate::{Pe, context, locked};
use arithmetic::{Element, Kernel, Operation};
use schedule::Step;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use wire::RankMap;

/// A bit for each slot.
type Slots = u128;
const SLOTS: usize = Slots::BITS as usize;

/// The slots of the world, the node, and the exchange in `shmem_finalize`, which must match no other.
const PREDEFINED: usize = 3;
const LEAVERS: usize = 2;

/// Processors fetch cache lines in pairs.
const SPACING: usize = 128;

/// A slot starts with a note that peers read. Before the first slot is the PE's state: see [`crate::ending`].
const SLOT_BYTES: usize = (CONTROL_BYTES - SPACING) / SLOTS / SPACING * SPACING;
const FLAG_BYTES: usize = size_of::<u64>();

/// The most bytes that any team can combine at once.
pub const MAX_CAPACITY: usize = 2048;

/// A `shmem_team_t`: a slot, plus one.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub usize);

impl Handle {
    pub const INVALID: Self = Self(0);
    pub const WORLD: Self = Self(1);
}

/// A team of which this PE is a member.
pub struct Team {
    pub members: Members,
    /// This PE's index.
    pub me: u32,
    /// How many contexts the program said that it wanted.
    pub contexts: c_int,
    slot: usize,
    steps: Vec<Step>,
    /// The same steps as bare flags, if every member that this one sends to can be seen.
    hops: Option<Vec<Hop>>,
    lines: usize,
    line_bytes: usize,
    /// How many exchanges it has begun. The program orders a team's collectives, whichever threads make them.
    exchanges: AtomicU64,
}

/// A step of an exchange that carries no value. It has the flag in each set of lines.
#[derive(Clone, Copy)]
enum Hop {
    Raise([&'static AtomicU64; 2]),
    Await([&'static AtomicU64; 2]),
}

impl Team {
    fn new(memory: &Memory, map: &RankMap, members: Members, me: u32, slot: usize, contexts: c_int) -> Self {
        let (steps, lines) = schedule::plan(members.size, me, members.firsts_on_nodes(map));
        let lines = lines as usize;
        let line_bytes = (SLOT_BYTES - SPACING) / (2 * lines) / SPACING * SPACING;
        let team = Self { members, me, contexts, slot, steps, hops: None, lines, line_bytes, exchanges: 0.into() };
        let flags = |member, line| {
            // SAFETY: a line is aligned, and in the library's own memory, which is never unmapped.
            let flag = |address: *mut u8| unsafe { AtomicU64::from_ptr(address.cast()) };
            let [even, odd] = [0, 1].map(|number| memory.direct(members.pe(member), team.line(number, line)));
            Some([flag(even?), flag(odd?)])
        };
        let hop = |step: &Step| match *step {
            Step::Send { to, line } => flags(to, line).map(Hop::Raise),
            Step::Merge { line, .. } | Step::Take { line } => flags(me, line).map(Hop::Await),
        };
        Self { hops: team.steps.iter().map(hop).collect(), ..team }
    }

    /// Where `line` is in the exchange with this `number`.
    fn line(&self, number: u64, line: u32) -> Place {
        slot_at(self.slot).add(SPACING + (number as usize % 2 * self.lines + line as usize) * self.line_bytes)
    }

    /// The number of the next exchange.
    fn begin(&self) -> u64 {
        let number = self.exchanges.load(Relaxed) + 1;
        self.exchanges.store(number, Relaxed);
        number
    }

    /// A word that each member can set for the others to read.
    pub fn note(&self) -> Place {
        slot_at(self.slot)
    }

    /// The most bytes that [`Self::combine`] takes.
    pub fn capacity(&self) -> usize {
        (self.line_bytes - FLAG_BYTES).min(MAX_CAPACITY)
    }

    /// Waits until every member has called.
    #[inline]
    pub fn sync(&self, world: &World) {
        let Some(hops) = &self.hops else { return self.sync_far(world) };
        let number = self.begin();
        for hop in hops {
            match hop {
                Hop::Raise(flags) => flags[number as usize % 2].store(number, Release),
                Hop::Await(flags) => {
                    Waiter::for_peers(world).until(|| flags[number as usize % 2].load(Acquire) == number);
                }
            }
        }
    }

    #[inline(never)]
    fn sync_far(&self, world: &World) {
        self.exchange(world, |_, _| {}, |_, _| {});
    }

    /// Replaces the `len` bytes at `value` by every member's, combined by `kernel`. All get exactly the same.
    ///
    /// # Safety
    /// They can be written, and are within the capacity.
    pub unsafe fn combine(&self, world: &World, value: *mut u8, len: usize, kernel: Kernel) {
        // SAFETY: the caller's promise, and a line has that much room.
        let send = |pe, line| unsafe { world.put(&UNWATCHED, pe, line, value, len) };
        // SAFETY: likewise.
        let receive = |step, theirs| unsafe {
            match step {
                Step::Merge { theirs_first: true, .. } => kernel(value, null_mut(), theirs, value, len),
                Step::Merge { .. } => kernel(value, null_mut(), value, theirs, len),
                _ => copy(value, theirs, len),
            }
        };
        self.exchange(world, send, receive);
    }

    #[inline(always)]
    fn exchange(&self, world: &World, send: impl Fn(Pe, Place), receive: impl Fn(Step, *const u8)) {
        let number = self.begin();
        for &step in &self.steps {
            match step {
                Step::Send { to, line } => {
                    let (pe, line) = (self.members.pe(to), self.line(number, line));
                    send(pe, line.add(FLAG_BYTES));
                    world.update(&UNWATCHED, Word::new(pe, line, Width::Eight), Change::Set(number));
                }
                Step::Merge { line, .. } | Step::Take { line } => {
                    let line = world.memory.own(self.line(number, line));
                    // SAFETY: the line is aligned, and in the library's own memory.
                    let flag = unsafe { AtomicU64::from_ptr(line.cast()) };
                    Waiter::for_peers(world).until(|| flag.load(Acquire) == number);
                    receive(step, line.wrapping_add(FLAG_BYTES));
                }
            }
        }
    }

    /// The least of each of the members' `words`.
    pub fn least<const N: usize>(&self, world: &World, words: [u64; N]) -> [u64; N] {
        self.combined(world, words, Operation::Min)
    }

    fn combined<const N: usize>(&self, world: &World, mut words: [u64; N], operation: Operation) -> [u64; N] {
        const { assert!(size_of::<[u64; N]>() <= SPACING - FLAG_BYTES) };
        let kernel = operation.kernel(Element::Unsigned, size_of::<u64>()).expect("integers have every operation");
        // SAFETY: they are a local, and fit the smallest line.
        unsafe { self.combine(world, words.as_mut_ptr().cast(), size_of_val(&words), kernel) };
        words
    }

    /// Makes teams out of this one's members, all of which call. Each passes the new team that it is in, if any.
    ///
    /// The error, which all get, means that no slot is free on all of them.
    pub fn split(&self, world: &World, mine: Option<Members>, contexts: c_int) -> Result<Handle, ()> {
        let (teams, place) = (&world.teams, mine.and_then(|members| Some((members, members.index(world.me)?))));
        loop {
            let free = place.map_or(Slots::MAX, |_| *locked(&teams.free));
            let [low, high] = self.combined(world, [free as u64, (free >> u64::BITS) as u64], Operation::BitAnd);
            let slot = (Slots::from(high) << u64::BITS | Slots::from(low)).trailing_zeros() as usize;
            if slot == SLOTS {
                return Err(());
            }
            // Another thread may have taken it for another team in the meantime.
            let is_taken = place.is_some() && teams.take(slot);
            if is_taken {
                // SAFETY: the slot is this thread's, and no peer writes to it before the exchange below.
                unsafe { world.memory.own(slot_at(slot)).write_bytes(0, SLOT_BYTES) };
            }
            if self.least(world, [(is_taken || place.is_none()).into()]) == [1] {
                let install =
                    |(members, me)| teams.install(Team::new(&world.memory, &world.map, members, me, slot, contexts));
                return Ok(place.map_or(Handle::INVALID, install));
            } else if is_taken {
                teams.release(slot);
            }
        }
    }
}

fn slot_at(slot: usize) -> Place {
    Place::control(SPACING + slot * SLOT_BYTES)
}

/// The teams of which this PE is a member.
pub struct Teams {
    table: [AtomicPtr<Team>; SLOTS],
    free: Mutex<Slots>,
}

impl Teams {
    /// The predefined teams of PE `me`.
    pub fn new(map: &RankMap, me: Pe, memory: &Memory) -> Self {
        let teams =
            Self { table: [const { AtomicPtr::new(null_mut()) }; SLOTS], free: Mutex::new(Slots::MAX << PREDEFINED) };
        let predefined: [_; PREDEFINED] = [0..map.size(), memory.seen(), 0..map.size()];
        for (slot, pes) in predefined.into_iter().enumerate() {
            teams.install(Team::new(memory, map, Members::run(pes.start, pes.len() as u32), me.0 - pes.start, slot, 0));
        }
        teams
    }

    fn install(&self, team: Team) -> Handle {
        let slot = team.slot;
        self.table[slot].store(Box::into_raw(Box::new(team)), Release);
        Handle(slot + 1)
    }

    fn take(&self, slot: usize) -> bool {
        let mut free = locked(&self.free);
        let was_free = *free & 1 << slot != 0;
        *free &= !(1 << slot);
        was_free
    }

    fn release(&self, slot: usize) {
        let team = self.table[slot].swap(null_mut(), AcqRel);
        if !team.is_null() {
            // SAFETY: `install` made it, and the program has said that it is done with it.
            drop(unsafe { Box::from_raw(team) });
        }
        *locked(&self.free) |= 1 << slot;
    }

    /// The team, which must exist.
    #[inline]
    pub fn get(&self, handle: Handle) -> &Team {
        // SAFETY: a team is freed only when the program destroys it.
        let team = self.table.get(handle.0.wrapping_sub(1)).and_then(|team| unsafe { team.load(Acquire).as_ref() });
        team.unwrap_or_else(|| fatal!("a team is SHMEM_TEAM_INVALID, has been destroyed, or was never created"))
    }

    /// Destroys all teams that the program made.
    pub fn clear(&self) {
        (PREDEFINED..SLOTS).for_each(|slot| self.release(slot));
    }
}

impl World {
    /// `SHMEM_TEAM_WORLD`.
    #[inline]
    pub fn everyone(&self) -> &Team {
        self.teams.get(Handle::WORLD)
    }

    /// The same PEs, for `shmem_finalize`.
    pub fn leavers(&self) -> &Team {
        self.teams.get(Handle(LEAVERS + 1))
    }

    /// Destroys a team and its contexts. That takes no talk, as all that was sent to its slot has been received.
    pub fn destroy_team(&self, handle: Handle) {
        let slot = self.teams.get(handle).slot;
        if slot < PREDEFINED {
            fatal!("a predefined team cannot be destroyed");
        }
        context::destroy_all(self, |team| team == handle);
        self.teams.release(slot);
    }
}
