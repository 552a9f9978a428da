//! Reading clocks, and sleeping. The vDSO answers most readings before they get here.

use super::{SECOND, Timespec, Timeval};
use crate::platform::{Instant, Platform};
use crate::process::Pid;
use crate::syscall::Call;
use crate::user::UserPtr;
use crate::wait::{Patience, WaitError};
use crate::{Job, Task, errno::Errno};
use linux_raw_sys::general::*;

pub const CALLS: &[Call] = crate::calls![
    clock_gettime => clock_gettime,
    clock_getres => clock_getres,
    gettimeofday => gettimeofday,
    time => time,
    clock_nanosleep => clock_nanosleep,
    nanosleep => |task: &Task, time, left| clock_nanosleep(task, CLOCK_MONOTONIC as i32, 0, time, left),
];

/// A clock. None is ever set or slewed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clock {
    Monotonic,
    Realtime,
    /// How long a process has run.
    Process(Pid),
    /// How long a thread has run.
    Thread(Pid),
}

impl Clock {
    /// The clock that `id` means to `task`.
    pub fn new(task: &Task, id: i32) -> Result<Self, Errno> {
        // A negative id is `!pid << 3`, with this bit for a thread, and a kind below it of which the last is no clock.
        const THREAD: i32 = 4;
        const KIND: i32 = 3;
        let owner = |own: Pid| Some(Pid(!(id >> 3) as u32)).filter(|&pid| pid != Pid(0)).unwrap_or(own);
        match u32::try_from(id) {
            Ok(CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_TAI) => Ok(Clock::Realtime),
            Ok(CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME) => Ok(Clock::Monotonic),
            Ok(CLOCK_PROCESS_CPUTIME_ID) => Ok(Clock::Process(task.process.pid())),
            Ok(CLOCK_THREAD_CPUTIME_ID) => Ok(Clock::Thread(task.tid())),
            Err(_) if id & KIND != KIND && id & THREAD != 0 => Ok(Clock::Thread(owner(task.tid()))),
            Err(_) if id & KIND != KIND => Ok(Clock::Process(owner(task.process.pid()))),
            _ => Err(Errno::INVAL),
        }
    }

    /// What it reads, in nanoseconds. `EINVAL` if its process or thread is gone.
    pub fn read(self, job: &Job) -> Result<u64, Errno> {
        let platform = job.platform();
        match self {
            Clock::Monotonic => Some(platform.now().0),
            Clock::Realtime => Some(platform.unix_origin().saturating_add(platform.now().0)),
            Clock::Process(pid) => job.process(pid).map(|process| process.cpu_time()),
            Clock::Thread(tid) => {
                job.process(tid).and_then(|process| Some(process.state.lock().member(tid)?.cpu_time()))
            }
        }
        .ok_or(Errno::INVAL)
    }

    pub fn counts_cpu_time(self) -> bool {
        matches!(self, Clock::Process(_) | Clock::Thread(_))
    }

    /// When it reads `time`, if it does not count CPU time.
    pub fn instant_of(self, platform: &dyn Platform, time: u64) -> Instant {
        Instant(if self == Clock::Realtime { time.saturating_sub(platform.unix_origin()) } else { time })
    }
}

/// `clock_gettime(2)`.
fn clock_gettime(task: &Task, clock: i32, time: UserPtr<Timespec>) -> Result<(), Errno> {
    time.write(task, &Timespec::from_nanoseconds(Clock::new(task, clock)?.read(&task.job)?))
}

/// `clock_getres(2)`.
fn clock_getres(task: &Task, clock: i32, resolution: UserPtr<Timespec>) -> Result<(), Errno> {
    Clock::new(task, clock)?.read(&task.job)?;
    resolution.write_optional(task, &Timespec::from_nanoseconds(1))
}

/// `gettimeofday(2)`.
fn gettimeofday(task: &Task, time: UserPtr<Timeval>, zone: UserPtr<[i32; 2]>) -> Result<(), Errno> {
    time.write_optional(task, &Timeval::from_nanoseconds(task.unix_time()))?;
    zone.write_optional(task, &[0; 2])
}

/// `time(2)`.
fn time(task: &Task, copy: UserPtr<u64>) -> Result<u64, Errno> {
    let seconds = task.unix_time() / SECOND;
    copy.write_optional(task, &seconds).map(|()| seconds)
}

/// `clock_nanosleep(2)`, on clocks that do not count CPU time.
fn clock_nanosleep(
    task: &Task,
    clock: i32,
    flags: u32,
    time: UserPtr<Timespec>,
    left: UserPtr<Timespec>,
) -> Result<(), Errno> {
    let clock = Clock::new(task, clock)?;
    if clock.counts_cpu_time() {
        return Err(Errno::OPNOTSUPP);
    }
    let (time, absolute) = (time.read(task)?.nanoseconds()?, flags & TIMER_ABSTIME != 0);
    let deadline = if absolute { clock.instant_of(task.platform(), time) } else { task.deadline_in(time) };
    if task.wait_on(&[], Patience::Interruptible, Some(deadline), || None::<()>) != Err(WaitError::Interrupted) {
        return Ok(());
    }
    if !absolute {
        left.write_optional(task, &Timespec::from_nanoseconds(task.time_until(deadline)))?;
    }
    Err(Errno::RESTART_UNLESS_HANDLED)
}
