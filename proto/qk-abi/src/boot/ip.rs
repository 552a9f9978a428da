//! A real node's place on its network.

use core::fmt;
use core::net::Ipv4Addr;

/// An address, its subnet and its router. As text, it is like `10.0.0.5/24` or `10.0.0.5/24,10.0.0.1`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ip {
    /// The node's own.
    pub address: Ipv4Addr,
    /// How many of its first bits all of the subnet share: at most 32.
    pub prefix: u8,
    /// Where packets for other subnets go.
    pub router: Option<Ipv4Addr>,
}

impl Ip {
    pub(super) fn parse(text: &str) -> Option<Ip> {
        let host = |text: &str| text.parse().ok().filter(|&address| Ip::is_host(address));
        let (address, rest) = text.split_once('/')?;
        let (prefix, router) = match rest.split_once(',') {
            Some((prefix, router)) => (prefix, Some(host(router)?)),
            None => (rest, None),
        };
        Some(Ip { address: host(address)?, prefix: prefix.parse().ok().filter(|&bits| bits <= 32)?, router })
    }

    /// Whether a host on a network can have `address`.
    pub fn is_host(address: Ipv4Addr) -> bool {
        !(address.is_unspecified() || address.is_loopback() || address.is_multicast() || address.is_broadcast())
    }

    /// The neighbour that takes packets for `destination`.
    pub fn next_hop(&self, destination: Ipv4Addr) -> Option<Ipv4Addr> {
        let shared = (self.address.to_bits() ^ destination.to_bits()).leading_zeros();
        if shared >= self.prefix.into() { Some(destination) } else { self.router }
    }
}

impl fmt::Display for Ip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.prefix)?;
        self.router.map_or(Ok(()), |router| write!(f, ",{router}"))
    }
}
