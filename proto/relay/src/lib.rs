//! Forwarded I/O over a job's tree ([`wire::tree`]), so that iod talks to a few nodes however many load a program.
//!
//! | What | Up | Down |
//! |---|---|---|
//! | Blocks of programs | Asked for once by a whole subtree | From the parent's cache |
//! | Questions, such as look-ups | Likewise | From the answers that the parent keeps |
//! | Letters, such as a write to standard output | In batches | The replies, in batches |
//!
//! A [`Relay`] is a node's part, and the [`Source`] is iod's. Neither has I/O or a clock, and neither looks inside a
//! question, an answer or a letter. Whatever the tree cannot give, the node asks of iod itself, so errors are exact.
//!
//! A neighbour may have only so much under way, so a relay's memory does not depend on the size of its subtree.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod branches;
mod lane;
mod memo;
mod message;
mod node;
mod source;
mod wants;

pub use lane::letters;
pub use memo::LIFETIME;
pub use message::{Answer, Message, Ticket};
pub use node::Relay;
pub use source::{Demand, Source};

use alloc::vec::Vec;
use wire::Nid;
use wire::io::{Block, FileId};

/// What a [`Relay`] needs of its node. None of these may call the relay.
pub trait Host {
    /// The contents of a block, or a reference to them.
    type Data: Clone;

    /// The time, in nanoseconds.
    fn now(&self) -> u64;
    /// The block, if the node has it.
    fn cached(&mut self, block: &Block) -> Option<Self::Data>;
    /// Keeps a block that has arrived. One that the node itself did not ask for may be dropped at any time.
    fn keep(&mut self, block: &Block, data: &Self::Data);
    /// Sends a message, reliably and in order. Only [`Message::Block`] has data.
    fn send(&mut self, to: Nid, message: Message, data: Option<Self::Data>);
    /// Takes what concerns the node itself. It must be acted on before any later message is sent.
    fn tell(&mut self, event: Event);
}

/// What a [`Relay`] tells its own node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// The block of a [`Relay::fetch`] has been given to [`Host::keep`]; or, with `false`, is to be asked of iod.
    Fetched(Ticket, bool),
    /// The answer to a [`Relay::ask`]; or, with `None`, it is to be asked of iod.
    Answered(Ticket, Option<Answer>),
    /// A letter from iod.
    Letter(Vec<u8>),
    /// No answer so far is to be believed any more, nor anything that is known of this file.
    Forget(Option<FileId>),
}
