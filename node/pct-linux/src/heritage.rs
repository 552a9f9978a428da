//! What a process inherits beside its environment and descriptors. A standing machine's PCT descends from the shell
//! that booted the machine, so yod sends its own.

use rustix::process::{self, Resource, Rlimit};
use serde::{Deserialize, Serialize};
use std::mem::MaybeUninit;
use std::ptr;

/// Every limit but the stack's, which the job's description gives.
const LIMITS: [Resource; 15] = {
    use Resource::*;
    [Cpu, Fsize, Data, Core, Rss, Nproc, Nofile, Memlock, As, Locks, Sigpending, Msgqueue, Nice, Rtprio, Rttime]
};

/// The signals below this are the standard ones.
const FIRST_REAL_TIME: i32 = 32;

/// A process's limits, priority and ignored signals.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heritage {
    /// The soft and hard value of each of [`LIMITS`].
    limits: Vec<(Option<u64>, Option<u64>)>,
    nice: i32,
    ignored: Vec<i32>,
}

impl Heritage {
    /// That of this process.
    pub fn of_this_process() -> Self {
        // Rust ignores `SIGPIPE` of its own accord.
        let ignored = (1..FIRST_REAL_TIME).filter(|&signal| signal != libc::SIGPIPE && is_ignored(signal)).collect();
        let limits = LIMITS.map(process::getrlimit).map(|limit| (limit.current, limit.maximum)).into();
        Self { limits, nice: process::getpriority_process(None).unwrap_or(0), ignored }
    }

    /// Makes it this process's, as far as Linux allows: a hard limit and a priority can only be lowered.
    pub(crate) fn adopt(&self) {
        for (resource, &(current, maximum)) in LIMITS.into_iter().zip(&self.limits) {
            if process::setrlimit(resource, Rlimit { current, maximum }).is_err() {
                let maximum = process::getrlimit(resource).maximum;
                let current = [current, maximum].into_iter().flatten().min();
                _ = process::setrlimit(resource, Rlimit { current, maximum });
            }
        }
        _ = process::setpriority_process(None, self.nice);
        for signal in 1..FIRST_REAL_TIME {
            // SAFETY: no handler is installed, only one of the two built-in actions.
            unsafe { libc::signal(signal, if self.ignored.contains(&signal) { libc::SIG_IGN } else { libc::SIG_DFL }) };
        }
    }
}

fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, the call only fills in `action`, or leaves the zeros, which are a valid value.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
