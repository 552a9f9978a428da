//! What the servers of a job's hosts do together. It has no I/O and no clock, and a lone server is one with no peers.
//!
//! - A **question** goes up to yod. A host has one batch of them under way, and meanwhile gathers the next from its
//!   ranks and its children, so yod gets few messages however many hosts there are.
//! - A **meeting** is a barrier or a fence, at which every member gets what all have brought.
//! - A **fetch** gets the data of one rank from its host.
//!
//! A rank is let go only once yod has had the events that came before. So its ending cannot overtake them, by whatever
//! way that travels.

mod meetings;
mod post;
mod registry;
#[cfg(test)]
mod tests;
mod tree;

pub use meetings::Meeting;
pub use registry::Question;
pub use tree::{Peer, Place};

use crate::Event;
use crate::smartmap::Roll;
use meetings::Lobby;
use post::{Assembly, Message};
use registry::Registry;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use tree::Tree;
use wire::{Bytes, Rank, RankMap};

/// What was asked for, which may be empty, or `None` for a refusal.
pub type Answer = Option<Bytes>;

/// Where the data of a fetch must go.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Errand {
    /// A rank of the host that wants it.
    to: Rank,
    ticket: u64,
}

/// Something for the server to do. `W` is its note of who waits for what.
#[derive(Debug, PartialEq, Eq)]
pub enum Output<W> {
    /// Send this to a neighbour, reliably and in order.
    Send(Peer, Vec<u8>),
    /// Tell yod, before doing anything later.
    Tell(Event),
    /// The wait is over.
    Done(W, Answer),
    /// Find what this rank of ours has committed, and [`Exchange::supply`] it.
    Wanted(Rank, Errand),
}

/// Who asked a question.
enum Asker<W> {
    Own(Option<W>),
    Child(Peer),
}

/// One server's part.
pub struct Exchange<W> {
    tree: Tree,
    /// Only yod's is used.
    registry: Registry,
    assembly: Assembly,
    /// The next batch of questions.
    gathered: Vec<(Asker<W>, Question)>,
    /// Who asked each question of the batch that is under way.
    askers: Vec<Asker<W>>,
    /// How many questions of our own have been asked, and how many answered.
    asked: u64,
    answered: u64,
    lobby: Lobby,
    /// Who waits at each meeting, and how many questions had been asked when they came.
    attending: Vec<(Meeting, W, u64)>,
    /// Those whose meeting is over, until that many have been answered.
    held: Vec<(W, u64, Bytes)>,
    fetches: BTreeMap<u64, W>,
    tickets: u64,
    outputs: VecDeque<Output<W>>,
}

impl<W> Exchange<W> {
    /// The part of the server at `place`. yod's notes in `roll` what `libsmartmap` says.
    pub fn new(map: &RankMap, place: Place, roll: Arc<Roll>) -> Self {
        Self {
            registry: Registry::new(map, roll),
            tree: Tree::new(map, place),
            assembly: Assembly::default(),
            gathered: Vec::new(),
            askers: Vec::new(),
            asked: 0,
            answered: 0,
            lobby: Lobby::default(),
            attending: Vec::new(),
            held: Vec::new(),
            fetches: BTreeMap::new(),
            tickets: 0,
            outputs: VecDeque::new(),
        }
    }

    /// The ranks that this server has.
    pub fn ranks(&self) -> Range<u32> {
        self.tree.ranks.clone()
    }

    /// The next thing to do. Questions that are asked between two calls travel together.
    pub fn output(&mut self) -> Option<Output<W>> {
        if self.askers.is_empty() && !self.gathered.is_empty() {
            self.pass_questions_on();
        }
        self.outputs.pop_front()
    }

    /// Asks yod, for `waiter` if anybody wants the answer.
    pub fn ask(&mut self, question: Question, waiter: Option<W>) {
        self.asked += 1;
        self.gathered.push((Asker::Own(waiter), question));
    }

    /// Says that all our members of `meeting` have come, and brought `data`.
    pub fn meet(&mut self, meeting: Meeting, data: Vec<u8>, waiter: W) {
        self.attending.push((meeting.clone(), waiter, self.asked));
        self.arrive(meeting, None, data);
    }

    /// Gets what a rank of another host has committed, once it has.
    pub fn fetch(&mut self, rank: Rank, waiter: W) {
        let Some(neighbour) = self.tree.toward(rank) else { return self.outputs.push_back(Output::Done(waiter, None)) };
        self.tickets += 1;
        self.fetches.insert(self.tickets, waiter);
        let errand = Errand { to: Rank(self.tree.ranks.start), ticket: self.tickets };
        self.send([neighbour], &Message::Wanted(rank, errand));
    }

    /// Does what [`Output::Wanted`] asked.
    pub fn supply(&mut self, errand: Errand, data: Answer) {
        match self.tree.toward(errand.to) {
            Some(neighbour) => self.send([neighbour], &Message::Supplied(errand, data)),
            None => self.outputs.extend(self.fetches.remove(&errand.ticket).map(|waiter| Output::Done(waiter, data))),
        }
    }

    /// Takes in what a neighbour's [`Output::Send`] held.
    pub fn receive(&mut self, from: Peer, piece: &[u8]) {
        match self.assembly.add(from, piece) {
            Ok(None) => {}
            Ok(Some(Message::Questions(questions))) => {
                self.gathered.extend(questions.into_iter().map(|question| (Asker::Child(from), question)));
            }
            Ok(Some(Message::Answers(answers))) => self.pass_answers_on(answers),
            Ok(Some(Message::Arrived(meeting, data))) => self.arrive(meeting, Some(from), data.into_vec()),
            Ok(Some(Message::Met(meeting, data))) => self.conclude(meeting, data),
            Ok(Some(Message::Wanted(rank, errand))) => match self.tree.toward(rank) {
                Some(neighbour) => self.send([neighbour], &Message::Wanted(rank, errand)),
                None => self.outputs.push_back(Output::Wanted(rank, errand)),
            },
            Ok(Some(Message::Supplied(errand, data))) => self.supply(errand, data),
            Err(error) => {
                let sender = if let Peer::Host(nid) = from { format!("node {nid}'s agent") } else { "yod".into() };
                self.ask(Question::Tell(Event::Failed(format!("MPI's start-up cannot read {sender}: {error}"))), None);
            }
        }
    }

    fn pass_questions_on(&mut self) {
        let questions: Vec<_>;
        (self.askers, questions) = take(&mut self.gathered).into_iter().unzip();
        if let Some(parent) = self.tree.parent {
            return self.send([parent], &Message::Questions(questions));
        }
        let (answers, events): (_, Vec<_>) = questions.into_iter().map(|asked| self.registry.answer(asked)).unzip();
        self.outputs.extend(events.into_iter().flatten().map(Output::Tell));
        self.pass_answers_on(answers);
    }

    fn pass_answers_on(&mut self, answers: Vec<Answer>) {
        let mut for_children = BTreeMap::<_, Vec<_>>::new();
        for (asker, answer) in take(&mut self.askers).into_iter().zip(answers) {
            match asker {
                Asker::Child(child) => for_children.entry(child).or_default().push(answer),
                Asker::Own(waiter) => {
                    self.answered += 1;
                    self.outputs.extend(waiter.map(|waiter| Output::Done(waiter, answer)));
                }
            }
        }
        for_children.into_iter().for_each(|(child, answers)| self.send([child], &Message::Answers(answers)));
        self.let_go();
    }

    fn arrive(&mut self, meeting: Meeting, from: Option<Peer>, data: Vec<u8>) {
        let members = meeting.members(&self.tree);
        let Some(brought) = self.lobby.arrive(&meeting, &members, from, data) else { return };
        match members.above {
            Some(parent) => self.send([parent], &Message::Arrived(meeting, brought.into())),
            None => self.conclude(meeting, brought.into()),
        }
    }

    fn conclude(&mut self, meeting: Meeting, data: Bytes) {
        let below = meeting.members(&self.tree).below;
        if !below.is_empty() {
            self.send(below, &Message::Met(meeting.clone(), data.clone()));
        }
        if let Some(index) = self.attending.iter().position(|(attended, ..)| *attended == meeting) {
            let (_, waiter, asked) = self.attending.remove(index);
            self.held.push((waiter, asked, data));
            self.let_go();
        }
    }

    fn let_go(&mut self) {
        let free = self.held.extract_if(.., |&mut (_, asked, _)| asked <= self.answered);
        self.outputs.extend(free.map(|(waiter, _, data)| Output::Done(waiter, Some(data))));
    }

    fn send(&mut self, neighbours: impl IntoIterator<Item = Peer>, message: &Message) {
        let pieces = message.pieces();
        for neighbour in neighbours {
            self.outputs.extend(pieces.iter().map(|piece| Output::Send(neighbour, piece.clone())));
        }
    }
}
