//! A rank's engine and its two ways out, under one lock.
//!
//! The engine's and the link's own locks spin, which would waste a time slice whenever a helper has preempted their
//! holder. Under this one, which sleeps, they are never contended.

use super::guarded;
use super::helpers::Helpers;
use super::memory::Memory;
use super::neighbours::Neighbours;
use super::network::{Mover, Network};
use super::node_file::{Claim, NodeFile, Refusal};
use super::office::Office;
use crate::lock;
use engine::{Command, Error, Flavor, Pid};
use qk_abi::portals::{Identity, Watch};
use rustix::process::{self, PTracer};
use rustix::rand::{GetRandomFlags, getrandom};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};
use wire::Rank;
use wire::ending::Traffic;
use wire::hosted::{Progress, Seat};

/// How long a thread that waits polls in vain before it begins to yield, and before it sleeps.
const YIELD_AFTER: Duration = Duration::from_micros(50);
const SLEEP_AFTER: Duration = Duration::from_micros(500);

/// On a crowded host. A program that polls between pieces of work should not pay for a yield each time.
const POLLS_A_YIELD: u32 = 16;

/// How long a process that is leaving waits for peers that do not answer, and how often it looks.
const LINGER: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_micros(200);

/// How long an interface is still served once it is told to close. Ranks leave a barrier up to a time slice apart, and
/// a program that ends with no other barrier would lose the last requests of those that are behind.
const STRAGGLERS: Duration = Duration::from_millis(20);

/// What the lock guards.
pub struct State {
    office: Office,
    neighbours: Neighbours,
    network: Option<Network>,
    interfaces: usize,
    sleepers: usize,
    /// The memory's `wakings` when the sleepers were last told.
    announced: u32,
    /// What the seat has been told of the engine's counts.
    reported: Traffic,
}

impl State {
    /// Takes in some of what has come, and returns whether there was any.
    fn receive(&mut self, mover: Mover) -> bool {
        self.neighbours.receive(&self.office)
            | self.network.as_mut().is_some_and(|net| net.receive(&self.office, mover))
    }

    /// Sends what can go, and returns whether anything did. A message that is done may trigger more.
    fn send(&mut self, mover: Mover) -> bool {
        let mut moved = false;
        while self.neighbours.send(&self.office)
            | self.network.as_mut().is_some_and(|net| net.send(&self.office, mover))
        {
            moved = true;
        }
        self.network.iter_mut().for_each(|network| network.flush(&self.office, mover));
        moved
    }

    /// When there will next be something to do, if nothing arrives.
    pub fn deadline(&self) -> Option<Instant> {
        self.neighbours.deadline().into_iter().chain(self.network.as_ref().and_then(Network::deadline)).min()
    }
}

pub struct Station {
    pub state: Mutex<State>,
    pub helpers: Helpers,
    changed: Condvar,
    memory: Arc<Memory>,
    file: NodeFile,
    identity: Identity,
    crowded: bool,
    /// False if a poller has a processor of its own.
    callers_poll: bool,
    empty_polls: AtomicU32,
}

impl Station {
    /// Starts to serve as the rank, for the rest of the process's life.
    pub fn start(Claim { file, setup, lock: claim }: Claim) -> Result<&'static Self, Refusal> {
        let here = setup.map.node(setup.nid).ok_or("the node has no part in the job")?;
        let (rank, size) = (Rank(here.first.0 + file.local), setup.map.size());
        let mut random = [0; size_of::<u64>()];
        getrandom(&mut random, GetRandomFlags::empty())?;
        let random = u64::from_ne_bytes(random);
        let network = (here.count < size).then(|| Network::open(&setup, rank, file.local, random)).transpose()?;
        let helpers = Helpers::new(file, network.as_ref().map(Network::socket))?;
        if here.count > 1 {
            // Where Yama is on, only a process's ancestors may read its memory without this.
            _ = process::Pid::from_raw(setup.pct).map(|pct| process::set_ptracer(PTracer::ProcessID(pct)));
        }
        guarded::install();
        let state = State {
            office: Office::new(&setup, here, rank),
            neighbours: Neighbours::join(file, here.first, random),
            network,
            interfaces: 0,
            sleepers: 0,
            announced: 0,
            reported: Traffic::default(),
        };
        let station = Box::leak(Box::new(Self {
            state: Mutex::new(state),
            helpers,
            changed: Condvar::new(),
            memory: Arc::default(),
            file,
            identity: Identity { nid: here.nid.0, pid: file.local, rank: rank.0, size, uid: setup.uid },
            crowded: setup.crowded,
            callers_poll: !matches!(setup.progress, Progress::Poller(Some(_))),
            empty_polls: AtomicU32::new(0),
        }));
        std::mem::forget(claim);
        Helpers::start(station, setup.progress).map_err(|error| format!("cannot start a thread: {error}"))?;
        Ok(station)
    }

    fn pid(&self) -> Pid {
        Pid(self.identity.pid)
    }

    pub fn open(&self, flavor: Flavor) -> Result<Identity, Error> {
        let mut state = lock(&self.state);
        state.office.job.open(self.pid(), flavor, self.memory.clone())?;
        state.interfaces += 1;
        Ok(self.identity)
    }

    /// Closes an interface, once its operations have ended.
    pub fn close(&self, flavor: Flavor) {
        if self.identity.size > 1 {
            self.wait(&[], Some(STRAGGLERS));
        }
        let left = self.repeat(None, |state| {
            _ = unless_busy(state.office.job.close(self.pid(), flavor))?;
            state.interfaces -= 1;
            Some(state.interfaces)
        });
        if left == Some(0) {
            self.take_leave();
        }
    }

    /// Carries out `command`, waiting while it is busy.
    pub fn execute(&self, flavor: Flavor, command: &Command) -> Result<u64, Error> {
        self.repeat(None, |state| self.attempt(state, flavor, command)).expect("there is no deadline")
    }

    /// The same, but what it sends may wait for [`flush`](Self::flush).
    pub fn defer(&self, flavor: Flavor, command: &Command) -> Result<u64, Error> {
        let result = self.attempt(&mut lock(&self.state), flavor, command);
        result.unwrap_or_else(|| self.execute(flavor, command))
    }

    pub fn flush(&self) {
        self.settle(&mut lock(&self.state), Mover::Command);
    }

    fn attempt(&self, state: &mut State, flavor: Flavor, command: &Command) -> Option<Result<u64, Error>> {
        // An operation for a rank's new process must not be failed with those for its last.
        state.neighbours.notice_deaths(&state.office);
        unless_busy(state.office.job.execute(self.pid(), flavor, command))
    }

    /// Waits until something that is watched has changed, or `timeout` has passed.
    pub fn wait(&self, watches: &[Watch], timeout: Option<Duration>) {
        self.repeat(timeout.and_then(|timeout| Instant::now().checked_add(timeout)), |state| {
            let has_changed = |watch: &Watch| state.office.job.written(self.pid(), watch.queue) != Ok(watch.seen);
            watches.iter().any(has_changed).then_some(())
        });
    }

    /// Moves messages for a program that has polled in vain, and returns whether any did move.
    pub fn progress(&self) -> bool {
        let moved = self.poll();
        if self.crowded {
            let empty_polls = if moved { 0 } else { self.empty_polls.load(Relaxed) + 1 };
            self.empty_polls.store(empty_polls % POLLS_A_YIELD, Relaxed);
            if empty_polls == POLLS_A_YIELD {
                thread::yield_now();
            }
        }
        moved
    }

    fn poll(&self) -> bool {
        if !self.callers_poll {
            return false;
        }
        self.helpers.count_poll();
        let Ok(mut state) = self.state.try_lock() else {
            // Its holder may need this core to finish.
            thread::yield_now();
            return false;
        };
        self.turn(&mut state, if self.helpers.are_standing_by() { Mover::Poll } else { Mover::Other })
    }

    /// Receives and sends a little, and returns whether anything moved.
    pub fn turn(&self, state: &mut State, mover: Mover) -> bool {
        state.receive(mover) | self.settle(state, mover)
    }

    /// Ends every use of the engine: sends what it has left, and wakes whoever now has something to do.
    fn settle(&self, state: &mut State, mover: Mover) -> bool {
        let moved = state.send(mover);
        let wakings = self.memory.wakings();
        if std::mem::replace(&mut state.announced, wakings) != wakings && state.sleepers > 0 {
            self.changed.notify_all();
        }
        self.helpers.brief(|| state.deadline());
        moved
    }

    /// Repeats `attempt`, whenever the engine has woken the process, until it gives a result or `deadline` passes.
    #[inline]
    fn repeat<T>(&self, deadline: Option<Instant>, mut attempt: impl FnMut(&mut State) -> Option<T>) -> Option<T> {
        loop {
            let mut state = lock(&self.state);
            let (result, seen) = (attempt(&mut state), self.memory.wakings());
            self.settle(&mut state, Mover::Command);
            drop(state);
            if result.is_some() || !self.await_waking(seen, deadline) {
                return result;
            }
        }
    }

    /// Polls, and in the end sleeps, until the memory's `wakings` is not `seen`. Returns false at `deadline`.
    fn await_waking(&self, seen: u32, deadline: Option<Instant>) -> bool {
        let mut quiet_since = Instant::now();
        loop {
            let moved = self.poll();
            if self.memory.wakings() != seen {
                return true;
            }
            let now = Instant::now();
            if deadline.is_some_and(|deadline| deadline <= now) {
                return false;
            } else if moved {
                quiet_since = now;
            } else if now - quiet_since >= SLEEP_AFTER {
                self.sleep(seen, deadline.map_or(Duration::MAX, |deadline| deadline - now));
            } else if self.crowded || now - quiet_since >= YIELD_AFTER {
                thread::yield_now();
            }
        }
    }

    #[cold]
    fn sleep(&self, seen: u32, timeout: Duration) {
        let mut state = lock(&self.state);
        self.settle(&mut state, Mover::Other);
        self.helpers.summon();
        state.sleepers += 1;
        let woken = self.changed.wait_timeout_while(state, timeout, |_| self.memory.wakings() == seen);
        woken.unwrap_or_else(PoisonError::into_inner).0.sleepers -= 1;
    }

    /// Stays until the peers have all that they are owed, since the process may be about to end.
    pub fn take_leave(&self) {
        let deadline = Instant::now() + LINGER;
        let Some(mut state) = self.lock_before(Instant::now() + LINGER / 10) else { return };
        self.settle(&mut state, Mover::Other);
        let State { network, office, .. } = &mut *state;
        let mut farewell = network.as_mut().map(|network| network.bid_farewell(office));
        while Instant::now() < deadline {
            let moved = self.turn(&mut state, Mover::Other);
            let has_parted =
                state.network.as_mut().zip(farewell.as_mut()).is_none_or(|(net, sent)| net.has_parted(sent));
            if has_parted && state.neighbours.is_settled() {
                break;
            } else if !moved {
                drop(state);
                thread::sleep(GLANCE);
                state = lock(&self.state);
            }
        }
        self.report(&mut state);
    }

    /// Gives up in the end, since `exit` may have been called by a signal's handler that has interrupted the holder.
    fn lock_before(&self, deadline: Instant) -> Option<MutexGuard<'_, State>> {
        while Instant::now() < deadline {
            match self.state.try_lock() {
                Ok(state) => return Some(state),
                Err(_) => thread::sleep(GLANCE),
            }
        }
        None
    }

    /// Leaves the counts of traffic where the PCT finds them.
    fn report(&self, state: &mut State) {
        let mut total = state.reported;
        state.office.job.count_traffic(&mut total);
        if let Some(link) = state.network.as_ref().map(Network::take_traffic) {
            total.retransmitted += link.retransmitted;
            total.rejected += link.rejected;
        }
        let counts = Seat::counts(&mut total).into_iter().zip(Seat::counts(&mut state.reported));
        for ((total, reported), shared) in counts.zip(&self.file.seat(self.file.local).traffic) {
            shared.fetch_add(*total - std::mem::replace(reported, *total), Relaxed);
        }
    }
}

/// `None` for the one error that is worth waiting out.
fn unless_busy<T>(result: Result<T, Error>) -> Option<Result<T, Error>> {
    Some(result).filter(|result| !matches!(result, Err(Error::Busy)))
}
