//! Timers that send signals. A process has a kernel thread to watch them, but only while one is armed.

use super::clocks::Clock;
use super::{SECOND, Time};
use crate::platform::{self, Instant};
use crate::process::{Pid, Process};
use crate::signal::{Info, Signal};
use crate::syscall::Call;
use crate::user::UserPtr;
use crate::{Job, Task, errno::Errno};
use alloc::{boxed::Box, collections::BTreeMap, sync::Arc, vec::Vec};
use linux_raw_sys::general::*;
use zerocopy::{FromBytes, IntoBytes};

pub const CALLS: &[Call] = crate::calls![
    alarm => alarm,
    getitimer => |task: &Task, which, setting| get::<1000>(task, Id::Interval(which), setting),
    setitimer[keeps] => |task: &Task, which, new, old| set::<1000>(task, Id::Interval(which), 0, new, old),
    timer_create[keeps] => timer_create,
    timer_gettime => |task: &Task, id, setting| get::<1>(task, Id::Posix(id), setting),
    timer_settime => |task: &Task, id, flags, new, old| set::<1>(task, Id::Posix(id), flags, new, old),
    timer_getoverrun => |task: &Task, id| timer(task, Id::Posix(id)).map(|timer| timer.overruns),
    timer_delete => timer_delete,
];

/// The most POSIX timers that a process may have.
const MAX_TIMERS: u32 = 256;

/// The shortest time between looks at a timer that repeats or counts CPU time, so that it cannot take a whole core.
const MIN_PAUSE: u64 = SECOND / 10_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Id {
    Interval(u32),
    Posix(u32),
}

#[derive(Clone, Copy)]
struct Timer {
    clock: Clock,
    /// What its clock will read when it next expires.
    expiry: Option<u64>,
    interval: u64,
    signal: Option<Signal>,
    thread: Option<Pid>,
    value: u64,
    overruns: u32,
}

/// A process's timers.
#[derive(Default)]
pub(crate) struct Timers {
    table: BTreeMap<Id, Timer>,
    watcher: Option<Arc<dyn platform::Thread>>,
}

impl Timers {
    /// Removes them all.
    pub fn clear(&mut self) {
        self.table.clear();
        self.watcher.iter().for_each(|watcher| watcher.unpark());
    }

    /// Removes those that `execve` does not keep.
    pub fn exec(&mut self) {
        self.table.retain(|id, _| matches!(id, Id::Interval(_)));
    }
}

impl Timer {
    fn new(clock: Clock, signal: Option<Signal>) -> Self {
        Self { clock, expiry: None, interval: 0, signal, thread: None, value: 0, overruns: 0 }
    }

    /// Its interval and the time that it has left, which for an armed timer is never shown as zero.
    fn setting<const UNIT: u64>(&self, now: u64) -> [Time<UNIT>; 2] {
        [self.interval, self.expiry.map_or(0, |expiry| expiry.saturating_sub(now).max(UNIT))]
            .map(Time::from_nanoseconds)
    }

    /// Moves it on to `now`. Returns how often it has expired.
    fn advance(&mut self, now: u64) -> u64 {
        let Some(expiry) = self.expiry.filter(|&expiry| expiry <= now) else { return 0 };
        let count = (now - expiry).checked_div(self.interval).unwrap_or(0) + 1;
        self.expiry = (self.interval != 0).then(|| expiry.saturating_add(count.saturating_mul(self.interval)));
        count
    }
}

/// A copy of the caller's timer `id`.
fn timer(task: &Task, id: Id) -> Result<Timer, Errno> {
    let cpu_time = Clock::Process(task.process.pid());
    match (task.process.state.lock().timers.table.get(&id), id) {
        (Some(&timer), _) => Ok(timer),
        (None, Id::Interval(ITIMER_REAL)) => Ok(Timer::new(Clock::Monotonic, Some(Signal::ALRM))),
        (None, Id::Interval(ITIMER_VIRTUAL)) => Ok(Timer::new(cpu_time, Some(Signal::VTALRM))),
        (None, Id::Interval(ITIMER_PROF)) => Ok(Timer::new(cpu_time, Some(Signal::PROF))),
        _ => Err(Errno::INVAL),
    }
}

/// Arms the timer `id`, or disarms it if `first` is zero. Returns its old setting.
fn arm<const UNIT: u64>(
    task: &Task,
    id: Id,
    first: u64,
    interval: u64,
    absolute: bool,
) -> Result<[Time<UNIT>; 2], Errno> {
    let old = timer(task, id)?;
    let now = old.clock.read(&task.job)?;
    let expiry = (first != 0).then(|| if absolute { first } else { now.saturating_add(first) });
    let timers = &mut task.process.state.lock().timers;
    match &timers.watcher {
        Some(watcher) => watcher.unpark(),
        None if expiry.is_some() => {
            let (job, process) = (task.job.clone(), task.process.clone());
            let watcher = task.platform().spawn(task.core.get(), Box::new(move |_| watch(&job, &process)));
            timers.watcher = Some(watcher.map_err(|_| Errno::AGAIN)?);
        }
        None => {}
    }
    timers.table.insert(id, Timer { expiry, interval, overruns: 0, ..old });
    Ok(old.setting(now))
}

/// Sends the signals of the timers of `process` as they expire, until none is armed.
fn watch(job: &Job, process: &Process) {
    loop {
        let armed: Vec<_> = {
            let timers = &mut process.state.lock().timers;
            if timers.table.values().all(|timer| timer.expiry.is_none()) {
                timers.watcher = None;
                return;
            }
            timers
                .table
                .iter()
                .filter(|(_, timer)| timer.expiry.is_some())
                .map(|(&id, timer)| (id, timer.clock))
                .collect()
        };
        if let Some(pause) = armed.into_iter().filter_map(|(id, clock)| check(job, process, id, clock)).min() {
            job.platform().park(Some(Instant(job.platform().now().0.saturating_add(pause))));
        }
    }
}

/// Sends the signal of timer `id` if it has expired. Returns how long it may be left, if it is still armed.
fn check(job: &Job, process: &Process, id: Id, clock: Clock) -> Option<u64> {
    let now = clock.read(job);
    let mut state = process.state.lock();
    let kept = state.timers.table.get_mut(&id)?;
    let Ok(now) = now else { return kept.expiry.take().and(None) };
    let (count, timer) = (kept.advance(now).min(i32::MAX as u64) as u32, *kept);
    if let Some(signal) = timer.signal.filter(|_| count > 0) {
        let info = match id {
            Id::Interval(_) => Some(Info::from_kernel(signal)),
            Id::Posix(number) => {
                let queued = match timer.thread {
                    Some(tid) => state.member(tid).and_then(|member| member.pending.overrun(number, count)),
                    None => state.pending.overrun(number, count),
                };
                state.timers.table.get_mut(&id)?.overruns = queued.unwrap_or(count - 1);
                queued.is_none().then(|| Info::from_timer(signal, number, count - 1).with_value(timer.value))
            }
        };
        drop(state);
        // Its thread may be gone or the queue full, and then the signal is lost.
        let _ = info.map(|info| job.send(process, timer.thread, info));
    }
    let left = timer.expiry?.saturating_sub(now);
    Some(match clock {
        Clock::Process(_) => (left / u64::from(process.rank().cores().count)).max(MIN_PAUSE),
        _ if clock.counts_cpu_time() || count > 0 => left.max(MIN_PAUSE),
        _ => left,
    })
}

/// `alarm(2)`.
fn alarm(task: &Task, seconds: u32) -> Result<u64, Errno> {
    let [_, left] = arm::<1>(task, Id::Interval(ITIMER_REAL), u64::from(seconds) * SECOND, 0, false)?;
    let left = left.nanoseconds()?;
    Ok((left.saturating_add(SECOND / 2) / SECOND).max((left > 0).into()))
}

/// `getitimer(2)` and `timer_gettime(2)`.
fn get<const UNIT: u64>(task: &Task, id: Id, setting: UserPtr<[Time<UNIT>; 2]>) -> Result<(), Errno> {
    let timer = timer(task, id)?;
    setting.write(task, &timer.setting(timer.clock.read(&task.job)?))
}

/// `setitimer(2)` and `timer_settime(2)`.
fn set<const UNIT: u64>(
    task: &Task,
    id: Id,
    flags: u32,
    new: UserPtr<[Time<UNIT>; 2]>,
    old: UserPtr<[Time<UNIT>; 2]>,
) -> Result<(), Errno> {
    let [interval, first] = new.read(task)?;
    old.write_optional(task, &arm(task, id, first.nanoseconds()?, interval.nanoseconds()?, flags & TIMER_ABSTIME != 0)?)
}

/// The start of `struct sigevent`.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Event {
    value: u64,
    signal: u32,
    how: u32,
    tid: u32,
    padding: u32,
}

/// `timer_create(2)`.
fn timer_create(task: &Task, clock: i32, event: UserPtr<Event>, created: UserPtr<u32>) -> Result<(), Errno> {
    let (clock, event) = (Clock::new(task, clock)?, event.read_optional(task)?);
    clock.read(&task.job)?;
    let mut state = task.process.state.lock();
    let id = (0..MAX_TIMERS).find(|&id| !state.timers.table.contains_key(&Id::Posix(id))).ok_or(Errno::AGAIN)?;
    let event = event.unwrap_or(Event { value: id.into(), signal: SIGALRM, how: SIGEV_SIGNAL, tid: 0, padding: 0 });
    let (signal, thread) = match event.how {
        SIGEV_NONE => (None, None),
        SIGEV_SIGNAL => (Some(Signal::new(event.signal)?), None),
        SIGEV_THREAD_ID if state.member(Pid(event.tid)).is_some() => {
            (Some(Signal::new(event.signal)?), Some(Pid(event.tid)))
        }
        _ => return Err(Errno::INVAL),
    };
    created.write(task, &id)?;
    state.timers.table.insert(Id::Posix(id), Timer { thread, value: event.value, ..Timer::new(clock, signal) });
    Ok(())
}

/// `timer_delete(2)`.
fn timer_delete(task: &Task, id: u32) -> Result<(), Errno> {
    task.process.state.lock().timers.table.remove(&Id::Posix(id)).map(drop).ok_or(Errno::INVAL)
}
