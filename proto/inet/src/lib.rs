//! What a real node needs to be a host on an IPv4 network: DHCP, ARP, an answer to `ping`, and the way to its peers.
//!
//! It has no device and no clock. A [`Station`] takes frames and the time, and hands over the frames to send. Nothing
//! that arrives makes it keep more memory, and it asks for no tick while all is well but to renew its lease.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod arp;
mod dhcp;
mod interface;
mod routes;
mod station;

pub use interface::Lease;
pub use routes::Routes;
pub use station::{News, Obstacle, Station};

use link::Nanos;

/// An Ethernet address.
pub type Mac = [u8; 6];

/// Sends a frame, or drops it.
pub type Out<'a> = &'a mut dyn FnMut(&[u8]);

const BROADCAST: Mac = [0xff; 6];
const SECOND: Nanos = 1_000_000_000;
const NEVER: Nanos = Nanos::MAX;
