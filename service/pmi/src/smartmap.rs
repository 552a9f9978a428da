//! Tells `libsmartmap` whether every rank has it. The ranks cannot ask each other, as one without it would not answer.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use wire::Rank;
use wire::smartmap::{MpiReport, Request};

/// What the ranks of a job have said.
pub struct Roll {
    size: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    joined: HashSet<Rank>,
    /// The answer for this start of MPI, once a rank has asked, and the ranks that have had it.
    verdict: Option<(bool, HashSet<Rank>)>,
    reports: HashMap<Rank, MpiReport>,
}

impl Roll {
    /// For a job of `size` ranks.
    pub fn new(size: u32) -> Self {
        Self { size, state: Mutex::default() }
    }

    /// Whether the answer to `request` is yes.
    pub fn answer(&self, rank: Rank, request: Request) -> bool {
        let mut state = self.state();
        match request {
            Request::Join => {
                // A script is running its next MPI program, which may not have the library where the last one did.
                if state.verdict.take_if(|(_, told)| told.contains(&rank)).is_some() {
                    state.joined.clear();
                }
                state.joined.insert(rank);
            }
            Request::Agree => {
                let everyone = state.joined.len() == self.size as usize;
                let (verdict, told) = state.verdict.get_or_insert_with(|| (everyone, HashSet::new()));
                told.insert(rank);
                return *verdict;
            }
            Request::Report(report) => _ = state.reports.insert(rank, report),
            Request::WithoutProvider => {}
        }
        true
    }

    /// The rank's last report.
    pub fn report(&self, rank: Rank) -> Option<MpiReport> {
        self.state().reports.get(&rank).copied()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Request::{Agree, Join};

    fn verdicts(requests: &[(u32, Request)]) -> Vec<bool> {
        let roll = Roll::new(2);
        let answers = requests.iter().map(|&(rank, request)| (request, roll.answer(Rank(rank), request)));
        answers.filter(|(request, _)| *request == Agree).map(|(_, yes)| yes).collect()
    }

    #[test]
    fn a_rank_that_joins_late_hears_what_the_others_did() {
        assert_eq!(verdicts(&[(0, Join), (0, Agree), (1, Join), (1, Agree)]), [false, false]);
    }

    #[test]
    fn each_start_of_mpi_is_judged_afresh() {
        let both = [(0, Join), (1, Join), (1, Agree), (0, Agree)];
        assert_eq!(verdicts(&[&both[..], &[(0, Join), (0, Agree)], &both].concat()), [true, true, false, true, true]);
    }
}
