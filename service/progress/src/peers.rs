//! What ranks owe each other outside MPI, so that a job ends when one leaves the others waiting.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use wire::Rank;
use wire::runtime::Step;

/// How often each rank has come to a meeting that needs them all.
#[derive(Debug, Default)]
pub struct Attendance {
    counts: BTreeMap<Rank, u64>,
    most: u64,
    /// Of the ranks that have left, the lowest count and whose it was. That is fine until another's is higher.
    least_gone: Option<(u64, Rank)>,
}

impl Attendance {
    /// `rank` has come. Returns a rank that never will.
    pub fn arrive(&mut self, rank: Rank) -> Option<Rank> {
        let count = self.counts.entry(rank).or_default();
        *count += 1;
        self.most = self.most.max(*count);
        self.absentee()
    }

    /// `ranks` have exited. Returns a rank that others wait for in vain.
    pub fn leave(&mut self, ranks: Range<Rank>) -> Option<Rank> {
        let came = self.counts.range(ranks.clone()).map(|(&rank, &count)| (count, rank));
        let never_came = (ranks.start.0..ranks.end.0).map(Rank).find(|rank| !self.counts.contains_key(rank));
        let left = never_came.map(|rank| (0, rank)).or_else(|| came.min())?;
        self.least_gone = self.least_gone.filter(|least| least.0 <= left.0).or(Some(left));
        self.absentee()
    }

    fn absentee(&self) -> Option<Rank> {
        self.least_gone.filter(|least| least.0 < self.most).map(|least| least.1)
    }
}

/// How a rank brings its job to an end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Departure {
    /// It returned 0 without entering a barrier that another has.
    BeforeBarrier,
    /// It returned 0 between `shmem_init` and `shmem_finalize`.
    WithinShmem,
    /// It called `shmem_global_exit` with this status, which may be 0.
    GlobalExit(i32),
    /// It called `PMI_Abort` with this code.
    Abort(i32),
}

/// The steps that ranks have taken.
#[derive(Debug, Default)]
pub struct Peers {
    barriers: Attendance,
    in_shmem: BTreeSet<Rank>,
    /// The ranks that are on their way out through `shmem_global_exit`, flushing their files.
    exiting: BTreeMap<Rank, i32>,
}

impl Peers {
    /// Notes a step, and says whether the job must end.
    pub fn step(&mut self, rank: Rank, step: Step) -> Option<(Rank, Departure)> {
        match step {
            Step::Barrier => return Some((self.barriers.arrive(rank)?, Departure::BeforeBarrier)),
            Step::Abort(code) => return Some((rank, Departure::Abort(code))),
            Step::GlobalExit(status) => _ = self.exiting.insert(rank, status),
            Step::ShmemInit => _ = self.in_shmem.insert(rank),
            Step::ShmemFinalize => _ = self.in_shmem.remove(&rank),
        }
        None
    }

    /// How the job ends with one of `ranks`, if that has asked it to.
    pub fn global_exit(&self, ranks: Range<Rank>) -> Option<(Rank, Departure)> {
        self.exiting.range(ranks).next().map(|(&rank, &status)| (rank, Departure::GlobalExit(status)))
    }

    /// Notes that `ranks` have returned 0, and says whether the job must end.
    pub fn leave(&mut self, ranks: Range<Rank>) -> Option<(Rank, Departure)> {
        if let Some(&rank) = self.in_shmem.range(ranks.clone()).next() {
            return Some((rank, Departure::WithinShmem));
        }
        Some((self.barriers.leave(ranks)?, Departure::BeforeBarrier))
    }
}
