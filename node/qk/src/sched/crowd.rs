//! Waiting politely when a node's cores share fewer real ones.
//!
//! A virtual core that spins keeps its real core, and so starves the very peer that it is waiting for. One that keeps
//! yielding therefore halts for a moment.

use super::{interrupt, scheduler};
use crate::clock::{self, NODE_PAGE};
use crate::cpu::{self, apic};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use wire::Core;

// All in nanoseconds.
/// Yields no further apart than this are one wait.
const GAP: u64 = 100_000;
/// How long a wait spins before each nap. What looks like a wait may be a program that polls between bits of work,
/// and it would crawl if each poll cost a nap.
const SPIN: u64 = 20_000;
/// A nap is an eighth of the wait so far, within these bounds. Each costs the host some tens of microseconds.
const NAP: (u64, u64) = (50_000, 400_000);

/// A moment of polling that takes longer than this was broken into by the host.
const THEFT: u64 = 1_000_000;
/// The host may take one part in this many of a core's time, and this much beyond.
const TOLERATED: (u64, u64) = (10, 10_000_000);
/// How long a node counts as crowded when the host has taken more.
const RETREAT: u64 = 1_000_000_000;

/// Whether the node has more cores than its host.
static ALWAYS: AtomicBool = AtomicBool::new(false);

/// Takes what the node was told at boot.
pub fn init(crowded: bool) {
    ALWAYS.store(crowded, Relaxed);
    set_crowded(crowded);
}

/// Starts a job, whose user may have `chosen`. Unless that or the boot settles it, a core that polls should keep watch.
pub fn start_job(chosen: Option<bool>) -> Option<Lookout> {
    set_crowded(chosen.unwrap_or(ALWAYS.load(Relaxed)));
    (chosen.is_none() && !is_crowded()).then(Lookout::default)
}

fn set_crowded(crowded: bool) {
    NODE_PAGE.0.crowded.store(crowded.into(), Relaxed);
}

/// Finds that the node is crowded after all, because the host has other work too.
#[derive(Default)]
pub struct Lookout {
    stolen: u64,
    last: u64,
    retreat_ends: u64,
}

impl Lookout {
    /// Takes a moment of polling in which the core had nothing to do.
    pub fn note(&mut self, clock::Instant(began): clock::Instant, clock::Instant(now): clock::Instant) {
        let theft = Some(now.saturating_sub(began)).filter(|&took| took > THEFT).unwrap_or(0);
        self.stolen = self.stolen.saturating_sub(now.saturating_sub(self.last) / TOLERATED.0) + theft;
        self.last = now;
        if self.stolen > TOLERATED.1 {
            (self.stolen, self.retreat_ends) = (0, now + RETREAT);
        }
        if is_crowded() != (now < self.retreat_ends) {
            set_crowded(now < self.retreat_ends);
        }
    }
}

/// A core's part.
#[derive(Default)]
pub struct State {
    began: AtomicU64,
    last: AtomicU64,
    woke: AtomicU64,
    napping: AtomicBool,
}

impl State {
    /// One yield with nothing else to run.
    pub(super) fn wait(&self) {
        if !is_crowded() {
            return;
        }
        let now = clock::now().0;
        if now.saturating_sub(self.last.load(Relaxed)) > GAP {
            self.began.store(now, Relaxed);
        }
        let waited = now.saturating_sub(self.began.load(Relaxed));
        if waited.min(now.saturating_sub(self.woke.load(Relaxed))) > SPIN {
            self.nap((waited / 8).clamp(NAP.0, NAP.1));
            self.woke.store(clock::now().0, Relaxed);
        }
        self.last.store(clock::now().0, Relaxed);
    }

    fn nap(&self, nanoseconds: u64) {
        // The nap borrows the timer, which the alert below has the scheduler arm again.
        super::here().own.lock().armed = Some(clock::Instant(0));
        apic::set_timer(Some(nanoseconds));
        self.napping.store(true, SeqCst);
        let vector = cpu::this().halt_unless_alerted();
        self.napping.store(false, Relaxed);
        vector.into_iter().for_each(interrupt);
        cpu::this().alert();
    }
}

/// Whether the node's cores share fewer real ones.
pub fn is_crowded() -> bool {
    NODE_PAGE.0.crowded.load(Relaxed) != 0
}

/// Wakes `core` if it is napping, because what its thread polls for has come. Otherwise it leaves the core alone.
pub fn end_nap(core: Core) {
    let state = &scheduler(core).crowd;
    // The next wait is a new one, and starts with short naps.
    state.began.store(clock::now().0, Relaxed);
    if state.napping.load(SeqCst) {
        cpu::get(core).alert();
    }
}
