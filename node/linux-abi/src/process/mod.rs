//! Processes and their threads.
//!
//! Spin locks nest in this order: the job's [`Table`], one process's [`State`], its rank's `life`.

pub(crate) mod clone;
pub(crate) mod cores;
pub(crate) mod exit;
pub(crate) mod identity;
mod inspect;
pub(crate) mod limits;
mod start;
mod table;
mod thread;

pub use cores::CoreSet;
pub use inspect::ThreadInfo;
#[cfg(test)]
pub(crate) use start::Unborn;
pub(crate) use start::start_rank;
pub(crate) use table::Table;
pub(crate) use thread::{Attention, Member, Name, Thread};

use crate::files::Files;
use crate::memory::Memory;
use crate::platform::Instant;
use crate::postmortem::{Fault, Scene};
use crate::signal::{Actions, Pending, Signal};
use crate::time::timers::Timers;
use crate::{Rank, wait::WaitQueue};
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use wire::ending::Ending;

/// The id of a process or thread. No two on the node have the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pid(pub u32);

impl Pid {
    /// Stands for the PCT, as the parent of each rank's first process and of orphans.
    pub const LAUNCHER: Pid = Pid(1);
}

/// A [`Pid`] that is read without a lock.
struct SharedPid(AtomicU32);

impl SharedPid {
    fn new(pid: Pid) -> Self {
        Self(AtomicU32::new(pid.0))
    }

    fn get(&self) -> Pid {
        Pid(self.0.load(Relaxed))
    }

    fn set(&self, pid: Pid) {
        self.0.store(pid.0, Relaxed);
    }
}

/// A process of a rank. It stays in the job's table until it is reaped.
pub struct Process {
    pid: Pid,
    rank: Arc<Rank>,
    first: bool,
    started: Instant,
    /// It changes only under the table's lock.
    parent: SharedPid,
    group: SharedPid,
    session: SharedPid,
    files: Files,
    pub(crate) state: spin::Mutex<State>,
    /// Notified when it loses a thread, runs a new program, continues or ends, and when a child has news.
    pub(crate) changed: WaitQueue,
}

/// What a process's lock guards.
#[derive(Default)]
pub(crate) struct State {
    /// Its threads, oldest first.
    pub members: Vec<Member>,
    /// `None` once it has ended.
    pub memory: Option<Arc<Memory>>,
    /// Whether a parent that called `vfork` is waiting to have its memory back.
    pub borrows_memory: bool,
    pub executable: Vec<u8>,
    pub limits: limits::Limits,
    /// It is only remembered: the threads of a core take equal turns.
    pub nice: u8,

    pub actions: Actions,
    /// Signals for any of its threads.
    pub pending: Pending,
    /// Counts the signals that have been queued for it or its threads, each of which notifies `signalled`.
    pub signals: u32,
    pub signalled: Arc<WaitQueue>,
    /// What it gets when its parent ends.
    pub orphan_signal: Option<Signal>,
    pub stopped: bool,
    /// Its last fault. A handler may well print something and raise the signal again, as the MPIs' do.
    pub fault: Option<Fault>,
    pub scene: Scene,
    pub timers: Timers,

    /// How it will end, once that is decided.
    pub ending: Option<Ending>,
    /// What its parent gets then.
    pub exit_signal: Option<Signal>,
    /// What `wait` has yet to report.
    pub news: Option<exit::News>,
    /// Of its threads that have ended.
    pub ended_cpu_time: u64,
    /// Of the children that it has reaped, and theirs.
    pub children_cpu_time: u64,
}

impl Process {
    /// Its id.
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Its parent's id.
    pub fn parent(&self) -> Pid {
        self.parent.get()
    }

    /// Its process group.
    pub fn group(&self) -> Pid {
        self.group.get()
    }

    /// Its session.
    pub fn session(&self) -> Pid {
        self.session.get()
    }

    /// Its rank.
    pub fn rank(&self) -> &Arc<Rank> {
        &self.rank
    }

    /// Its descriptors.
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// Whether its rank started with it, and ends with it.
    pub fn is_first(&self) -> bool {
        self.first
    }

    /// When it was made.
    pub fn started(&self) -> Instant {
        self.started
    }

    /// Nanoseconds that its threads have run.
    pub fn cpu_time(&self) -> u64 {
        self.state.lock().cpu_time()
    }

    pub(crate) fn memory(&self) -> Option<Arc<Memory>> {
        self.state.lock().memory.clone()
    }
}

impl State {
    /// The thread `tid`.
    pub fn member(&mut self, tid: Pid) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.thread.tid() == tid)
    }

    /// The calling thread, which is a member until it stops being a `Task`.
    pub fn own(&mut self, task: &crate::Task) -> &mut Member {
        self.member(task.tid()).expect("a running thread is in its process")
    }

    pub fn cpu_time(&self) -> u64 {
        self.ended_cpu_time + self.members.iter().map(Member::cpu_time).sum::<u64>()
    }

    /// Ends every thread. The first reason given is the one that counts.
    pub fn end(&mut self, ending: Ending) {
        self.ending.get_or_insert(ending);
        self.members.iter().for_each(|member| member.alert(Attention::END));
    }

    /// Ends every thread because of `signal`.
    pub fn end_by(&mut self, signal: Signal) {
        self.end(Ending::Signaled { signal: signal.number() });
    }
}
