//! Sockets that are connected to the peers that a rank sends to most.
//!
//! The kernel keeps the route of such a socket, and so sends from it a sixth sooner. They never receive anything.

use std::net::{SocketAddrV4, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use wire::Rank;
use wire::hosted::Addresses;

/// Peers whose ranks differ by a multiple of this compete for a lane. It is prime, since a rank's neighbours in a grid
/// are often a power of two apart.
const LANES: usize = 13;

/// By how many datagrams other peers must lead to take a lane over.
const LEAD: u8 = 32;

#[derive(Default)]
struct Lane {
    socket: Option<UdpSocket>,
    peer: Option<Rank>,
    misses: u8,
}

pub struct Lanes {
    lanes: [Lane; LANES],
    /// The rank's own address, at any port.
    from: SocketAddrV4,
}

impl Lanes {
    pub fn new(own: SocketAddrV4) -> Self {
        Self { lanes: Default::default(), from: SocketAddrV4::new(*own.ip(), 0) }
    }

    /// The socket for the next datagram to `peer`, if that has earned one and the host has allowed it.
    pub fn to(&mut self, peer: Rank, addresses: &Addresses) -> Option<BorrowedFd<'_>> {
        if !addresses.allows_any_port() {
            return None;
        }
        let lane = &mut self.lanes[peer.0 as usize % LANES];
        if lane.peer == Some(peer) {
            lane.misses = lane.misses.saturating_sub(1);
        } else if lane.misses < LEAD {
            lane.misses += 1;
            return None;
        } else {
            let socket = lane.socket.take().or_else(|| UdpSocket::bind(self.from).ok());
            let socket = socket.filter(|socket| socket.connect(addresses.of(peer)).is_ok());
            *lane = Lane { socket, peer: Some(peer), misses: 0 };
        }
        lane.socket.as_ref().map(AsFd::as_fd)
    }
}
