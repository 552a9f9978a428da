//! Portals matching.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod event;
mod header;
mod types;

pub use event::{Event, EventKind, Failure};
pub use header::{Header, Kind, Pid};
pub use types::{ANY, DescriptorOptions, EntryOptions, Error, Flavor, List, PortalOptions, ProcessId};
