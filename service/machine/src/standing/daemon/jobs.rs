//! Giving nodes to jobs, and taking them back.

use super::Daemon;
use super::clients::Peer;
use crate::process::Process;
use crate::standing::events::{Entry, Kind};
use crate::standing::protocol::{Grant, Reply};
use crate::standing::{Claim, Eviction, JobState, JobStatus};
use rustix::net::{Shutdown, shutdown};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;
use std::{io, iter};
use wire::control::Message;
use wire::{JobId, Nid};

/// This many jobs pass before a yod's id on the network is used again.
const LAUNCHER_IDS: u32 = 1 << 30;

/// The most nodes whose sockets a yod is lent, before it has raised its limit on descriptors.
const MAX_LENT: usize = 64;

/// A job that has nodes.
pub(super) struct Job {
    yod: Peer,
    claim: Claim,
    started: Instant,
    /// A copy of yod's end of its port, by which the port can be closed even if yod has been stopped.
    port: OwnedFd,
    /// Whether yod reads its nodes' sockets.
    has_loan: bool,
}

impl Daemon<'_> {
    /// The job that `yod` has claimed nodes for.
    pub(super) fn job_of(&self, yod: &Peer) -> Option<JobId> {
        self.jobs.iter().find(|(_, job)| job.yod == *yod).map(|(&id, _)| id)
    }

    /// Gives `yod` the nodes of `claim` if they are all free, and answers it.
    pub(super) fn grant(&mut self, yod: Peer, claim: Claim) {
        let Some(job) = self.roster.claim(&claim.nids) else { return yod.send(&Reply::Taken) };
        let launcher = Nid(Nid::SERVICE.0 + 1 + job.0 % LAUNCHER_IDS);
        let sockets = || -> io::Result<(OwnedFd, Vec<OwnedFd>)> {
            let handovers =
                claim.nids.iter().filter_map(|nid| self.slots.get(nid)?.running.as_ref()?.handover.as_ref());
            let handovers = handovers.map(|handover| handover.open_for(job)).collect::<io::Result<_>>()?;
            Ok((self.cabinet.network.attach(launcher)?, handovers))
        };
        match sockets() {
            Ok((port, handovers)) => {
                let local = claim.nids.iter().filter(|nid| self.slots.contains_key(nid)).count();
                let (crowded, remote) = (self.cabinet.crowded && local > 0, local < claim.nids.len());
                let loan = (claim.nids.len() <= MAX_LENT).then(|| self.cabinet.network.lend(&claim.nids)).flatten();
                let grant = Grant { job, launcher, key: self.cabinet.key, crowded, remote, lends: loan.is_some() };
                let sockets = iter::once(&port).chain(loan.as_ref().unwrap_or(&handovers)).map(AsFd::as_fd);
                yod.send_with(&Reply::Granted(grant), &Vec::from_iter(sockets));
                for subtree in wire::tree::split(0..claim.nids.len() as u32) {
                    for index in subtree.clone() {
                        let launcher = (index == subtree.start).then_some(launcher);
                        self.tell(claim.nids[index as usize], &Message::Assign { job, launcher });
                    }
                }
                self.jobs.insert(job, Job { yod, claim, started: Instant::now(), port, has_loan: loan.is_some() });
            }
            Err(error) => {
                yod.send(&Reply::Refused(format!("the standing machine cannot connect the job to its nodes: {error}")));
                self.release(job);
            }
        }
    }

    /// Takes back the sockets that `job`'s yod was lent, and says whether there were any.
    pub(super) fn recall(&mut self, job: JobId) -> bool {
        let Some(job) = self.jobs.get_mut(&job).filter(|job| job.has_loan) else { return false };
        job.has_loan = false;
        job.yod.send(&Reply::Recalled);
        self.cabinet.network.recall(&job.claim.nids);
        true
    }

    /// Holds the nodes of `job` still, or lets them go on.
    pub(super) fn pause(&mut self, job: JobId, paused: bool) {
        let nids = self.roster.pause(job, paused);
        self.processes(&nids).for_each(if paused { Process::pause } else { Process::resume });
    }

    /// Begins to take back the nodes of `job`, unless that has been begun.
    pub(super) fn release(&mut self, job: JobId) {
        if self.roster.job(job) == Some(JobState::Paused) {
            self.pause(job, false);
        }
        self.recall(job);
        // Nothing more of this yod's may reach the nodes, which will soon be another's.
        self.jobs.get(&job).map(|job| shutdown(&job.port, Shutdown::Both));
        self.roster.end(job).into_iter().for_each(|nid| self.tell(nid, &Message::Release(job)));
    }

    /// Ends `job`, and tells its yod why.
    pub(super) fn evict(&mut self, job: JobId, eviction: Eviction) {
        let why = match &eviction {
            Eviction::Down(nid, _) => format!("node {nid} went down"),
            Eviction::Killed => "of cnw kill".into(),
            Eviction::Halted => "the machine was halted".into(),
            Eviction::Vanished => "its yod has gone".into(),
        };
        if let Some(Job { yod, claim, .. }) = self.jobs.get(&job)
            && self.roster.job(job).is_some_and(|state| state != JobState::Ending)
        {
            let text = format!("job {job} ({}) was ended because {why}", claim.command);
            self.log.add(&Entry { job: Some(job), ..Entry::new(Kind::JobEnded, text) });
            yod.send(&Reply::Evicted(eviction));
            self.release(job);
        }
    }

    /// Ends the job of a client that has gone.
    pub(super) fn abandon(&mut self, yod: &Peer) {
        if let Some(job) = self.job_of(yod) {
            self.evict(job, Eviction::Vanished);
        }
    }

    /// Forgets the jobs that have no node left, nor one that is down and still has its process.
    pub(super) fn forget_ended_jobs(&mut self) {
        let is_stopping = |job| self.slots.values().any(|slot| slot.stopping.is_some_and(|(_, had)| had == Some(job)));
        self.jobs.retain(|&job, _| self.roster.job(job).is_some() || is_stopping(job));
    }

    /// The jobs as users see them.
    pub(super) fn job_status(&self) -> Vec<JobStatus> {
        let status = |(&job, Job { yod, claim, started, .. }): (&JobId, &Job)| {
            Some(JobStatus {
                job,
                state: self.roster.job(job).map(|state| if yod.has_gone() { JobState::Ending } else { state })?,
                pid: yod.pid,
                ranks: claim.ranks,
                nids: self.roster.nodes_of(job),
                command: claim.command.clone(),
                elapsed_seconds: started.elapsed().as_secs_f64(),
            })
        };
        self.jobs.iter().filter_map(status).collect()
    }

    fn processes(&self, nids: &[Nid]) -> impl Iterator<Item = &Process> {
        nids.iter().filter_map(|nid| Some(&self.slots.get(nid)?.running.as_ref()?.process))
    }
}
