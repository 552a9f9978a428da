//! Reading what `srun` and `slurmstepd` write to standard error, which is all that they tell of a step.
//!
//! Nothing depends on this but how soon a failure is noticed, and how well it is explained.

use super::hostlist;
use std::time::Duration;

/// Why Slurm ended a step.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cancellation {
    /// The allocation's time is up.
    TimeLimit,
    /// For this reason, such as `preemption`; or for none that it gives, as after `scancel`.
    Other(Option<String>),
}

/// Reads `slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***`.
pub fn cancellation(line: &str) -> Option<Cancellation> {
    let (_, rest) = line.split_once("*** ")?.1.split_once(" CANCELLED")?;
    Some(match rest.split_once("DUE TO ").map(|(_, reason)| reason.trim_end_matches([' ', '*'])) {
        Some("TIME LIMIT") => Cancellation::TimeLimit,
        reason => Cancellation::Other(reason.map(str::to_lowercase)),
    })
}

/// Reads `srun: Job step aborted: Waiting up to 32 seconds for job step to finish.`, and returns the time until Slurm
/// kills the tasks, which is 2 seconds less.
pub fn grace(line: &str) -> Option<Duration> {
    let seconds: u64 = line.split_once("aborted: Waiting up to ")?.1.split(' ').next()?.parse().ok()?;
    Some(Duration::from_secs(seconds.saturating_sub(2)))
}

/// Reads `srun: error: n[2-3]: tasks 1-2: Killed`, and returns the hosts and the last words.
pub fn ended_tasks(line: &str) -> Option<(Vec<String>, &str)> {
    let (hosts, rest) = line.strip_prefix("srun: error: ")?.split_once(": task")?;
    Some((hostlist::hosts(hosts)?, rest.split_once(": ")?.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancellation_gives_its_reason() {
        let of = |reason| cancellation(&format!("slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026 {reason}***"));
        assert_eq!(of("DUE TO TIME LIMIT "), Some(Cancellation::TimeLimit));
        assert_eq!(of("DUE TO PREEMPTION "), Some(Cancellation::Other(Some("preemption".into()))));
        assert_eq!(of(""), Some(Cancellation::Other(None)));
        let aborted = "srun: Job step aborted: Waiting up to 32 seconds for job step to finish.";
        assert_eq!((cancellation(aborted), grace(aborted)), (None, Some(Duration::from_secs(30))));
    }

    #[test]
    fn tasks_that_ended_are_known_by_their_hosts() {
        assert_eq!(
            ended_tasks("srun: error: n[2-3]: tasks 1-2: Killed"),
            Some((vec!["n2".into(), "n3".into()], "Killed"))
        );
        assert_eq!(ended_tasks("srun: error: a: task 0: Out Of Memory"), Some((vec!["a".into()], "Out Of Memory")));
        assert_eq!(ended_tasks("srun: error: Unable to create step for job 7: Job has expired"), None);
    }
}
