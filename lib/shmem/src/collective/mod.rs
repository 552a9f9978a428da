//! Collectives, over a team or an active set.
//!
//! Short data travels in a team's own exchange. Otherwise the members wait for each other, take what they need from
//! each other's sources, and wait again, so no collective relies on a peer's buffers being ready before it is called.

mod elements;
mod movement;
mod reduce;

pub use elements::{Complex, Extended, Reducible};

use crate::Pe;
use crate::atomic::{Change, Width, Word};
use crate::fault::fatal;
use crate::memory::Place;
use crate::team::{self, Members, Team};
use crate::waiter::Waiter;
use crate::world::{UNWATCHED, World};
use std::ffi::c_int;

/// A `pSync` array holds a note, and then a count for each round of a barrier.
const NOTE_BYTES: usize = size_of::<u64>();
const COUNT_BYTES: usize = size_of::<u32>();

/// How a group's members wait for each other.
#[derive(Clone, Copy)]
enum Means<'a> {
    Team(&'a Team),
    /// The program's `pSync` array.
    Array(Place),
}

/// The PEs that take part in one collective.
pub struct Group<'a> {
    world: &'a World,
    members: Members,
    /// This PE's index.
    me: u32,
    means: Means<'a>,
}

impl<'a> Group<'a> {
    #[inline]
    pub fn team(world: &'a World, handle: team::Handle) -> Self {
        let team = world.teams.get(handle);
        Self { world, members: team.members, me: team.me, means: Means::Team(team) }
    }

    /// An active set, as the program gives it.
    pub fn active_set(world: &'a World, start: c_int, log_stride: c_int, size: c_int, array: *mut u8) -> Self {
        let (everyone, last) = (Members::run(0, world.size), world.size - 1);
        let stride = (0..c_int::BITS as c_int - 1).contains(&log_stride).then(|| 1 << log_stride);
        let set = || format!("the active set with PE_start {start}, logPE_stride {log_stride} and PE_size {size}");
        let Some(members) = stride.and_then(|stride| everyone.part(start, stride, size)) else {
            fatal!("{} is out of range: the job has PEs 0 to {last}", set())
        };
        let rounds = members.size.next_power_of_two().ilog2() as usize;
        let array = world.memory.target(array, NOTE_BYTES + rounds * COUNT_BYTES, "pSync");
        // Without threads, every PE makes its collectives over all PEs in one order, whichever arrays they name.
        if members == everyone && !world.is_concurrent {
            return Self::team(world, team::Handle::WORLD);
        }
        let me = members.index(world.me).unwrap_or_else(|| fatal!("this PE is not in {}", set()));
        Self { world, members, me, means: Means::Array(array) }
    }

    /// Waits until every member has called.
    pub fn sync(&self) {
        let (world, size) = (self.world, self.members.size);
        let counts = match self.means {
            Means::Team(team) => return team.sync(world),
            Means::Array(array) => array.add(NOTE_BYTES),
        };
        // A dissemination barrier. Each count is taken back as it is seen, so the array ends as it began.
        for round in 0..size.next_power_of_two().ilog2() {
            let count = |pe| Word::new(pe, counts.add(round as usize * COUNT_BYTES), Width::Four);
            world.update(&UNWATCHED, count(self.members.pe((self.me + (1 << round)) % size)), Change::Add(1));
            Waiter::for_peers(world).until(|| world.fetch(count(world.me), Change::Nothing) != 0);
            world.fetch(count(world.me), Change::Add(u64::MAX));
        }
    }

    /// The team, if `len` bytes fit in one of its exchanges.
    fn team_for(&self, len: usize) -> Option<&'a Team> {
        match self.means {
            Means::Team(team) if len <= team.capacity() => Some(team),
            _ => None,
        }
    }

    /// Whether all members are on one node. They all come to the same answer.
    fn is_on_one_node(&self) -> bool {
        [0, self.members.size - 1].into_iter().all(|index| self.world.node.contains(&self.members.pe(index).0))
    }

    /// Each member and its index, starting with this one, so that they do not all turn to the same one at once.
    fn in_turn(&self) -> impl Iterator<Item = (usize, Pe)> {
        (self.me..self.members.size).chain(0..self.me).map(|index| (index as usize, self.members.pe(index)))
    }
}
