//! Reliable, ordered delivery over datagrams.
//!
//! A [`Link`] is one node's end of all its connections. It has no socket, thread or clock: a [`Host`] lends it those,
//! so the same code runs in the kernel, on Linux and on virtual time. [`frame`] wraps its datagrams for Ethernet.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod arrivals;
mod connection;
mod counters;
mod endpoint;
pub mod faults;
pub mod frame;
#[cfg(test)]
mod fuzz;
mod gate;
mod host;
mod inbound;
mod message;
mod outbound;
mod packet;
mod path;
mod table;
mod upkeep;

pub use endpoint::Link;
pub use gate::Gate;
pub use host::{Config, Full, Host, Nanos};
pub use message::{Channel, Fragment, MAX_HEADER, Message, PeerLost};
