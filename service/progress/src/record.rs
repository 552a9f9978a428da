//! How a job went.

use crate::Departure;
use rangemap::RangeMap;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use wire::ending::{NodeReport, RankEnd};
use wire::{Nid, Rank};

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
    /// A standing machine took the nodes back. The job ends with this status and message.
    Evicted(u8, String),
    /// The node stopped answering, as did the others in [`Record::lost`].
    Lost(Nid),
    /// The node was not ready within [`BOOT_LIMIT`](crate::BOOT_LIMIT), nor were the others in [`Record::lost`].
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
    /// For the ranks that are known to have ended, whether they failed.
    pub ended: RangeMap<u32, bool>,
    /// The endings that came whole: all if [details](wire::control::Oversight::details) were asked for, and else the
    /// first failure and a sample of those that may explain it.
    pub ends: BTreeMap<Rank, RankEnd>,
    /// The nodes that stopped answering, or never began.
    pub lost: BTreeSet<Nid>,
    /// The nodes that finished, if details were asked for.
    pub reports: BTreeMap<Nid, NodeReport>,
    /// For each rank that has started MPI, whether it has also finished with it.
    pub finalised: BTreeMap<Rank, bool>,
    /// The signals that yod passed on.
    pub passed_on: BTreeSet<u8>,
    /// When the job was sent to the nodes.
    pub loaded_at: Option<Duration>,
}
