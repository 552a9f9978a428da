//! Keeping the steps of one allocation off each other's processors.
//!
//! Slurm gives each of our steps all of the allocation's. A step claims those that it uses by binding abstract sockets,
//! which need no file and are free again however it ends.

use pct_linux::topology::Topology;
use rustix::thread::{CpuSet, sched_setaffinity};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

/// A hold on processors, until it is dropped.
#[derive(Debug)]
pub struct Claim {
    _sockets: Vec<UnixListener>,
}

impl Claim {
    /// Confines this thread, and those that it starts, to `count` of its processors that no other step of `job` has
    /// claimed. If too few are free it keeps all, and claims none.
    pub fn take(job: u32, count: u32) -> io::Result<Option<Self>> {
        let claim = |cpu| {
            let name = SocketAddr::from_abstract_name(format!("catamount/slurm/{job}/cpu/{cpu}")).ok()?;
            Some((cpu, UnixListener::bind_addr(&name).ok()?))
        };
        let best_first = Topology::read()?.best_first();
        let (cpus, sockets): (Vec<_>, _) = best_first.into_iter().filter_map(claim).take(count as usize).unzip();
        if cpus.len() < count as usize {
            return Ok(None);
        }
        let mut set = CpuSet::new();
        cpus.iter().for_each(|&cpu| set.set(cpu as usize));
        sched_setaffinity(None, &set)?;
        Ok(Some(Self { _sockets: sockets }))
    }
}
