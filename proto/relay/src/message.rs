//! What neighbours in the tree say to each other.

use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use wire::Bytes;
use wire::io::{Block, FileId, Handle};

/// The first byte of a message, which tells it from the requests and notices on the same channel.
const MARK: u8 = !wire::VERSION;

/// Pairs an answer with its request. The asker chooses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket(pub u64);

/// A message between a parent, which may be iod, and its child.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// The sender has started the job. A node hears nothing before it has, so a parent both says this and answers it.
    Hello,
    /// From a child whose whole subtree has ended.
    Goodbye,
    /// From a child, with an opening of the file by any of the job's nodes.
    Fetch(Ticket, Block, Handle),
    /// The answer to a `Fetch`, which the data follows. If none does, the tree cannot give the block.
    Block(Ticket),
    /// From a child: a question whose answer is the same for every node.
    Ask(Ticket, Bytes),
    /// The answer to an `Ask`, if the tree can give it.
    Answer(Ticket, Option<Answer>),
    /// From a parent: a name has changed, or this file. Rounds are numbered upward.
    Forget(u64, Option<FileId>),
    /// From a child whose whole subtree has obeyed every `Forget` up to this round.
    Forgotten(u64),
    /// A batch, to or from nodes at or under the child. No other follows it before a `Taken`.
    Letters(Bytes),
    /// There is room for another batch.
    Taken,
}

/// What iod said to a question.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// Whether it holds until a [`Message::Forget`], and so may be given again.
    pub lasts: bool,
    /// The most nanoseconds that may have passed since.
    pub age: u64,
    /// Its contents.
    pub bytes: Bytes,
}

impl Message {
    /// Its bytes, with room to append `data` more.
    pub fn encode(&self, data: usize) -> Vec<u8> {
        let mut bytes = wire::encode(self);
        bytes[0] = MARK;
        bytes.reserve_exact(data);
        bytes
    }

    /// The message in `bytes` and the data after it, if they are a relay's.
    pub fn decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        postcard::take_from_bytes(bytes.strip_prefix(&[MARK])?).ok()
    }
}
