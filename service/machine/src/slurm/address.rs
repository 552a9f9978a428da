//! Which of a host's addresses a job uses.

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::str::FromStr;

/// Interfaces, best first, each by its name or its network: `ib0,10.1.0.0/16`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interfaces(Vec<Wanted>);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Wanted {
    Named(String),
    Within { network: Ipv4Addr, bits: u32 },
}

impl FromStr for Interfaces {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let wanted = |item: &str| match item.trim().split_once('/') {
            None => Some(Wanted::Named(item.trim().into())).filter(|_| !item.trim().is_empty()),
            Some((network, bits)) => Some(Wanted::Within {
                network: network.parse().ok()?,
                bits: bits.parse().ok().filter(|&bits| bits <= Ipv4Addr::BITS)?,
            }),
        };
        let all: Option<_> = text.split(',').map(wanted).collect();
        all.map(Self).ok_or("give interfaces or IPv4 networks, as in ib0,10.1.0.0/16")
    }
}

impl Interfaces {
    /// This host's address on the first of them that it has.
    pub fn address(&self) -> Option<Ipv4Addr> {
        self.choose(&own())
    }

    fn choose(&self, present: &[(String, Ipv4Addr)]) -> Option<Ipv4Addr> {
        let fits = |wanted: &Wanted, name: &String, address: Ipv4Addr| match wanted {
            Wanted::Named(wanted) => wanted == name,
            Wanted::Within { network, bits } => (network.to_bits() ^ address.to_bits()).leading_zeros() >= *bits,
        };
        let find = |wanted| present.iter().find(|(name, address)| fits(wanted, name, *address));
        self.0.iter().find_map(find).map(|&(_, address)| address)
    }
}

/// The launcher's address, given those at which its tasks saw it. One on the same host may have seen loopback, which is
/// of use only if all did.
pub fn of_launcher(seen: &[Option<Ipv4Addr>]) -> Ipv4Addr {
    if seen.iter().all(|address| address.is_some_and(|address| address.is_loopback())) {
        return Ipv4Addr::LOCALHOST;
    }
    let own: Vec<_> = own().into_iter().map(|(_, address)| address).filter(|address| !address.is_loopback()).collect();
    let seen = seen.iter().flatten().find(|address| own.contains(address));
    seen.or(own.first()).copied().unwrap_or(Ipv4Addr::LOCALHOST)
}

/// The address from which this host would send to `peer`. Nothing is sent.
pub fn towards(peer: SocketAddr) -> io::Result<Ipv4Addr> {
    use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
    let socket = UdpSocket::from(socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?);
    socket.connect(peer)?;
    match socket.local_addr()?.ip() {
        IpAddr::V4(address) => Ok(address),
        IpAddr::V6(_) => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// The interfaces that are up, and their addresses.
fn own() -> Vec<(String, Ipv4Addr)> {
    let up = getifaddrs().into_iter().flatten().filter(|interface| interface.flags.contains(InterfaceFlags::IFF_UP));
    up.filter_map(|interface| Some((interface.interface_name, interface.address?.as_sockaddr_in()?.ip()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_choice_that_the_host_has_wins() {
        let present = [("eth0", [192, 0, 2, 7]), ("ib0", [10, 1, 2, 3])].map(|(name, ip)| (name.into(), ip.into()));
        let choose = |text: &str| text.parse::<Interfaces>().unwrap().choose(&present).map(|ip| ip.octets()[0]);
        assert_eq!(["ib0,eth0", "ib1, eth0", "10.1.0.0/16", "0.0.0.0/0"].map(choose), [10, 192, 10, 192].map(Some));
        assert_eq!(["ib", "10.2.0.0/16", "10.1.2.4/32"].map(choose), [None; 3]);
        assert!(["ib0,", "10.1/16", "10.1.0.0/33"].iter().all(|text| text.parse::<Interfaces>().is_err()));
    }
}
