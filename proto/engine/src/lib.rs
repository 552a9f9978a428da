//! Portals 4.3: matching, atomic and triggered operations, events and flow control. It does no I/O and has no clock.
//!
//! An [`Interface`] holds one process's portal table, entries and queues. It decides where a request's bytes go, and
//! copies none. A [`Node`] joins the interfaces of a job's ranks to each other and to the link; the system under it
//! supplies the ranks' memory as [`Process`]es, and the link as a [`Network`].
//!
//! Section numbers are those of the specification.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod atomic;
mod chains;
mod command;
mod event;
mod handle;
mod header;
mod interface;
pub mod limits;
mod mailbox;
mod memory;
mod node;
mod options;
mod slab;
mod types;
mod window;

pub use atomic::{Atomic, Datatype, Operator};
pub use command::{Ack, Action, Command, Descriptor, Entry, Fetch, Register, Transfer, Trigger, Verb};
pub use event::{Count, Event, EventKind, Failure, Tally};
pub use handle::{Class, Handle};
pub use header::{Header, Kind, Pid};
pub use interface::{Access, Delivery, Host, Interface, Outcome, Request, Ring};
pub use mailbox::{Letter, Mailbox};
pub use memory::Memory;
pub use node::{Fault, Job, Network, Node, Parcel, Process};
pub use options::{DescriptorOptions, EntryOptions, PortalOptions};
pub use types::{ANY, Error, Flavor, List, ProcessId, Region};
