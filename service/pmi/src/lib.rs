//! Starts stock MPI libraries: a PMIx server for Open MPI, a PMI-1 server for the MPICH family, and the variables that
//! choose how each of them communicates.
//!
//! A job on one host has one [`Server`], in yod. On several, each host's agent runs a [`Host`] for its own ranks, and
//! these talk to each other and to yod's `Server` over a tree.
//!
//! It listens on the loopback interface only, and leaves no file behind.

mod exchange;
mod host;
mod pmi1;
mod pmix;
mod service;
mod smartmap;
mod tuning;

pub use exchange::Peer;
pub use host::Host;

use exchange::Place;
use serde::{Deserialize, Serialize};
use service::Outlets;
use smartmap::Roll;
use std::io;
use std::ops::Deref;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::Arc;
use tuning::Reach;
use wire::{Rank, RankMap};

/// The descriptor at which a rank must find its [`Host::pmi1_socket`].
pub const PMI1_DESCRIPTOR: RawFd = 3;

/// What the nodes run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum System {
    /// Our kernel, where MPI reaches other nodes through our provider.
    Qk,
    /// Linux, where MPI keeps its own network.
    Linux,
}

/// What MPI's start-up depends on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    /// One word that no other job on the host has, and that is no secret: see [`shared_memory_prefixes`].
    pub name: String,
    /// A random number that other users must not learn. It admits a rank to a PMIx server, and to a fabric.
    pub secret: u64,
    /// Which rank runs where.
    pub map: RankMap,
    /// The ranks' `TMPDIR`. For [`System::Linux`], the server makes a directory in it for each node; whoever removes
    /// the scratch directory removes those.
    pub scratch: PathBuf,
    /// What the nodes run.
    pub system: System,
    /// The directory that holds `libcatamount-fi.so`.
    pub provider_directory: PathBuf,
    /// Whether the user has chosen a Portals mode. MPI then uses that provider on Linux nodes too.
    pub asks_for_portals: bool,
    /// Whether there are fewer real cores than ranks, so that a rank that waits should yield.
    pub crowded: bool,
}

/// What a rank's MPI library did. The rank gets its answer only after the event's handler has returned.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// It began `MPI_Init`, so from now on it depends on its peers, and they on it.
    Initialised(Rank),
    /// It finished `MPI_Finalize`.
    Finalised(Rank),
    /// It called `MPI_Abort`, or MPI did so for it. The rank may wait to be killed.
    Aborted {
        /// The caller.
        rank: Rank,
        /// The error code.
        code: i32,
        /// The library's explanation, often empty.
        text: String,
    },
    /// It took a step outside MPI.
    Step(Rank, wire::runtime::Step),
    /// MPI cannot start or go on, for this reason, so the job must be ended.
    Failed(String),
    /// It has this text for standard error.
    Complained(String),
    /// The job goes on, but the user should hear this.
    Advice(String),
}

impl Event {
    fn refused_spawn(rank: Rank) -> Self {
        Self::Failed(format!(
            "rank {rank} called MPI_Comm_spawn, which is not supported; start every process with the job, \
             with -F if they run different programs"
        ))
    }
}

/// Why the servers could not start.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} for MPI's start-up: {cause}")]
pub struct Error {
    action: &'static str,
    cause: io::Error,
}

impl Error {
    fn while_trying_to(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self { action, cause }
    }
}

/// yod's side of one job, which is also the [`Host`] of any ranks that yod serves itself. Dropping it ends its servers at once.
pub struct Server {
    host: Host,
    roll: Arc<Roll>,
}

impl Deref for Server {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl Server {
    /// Starts the servers of a job that is all on this host. They call `on_event` on a thread of their own.
    ///
    /// A missing or unusable libpmix is not an error here, because most programs do not need it. A rank that does
    /// causes [`Event::Failed`]. `YOD_LIBPMIX` names the library's file, if the dynamic loader would not find it.
    pub fn start(job: &Job, on_event: impl Fn(Event) + Send + 'static) -> Result<Self, Error> {
        Self::at(Place::Alone, job, Outlets { send: Box::new(|_, _| {}), on_event: Box::new(on_event) })
    }

    /// Starts yod's side of a job whose nodes each have a [`Host`]. It has no rank, and no variables.
    ///
    /// `send` is as for [`Host::start`], and `on_event` gets the events of every host.
    pub fn start_over_hosts(
        job: &Job,
        send: impl Fn(Peer, Vec<u8>) + Send + 'static,
        on_event: impl Fn(Event) + Send + 'static,
    ) -> Result<Self, Error> {
        Self::at(Place::Launcher, job, Outlets { send: Box::new(send), on_event: Box::new(on_event) })
    }

    fn at(place: Place, job: &Job, outlets: Outlets) -> Result<Self, Error> {
        let roll = Arc::new(Roll::new(job.map.size()));
        Ok(Self { host: Host::at(place, job, &Reach::OneHost, roll.clone(), outlets)?, roll })
    }

    /// What `libsmartmap` last said of the rank's MPI, if the rank started MPI with it.
    pub fn smartmap(&self, rank: Rank) -> Option<wire::smartmap::MpiReport> {
        self.roll.report(rank)
    }
}

/// Loads libpmix and starts its server, or says why Open MPI's ranks could not start.
pub fn check_pmix() -> Result<(), String> {
    pmix::check()
}

/// What the paths start with of the files that MPICH 5 makes for the job called `name`.
///
/// It removes them only in `MPI_Finalize`, and no variable moves them into the scratch directory. It names them by
/// the FNV-1a hash of the job's name, so two jobs of one name would share their memory.
pub fn shared_memory_prefixes(name: &str) -> [PathBuf; 2] {
    let hash = name.bytes().fold(0x811c_9dc5u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    ["shm", "vci"].map(|kind| format!("/dev/shm/mpich_{kind}_{hash:x}_").into())
}

/// Whether `name` would lead a rank to the launcher that started yod itself. Ranks must not inherit such a variable.
pub fn belongs_to_another_launcher(name: &[u8]) -> bool {
    const PREFIXES: &[&str] = &[
        "PMI_",
        "PMIX_",
        "OMPI_COMM_WORLD_",
        "OMPI_MCA_orte_",
        "OMPI_MCA_ess",
        "OMPI_APP_CTX_",
        "FLUX_PMI_",
        "SLURM_PMI",
        // Sites set these for `srun`, and Intel MPI would then load Slurm's library rather than use its socket.
        "I_MPI_PMI",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes())) && !name.starts_with(b"PMIX_MCA_")
}
