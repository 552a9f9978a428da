//! Repeating the cases until the time is spent.
//!
//! Cases that are compared form a heat, and a round runs each of them once. Heats take turns, so that a host whose
//! speed drifts treats all alike.

use crate::catalog::Benchmark;
use crate::job::{Jobs, Task};
use crate::progress::Progress;
use crate::results::{Kind, Results};

/// Every heat gets this many rounds before any gets more, as far as the time allows. An emulated round counts double.
const FIRST_ROUNDS: u32 = 3;

/// More would tell nothing new.
const MOST_ROUNDS: u32 = 25;

/// The share of time that an emulated case gets, beside one that says something about hardware.
const EMULATED_SHARE: f64 = 0.75;

#[derive(Debug)]
struct Heat {
    tasks: Vec<usize>,
    is_emulated: bool,
    rounds: u32,
    seconds: f64,
}

impl Heat {
    /// The time that each of its cases has had, for its share.
    fn served(&self) -> f64 {
        self.seconds / self.tasks.len() as f64 / if self.is_emulated { EMULATED_SHARE } else { 1.0 }
    }
}

/// Which heat goes next, with `left` seconds to go. Each has one round whatever that takes, or `rounds` if given.
fn next(heats: &[Heat], left: f64, rounds: Option<u32>) -> Option<usize> {
    let is_due = |heat: &Heat| match rounds {
        Some(rounds) => heat.rounds < rounds,
        None => heat.rounds == 0 || heat.rounds < MOST_ROUNDS && heat.seconds / f64::from(heat.rounds) <= left,
    };
    let early = |heat: &Heat| (heat.rounds << u32::from(heat.is_emulated)).min(FIRST_ROUNDS);
    let urgency = |heat: &Heat| (rounds.map_or(early(heat), |_| heat.rounds), heat.served(), heat.is_emulated);
    let due = heats.iter().enumerate().filter(|(_, heat)| !heat.tasks.is_empty() && is_due(heat));
    due.reduce(|best, other| if urgency(other.1) < urgency(best.1) { other } else { best }).map(|(index, _)| index)
}

/// Runs the tasks. One that fails is put in `results`' problems, and the others go on.
pub fn run(tasks: &mut [Task], jobs: &Jobs<'_>, progress: &Progress, results: &mut Results) {
    let kind = |Task { case, .. }: &Task| (case.benchmark, case.variant.is_between_nodes(), case.marks.emulated);
    let mut heats: Vec<Heat> = Vec::new();
    for (index, task) in tasks.iter().enumerate() {
        match heats.iter_mut().find(|heat| kind(&tasks[heat.tasks[0]]) == kind(task)) {
            Some(heat) => heat.tasks.push(index),
            None => {
                heats.push(Heat { tasks: vec![index], is_emulated: task.case.marks.emulated, rounds: 0, seconds: 0.0 })
            }
        }
    }
    let (time, rounds) = (jobs.request.time.as_secs_f64(), jobs.request.rounds);
    while let Some(index) = next(&heats, time - progress.elapsed(), rounds) {
        let done = |count: u32| {
            f64::from(heats.iter().map(|heat| heat.rounds.min(count)).sum::<u32>())
                / heats.len() as f64
                / f64::from(count)
        };
        // The first round takes what it takes, however little time there is.
        let done = rounds.map_or_else(|| (progress.elapsed() / time).max(done(MOST_ROUNDS)).min(done(1)), done);
        let heat = &mut heats[index];
        let (benchmark, is_between, _) = kind(&tasks[heat.tasks[0]]);
        let place = match (benchmark, is_between) {
            (Benchmark::Network, true) => " between nodes",
            (Benchmark::Network, false) => " within a node",
            _ => "",
        };
        let emulated = if heat.is_emulated { " (emulated)" } else { "" };
        progress.step(&format!("{}{place}{emulated}, round {}", benchmark.name(), heat.rounds + 1), Some(done));
        let start = progress.elapsed();
        for &index in &heat.tasks {
            let task = &mut tasks[index];
            let outcome = jobs.run(task);
            if jobs.runner.signal().is_some() {
                return;
            }
            if let Err((kind, cause)) = outcome {
                let what = format!("{}{place}, {}", benchmark.name(), results.label(&task.case));
                results.problems.push(progress.problem(kind, &what, cause));
                task.is_dropped = true;
                // The earlier rounds of what can give a wrong result are worth nothing either.
                if kind == Kind::Wrong {
                    task.case.rounds = 0;
                }
            }
        }
        heat.rounds += 1;
        heat.seconds += progress.elapsed() - start;
        // A different case goes first each time.
        heat.tasks.rotate_left(1);
        heat.tasks.retain(|&index| !tasks[index].is_dropped);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rounds that heats of these costs get, and the time that all take.
    fn simulate<const N: usize>(costs: [f64; N], time: f64, rounds: Option<u32>) -> ([u32; N], f64) {
        let mut heats = costs.map(|_| Heat { tasks: vec![0], is_emulated: false, rounds: 0, seconds: 0.0 });
        let mut elapsed = 0.0;
        while let Some(index) = next(&heats, time - elapsed, rounds) {
            heats[index].rounds += 1;
            heats[index].seconds += costs[index];
            elapsed += costs[index];
        }
        (heats.map(|heat| heat.rounds), elapsed)
    }

    #[test]
    fn the_time_is_shared_and_kept_to() {
        let (rounds, elapsed) = simulate([2.0, 5.0, 20.0], 120.0, None);
        assert_eq!((rounds, elapsed), ([15, 6, 3], 120.0));
        assert_eq!(simulate([0.1], 120.0, None).0, [MOST_ROUNDS]);
    }

    #[test]
    fn every_heat_runs_once_or_as_often_as_asked() {
        assert_eq!(simulate([5.0, 50.0], 1.0, None).0, [1, 1]);
        assert_eq!(simulate([5.0, 50.0], 1.0, Some(3)).0, [3, 3]);
    }
}
