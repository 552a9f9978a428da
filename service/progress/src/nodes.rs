//! yod as the root of the tree: what it hears from the nodes, and what it makes of their silence.

use crate::{Action, BOOT_LIMIT, END_LIMIT, Failure, GRACE, Phase, Progress};
use std::mem;
use std::time::Duration;
use wire::control::{Message, Watch};
use wire::ending::Stretch;
use wire::job::Job;
use wire::{Nid, tree};

impl Progress {
    pub(crate) fn receive(&mut self, from: Nid, message: Message, now: Duration) {
        match message {
            Message::Ready(_) => self.ready(from, now),
            _ if message.job() != Some(self.branches.job().job) => {}
            Message::Present(_) => self.present(from, now),
            Message::Ended { end, .. } => {
                let stretch = Stretch::of(&end);
                self.record.ends.insert(end.rank, *end);
                self.ended(stretch, now);
            }
            Message::Refused { nid, cause, .. } => self.fail(Failure::Refused(nid, cause), now),
            Message::Lost { nids, .. } => nids.into_iter().for_each(|nid| self.lose(nid, now)),
            Message::Hush { .. } => self.hushing.iter_mut().for_each(|(left, _)| left.retain(|&nid| nid != from)),
            Message::Summary { ranks, reports, last, .. } => {
                ranks.into_iter().for_each(|stretch| self.ended(stretch, now));
                self.record.reports.extend(reports.into_iter().map(|report| (report.nid, report)));
                if last && self.branches.has(from) {
                    self.finished(from, now);
                }
            }
            _ => {}
        }
    }

    fn ready(&mut self, nid: Nid, now: Duration) {
        let Phase::Booting(_, waiting) = &mut self.phase else { return };
        if waiting.contains(&nid.0) {
            waiting.remove(nid.0..nid.0 + 1);
        }
        if waiting.is_empty() {
            self.begin(now);
        }
    }

    /// Leaves the boot for the muster, or for the load if there is none.
    pub(crate) fn begin(&mut self, now: Duration) {
        let Phase::Booting(job, _) = mem::replace(&mut self.phase, Phase::Running) else { return };
        self.begin_round(now);
        if !self.is_mustered {
            return self.load(job, now);
        }
        self.branches.muster(&mut self.actions);
        self.enter(Phase::Mustering(job), Some(now + BOOT_LIMIT + self.search_limit()));
    }

    /// A node that was mustered before its assignment came has dropped its connections since.
    pub(crate) fn calls_again(&mut self, nid: Nid) -> bool {
        matches!(self.phase, Phase::Mustering(_)) && self.branches.call_again(nid, &mut self.actions)
    }

    fn present(&mut self, nid: Nid, now: Duration) {
        self.branches.present(nid);
        if matches!(self.phase, Phase::Mustering(_))
            && self.branches.absent().next().is_none()
            && let Phase::Mustering(job) = mem::replace(&mut self.phase, Phase::Running)
        {
            self.load(job, now);
        }
    }

    fn load(&mut self, mut job: Box<Job>, now: Duration) {
        job.unix_time += (now - self.created).as_nanos() as u64;
        self.enter(Phase::Running, self.time_limit.map(|limit| now + limit));
        self.record.loaded_at = Some(now);
        self.branches.load(job, &mut self.actions);
    }

    fn finished(&mut self, child: Nid, now: Duration) {
        let map = &self.branches.job().map;
        let ranks = map.node(child).map_or(0..0, |node| map.ranks_of(map.subtree(node.index)));
        let known = self.record.ended.get_key_value(&ranks.start);
        if !known.is_some_and(|(known, failed)| known.end >= ranks.end && !failed) && self.record.failure.is_none() {
            self.fail(Failure::Down(child, "it finished without saying how every rank ended".into()), now);
        }
        self.branches.finished(child, &mut self.actions);
        self.drain_if_finished(now);
    }

    /// Ends the job for `nid`, but not before the search for other dead nodes has.
    pub(crate) fn lose(&mut self, nid: Nid, now: Duration) {
        let is_first = self.record.lost.is_empty();
        self.record.lost.insert(nid);
        if matches!(self.phase, Phase::Booting(..)) {
            self.branches.leave();
            self.phase = Phase::Ending;
        }
        self.branches.lose(nid, &mut self.actions);
        let is_wanted = self.record.failure.is_none();
        self.fail(Failure::Lost(nid), now);
        if is_first && is_wanted {
            self.deadline = Some(now + END_LIMIT + self.search_limit());
        }
        self.drain_if_finished(now);
    }

    fn drain_if_finished(&mut self, now: Duration) {
        if self.branches.is_empty() {
            self.enter(Phase::Ending, Some(self.explained_by.max(now)));
        }
    }

    /// How long it may take to find every dead node, if each hides the next.
    fn search_limit(&self) -> Duration {
        let levels = tree::levels(self.branches.job().map.node_count());
        self.terms().map_or(Duration::ZERO, |watch| (watch.silence + pct::round(watch)) * levels)
    }

    pub(crate) fn terms(&self) -> Option<Watch> {
        self.branches.job().oversight.watch
    }

    fn begin_round(&mut self, now: Duration) {
        self.round_at = self.terms().filter(|_| !self.branches.is_empty()).map(|watch| now + pct::round(watch));
    }

    /// Does what is due for heartbeats.
    pub(crate) fn watch(&mut self, now: Duration) {
        if self.round_at.is_some_and(|end| end <= now) {
            self.actions.0.extend(self.branches.children().map(Action::Listen));
            self.begin_round(now);
        }
        let is_hushed =
            |(left, until): &mut (Vec<Nid>, Duration)| *until <= now || left.iter().all(|&nid| !self.branches.has(nid));
        if self.hushing.take_if(is_hushed).is_some() {
            self.actions.0.push(Action::Suspend);
        }
    }

    /// Nodes that would take a stopped yod for a dead one are told first.
    pub(crate) fn hush(&mut self, now: Duration) {
        let told = if self.tell_hush(true) { self.branches.children().collect() } else { Vec::new() };
        self.hushing = Some((told, now + GRACE));
    }

    pub(crate) fn resume(&mut self) {
        self.tell_hush(false);
    }

    fn tell_hush(&mut self, on: bool) -> bool {
        let is_needed = self.terms().is_some_and(|watch| watch.abandons) && !matches!(self.phase, Phase::Booting(..));
        if is_needed {
            self.branches.send(&Message::Hush { job: self.branches.job().job, on }, &mut self.actions);
        }
        is_needed
    }
}
