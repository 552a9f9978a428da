//! Merging the endings of a subtree's ranks on their way up.
//!
//! An ending goes up whole only if yod's message may need it. Any other becomes a number in a range. The first of those
//! in a while goes at once, since ranks may wait for the one that has left; those that follow it closely are merged.

use alloc::{boxed::Box, vec::Vec};
use core::{mem, time::Duration};
use rangemap::RangeMap;
use wire::JobId;
use wire::control::Message;
use wire::ending::{NodeReport, RankEnd, Stretch};

/// The least time between two summaries from one node, unless they are full or the last.
const LINGER: Duration = Duration::from_millis(50);

/// A summary is full at this many stretches, or reports.
const BATCH: usize = 256;

/// Whether an ending is of some kind, and how many of that kind a node passes on whole.
type Quota = (fn(&RankEnd) -> bool, u32);

const QUOTAS: [Quota; 5] = [
    (|end| end.ending.is_failure(), 1),
    (|end| end.remains.core.is_some(), 64),
    (|end| end.refused_bytes.is_some(), 64),
    (|end| end.unimplemented.is_some(), 64),
    (|end| end.remains.whereabouts.is_some(), 1024),
];

/// What has yet to go up.
#[derive(Debug)]
pub(crate) struct Gathering {
    job: JobId,
    /// Whether yod wants every ending whole, and every node's report.
    details: bool,
    /// How much of each of [`QUOTAS`] is left.
    quotas: [u32; QUOTAS.len()],
    /// For the ranks that have ended, whether they failed.
    ended: RangeMap<u32, bool>,
    reports: Vec<NodeReport>,
    quiet_until: Duration,
}

impl Gathering {
    pub fn new(job: JobId, details: bool) -> Self {
        let quotas = QUOTAS.map(|(_, quota)| quota);
        Self { job, details, quotas, ended: RangeMap::new(), reports: Vec::new(), quiet_until: Duration::ZERO }
    }

    /// Takes an ending, and returns what must go up now.
    pub fn end(&mut self, end: Box<RankEnd>) -> impl Iterator<Item = Message> + use<> {
        let mut is_whole = self.details;
        for ((is_of_kind, _), left) in QUOTAS.iter().zip(&mut self.quotas) {
            if *left > 0 && is_of_kind(&end) {
                (*left, is_whole) = (*left - 1, true);
            }
        }
        let mut messages = [None, None];
        if is_whole {
            // A rank that left earlier may be the cause, so it must be heard of first.
            let earlier = (!self.ended.is_empty()).then(|| self.summary(false));
            messages = [earlier, Some(Message::Ended { job: self.job, end })];
        } else {
            self.add([Stretch::of(&end)], []);
        }
        messages.into_iter().flatten()
    }

    pub fn add(&mut self, ranks: impl IntoIterator<Item = Stretch>, reports: impl IntoIterator<Item = NodeReport>) {
        for Stretch { ranks, failed } in ranks.into_iter().filter(|stretch| !stretch.ranks.is_empty()) {
            self.ended.insert(ranks, failed);
        }
        self.reports.extend(reports.into_iter().filter(|_| self.details));
    }

    /// When a summary will be [`due`](Self::due).
    pub fn deadline(&self) -> Option<Duration> {
        (!self.ended.is_empty()).then_some(self.quiet_until)
    }

    /// The summary that must go up at `now`, if any.
    pub fn due(&mut self, now: Duration) -> Option<Message> {
        let is_full = self.ended.len().max(self.reports.len()) >= BATCH;
        (is_full || self.deadline().is_some_and(|deadline| deadline <= now)).then(|| {
            self.quiet_until = now + LINGER;
            self.summary(false)
        })
    }

    /// All that is left.
    pub fn summary(&mut self, last: bool) -> Message {
        let ranks = mem::take(&mut self.ended).into_iter().map(|(ranks, failed)| Stretch { ranks, failed }).collect();
        Message::Summary { job: self.job, ranks, reports: mem::take(&mut self.reports), last }
    }
}
