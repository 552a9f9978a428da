//! Nodes and the switch between them.
//!
//! A [`Machine`] is a set of nodes on this host, each a child process: a QEMU that runs QK, or a PCT on Linux. They
//! reach each other, and the service side, through a [`network`] that lies within this process. A [`standing`] machine
//! keeps such nodes up between jobs. To yod, either gives a [`Partition`].

mod cabinet;
mod console;
pub mod host;
mod linux;
pub mod network;
mod nodes;
mod process;
mod qemu;
mod shape;
pub mod slurm;
pub mod standing;

pub use cabinet::{Member, Node, System};
pub use linux::serve_if_node;
pub use nodes::{Machine, Partition};
pub use pct_linux::handover::{Sender as Handover, Terms};
pub use pct_linux::{Heritage, kill_strays, remove_files, remove_scratch};
pub use qemu::{Accel, Image, Qemu};
pub use shape::{Group, Shape, ShapeError};

use std::io;
use std::sync::Arc;
use wire::Nid;

/// The most nodes that one host runs.
pub const MAX_NODES: u32 = 1024;

/// The most cores that a Linux node has: as many as a CPU set can name.
pub const MAX_LINUX_CORES: u32 = rustix::thread::CpuSet::MAX_CPU as u32;

/// Something that has happened to a machine.
#[derive(Debug)]
pub enum Event {
    /// A message has come, or a node has stopped answering.
    Network(network::Event),
    /// A node's kernel has panicked, or its process has ended.
    Down {
        /// The node.
        nid: Nid,
        /// What happened, for the user.
        cause: String,
    },
    /// A standing machine has taken its nodes back from the job.
    Evicted(standing::Eviction),
}

type Listener = Arc<dyn Fn(Event) + Send + Sync>;

/// Why nodes could not be started.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// This program, which is QEMU, is not on `PATH`.
    #[error("{0} was not found on PATH; install QEMU (Debian: qemu-system-x86), or use -os linux")]
    NoQemu(&'static str),
    /// KVM was asked for.
    #[error("KVM is not available: it needs a processor with vmx or svm, and access to /dev/kvm")]
    NoKvm,
    /// A node's process did not start.
    #[error("{name} did not start: {cause}")]
    Spawn {
        /// What the process is.
        name: &'static str,
        /// Why.
        cause: io::Error,
    },
    /// The host refused memory, a descriptor or a thread.
    #[error(transparent)]
    Host(#[from] io::Error),
}
