//! yod's side of a job, from the boot of its nodes to the last of its output.
//!
//! It has no I/O and no clock: it takes events and the time, and returns what to do. Every phase but a healthy run,
//! and the wait for a slow reader after one, has a deadline.

mod peers;
#[cfg(test)]
mod tests;

pub use peers::Departure;

use super::error::Error;
use peers::{Attendance, Peers};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use wire::control::Message;
use wire::ending::{NodeReport, RankEnd};
use wire::job::Job;
use wire::remains::LOCATE;
use wire::runtime::Step;
use wire::{JobId, Nid, Rank};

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

/// Something that has happened.
#[derive(Debug)]
pub enum Event {
    /// A node has sent a control message.
    Message(Nid, Message),
    /// A node has stopped answering.
    Lost(Nid),
    /// A node is of no more use, for this reason.
    Down(Nid, String),
    /// A standing machine has taken the nodes back.
    Evicted(Error),
    /// A rank has started MPI.
    Initialised(Rank),
    /// A rank has finished with MPI.
    Finalised(Rank),
    /// A rank has called `MPI_Abort` with this code.
    Aborted(Rank, i32),
    /// A rank has taken a step outside MPI.
    Step(Rank, Step),
    /// MPI cannot start or go on, for this reason.
    MpiFailed(String),
    /// yod has got a signal that it passes on.
    Signal(u8),
    /// The ranks' output cannot be written, for this `errno`.
    OutputFailed(i32),
    /// All output has been written, as [`Action::Drain`] asked.
    Drained,
    /// Nothing has, but time has passed.
    Tick,
}

/// Something for the driver to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Send a control message.
    Send(Nid, Message),
    /// Close what this rank, which has ended, held on the service side.
    Release(Rank),
    /// Stop the nodes, write out what is left of the ranks' output, and then give [`Event::Drained`].
    Drain,
}

/// The first thing that went wrong.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    /// The rank's ending, which is in [`Record::ends`], was not a status of 0.
    Ended(Rank),
    /// The rank called `MPI_Abort` with this code.
    Aborted(Rank, i32),
    /// The rank returned 0 between `MPI_Init` and `MPI_Finalize`.
    NotFinalised(Rank),
    /// The rank returned 0 without `MPI_Init`, in which another waits for it.
    NotInitialised(Rank),
    /// The rank ended the job from outside MPI.
    Departed(Rank, Departure),
    /// MPI could not start or go on, for this reason.
    Mpi(String),
    /// The node cannot run its part, for this reason.
    Refused(Nid, String),
    /// The node went down, for this reason.
    Down(Nid, String),
    /// A standing machine took the nodes back.
    Evicted(Error),
    /// The node stopped answering.
    Lost(Nid),
    /// The node was not ready within [`BOOT_LIMIT`].
    NotBooted(Nid),
    /// The job ran this long.
    TimeLimit(Duration),
    /// yod itself ended the job on this signal.
    Interrupted(u8),
    /// The ranks' output could not be written, for this `errno`.
    Output(i32),
}

/// All that is known of how the job went.
#[derive(Debug, Default)]
pub struct Record {
    /// What went wrong first, if anything did.
    pub failure: Option<Failure>,
    /// The ranks whose ends were heard of.
    pub ends: BTreeMap<Rank, RankEnd>,
    /// The nodes that finished.
    pub reports: BTreeMap<Nid, NodeReport>,
    /// For each rank that has started MPI, whether it has also finished with it.
    pub finalised: BTreeMap<Rank, bool>,
    /// The signals that yod passed on.
    pub passed_on: BTreeSet<u8>,
    /// When the job was sent to the nodes.
    pub loaded_at: Option<Duration>,
}

#[derive(Debug)]
enum Phase {
    /// Waiting for these nodes.
    Booting(Box<Job>, BTreeSet<Nid>),
    Running,
    /// The ranks have ended or been killed, and the nodes have yet to finish.
    Ending,
    Draining,
    Done,
}

/// One job's progress. Times are measured from any fixed origin.
#[derive(Debug)]
pub struct Progress {
    id: JobId,
    size: u32,
    /// The top of the tree of nodes.
    root: Nid,
    time_limit: Option<Duration>,
    /// When the job's time of day was read. Nodes set their clocks by it, so it is moved on by the time of the boot.
    created: Duration,
    phase: Phase,
    deadline: Option<Duration>,
    /// The starts of MPI, of which a script may make several. Each waits for every rank.
    starts: Attendance,
    peers: Peers,
    record: Record,
    actions: Vec<Action>,
}

impl Progress {
    /// A job whose nodes are booting.
    pub fn new(job: Job, time_limit: Option<Duration>, now: Duration) -> Self {
        let nodes = job.map.nodes().map(|node| node.nid).collect();
        Self {
            id: job.id,
            size: job.map.size(),
            root: job.map.runs()[0].first,
            time_limit,
            created: now,
            phase: Phase::Booting(Box::new(job), nodes),
            deadline: Some(now + BOOT_LIMIT),
            starts: Attendance::default(),
            peers: Peers::default(),
            record: Record::default(),
            actions: Vec::new(),
        }
    }

    /// When to give [`Event::Tick`] if nothing else happens.
    pub fn deadline(&self) -> Option<Duration> {
        self.deadline
    }

    /// Whether nothing is left to wait for.
    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    /// How the job went.
    pub fn into_record(self) -> Record {
        self.record
    }

    /// Takes in `event`, which happened at `now`.
    pub fn handle(&mut self, event: Event, now: Duration) -> Vec<Action> {
        let nodes_matter = matches!(self.phase, Phase::Booting(..) | Phase::Running | Phase::Ending);
        match event {
            Event::Signal(signal) => self.signal(signal, now),
            Event::OutputFailed(errno) => self.fail(Failure::Output(errno), now),
            Event::Drained => self.enter(Phase::Done, None),
            Event::Tick => {}
            _ if !nodes_matter => {}
            Event::Message(from, message) => self.receive(from, message, now),
            Event::Lost(nid) => {
                // Its connection closes before its last words are read, so wait a little for those.
                self.record.failure.get_or_insert(Failure::Lost(nid));
                self.enter(Phase::Ending, Some(now + GRACE));
            }
            Event::Down(nid, cause) => {
                self.record.failure.take_if(|failure| *failure == Failure::Lost(nid));
                self.record.failure.get_or_insert(Failure::Down(nid, cause));
                self.drain(now);
            }
            Event::Evicted(error) => {
                self.record.failure.get_or_insert(Failure::Evicted(error));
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
        std::mem::take(&mut self.actions)
    }

    fn receive(&mut self, from: Nid, message: Message, now: Duration) {
        match message {
            Message::Ready(_) => self.ready(from, now),
            Message::Ended { job, end } if job == self.id && end.rank.0 < self.size => self.ended(*end, now),
            Message::Refused { job, nid, cause } if job == self.id => self.fail(Failure::Refused(nid, cause), now),
            Message::Finished { job, reports, last } if job == self.id => {
                self.record.reports.extend(reports.into_iter().map(|report| (report.nid, report)));
                if last {
                    if !self.all_ended() {
                        let cause = "it finished without saying how every rank ended".into();
                        self.record.failure.get_or_insert(Failure::Down(from, cause));
                    }
                    self.drain(now);
                }
            }
            _ => {}
        }
    }

    fn ready(&mut self, nid: Nid, now: Duration) {
        let Phase::Booting(_, waiting) = &mut self.phase else { return };
        waiting.remove(&nid);
        if waiting.is_empty()
            && let Phase::Booting(mut job, _) = std::mem::replace(&mut self.phase, Phase::Running)
        {
            job.unix_time += (now - self.created).as_nanos() as u64;
            self.deadline = self.time_limit.map(|limit| now + limit);
            self.record.loaded_at = Some(now);
            self.actions.push(Action::Send(self.root, Message::Load(job)));
        }
    }

    fn ended(&mut self, end: RankEnd, now: Duration) {
        let (rank, failed) = (end.rank, end.ending.is_failure());
        self.record.ends.insert(rank, end);
        self.actions.push(Action::Release(rank));
        if self.all_ended() && matches!(self.phase, Phase::Running) {
            self.enter(Phase::Ending, Some(now + END_LIMIT));
        }
        match self.record.finalised.get(&rank) {
            _ if let Some(exit) = self.peers.global_exit(rank) => self.fail(Failure::Departed(rank, exit), now),
            _ if failed => self.fail(Failure::Ended(rank), now),
            Some(false) => self.fail(Failure::NotFinalised(rank), now),
            _ => {
                let departure = self.peers.leave(rank).map(|(rank, how)| Failure::Departed(rank, how));
                if let Some(failure) = self.starts.leave(rank).map(Failure::NotInitialised).or(departure) {
                    self.fail(failure, now);
                }
            }
        }
    }

    fn all_ended(&self) -> bool {
        self.record.ends.len() == self.size as usize
    }

    fn signal(&mut self, signal: u8, now: Duration) {
        let is_second_interrupt = signal == SIGINT && self.record.passed_on.contains(&SIGINT);
        match self.phase {
            Phase::Running if !is_second_interrupt => {
                self.record.passed_on.insert(signal);
                self.actions.push(Action::Send(self.root, Message::Signal { job: self.id, signal }));
            }
            Phase::Running | Phase::Booting(..) => self.fail(Failure::Interrupted(signal), now),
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
            Phase::Booting(_, waiting) => self.fail(Failure::NotBooted(*waiting.first().unwrap_or(&self.root)), now),
            Phase::Running => {
                self.actions.push(Action::Send(self.root, Message::Signal { job: self.id, signal: LOCATE }));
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
            Phase::Running => {
                self.actions.push(Action::Send(self.root, Message::Signal { job: self.id, signal: SIGKILL }));
                self.enter(Phase::Ending, Some(now + END_LIMIT));
            }
            Phase::Ending | Phase::Draining | Phase::Done => {}
        }
    }

    /// Output is worth any wait, unless the job ended because someone wanted it to.
    fn drain(&mut self, now: Duration) {
        let is_unwanted = match &self.record.failure {
            Some(Failure::TimeLimit(_) | Failure::Interrupted(_) | Failure::Evicted(_)) => true,
            Some(_) => self.record.passed_on.iter().any(|&signal| !matches!(signal, SIGUSR1 | SIGUSR2)),
            None => false,
        };
        self.actions.push(Action::Drain);
        self.enter(Phase::Draining, is_unwanted.then_some(now + GRACE));
    }

    fn enter(&mut self, phase: Phase, deadline: Option<Duration>) {
        self.phase = phase;
        self.deadline = deadline;
    }
}
