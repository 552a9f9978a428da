//! Reliable, ordered delivery over datagrams.

#![no_std]
#![forbid(unsafe_code)]

mod message;

pub use message::{Channel, Fragment, MAX_HEADER, Message, PeerLost};
