//! Letters on their way to one neighbour.
//!
//! One batch is under way at a time, and what is posted meanwhile makes the next. So a lone letter never waits for
//! company, and batches grow with the load.

use crate::Message;
use alloc::{collections::VecDeque, vec::Vec};

/// The most bytes in a batch of several letters. A relay with more than this waiting takes no more from its neighbours.
pub const BATCH: usize = 64 << 10;

/// In a batch, a letter follows the index of its node and its length.
const HEADER: usize = 2 * size_of::<u32>();

/// The letters in `batch`, each with the index of the node that it is from or for, up to the first that is cut short.
pub fn letters(mut batch: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    core::iter::from_fn(move || {
        let (node, rest) = batch.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (letter, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        batch = rest;
        Some((u32::from_le_bytes(*node), letter))
    })
}

/// The way to one neighbour.
#[derive(Debug, Default)]
pub struct Lane {
    batches: VecDeque<Vec<u8>>,
    waiting: usize,
    /// Whether the neighbour has yet to take the last batch.
    pub is_busy: bool,
    /// Whether the neighbour has yet to hear that its own last batch was taken.
    pub is_owed: bool,
}

impl Lane {
    /// Queues a letter from or for the node with index `node`.
    pub fn post(&mut self, node: u32, letter: &[u8]) {
        let len = HEADER + letter.len();
        let mut batch = self.batches.pop_back_if(|last| last.len() + len <= BATCH).unwrap_or_default();
        batch.reserve(len);
        for part in [&node.to_le_bytes(), &(letter.len() as u32).to_le_bytes(), letter] {
            batch.extend_from_slice(part);
        }
        self.batches.push_back(batch);
        self.waiting += len;
    }

    /// The bytes that have not left.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// Sends what is due. `has_room` says whether the neighbour's next batch could be taken.
    pub fn flush(&mut self, has_room: bool, mut send: impl FnMut(Message)) {
        if let Some(batch) = self.batches.pop_front_if(|_| !self.is_busy) {
            (self.is_busy, self.waiting) = (true, self.waiting - batch.len());
            send(Message::Letters(batch.into()));
        }
        if has_room && core::mem::take(&mut self.is_owed) {
            send(Message::Taken);
        }
    }
}
