//! The agent: yod, run again by `srun` on each host of a [cluster](super::cluster).
//!
//! It starts one node and gives it the [`Services`] that yod gives to nodes on its own host. It decides nothing about
//! the job, but ends its part by itself if it is cut off, or if yod goes away.

mod funnel;
mod input;
mod post;
mod relay;
mod vigil;

use super::cluster::branch::{self, Branch, Watch};
use super::cluster::protocol::{self, AGENT_ARGUMENT, Answer, Charter, Message, Order, START_LIMIT, Stage};
use super::error::{Context, Error, status};
use super::services::{self, Services};
use super::streams::Streams;
use super::{cluster, describe, loopback, say, signals};
use funnel::{Funnel, Spout};
use input::Feeder;
use machine::network::{self, Channel, Port};
use machine::slurm::{secrecy::Party, task};
use machine::{Machine, Member, Partition};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::alarm;
use post::Station;
use relay::{Input, Relay};
use std::collections::BTreeSet;
use std::net::SocketAddrV4;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::{env, io, thread};
use vigil::Vigil;
use wire::{Nid, control};

/// A node may be silent for this many times as long as a host, since it may only be starved of its own.
const NODE_SILENCES: u32 = 2;

/// If this process was started as an agent, serves as one and returns the status to exit with.
pub fn serve_if_asked() -> Option<ExitCode> {
    if !env::args_os().skip(1).eq([AGENT_ARGUMENT]) {
        return None;
    }
    let Some(host) = task::host_name() else {
        say(format_args!("{AGENT_ARGUMENT} is for yod's own use, through srun"));
        return Some(status::LAUNCHER.into());
    };
    let (sender, inputs) = mpsc::channel();
    let agent = Agent { host, sender, inputs };
    Some(agent.serve().unwrap_or_else(|error| agent.give_up(error)).into())
}

struct Agent {
    host: String,
    sender: Sender<Input>,
    inputs: Receiver<Input>,
}

impl Agent {
    fn serve(&self) -> Result<u8, Error> {
        // So far it has nothing to clean up and nobody to watch, so this ends it if its host is cut off.
        alarm::set(3 * START_LIMIT.as_secs() as u32);
        let party = Party::new().cannot("get random numbers")?;
        self.answer(&Answer::Hello(task::launcher_address(), party.public()))?;
        let charter = match next_order() {
            Order::Prepare(charter) => charter,
            Order::Sweep(token) => {
                services::sweep(token);
                return Ok(0);
            }
            other => return Ok(exit_status(&other)),
        };
        let (station, prepared) = Station::take(&charter, &self.host)?;
        services::raise_descriptor_limit(station.ranks.count, 1)?;
        let member = Member {
            key: party.mask(charter.keys[station.ranks.index as usize], charter.masked_by).cannot("take the key")?,
            cpus: station.claim.as_ref().map(|claim| claim.cpus.clone()),
            crowded: prepared.crowded,
        };
        self.answer(&Answer::Prepared(prepared))?;
        let addresses = match next_order() {
            Order::Start(addresses) => addresses,
            other => return Ok(exit_status(&other)),
        };
        alarm::cancel();
        let sender = self.sender.clone();
        let on_signal = move |signal| {
            cluster::cancellation::let_slurm_finish(signal);
            _ = sender.send(Input::Signal(signal));
        };
        signals::listen(SigSet::from(Signal::SIGCONT), on_signal).cannot("listen for signals")?;
        self.listen_for_exit();
        self.run(&charter, station, member, addresses)
    }

    /// Starts the node and serves it.
    fn run(
        &self,
        charter: &Charter,
        station: Station,
        member: Member,
        addresses: Vec<SocketAddrV4>,
    ) -> Result<u8, Error> {
        let (Station { ranks, node, hardware, socket, claim: _claim, ports: _ports }, map) =
            (station, &charter.brief.map);
        let (iod, sender) = (Arc::<OnceLock<iod::Server>>::default(), self.sender.clone());
        let forwarded = Arc::clone(&iod);
        let on_event = move |event| match event {
            machine::Event::Network(network::Event::Message { from, channel: Channel::Io, bytes }) => {
                _ = forwarded.get().map(|iod| iod.deliver(from, bytes));
            }
            event => _ = sender.send(Input::Machine(event)),
        };
        let machine =
            Machine::join(hardware.system, node, member, hardware.faults, on_event).cannot("boot its node")?;
        let (own_id, interface) = (branch::agent(node.nid), loopback::interface(*addresses[ranks.index as usize].ip()));
        let join = || {
            let joined = self.join_tree(charter, &machine, own_id, ranks.index)?;
            machine.network().uplink(socket, branch::routes(map.clone(), charter.launcher, addresses))?;
            io::Result::Ok(joined)
        };
        let (_port, branch) = join().cannot("join the hosts' network")?;

        let services = Services::prepare(&charter.brief, &machine, vec![ranks])?;
        let pmi = pmi::Host::start(&services.for_pmi(), node.nid, interface.map(|it| it.name), branch.for_pmi())
            .map_err(Error::launcher)?;
        let settlement = Some(settlement(&services, &pmi)?);
        let sources = BTreeSet::from_iter(branch.children().into_iter().chain([own_id]));
        let mut outlets = Vec::new();
        let spout = |outlet| {
            let ((credit, credits), sender) = (mpsc::channel(), self.sender.clone());
            outlets.push((Funnel::new(sources.clone()), credit));
            Spout::new(credits, move |batch: Option<_>| {
                let message = batch.map_or(Message::EndOfOutput(outlet), |batch| Message::Output(outlet, batch));
                _ = sender.send(Input::Tree(own_id, message));
            })
        };
        let connect = || {
            let to_yod = branch.clone();
            let feeder = (ranks.index == 0).then(|| Feeder::start(move |count| to_yod.up(&Message::Taken(count))));
            let (feeder, input) = feeder.transpose()?.unzip();
            let own = ranks.first.0..ranks.first.0 + ranks.count;
            let (streams, ends) = Streams::open(own, charter.outlets, input, spout, |_| {})?;
            io::Result::Ok((feeder, Some(streams), services.connect(ends, &pmi)?))
        };
        let (feeder, streams, server) = connect().cannot("give the ranks their streams")?;
        let iod = server.map(|server| iod.get_or_init(|| server));

        let awaited = [Stage::Ready, Stage::Stopped].map(|stage| (stage, sources.clone())).into();
        let (machine, services, pmi, vigil) = (&machine, &services, &pmi, Vigil::new(charter.silence * NODE_SILENCES));
        let relay =
            Relay { ranks, machine, services, pmi, iod, branch, settlement, streams, outlets, feeder, awaited, vigil };
        let status = relay.run(&self.inputs);
        machine.stop();
        Ok(status)
    }

    /// Takes the place of node `index`'s agent, through a port of its own on the node's switch.
    fn join_tree(&self, charter: &Charter, machine: &Machine, own_id: Nid, index: u32) -> io::Result<(Port, Branch)> {
        let (watch, sender) = (Watch::default(), self.sender.clone());
        let heard = watch.clone();
        let on_traffic =
            move |event| _ = heard.receive(event).map(|(from, message)| sender.send(Input::Tree(from, message)));
        let port = Port::start(own_id, machine.network().key(), machine.network().attach(own_id)?, on_traffic)?;
        let sender = self.sender.clone();
        let on_silent = move |id, was_heard| _ = sender.send(Input::Silent(id, was_heard));
        let branch = Branch::join(&charter.brief.map, Some(index), (port.sender(), watch), charter.silence, on_silent)?;
        Ok((port, branch))
    }

    fn listen_for_exit(&self) {
        let sender = self.sender.clone();
        thread::spawn(move || {
            let exit = std::iter::repeat_with(next_order).find(|order| matches!(order, Order::Exit(_)));
            _ = exit.map(|order| sender.send(Input::Exit(exit_status(&order))));
        });
    }

    fn answer(&self, answer: &Answer) -> Result<(), Error> {
        let answer = task::Answer { host: self.host.clone(), build: protocol::build(), bytes: wire::encode(answer) };
        answer.give().cannot("answer yod")
    }

    /// Tells yod why, and stays until it has heard: Slurm's word of an exit could get there first.
    fn give_up(&self, Error { status, mut message }: Error) -> u8 {
        message.truncate(message.floor_char_boundary(task::MAX_ANSWER - size_of::<u64>()));
        _ = self.answer(&Answer::Failed(message));
        self.listen_for_exit();
        while let Ok(input) = self.inputs.recv_timeout(START_LIMIT) {
            if let Input::Exit(status) = input {
                return status;
            }
        }
        status
    }
}

/// Waits for yod's next order. If yod has gone, or cannot be understood, it is to exit.
fn next_order() -> Order {
    task::next_order().and_then(|bytes| wire::decode(&bytes).ok()).unwrap_or(Order::Exit(status::LAUNCHER))
}

fn exit_status(order: &Order) -> u8 {
    if let Order::Exit(status) = order { *status } else { status::LAUNCHER }
}

/// The message that gives the node what the job's description leaves to each host.
fn settlement(services: &Services, pmi: &pmi::Host) -> Result<Vec<u8>, Error> {
    let mut environment = services.environment(pmi);
    environment.suggest(cluster::variables::of_this_host());
    let scratch = describe::bytes(&services.scratch.files);
    let settlement = control::Settlement { environment: environment.into_variables(), scratch };
    let message = wire::encode(&control::Message::Settle(settlement.into()));
    describe::check_size(message.len()).map(|()| message)
}
