//! The signals that yod passes on, taken as events by a thread of their own.

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::{io, thread};

static FIRST: AtomicU8 = AtomicU8::new(0);

/// The first signal that has come and ends a job which has not started.
pub fn first() -> Option<u8> {
    Some(FIRST.load(Relaxed)).filter(|&signal| signal != 0)
}

/// `SIGSEGV`, or `signal 40`.
pub fn name(signal: u8) -> String {
    Signal::try_from(i32::from(signal)).map_or_else(|_| format!("signal {signal}"), |signal| signal.to_string())
}

/// Blocks the signals that yod passes on, `SIGTSTP` and `others`, and calls `on_signal` for each that comes.
///
/// Threads inherit the block, so call this before there are any. `SIGTTIN` is blocked too, so that reading the
/// terminal from the background fails rather than stopping the job, and `SIGXFSZ`, so that a write past `ulimit -f` does.
pub fn listen(others: SigSet, on_signal: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    use Signal::*;
    let mut wanted = SIGHUP | SIGINT | SIGQUIT | SIGTERM | SIGUSR1 | SIGUSR2 | SIGTSTP | others;
    // SAFETY: no handler is installed, only the two built-in actions.
    unsafe {
        // A parent can leave this one ignored, and then children could not be waited for.
        signal(SIGCHLD, SigHandler::SigDfl)?;
        // Under `nohup`, a hang-up must not reach the ranks either.
        match signal(SIGHUP, SigHandler::SigIgn)? {
            SigHandler::SigIgn => wanted.remove(SIGHUP),
            _ => _ = signal(SIGHUP, SigHandler::SigDfl)?,
        }
    }
    let blocked: SigSet = wanted | SIGTTIN | SIGXFSZ;
    blocked.thread_block()?;
    let wait = move || {
        while let Ok(signal) = wanted.wait() {
            on_signal(signal);
            if signal != SIGTSTP {
                _ = FIRST.compare_exchange(0, signal as u8, Relaxed, Relaxed);
            }
        }
    };
    thread::Builder::new().name("signals".into()).spawn(wait).map(drop)
}
