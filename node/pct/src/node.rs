//! One node's part in a job, from its load to its end.

use crate::tenancy::Tenancy;
use crate::{Event, Kernel, tree};
use alloc::{boxed::Box, format, string::String, vec, vec::Vec};
use wire::control::{Message, NodeInfo};
use wire::ending::{NodeReport, RankEnd};
use wire::job::Job;
use wire::{JobId, Nid};

const SIGKILL: u8 = 9;

/// A subtree's reports go up in messages of about this many, so that no node holds more.
const REPORT_BATCH: usize = 256;

/// A node's PCT.
#[derive(Debug)]
pub struct Pct {
    nid: Nid,
    tenancy: Tenancy,
    /// What the node offered when it was last reclaimed.
    info: NodeInfo,
    part: Option<Part>,
}

/// What the PCT remembers of a job. None of it grows with the job's size.
#[derive(Debug)]
struct Part {
    job: JobId,
    /// Who sent the job, and so hears of its progress: `None` once that node is lost.
    parent: Option<Nid>,
    /// The children whose subtrees have not finished.
    children: Vec<Nid>,
    /// How many local ranks have not ended.
    running: u32,
    /// Reports that have not gone up yet.
    reports: Vec<NodeReport>,
}

impl Pct {
    /// The PCT of node `nid`, with no job.
    pub fn new(nid: Nid) -> Self {
        Self { nid, tenancy: Tenancy::Booted, info: NodeInfo::default(), part: None }
    }

    /// Whether the node, or one under it, still has a part in a job.
    pub fn is_busy(&self) -> bool {
        self.part.is_some()
    }

    /// Whether the node is a standing machine's, and is waiting for its next job.
    pub fn is_between_jobs(&self) -> bool {
        self.tenancy != Tenancy::Booted && !self.is_busy()
    }

    /// Acts on `event`.
    pub fn handle(&mut self, event: Event, kernel: &mut impl Kernel) {
        match (event, &mut self.part) {
            (Event::Message { from, message: Message::Load(job) }, _) => self.load(from, job, kernel),
            (Event::Message { from: Nid::SERVICE, message: Message::Assign { job, launcher } }, None) => {
                self.assign(job, launcher, kernel);
            }
            (Event::Message { from: Nid::SERVICE, message: Message::Release(job) }, _) => self.release(job, kernel),
            (Event::Message { from, message }, Some(part)) => part.receive(from, message, kernel),
            (Event::RankEnded(end), Some(part)) => part.rank_ended(end, kernel),
            (Event::Lost(nid), Some(part)) => part.lost(nid, kernel),
            (_, None) => {}
        }
        if let Some(mut part) = self.part.take_if(|part| part.running == 0 && part.children.is_empty()) {
            part.send_reports(true, kernel);
        }
        if let (Tenancy::Leaving(job), None) = (self.tenancy, &self.part) {
            self.vacate(job, kernel);
        }
    }

    fn assign(&mut self, job: JobId, launcher: Nid, kernel: &mut impl Kernel) {
        // A node of the last job may have called since this one was reclaimed, and have forgotten it since.
        kernel.forget_peers();
        self.tenancy = Tenancy::Assigned(job);
        kernel.send(launcher, &Message::Ready(self.info));
        kernel.log(&format!("job {job}"));
    }

    /// The machine tells each node itself, since the tree may be broken, so nothing is passed up or down.
    fn release(&mut self, job: JobId, kernel: &mut impl Kernel) {
        self.tenancy = Tenancy::Leaving(job);
        if let Some(part) = &mut self.part {
            (part.parent, part.children) = (None, vec![]);
            part.signal(SIGKILL, kernel);
        }
    }

    fn vacate(&mut self, job: JobId, kernel: &mut impl Kernel) {
        self.tenancy = Tenancy::Vacant;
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

    fn load(&mut self, from: Nid, job: Box<Job>, kernel: &mut impl Kernel) {
        if !self.tenancy.admits(job.id) {
            return;
        }
        let mut part = Part { job: job.id, parent: Some(from), children: vec![], running: 0, reports: vec![] };
        let ranks = match (&self.part, job.map.node(self.nid)) {
            (None, Some(ranks)) => ranks,
            (other, _) => {
                let busy = other.as_ref().map(|other| format!("it is running job {}", other.job));
                part.refuse(self.nid, busy.unwrap_or_else(|| "it has no rank of this job".into()), kernel);
                return part.send_reports(true, kernel);
            }
        };
        // Children first, so that the levels of the tree load at the same time.
        part.children = tree::children(&job.map, ranks).collect();
        let load = Message::Load(job);
        part.send_down(&load, kernel);
        if let Message::Load(job) = &load {
            match kernel.start(job, ranks) {
                Ok(()) => part.running = ranks.count,
                Err(cause) => part.refuse(self.nid, cause, kernel),
            }
        }
        self.part = Some(part);
    }
}

impl Part {
    fn receive(&mut self, from: Nid, message: Message, kernel: &mut impl Kernel) {
        let from_child = self.children.contains(&from);
        match message {
            Message::Signal { job, signal } if job == self.job => self.signal(signal, kernel),
            Message::Ended { job, .. } | Message::Refused { job, .. } if job == self.job && from_child => {
                self.send_up(&message, kernel);
            }
            Message::Finished { job, reports, last } if job == self.job && from_child => {
                self.reports.extend(reports);
                self.children.retain(|&child| !(last && child == from));
                if self.reports.len() >= REPORT_BATCH {
                    self.send_reports(false, kernel);
                }
            }
            // What is left belongs to a job that has ended.
            _ => {}
        }
    }

    fn rank_ended(&mut self, end: RankEnd, kernel: &mut impl Kernel) {
        self.send_up(&Message::Ended { job: self.job, end: Box::new(end) }, kernel);
        self.running -= 1;
        if self.running == 0 {
            self.reports.push(kernel.finish());
        }
    }

    fn lost(&mut self, nid: Nid, kernel: &mut impl Kernel) {
        if self.parent == Some(nid) {
            // Nobody is left to hear the results, or to end the job.
            self.parent = None;
            self.signal(SIGKILL, kernel);
        } else if self.children.contains(&nid) {
            self.children.retain(|&child| child != nid);
            self.refuse(nid, "it stopped answering".into(), kernel);
        }
    }

    fn signal(&self, signal: u8, kernel: &mut impl Kernel) {
        self.send_down(&Message::Signal { job: self.job, signal }, kernel);
        if self.running > 0 {
            kernel.signal(signal);
        }
    }

    fn refuse(&self, nid: Nid, cause: String, kernel: &mut impl Kernel) {
        self.send_up(&Message::Refused { job: self.job, nid, cause }, kernel);
    }

    fn send_reports(&mut self, last: bool, kernel: &mut impl Kernel) {
        let reports = core::mem::take(&mut self.reports);
        self.send_up(&Message::Finished { job: self.job, reports, last }, kernel);
    }

    fn send_up(&self, message: &Message, kernel: &mut impl Kernel) {
        if let Some(parent) = self.parent {
            kernel.send(parent, message);
        }
    }

    fn send_down(&self, message: &Message, kernel: &mut impl Kernel) {
        self.children.iter().for_each(|&child| kernel.send(child, message));
    }
}
