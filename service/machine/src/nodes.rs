//! Nodes that are booted on this host, and the network between them.

use crate::network::{self, LinkFaults, Network, Sender};
use crate::process::Process;
use crate::{Error, Event, Listener, Qemu, host, linux};
use pct_linux::handover::{self, Descriptors, Settings};
use pct_linux::topology::Topology;
use std::collections::BTreeMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wire::{Nid, Rank};

/// How long a node may take to clean up when it is stopped. Then it is killed.
const STOP_LIMIT: Duration = Duration::from_secs(10);

/// A node to boot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Node {
    /// Its id.
    pub nid: Nid,
    /// How many cores it has.
    pub cores: u32,
    /// Its bytes of memory, a whole number of MiB.
    pub memory: u64,
}

/// What nodes run.
#[derive(Debug)]
pub enum System {
    /// QK, each in a QEMU.
    Qk(Qemu),
    /// The host's Linux, each with a PCT that is this program run again: see [`serve_if_node`](crate::serve_if_node).
    Linux {
        /// Whether ranks get a shared heap.
        smartmap: bool,
        /// Directories that the nodes remove when they stop.
        scratch: Vec<PathBuf>,
        /// They also remove the files whose paths start with one of these.
        litter: Vec<PathBuf>,
    },
}

/// Running nodes. They stop when it is dropped, and when this process ends in any way.
pub struct Machine {
    processes: BTreeMap<Nid, Process>,
    handovers: BTreeMap<Nid, handover::Sender>,
    network: Network,
    crowded: bool,
}

impl Machine {
    /// Starts `nodes`, without waiting: each says when it is ready, in a control message.
    pub fn boot(
        system: &System,
        nodes: &[Node],
        faults: LinkFaults,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let listener: Listener = Arc::new(on_event);
        let key = host::random()?;
        let on_traffic = Arc::clone(&listener);
        let network = Network::start(key, faults, move |event: network::Event| on_traffic(Event::Network(event)))?;
        let cores = nodes.iter().map(|node| node.cores as usize).sum();
        let crowded = cores > host::cores() as usize;
        let mut machine = Self { processes: BTreeMap::new(), handovers: BTreeMap::new(), network, crowded };

        let mut cpus = match system {
            System::Qk(_) => None,
            System::Linux { .. } => Topology::read()?.choose(cores).map(Vec::into_iter),
        };
        for &node in nodes {
            let socket = machine.network.attach(node.nid)?;
            let launch = match system {
                System::Qk(qemu) => qemu.launch(node, key, crowded, socket)?,
                &System::Linux { smartmap, ref scratch, ref litter } => {
                    let Node { nid, cores, memory } = node;
                    let cpus = cpus.as_mut().map(|cpus| cpus.take(cores as usize).collect());
                    let bytes = |path: &PathBuf| path.as_os_str().as_bytes().to_vec().into();
                    let [scratch, litter] = [scratch, litter].map(|paths| paths.iter().map(bytes).collect());
                    let settings = Settings { nid, key, cores, cpus, memory, crowded, smartmap, scratch, litter };
                    let (sender, handover) = handover::Sender::new(settings)?;
                    machine.handovers.insert(nid, sender);
                    linux::launch(socket, handover)
                }
            };
            let name = launch.name;
            let process = Process::spawn(node.nid, launch, Arc::clone(&listener));
            machine.processes.insert(node.nid, process.map_err(|cause| Error::Spawn { name, cause })?);
        }
        Ok(machine)
    }

    /// Whether the nodes have more cores than this process may keep busy.
    pub fn is_crowded(&self) -> bool {
        self.crowded
    }

    /// What sends messages to the nodes.
    pub fn sender(&self) -> Sender {
        self.network.sender()
    }

    /// Gives Linux node `nid` the descriptors that its ranks are to start with. Only then does it become ready.
    pub fn give(&self, nid: Nid, ranks: impl Iterator<Item = (Rank, Descriptors)>) -> io::Result<()> {
        self.handovers.get(&nid).ok_or(io::ErrorKind::NotFound)?.give(ranks)
    }

    /// The last lines of each node's console.
    pub fn consoles(&self) -> impl Iterator<Item = (Nid, Vec<String>)> {
        self.processes.iter().map(|(&nid, process)| (nid, process.console()))
    }

    /// Holds every node still, until [`Machine::resume`].
    pub fn pause(&self) {
        self.processes.values().for_each(Process::pause);
    }

    /// Lets the nodes go on.
    pub fn resume(&self) {
        self.processes.values().for_each(Process::resume);
    }

    /// Stops every node, and waits until they are gone.
    pub fn stop(&self) {
        self.processes.values().for_each(Process::stop);
        self.handovers.values().for_each(handover::Sender::close);
        let deadline = Instant::now() + STOP_LIMIT;
        self.processes.values().for_each(|process| process.wait(deadline));
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.stop();
    }
}
