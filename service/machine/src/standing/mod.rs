//! A standing machine: nodes that stay up between jobs, under a daemon that allocates and watches them.
//!
//! The daemon is [`Nid::SERVICE`](wire::Nid::SERVICE) on the machine's network, and has no part in a running job. Each
//! yod gets a port and an id of its own there, so it loads its job and serves its files just as it does without a
//! machine. A job's nodes are its own for as long as its yod stays connected to the socket in the [`Directory`].
//!
//! A machine that listens also takes in real nodes, which boot by themselves and [join](wire::join) it.

mod client;
mod daemon;
mod directory;
mod events;
mod lease;
mod line;
mod node_file;
mod protocol;
mod refusals;
mod registry;
mod roster;
mod status;
mod watch;

pub use client::{Client, halt};
pub use daemon::{Config, Listen, boot};
pub use directory::{Directory, VARIABLE};
pub use events::{Entry, Kind};
pub use lease::{Allocation, Claim, Lease};
pub use protocol::Eviction;
pub use registry::{MAX_NODES, Registry};
pub use status::{JobState, JobStatus, NodeState, NodeStatus, Os, Status};

use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::{fmt, io};

/// Which program a machine or its client is. Only equal ones work together, since nodes run a copy of their own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// The release.
    #[serde(rename = "version")]
    pub release: String,
    /// Tells apart the builds of one release.
    pub build: String,
}

impl Version {
    /// As a real node's image has it.
    pub fn for_nodes(&self) -> wire::join::Build {
        wire::join::Build::new(&format!("{}+{}", self.release, self.build))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "version {} (build {})", self.release, self.build)
    }
}

/// Why something could not be done with a standing machine.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The directory is another user's, or others may write to it.
    #[error("the machine's directory {0:?} {1}; set {VARIABLE} to a private one")]
    NotPrivate(PathBuf, &'static str),
    /// The directory, or a file in it, cannot be used.
    #[error("cannot use the machine's directory {0:?}: {1}")]
    Directory(PathBuf, io::Error),
    /// This file of the [`Registry`] cannot be used.
    #[error("cannot use {0:?}: {1}")]
    State(PathBuf, io::Error),
    /// A machine holds the directory.
    #[error("a machine is already up in {0:?}; stop it with cnw halt, or set {VARIABLE} to another directory")]
    AlreadyUp(PathBuf),
    /// Another release or build booted the machine.
    #[error("the standing machine is {machine}, and this program {own}; run cnw halt, and boot it again")]
    Version {
        /// What the machine says that it is.
        machine: String,
        /// What this program is.
        own: Version,
    },
    /// The daemon takes no requests.
    #[error("the standing machine does not answer; if it has been stopped, continue it, or run cnw halt")]
    Silent,
    /// The daemon has closed the connection.
    #[error("the standing machine has stopped")]
    Stopped,
    /// The daemon will not do what was asked, for this reason.
    #[error("{0}")]
    Refused(String),
    /// The host refused memory, a descriptor or a thread.
    #[error(transparent)]
    Host(#[from] io::Error),
}
