//! Finding the nodes that have fallen silent.
//!
//! It counts rounds of probes rather than time, so a pause of the daemon counts as one round however long it is.

use std::collections::BTreeMap;
use std::time::Duration;
use wire::Nid;

/// The least time from one round to the next. Each interrupts a node once.
pub(super) const ROUND: Duration = Duration::from_secs(1);

/// When several nodes are all silent, it is more likely that they have been paused, or the host has stalled, than that
/// each has failed. This many such rounds in a row are not held against them.
const STALL_ROUNDS: u32 = 30;

/// How many rounds fill `time`.
pub(super) fn rounds(time: Duration) -> u32 {
    time.div_duration_f64(ROUND).ceil() as u32
}

/// The probes that have gone unanswered.
#[derive(Debug)]
pub(super) struct Watch {
    limit: u32,
    missed: BTreeMap<Nid, u32>,
    stalled: u32,
}

impl Watch {
    /// A watch that allows a node to be silent for `silence`.
    pub fn new(silence: Duration) -> Self {
        Self { limit: rounds(silence), missed: BTreeMap::new(), stalled: 0 }
    }

    /// Takes whether each node that was probed has answered, and returns those that have now been silent too long.
    pub fn end_round(&mut self, answers: &[(Nid, bool)]) -> Vec<Nid> {
        let all_silent = answers.len() > 1 && answers.iter().all(|&(_, answered)| !answered);
        self.stalled = if all_silent { self.stalled.saturating_add(1) } else { 0 };
        let counts = !all_silent || self.stalled > STALL_ROUNDS;
        let silent = answers.iter().filter(|&&(_, answered)| !answered);
        self.missed = silent.map(|(nid, _)| (*nid, self.missed.get(nid).unwrap_or(&0) + u32::from(counts))).collect();
        self.missed.iter().filter(|&(_, &missed)| missed >= self.limit).map(|(&nid, _)| nid).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The nodes that are given up in `rounds` rounds with these answers.
    fn after(watch: &mut Watch, rounds: u32, answers: &[bool]) -> Vec<Nid> {
        let answers: Vec<_> = (0..).map(Nid).zip(answers.iter().copied()).collect();
        (0..rounds).flat_map(|_| watch.end_round(&answers)).collect()
    }

    #[test]
    fn a_node_is_given_up_after_enough_misses_in_a_row() {
        let mut watch = Watch::new(Duration::from_millis(2500));
        assert_eq!(after(&mut watch, 2, &[true, false]), []);
        assert_eq!(after(&mut watch, 1, &[true, true]), []);
        assert_eq!(after(&mut watch, 2, &[true, false]), []);
        assert_eq!(after(&mut watch, 1, &[true, false]), [Nid(1)]);
        assert_eq!(after(&mut watch, 3, &[false]), [Nid(0)]);
    }

    #[test]
    fn a_pause_of_all_nodes_is_forgiven_even_if_they_wake_in_turn_but_not_for_ever() {
        let mut watch = Watch::new(2 * ROUND);
        assert_eq!(after(&mut watch, STALL_ROUNDS, &[false, false]), []);
        assert_eq!(after(&mut watch, 1, &[true, false]), []);
        assert_eq!(after(&mut watch, 1, &[true, true]), []);
        assert_eq!(after(&mut watch, STALL_ROUNDS + 2, &[false, false]), [Nid(0), Nid(1)]);
    }
}
