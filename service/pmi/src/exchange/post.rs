//! What servers say to each other, and how it is cut into pieces that a link can carry.

use super::{Answer, Errand, Meeting, Peer, Question};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wire::{Bytes, DecodeError, Rank};

/// The most bytes of a message in one piece. That leaves its carrier ample room for a wrapping of its own.
pub const PIECE: usize = wire::MAX_MESSAGE / 4;

/// The last byte of a piece that others follow, and of one that ends its message.
const MORE: u8 = 0;
const END: u8 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// Up: what the hosts under the sender, and its own ranks, ask of yod.
    Questions(Vec<Question>),
    /// Down: the answers to the last `Questions`, in their order.
    Answers(Vec<Answer>),
    /// Up: every member under the sender has come, and they brought this.
    Arrived(Meeting, Bytes),
    /// Down: every member has come, and they brought this.
    Met(Meeting, Bytes),
    /// To the rank's host: send what the rank has committed.
    Wanted(Rank, Errand),
    /// To the host that wanted it.
    Supplied(Errand, Answer),
}

impl Message {
    /// The pieces to send, in order.
    pub fn pieces(&self) -> Vec<Vec<u8>> {
        let bytes = wire::encode(self);
        let count = bytes.len().div_ceil(PIECE);
        let mark = |(piece, number): (&[u8], usize)| [piece, &[if number == count { END } else { MORE }]].concat();
        bytes.chunks(PIECE).zip(1..).map(mark).collect()
    }
}

/// The start of each neighbour's next message.
#[derive(Default)]
pub struct Assembly(BTreeMap<Peer, Vec<u8>>);

impl Assembly {
    /// Adds a piece, and returns the message if that was its last.
    pub fn add(&mut self, from: Peer, piece: &[u8]) -> Result<Option<Message>, DecodeError> {
        let Some((&mark @ (MORE | END), bytes)) = piece.split_last() else { return Err(DecodeError::Malformed) };
        self.0.entry(from).or_default().extend(bytes);
        if mark == MORE { Ok(None) } else { wire::decode(&self.0.remove(&from).unwrap_or_default()).map(Some) }
    }
}
