//! What yod makes of Slurm's signals, and of its ending a job.

use crate::yod::driver::Inbox;
use crate::yod::error::{Error, status};
use machine::slurm::Cancellation;
use nix::sys::signal::Signal;
use progress::Event;
use std::thread;
use std::time::Duration;

/// How long Slurm may take between the first and the last of the processes that it signals.
const SIGNAL_SPREAD: Duration = Duration::from_millis(300);

/// How much of the time that Slurm gives a cancelled job is kept for stopping the nodes.
const CLEAN_UP: Duration = Duration::from_secs(2);

/// Waits before `signal` is passed on, unless it is a terminal's. If Slurm is giving it to every process, the PCTs will
/// then know that their ranks have had it.
pub fn let_slurm_finish(signal: Signal) {
    if !matches!(signal, Signal::SIGINT | Signal::SIGTSTP | Signal::SIGCONT) {
        thread::sleep(SIGNAL_SPREAD);
    }
}

/// Ends the job shortly before Slurm would, which would leave the agents no time to clean up.
pub fn end_within(grace: Duration, inbox: Inbox) {
    let error = explain(&Cancellation::Other(None), None);
    thread::spawn(move || {
        thread::sleep(grace - CLEAN_UP.min(grace / 2));
        inbox.event(Event::Evicted(error.status, error.message));
    });
}

/// How a job ends that Slurm has cancelled, and that showed it by `error`.
pub fn explain(why: &Cancellation, error: Option<&Error>) -> Error {
    let Cancellation::Other(reason) = why else {
        return Error::new(status::TIME_LIMIT, "the job reached Slurm's time limit; ask for more with --time");
    };
    let what =
        format!("Slurm cancelled the job{}", reason.as_ref().map(|it| format!(", for {it}")).unwrap_or_default());
    let killed = status::signaled(Signal::SIGKILL as u8);
    match error.filter(|error| ![status::LAUNCHER, killed].contains(&error.status)) {
        Some(error) => Error::new(error.status, format_args!("{what}: {}", error.message)),
        // Ranks or agents were killed, which is no fault of theirs or of their hosts.
        None => Error::new(killed, what),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_job_keeps_its_ranks_status_and_blames_no_host() {
        let (rank, host) = (Error::new(143, "rank 0 was killed"), Error::launcher("node 0 failed"));
        let preempted = Cancellation::Other(Some("preemption".into()));
        let expected = Error::new(143, "Slurm cancelled the job, for preemption: rank 0 was killed");
        assert_eq!(explain(&preempted, Some(&rank)), expected);
        assert_eq!(explain(&Cancellation::Other(None), Some(&host)), Error::new(137, "Slurm cancelled the job"));
        assert_eq!(explain(&Cancellation::TimeLimit, Some(&rank)).status, status::TIME_LIMIT);
    }
}
