//! The threads that move messages for a program that does not.
//!
//! A helper that is *on duty* sleeps until something arrives. But each arrival then costs a waking, so while the program
//! polls, the helpers *stand by*, and one of them only looks now and then whether it still does. There is one for the
//! ring and one for the socket, since no thread can sleep on both. In accelerated mode a single thread polls instead.

use super::network::Mover;
use super::node_file::NodeFile;
use super::station::Station;
use super::{guarded, ring};
use crate::lock;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::thread::{CpuSet, futex, sched_setaffinity};
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{io, ptr};
use wire::hosted::{Progress, Seat};

const STACK_BYTES: usize = 256 << 10;

/// How often a helper that stands by looks. An operation may wait twice this for a program that has just left. Each
/// look interrupts the program, so they get further apart: a part of the time for which it has been attentive.
const LOOKS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_millis(4);
const LOOK_PART: u32 = 16;

/// The polls between two looks that show a program to be attentive.
const ATTENTIVE: u64 = 8;

/// The shortest time slice that Linux grants.
const SLICE: Duration = Duration::from_micros(100);

/// How often a poller looks at the timers. Otherwise it takes the lock only when something has arrived.
const TIMERS: Duration = Duration::from_micros(50);

/// A poller without a processor of its own naps for this long, once nothing has moved for as long.
const NAP: Duration = Duration::from_micros(500);

/// Where messages come in.
enum Door {
    Ring(NodeFile),
    Socket { socket: BorrowedFd<'static>, knocker: OwnedFd },
}

impl Door {
    fn has_visitor(&self) -> bool {
        match self {
            Self::Ring(file) => ring::has_unread(*file, ring::end(*file)),
            Self::Socket { socket, .. } => {
                poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
            }
        }
    }

    /// Makes whatever happens from now on end the next [`sleep`](Self::sleep).
    fn listen(&self) {
        if let Self::Ring(file) = self {
            file.seat(file.local).bell.store(Seat::ASLEEP, SeqCst);
        }
    }

    fn sleep(&self, deadline: Option<Instant>) {
        let timeout = deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        match self {
            Self::Ring(file) => {
                _ = futex::wait(&file.seat(file.local).bell, futex::Flags::empty(), Seat::ASLEEP, timeout.as_ref());
            }
            Self::Socket { socket, knocker } => {
                let mut both = [PollFd::new(socket, PollFlags::IN), PollFd::new(knocker, PollFlags::IN)];
                if poll(&mut both, timeout.as_ref()).is_ok() && !both[1].revents().is_empty() {
                    _ = rustix::io::read(knocker, &mut [0; size_of::<u64>()]);
                }
            }
        }
    }

    fn knock(&self) {
        match self {
            Self::Ring(file) => file.ring_bell(file.local),
            Self::Socket { knocker, .. } => _ = rustix::io::write(knocker, &1u64.to_ne_bytes()),
        }
    }
}

/// What holds while the helpers are on duty.
#[derive(Default)]
struct Duty {
    /// The count of polls at which they should stand by.
    polls: u64,
    /// When the first will wake by itself.
    alarm: Option<Instant>,
}

/// One for each door. The first keeps the time, and calls the other to duty.
pub struct Helpers {
    doors: Vec<Door>,
    first: OnceLock<Thread>,
    /// Before any deadline.
    epoch: Instant,
    polls: AtomicU64,
    /// Ends the first one's standing by.
    summoned: AtomicBool,
    /// These two change only under the station's lock.
    on_duty: AtomicBool,
    duty: Mutex<Duty>,
}

impl Helpers {
    pub fn new(file: NodeFile, socket: Option<BorrowedFd<'static>>) -> io::Result<Self> {
        let knocker = || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let socket = socket.map(|socket| knocker().map(|knocker| Door::Socket { socket, knocker })).transpose()?;
        let doors = socket.into_iter().chain((file.ranks() > 1).then_some(Door::Ring(file))).collect();
        let (first, polls, summoned, on_duty, duty) = Default::default();
        Ok(Self { doors, first, epoch: Instant::now(), polls, summoned, on_duty, duty })
    }

    pub fn start(station: &'static Station, progress: Progress) -> io::Result<()> {
        let helpers = &station.helpers;
        if let Progress::Poller(processor) = progress {
            return spawn(move || helpers.keep_polling(station, processor)).map(drop);
        }
        let Some(door) = helpers.doors.first() else { return Ok(()) };
        let second = helpers.doors.get(1).map(|door| spawn(move || helpers.follow(station, door))).transpose()?;
        spawn(move || helpers.lead(station, door, second)).map(|thread| _ = helpers.first.set(thread))
    }

    /// Notes a poll by the program. It does not matter if another thread's is not counted.
    #[inline]
    pub fn count_poll(&self) {
        self.polls.store(self.polls.load(Relaxed) + 1, Relaxed);
    }

    /// Whether one will soon look by itself, without being told.
    #[inline]
    pub fn are_standing_by(&self) -> bool {
        !self.on_duty.load(Relaxed)
    }

    /// Wakes them if they should stand by, or would sleep through `deadline`. The caller has the station's lock.
    #[inline]
    pub fn brief(&self, deadline: impl FnOnce() -> Option<Instant>) {
        if self.are_standing_by() {
            return;
        }
        let mut duty = lock(&self.duty);
        if self.polls.load(Relaxed) >= duty.polls {
            self.on_duty.store(false, Relaxed);
            self.doors.iter().for_each(Door::knock);
        } else if let Some(deadline) = deadline().filter(|&at| duty.alarm.is_none_or(|alarm| at < alarm)) {
            duty.alarm = Some(deadline);
            self.doors[0].knock();
        }
    }

    /// Puts them on duty, because the caller, who has the station's lock, is about to sleep.
    pub fn summon(&self) {
        if let Some(first) = self.first.get().filter(|_| self.are_standing_by()) {
            self.summoned.store(true, SeqCst);
            first.unpark();
        }
    }

    fn lead(&self, station: &Station, door: &Door, second: Option<Thread>) {
        ask_for_short_slices();
        loop {
            let state = lock(&station.state);
            self.summoned.store(false, SeqCst);
            lock(&self.duty).polls = self.polls.load(Relaxed) + ATTENTIVE;
            self.on_duty.store(true, Relaxed);
            drop(state);
            second.iter().for_each(Thread::unpark);
            self.serve(station, door, true);
            let since = Instant::now();
            while self.sees_polls((since.elapsed() / LOOK_PART).clamp(*LOOKS.start(), *LOOKS.end())) {}
        }
    }

    fn follow(&self, station: &Station, door: &Door) {
        ask_for_short_slices();
        loop {
            thread::park();
            self.serve(station, door, false);
        }
    }

    /// Stands by for `time`, and returns whether the program has been attentive.
    fn sees_polls(&self, time: Duration) -> bool {
        let enough = self.polls.load(Relaxed) + ATTENTIVE;
        thread::park_timeout(time);
        !self.summoned.load(SeqCst) && self.polls.load(Relaxed) >= enough
    }

    /// Does duty at `door`, until it is time to stand by.
    fn serve(&self, station: &Station, door: &Door, keeps_time: bool) {
        loop {
            let mut state = lock(&station.state);
            if self.are_standing_by() {
                return;
            }
            door.listen();
            if keeps_time {
                // It is awake, so no deadline needs a knock.
                lock(&self.duty).alarm = Some(self.epoch);
            }
            if station.turn(&mut state, Mover::Other) {
                continue;
            }
            let alarm = state.deadline().filter(|_| keeps_time);
            if keeps_time {
                lock(&self.duty).alarm = alarm;
            }
            drop(state);
            door.sleep(alarm);
        }
    }

    fn keep_polling(&self, station: &Station, processor: Option<u32>) {
        if let Some(processor) = processor {
            let mut set = CpuSet::new();
            set.set(processor as usize);
            _ = sched_setaffinity(None, &set);
        }
        let (mut looked_at, mut moved_at) = (Instant::now(), Instant::now());
        loop {
            let now = Instant::now();
            if now - looked_at >= TIMERS || self.doors.iter().any(Door::has_visitor) {
                looked_at = now;
                while station.turn(&mut lock(&station.state), Mover::Other) {
                    moved_at = now;
                }
            }
            // The pollers of the node's other ranks share the processor.
            if processor.is_some() || now - moved_at < NAP { thread::yield_now() } else { thread::sleep(NAP) }
        }
    }
}

/// Has Linux, from 6.12 on, run this thread as soon as it wakes, rather than when the program's slice is over.
fn ask_for_short_slices() {
    let size = size_of::<libc::sched_attr>();
    let mut attributes = MaybeUninit::<libc::sched_attr>::zeroed();
    // SAFETY: Zeros are valid attributes, and both calls are told their size.
    unsafe {
        if libc::syscall(libc::SYS_sched_getattr, 0, attributes.as_mut_ptr(), size, 0) == 0 {
            let attributes = libc::sched_attr { sched_runtime: SLICE.as_nanos() as u64, ..attributes.assume_init() };
            libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
        }
    }
}

/// Starts a thread that takes no signal but those of its own faults.
fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let builder = thread::Builder::new().name("portals".into()).stack_size(STACK_BYTES);
    // SAFETY: Each set is filled before it is read.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        guarded::SIGNALS.into_iter().for_each(|signal| _ = libc::sigdelset(blocked.as_mut_ptr(), signal));
        libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), before.as_mut_ptr());
        let spawned = builder.spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        spawned.map(|handle| handle.thread().clone())
    }
}
