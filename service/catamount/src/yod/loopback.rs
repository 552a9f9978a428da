//! The network that Portals has between Linux nodes: loopback on one host, and the hosts' own between several.

use super::options::{Options, System};
use machine::host::random;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::ops::Range;
use std::{env, fs};
use wire::hosted::{Addresses, Host, Network};
use wire::job::Job;

/// Where ranks' ports are sought on a host. Linux gives out those above these to sockets that ask for any.
const PORTS: Range<u16> = 10_000..32_768;

/// Where they are held. It is no host's own address, even among hosts that share a loopback interface.
const HOLDING: Ipv4Addr = Ipv4Addr::new(127, 1, 255, 1);

/// How many places among them to try.
const TRIES: u32 = 64;

/// IPv4's header, and UDP's.
const HEADERS: u32 = 20 + 8;

/// Ethernet's usual MTU.
const USUAL_MTU: u32 = 1500;

/// What every host can reassemble (RFC 791). The link's headers need this much, so a narrower interface fragments.
const LEAST_MTU: u32 = 576;

/// Gives `job` a network, if it needs one and the host has one: a job that never uses Portals must run without.
///
/// The socket keeps the ranks' port from being given to anybody else. Nothing is sent to it, nor read from it.
pub fn reserve(options: &Options, job: &mut Job) -> Option<UdpSocket> {
    if options.system() != System::Linux || job.map.node_count() == 1 {
        return None;
    }
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).ok()?;
    let addresses = Addresses::Loopback { port: socket.local_addr().ok()?.port(), origin: job.token as u32 };
    job.network = Some(network(addresses));
    Some(socket)
}

/// Keeps a host's ports from other jobs.
pub struct Ports {
    _on_loopback: Vec<UdpSocket>,
}

/// Finds consecutive ports at `address` for this host's `ranks`. It holds them on loopback only, since the node binds
/// them at `address`, and every job looks in both places.
pub fn reserve_on_host(address: Ipv4Addr, ranks: u32) -> io::Result<(Host, Ports)> {
    let ports =
        u16::try_from(ranks).ok().filter(|&ports| usize::from(ports) < PORTS.len()).ok_or(ErrorKind::AddrInUse)?;
    let mtu = interface(address).map_or(USUAL_MTU, |interface| interface.mtu);
    let max_datagram = (mtu.max(LEAST_MTU) - HEADERS).min(Addresses::MAX_DATAGRAM.into()) as u16;
    let hold = |port| UdpSocket::bind((address, port)).map(drop).and_then(|()| UdpSocket::bind((HOLDING, port)));
    for _ in 0..TRIES {
        let first = PORTS.start + u16::from_ne_bytes(random()?) % (PORTS.len() as u16 - ports);
        match (first..first + ports).map(hold).collect() {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            held => {
                let host = Host { first: SocketAddrV4::new(address, first), ports, max_datagram };
                return Ok((host, Ports { _on_loopback: held? }));
            }
        }
    }
    Err(ErrorKind::AddrInUse.into())
}

/// Gives `job` a network if it has several nodes, and each of their `hosts`, in the order of its map, has found ports.
pub fn join_hosts(job: &mut Job, hosts: Vec<Option<Host>>) {
    let hosts = job.map.nodes().zip(hosts).map(|(node, host)| Some((node.first, host?))).collect::<Option<Vec<_>>>();
    job.network = hosts.filter(|hosts| hosts.len() > 1).map(|hosts| network(Addresses::Hosts { hosts }));
    // Some 35,000 hosts fill a message.
    if job.footprint() > wire::MAX_MESSAGE {
        job.network = None;
    }
}

fn network(addresses: Addresses) -> Network {
    Network { addresses, faults: env::var("YOD_LINK_FAULTS").unwrap_or_default() }
}

/// One of this host's network interfaces.
pub struct Interface {
    /// What `ip link` calls it.
    pub name: String,
    mtu: u32,
}

/// The interface that has `address`.
pub fn interface(address: Ipv4Addr) -> Option<Interface> {
    let has_address = |entry: &InterfaceAddress| {
        entry.address.as_ref().and_then(|any| any.as_sockaddr_in()).is_some_and(|own| own.ip() == address)
    };
    let label = getifaddrs().ok()?.find(has_address)?.interface_name;
    // An address may have a label of its own, such as `eth0:1`.
    let name = label.split(':').next()?.to_owned();
    let mtu = fs::read_to_string(format!("/sys/class/net/{name}/mtu")).ok().and_then(|mtu| mtu.trim().parse().ok());
    Some(Interface { name, mtu: mtu.unwrap_or(USUAL_MTU) })
}
