//! Distributed locks, which serve the PEs in turn.

use crate::Pe;
use crate::atomic::{Change, Width, Word};
use crate::fault::fatal;
use crate::memory::Place;
use crate::waiter::Waiter;
use crate::world::{UNWATCHED, World};

/// This PE's hold on a lock.
pub trait Lock {
    /// The lock at `address`, which must be symmetric.
    fn at(world: &'static World, address: *mut u8) -> Self;

    /// Waits for it, and takes it.
    fn set(&self);

    /// Takes it if it is free.
    fn try_set(&self) -> bool;

    /// Passes it on. What this PE did while it held it must be complete.
    fn clear(&self);
}

#[cold]
fn not_set() -> ! {
    fatal!("shmem_clear_lock was given a lock that is not set")
}

const GRANTED: u64 = 1 << 31;

/// A C lock: Mellor-Crummey and Scott's queue, in which each PE waits on its own memory.
///
/// It is two 32-bit words. The first is used on one PE only, and names the last PE in the queue. The second names the
/// PE that follows this one, and has a bit for the grant. A PE's name is its number plus one, so 0 is nobody.
pub struct QueueLock {
    world: &'static World,
    place: Place,
    name: u64,
}

impl QueueLock {
    /// The locks of an array have their queues' ends on different PEs.
    fn tail(&self) -> Word {
        let home = self.place.offset / size_of::<u64>() % self.world.size as usize;
        Word::new(Pe(home as u32), self.place, Width::Four)
    }

    fn link(&self, name: u64) -> Word {
        if name > self.world.size.into() {
            fatal!("a lock was not 0 on every PE before its first use, or has been overwritten");
        }
        Word::new(Pe(name as u32 - 1), self.place.add(size_of::<u32>()), Width::Four)
    }

    /// Waits until this PE's link has any of `bits`, and returns those.
    fn await_link(&self, bits: u64) -> u64 {
        let read = || self.world.fetch(self.link(self.name), Change::Nothing) & bits;
        Waiter::for_peers(self.world).until(|| read() != 0);
        read()
    }
}

impl Lock for QueueLock {
    fn at(world: &'static World, address: *mut u8) -> Self {
        Self { world, place: world.memory.target(address, size_of::<u64>(), "a lock"), name: u64::from(world.me.0) + 1 }
    }

    fn set(&self) {
        let ahead = self.world.fetch(self.tail(), Change::Set(self.name));
        if ahead != 0 {
            self.world.update(&UNWATCHED, self.link(ahead), Change::Or(self.name));
            self.await_link(GRANTED);
        }
    }

    fn try_set(&self) -> bool {
        self.world.fetch(self.tail(), Change::Replace { expected: 0, value: self.name }) == 0
    }

    fn clear(&self) {
        let world = self.world;
        let has_follower = world.fetch(self.link(self.name), Change::Nothing) & !GRANTED != 0;
        let last = (!has_follower).then(|| world.fetch(self.tail(), Change::Replace { expected: self.name, value: 0 }));
        if last == Some(0) {
            not_set();
        }
        let follower = (last != Some(self.name)).then(|| self.await_link(!GRANTED));
        world.update(&UNWATCHED, self.link(self.name), Change::Set(0));
        if let Some(follower) = follower {
            world.update(&UNWATCHED, self.link(follower), Change::Or(GRANTED));
        }
    }
}

/// The next ticket is the upper half of a [`TicketLock`], and the one that is being served the lower.
const TICKET: u64 = 1 << 16;

/// A Fortran lock. A default integer has no room for a queue, so PEs draw tickets from one PE's word, and poll it.
pub struct TicketLock {
    world: &'static World,
    word: Word,
}

impl TicketLock {
    fn fetch(&self, change: Change) -> u64 {
        self.world.fetch(self.word, change)
    }
}

impl Lock for TicketLock {
    fn at(world: &'static World, address: *mut u8) -> Self {
        let place = world.memory.target(address, size_of::<u32>(), "a lock");
        let home = place.offset / size_of::<u32>() % world.size as usize;
        Self { world, word: Word::new(Pe(home as u32), place, Width::Four) }
    }

    fn set(&self) {
        let ticket = self.fetch(Change::Add(TICKET)) / TICKET;
        Waiter::for_peers(self.world).until(|| self.fetch(Change::Nothing) % TICKET == ticket);
    }

    fn try_set(&self) -> bool {
        let found = self.fetch(Change::Nothing);
        let take = Change::Replace { expected: found, value: found + TICKET };
        found / TICKET == found % TICKET && self.fetch(take) == found
    }

    fn clear(&self) {
        let found = self.fetch(Change::Nothing);
        if found / TICKET == found % TICKET {
            not_set();
        }
        // The lower half must wrap round without touching the upper.
        let carry = (found % TICKET + 1) & TICKET;
        self.fetch(Change::Add(1u64.wrapping_sub(carry)));
    }
}
