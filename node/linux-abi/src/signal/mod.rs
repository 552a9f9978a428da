//! Signals.

mod set;

pub use set::{Signal, SignalSet};
