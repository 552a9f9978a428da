//! Reliable, ordered, tagged messages over a transport that may refuse any packet. It does no I/O of its own.
//!
//! A small message travels in one packet. For a large one the packet is an offer: once a receive matches it, the
//! receiver fetches the bytes straight into that receive's buffer, and replies that it has.

#![cfg_attr(not(test), forbid(unsafe_code))]

mod inbox;
mod matching;
mod outbox;
mod packet;
mod sequencer;
#[cfg(test)]
mod tests;

pub use inbox::{Fetch, Probe, Receive};
pub use matching::Pattern;
pub use outbox::{Busy, Outcome, Packet, Send, Urgency};
pub use packet::{Address, Envelope};

use crate::buffer::Buffer;
use inbox::{Body, Inbox};
use outbox::Outbox;
use packet::{Header, Kind, Offer};
use sequencer::Sequencer;
use std::collections::VecDeque;
use std::time::Duration;
use zerocopy::FromBytes;

/// How much longer a packet is than the message in it.
pub const HEADER_BYTES: usize = size_of::<Header>();

/// Carries packets, each at most once and in any order, and reads other endpoints' memory.
pub trait Transport {
    /// The longest message that one packet to `to` can hold.
    fn eager_limit(&self, to: Address) -> usize;

    /// Delivers a packet before it returns, if it can.
    fn deliver_now<'a>(&mut self, to: Address, header: &[u8], payload: impl Iterator<Item = &'a [u8]> + Clone) -> bool;

    /// Whether it can take a packet for `to`.
    fn has_room(&self, to: Address) -> bool;

    /// Sends a packet, which comes back with its outcome: at once, or in an [`Event::Answered`].
    fn put(&mut self, packet: Packet) -> Option<(Packet, Outcome)>;

    /// Starts a fetch, which comes back in an [`Event::Fetched`]; or returns it if too many are under way.
    fn get(&mut self, fetch: Fetch) -> Option<Fetch>;

    /// Gives `handle` some of what has happened. It never waits.
    fn poll(&mut self, handle: impl FnMut(Event));

    /// The time since some moment.
    fn now(&self) -> Duration;
}

/// What a [`Transport`] reports.
pub enum Event<'a> {
    Arrived(&'a [u8]),
    Answered(Packet, Outcome),
    Fetched(Fetch, Option<Failure>),
}

/// The application's name for an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    pub context: usize,
    /// Whether it wants to hear of success too.
    pub reported: bool,
}

/// Which side of an endpoint an operation belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Send,
    Receive,
    /// RMA or an atomic operation, which `reads` if it brings data back.
    Access {
        reads: bool,
        atomic: bool,
    },
}

/// Why an operation failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// This many bytes did not fit.
    Truncated {
        lost: usize,
    },
    Cancelled,
    /// A probe found nothing.
    NoMessage,
    /// The peer is gone.
    Unreachable,
    /// The sender's or the receiver's buffer is not mapped.
    BadBuffer,
}

/// The end of an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Completion {
    pub direction: Direction,
    pub request: Request,
    pub tag: Option<u64>,
    pub data: Option<u64>,
    /// Where the message is, and how long.
    pub address: usize,
    pub length: usize,
    /// It is the last for a receive of several messages.
    pub releases_buffer: bool,
    pub failure: Option<Failure>,
}

impl Completion {
    /// A success that has no message.
    pub fn new(direction: Direction, request: Request, tag: Option<u64>, data: Option<u64>) -> Self {
        Self { direction, request, tag, data, address: 0, length: 0, releases_buffer: false, failure: None }
    }

    fn sent(request: Request, envelope: Envelope, failure: Option<Failure>) -> Self {
        Self { failure, ..Self::new(Direction::Send, request, envelope.tag, None) }
    }
}

type Completions = VecDeque<Completion>;

/// What an endpoint needs more calls of [`Endpoint::progress`] for, on its peers' behalf. The greater is more pressing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Debt {
    Nothing,
    /// Answers have not come, and one might be a refusal.
    Answers,
    /// Packets are waiting to be sent.
    Packets,
}

/// One end of every connection.
pub struct Endpoint<T> {
    transport: T,
    outbox: Outbox,
    sequencer: Sequencer,
    inbox: Inbox,
    /// How many fetches the transport holds.
    fetching: usize,
    replies: Vec<(Address, Kind, Offer)>,
    done: Completions,
}

impl<T: Transport> Endpoint<T> {
    /// The endpoint that `transport` knows as `address`.
    pub fn new(address: Address, transport: T) -> Self {
        let (sequencer, inbox, replies, done) = Default::default();
        Self { transport, outbox: Outbox::new(address), sequencer, inbox, fetching: 0, replies, done }
    }

    /// See [`Outbox::send`].
    pub fn send(&mut self, send: Send) -> Result<(), Busy> {
        // A program that only sends never asks for progress.
        if self.outbox.is_full() || !self.transport.has_room(send.to) {
            self.progress();
        }
        self.outbox.send(send, &mut self.transport, &mut self.done)
    }

    /// See [`Inbox::post`].
    pub fn receive(&mut self, pattern: &Pattern, receive: Receive) {
        self.inbox.post(pattern, receive, &mut self.done);
        self.start_fetches();
    }

    /// See [`Inbox::probe`].
    pub fn probe(&mut self, pattern: &Pattern, action: Probe, request: Request) {
        self.progress();
        self.inbox.probe(pattern, action, request, &mut self.done);
        self.start_fetches();
    }

    /// See [`Inbox::take_claimed`].
    pub fn take_claimed(&mut self, request: Request, buffer: Option<Buffer>) -> Option<Envelope> {
        let found = self.inbox.take_claimed(request, buffer, &mut self.done);
        self.start_fetches();
        found
    }

    /// See [`Inbox::cancel`].
    pub fn cancel(&mut self, context: usize) {
        self.inbox.cancel(context, &mut self.done);
    }

    /// Removes the oldest completion.
    pub fn next_completion(&mut self) -> Option<Completion> {
        self.done.pop_front()
    }

    /// See [`Outbox::backlog`].
    pub fn backlog(&self) -> usize {
        self.outbox.backlog()
    }

    /// The most pressing thing that it owes.
    pub fn debt(&self) -> Debt {
        if self.outbox.is_stalled() {
            Debt::Packets
        } else if self.backlog() > 0 || self.fetching > 0 {
            Debt::Answers
        } else {
            Debt::Nothing
        }
    }

    /// Handles what has happened, and sends what can be sent. Returns whether anything had happened.
    pub fn progress(&mut self) -> bool {
        let Self { transport, outbox, sequencer, inbox, fetching, replies, done } = self;
        let (mut busy, mut refused) = (false, Vec::new());
        transport.poll(|event| {
            busy = true;
            match event {
                Event::Arrived(packet) => {
                    if let Ok((header, payload)) = Header::read_from_prefix(packet) {
                        sequencer
                            .accept(header, payload, |header, payload| dispatch(header, payload, inbox, outbox, done));
                    }
                }
                Event::Answered(packet, Outcome::Refused) => refused.push(packet),
                Event::Answered(packet, outcome) => outbox.settle(packet, outcome, done),
                Event::Fetched(fetch, failure) => {
                    *fetching -= 1;
                    replies.push((fetch.from, if failure.is_some() { Kind::Failed } else { Kind::Taken }, fetch.offer));
                    inbox.fetched(fetch, failure, done);
                }
            }
        });
        refused.into_iter().for_each(|packet| outbox.refused(packet, transport.now()));
        outbox.resume(transport, done);
        self.start_fetches();
        busy
    }

    fn start_fetches(&mut self) {
        while let Some(fetch) = self.inbox.fetches().pop_front() {
            if fetch.into.len() == 0 {
                self.replies.push((fetch.from, Kind::Taken, fetch.offer));
                self.inbox.fetched(fetch, None, &mut self.done);
            } else if let Some(fetch) = self.transport.get(fetch) {
                self.inbox.fetches().push_front(fetch);
                break;
            } else {
                self.fetching += 1;
            }
        }
        for (to, kind, offer) in self.replies.drain(..) {
            self.outbox.reply(to, kind, offer, &mut self.transport, &mut self.done);
        }
    }
}

/// Acts on a packet whose turn has come. One that no endpoint would send is ignored.
fn dispatch(header: &Header, payload: &[u8], inbox: &mut Inbox, outbox: &mut Outbox, done: &mut Completions) {
    match (header.kind(), Offer::read_from_bytes(payload)) {
        (Some(Kind::Eager), _) => inbox.arrive(header.envelope(), Body::Here(payload), done),
        (Some(Kind::Offer), Ok(offer)) => inbox.arrive(header.envelope(), Body::Offered(offer), done),
        (Some(Kind::Taken), Ok(offer)) => outbox.withdraw(offer.id as usize, None, done),
        (Some(Kind::Failed), Ok(offer)) => outbox.withdraw(offer.id as usize, Some(Failure::BadBuffer), done),
        _ => {}
    }
}
