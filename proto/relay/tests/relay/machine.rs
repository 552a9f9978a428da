//! Nodes with real relays, and an iod that answers every question with a number and every letter with itself.

use oorandom::Rand32;
use relay::{Answer, Demand, Event, Message, Relay, Source};
use std::collections::{BTreeMap, VecDeque};
use wire::io::{Block, FileId};
use wire::{Nid, RankMap, Run};

const IOD: Nid = Nid::SERVICE;

type Packet = (Message, Option<u64>);

/// What stands for a block's data.
pub fn contents(block: Block) -> u64 {
    1000 + block.index
}

#[derive(Default)]
pub struct Host {
    pub now: u64,
    pub has_room: bool,
    pub cache: BTreeMap<Block, u64>,
    events: Vec<Event>,
    outbox: Vec<(Nid, Packet)>,
    letter_bytes_taken: usize,
}

impl relay::Host for Host {
    type Data = u64;

    fn now(&self) -> u64 {
        self.now
    }

    fn cached(&mut self, block: &Block) -> Option<u64> {
        self.cache.get(block).copied()
    }

    fn keep(&mut self, block: &Block, data: &u64) {
        self.cache.extend(self.has_room.then_some((*block, *data)));
    }

    fn send(&mut self, to: Nid, message: Message, data: Option<u64>) {
        self.outbox.push((to, (message, data)));
    }

    fn tell(&mut self, event: Event) {
        self.events.push(event);
    }
}

pub struct Machine {
    pub map: RankMap,
    pub source: Source,
    /// What iod answers.
    pub generation: u8,
    pub declines: bool,
    /// Whether iod takes no messages.
    pub is_stalled: bool,
    /// How many of each have reached iod.
    pub fetches: u32,
    pub questions: u32,
    pub batches: u32,
    /// Each node's relay, while it runs.
    nodes: Vec<(Option<Relay>, Host)>,
    /// By sender and receiver. iod's workers answer in any order, so each answer has a queue of its own.
    wires: BTreeMap<(Nid, Nid, u32), VecDeque<Packet>>,
    random: Rand32,
}

impl Machine {
    pub fn new(nodes: u32, seed: u64) -> Self {
        let map = RankMap::try_from(vec![Run { first: Nid(0), nodes, ranks_a_node: 1, program: 0 }]).unwrap();
        Self {
            source: Source::new(map.clone()),
            map,
            generation: 0,
            declines: false,
            is_stalled: false,
            fetches: 0,
            questions: 0,
            batches: 0,
            nodes: (0..nodes).map(|_| (None, Host { has_room: true, ..Host::default() })).collect(),
            wires: BTreeMap::new(),
            random: Rand32::new(seed),
        }
    }

    pub fn started(nodes: u32, seed: u64) -> Self {
        let mut machine = Self::new(nodes, seed);
        (0..nodes).for_each(|node| machine.start(node));
        machine.settle();
        machine
    }

    pub fn shuffled(&mut self) -> Vec<u32> {
        let mut nodes: Vec<_> = (0..self.map.node_count()).collect();
        nodes.sort_by_cached_key(|_| self.random.rand_u32());
        nodes
    }

    pub fn host(&mut self, node: u32) -> &mut Host {
        &mut self.nodes[node as usize].1
    }

    /// What the node has been told since the last call.
    pub fn events(&mut self, node: u32) -> Vec<Event> {
        std::mem::take(&mut self.host(node).events)
    }

    pub fn start(&mut self, node: u32) {
        self.nodes[node as usize].0 = Relay::new(&self.map, Nid(node), IOD);
        self.act(node, |relay, host| relay.start(host));
    }

    pub fn end(&mut self, node: u32) {
        self.act(node, |relay, host| relay.leave(host));
        self.nodes[node as usize].0 = None;
    }

    pub fn kill(&mut self, dead: u32) {
        self.nodes[dead as usize].0 = None;
        (0..self.map.node_count()).for_each(|node| self.act(node, |relay, host| relay.lost(Nid(dead), host)));
    }

    /// Calls a node's relay, if it runs.
    pub fn act(&mut self, node: u32, work: impl FnOnce(&mut Relay, &mut Host)) {
        let (Some(relay), host) = &mut self.nodes[node as usize] else { return };
        work(relay, host);
        for (to, packet) in host.outbox.drain(..) {
            self.wires.entry((Nid(node), to, 0)).or_default().push_back(packet);
        }
    }

    /// Has a rank change iod's answer.
    pub fn change(&mut self, file: Option<FileId>) -> u64 {
        self.generation += 1;
        self.source.forget(file, |to, message| self.wires.entry((IOD, to, 0)).or_default().push_back((message, None)))
    }

    /// The most bytes of letters that have reached any node.
    pub fn most_letter_bytes_taken(&self) -> usize {
        self.nodes.iter().map(|(_, host)| host.letter_bytes_taken).max().unwrap()
    }

    /// Delivers up to `count` messages, and says how many there were.
    pub fn run(&mut self, count: usize) -> usize {
        (0..count).take_while(|_| self.deliver().is_some()).count()
    }

    pub fn settle(&mut self) {
        assert!(self.run(1_000_000) < 1_000_000, "the messages never stop");
    }

    fn deliver(&mut self) -> Option<()> {
        let open = || self.wires.keys().filter(|(_, to, _)| *to != IOD || !self.is_stalled);
        let way @ (from, to, _) = *open().nth(self.random.rand_u32().checked_rem(open().count() as u32)? as usize)?;
        let queue = self.wires.get_mut(&way)?;
        let (message, data) = queue.pop_front()?;
        if queue.is_empty() {
            self.wires.remove(&way);
        }
        if to == IOD {
            self.serve(from, message);
            return Some(());
        }
        if let Message::Letters(batch) = &message {
            self.host(to.0).letter_bytes_taken += batch.len();
        }
        self.act(to.0, |relay, host| relay.receive(from, message, data, host));
        Some(())
    }

    fn serve(&mut self, from: Nid, message: Message) {
        self.batches += u32::from(matches!(message, Message::Letters(_)));
        for demand in self.source.receive(from, message) {
            let packet = match demand {
                Demand::Fetch(ticket, block, _) => {
                    self.fetches += 1;
                    (Message::Block(ticket), (!self.declines).then(|| contents(block)))
                }
                Demand::Ask(ticket, _) => {
                    self.questions += 1;
                    let answer = Answer { lasts: true, age: 0, bytes: vec![self.generation].into() };
                    (Message::Answer(ticket, Some(answer)), None)
                }
                Demand::Letter(origin, letter) => {
                    self.source.post(origin, &letter);
                    continue;
                }
            };
            self.wires.insert((IOD, from, self.fetches + self.questions), [packet].into());
        }
        self.source.flush(|to, message| self.wires.entry((IOD, to, 0)).or_default().push_back((message, None)));
    }
}
