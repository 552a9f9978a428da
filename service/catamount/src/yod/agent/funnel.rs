//! Gathering one outlet's output from an agent's own ranks and from its children, for its parent.
//!
//! Each source may have [`WINDOW`] batches that have not gone on, and gets a credit as each does. So an agent holds a
//! bounded amount, sources take turns, and a slow reader of yod makes the ranks wait.

use crate::yod::cluster::protocol::Batch;
use crate::yod::streams::tap::{CHUNK, Sink};
use rustix::io::Errno;
use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::mpsc::Receiver;
use std::time::Instant;
use wire::{Nid, Rank};

/// The credits that a source starts with.
const WINDOW: u32 = 4;

/// Batches that wait are joined up to this weight, which fits a message.
const MAX_WEIGHT: usize = 4 * CHUNK;

/// What a read takes in a message beside its bytes, at most.
const OVERHEAD: usize = 10;

fn weight(batch: &Batch) -> usize {
    batch.iter().map(|(_, bytes)| bytes.len() + OVERHEAD).sum()
}

/// What to do next.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Send this to the parent.
    Send(Batch),
    /// Give this source a credit.
    Credit(Nid),
    /// Tell the parent that this is all.
    End,
}

/// The batches that wait for a credit from the parent.
#[derive(Debug)]
pub struct Funnel {
    credits: u32,
    waiting: VecDeque<(Nid, Batch)>,
    /// The sources that may send more.
    sources: BTreeSet<Nid>,
    has_ended: bool,
}

impl Funnel {
    /// A funnel for these sources.
    pub fn new(sources: BTreeSet<Nid>) -> Self {
        Self { credits: WINDOW, waiting: VecDeque::new(), sources, has_ended: false }
    }

    /// Takes a batch.
    pub fn push(&mut self, source: Nid, batch: Batch) {
        self.waiting.push_back((source, batch));
    }

    /// `source` will send no more.
    pub fn close(&mut self, source: Nid) {
        self.sources.remove(&source);
    }

    /// Takes a credit from the parent.
    pub fn credit(&mut self) {
        self.credits += 1;
    }

    /// What can be done now.
    pub fn actions(&mut self) -> Vec<Action> {
        let mut actions = Vec::new();
        while self.credits > 0 && !self.waiting.is_empty() {
            let (mut joined, mut total) = (Batch::new(), 0);
            while let Some((source, batch)) =
                self.waiting.pop_front_if(|(_, batch)| total == 0 || total + weight(batch) <= MAX_WEIGHT)
            {
                total += weight(&batch);
                joined.extend(batch);
                actions.push(Action::Credit(source));
            }
            self.credits -= 1;
            actions.push(Action::Send(joined));
        }
        if self.waiting.is_empty() && self.sources.is_empty() && !mem::replace(&mut self.has_ended, true) {
            actions.push(Action::End);
        }
        actions
    }
}

/// The agent's own ranks, as a source.
pub struct Spout<F: Fn(Option<Batch>)> {
    batch: Batch,
    unused_credits: u32,
    credits: Receiver<()>,
    send: F,
}

impl<F: Fn(Option<Batch>)> Spout<F> {
    /// Gives `send` a batch for each credit, and `None` when it is dropped.
    pub fn new(credits: Receiver<()>, send: F) -> Self {
        Self { batch: Batch::new(), unused_credits: WINDOW, credits, send }
    }
}

impl<F: Fn(Option<Batch>) + Send + 'static> Sink for Spout<F> {
    fn take(&mut self, rank: Rank, bytes: &[u8]) -> Result<(), Errno> {
        self.batch.push((rank, bytes.to_vec().into()));
        if weight(&self.batch) >= CHUNK { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), Errno> {
        if !self.batch.is_empty() {
            match self.unused_credits.checked_sub(1) {
                Some(left) => self.unused_credits = left,
                None => self.credits.recv().map_err(|_| Errno::PIPE)?,
            }
            (self.send)(Some(mem::take(&mut self.batch)));
        }
        Ok(())
    }

    fn due(&self) -> Option<Instant> {
        None
    }

    fn is_mid_line(&self) -> bool {
        false
    }
}

impl<F: Fn(Option<Batch>)> Drop for Spout<F> {
    fn drop(&mut self) {
        (self.send)(None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(rank: u32, len: usize) -> Batch {
        vec![(Rank(rank), vec![0; len].into())]
    }

    #[test]
    fn without_credit_nothing_goes_on_and_then_what_waited_goes_together() {
        let mut funnel = Funnel::new([Nid(1), Nid(2)].into());
        for _ in 0..WINDOW {
            funnel.push(Nid(1), batch(1, 5));
            assert_eq!(funnel.actions(), [Action::Credit(Nid(1)), Action::Send(batch(1, 5))]);
        }
        for (source, len) in [(2, 5), (1, 7), (2, MAX_WEIGHT - OVERHEAD)] {
            funnel.push(Nid(source), batch(source, len));
        }
        [Nid(1), Nid(2)].into_iter().for_each(|source| funnel.close(source));
        assert_eq!(funnel.actions(), []);
        funnel.credit();
        let joined = [batch(2, 5), batch(1, 7)].concat();
        assert_eq!(funnel.actions(), [Action::Credit(Nid(2)), Action::Credit(Nid(1)), Action::Send(joined)]);
        funnel.credit();
        assert!(matches!(funnel.actions()[..], [Action::Credit(Nid(2)), Action::Send(_), Action::End]));
        assert_eq!(funnel.actions(), []);
    }
}
