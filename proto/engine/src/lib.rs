//! Portals 4.3: matching, events and flow control. It does no I/O and has no clock.
//!
//! An [`Interface`] holds one process's portal table, entries and queues. It decides where a request's bytes go, and
//! copies none. A [`Node`] joins the interfaces of a job's ranks to each other and to the link; the system under it
//! supplies the ranks' memory as [`Process`]es, and the link as a [`Network`].
//!
//! Section numbers are those of the specification. Counting events, atomic and triggered operations and I/O vectors
//! are not implemented, and their options are refused.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod chains;
mod command;
mod event;
mod handle;
mod header;
mod interface;
pub mod limits;
mod mailbox;
mod node;
mod options;
mod slab;
mod types;
mod window;

pub use command::{Command, Descriptor, Entry, Register, Transfer};
pub use event::{Event, EventKind, Failure};
pub use handle::{Class, Handle};
pub use header::{Header, Kind, Pid};
pub use interface::{Delivery, Host, Interface, Outcome, Request, Ring};
pub use mailbox::{Letter, Mailbox};
pub use node::{Fault, Job, Network, Node, Process};
pub use options::{DescriptorOptions, EntryOptions, PortalOptions};
pub use types::{ANY, Error, Flavor, List, ProcessId, Region};
