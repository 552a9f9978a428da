//! Keeping our steps on one host off each other's processors.
//!
//! Slurm gives each all of its allocation's, or all of the host's. A step claims those that it uses by binding abstract sockets,
//! which need no file and are free again however it ends.

use pct_linux::topology::Topology;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

/// A hold on processors, until it is dropped.
#[derive(Debug)]
pub struct Claim {
    /// The processors, neighbours next to each other.
    pub cpus: Vec<u32>,
    _sockets: Vec<UnixListener>,
}

impl Claim {
    /// Claims `count` of this process's processors that no other step has, if there are so many.
    pub fn take(count: u32) -> io::Result<Option<Self>> {
        let mut sockets = Vec::new();
        let claim = |cpu| {
            let name = SocketAddr::from_abstract_name(format!("catamount/slurm/cpu/{cpu}"));
            name.and_then(|name| UnixListener::bind_addr(&name)).map(|socket| sockets.push(socket)).is_ok()
        };
        let cpus = Topology::read()?.choose_among(count as usize, claim);
        Ok(cpus.map(|cpus| Self { cpus, _sockets: sockets }))
    }
}
