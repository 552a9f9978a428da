//! Starts stock MPI libraries: a PMIx server for Open MPI, a PMI-1 server for the MPICH family, and the variables that
//! choose how each of them communicates.
//!
//! It listens on the loopback interface only, and leaves no file behind.

mod pmi1;
mod pmix;
mod tuning;

use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::path::PathBuf;
use std::sync::Arc;
use wire::job::{Value, Variable};
use wire::{Rank, RankMap};

/// The descriptor at which a rank must find its [`Server::pmi1_socket`].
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
#[derive(Debug, Clone)]
pub struct Job {
    /// One word that no other job on the host has, and that is no secret: see [`shared_memory_prefixes`].
    pub name: String,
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
#[derive(Debug, Clone, PartialEq, Eq)]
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
    Advice(&'static str),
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

type Handler = Arc<dyn Fn(Event) + Send + Sync>;

/// Both servers, for one job. Dropping it ends them at once.
pub struct Server {
    pmi1: pmi1::Server,
    pmix: pmix::Server,
    defaults: Vec<Variable>,
}

impl Server {
    /// Starts the servers. They call `on_event` on threads of their own.
    ///
    /// A missing or unusable libpmix is not an error here, because most programs do not need it. A rank that does
    /// causes [`Event::Failed`]. `YOD_LIBPMIX` names the library's file, if the dynamic loader would not find it.
    pub fn start(job: &Job, on_event: impl Fn(Event) + Send + Sync + 'static) -> Result<Self, Error> {
        let on_event: Handler = Arc::new(on_event);
        tuning::prepare(job).map_err(Error::while_trying_to("make a directory"))?;
        let pmix = pmix::Server::start(job, on_event.clone()).map_err(Error::while_trying_to("listen on loopback"))?;
        let pmi1 = pmi1::Server::start(&job.name, &job.map, on_event)
            .map_err(Error::while_trying_to("make a socket a rank"))?;
        Ok(Self { pmi1, pmix, defaults: tuning::defaults(job) })
    }

    /// The variables that lead a rank to the servers and tell it its place. They replace any that the user set.
    pub fn environment(&self) -> Vec<Variable> {
        let mut variables = vec![
            Variable::text("PMI_FD", PMI1_DESCRIPTOR.to_string()),
            Variable::new("PMI_RANK", Value::Rank),
            Variable::text("PMI_SIZE", self.pmi1.size().to_string()),
            // The names that MPICH's launcher gives these. Job scripts and our provider read them.
            Variable::new("MPI_LOCALRANKID", Value::LocalRank),
            Variable::new("MPI_LOCALNRANKS", Value::LocalSize),
        ];
        variables.extend(self.pmix.environment());
        variables
    }

    /// The variables that choose MPI's transports and keep its start short. A value that the user set wins.
    pub fn defaults(&self) -> Vec<Variable> {
        self.defaults.clone()
    }

    /// The rank's end of its PMI-1 connection, or `None` if it has been taken or there is no such rank.
    pub fn pmi1_socket(&self, rank: Rank) -> Option<OwnedFd> {
        self.pmi1.take_socket(rank)
    }

    /// What `libsmartmap` last said of the rank's MPI, if the rank started MPI with it.
    pub fn smartmap(&self, rank: Rank) -> Option<wire::smartmap::MpiReport> {
        self.pmi1.smartmap.report(rank)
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
    const PREFIXES: [&str; 7] =
        ["PMI_", "PMIX_", "OMPI_COMM_WORLD_", "OMPI_MCA_orte_", "OMPI_MCA_ess", "OMPI_APP_CTX_", "FLUX_PMI_"];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes())) && !name.starts_with(b"PMIX_MCA_")
}

/// A number that nobody can guess.
fn random() -> u64 {
    use std::hash::BuildHasher;
    std::hash::RandomState::new().hash_one(0)
}
