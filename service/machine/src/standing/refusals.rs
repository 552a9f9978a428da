//! Keeping those who may not join from filling the log. It counts rounds of the watch.

use super::watch::rounds;
use std::collections::BTreeSet;
use std::time::Duration;

/// In each such period, a refusal is logged once, and only so many are.
const PERIOD: Duration = Duration::from_secs(600);
const MOST: usize = 32;

/// The refusals of this period.
#[derive(Debug, Default)]
pub(super) struct Refusals {
    logged: BTreeSet<String>,
    overflowed: bool,
    rounds: u32,
}

impl Refusals {
    /// What to log of the refusal that `text` describes.
    pub fn note(&mut self, text: String) -> Option<String> {
        if self.overflowed || self.logged.contains(&text) {
            return None;
        }
        if self.logged.len() == MOST {
            self.overflowed = true;
            return Some(format!("more nodes were refused; none is logged for up to {} seconds", PERIOD.as_secs()));
        }
        self.logged.insert(text.clone());
        Some(text)
    }

    pub fn end_round(&mut self) {
        self.rounds += 1;
        if self.rounds == rounds(PERIOD) {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gives_a_few_lines_in_each_period() {
        let mut refusals = Refusals::default();
        for _period in 0..2 {
            let logged = Vec::from_iter((0..10_000).filter_map(|call| refusals.note(format!("{}", call / 10))));
            assert_eq!((logged.len(), &*logged[1]), (MOST + 1, "1"));
            assert!(logged[MOST].starts_with("more nodes were refused"));
            (0..rounds(PERIOD)).for_each(|_| refusals.end_round());
        }
    }
}
