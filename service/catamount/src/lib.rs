//! The programs that users run on the service side. They carry the node image within them.

pub mod cnw;
mod image;
pub mod kit;
mod manual;
mod units;
pub mod yod;

/// What this program is. It works with a standing machine only if that was booted by the same.
pub fn version() -> machine::standing::Version {
    machine::standing::Version { release: env!("CARGO_PKG_VERSION").into(), build: env!("CATAMOUNT_BUILD").into() }
}
