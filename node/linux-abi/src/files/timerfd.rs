//! `timerfd_create(2)`. A timer is only arithmetic on the clock: nothing is armed unless a thread waits for it.

use super::ready::wait_for_any;
use super::{Events, File, OpenFlags, Readiness, Sink, Stat, Transfer, Watch, metadata};
use crate::platform::Instant;
use crate::time::Timespec;
use crate::user::UserPtr;
use crate::wait::WaitQueue;
use crate::{Task, errno::Errno};
use alloc::sync::Arc;
use linux_raw_sys::general::{
    CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_REALTIME, TFD_TIMER_ABSTIME, TFD_TIMER_CANCEL_ON_SET,
};

/// `struct itimerspec`: the interval, then the time of the next expiry.
type Setting = [Timespec; 2];

struct TimerFd {
    /// What its clock read at `Instant(0)`.
    origin: u64,
    schedule: spin::Mutex<Schedule>,
    changed: Arc<WaitQueue>,
}

#[derive(Clone, Copy, Default)]
struct Schedule {
    /// The first expiry that has not been read.
    next: Option<Instant>,
    interval: u64,
    /// Counts the reads and settings, after each of which an expiry is news.
    edge: u32,
}

impl Schedule {
    /// How many expiries there have been by `now`, and the one after them.
    fn at(self, now: Instant) -> (u64, Option<Instant>) {
        match self.next {
            Some(next) if next <= now && self.interval == 0 => (1, None),
            Some(next) if next <= now => {
                let count = (now.0 - next.0) / self.interval + 1;
                (count, Some(Instant(next.0.saturating_add(count.saturating_mul(self.interval)))))
            }
            next => (0, next),
        }
    }

    fn setting(self, now: Instant) -> Setting {
        [self.interval, self.at(now).1.map_or(0, |next| next.0.saturating_sub(now.0))].map(Timespec::from_nanoseconds)
    }
}

impl File for TimerFd {
    fn stat(&self, task: &Task) -> Result<Stat, Errno> {
        Ok(metadata::anonymous_stat(task, 0, 0))
    }

    fn read(&self, task: &Task, sink: &mut Sink, how: Transfer) -> Result<usize, Errno> {
        if sink.len() < size_of::<u64>() {
            return Err(Errno::INVAL);
        }
        let take = |watch: &mut Watch| {
            self.poll(task, Events::IN, watch);
            let mut schedule = self.schedule.lock();
            let (count, next) = schedule.at(task.platform().now());
            if count == 0 {
                return Ok(0);
            }
            sink.write(0, &count.to_ne_bytes())?;
            *schedule = Schedule { next, edge: schedule.edge.wrapping_add(1), ..*schedule };
            Ok(size_of::<u64>())
        };
        match wait_for_any(task, how.nonblocking.then_some(0), take) {
            Ok(0) => Err(Errno::AGAIN),
            Err(Errno::RESTART_UNLESS_HANDLED) => Err(Errno::RESTART),
            read => read,
        }
    }

    fn poll(&self, task: &Task, _: Events, watch: &mut Watch) -> Option<Readiness> {
        watch.queue(&self.changed);
        let schedule = *self.schedule.lock();
        let (count, next) = schedule.at(task.platform().now());
        if let (0, Some(next)) = (count, next) {
            watch.deadline(next);
        }
        Some(Readiness { events: Events::IN.when(count > 0), input_edge: schedule.edge, output_edge: 0 })
    }
}

/// `timerfd_create(2)`.
pub fn create(task: &Task, clock: u32, flags: u32) -> Result<i32, Errno> {
    let origin = match clock {
        CLOCK_MONOTONIC | CLOCK_BOOTTIME => 0,
        CLOCK_REALTIME => task.platform().unix_origin(),
        _ => return Err(Errno::INVAL),
    };
    let file = TimerFd { origin, schedule: spin::Mutex::default(), changed: Arc::default() };
    task.files().add(Arc::new(file), OpenFlags::of_descriptor(flags)? | OpenFlags::RDWR, *b"anon_inode:[timerfd]")
}

/// `timerfd_settime(2)`. Nobody can set a node's clock, so `TFD_TIMER_CANCEL_ON_SET` has nothing to do.
pub fn set(task: &Task, fd: i32, flags: u32, new: UserPtr<Setting>, old: UserPtr<Setting>) -> Result<(), Errno> {
    let [interval, first] = new.read(task)?.map(Timespec::nanoseconds);
    let description = task.files().get(fd)?;
    let known = flags & !(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET) == 0;
    let timer = description.downcast::<TimerFd>().filter(|_| known).ok_or(Errno::INVAL)?;
    let next = match first? {
        0 => None,
        first if flags & TFD_TIMER_ABSTIME != 0 => Some(Instant(first.saturating_sub(timer.origin))),
        first => Some(task.deadline_in(first)),
    };
    let mut schedule = timer.schedule.lock();
    let before = schedule.setting(task.platform().now());
    *schedule = Schedule { next, interval: interval?, edge: schedule.edge.wrapping_add(1) };
    drop(schedule);
    timer.changed.notify_all();
    old.write_optional(task, &before)
}

/// `timerfd_gettime(2)`.
pub fn get(task: &Task, fd: i32, setting: UserPtr<Setting>) -> Result<(), Errno> {
    let schedule = *task.files().get(fd)?.downcast::<TimerFd>().ok_or(Errno::INVAL)?.schedule.lock();
    setting.write(task, &schedule.setting(task.platform().now()))
}
