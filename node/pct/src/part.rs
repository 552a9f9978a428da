//! One node's part in a job, from the muster or the load until all under it has finished.

use crate::branches::SIGKILL;
use crate::gather::Gathering;
use crate::watch::{self, ROUNDS, Silence};
use crate::{Branches, Kernel};
use alloc::{boxed::Box, string::String, vec::Vec};
use core::{mem, time::Duration};
use wire::control::{Message, Muster};
use wire::ending::RankEnd;
use wire::job::Job;
use wire::{JobId, Nid, NodeRanks};

/// A child outwaits its parent's parent, so that one whose parent has died is adopted before it gives up.
const PARENT_ROUNDS: u32 = ROUNDS + ROUNDS / 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It waits for its subtree to be ready.
    Mustering,
    /// It has said that its subtree is, and waits for the load.
    Present,
    /// The load came, and its ranks did not start.
    Refused,
    /// It has the job's grants, and this many of its ranks have not ended.
    Started(u32),
}

/// What the PCT remembers of a job. None of it grows with the job's size.
#[derive(Debug)]
pub(crate) struct Part {
    ranks: NodeRanks,
    stage: Stage,
    /// Who hears of its progress, unless nobody is left to.
    parent: Option<(Nid, Silence)>,
    branches: Branches,
    gathering: Gathering,
    /// Whether a refusal has gone up. yod needs only one.
    refused: bool,
    /// When the round of heartbeats ends, unless there are none just now.
    round_at: Option<Duration>,
}

impl Part {
    pub fn new(parent: Nid, muster: Muster, ranks: NodeRanks, now: Duration) -> Self {
        let nodes = ranks.index + 1..muster.map.subtree(ranks.index).end;
        let mut part = Self {
            ranks,
            stage: Stage::Mustering,
            parent: Some((parent, Silence::default())),
            gathering: Gathering::new(muster.job, muster.oversight.details),
            branches: Branches::new(muster, nodes),
            refused: false,
            round_at: None,
        };
        part.begin_round(now);
        part
    }

    pub fn job(&self) -> JobId {
        self.branches.job().job
    }

    pub fn has_parent(&self) -> bool {
        self.parent.is_some()
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.round_at.into_iter().chain(self.gathering.deadline()).min()
    }

    pub fn muster(&self, kernel: &mut impl Kernel) {
        self.branches.muster(kernel);
    }

    /// Takes `parent`, which has just been heard, as the one to answer to.
    pub fn answer_to(&mut self, parent: Nid) {
        self.parent = Some((parent, Silence::default()));
    }

    /// Passes the job down, has `adapt` fit it to this node, and starts it.
    pub fn load(&mut self, job: Box<Job>, adapt: impl FnOnce(&mut Job), kernel: &mut impl Kernel) {
        if !matches!(self.stage, Stage::Mustering | Stage::Present) || self.branches.is_killed() {
            return;
        }
        // Children first, so that the levels of the tree load at the same time.
        let mut job = self.branches.load(job, kernel);
        adapt(&mut job);
        self.stage = match kernel.start(&job, self.ranks) {
            Ok(()) => Stage::Started(self.ranks.count),
            Err(cause) => {
                self.refuse(self.ranks.nid, cause, kernel);
                Stage::Refused
            }
        };
    }

    pub fn receive(&mut self, from: Nid, message: Message, kernel: &mut impl Kernel) {
        match message {
            // It is of a job that has ended, or asks for nothing.
            _ if message.job() != Some(self.job()) => {}
            Message::Signal { signal, .. } => self.signal(signal, kernel),
            Message::Hush { on: true, .. } => {
                self.round_at = None;
                self.send_up(&message, kernel);
            }
            Message::Hush { on: false, .. } => {
                self.answer_to(from);
                self.begin_round(kernel.now());
            }
            _ if !self.branches.has(from) => {}
            Message::Present(_) => self.branches.present(from),
            Message::Ended { end, .. } => self.gather(end, kernel),
            Message::Refused { nid, cause, .. } => self.refuse(nid, cause, kernel),
            Message::Lost { .. } => self.send_up(&message, kernel),
            Message::Summary { ranks, reports, last, .. } => {
                self.gathering.add(ranks, reports);
                if last {
                    self.branches.finished(from, kernel);
                }
            }
            _ => {}
        }
    }

    pub fn rank_ended(&mut self, end: RankEnd, kernel: &mut impl Kernel) {
        if let Stage::Started(running) = &mut self.stage {
            *running -= 1;
        }
        self.gather(Box::new(end), kernel);
    }

    /// The link has lost its connection to `nid`.
    pub fn lost(&mut self, nid: Nid, kernel: &mut impl Kernel) {
        if self.parent.is_some_and(|(parent, _)| parent == nid) {
            self.abandon(kernel);
        // A node that was mustered before its assignment came has dropped its connections since.
        } else if self.branches.has(nid) && !self.branches.call_again(nid, kernel) {
            self.lose(Vec::from([nid]), kernel);
        }
    }

    /// The machine tells each node itself, since the tree may be broken, so nothing is passed up or down.
    pub fn release(&mut self, kernel: &mut impl Kernel) {
        self.branches.leave();
        self.abandon(kernel);
    }

    /// Does what is due, and says whether that was the last of the job.
    pub fn advance(&mut self, kernel: &mut impl Kernel) -> bool {
        let now = kernel.now();
        if self.round_at.is_some_and(|end| end <= now) {
            self.end_round(kernel);
            self.begin_round(now);
        }
        let is_killed = self.branches.is_killed();
        if self.stage == Stage::Mustering && !is_killed && self.branches.absent().next().is_none() {
            self.stage = Stage::Present;
            self.send_up(&Message::Present(self.job()), kernel);
        }
        let is_idle = match self.stage {
            Stage::Mustering | Stage::Present => is_killed,
            Stage::Refused => true,
            Stage::Started(running) => running == 0,
        };
        // The grants are kept until the subtree has finished, since its files are relayed from them.
        let is_last = is_idle && self.branches.is_empty();
        if is_last && self.stage == Stage::Started(0) {
            self.gathering.add([], [kernel.finish()]);
        }
        if let Some(summary) = if is_last { Some(self.gathering.summary(true)) } else { self.gathering.due(now) } {
            self.send_up(&summary, kernel);
        }
        is_last
    }

    /// A node without children, that somebody else would end, takes no timer interrupt for heartbeats.
    fn begin_round(&mut self, now: Duration) {
        let watch = self.branches.job().oversight.watch.filter(|watch| watch.abandons || !self.branches.is_empty());
        self.round_at = watch.filter(|_| self.parent.is_some()).map(|watch| now + watch::round(watch));
    }

    fn end_round(&mut self, kernel: &mut impl Kernel) {
        let Some((parent, silence)) = &mut self.parent else { return };
        silence.count(*parent, kernel.hears(*parent), kernel);
        if silence.0 >= PARENT_ROUNDS && self.branches.job().oversight.watch.is_some_and(|watch| watch.abandons) {
            kernel.forget(*parent);
            return self.abandon(kernel);
        }
        // While the parent is silent too, it is more likely this node that is cut off, or the switch that has stopped.
        if !silence.is_suspect() {
            let mut silent = Vec::from_iter(self.branches.children());
            silent.retain(|&child| self.branches.is_silent(child, kernel.hears(child), kernel));
            self.lose(silent, kernel);
        }
    }

    fn lose(&mut self, nids: Vec<Nid>, kernel: &mut impl Kernel) {
        nids.iter().for_each(|&nid| self.branches.lose(nid, kernel));
        if !nids.is_empty() {
            self.send_up(&Message::Lost { job: self.job(), nids }, kernel);
        }
    }

    /// Nobody is left to hear the results, or to end the job.
    fn abandon(&mut self, kernel: &mut impl Kernel) {
        (self.parent, self.round_at) = (None, None);
        self.signal(SIGKILL, kernel);
        self.branches.leave();
    }

    fn signal(&mut self, signal: u8, kernel: &mut impl Kernel) {
        self.branches.signal(signal, kernel);
        if matches!(self.stage, Stage::Started(1..)) {
            kernel.signal(signal);
        }
    }

    fn gather(&mut self, end: Box<RankEnd>, kernel: &mut impl Kernel) {
        self.gathering.end(end).for_each(|message| self.send_up(&message, kernel));
    }

    fn refuse(&mut self, nid: Nid, cause: String, kernel: &mut impl Kernel) {
        if !mem::replace(&mut self.refused, true) {
            self.send_up(&Message::Refused { job: self.job(), nid, cause }, kernel);
        }
    }

    fn send_up(&self, message: &Message, kernel: &mut impl Kernel) {
        if let Some((parent, _)) = self.parent {
            kernel.send(parent, message);
        }
    }
}
