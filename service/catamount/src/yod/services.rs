//! What a host does for the nodes that it serves: directories, libraries, an environment, and the ranks' descriptors.
//!
//! yod does this for nodes on its own host, and an agent for its one node.

use super::environment::Environment;
use super::error::{Context, Error};
use super::options::{Options, System};
use super::program::Programs;
use super::scratch::Scratch;
use super::streams::RankStreams;
use crate::image;
use machine::network::Channel;
use machine::{Handover, Heritage, Partition, Terms, host};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use wire::job::{Value, Variable};
use wire::{Nid, NodeRanks, RankMap};

/// The host holds both ends of a rank's two outputs and its PMI-1 socket, its input, and its PMIx connection.
const DESCRIPTORS_A_RANK: u64 = 8;

/// A node's socket and console, and what it is given at its start.
const DESCRIPTORS_A_NODE: u64 = 4;

const OTHER_DESCRIPTORS: u64 = 32;

/// Enough for the files that the ranks of most jobs have iod open.
const AMPLE_DESCRIPTORS: u64 = 512;

/// What every host is told of a job. Nothing in it depends on the host.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Brief {
    /// What the nodes run.
    pub system: System,
    /// Which rank runs where.
    pub map: RankMap,
    /// The random number that names the job.
    pub token: u64,
    /// The environment that the user chose.
    pub environment: Environment,
    /// What admits a rank to a PMIx server.
    secret: u64,
    has_own_tmpdir: bool,
    uses_smartmap: bool,
    asks_for_portals: bool,
    needs_our_libraries: bool,
}

impl Brief {
    /// The brief of a new job.
    pub fn new(options: &Options, map: &RankMap, programs: &Programs) -> Result<Self, Error> {
        let random = || host::random().map(u64::from_ne_bytes).cannot("get random numbers");
        let is_chosen = |name: &str| options.setenv.iter().any(|variable| *variable.name == name.as_bytes());
        let mut environment = Environment::of_user(options);
        // What a shell inherits for libfabric, as from Intel MPI's set-up, names other providers than ours.
        if options.system() == System::Qk || options.portals.is_some() {
            let inherited = ["FI_PROVIDER", "FI_PROVIDER_PATH"].into_iter().filter(|name| !is_chosen(name));
            inherited.for_each(|name| environment.remove(name));
        }
        Ok(Self {
            system: options.system(),
            map: map.clone(),
            token: random()?,
            environment,
            secret: random()?,
            has_own_tmpdir: is_chosen("TMPDIR"),
            uses_smartmap: options.uses_smartmap(),
            asks_for_portals: options.portals.is_some(),
            needs_our_libraries: programs.need_our_libraries(),
        })
    }

    /// What MPI's start-up needs to know, on a host that has these directories.
    pub fn for_pmi(&self, scratch: PathBuf, libraries: PathBuf, crowded: bool) -> pmi::Job {
        pmi::Job {
            name: Scratch::name(self.token),
            secret: self.secret,
            map: self.map.clone(),
            scratch,
            system: if self.system == System::Qk { pmi::System::Qk } else { pmi::System::Linux },
            provider_directory: libraries,
            asks_for_portals: self.asks_for_portals,
            crowded,
        }
    }
}

/// A job's part of this host. Dropping it removes the job's directories.
pub struct Services<'a> {
    brief: &'a Brief,
    machine: &'a dyn Partition,
    /// The nodes that are served, in the order of the map.
    nodes: Vec<NodeRanks>,
    /// The job's directories.
    pub scratch: Scratch,
    libraries: PathBuf,
}

impl<'a> Services<'a> {
    /// Makes the directories and unpacks the libraries for `nodes`, which are booting in `machine`.
    pub fn prepare(brief: &'a Brief, machine: &'a dyn Partition, nodes: Vec<NodeRanks>) -> Result<Self, Error> {
        let libraries = image::unpack_libraries().cannot("unpack the ranks' libraries")?;
        let services = Self { brief, machine, nodes, scratch: Scratch::new(brief.system, brief.token), libraries };
        services.set_terms().cannot("give the nodes the job's terms")?;
        services.scratch.create()?;
        Ok(services)
    }

    /// What this host's PMI servers need to know.
    pub fn for_pmi(&self) -> pmi::Job {
        self.brief.for_pmi(self.scratch.shared_memory.clone(), self.libraries.clone(), self.machine.is_crowded())
    }

    /// The environment in which the programs find their libraries.
    pub fn search_environment(&self) -> Environment {
        let mut environment = self.brief.environment.clone();
        // Those that the program was built with may have gone, or be for another version of the kernel.
        if self.brief.needs_our_libraries {
            environment.append("LD_LIBRARY_PATH", &self.libraries);
        }
        environment
    }

    /// The ranks' whole environment.
    pub fn environment(&self, pmi: &pmi::Host) -> Environment {
        let mut environment = self.search_environment();
        environment.suggest(pmi.defaults());
        environment.set(pmi.environment());
        environment.set([Variable::new("YOD_NID", Value::Nid)]);
        let scratch = self.scratch.files.as_os_str().as_bytes();
        environment.set((!self.brief.has_own_tmpdir).then(|| Variable::text("TMPDIR", scratch)));
        if self.brief.uses_smartmap {
            environment.append("LD_PRELOAD", &self.libraries.join(image::SMARTMAP));
        }
        environment
    }

    /// Gives each rank its `streams` and its PMI-1 socket: directly on Linux, and on qk through the iod that it returns.
    pub fn connect(&self, streams: Vec<RankStreams>, pmi: &pmi::Host) -> io::Result<Option<iod::Server>> {
        let ranks = self.nodes.iter().flat_map(|node| node.ranks());
        let mut ranks = ranks.zip(streams).map(|(rank, [input, output, errors])| {
            (rank, [input, output, errors, pmi.pmi1_socket(rank).expect("each rank's socket is taken once")])
        });
        if self.brief.system == System::Linux {
            for node in &self.nodes {
                self.hand_over(node.nid, |pct| pct.give(ranks.by_ref().take(node.count as usize)))?;
            }
            return Ok(None);
        }
        let network = self.machine.sender();
        let send = move |to, bytes| network.send(to, Channel::Io, bytes);
        let iod = iod::Server::start(iod::Config { map: self.brief.map.clone() }, send)?;
        for (rank, descriptors) in ranks {
            (0..).zip(descriptors).for_each(|(number, descriptor)| iod.inherit(rank, number, descriptor));
        }
        Ok(Some(iod))
    }

    /// Kills the ranks that a PCT, which was itself killed, has left on this host.
    pub fn kill_strays(&self) {
        if self.brief.system == System::Linux {
            machine::kill_strays(&self.scratch.files);
        }
    }

    /// Tells each Linux node what its ranks inherit from this process, and what to remove after them.
    fn set_terms(&self) -> io::Result<()> {
        if self.brief.system != System::Linux {
            return Ok(());
        }
        let bytes = |path: PathBuf| path.into_os_string().into_encoded_bytes().into();
        let terms = Terms {
            smartmap: self.brief.uses_smartmap,
            scratch: self.scratch.on_host().into_iter().map(bytes).collect(),
            litter: pmi::shared_memory_prefixes(&Scratch::name(self.brief.token)).into_iter().map(bytes).collect(),
            heritage: Heritage::of_this_process(),
        };
        self.nodes.iter().try_for_each(|node| self.hand_over(node.nid, |pct| pct.set_terms(&terms)))
    }

    /// Sends something to a Linux node's PCT. If that has gone, the job soon ends with the reason, which is not known here.
    fn hand_over(&self, nid: Nid, send: impl FnOnce(&Handover) -> io::Result<()>) -> io::Result<()> {
        match send(self.machine.handover(nid).ok_or(ErrorKind::NotFound)?) {
            Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Ok(()),
            sent => sent,
        }
    }
}

/// Ends and removes what is left on this host of the job with `token`, whose Linux node and agent were both killed.
pub fn sweep(token: u64) {
    let scratch = Scratch::new(System::Linux, token);
    machine::kill_strays(&scratch.files);
    for prefix in pmi::shared_memory_prefixes(&Scratch::name(token)) {
        machine::remove_files(prefix.as_os_str().as_bytes());
    }
    drop(scratch);
}

/// Makes room for the descriptors of `ranks` ranks on `nodes` nodes. Call it before there are other threads.
///
/// Ranks on Linux inherit the limit, so it rises only as far as needed.
pub fn raise_descriptor_limit(ranks: u32, nodes: u32) -> Result<(), Error> {
    let needed = DESCRIPTORS_A_RANK * u64::from(ranks) + DESCRIPTORS_A_NODE * u64::from(nodes) + OTHER_DESCRIPTORS;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if let Some(most) = maximum.filter(|&most| most < needed) {
        return Err(Error::launcher(format_args!("the job needs {needed} open files, and ulimit -H -n allows {most}")));
    }
    let current = current.map(|current| current.max(needed));
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).cannot("raise the limit on open files")?;
    // Linux takes tens of milliseconds to enlarge a descriptor table that threads share, so have it done before then.
    _ = rustix::io::fcntl_dupfd_cloexec(
        io::stderr(),
        (needed + AMPLE_DESCRIPTORS).min(current.unwrap_or(u64::MAX) - 1) as i32,
    );
    Ok(())
}
