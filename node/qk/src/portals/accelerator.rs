//! Accelerated mode: the system core, which has no rank, carries out the ranks' commands as soon as they are written.
//!
//! It does so whenever it has no thread to run, and for as long as any interface is open.
//!
//! On a crowded node a core that polls starves the cores that it serves. There it only looks now and then, and a rank's
//! core that has begun to wait, and so has nothing to lose, carries out that rank's commands itself.

use super::{Holders, commands};
use crate::clock::{self, Instant, NODE_PAGE};
use crate::cpu;
use crate::sched::{self, crowd};
use core::sync::atomic::{AtomicUsize, Ordering::*};
use spin::{Mutex, RwLock};
use wire::Core;

// Both in nanoseconds, and for a crowded node.
/// How long the core goes on polling after a command.
const SPIN: u64 = 20_000;
/// It then looks again after an eighth of the time since that command, within these bounds.
const NAP: (u64, u64) = (50_000, 2_000_000);

/// Of the running job, if that is accelerated.
static ACCELERATOR: RwLock<Option<Accelerator>> = RwLock::new(None);

struct Accelerator {
    holders: Holders,
    /// Counts the rounds, so that each rank in turn has the first claim on what is scarce.
    rounds: AtomicUsize,
    /// Only the system core takes the lock.
    pace: Mutex<Pace>,
}

/// Decides when the next round is due.
struct Pace {
    lookout: Option<crowd::Lookout>,
    last_command: Instant,
    next_round: Instant,
}

/// What a core without a thread must do for Portals.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    /// It may halt until it is alerted.
    None,
    /// It may halt until then.
    Return(Instant),
    /// It must poll the network, and call [`accelerate`] again at once.
    Poll,
}

/// What a round found. The greater outweighs the lesser.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Found {
    NoInterface,
    NothingToDo,
    Commands,
}

/// Serves the processes that come to be in `holders`.
pub(super) fn start(holders: Holders, lookout: Option<crowd::Lookout>) {
    let pace = Mutex::new(Pace { lookout, last_command: Instant(0), next_round: Instant(0) });
    *ACCELERATOR.write() = Some(Accelerator { holders, rounds: AtomicUsize::new(0), pace });
    NODE_PAGE.0.accelerated.store(1, SeqCst);
}

/// Lets go of the job.
pub(super) fn stop() {
    NODE_PAGE.0.accelerated.store(0, SeqCst);
    *ACCELERATOR.write() = None;
}

/// Follows the opening of an interface, which may be the first.
pub(super) fn rouse() {
    if is_on() {
        cpu::get(sched::system_core()).alert();
    }
}

/// Does the part of the calling core, which has nothing else to do.
pub fn accelerate() -> Duty {
    let core = cpu::this().id;
    let is_system = core == sched::system_core();
    if !is_on() || !(is_system || crowd::is_crowded()) {
        return Duty::None;
    }
    match &*ACCELERATOR.read() {
        Some(accelerator) if is_system => {
            let (began, found) = (clock::now(), accelerator.round(None));
            accelerator.pace.lock().duty_after(began, found)
        }
        Some(accelerator) => {
            accelerator.round(Some(core));
            Duty::None
        }
        None => Duty::None,
    }
}

fn is_on() -> bool {
    NODE_PAGE.0.accelerated.load(Relaxed) != 0
}

impl Accelerator {
    /// Carries out the commands of every rank, or `only` of the one that has this core.
    fn round(&self, only: Option<Core>) -> Found {
        let (later, first) = self.holders.split_at(self.rounds.fetch_add(1, Relaxed) % self.holders.len());
        let clients = first.iter().chain(later).filter_map(|holder| holder.lock().clone());
        let served = clients.filter(|client| only.is_none_or(|core| client.cores.contains(core)));
        let found = served.map(|client| if commands::serve(&client) { Found::Commands } else { Found::NothingToDo });
        found.max().unwrap_or(Found::NoInterface)
    }
}

impl Pace {
    fn duty_after(&mut self, began: Instant, found: Found) -> Duty {
        let now = clock::now();
        match found {
            Found::NoInterface => return Duty::None,
            Found::NothingToDo => self.lookout.iter_mut().for_each(|lookout| lookout.note(began, now)),
            Found::Commands => (self.last_command, self.next_round) = (now, now),
        }
        let idle = now.0.saturating_sub(self.last_command.0);
        if !crowd::is_crowded() || idle < SPIN {
            return Duty::Poll;
        }
        // Setting the timer is dear, so an interrupt in between does not move the time.
        if self.next_round <= now {
            self.next_round = Instant(now.0 + (idle / 8).clamp(NAP.0, NAP.1));
        }
        Duty::Return(self.next_round)
    }
}
