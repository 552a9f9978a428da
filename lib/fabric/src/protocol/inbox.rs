//! Receiving: gives each message to its receive, or keeps it in this process's heap until there is one.

use super::matching::{Matcher, Pattern};
use super::packet::{Address, Envelope, Offer};
use super::{Completion, Completions, Direction, Failure, Request};
use crate::buffer::Buffer;
use rustc_hash::FxHashMap;
use slab::Slab;
use std::collections::VecDeque;

/// A place for a message, or for several.
pub struct Receive {
    pub buffer: Buffer,
    pub request: Request,
    /// Take one message after another while at least this many bytes are left.
    pub minimum_left: Option<usize>,
}

/// What a probe does with the message that it finds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    Leave,
    /// Set it aside for a later receive with the same context.
    Claim,
    Discard,
}

/// A message's bytes, or where they are.
#[derive(Clone, Copy)]
pub enum Body<B> {
    Here(B),
    Offered(Offer),
}

impl<B: AsRef<[u8]>> Body<B> {
    fn len(&self) -> usize {
        match self {
            Body::Here(bytes) => bytes.as_ref().len(),
            Body::Offered(offer) => offer.length as usize,
        }
    }
}

/// A large message that has found its receive.
pub struct Fetch {
    pub from: Address,
    pub offer: Offer,
    /// No longer than the offer.
    pub into: Buffer,
    /// A message that is discarded has none.
    completion: Option<(Completion, Option<usize>)>,
}

struct Posted {
    receive: Receive,
    /// For a receive of several messages, its index in [`Filler::shared`].
    shared: Option<usize>,
}

/// Fills receives.
#[derive(Default)]
struct Filler {
    /// For each receive of several messages, how many completions are to come, counting its place in the matcher as
    /// one. The last gives the buffer back.
    shared: Slab<usize>,
    fetches: VecDeque<Fetch>,
}

impl Filler {
    /// Returns the receive if it wants more messages.
    fn fill(
        &mut self,
        mut posted: Posted,
        envelope: Envelope,
        body: Body<impl AsRef<[u8]>>,
        done: &mut Completions,
    ) -> Option<Posted> {
        let Posted { receive, shared } = &mut posted;
        let mut into = receive.buffer.take_front(body.len());
        let wants_more = receive.minimum_left.is_some_and(|minimum| receive.buffer.len() >= minimum.max(1));
        if let (Some(index), true) = (*shared, wants_more) {
            self.shared[index] += 1;
        }
        let completion = Completion {
            address: into.address(),
            length: into.len(),
            failure: (into.len() < body.len()).then(|| Failure::Truncated { lost: body.len() - into.len() }),
            ..Completion::new(Direction::Receive, receive.request, envelope.tag, envelope.data)
        };
        match body {
            Body::Here(bytes) => {
                into.fill(bytes.as_ref());
                self.complete(completion, *shared, done);
            }
            Body::Offered(offer) => {
                let completion = Some((completion, *shared));
                self.fetches.push_back(Fetch { from: envelope.source, offer, into, completion });
            }
        }
        wants_more.then_some(posted)
    }

    fn discard(&mut self, envelope: Envelope, body: Body<Vec<u8>>) {
        if let Body::Offered(offer) = body {
            self.fetches.push_back(Fetch { from: envelope.source, offer, into: Buffer::EMPTY, completion: None });
        }
    }

    fn complete(&mut self, mut completion: Completion, shared: Option<usize>, done: &mut Completions) {
        if let Some(index) = shared {
            self.shared[index] -= 1;
            if self.shared[index] == 0 {
                self.shared.remove(index);
                completion.releases_buffer = true;
            }
        }
        done.push_back(completion);
    }
}

/// An endpoint's receiving half.
#[derive(Default)]
pub struct Inbox {
    matcher: Matcher<Posted, Body<Vec<u8>>>,
    /// By the context of the probe that claimed them.
    claimed: FxHashMap<usize, (Envelope, Body<Vec<u8>>)>,
    filler: Filler,
}

impl Inbox {
    /// Takes the next message of its source.
    pub fn arrive(&mut self, envelope: Envelope, body: Body<&[u8]>, done: &mut Completions) {
        if !self.matcher.use_receive(&envelope, |posted| self.filler.fill(posted, envelope, body, done)) {
            let kept = match body {
                Body::Here(bytes) => Body::Here(bytes.to_vec()),
                Body::Offered(offer) => Body::Offered(offer),
            };
            self.matcher.add_message(envelope, kept);
        }
    }

    /// Fills `receive` from the messages that wait, or leaves it for those to come.
    pub fn post(&mut self, pattern: &Pattern, receive: Receive, done: &mut Completions) {
        let mut posted = Posted { shared: receive.minimum_left.map(|_| self.filler.shared.insert(1)), receive };
        while let Some((envelope, body)) = self.matcher.take_message(pattern) {
            match self.filler.fill(posted, envelope, body, done) {
                Some(unfilled) => posted = unfilled,
                None => return,
            }
        }
        self.matcher.add_receive(pattern, posted);
    }

    /// Completes `request` with the envelope and length of the first message that suits `pattern`.
    pub fn probe(&mut self, pattern: &Pattern, action: Probe, request: Request, done: &mut Completions) {
        let Some((envelope, body)) = self.matcher.peek_message(pattern) else {
            let nothing = Completion::new(Direction::Receive, request, pattern.tag, None);
            return done.push_back(Completion { failure: Some(Failure::NoMessage), ..nothing });
        };
        let found = Completion::new(Direction::Receive, request, envelope.tag, envelope.data);
        done.push_back(Completion { length: body.len(), ..found });
        if action != Probe::Leave
            && let Some((envelope, body)) = self.matcher.take_message(pattern)
        {
            match action {
                Probe::Claim => drop(self.claimed.insert(request.context, (envelope, body))),
                _ => self.filler.discard(envelope, body),
            }
        }
    }

    /// Receives the message that was claimed with the same context, or with no buffer discards it. Returns its
    /// envelope, if there was one.
    pub fn take_claimed(
        &mut self,
        request: Request,
        buffer: Option<Buffer>,
        done: &mut Completions,
    ) -> Option<Envelope> {
        let (envelope, body) = self.claimed.remove(&request.context)?;
        if let Some(buffer) = buffer {
            let receive = Receive { buffer, request, minimum_left: None };
            self.filler.fill(Posted { receive, shared: None }, envelope, body, done);
        } else {
            done.push_back(Completion::new(Direction::Receive, request, envelope.tag, envelope.data));
            self.filler.discard(envelope, body);
        }
        Some(envelope)
    }

    /// Fails the receive with this context, unless it has its message.
    pub fn cancel(&mut self, context: usize, done: &mut Completions) {
        if let Some(posted) = self.matcher.remove_receive(|posted| posted.receive.request.context == context) {
            let completion = Completion::new(Direction::Receive, posted.receive.request, None, None);
            self.filler.complete(Completion { failure: Some(Failure::Cancelled), ..completion }, posted.shared, done);
        }
    }

    /// The fetches that have not been started.
    pub fn fetches(&mut self) -> &mut VecDeque<Fetch> {
        &mut self.filler.fetches
    }

    /// Completes the receive of a fetch that has ended.
    pub fn fetched(&mut self, fetch: Fetch, failure: Option<Failure>, done: &mut Completions) {
        if let Some((completion, shared)) = fetch.completion {
            self.filler.complete(Completion { failure: failure.or(completion.failure), ..completion }, shared, done);
        }
    }
}
