//! Portals in the kernel. No call is implemented yet.

use crate::job::Space;
use alloc::sync::Arc;
use linux_abi::errno::Errno;
use wire::NodeRanks;
use wire::ending::Traffic;

/// What Portals keeps for a job.
pub struct Job;

/// What Portals keeps for a process. It is dropped with the process's [`Space`].
#[derive(Default)]
pub struct Process;

impl Job {
    /// For a job that has `ranks` here.
    pub fn new(_job: &wire::job::Job, _ranks: NodeRanks) -> Self {
        Self
    }

    /// Adds the job's messages to `traffic`.
    pub fn count(&self, _traffic: &mut Traffic) {}
}

/// Serves a system call from [`qk_abi::FIRST_PORTALS_CALL`] on.
pub fn call(_space: &Arc<Space>, _number: u64, _arguments: [u64; 6]) -> Result<u64, Errno> {
    Err(Errno::NOSYS)
}

/// Takes a piece of a message from the application channel.
pub fn receive(_piece: link::Fragment<'_>) {}

/// Fails whatever is under way to or from `node`.
pub fn peer_lost(_node: wire::Nid) {}
