//! The node's place in the job's tree: the [`relay`], joined to the client, the cache and the network.
//!
//! What the relay asks for is done once its lock is free, since that copies blocks and may complete requests.

use super::cache::Cached;
use super::client::Client;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{sync::Arc, vec::Vec};
use relay::{Event, Message, Relay, Ticket};
use wire::Nid;
use wire::io::{Answer, Block, Call, ErrorNumber, Handle, Reply, Request, Tag};

/// A relay, and what the node has asked of it.
pub struct Tree {
    relay: spin::Mutex<Relay>,
    /// For each request that is under way, the same for iod, in case the tree cannot serve it.
    fallbacks: spin::Mutex<BTreeMap<Tag, Vec<u8>>>,
    /// The inherited streams that iod has heard of.
    used: spin::Mutex<BTreeSet<Handle>>,
}

#[derive(Clone)]
enum Data<'a> {
    Arrived(&'a [u8]),
    Cached(Cached),
}

enum Act<'a> {
    Send(Nid, Message, Option<Data<'a>>),
    Take(Event),
}

/// The node, for one call of the relay.
struct Turn<'a> {
    client: &'a Client,
    acts: Vec<Act<'a>>,
}

impl<'a> relay::Host for Turn<'a> {
    type Data = Data<'a>;

    fn now(&self) -> u64 {
        self.client.platform.now().0
    }

    fn cached(&mut self, block: &Block) -> Option<Data<'a>> {
        self.client.cache.block(block).map(Data::Cached)
    }

    fn keep(&mut self, block: &Block, data: &Data) {
        if let Data::Arrived(bytes) = data {
            self.client.cache.offer(&self.client.pool, block, bytes);
        }
    }

    fn send(&mut self, to: Nid, message: Message, data: Option<Data<'a>>) {
        // Blocks for four children would take half of the heap's reserve. Without one, a child asks iod.
        self.acts.push(Act::Send(to, message, data.filter(|_| !self.client.platform.heap_is_low())));
    }

    fn tell(&mut self, event: Event) {
        self.acts.push(Act::Take(event));
    }
}

impl Tree {
    /// The way through `relay`.
    pub fn new(relay: Relay) -> Self {
        Self { relay: spin::Mutex::new(relay), fallbacks: spin::Mutex::default(), used: spin::Mutex::default() }
    }

    /// As [`Relay::start`].
    pub fn start(&self, client: &Arc<Client>) {
        self.turn(client, |relay, turn| relay.start(turn));
    }

    /// As [`Relay::leave`].
    pub fn leave(&self, client: &Arc<Client>) {
        self.turn(client, |relay, turn| relay.leave(turn));
    }

    /// As [`Relay::lost`].
    pub fn lost(&self, client: &Arc<Client>, nid: Nid) {
        self.turn(client, |relay, turn| relay.lost(nid, turn));
    }

    /// Makes a request that other nodes are likely to make too. A block is put in the cache, and answered as done.
    pub fn share(&self, client: &Arc<Client>, tag: Tag, request: &Request) {
        self.fallbacks.lock().insert(tag, wire::encode(request));
        self.turn(client, |relay, turn| match request.call {
            Call::Fetch { block, through } => relay.fetch(Ticket(tag.0), block, through, turn),
            _ => relay.ask(Ticket(tag.0), wire::encode(&request.call), turn),
        });
    }

    /// Sends `message`, which holds `call`: up the tree if that is about an inherited stream, and else straight to iod.
    pub fn send(&self, client: &Arc<Client>, call: &Call, message: Vec<u8>) {
        let is_gathered = match *call {
            Call::Stream(handle, _) if handle.as_inherited().is_some() => {
                self.used.lock().insert(handle);
                true
            }
            Call::Close(handle) if handle.as_inherited().is_some() => match self.used.lock().remove(&handle) {
                true => true,
                // What was never used is closed with its rank.
                false => return,
            },
            _ => false,
        };
        match is_gathered && !self.relay.lock().is_at_top() {
            true => self.turn(client, |relay, turn| relay.post(&message, turn)),
            false => client.platform.send(client.iod, message),
        }
    }

    /// Takes a neighbour's message, and the data after it.
    pub fn receive(&self, client: &Arc<Client>, from: Nid, message: Message, data: &[u8]) {
        let data = (!data.is_empty()).then_some(Data::Arrived(data));
        self.turn(client, |relay, turn| relay.receive(from, message, data, turn));
    }

    fn turn<'a>(&self, client: &'a Arc<Client>, work: impl FnOnce(&mut Relay, &mut Turn<'a>)) {
        let mut turn = Turn { client, acts: Vec::new() };
        work(&mut self.relay.lock(), &mut turn);
        for act in turn.acts {
            match act {
                Act::Send(to, message, data) => client.platform.send(to, encode(&message, data)),
                Act::Take(event) => self.take(client, event),
            }
        }
    }

    fn take(&self, client: &Arc<Client>, event: Event) {
        match event {
            Event::Fetched(ticket, true) => self.finish(client, ticket, Some((Ok(Answer::Done), 0))),
            Event::Answered(ticket, Some(answer)) => {
                self.finish(client, ticket, wire::decode(&answer.bytes).ok().map(|outcome| (outcome, answer.age)));
            }
            Event::Fetched(ticket, false) | Event::Answered(ticket, None) => self.finish(client, ticket, None),
            Event::Letter(notice) => client.take_notice(notice),
            Event::Forget(file) => {
                client.leases.expire_names();
                file.into_iter().for_each(|file| client.leases.expire(file));
            }
        }
    }

    /// Completes a request with an outcome of some age, or else puts it to iod.
    fn finish(&self, client: &Arc<Client>, ticket: Ticket, outcome: Option<(Result<Answer, ErrorNumber>, u64)>) {
        let tag = Tag(ticket.0);
        let Some(request) = self.fallbacks.lock().remove(&tag) else { return };
        match outcome {
            Some((outcome, age)) => client.complete(&Arc::default(), Reply { tag, outcome }, age),
            None => client.platform.send(client.iod, request),
        }
    }
}

fn encode(message: &Message, data: Option<Data>) -> Vec<u8> {
    match data {
        None => message.encode(0),
        Some(Data::Arrived(data)) => {
            let mut bytes = message.encode(data.len());
            bytes.extend_from_slice(data);
            bytes
        }
        Some(Data::Cached(block)) => {
            let mut bytes = message.encode(block.len);
            block.append_to(&mut bytes);
            bytes
        }
    }
}
