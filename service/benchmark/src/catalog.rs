//! What can be measured, and in which ways.

use Benchmark::*;
use Better::{Higher, Lower};
use clap::ValueEnum;
use serde::Serialize;

/// A group of measurements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Benchmark {
    /// Selfish detours and fixed time quanta on each core, and a projection to 100,000 nodes
    Noise,
    /// STREAM and random access, in large and small pages
    Memory,
    /// MPI's messages and collectives over sizes, within a node and between nodes
    Network,
    /// A file a rank, one shared file, and metadata rates
    Io,
    /// The time to start and stop a job
    Launch,
    /// Your program at one, two and four ranks a node, and the cores that it effectively uses
    Cores,
}

impl Benchmark {
    /// Those that need no program of the user's.
    pub(crate) const BUILT_IN: [Self; 5] = [Noise, Memory, Network, Io, Launch];

    pub(crate) fn name(self) -> &'static str {
        ["noise", "memory", "network", "io", "launch", "cores"][self as usize]
    }

    /// How long a run measures, beside the others'. The last two take what they take.
    pub(crate) fn weight(self) -> f64 {
        [3.0, 1.0, 1.5, 0.75, 0.0, 0.0][self as usize]
    }

    pub(crate) fn measures(self) -> impl Iterator<Item = &'static Measure> {
        MEASURES.iter().filter(move |measure| measure.benchmark == self)
    }
}

/// What runs a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// yod, on Linux nodes.
    Linux,
    /// yod, on qk nodes.
    Qk,
    /// The launcher that the user named.
    Launcher,
}

impl Subject {
    pub(crate) const ALL: [Self; 3] = [Self::Linux, Self::Qk, Self::Launcher];
}

/// How a job is run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Variant {
    Default,
    SmallPages,
    /// A rank on each of several nodes, over the network that MPI chooses.
    Between,
    /// The same over Portals.
    Generic,
    Accelerated,
    /// A program that does not start MPI.
    Bare,
    Sn,
    Vn2,
    Vn4,
}

impl Variant {
    /// What sets it apart, if anything does.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Default | Self::Bare => None,
            Self::SmallPages => Some("small pages"),
            Self::Between => Some("MPI's own network"),
            Self::Generic => Some("generic Portals"),
            Self::Accelerated => Some("accelerated Portals"),
            Self::Sn => Some("SN"),
            Self::Vn2 => Some("VN2"),
            Self::Vn4 => Some("VN4"),
        }
    }

    pub fn yod_options(self) -> &'static [&'static str] {
        match self {
            Self::SmallPages => &["-small_pages"],
            Self::Generic => &["-portals", "generic"],
            Self::Accelerated => &["-portals", "accelerated"],
            _ => &[],
        }
    }

    pub fn uses_portals(self) -> bool {
        matches!(self, Self::Generic | Self::Accelerated)
    }

    pub fn is_between_nodes(self) -> bool {
        self == Self::Between || self.uses_portals()
    }

    /// The launcher's variant that this one is compared with.
    pub fn counterpart(self) -> Self {
        if self.uses_portals() { Self::Between } else { self }
    }
}

/// Which way a figure improves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    Higher,
    Lower,
}

/// A quantity that a benchmark gives.
#[derive(Debug, PartialEq, Serialize)]
pub struct Measure {
    #[serde(skip)]
    pub benchmark: Benchmark,
    #[serde(rename = "measure")]
    pub name: &'static str,
    #[serde(skip)]
    pub title: &'static str,
    pub unit: &'static str,
    pub better: Better,
}

impl Measure {
    /// The measure called `name`, which there must be.
    pub fn named(name: &str) -> &'static Self {
        MEASURES.iter().find(|measure| measure.name == name).expect("the name is one of the table's")
    }
}

macro_rules! measures {
    ($($benchmark:ident $name:literal $title:literal $unit:literal $better:ident;)+) => {
        &[$(Measure { benchmark: $benchmark, name: $name, title: $title, unit: $unit, better: $better }),+]
    };
}

static MEASURES: &[Measure] = measures! {
    Noise   "time_lost"       "Time lost to detours"   "%"       Lower;
    Noise   "detour_rate"     "Detours a core"         "1/s"     Lower;
    Noise   "longest_detour"  "Longest detour"         "µs"      Lower;
    Noise   "work_lost"       "Work lost in FTQ"       "%"       Lower;
    Memory  "copy"            "STREAM Copy"            "GB/s"    Higher;
    Memory  "scale"           "STREAM Scale"           "GB/s"    Higher;
    Memory  "add"             "STREAM Add"             "GB/s"    Higher;
    Memory  "triad"           "STREAM Triad"           "GB/s"    Higher;
    Memory  "random_access"   "Random access"          "MUP/s"   Higher;
    Network "pingpong"        "Ping-pong"              "µs"      Lower;
    Network "streaming"       "Streaming bandwidth"    "MB/s"    Higher;
    Network "message_rate"    "Message rate"           "Mmsg/s"  Higher;
    Network "sendrecv"        "Sendrecv"               "µs"      Lower;
    Network "barrier"         "Barrier"                "µs"      Lower;
    Network "bcast"           "Bcast"                  "µs"      Lower;
    Network "reduce"          "Reduce"                 "µs"      Lower;
    Network "allreduce"       "Allreduce"              "µs"      Lower;
    Network "reduce_scatter"  "Reduce_scatter"         "µs"      Lower;
    Network "allgather"       "Allgather"              "µs"      Lower;
    Network "alltoall"        "Alltoall"               "µs"      Lower;
    Io      "own_write"       "Write, a file a rank"   "MB/s"    Higher;
    Io      "own_read"        "Read, a file a rank"    "MB/s"    Higher;
    Io      "shared_write"    "Write, shared file"     "MB/s"    Higher;
    Io      "shared_read"     "Read, shared file"      "MB/s"    Higher;
    Io      "create"          "Create files"           "kop/s"   Higher;
    Io      "stat"            "Stat files"             "kop/s"   Higher;
    Io      "remove"          "Remove files"           "kop/s"   Higher;
    Launch  "launch_mpi"      "Launch with MPI"        "ms"      Lower;
    Launch  "launch_bare"     "Launch /bin/true"       "ms"      Lower;
    Cores   "program_time"    "Program's time"         "s"       Lower;
    Cores   "job_time"        "Whole job's time"       "s"       Lower;
    Cores   "effective_cores" "Cores effectively used" "cores"   Higher;
};
