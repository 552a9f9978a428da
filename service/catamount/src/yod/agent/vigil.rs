//! An agent's watch on its own node, which may hang while the host still answers.
//!
//! It counts rounds rather than time, so a pause of the agent counts as one round however long it is.

use progress::BOOT_LIMIT;
use std::time::{Duration, Instant};

/// The rounds that a node may miss.
const ROUNDS: u32 = 6;

/// The same before it has booted. One fewer than yod allows, since yod could not tell which node is late.
const ROUNDS_TO_BOOT: u32 = ROUNDS - 1;

/// For how long a node has not been heard.
#[derive(Debug)]
pub struct Vigil {
    silence: Duration,
    has_booted: bool,
    missed: u32,
    round_at: Instant,
    /// Whether the node is held still, so that its silence means nothing.
    pub is_paused: bool,
}

impl Vigil {
    /// For a node that is booting, and may later be silent for `silence`.
    pub fn new(silence: Duration) -> Self {
        Self { silence, has_booted: false, missed: 0, round_at: Instant::now() + BOOT_LIMIT / ROUNDS, is_paused: false }
    }

    /// The node is ready for the load.
    pub fn booted(&mut self) {
        (self.has_booted, self.missed) = (true, 0);
        self.begin_round();
    }

    /// How long until [`Vigil::end_round`] is due.
    pub fn time_left(&self) -> Duration {
        self.round_at.saturating_duration_since(Instant::now())
    }

    /// Asks `is_heard` whether the node has answered, if it could have. Returns the cause once, if it has now failed.
    pub fn end_round(&mut self, is_heard: impl FnOnce() -> bool) -> Option<String> {
        self.begin_round();
        self.missed = if self.is_paused || self.has_booted && is_heard() { 0 } else { self.missed + 1 };
        if self.has_booted {
            return (self.missed == ROUNDS).then(|| "it stopped answering, though its host still does".into());
        }
        let seconds = (BOOT_LIMIT / ROUNDS * ROUNDS_TO_BOOT).as_secs();
        (self.missed == ROUNDS_TO_BOOT)
            .then(|| format!("it did not boot within {seconds} seconds; -v shows its console"))
    }

    fn begin_round(&mut self) {
        self.round_at = Instant::now() + if self.has_booted { self.silence } else { BOOT_LIMIT } / ROUNDS;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In which of ten rounds the node is given up.
    fn given_up(vigil: &mut Vigil, is_heard: bool) -> Vec<u32> {
        (1..=10).filter(|_| vigil.end_round(|| is_heard).is_some()).collect()
    }

    #[test]
    fn a_node_is_given_up_once_unless_it_answers_or_is_paused() {
        let mut vigil = Vigil::new(Duration::from_secs(1));
        assert_eq!(given_up(&mut vigil, true), [ROUNDS_TO_BOOT]);
        vigil.booted();
        assert!(given_up(&mut vigil, true).is_empty());
        vigil.is_paused = true;
        assert!(given_up(&mut vigil, false).is_empty());
        vigil.is_paused = false;
        assert_eq!(given_up(&mut vigil, false), [ROUNDS]);
    }
}
