//! What stands for a node's ranks and their loader, over the real relay.
//!
//! They look up a few names, one after another, and fetch the program. Then each rank writes its line, and exits once
//! iod has answered.

use crate::network::Line;
use crate::program::{self, Data, Program};
use relay::{Event, Relay, Ticket};
use std::collections::{BTreeSet, VecDeque};
use wire::ending::{Ending, RankEnd};
use wire::io::{self, Block, Call, Handle, Notice, PathOp, Request, StreamOp, Tag};
use wire::job::Job;
use wire::{Nid, NodeRanks, Rank};

/// The look-ups before a program's first block.
const QUESTIONS: u64 = 10;

/// The blocks that a loader has under way.
const READ_AHEAD: u64 = 4;

const STANDARD_OUTPUT: u32 = 1;

/// What the ranks use of their node.
#[derive(Clone, Copy)]
pub struct Means<'a> {
    pub line: Line<'a>,
    pub program: &'a Program,
}

pub struct Ranks {
    relay: Relay,
    store: Store,
    running: BTreeSet<Rank>,
    ended: VecDeque<(Rank, Ending)>,
    /// How many blocks the loader has asked for, and how many it has got.
    asked: u64,
    fetched: u64,
}

/// What the relay leaves on its node.
struct Store {
    /// Whether each block has arrived. One that has was compared with the file's, which then stands for it.
    has: Vec<bool>,
    events: VecDeque<Event>,
}

impl Ranks {
    pub fn start(job: &Job, ranks: NodeRanks, means: Means<'_>) -> Result<Self, String> {
        let mut relay = Relay::new(&job.map, ranks.nid, job.iod).ok_or("it has no neighbour in the tree")?;
        let mut store = Store { has: vec![false; means.program.blocks() as usize], events: VecDeque::new() };
        let host = &mut Host { store: &mut store, means };
        relay.start(host);
        relay.ask(Ticket(0), question(0), host);
        Ok(Self { relay, store, running: ranks.ranks().collect(), ended: VecDeque::new(), asked: 0, fetched: 0 })
    }

    pub fn receive(&mut self, from: Nid, bytes: &[u8], ballast: u64, means: Means<'_>) {
        let (message, data) = means.program.decode(bytes, ballast).expect("only relays speak on this channel");
        self.relay.receive(from, message, data, &mut Host { store: &mut self.store, means });
        while let Some(event) = self.store.events.pop_front() {
            self.advance(event, means);
        }
    }

    pub fn signal(&mut self, signal: u8) {
        let killed = std::mem::take(&mut self.running).into_iter().map(|rank| (rank, Ending::Signaled { signal }));
        self.ended.extend(killed);
    }

    pub fn next_end(&mut self) -> Option<RankEnd> {
        let ((rank, ending), (usage, remains)) = (self.ended.pop_front()?, Default::default());
        Some(RankEnd { rank, ending, usage, unimplemented: None, refused_bytes: None, remains })
    }

    pub fn finish(mut self, means: Means<'_>) {
        self.relay.leave(&mut Host { store: &mut self.store, means });
    }

    fn advance(&mut self, event: Event, means: Means<'_>) {
        let (host, blocks) = (&mut Host { store: &mut self.store, means }, means.program.blocks());
        match event {
            _ if self.running.is_empty() => return,
            Event::Answered(Ticket(number), Some(_)) if number + 1 < QUESTIONS => {
                return self.relay.ask(Ticket(number + 1), question(number + 1), host);
            }
            Event::Answered(_, Some(_)) => {}
            Event::Fetched(Ticket(index), true) if host.store.has[index as usize] => self.fetched += 1,
            Event::Letter(letter) => {
                if let Ok(Notice::Stream { handle, reply: Some(_), .. }) = wire::decode(&letter)
                    && let Some(rank) = handle.as_inherited().and_then(|(rank, _)| self.running.take(&rank))
                {
                    self.ended.push_back((rank, Ending::Exited(0)));
                }
                return;
            }
            Event::Forget(_) => return,
            Event::Answered(..) | Event::Fetched(..) => {
                let ending = Ending::NotLoaded { errno: 0, cause: "the tree gave nothing, or a wrong block".into() };
                return self.ended.extend(self.running.pop_first().map(|rank| (rank, ending)));
            }
        }
        while self.asked < blocks.min(self.fetched + READ_AHEAD) {
            self.relay.fetch(Ticket(self.asked), means.program.block(self.asked), Handle::shared(0), host);
            self.asked += 1;
        }
        if self.fetched == blocks {
            self.running.iter().for_each(|&rank| self.relay.post(&write(rank), host));
        }
    }
}

fn question(number: u64) -> Vec<u8> {
    let path = format!("/usr/lib/x86_64-linux-gnu/library-{number}.so");
    wire::encode(&Call::LookUp(io::data(path.as_bytes()), PathOp::Stat { follow: true }))
}

fn write(rank: Rank) -> Vec<u8> {
    let line = program::line(rank);
    let send = StreamOp::Send { flags: 0, to: None, data: io::data(line.as_bytes()) };
    let call = Call::Stream(Handle::inherited(rank, STANDARD_OUTPUT), send);
    wire::encode(&Request { rank, tag: Some(Tag(0)), call })
}

struct Host<'a, 'b> {
    store: &'b mut Store,
    means: Means<'a>,
}

impl<'a> relay::Host for Host<'a, '_> {
    type Data = Data<'a>;

    fn now(&self) -> u64 {
        link::Host::now(&self.means.line)
    }

    fn cached(&mut self, block: &Block) -> Option<Data<'a>> {
        self.means.program.read(block).filter(|_| self.store.has[block.index as usize])
    }

    fn keep(&mut self, block: &Block, data: &Data<'a>) {
        self.store.has[block.index as usize] = self.means.program.read(block) == Some(*data);
    }

    fn send(&mut self, to: Nid, message: relay::Message, data: Option<Data<'a>>) {
        program::send(self.means.line, to, &message, data);
    }

    fn tell(&mut self, event: Event) {
        self.store.events.push_back(event);
    }
}
