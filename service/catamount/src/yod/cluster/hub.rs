//! yod's end of the tree: the thread that hears the agents and Slurm, and tells the driver what concerns the job.

use super::branch::{self, Branch, SignalCounts};
use super::cancellation;
use super::input::Lender;
use super::protocol::{Answer, Batch, Message, Post, Stage};
use crate::yod::driver::Inbox;
use machine::slurm::{self, Cancellation};
use progress::Event;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::SocketAddrV4;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;
use wire::Nid;
use wire::control::{self, NodeInfo};

/// What the hub hears.
pub enum Input {
    /// From Slurm, or through it.
    Step(slurm::Event),
    /// From a child.
    Tree(Nid, Message),
}

/// What is known of the agents.
#[derive(Debug, Default)]
pub struct Tally {
    /// The children of yod that have yet to reach each stage.
    pub awaited: BTreeMap<Stage, BTreeSet<Nid>>,
    /// The nodes whose agents have ended or are silent.
    pub gone: BTreeSet<Nid>,
    /// The first of those, and why.
    pub first_loss: Option<(Nid, String)>,
    /// The nodes whose agents did not exit by themselves, and so removed nothing.
    pub killed: BTreeSet<Nid>,
    /// Whether any agent is silent, so that `srun` may wait for it for ever.
    pub has_silence: bool,
    /// Whether `srun` has ended.
    pub is_over: bool,
    /// Why Slurm is ending the step, if it is.
    pub cancellation: Option<Cancellation>,
    /// The nodes' consoles, if they were asked for.
    pub consoles: BTreeMap<Nid, Vec<String>>,
}

/// A [`Tally`] that can be waited on.
#[derive(Debug, Default)]
pub struct Board {
    tally: Mutex<Tally>,
    changed: Condvar,
}

impl Board {
    /// The tally as it is.
    pub fn lock(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap()
    }

    /// Waits until `holds`, but no longer than `limit`.
    pub fn wait(&self, limit: Duration, holds: impl Fn(&Tally) -> bool) {
        drop(self.changed.wait_timeout_while(self.lock(), limit, |tally| !holds(tally)));
    }
}

/// The way to the thread that prints for one outlet.
pub struct Outlet {
    /// Takes each batch, and the child that sent it.
    pub printer: Sender<(Nid, Batch)>,
    /// The children that have more to send.
    pub sources: BTreeSet<Nid>,
}

/// All that the thread needs.
pub struct Hub {
    /// yod's place in the tree.
    pub branch: Branch,
    /// Where it says what it has heard.
    pub board: Arc<Board>,
    /// The driver.
    pub inbox: Inbox,
    /// The hosts, and their agents' addresses.
    pub posts: Vec<(Post, SocketAddrV4)>,
    /// The top of MPI's start-up.
    pub pmi: Arc<pmi::Server>,
    /// The outlets that are not finished, by their numbers.
    pub outlets: BTreeMap<usize, Outlet>,
    /// Rank 0's input.
    pub input: Lender,
}

impl Hub {
    /// Serves for as long as yod runs.
    pub fn run(mut self, inputs: Receiver<Input>) {
        let nodes: HashMap<_, _> = self.posts.iter().map(|(post, _)| (post.host.clone(), post.nid)).collect();
        let mut signals = SignalCounts::default();
        for input in inputs {
            match input {
                Input::Tree(_, Message::Signalled(signal, count)) if signals.is_news(signal, count) => {
                    self.inbox.signal_from_slurm(signal);
                }
                Input::Tree(from, message) => self.receive(from, message),
                Input::Step(slurm::Event::Answer(answer)) => {
                    if let (Ok(Answer::Failed(cause)), Some(&nid)) =
                        (wire::decode(&answer.bytes), nodes.get(&answer.host))
                    {
                        self.lose(nid, cause);
                    }
                }
                Input::Step(slurm::Event::TasksEnded { hosts, how }) => {
                    let ended = hosts.iter().filter_map(|host| nodes.get(host));
                    self.board.lock().killed.extend(ended.clone().filter(|_| !how.starts_with("Exited")));
                    ended.for_each(|&nid| self.lose(nid, format!("its agent ended, and Slurm says: {how}")));
                }
                Input::Step(slurm::Event::Cancelled(why)) => _ = self.board.lock().cancellation.get_or_insert(why),
                Input::Step(slurm::Event::Doomed(grace)) => cancellation::end_within(grace, self.inbox.clone()),
                Input::Step(slurm::Event::Ended) => {
                    let children = self.branch.children().into_iter().filter_map(branch::node_of);
                    children.for_each(|nid| self.lose(nid, "the srun that started its agent has ended".into()));
                    self.board.lock().is_over = true;
                }
            }
            self.outlets.retain(|_, outlet| !outlet.sources.is_empty());
            self.board.changed.notify_all();
        }
    }

    fn receive(&mut self, from: Nid, message: Message) {
        match message {
            Message::Pmi(bytes) => self.pmi.deliver(branch::pmi_peer(from), bytes.into_vec()),
            Message::Output(outlet, batch) => _ = self.outlets.get(&outlet).map(|it| it.printer.send((from, batch))),
            Message::EndOfOutput(outlet) => _ = self.outlets.get_mut(&outlet).map(|it| it.sources.remove(&from)),
            Message::Taken(count) => self.input.taken(count),
            Message::Console(nid, lines) => _ = self.board.lock().consoles.insert(nid, lines),
            Message::Down(nid, cause) => self.inbox.event(Event::Down(nid, cause)),
            Message::Reached(stage) => {
                let mut tally = self.board.lock();
                let awaited = tally.awaited.entry(stage).or_default();
                if awaited.remove(&from) && awaited.is_empty() && stage == Stage::Ready {
                    let ready = |post: &Post| control::Message::Ready(NodeInfo { cores: post.cores, free_bytes: 0 });
                    self.posts.iter().for_each(|(post, _)| self.inbox.event(Event::Message(post.nid, ready(post))));
                }
            }
            Message::Silent { nid, was_heard } => {
                self.board.lock().has_silence = true;
                let cause = match self.posts.iter().find(|(post, _)| post.nid == nid).filter(|_| !was_heard) {
                    Some((_, address)) => {
                        format!("no UDP gets to and from {address}; YOD_INTERFACE chooses the network")
                    }
                    None => "it stopped answering".into(),
                };
                self.lose(nid, cause);
            }
            _ => {}
        }
    }

    /// Ends the job, and has nobody wait for node `nid`'s agent.
    fn lose(&mut self, nid: Nid, cause: String) {
        let (mut tally, agent) = (self.board.lock(), branch::agent(nid));
        if !tally.gone.insert(nid) {
            return;
        }
        self.branch.forget(agent);
        self.outlets.values_mut().for_each(|outlet| _ = outlet.sources.remove(&agent));
        tally.awaited.values_mut().for_each(|awaited| _ = awaited.remove(&agent));
        if !tally.awaited.get(&Stage::Stopped).is_some_and(BTreeSet::is_empty) || !self.outlets.is_empty() {
            self.branch.down(&Message::Gone(nid));
        }
        if tally.first_loss.is_none() {
            tally.first_loss = Some((nid, cause.clone()));
            self.inbox.event(Event::Down(nid, cause));
        }
    }
}
