//! An agent's work while its node runs: between that node, its children and its parent.

use super::funnel::{Action, Funnel};
use super::input::Feeder;
use super::vigil::Vigil;
use crate::yod::cluster::branch::{self, Branch, SignalCounts};
use crate::yod::cluster::protocol::{Message, Stage};
use crate::yod::error::status;
use crate::yod::services::Services;
use crate::yod::streams::Streams;
use machine::network::{self, Channel};
use machine::{Machine, Partition};
use nix::sys::signal::Signal;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, Sender};
use std::thread;
use wire::{Nid, NodeRanks, Rank, control};

/// What an agent hears.
pub enum Input {
    /// From a neighbour, or from its own ranks as if they were one.
    Tree(Nid, Message),
    /// A neighbour is silent, and has or has not been heard before.
    Silent(Nid, bool),
    /// From its node.
    Machine(machine::Event),
    /// From Slurm, or whoever else may signal it.
    Signal(Signal),
    /// It is to exit with this status.
    Exit(u8),
}

/// One outlet's funnel, and the way to credit the agent's own ranks.
pub type Outlet = (Funnel, Sender<()>);

/// An agent whose node has been started.
pub struct Relay<'a> {
    /// The node's part of the job.
    pub ranks: NodeRanks,
    /// The node.
    pub machine: &'a Machine,
    /// What the host does for it.
    pub services: &'a Services<'a>,
    /// Its PMI servers.
    pub pmi: &'a pmi::Host,
    /// Its iod, on qk.
    pub iod: Option<&'a iod::Server>,
    /// The agent's place in the tree.
    pub branch: Branch,
    /// What the node must be told before it can take the load, until it has been.
    pub settlement: Option<Vec<u8>>,
    /// The ranks' output, until the node is stopped.
    pub streams: Option<Streams>,
    /// Where that goes.
    pub outlets: Vec<Outlet>,
    /// Rank 0's input, if that rank is here.
    pub feeder: Option<Feeder>,
    /// The stages that the subtree has not reached, and whom each waits for: children, and the agent itself.
    pub awaited: BTreeMap<Stage, BTreeSet<Nid>>,
    /// The watch on the node.
    pub vigil: Vigil,
}

impl Relay<'_> {
    /// Serves until it is to exit, and returns the status.
    pub fn run(mut self, inputs: &Receiver<Input>) -> u8 {
        let (mut own_signals, mut signals) = (BTreeMap::new(), SignalCounts::default());
        loop {
            if self.vigil.time_left().is_zero() {
                self.listen_to_node();
            }
            let Ok(input) = inputs.recv_timeout(self.vigil.time_left()) else { continue };
            match input {
                Input::Exit(status) => return status,
                Input::Silent(id, _) if Some(id) == self.branch.parent => {
                    crate::yod::say("the agent is cut off from the rest of its job, and ends its part");
                    break;
                }
                Input::Silent(id, was_heard) => {
                    self.branch.up(&Message::Silent { nid: branch::node_of(id).unwrap_or(id), was_heard });
                    self.lose(id);
                }
                // Slurm suspends a job with this, and stops the agent soon after.
                Input::Signal(signal @ (Signal::SIGTSTP | Signal::SIGCONT)) => {
                    self.branch.around(&Message::Away(signal == Signal::SIGTSTP));
                    self.pause(signal == Signal::SIGTSTP);
                }
                Input::Signal(signal) => {
                    let count = *own_signals.entry(signal as u8).and_modify(|count| *count += 1).or_insert(1);
                    if signals.is_news(signal as u8, count) {
                        self.branch.up(&Message::Signalled(signal as u8, count));
                    }
                }
                Input::Tree(_, Message::Signalled(signal, count)) if !signals.is_news(signal, count) => {}
                Input::Tree(from, message) => self.receive(from, message),
                Input::Machine(event) => self.hear_node(event),
            }
            self.pass_output_on();
        }
        status::LAUNCHER
    }

    fn own_id(&self) -> Nid {
        branch::agent(self.ranks.nid)
    }

    fn receive(&mut self, from: Nid, message: Message) {
        if matches!(message, Message::Pause(_) | Message::Gone(_) | Message::Drain { .. }) {
            self.branch.down(&message);
        }
        match message {
            Message::Pmi(bytes) => self.pmi.deliver(branch::pmi_peer(from), bytes.into_vec()),
            Message::Pause(is_paused) => {
                self.pause(is_paused);
                if is_paused && from == branch::LAUNCHER {
                    self.branch.up(&Message::Reached(Stage::Paused));
                }
            }
            Message::Release(ended) => {
                self.branch.release(&ended);
                let own = self.ranks.ranks().filter(|Rank(rank)| ended.contains(rank));
                own.for_each(|rank| _ = self.iod.map(|iod| iod.release(rank)));
            }
            Message::Gone(nid) if Some(branch::agent(nid)) != self.branch.parent => self.lose(branch::agent(nid)),
            Message::Drain { consoles } => self.drain(consoles),
            Message::Input(piece) => _ = self.feeder.as_ref().map(|feeder| feeder.offer(piece.into_vec())),
            Message::Credit(outlet) => self.outlets[outlet].0.credit(),
            Message::Output(outlet, batch) => self.outlets[outlet].0.push(from, batch),
            Message::EndOfOutput(outlet) => self.outlets[outlet].0.close(from),
            Message::Reached(stage) => self.reached(stage, from),
            Message::Down(..) | Message::Silent { .. } | Message::Signalled(..) | Message::Console(..) => {
                self.branch.up(&message);
            }
            Message::Beat | Message::Away(_) | Message::Taken(_) | Message::Gone(_) => {}
        }
    }

    fn hear_node(&mut self, event: machine::Event) {
        match event {
            machine::Event::Network(network::Event::Message { from, bytes, .. }) => {
                if let Ok(control::Message::Ready(_)) = wire::decode(&bytes) {
                    // It says so once when it has booted, and again when it has the settlement.
                    match self.settlement.take() {
                        Some(settlement) => self.machine.sender().send(from, Channel::Control, settlement),
                        None => {
                            self.vigil.booted();
                            self.reached(Stage::Ready, self.own_id());
                        }
                    }
                }
            }
            machine::Event::Down { nid, cause } if self.streams.is_some() => {
                self.branch.up(&Message::Down(nid, cause));
                self.services.kill_strays();
            }
            _ => {}
        }
    }

    fn listen_to_node(&mut self) {
        let (nid, network) = (self.ranks.nid, self.machine.sender());
        // Without a connection there is nothing to probe, so this makes one for the next round.
        let call = || {
            network.send(nid, Channel::Control, wire::encode(&control::Message::Ping));
            true
        };
        let failure = self.vigil.end_round(|| network.hears(nid).unwrap_or_else(call));
        if let Some(cause) = failure.filter(|_| self.streams.is_some()) {
            self.branch.up(&Message::Down(nid, cause));
        }
    }

    fn pause(&mut self, is_paused: bool) {
        self.vigil.is_paused = is_paused;
        if is_paused { self.machine.pause() } else { self.machine.resume() }
    }

    fn drain(&mut self, wants_console: bool) {
        let Some(streams) = self.streams.take() else { return };
        self.machine.stop();
        thread::spawn(move || streams.drain());
        self.feeder.take().into_iter().for_each(Feeder::finish);
        for (nid, lines) in self.machine.consoles().into_iter().filter(|_| wants_console) {
            self.branch.up(&Message::Console(nid, lines));
        }
        self.reached(Stage::Stopped, self.own_id());
    }

    fn reached(&mut self, stage: Stage, id: Nid) {
        if self.awaited.get_mut(&stage).is_some_and(|awaited| awaited.remove(&id) && awaited.is_empty()) {
            self.branch.up(&Message::Reached(stage));
        }
    }

    /// Waits no more for `id`, if that is a child.
    fn lose(&mut self, id: Nid) {
        self.branch.forget(id);
        self.outlets.iter_mut().for_each(|(funnel, _)| funnel.close(id));
        self.reached(Stage::Stopped, id);
    }

    fn pass_output_on(&mut self) {
        let own_id = self.own_id();
        for (outlet, (funnel, own_credits)) in self.outlets.iter_mut().enumerate() {
            for action in funnel.actions() {
                match action {
                    Action::Send(batch) => self.branch.up(&Message::Output(outlet, batch)),
                    Action::Credit(source) if source == own_id => _ = own_credits.send(()),
                    Action::Credit(child) => self.branch.send(child, &Message::Credit(outlet)),
                    Action::End => self.branch.up(&Message::EndOfOutput(outlet)),
                }
            }
        }
    }
}
