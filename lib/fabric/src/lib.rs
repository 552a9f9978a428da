//! The libfabric provider `catamount`, through which stock MPI libraries reach Portals.
//!
//! [`protocol`] matches and orders messages, in safe code over a trait, and [`transport`] carries them: through rings
//! in shared memory within a node, and Portals between nodes. RMA and atomics need no protocol of ours, and go straight
//! to Portals. [`domain`] joins endpoints to their queues, under one lock, and [`provider`] is what libfabric calls, in
//! the types of [`abi`].

mod abi;
mod buffer;
mod domain;
mod protocol;
mod provider;
mod transport;

/// Tells the user what an error number cannot.
fn complain(message: impl std::fmt::Display) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(format!("catamount provider: {message}\n").as_bytes());
}
