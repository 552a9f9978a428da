//! A node's part: asking its parent, and answering its children.

use crate::branches::Branches;
use crate::lane::{self, BATCH, Lane};
use crate::memo::Memo;
use crate::wants::{Waiter, Want, Wants};
use crate::{Answer, Event, Host, Message, Ticket};
use alloc::vec::Vec;
use core::ops::Range;
use wire::io::{Block, FileId, Handle};
use wire::{Bytes, Nid, RankMap};

/// The blocks that a node may await from another. Two keep a link busy, and each takes the parent's heap while it is sent.
const BLOCKS: usize = 2;

/// The blocks that a node may await from iod, which has more memory and may have to wait for a disk.
const BLOCKS_FROM_IOD: usize = 4;

/// The questions that a node may have under way.
const QUESTIONS: usize = 4;

/// One node's relay, for one job.
#[derive(Debug)]
pub struct Relay {
    index: u32,
    iod: Nid,
    parent: Nid,
    /// Whether the parent is known to have started. Until then, all that is for it waits.
    is_heard: bool,
    /// Each child's id, and the indices of its subtree.
    children: Vec<(Nid, Range<u32>)>,
    branches: Branches,
    blocks: Wants<Block, Handle>,
    questions: Wants<Bytes, ()>,
    memo: Memo,
    lane: Lane,
    /// The last round of forgetting that the parent has asked for, and the last that it has been told is done.
    rounds: (u64, u64),
}

impl Relay {
    /// The relay of node `nid`, if it has a parent or a child among the nodes.
    pub fn new(map: &RankMap, nid: Nid, iod: Nid) -> Option<Self> {
        let index = map.node(nid)?.index;
        let parent = map.parent(index).map_or(iod, |parent| parent.nid);
        let children: Vec<_> = map.children(index).map(|child| (child.nid, map.subtree(child.index))).collect();
        let is_heard = parent == iod;
        (!is_heard || !children.is_empty()).then(|| Self { parent, is_heard, children, ..Self::alone(index, iod) })
    }

    /// A relay for node `index` that deals with `iod` alone. It still merges the requests of the node's own ranks.
    pub fn alone(index: u32, iod: Nid) -> Self {
        Self {
            index,
            iod,
            parent: iod,
            is_heard: true,
            children: Vec::new(),
            branches: Branches::default(),
            blocks: Wants::new(),
            questions: Wants::new(),
            memo: Memo::default(),
            lane: Lane::default(),
            rounds: (0, 0),
        }
    }

    /// Whether its parent is iod. Its own letters then gain nothing by being posted.
    pub fn is_at_top(&self) -> bool {
        self.parent == self.iod
    }

    /// Greets the neighbours. It comes first, once the node can take their messages.
    pub fn start(&mut self, host: &mut impl Host) {
        if !self.is_heard {
            host.send(self.parent, Message::Hello, None);
        }
        self.children.iter().for_each(|&(child, _)| host.send(child, Message::Hello, None));
    }

    /// Takes leave of the parent. It comes last, once the node's ranks and its whole subtree have ended.
    pub fn leave(&mut self, host: &mut impl Host) {
        host.send(self.parent, Message::Goodbye, None);
    }

    /// Gets a block for the node itself. [`Event::Fetched`] follows.
    pub fn fetch(&mut self, ticket: Ticket, block: Block, through: Handle, host: &mut impl Host) {
        self.want_block(Waiter { child: None, ticket }, block, through, host);
        self.flush(host);
    }

    /// Asks a question for the node itself. [`Event::Answered`] follows.
    pub fn ask(&mut self, ticket: Ticket, question: Vec<u8>, host: &mut impl Host) {
        self.want_answer(Waiter { child: None, ticket }, question.into(), host);
        self.flush(host);
    }

    /// Sends iod a letter, after the node's earlier ones. It is for the caller to bound how many are unanswered.
    pub fn post(&mut self, letter: &[u8], host: &mut impl Host) {
        self.lane.post(self.index, letter);
        self.flush(host);
    }

    /// Takes a message and its data. What does not come from a neighbour is ignored.
    pub fn receive<H: Host>(&mut self, from: Nid, message: Message, data: Option<H::Data>, host: &mut H) {
        if from == self.parent {
            self.hear_parent(message, data, host);
        } else {
            self.hear_child(from, message, host);
        }
        self.flush(host);
    }

    /// Goes on without a neighbour that has died. iod takes a parent's place; letters that the parent held are lost.
    pub fn lost(&mut self, nid: Nid, host: &mut impl Host) {
        self.branches.remove(nid);
        if nid == self.parent && nid != self.iod {
            (self.parent, self.is_heard) = (self.iod, true);
            (self.lane.is_busy, self.lane.is_owed) = (false, false);
            self.blocks.restart();
            self.questions.restart();
            // A round may have died with it.
            self.forget(self.rounds.0, None, host);
        }
        self.flush(host);
    }

    fn hear_parent<H: Host>(&mut self, message: Message, data: Option<H::Data>, host: &mut H) {
        match message {
            Message::Hello => self.is_heard = true,
            Message::Block(ticket) => {
                let Some(Want { key, waiters, .. }) = self.blocks.finish(ticket) else { return };
                data.iter().for_each(|data| host.keep(&key, data));
                waiters.into_iter().for_each(|waiter| give_block(waiter, data.clone(), host));
            }
            Message::Answer(ticket, mut answer) => {
                let Some(Want { key, waiters, sent, is_overtaken, .. }) = self.questions.finish(ticket) else { return };
                let now = host.now();
                if let Some(answer) = &mut answer {
                    answer.age = answer.age.saturating_add(now - sent.unwrap_or(now));
                    answer.lasts &= !is_overtaken;
                    if answer.lasts {
                        self.memo.keep(key, answer, now);
                    }
                }
                waiters.into_iter().for_each(|waiter| give_answer(waiter, answer.clone(), host));
            }
            Message::Forget(round, file) => self.forget(round, file, host),
            Message::Letters(batch) if !self.lane.is_owed => {
                self.lane.is_owed = true;
                for (to, letter) in lane::letters(&batch) {
                    match to == self.index {
                        true => host.tell(Event::Letter(letter.to_vec())),
                        false => self.branches.post(to, letter),
                    }
                }
            }
            Message::Taken => self.lane.is_busy = false,
            _ => {}
        }
    }

    fn hear_child(&mut self, from: Nid, message: Message, host: &mut impl Host) {
        let Some((_, subtree)) = self.children.iter().find(|(child, _)| *child == from) else { return };
        if message == Message::Hello {
            return host.send(from, Message::Hello, None);
        }
        let Some(branch) = self.branches.sender(from, &message, || Some(subtree.clone())) else { return };
        let waiter = |ticket| Waiter { child: Some(from), ticket };
        match message {
            Message::Goodbye => self.branches.remove(from),
            Message::Fetch(ticket, block, through) => self.want_block(waiter(ticket), block, through, host),
            Message::Ask(ticket, question) => {
                branch.has_asked = true;
                self.want_answer(waiter(ticket), question, host);
            }
            Message::Forgotten(round) => branch.confirm(round),
            Message::Letters(batch) if !branch.lane.is_owed => {
                branch.lane.is_owed = true;
                lane::letters(&batch).for_each(|(origin, letter)| self.lane.post(origin, letter));
            }
            Message::Taken => branch.lane.is_busy = false,
            _ => {}
        }
    }

    fn want_block(&mut self, waiter: Waiter, block: Block, through: Handle, host: &mut impl Host) {
        let cached = host.cached(&block);
        if cached.is_some() || !self.blocks.add(block, through, waiter, BLOCKS) {
            give_block(waiter, cached, host);
        }
    }

    fn want_answer(&mut self, waiter: Waiter, question: Bytes, host: &mut impl Host) {
        let kept = self.memo.get(&question, host.now());
        if kept.is_some() || !self.questions.add(question, (), waiter, QUESTIONS) {
            give_answer(waiter, kept, host);
        }
    }

    fn forget(&mut self, round: u64, file: Option<FileId>, host: &mut impl Host) {
        self.rounds.0 = round;
        self.memo = Memo::default();
        self.questions.overtake();
        host.tell(Event::Forget(file));
        self.branches.forget(round, file, |to, message| host.send(to, message, None));
    }

    /// Sends all that can go now.
    fn flush(&mut self, host: &mut impl Host) {
        let (parent, now) = (self.parent, host.now());
        let mut send = |to, message| host.send(to, message, None);
        // Letters go down first, since that may make room for the parent's next batch; and likewise up.
        self.branches.flush(false, &mut send);
        if self.is_heard {
            let mut send = |message| send(parent, message);
            let window = if parent == self.iod { BLOCKS_FROM_IOD } else { BLOCKS };
            self.questions.flush(QUESTIONS, now, |want| send(Message::Ask(want.ticket, want.key.clone())));
            self.blocks.flush(window, now, |want| send(Message::Fetch(want.ticket, want.key, want.extra)));
            self.lane.flush(self.branches.waiting() <= BATCH, &mut send);
            let confirmed = self.branches.confirmed(self.rounds.0);
            if confirmed > self.rounds.1 {
                self.rounds.1 = confirmed;
                send(Message::Forgotten(confirmed));
            }
        }
        self.branches.flush(self.lane.waiting() <= BATCH, send);
    }
}

fn give_block<H: Host>(Waiter { child, ticket }: Waiter, data: Option<H::Data>, host: &mut H) {
    match child {
        Some(child) => host.send(child, Message::Block(ticket), data),
        None => host.tell(Event::Fetched(ticket, data.is_some())),
    }
}

fn give_answer(Waiter { child, ticket }: Waiter, answer: Option<Answer>, host: &mut impl Host) {
    match child {
        Some(child) => host.send(child, Message::Answer(ticket, answer), None),
        None => host.tell(Event::Answered(ticket, answer)),
    }
}
