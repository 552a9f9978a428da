//! Whom a node belongs to.

use wire::JobId;

/// A node is booted for one job, unless a standing machine tells it otherwise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tenancy {
    /// It takes the job that comes.
    Booted,
    /// It is a standing machine's, and has nothing of any job.
    Vacant,
    /// The machine has given it to this job.
    Assigned(JobId),
    /// The machine wants it back from this job, whose ranks have been killed.
    Leaving(JobId),
}

impl Tenancy {
    /// Whether to take the load of `job`. One may still be on its way down the tree when its job is released.
    pub fn admits(self, job: JobId) -> bool {
        self == Self::Booted || self == Self::Assigned(job)
    }
}
