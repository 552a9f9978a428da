//! The daemon: one thread that takes all that happens in turn. It waits for no node and no client.

mod clients;
mod door;
mod jobs;
mod joining;
mod nodes;
mod real;
mod requests;
mod start;

pub use door::Listen;
pub use start::{Config, boot};

use super::events::{Entry, Kind, Log};
use super::protocol::Request;
use super::roster::{Roster, State};
use super::watch::{ROUND, Watch};
use super::{Directory, Error, Eviction, MAX_NODES, Os, Version};
use crate::cabinet::Cabinet;
use crate::network::{self, Channel, Network};
use crate::{System, host};
use clients::Peer;
use door::{Door, Knock};
use jobs::Job;
use nodes::Slot;
use real::{Real, RealNodes};
use requests::Awaited;
use std::collections::BTreeMap;
use std::iter;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};
use wire::control::Message;
use wire::{JobId, Nid};

/// The most inputs that are taken before the daemon looks at what follows from them.
const BATCH: usize = 1024;

/// Something that has happened.
enum Input {
    /// This client waits for the boot.
    Booter(Peer),
    Request(Peer, Request),
    Closed(Peer),
    Network(network::Event),
    Knock(Knock),
    /// A node has failed, in the boot of it that has this number, for this reason.
    Failed(Nid, u32, String),
    /// The process of a node that is down has ended.
    Stopped(Nid),
    Halt,
}

struct Daemon<'a> {
    directory: &'a Directory,
    version: Version,
    os: Os,
    silence: Duration,
    inbox: Sender<Input>,
    log: Log,
    roster: Roster,
    watch: Watch,
    /// The nodes of this host, and those of them that were probed in this round.
    slots: BTreeMap<Nid, Slot>,
    probed: Vec<Nid>,
    real: RealNodes,
    cabinet: Cabinet,
    jobs: BTreeMap<JobId, Job>,
    /// The clients whose answers must wait.
    waiting: Vec<(Peer, Awaited)>,
    /// Why the machine is to stop, once it is.
    halting: Option<&'static str>,
}

impl<'a> Daemon<'a> {
    fn new(directory: &'a Directory, config: Config, inbox: Sender<Input>) -> Result<Self, Error> {
        let Config { system, mut nodes, listen, faults, silence, version } = config;
        let (mut real, mut roster) = (RealNodes::default(), Roster::new(&[]));
        real.door = listen.map(Door::new).transpose()?;
        for (mac, node) in real.door.as_ref().map(|door| door.registry.nodes()).transpose()?.unwrap_or_default() {
            roster.seat(node, State::Down { cause: "it has not joined".into() });
            real.nids.insert(mac, node.nid);
            real.nodes.insert(node.nid, Real::new(mac));
        }
        for node in &mut nodes {
            node.nid = roster.first_unused();
            roster.seat(*node, State::Booting);
        }

        // With room for all, no node is ever asked to give up its connection to the daemon.
        let (room, key) = match &real.door {
            Some(door) => (MAX_NODES as usize + nodes.len(), door.link_key),
            None => (nodes.len(), host::random()?),
        };
        let traffic = inbox.clone();
        let network = Network::start_for(room, key, faults, move |event| _ = traffic.send(Input::Network(event)))?;
        real.door.iter().try_for_each(|door| door.open(&network, inbox.clone()))?;
        let os = if matches!(system, Some(System::Linux)) { Os::Linux } else { Os::Qk };
        // A cabinet without nodes needs no QEMU.
        let cabinet = Cabinet::on(network, system.unwrap_or(System::Linux), &nodes);
        Ok(Self {
            directory,
            version,
            os,
            real,
            silence,
            inbox,
            log: Log::create(directory)?,
            roster,
            watch: Watch::new(silence),
            probed: Vec::new(),
            slots: nodes.iter().map(|node| (node.nid, Slot::default())).collect(),
            cabinet: cabinet.map_err(|error| Error::Refused(error.to_string()))?,
            jobs: BTreeMap::new(),
            waiting: Vec::new(),
            halting: None,
        })
    }

    /// Serves until the machine is halted.
    fn run(mut self, inputs: &Receiver<Input>) {
        let listens = self.real.door.as_ref().map(|door| format!(", and listens on {}", door.address));
        let text = format!("{} is booting {} nodes{}", self.version, self.os.name(), listens.unwrap_or_default());
        self.log.add(&Entry::new(Kind::Boot, text));
        let mut round_ends = Instant::now() + ROUND;
        let cause = loop {
            self.start_nodes();
            self.forget_ended_jobs();
            self.answer_waiting();
            if let Some(cause) = self.halting {
                break cause;
            }
            match round_ends.checked_duration_since(Instant::now()).map(|left| inputs.recv_timeout(left)) {
                Some(Ok(first)) => {
                    iter::once(first).chain(inputs.try_iter()).take(BATCH).for_each(|input| self.handle(input));
                }
                _ => {
                    self.next_round();
                    round_ends = Instant::now() + ROUND;
                }
            }
        };
        self.directory.withdraw();
        for job in Vec::from_iter(self.jobs.keys().copied()) {
            self.evict(job, Eviction::Halted);
        }
        self.stop_nodes(inputs);
        self.save_real_nodes();
        self.log.add(&Entry::new(Kind::Halt, format!("the machine has stopped, because {cause}")));
    }

    fn handle(&mut self, input: Input) {
        match input {
            Input::Booter(peer) => self.waiting.push((peer, Awaited::Boot)),
            Input::Request(peer, request) => self.serve(peer, request),
            Input::Closed(peer) => {
                if self.waiting.contains(&(peer.clone(), Awaited::Boot)) {
                    self.halting = Some("its boot was interrupted");
                }
                self.abandon(&peer);
            }
            Input::Network(network::Event::Message { from, channel: Channel::Control, bytes }) => {
                _ = wire::decode(&bytes).map(|message| self.hear(from, message));
            }
            // A node's end is known from its process, and its silence from the watch.
            Input::Network(_) => {}
            Input::Knock(knock) => self.hear_knock(knock),
            Input::Failed(nid, boot, cause) => self.failed(nid, boot, cause),
            Input::Stopped(nid) => self.stopped(nid),
            Input::Halt => self.halting = Some("it was halted"),
        }
    }

    /// Marks down the nodes that have been silent or slow for too long, and probes the rest again.
    fn next_round(&mut self) {
        let network = self.cabinet.network.sender();
        let probed = self.roster.watched().filter(|nid| self.probed.binary_search(nid).is_ok());
        let mut answers: Vec<_> =
            probed.map(|nid| (nid, network.has_answered(nid))).chain(self.real.answers()).collect();
        // A node that seems silent may have a yod that has been stopped, and passes nothing on.
        for (nid, has_answered) in answers.iter_mut().filter(|(_, has_answered)| !has_answered) {
            *has_answered = self.roster.state(*nid).and_then(State::job).is_some_and(|job| self.recall(job));
        }
        let silent = format!("it was silent for {} seconds", self.silence.as_secs_f64());
        let silent = self.watch.end_round(&answers).into_iter().map(|nid| (nid, silent.clone()));
        for (nid, cause) in silent.chain(self.roster.end_round()) {
            self.mark_down(nid, cause);
        }
        self.probe_real_nodes();
        self.probed = self.roster.watched().filter(|nid| self.slots.contains_key(nid)).collect();
        self.probed.iter().filter(|&&nid| !network.probe(nid)).for_each(|&nid| self.tell(nid, &Message::Ping));

        if self.jobs.is_empty() && !self.directory.is_published() {
            self.halting = Some("its socket was removed, and nobody could reach it");
        }
    }

    fn tell(&self, nid: Nid, message: &Message) {
        self.cabinet.network.sender().send(nid, Channel::Control, wire::encode(message));
    }
}
