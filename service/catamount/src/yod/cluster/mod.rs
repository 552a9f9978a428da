//! A job on the hosts of a Slurm allocation, as yod sees it.
//!
//! `srun` starts an [agent](super::agent) on each host, which runs one node and serves it. The nodes form their usual
//! tree under yod, over UDP. Beside it the agents form one of the same shape, for the ranks' streams and MPI's start-up,
//! and to watch each other. So once the job has started, yod hears from four hosts at most.

pub mod branch;
pub mod cancellation;
mod hub;
mod input;
mod muster;
pub mod placement;
pub mod protocol;
pub mod variables;

use super::driver::Inbox;
use super::error::{Context, Error};
use super::options::{self, Options, System};
use super::services::Brief;
use super::streams::tap::Sink;
use super::streams::{self, Outlets, Printer, Streams};
use super::{describe, oversight, say, verdict};
use branch::{Branch, LAUNCHER, Watch};
use hub::{Board, Hub, Input, Outlet};
use input::Lender;
use machine::network::{self, Network, Sender};
use machine::slurm::Step;
use machine::slurm::address::{self, Interfaces};
use machine::slurm::secrecy::Party;
use machine::{Accel, Handover, Node, Partition, host};
use muster::Muster;
use progress::Event;
use protocol::{Answer, Batch, Charter, Message, Order, Post, Prepared, Stage};
use rustix::io::Errno;
use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};
use wire::{JobId, Nid, Rank};

/// How long agents may take to stop their nodes. Each kills its own after 10 seconds.
const STOP_LIMIT: Duration = Duration::from_secs(12);

/// How long `srun` may take to end once the agents have been told to, which includes the site's epilog.
const EXIT_LIMIT: Duration = Duration::from_secs(30);

/// The same, if a host is silent. Others may be too.
const EXIT_LIMIT_AFTER_SILENCE: Duration = Duration::from_secs(5);

/// How long yod waits for its children to hear that it is about to stop.
const PAUSE_LIMIT: Duration = Duration::from_secs(1);

/// The hosts that a job is to run on.
pub struct Hosts {
    /// Slurm's number for the allocation.
    pub allocation: u32,
    /// Each one's part, in the order of the map.
    pub posts: Vec<Post>,
}

/// A job's agents and their nodes.
pub struct Cluster {
    step: Step,
    network: Network,
    branch: Branch,
    board: Arc<Board>,
    wants_consoles: bool,
    /// The job's token, if it has files on the hosts.
    scratch: Option<u64>,
    /// Each host's part, in the order of the map.
    pub posts: Vec<Post>,
    /// What each agent found, in the same order.
    pub prepared: Vec<Prepared>,
    /// The top of MPI's start-up.
    pub pmi: Arc<pmi::Server>,
}

impl Cluster {
    /// Starts the agents, and has them boot their nodes. `inbox` hears what happens from then on.
    pub fn start(hosts: Hosts, options: &Options, brief: &Brief, inbox: Inbox) -> Result<(Self, Streams), Error> {
        let (key, party) = host::random().and_then(|key| Ok((key, Party::new()?))).cannot("get random numbers")?;
        let outlets = Outlets::find().cannot("examine the output")?;
        let (interfaces, silence) = (interfaces()?, oversight::silence(true)?);
        let directory = describe::bytes(describe::current_directory()?);
        let (to_hub, inputs) = mpsc::channel();
        let name = Path::new(&options.subsets[0].command[0]).file_name().unwrap_or_default().to_string_lossy();
        let mut muster = Muster::start(&hosts.posts, &name, (to_hub.clone(), inputs))?;

        let hello = |answer| if let Answer::Hello(seen, public) = answer { Some((seen, public)) } else { None };
        let (seen, publics): (Vec<_>, Vec<_>) = muster.hear(hello)?.into_iter().unzip();
        let keys = publics.into_iter().map(|agent| party.mask(key, agent)).collect::<io::Result<_>>();
        let (keys, masked_by) =
            (keys.cannot("give the agents a key").map_err(|it| muster.dismiss(it))?, party.public());
        // A login host need not have the interface that the others are to use.
        let own = interfaces.and_then(|interfaces| interfaces.address()).unwrap_or_else(|| address::of_launcher(&seen));
        let (socket, launcher) = bind(own).map_err(|error| muster.dismiss(error))?;
        let (Hosts { allocation, posts }, resources) = (&hosts, describe::resources(options));
        let (allocation, posts, brief, memory) =
            (*allocation, posts.clone(), variables::without_ours(brief, options), options.memory);
        let (map, pmi_job) = (brief.map.clone(), brief.for_pmi(PathBuf::new(), PathBuf::new(), false));
        let scratch = (brief.system == System::Linux).then_some(brief.token);
        let charter =
            Charter { keys, masked_by, launcher, posts, brief, resources, memory, directory, outlets, silence };
        muster.order(&Order::Prepare(charter.into()));
        let prepared = muster.hear(|answer| if let Answer::Prepared(it) = answer { Some(it) } else { None })?;
        let addresses: Vec<_> = prepared.iter().map(|prepared| prepared.address).collect();
        muster.order(&Order::Start(addresses.clone()));
        let Muster { step, inputs, .. } = muster;
        if options.verbose {
            say(format_args!("this is a step of Slurm's job {allocation}, and yod is at {launcher}"));
            for (post, address) in hosts.posts.iter().zip(&addresses) {
                say(format_args!("the agent on host {} is at {address}", post.host));
            }
        }

        let (watch, faults) = (Watch::default(), options::variable("YOD_LINK_FAULTS", str::parse)?.unwrap_or_default());
        let (heard, to_driver, from_network) = (watch.clone(), inbox.clone(), to_hub.clone());
        let on_traffic = move |event| match event {
            network::Event::Message { from, .. } | network::Event::Lost(from) if branch::node_of(from).is_some() => {
                _ = heard.receive(event).map(|(from, message)| from_network.send(Input::Tree(from, message)));
            }
            event => to_driver.machine(machine::Event::Network(event)),
        };
        let on_silent = move |id, was_heard| {
            _ = branch::node_of(id).map(|nid| to_hub.send(Input::Tree(id, Message::Silent { nid, was_heard })));
        };
        let join = || {
            let network = Network::start_as(LAUNCHER, key, faults, on_traffic)?;
            let branch = Branch::join(&map, None, (network.sender(), watch), silence, on_silent)?;
            network.uplink(socket, branch::routes(map.clone(), launcher, addresses.clone()))?;
            io::Result::Ok((network, branch))
        };
        let (network, branch) = join().cannot("join the hosts' network")?;
        let pmi = pmi::Server::start_over_hosts(&pmi_job, branch.for_pmi(), inbox.for_mpi(options.quiet));
        let (pmi, board) = (Arc::new(pmi.map_err(Error::launcher)?), Arc::<Board>::default());
        let children = BTreeSet::from_iter(branch.children());
        board.lock().awaited = [Stage::Ready, Stage::Stopped].map(|stage| (stage, children.clone())).into();
        let (wants_consoles, posts) = (options.verbose, hosts.posts);
        let cluster = Self { step, network, branch, board, wants_consoles, scratch, posts, prepared, pmi };
        let streams = cluster.serve(options, map.size(), outlets, inbox, inputs).cannot("carry the ranks' streams")?;
        Ok((cluster, streams))
    }

    /// Starts the threads that print for `size` ranks, that lend rank 0 the input, and that hear the agents.
    fn serve(
        &self,
        options: &Options,
        size: u32,
        outlets: Outlets,
        inbox: Inbox,
        inputs: Receiver<Input>,
    ) -> io::Result<Streams> {
        let (branch, first) = (self.branch.clone(), branch::agent(self.posts[0].nid));
        let input =
            Lender::start(streams::input::open()?, move |piece| branch.send(first, &Message::Input(piece.into())))?;
        let posts = self.posts.iter().cloned().zip(self.prepared.iter().map(|prepared| prepared.address)).collect();
        let (branch, board, pmi) = (self.branch.clone(), Arc::clone(&self.board), Arc::clone(&self.pmi));
        let mut hub = Hub { branch, board, inbox, posts, pmi, outlets: Default::default(), input };
        let mut streams = Streams::default();
        for outlet in 0..outlets.count {
            let ((printer, batches), branch, inbox) = (mpsc::channel(), self.branch.clone(), hub.inbox.clone());
            let feed =
                move |to: &mut Printer| print(&batches, to, size, |child| branch.send(child, &Message::Credit(outlet)));
            let on_failure = move |errno| inbox.event(Event::OutputFailed(errno));
            streams.carry(Printer::new(outlet, size, options.label), feed, on_failure)?;
            hub.outlets.insert(outlet, Outlet { printer, sources: self.branch.children().into_iter().collect() });
        }
        thread::Builder::new().name("agents".into()).spawn(move || hub.run(inputs))?;
        Ok(streams)
    }

    /// The nodes, in the order of the map.
    pub fn nodes(&self) -> Vec<Node> {
        let node =
            |(post, prepared): (&Post, &Prepared)| Node { nid: post.nid, cores: post.cores, memory: prepared.memory };
        self.posts.iter().zip(&self.prepared).map(node).collect()
    }

    /// What runs the nodes, if they are virtual. If hosts differ, it is the slower.
    pub fn accel(&self) -> Option<Accel> {
        let each = self.prepared.iter().filter_map(|prepared| prepared.accel.as_ref()?.parse().ok());
        each.min_by_key(|&accel| accel == Accel::Kvm)
    }

    /// Ends the step with the status of the job, which failed with `error` if with any, and returns the last word on that.
    pub fn conclude(&self, error: Option<Error>, names: &verdict::Names) -> Option<Error> {
        // The ranks may all have succeeded, and a host have been lost with some of their output.
        let loss = self.board.lock().first_loss.clone();
        let error = error.or(loss.map(|(nid, cause)| verdict::node_failed(names, nid, &cause)));
        let explained = || match &self.board.lock().cancellation {
            Some(why) if error.is_some() => Some(cancellation::explain(why, error.as_ref())),
            _ => error.clone(),
        };
        let was_over = self.board.lock().is_over;
        self.step.order(&wire::encode(&Order::Exit(explained().map_or(0, |error| error.status))));
        let limit = if self.board.lock().has_silence { EXIT_LIMIT_AFTER_SILENCE } else { EXIT_LIMIT };
        self.board.wait(limit, |tally| tally.is_over || tally.has_silence && tally.gone.len() == self.posts.len());
        self.sweep(was_over);
        explained()
    }

    /// Removes the job's files from the hosts whose agents were killed, as `all` are when `srun` ends before its time.
    fn sweep(&self, all: bool) {
        let killed = self.board.lock().killed.clone();
        let posts = Vec::from_iter(self.posts.iter().filter(|post| all || killed.contains(&post.nid)).cloned());
        self.scratch.filter(|_| !posts.is_empty()).into_iter().for_each(|token| muster::sweep(&posts, token));
    }

    /// What Slurm and the agents last wrote to standard error.
    pub fn remarks(&self) -> Vec<String> {
        self.step.remarks()
    }

    fn wait_for(&self, stage: Stage, limit: Duration) {
        self.board.wait(limit, |tally| tally.awaited.get(&stage).is_none_or(BTreeSet::is_empty));
    }
}

impl Partition for Cluster {
    fn job(&self) -> JobId {
        JobId(std::process::id())
    }

    fn launcher(&self) -> Nid {
        LAUNCHER
    }

    fn is_crowded(&self) -> bool {
        self.prepared.iter().any(|prepared| prepared.crowded)
    }

    fn is_watched(&self) -> bool {
        true
    }

    fn sender(&self) -> Sender {
        self.network.sender()
    }

    fn handover(&self, _: Nid) -> Option<&Handover> {
        None
    }

    fn consoles(&self) -> Vec<(Nid, Vec<String>)> {
        self.board.lock().consoles.clone().into_iter().collect()
    }

    fn release(&self, ranks: Range<u32>) {
        if self.prepared[0].accel.is_some() {
            self.branch.release(&ranks);
        }
    }

    fn pause(&self) {
        self.board.lock().awaited.insert(Stage::Paused, self.branch.children().into_iter().collect());
        self.branch.down(&Message::Away(true));
        self.branch.down(&Message::Pause(true));
        self.wait_for(Stage::Paused, PAUSE_LIMIT);
    }

    fn resume(&self) {
        self.branch.down(&Message::Away(false));
        self.branch.down(&Message::Pause(false));
    }

    fn stop(&self) {
        self.branch.down(&Message::Drain { consoles: self.wants_consoles });
        self.wait_for(Stage::Stopped, STOP_LIMIT);
        let mut tally = self.board.lock();
        tally.has_silence |= !tally.awaited[&Stage::Stopped].is_empty();
    }
}

/// The interfaces that the user has chosen.
pub fn interfaces() -> Result<Option<Interfaces>, Error> {
    options::variable("YOD_INTERFACE", str::parse)
}

/// A socket at `address`, and where it is.
pub fn bind(address: Ipv4Addr) -> Result<(UdpSocket, SocketAddrV4), Error> {
    let bound = UdpSocket::bind((address, 0)).and_then(|socket| Ok((socket.local_addr()?.port(), socket)));
    let (port, socket) = bound.cannot(format_args!("receive at {address}"))?;
    Ok((socket, SocketAddrV4::new(address, port)))
}

/// Prints `batches` until there are no more, and calls `credit` with the sender of each once it is written.
fn print(batches: &Receiver<(Nid, Batch)>, to: &mut Printer, size: u32, credit: impl Fn(Nid)) -> Result<(), Errno> {
    loop {
        match batches.recv_timeout(to.due().map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now())))
        {
            Ok((child, batch)) => {
                batch.iter().try_for_each(|(rank, bytes)| to.take(*rank, bytes))?;
                credit(child);
            }
            Err(RecvTimeoutError::Timeout) => {}
            // The ranks of a host that was lost may have left lines unfinished.
            Err(RecvTimeoutError::Disconnected) => return (0..size).try_for_each(|rank| to.take(Rank(rank), &[])),
        }
        to.flush()?;
    }
}
