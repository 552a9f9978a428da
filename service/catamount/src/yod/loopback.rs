//! The network that Portals has between Linux nodes on this host.

use super::options::{Options, System};
use std::env;
use std::net::{Ipv4Addr, UdpSocket};
use wire::hosted::{Addresses, Network};
use wire::job::Job;

/// Gives `job` a network, if it needs one and the host has one: a job that never uses Portals must run without.
///
/// The socket keeps the ranks' port from being given to anybody else. Nothing is sent to it, nor read from it.
pub fn reserve(options: &Options, job: &mut Job) -> Option<UdpSocket> {
    if options.system() != System::Linux || job.map.node_count() == 1 {
        return None;
    }
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).ok()?;
    let addresses = Addresses::Loopback { port: socket.local_addr().ok()?.port(), origin: job.token as u32 };
    job.network = Some(Network { addresses, faults: env::var("YOD_LINK_FAULTS").unwrap_or_default() });
    Some(socket)
}
