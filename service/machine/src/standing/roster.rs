//! The allocator's books: what each node is doing, and for which job. It has no I/O and no clock.
//!
//! Which of the free nodes a job gets is for its yod to choose, since that depends on how its ranks are laid out.

use super::watch::rounds;
use super::{JobState, NodeState, NodeStatus};
use crate::Node;
use std::collections::BTreeMap;
use std::time::Duration;
use wire::{JobId, Nid};

/// How long a node may take to boot, or to be rid of a job. It needs a second at most, unless the host is overloaded.
const LIMIT: Duration = Duration::from_secs(60);

/// What a node is doing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum State {
    Booting,
    Free {
        bytes: u64,
    },
    Busy(JobId),
    /// It has been told to give up this job, and has not answered yet.
    Leaving(JobId),
    Down {
        cause: String,
    },
}

impl State {
    pub fn job(&self) -> Option<JobId> {
        if let Self::Busy(job) | Self::Leaving(job) = *self { Some(job) } else { None }
    }
}

#[derive(Debug)]
struct Seat {
    node: Node,
    state: State,
    /// The rounds of the watch that it has been in that state for.
    rounds: u32,
}

/// Every node, and every job that has one.
#[derive(Debug)]
pub(super) struct Roster {
    seats: BTreeMap<Nid, Seat>,
    /// How far each job is, and how many nodes it has.
    jobs: BTreeMap<JobId, (JobState, usize)>,
    last_job: JobId,
}

impl Roster {
    /// `nodes`, all booting.
    pub fn new(nodes: &[Node]) -> Self {
        let seats = nodes.iter().map(|&node| (node.nid, Seat { node, state: State::Booting, rounds: 0 })).collect();
        Self { seats, jobs: BTreeMap::new(), last_job: JobId(0) }
    }

    /// Adds `node`, or replaces one that has no job.
    pub fn seat(&mut self, node: Node, state: State) {
        self.seats.insert(node.nid, Seat { node, state, rounds: 0 });
    }

    /// Forgets a node that has no job.
    pub fn remove(&mut self, nid: Nid) {
        self.seats.remove(&nid);
    }

    /// The lowest id that no node has.
    pub fn first_unused(&self) -> Nid {
        let count = self.seats.len() as u32;
        let has_gaps = self.seats.last_key_value().is_some_and(|(last, _)| last.0 >= count);
        let gap = || (0..).zip(self.seats.keys()).find(|(index, nid)| nid.0 != *index).map(|(index, _)| index);
        Nid(has_gaps.then(gap).flatten().unwrap_or(count))
    }

    pub fn node(&self, nid: Nid) -> Option<(Node, &State)> {
        self.seats.get(&nid).map(|seat| (seat.node, &seat.state))
    }

    pub fn nodes(&self) -> impl Iterator<Item = (Node, &State)> {
        self.seats.values().map(|seat| (seat.node, &seat.state))
    }

    pub fn state(&self, nid: Nid) -> Option<&State> {
        self.seats.get(&nid).map(|seat| &seat.state)
    }

    /// How far `job` is, if it still has a node.
    pub fn job(&self, job: JobId) -> Option<JobState> {
        self.jobs.get(&job).map(|&(state, _)| state)
    }

    pub fn nodes_of(&self, job: JobId) -> Vec<Nid> {
        self.nodes().filter(|(_, state)| state.job() == Some(job)).map(|(node, _)| node.nid).collect()
    }

    /// The nodes that ought to answer a probe.
    pub fn watched(&self) -> impl Iterator<Item = Nid> {
        let is_watched = |state: &State| match state {
            State::Busy(job) => self.job(*job) != Some(JobState::Paused),
            State::Free { .. } | State::Leaving(_) => true,
            State::Booting | State::Down { .. } => false,
        };
        self.nodes().filter(move |(_, state)| is_watched(state)).map(|(node, _)| node.nid)
    }

    /// Gives a new job all of `nids`, or else none.
    pub fn claim(&mut self, nids: &[Nid]) -> Option<JobId> {
        if nids.is_empty() || !nids.iter().all(|&nid| matches!(self.state(nid), Some(State::Free { .. }))) {
            return None;
        }
        self.last_job.0 += 1;
        let job = self.last_job;
        self.jobs.insert(job, (JobState::Running, 0));
        nids.iter().for_each(|&nid| _ = self.set(nid, State::Busy(job)));
        Some(job)
    }

    /// Notes that `job` is paused or not, unless it is ending. Returns the nodes that this concerns.
    pub fn pause(&mut self, job: JobId, paused: bool) -> Vec<Nid> {
        self.advance(job, if paused { JobState::Paused } else { JobState::Running })
    }

    /// Begins to take back the nodes of `job`, and returns those that must now be told.
    pub fn end(&mut self, job: JobId) -> Vec<Nid> {
        let nids = self.advance(job, JobState::Ending);
        nids.iter().for_each(|&nid| _ = self.set(nid, State::Leaving(job)));
        nids
    }

    fn advance(&mut self, job: JobId, to: JobState) -> Vec<Nid> {
        let Some((state, _)) = self.jobs.get_mut(&job).filter(|(state, _)| *state != JobState::Ending) else {
            return vec![];
        };
        *state = to;
        self.nodes_of(job)
    }

    /// Puts a node in `state`, and returns the job that had it. A job is forgotten with its last node.
    pub fn set(&mut self, nid: Nid, state: State) -> Option<JobId> {
        let seat = self.seats.get_mut(&nid)?;
        seat.rounds = 0;
        if let Some((_, count)) = state.job().and_then(|job| self.jobs.get_mut(&job)) {
            *count += 1;
        }
        let job = std::mem::replace(&mut seat.state, state).job()?;
        let (_, count) = self.jobs.get_mut(&job)?;
        *count -= 1;
        if *count == 0 {
            self.jobs.remove(&job);
        }
        Some(job)
    }

    /// Counts a round of the watch, and returns the nodes that have taken too long, each with what it has not done.
    pub fn end_round(&mut self) -> Vec<(Nid, String)> {
        self.seats.values_mut().for_each(|seat| seat.rounds = seat.rounds.saturating_add(1));
        let overdue = |seat: &Seat| {
            let what = match seat.state {
                State::Booting => "boot".into(),
                State::Leaving(job) => format!("end job {job}"),
                _ => return None,
            };
            Some((seat.node.nid, format!("it did not {what} within {} seconds", LIMIT.as_secs())))
        };
        self.seats.values().filter(|seat| seat.rounds > rounds(LIMIT)).filter_map(overdue).collect()
    }

    /// The nodes as users see them, but for where they are.
    pub fn status(&self) -> Vec<NodeStatus> {
        let status = |(Node { nid, cores, memory }, state): (Node, &State)| {
            let (shown, free_bytes, cause) = match state {
                State::Free { bytes } => (NodeState::Free, *bytes, None),
                State::Busy(_) | State::Leaving(_) => (NodeState::Busy, 0, None),
                State::Booting => (NodeState::Down, 0, Some("it is booting".into())),
                State::Down { cause } => (NodeState::Down, 0, Some(cause.clone())),
            };
            let (job, pid, mac, address) = (state.job(), None, None, None);
            NodeStatus { nid, cores, state: shown, memory_bytes: memory, free_bytes, pid, mac, address, job, cause }
        };
        self.nodes().map(status).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FREE: State = State::Free { bytes: 1 };

    fn booted(nodes: u32) -> Roster {
        let mut roster =
            Roster::new(&Vec::from_iter((0..nodes).map(|nid| Node { nid: Nid(nid), cores: 1, memory: 1 })));
        (0..nodes).for_each(|nid| _ = roster.set(Nid(nid), FREE));
        roster
    }

    #[test]
    fn a_claim_gets_all_of_its_nodes_or_none_and_keeps_them_until_each_has_answered() {
        let mut roster = booted(3);
        let job = roster.claim(&[Nid(0), Nid(1)]).unwrap();
        assert_eq!([roster.claim(&[Nid(2), Nid(1)]), roster.claim(&[Nid(2), Nid(3)])], [None, None]);
        assert_eq!(roster.state(Nid(2)), Some(&FREE));

        assert_eq!(roster.pause(job, true).len(), 2);
        assert_eq!(Vec::from_iter(roster.watched()), [Nid(2)]);
        assert_eq!([roster.end(job), roster.end(job), roster.pause(job, true)], [vec![Nid(0), Nid(1)], vec![], vec![]]);
        assert_eq!(roster.watched().count(), 3);
        roster.set(Nid(0), FREE);
        assert_eq!((roster.job(job), roster.claim(&[Nid(1)])), (Some(JobState::Ending), None));
        roster.set(Nid(1), FREE);
        assert_eq!(roster.job(job), None);
        assert!(roster.claim(&[Nid(1)]) > Some(job));
    }

    #[test]
    fn only_a_boot_or_an_ending_can_take_too_long() {
        let mut roster = booted(4);
        let [_, ending] = [0, 1].map(|nid| roster.claim(&[Nid(nid)]).unwrap());
        roster.end(ending);
        roster.set(Nid(2), State::Booting);
        assert!((0..rounds(LIMIT)).all(|_| roster.end_round().is_empty()));
        let causes = ["it did not end job 2 within 60 seconds", "it did not boot within 60 seconds"];
        assert_eq!(roster.end_round(), [(Nid(1), causes[0].into()), (Nid(2), causes[1].into())]);
    }
}
