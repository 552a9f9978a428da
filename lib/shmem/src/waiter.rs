//! How a PE waits: it spins while it has a core to itself, keeps the network moving, and gives way where it must.

use crate::ending;
use crate::host::Host;
use crate::network::Network;
use crate::world::World;
use std::cell::Cell;
use std::hint::spin_loop;
use std::thread;
use std::time::{Duration, Instant};

/// Turns after which a wait is a long one, so that reading the clock or yielding costs it little.
const LONG: u32 = 1 << 12;

/// Turns of spinning, for a neighbour that is about to answer, before a PE looks at the network or yields.
const BRIEF: u32 = 1 << 5;

/// On a crowded Linux host, a PE that has waited this long sleeps, since a yield may not reach the one it waits for.
const DROWSY: Duration = Duration::from_millis(4);
const NAP: Duration = Duration::from_micros(100);

/// How often a long wait for other PEs is made known: see [`ending`].
const TICK: Duration = Duration::from_millis(250);

/// A program that polls between pieces of work should not pay for a system call each time.
const POLLS_A_PAUSE: u32 = 32;

/// One wait.
pub struct Waiter<'a> {
    world: &'a World,
    turns: u32,
    /// Whether the wait ends only if other PEs do something.
    is_for_peers: bool,
    began: Option<Instant>,
    ticks: u32,
}

impl<'a> Waiter<'a> {
    /// A wait for other PEs.
    #[inline(always)]
    pub fn for_peers(world: &'a World) -> Self {
        Self { world, turns: 0, is_for_peers: true, began: None, ticks: 0 }
    }

    /// A wait for the network.
    #[inline(always)]
    pub fn for_answers(world: &'a World) -> Self {
        Self { is_for_peers: false, ..Self::for_peers(world) }
    }

    #[inline(always)]
    pub fn until(mut self, mut is_over: impl FnMut() -> bool) {
        while !is_over() {
            self.pause();
        }
        if self.ticks != 0 {
            ending::resume(self.world);
        }
    }

    #[inline(always)]
    pub fn pause(&mut self) {
        self.turns = self.turns.saturating_add(1);
        if self.turns < BRIEF && self.is_for_peers { spin_loop() } else { self.linger() }
    }

    #[inline(never)]
    fn linger(&mut self) {
        let world = self.world;
        if world.network.as_ref().is_some_and(|network| network.progress()) {
            return;
        }
        if self.turns < if world.is_crowded { BRIEF } else { LONG } {
            return spin_loop();
        }
        let waited = self.began.get_or_insert_with(Instant::now).elapsed();
        if self.is_for_peers && waited >= TICK * (self.ticks + 1) {
            self.ticks += 1;
            ending::stall(world);
        }
        // On QK only the PE's own threads could use its core, and a yield is a trap.
        let is_linux = matches!(world.host, Host::Linux(_));
        if is_linux && waited >= DROWSY && (world.is_crowded || ending::has_left(world)) {
            world.network.as_ref().map_or_else(|| thread::sleep(NAP), Network::doze);
        } else if is_linux || world.is_crowded || world.has_threads {
            thread::yield_now();
        }
    }
}

impl World {
    /// Call this where the program may be polling, and has found nothing or may have.
    #[inline(always)]
    pub fn polled(&self) {
        if self.is_crowded || self.network.is_some() {
            self.give_way();
        }
    }

    #[inline(never)]
    fn give_way(&self) {
        thread_local!(static POLLS: Cell<u32> = const { Cell::new(0) });
        if POLLS.replace((POLLS.get() + 1) % POLLS_A_PAUSE) == 0
            && !self.network.as_ref().is_some_and(|network| network.progress())
            && self.is_crowded
        {
            thread::yield_now();
        }
    }
}
