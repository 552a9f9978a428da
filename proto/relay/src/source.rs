//! iod's part: the parent of the nodes at the top of the tree.

use crate::branches::Branches;
use crate::{Message, Ticket, lane};
use alloc::{vec, vec::Vec};
use wire::io::{Block, FileId, Handle};
use wire::{Nid, RankMap};

/// iod's end of the tree, for one job.
#[derive(Debug)]
pub struct Source {
    map: RankMap,
    branches: Branches,
    round: u64,
}

/// What iod is to do for the sender of a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Demand {
    /// Send it a [`Message::Block`].
    Fetch(Ticket, Block, Handle),
    /// Send it a [`Message::Answer`].
    Ask(Ticket, Vec<u8>),
    /// Serve a letter from this node, which is the sender or is under it. A reply goes to [`Source::post`].
    Letter(Nid, Vec<u8>),
}

impl Source {
    /// The source for the nodes of `map`.
    pub fn new(map: RankMap) -> Self {
        Self { map, branches: Branches::default(), round: 0 }
    }

    /// Takes a message. [`Source::flush`] must follow, best once the demands that need no waiting have been met.
    pub fn receive(&mut self, from: Nid, message: Message) -> Vec<Demand> {
        // Any node may come here, if its parent has died.
        let subtree = || self.map.node(from).map(|node| self.map.subtree(node.index));
        let Some(branch) = self.branches.sender(from, &message, subtree) else { return vec![] };
        match message {
            Message::Goodbye => self.branches.remove(from),
            Message::Fetch(ticket, block, through) => return vec![Demand::Fetch(ticket, block, through)],
            Message::Ask(ticket, question) => {
                branch.has_asked = true;
                return vec![Demand::Ask(ticket, question.into_vec())];
            }
            Message::Forgotten(round) => branch.confirm(round),
            Message::Letters(batch) => {
                branch.lane.is_owed = true;
                let letters = lane::letters(&batch).filter(|(origin, _)| branch.subtree.contains(origin));
                let demand =
                    |(origin, letter): (_, &[u8])| Some(Demand::Letter(self.map.node_at(origin)?.nid, letter.to_vec()));
                return letters.filter_map(demand).collect();
            }
            Message::Taken => branch.lane.is_busy = false,
            _ => {}
        }
        vec![]
    }

    /// Whether `nid` has come here with no relay between.
    pub fn is_at_top(&self, nid: Nid) -> bool {
        self.branches.contains(nid)
    }

    /// Queues a letter for node `to`. [`Source::flush`] must follow.
    pub fn post(&mut self, to: Nid, letter: &[u8]) {
        self.map.node(to).inspect(|node| self.branches.post(node.index, letter));
    }

    /// Sends the batches that can go now.
    pub fn flush(&mut self, send: impl FnMut(Nid, Message)) {
        self.branches.flush(true, send);
    }

    /// Has every node forget its answers, and what it knows of `file`. Returns the round, for [`Source::is_forgotten`].
    pub fn forget(&mut self, file: Option<FileId>, send: impl FnMut(Nid, Message)) -> u64 {
        self.round += 1;
        self.branches.forget(self.round, file, send);
        self.round
    }

    /// Whether every node has obeyed `round`, and those before it.
    pub fn is_forgotten(&self, round: u64) -> bool {
        self.branches.confirmed(self.round) >= round
    }
}
