//! The answers that a relay keeps.

use crate::Answer;
use alloc::collections::BTreeMap;
use wire::Bytes;

/// Nanoseconds after iod gave an answer for which any node may believe it. iod does not watch the host's other
/// processes, so this is how late their changes may be seen.
pub const LIFETIME: u64 = 10_000_000_000;

/// The memory that answers may take.
const CAPACITY: usize = 256 << 10;

/// What an answer takes beside its bytes and its question's.
const ENTRY_COST: usize = 128;

/// Answers by their questions, each with the time at which it will be too old.
#[derive(Debug, Default)]
pub struct Memo {
    answers: BTreeMap<Bytes, (Bytes, u64)>,
    bytes: usize,
}

impl Memo {
    /// The answer to `question`, unless it is too old.
    pub fn get(&self, question: &Bytes, now: u64) -> Option<Answer> {
        let (bytes, ends) = self.answers.get(question).filter(|(_, ends)| *ends > now)?;
        Some(Answer { lasts: true, age: LIFETIME - (ends - now), bytes: bytes.clone() })
    }

    /// Keeps `answer`. Nodes ask much the same things at much the same time, so a full table simply starts afresh.
    pub fn keep(&mut self, question: Bytes, answer: &Answer, now: u64) {
        let cost = ENTRY_COST + question.len() + answer.bytes.len();
        if self.bytes + cost > CAPACITY {
            *self = Self::default();
        }
        self.bytes += cost;
        self.answers.insert(question, (answer.bytes.clone(), now + LIFETIME.saturating_sub(answer.age)));
    }
}
