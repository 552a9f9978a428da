//! Signals.

mod actions;
pub(crate) mod calls;
mod deliver;
mod exception;
mod frame;
mod pending;
mod send;
mod set;

pub(crate) use actions::Actions;
pub(crate) use frame::{AlternateStack, frame_size};
pub(crate) use pending::{Info, MAX_QUEUED, Pending, RawInfo, Record};
pub use set::{Signal, SignalSet};
