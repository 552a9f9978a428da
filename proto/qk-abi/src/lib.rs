//! What QK offers beyond Linux's system calls: to whoever boots it, to the PCT, and to the libraries in a rank.
//! It holds numbers and layouts only.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod boot;
pub mod layout;
pub mod pct;
pub mod portals;
pub mod smartmap;
pub mod topology;

/// QK's own system calls for ranks start here, far above Linux's, so on Linux they give `ENOSYS`.
pub const FIRST_CALL: u64 = 0x7100;

/// The calls from here on are Portals'.
pub const FIRST_PORTALS_CALL: u64 = FIRST_CALL + 0x10;
