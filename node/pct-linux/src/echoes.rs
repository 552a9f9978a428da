//! Keeping ranks from getting one of Slurm's signals twice.
//!
//! The agent has yod pass on each signal that Slurm sends it. But Slurm may be set up to signal every process of a step,
//! and the PCT knows that it is by getting the signal too.

use nix::sys::signal::{SigSet, Signal};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// What ends a PCT within a step, where `SIGTERM` is meant for the ranks.
pub const STOP_IN_STEP: Signal = Signal::SIGPWR;

/// The longest that a signal takes from the agent, by way of yod.
const ROUND_TRIP: Duration = Duration::from_secs(5);

/// The signals that yod passes on. A node within a step must outlive them.
pub fn passed_on() -> SigSet {
    use Signal::*;
    SIGHUP | SIGINT | SIGQUIT | SIGTERM | SIGUSR1 | SIGUSR2
}

/// The signals that the ranks have had from Slurm, and that yod has yet to pass on.
#[derive(Debug, Default)]
pub(crate) struct Echoes(HashMap<u8, Vec<Instant>>);

impl Echoes {
    /// Notes that `signal` has come from Slurm.
    pub fn expect(&mut self, signal: Signal) {
        self.0.entry(signal as u8).or_default().push(Instant::now());
    }

    /// Whether `signal`, which has come from yod, is one that the ranks have had.
    pub fn is_echo(&mut self, signal: u8) -> bool {
        self.0.get_mut(&signal).is_some_and(|times| {
            times.retain(|at| at.elapsed() < ROUND_TRIP);
            times.pop().is_some()
        })
    }
}
