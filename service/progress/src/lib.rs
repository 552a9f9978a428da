//! yod's side of a job, from the boot of its nodes to the last of its output.
//!
//! It has no I/O and no clock: it takes events and the time, and returns what to do. Every phase but a healthy run,
//! and the wait for a slow reader after one, has a deadline. It keeps nothing for each node or rank, unless that
//! fails or speaks to a PMI server, or details are asked for.

#![forbid(unsafe_code)]

mod events;
mod nodes;
mod peers;
mod record;
#[cfg(test)]
mod tests;

pub use events::{Action, Event};
pub use peers::Departure;
pub use record::{Failure, Record};

use events::Actions;
use pct::Branches;
use peers::{Attendance, Peers};
use rangemap::RangeSet;
use std::time::Duration;
use wire::control::Muster;
use wire::ending::Stretch;
use wire::job::Job;
use wire::remains::LOCATE;
use wire::{Nid, Rank, tree};

/// How long nodes may take to boot. They need a second at most, unless the host is badly overloaded.
pub const BOOT_LIMIT: Duration = Duration::from_secs(60);

/// How long nodes may take to finish once their ranks are killed or have ended. Then they are stopped regardless.
const END_LIMIT: Duration = Duration::from_secs(5);

/// How long to wait for the reason why a node fell silent, or for a reader when the user wants the job gone.
const GRACE: Duration = Duration::from_secs(1);

const SIGINT: u8 = libc::SIGINT as u8;
const SIGKILL: u8 = libc::SIGKILL as u8;
const SIGUSR1: u8 = libc::SIGUSR1 as u8;
const SIGUSR2: u8 = libc::SIGUSR2 as u8;

/// How yod learns that a job's nodes are ready.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readiness {
    /// Each says so, as it does to whoever has booted it.
    Announced,
    /// Only yod's children say so. The others are mustered over the tree.
    Mustered,
}

#[derive(Debug)]
enum Phase {
    /// Waiting for the nodes with these ids.
    Booting(Box<Job>, RangeSet<u32>),
    /// Waiting for the subtrees.
    Mustering(Box<Job>),
    Running,
    /// The ranks have ended or been killed, and the nodes have yet to finish.
    Ending,
    Draining,
    Done,
}

/// One job's progress. Times are measured from any fixed origin.
#[derive(Debug)]
pub struct Progress {
    /// Whether some nodes are asked over the tree whether they are ready.
    is_mustered: bool,
    branches: Branches,
    time_limit: Option<Duration>,
    /// When the job's time of day was read. Nodes set their clocks by it, so it is moved on by the time of the boot.
    created: Duration,
    phase: Phase,
    deadline: Option<Duration>,
    /// When the round of heartbeats ends.
    round_at: Option<Duration>,
    /// The children that have yet to learn that yod is about to be stopped, and how long it waits for them.
    hushing: Option<(Vec<Nid>, Duration)>,
    /// Until when a lost node's last words are waited for.
    explained_by: Duration,
    /// The starts of MPI, of which a script may make several. Each waits for every rank.
    starts: Attendance,
    peers: Peers,
    record: Record,
    actions: Actions,
}

impl Progress {
    /// A job whose nodes are booting.
    pub fn new(job: Job, readiness: Readiness, time_limit: Option<Duration>, now: Duration) -> Self {
        let nodes = match readiness {
            Readiness::Announced => job.map.runs().iter().map(|run| run.first.0..run.first.0 + run.nodes).collect(),
            Readiness::Mustered => job.map.tops().map(|top| top.nid.0..top.nid.0 + 1).collect(),
        };
        // A child of yod's that is dead must not keep the others from being found.
        let is_mustered = readiness == Readiness::Mustered && job.map.node_count() > tree::FAN_OUT;
        let patience = job.oversight.watch.filter(|_| is_mustered).map_or(BOOT_LIMIT, pct::round);
        Self {
            is_mustered,
            branches: Branches::new(Muster::of(&job), 0..job.map.node_count()),
            time_limit,
            created: now,
            phase: Phase::Booting(Box::new(job), nodes),
            deadline: Some(now + patience),
            round_at: None,
            hushing: None,
            explained_by: now,
            starts: Attendance::default(),
            peers: Peers::default(),
            record: Record::default(),
            actions: Actions::default(),
        }
    }

    /// When to give [`Event::Tick`] if nothing else happens.
    pub fn deadline(&self) -> Option<Duration> {
        [self.deadline, self.round_at, self.hushing.as_ref().map(|&(_, until)| until)].into_iter().flatten().min()
    }

    /// How many nodes are known to be ready.
    pub fn ready_nodes(&self) -> u32 {
        let all = self.branches.job().map.node_count();
        match (&self.phase, self.is_mustered) {
            (Phase::Booting(_, waiting), false) => all - waiting.iter().map(|nids| nids.end - nids.start).sum::<u32>(),
            (Phase::Booting(..) | Phase::Mustering(_), _) => 0,
            _ => all,
        }
    }

    /// Whether nothing is left to wait for.
    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    /// How the job went.
    pub fn into_record(self) -> Record {
        self.record
    }

    /// Says that the nodes, which [`Action::Drain`] asked to be stopped, were so at `now`. However long that took, the
    /// last of their output still gets its time.
    pub fn stopped(&mut self, now: Duration) {
        self.deadline = self.deadline.map(|_| now + GRACE);
    }

    /// Takes in `event`, which happened at `now`.
    pub fn handle(&mut self, event: Event, now: Duration) -> Vec<Action> {
        let nodes_matter = !matches!(self.phase, Phase::Draining | Phase::Done);
        match event {
            Event::Signal(signal) => self.signal(signal, now),
            Event::OutputFailed(errno) => self.fail(Failure::Output(errno), now),
            Event::Drained => self.enter(Phase::Done, None),
            Event::Suspend => self.hush(now),
            Event::Resumed => self.resume(),
            Event::Tick => {}
            _ if !nodes_matter => {}
            Event::Message(from, message) => self.receive(from, message, now),
            Event::Lost(nid) if self.calls_again(nid) => {}
            Event::Lost(nid) => {
                // Its connection closes before its last words are read, so wait a little for those.
                self.explained_by = now + GRACE;
                self.lose(nid, now);
            }
            Event::Heard(nid, heard) => {
                if self.branches.is_silent(nid, heard, &mut self.actions) {
                    self.lose(nid, now);
                }
            }
            Event::Down(nid, cause) => {
                self.record.failure.take_if(|failure| *failure == Failure::Lost(nid));
                self.record.failure.get_or_insert(Failure::Down(nid, cause));
                self.drain(now);
            }
            Event::Evicted(status, message) => {
                self.record.failure.get_or_insert(Failure::Evicted(status, message));
                self.drain(now);
            }
            Event::Initialised(rank) => {
                self.record.finalised.insert(rank, false);
                if let Some(absent) = self.starts.arrive(rank) {
                    self.fail(Failure::NotInitialised(absent), now);
                }
            }
            Event::Step(rank, step) => {
                if let Some((rank, how)) = self.peers.step(rank, step) {
                    self.fail(Failure::Departed(rank, how), now);
                }
            }
            Event::Finalised(rank) => _ = self.record.finalised.insert(rank, true),
            Event::MpiFailed(cause) => self.fail(Failure::Mpi(cause), now),
            Event::Aborted(rank, code) => self.fail(Failure::Aborted(rank, code), now),
        }
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.expire(now);
        }
        self.watch(now);
        std::mem::take(&mut self.actions.0)
    }

    /// Notes that the ranks of `stretch` have ended. A failure that is the job's first has come whole.
    fn ended(&mut self, Stretch { ranks, failed }: Stretch, now: Duration) {
        if ranks.is_empty() || ranks.end > self.branches.job().map.size() {
            return;
        }
        self.record.ended.insert(ranks.clone(), failed);
        self.actions.0.push(Action::Release(ranks.clone()));
        if matches!(self.phase, Phase::Running) && self.all_ended() {
            self.enter(Phase::Ending, Some(now + END_LIMIT));
        }
        let ranks = Rank(ranks.start)..Rank(ranks.end);
        let departed = |(rank, how)| Failure::Departed(rank, how);
        let failure = if let Some(exit) = self.peers.global_exit(ranks.clone()) {
            Some(departed(exit))
        } else if failed {
            self.record.ends.contains_key(&ranks.start).then_some(Failure::Ended(ranks.start))
        } else if let Some((&rank, _)) = self.record.finalised.range(ranks.clone()).find(|&(_, &finalised)| !finalised)
        {
            // MPI aborts a rank whose peer's sockets have closed, and that news may come first. This one was not killed.
            self.record.failure.take_if(|failure| matches!(*failure, Failure::Aborted(other, _) if other != rank));
            Some(Failure::NotFinalised(rank))
        } else {
            let departure = self.peers.leave(ranks.clone()).map(departed);
            self.starts.leave(ranks).map(Failure::NotInitialised).or(departure)
        };
        failure.into_iter().for_each(|failure| self.fail(failure, now));
    }

    fn all_ended(&self) -> bool {
        self.record.ended.gaps(&(0..self.branches.job().map.size())).next().is_none()
    }

    fn signal(&mut self, signal: u8, now: Duration) {
        let is_second_interrupt = signal == SIGINT && self.record.passed_on.contains(&SIGINT);
        match self.phase {
            Phase::Running if !is_second_interrupt => {
                self.record.passed_on.insert(signal);
                self.branches.signal(signal, &mut self.actions);
            }
            Phase::Running | Phase::Booting(..) | Phase::Mustering(_) => self.fail(Failure::Interrupted(signal), now),
            // These two mean something to ranks only, and the ranks are gone.
            _ if matches!(signal, SIGUSR1 | SIGUSR2) => {}
            Phase::Ending => {
                self.record.failure.get_or_insert(Failure::Interrupted(signal));
                self.drain(now);
                self.deadline = Some(now + GRACE);
            }
            Phase::Draining => {
                self.record.failure.get_or_insert(Failure::Interrupted(signal));
                self.enter(Phase::Done, None);
            }
            Phase::Done => {}
        }
    }

    fn expire(&mut self, now: Duration) {
        match &self.phase {
            Phase::Booting(..) if self.is_mustered && self.terms().is_some() => self.begin(now),
            Phase::Booting(_, waiting) => {
                self.record.lost.extend(waiting.iter().cloned().flatten().map(Nid));
                self.record.failure = self.record.lost.first().copied().map(Failure::NotBooted);
                self.drain(now);
            }
            Phase::Mustering(_) => {
                let refusal = |nid| Failure::Refused(nid, "it, or a node under it, did not become ready".into());
                self.record.failure = self.branches.absent().next().map(refusal);
                self.drain(now);
            }
            Phase::Running => {
                self.branches.signal(LOCATE, &mut self.actions);
                self.fail(Failure::TimeLimit(self.time_limit.unwrap_or_default()), now);
            }
            Phase::Ending => self.drain(now),
            Phase::Draining | Phase::Done => self.enter(Phase::Done, None),
        }
    }

    /// Notes `failure` if it is the first, and ends whatever still runs.
    fn fail(&mut self, failure: Failure, now: Duration) {
        self.record.failure.get_or_insert(failure);
        match self.phase {
            Phase::Booting(..) => self.drain(now),
            Phase::Mustering(_) | Phase::Running => {
                self.branches.signal(SIGKILL, &mut self.actions);
                self.enter(Phase::Ending, Some(now + END_LIMIT));
            }
            Phase::Ending | Phase::Draining | Phase::Done => {}
        }
    }

    /// Output is worth any wait, unless the job ended because someone wanted it to.
    fn drain(&mut self, now: Duration) {
        let is_unwanted = match &self.record.failure {
            Some(Failure::TimeLimit(_) | Failure::Interrupted(_) | Failure::Evicted(..)) => true,
            Some(_) => self.record.passed_on.iter().any(|&signal| !matches!(signal, SIGUSR1 | SIGUSR2)),
            None => false,
        };
        self.branches.leave();
        self.actions.0.push(Action::Drain);
        self.enter(Phase::Draining, is_unwanted.then_some(now + GRACE));
    }

    fn enter(&mut self, phase: Phase, deadline: Option<Duration>) {
        self.phase = phase;
        self.deadline = deadline;
    }
}
