//! A node's life, from one job to the next.

use crate::part::Part;
use crate::tenancy::Tenancy;
use crate::{Event, Kernel};
use alloc::{boxed::Box, format, vec};
use core::time::Duration;
use wire::control::{Message, Muster, NodeInfo, Settlement};
use wire::job::Job;
use wire::{JobId, Nid};

/// A node's PCT.
#[derive(Debug)]
pub struct Pct {
    nid: Nid,
    tenancy: Tenancy,
    /// What the node offered when it was last reclaimed.
    info: NodeInfo,
    /// A muster that has overtaken its job's assignment, and who sent it.
    early: Option<(Nid, Muster)>,
    settlement: Option<Box<Settlement>>,
    part: Option<Part>,
    orphaned: bool,
}

impl Pct {
    /// The PCT of node `nid`, with no job.
    pub fn new(nid: Nid) -> Self {
        let (tenancy, info) = (Tenancy::Booted, NodeInfo::default());
        Self { nid, tenancy, info, early: None, settlement: None, part: None, orphaned: false }
    }

    /// Whether the node, or one under it, still has a part in a job.
    pub fn is_busy(&self) -> bool {
        self.part.is_some()
    }

    /// Whether the node is a standing machine's, and is waiting for its next job.
    pub fn is_between_jobs(&self) -> bool {
        self.tenancy != Tenancy::Booted && !self.is_busy()
    }

    /// Whether the node was booted for a job that it has since been cut off from, and has ended its ranks.
    pub fn is_orphaned(&self) -> bool {
        self.orphaned && self.tenancy == Tenancy::Booted
    }

    /// When to give [`Event::Tick`] if nothing else happens, by [`Kernel::now`].
    pub fn deadline(&self) -> Option<Duration> {
        self.part.as_ref()?.deadline()
    }

    /// Acts on `event`.
    pub fn handle(&mut self, event: Event, kernel: &mut impl Kernel) {
        match (event, &mut self.part) {
            (Event::Message { from, message }, _) => self.receive(from, message, kernel),
            (Event::RankEnded(end), Some(part)) => part.rank_ended(end, kernel),
            (Event::Lost(nid), Some(part)) => part.lost(nid, kernel),
            (Event::Tick, _) | (_, None) => {}
        }
        if let Some(part) = self.part.take_if(|part| part.advance(kernel)) {
            self.orphaned = !part.has_parent();
        }
        if let (Tenancy::Leaving(job), None) = (self.tenancy, &self.part) {
            self.vacate(job, kernel);
        }
    }

    fn receive(&mut self, from: Nid, message: Message, kernel: &mut impl Kernel) {
        match (from, message, &mut self.part) {
            (_, Message::Muster(muster), _) => self.muster(from, *muster, kernel),
            (_, Message::Load(job), _) => self.load(from, job, kernel),
            (Nid::SERVICE, Message::Assign { job, launcher }, None) => self.assign(job, launcher, kernel),
            (Nid::SERVICE, Message::Settle(settlement), _) => {
                self.settlement = Some(settlement);
                kernel.send(Nid::SERVICE, &Message::Ready(self.info));
            }
            (Nid::SERVICE, Message::Release(job), part) => {
                self.tenancy = Tenancy::Leaving(job);
                part.iter_mut().for_each(|part| part.release(kernel));
            }
            (_, message, Some(part)) => part.receive(from, message, kernel),
            (_, _, None) => {}
        }
    }

    fn assign(&mut self, job: JobId, launcher: Option<Nid>, kernel: &mut impl Kernel) {
        // A node of the last job may have called since this one was reclaimed, and have forgotten it since.
        kernel.forget_peers();
        self.tenancy = Tenancy::Assigned(job);
        launcher.into_iter().for_each(|launcher| kernel.send(launcher, &Message::Ready(self.info)));
        if let Some((parent, muster)) = self.early.take().filter(|(_, muster)| muster.job == job) {
            self.muster(parent, muster, kernel);
        }
        kernel.log(&format!("job {job}"));
    }

    fn vacate(&mut self, job: JobId, kernel: &mut impl Kernel) {
        (self.tenancy, self.early, self.settlement) = (Tenancy::Vacant, None, None);
        let answer = match kernel.reclaim() {
            Ok(info) => {
                if core::mem::replace(&mut self.info, info).cores == 0 {
                    let (name, mib) = (self.nid.hostname(), info.free_bytes >> 20);
                    kernel.log(&format!("{name} is up: cores {}, free memory {mib} MiB", info.cores));
                }
                Message::Idle(info)
            }
            Err(cause) => Message::Refused { job, nid: self.nid, cause },
        };
        kernel.send(Nid::SERVICE, &answer);
    }

    fn muster(&mut self, from: Nid, muster: Muster, kernel: &mut impl Kernel) {
        if !self.tenancy.admits(muster.job) {
            // A machine's job ids only rise.
            if self.early.as_ref().is_none_or(|(_, early)| early.job <= muster.job) {
                self.early = Some((from, muster));
            }
        } else if let Some(part) = self.part.as_mut().filter(|part| part.job() == muster.job) {
            part.answer_to(from);
        } else if let Some(part) = self.join(from, muster, kernel) {
            part.muster(kernel);
        }
    }

    fn load(&mut self, from: Nid, job: Box<Job>, kernel: &mut impl Kernel) {
        if !self.tenancy.admits(job.id) {
            return;
        }
        let settlement = self.settlement.take();
        let part = match &mut self.part {
            Some(part) if part.job() == job.id => Some(part),
            _ => self.join(from, Muster::of(&job), kernel),
        };
        if let Some(part) = part {
            part.load(job, |job| settlement.into_iter().for_each(|settlement| settlement.apply(job)), kernel);
        }
    }

    /// Takes a part in a job under `parent`, or tells that why not.
    fn join(&mut self, parent: Nid, muster: Muster, kernel: &mut impl Kernel) -> Option<&mut Part> {
        let job = muster.job;
        let cause = match (&self.part, muster.map.node(self.nid)) {
            (None, Some(ranks)) => {
                self.orphaned = false;
                return Some(self.part.insert(Part::new(parent, muster, ranks, kernel.now())));
            }
            (None, None) => "it has no rank of this job".into(),
            (Some(other), _) => format!("it is running job {}", other.job()),
        };
        kernel.send(parent, &Message::Refused { job, nid: self.nid, cause });
        kernel.send(parent, &Message::Summary { job, ranks: vec![], reports: vec![], last: true });
        None
    }
}
