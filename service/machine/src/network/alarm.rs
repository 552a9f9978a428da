//! A timer that any thread can bring forward without waking the one that waits for it.

use link::Nanos;
use rustix::time::{self, ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;

const NANOS_PER_SECOND: Nanos = 1_000_000_000;

/// The monotonic clock.
pub fn now() -> Nanos {
    let now = time::clock_gettime(ClockId::Monotonic);
    now.tv_sec as Nanos * NANOS_PER_SECOND + now.tv_nsec as Nanos
}

/// A descriptor that becomes readable at the earliest deadline that it was given.
pub struct Alarm {
    timer: OwnedFd,
    deadline: Mutex<Option<Nanos>>,
}

impl Alarm {
    pub fn new() -> io::Result<Alarm> {
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
        Ok(Alarm { timer, deadline: Mutex::new(None) })
    }

    pub fn ring_by(&self, at: Nanos) {
        let mut deadline = self.deadline.lock().unwrap();
        if deadline.is_none_or(|deadline| at < deadline) {
            *deadline = Some(at);
            let it_value = Timespec { tv_sec: (at / NANOS_PER_SECOND) as _, tv_nsec: (at % NANOS_PER_SECOND) as _ };
            let once = Itimerspec { it_value, it_interval: Timespec::default() };
            time::timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &once).expect("the time is a valid one");
        }
    }

    /// Silences it after it has rung. All deadlines so far are forgotten.
    pub fn reset(&self) {
        let mut deadline = self.deadline.lock().unwrap();
        *deadline = None;
        // There is nothing to read if it was just set again.
        _ = rustix::io::read(&self.timer, &mut [0; size_of::<u64>()]);
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}
