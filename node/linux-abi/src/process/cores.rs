//! Which core a thread runs on. Threads are spread over their rank's cores when they start and when they wake; one
//! that keeps running is never moved unless its affinity says so.

use super::{Attention, Member, Pid, Process};
use crate::platform::{Cpu, Instant};
use crate::syscall::Call;
use crate::user::{UserPtr, UserSlice};
use crate::{Task, errno::Errno};
use alloc::{boxed::Box, sync::Arc};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use linux_raw_sys::general::{
    PRIO_PGRP, PRIO_PROCESS, PRIO_USER, SCHED_BATCH, SCHED_FIFO, SCHED_IDLE, SCHED_NORMAL, SCHED_RR,
};
use wire::{Core, Cores};

pub const CALLS: &[Call] = crate::calls![
    getcpu => getcpu,
    sched_yield => sched_yield,
    sched_getaffinity => sched_getaffinity,
    sched_setaffinity => sched_setaffinity,
    sched_getscheduler => sched_getscheduler,
    sched_setscheduler => sched_setscheduler,
    sched_getparam => sched_getparam,
    sched_setparam => sched_setparam,
    sched_get_priority_min => priority_bound::<1>,
    sched_get_priority_max => priority_bound::<99>,
    getpriority => getpriority,
    setpriority => setpriority,
];

/// Some cores, as in the C library's `cpu_set_t`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CoreSet([u8; 128]);

impl CoreSet {
    /// The set of `cores`.
    pub fn of(cores: Cores) -> Self {
        Self::collect(cores.iter())
    }

    fn collect(cores: impl Iterator<Item = Core>) -> Self {
        let mut set = Self([0; 128]);
        for Core(core) in cores {
            if let Some(byte) = set.0.get_mut(core as usize / 8) {
                *byte |= 1 << (core % 8);
            }
        }
        set
    }

    /// Whether `core` is in it.
    pub fn contains(&self, Core(core): Core) -> bool {
        self.0.get(core as usize / 8).is_some_and(|byte| byte & 1 << (core % 8) != 0)
    }
}

/// How many threads that are not waiting each of a rank's cores has.
pub(crate) struct Load {
    cores: Cores,
    running: Box<[AtomicU32]>,
    /// Where the search for a new thread's core starts, so that threads that wait at once are spread too.
    turn: AtomicU32,
}

impl Load {
    pub fn new(cores: Cores) -> Self {
        Self { cores, running: cores.iter().map(|_| AtomicU32::new(0)).collect(), turn: AtomicU32::new(1) }
    }

    fn of(&self, core: Core) -> &AtomicU32 {
        &self.running[(core.0 - self.cores.first.0) as usize]
    }

    /// Counts a thread on `core`, and says whether it has company.
    pub fn add(&self, core: Core) -> bool {
        self.of(core).fetch_add(1, Relaxed) > 0
    }

    pub fn remove(&self, core: Core) {
        self.of(core).fetch_sub(1, Relaxed);
    }

    /// The least busy of `allowed`: of several, the first from the rank's core number `from`.
    fn lightest(&self, allowed: &CoreSet, from: u32) -> Core {
        let in_turn = self.cores.iter().cycle().skip((from % self.cores.count) as usize).take(self.running.len());
        let candidates = in_turn.filter(|&core| allowed.contains(core));
        candidates.min_by_key(|&core| self.of(core).load(Relaxed)).unwrap_or(self.cores.first)
    }
}

impl Task {
    /// Waits as `Platform::park` does, and meanwhile does not count as using its core.
    pub(crate) fn park(&self, deadline: Option<Instant>) {
        let load = &self.rank().load;
        load.remove(self.core.get());
        self.platform().park(deadline);
        if load.add(self.core.get()) && load.cores.count > 1 {
            self.thread.set_attention(Attention::MOVE, true);
        }
    }

    /// Moves to the least busy core that it may use, if that is not the one that it is on.
    pub(crate) fn settle(&self, cpu: &mut dyn Cpu) {
        self.thread.set_attention(Attention::MOVE, false);
        let (load, old) = (&self.rank().load, self.core.get());
        load.remove(old);
        let new = load.lightest(&self.process.state.lock().own(self).affinity, old.0 - load.cores.first.0);
        load.add(new);
        if new != old {
            self.core.set(new);
            cpu.move_to(new);
        }
    }

    pub(super) fn core_for_child(&self) -> Core {
        let load = &self.rank().load;
        load.lightest(&self.process.state.lock().own(self).affinity, load.turn.fetch_add(1, Relaxed))
    }

    /// Runs `use_it` on the thread `tid`, which is the caller if it is 0, and on its rank's cores.
    fn with_thread<T>(&self, tid: u32, use_it: impl FnOnce(&mut Member, Cores) -> T) -> Result<T, Errno> {
        let tid = if tid == 0 { self.tid() } else { Pid(tid) };
        let process = self.job.process(tid).ok_or(Errno::SRCH)?;
        let mut state = process.state.lock();
        state.member(tid).map(|member| use_it(member, process.rank.cores())).ok_or(Errno::SRCH)
    }
}

/// `getcpu(2)`.
fn getcpu(task: &Task, core: UserPtr<u32>, numa_node: UserPtr<u32>) -> Result<(), Errno> {
    core.write_optional(task, &task.core.get().0)?;
    numa_node.write_optional(task, &task.platform().node().topology.place(task.core.get()).domain.into())
}

/// `sched_yield(2)`.
fn sched_yield(task: &Task) {
    let load = &task.rank().load;
    if load.cores.count > 1 && load.of(task.core.get()).load(Relaxed) > 1 {
        task.thread.set_attention(Attention::MOVE, true);
    }
    task.platform().yield_now();
}

/// `sched_getaffinity(2)`. Unlike the libc function, it returns the size of the mask.
fn sched_getaffinity(task: &Task, tid: u32, len: u32, mask: u64) -> Result<usize, Errno> {
    let size = (task.platform().node().cores.div_ceil(64) as usize * 8).min(size_of::<CoreSet>());
    if (len as usize) < size || !len.is_multiple_of(8) {
        return Err(Errno::INVAL);
    }
    let affinity = task.with_thread(tid, |member, _| member.affinity)?;
    UserSlice::new(mask, size).write(task, &affinity.0[..size])?;
    Ok(size)
}

/// `sched_setaffinity(2)`. As in a Linux cpuset, cores that are not the rank's are left out.
fn sched_setaffinity(task: &Task, tid: u32, len: u32, mask: u64) -> Result<(), Errno> {
    let mut asked = CoreSet([0; 128]);
    let len = (len as usize).min(asked.0.len());
    UserSlice::new(mask, len).read(task, &mut asked.0[..len])?;
    task.with_thread(tid, |member, cores| {
        let mut allowed = cores.iter().filter(|&core| asked.contains(core)).peekable();
        allowed.peek().ok_or(Errno::INVAL)?;
        member.affinity = CoreSet::collect(allowed);
        member.alert(Attention::MOVE);
        Ok(())
    })?
}

/// `sched_getscheduler(2)`. All threads have the ordinary policy.
fn sched_getscheduler(task: &Task, tid: u32) -> Result<u32, Errno> {
    task.with_thread(tid, |_, _| SCHED_NORMAL)
}

/// `sched_setscheduler(2)`.
fn sched_setscheduler(task: &Task, tid: u32, policy: u32, priority: UserPtr<u32>) -> Result<(), Errno> {
    sched_getscheduler(task, tid)?;
    match (policy, priority.read(task)?) {
        (SCHED_NORMAL, 0) => Ok(()),
        (SCHED_FIFO | SCHED_RR, 1..=99) | (SCHED_BATCH | SCHED_IDLE, 0) => Err(Errno::PERM),
        _ => Err(Errno::INVAL),
    }
}

/// `sched_getparam(2)`.
fn sched_getparam(task: &Task, tid: u32, priority: UserPtr<u32>) -> Result<(), Errno> {
    sched_getscheduler(task, tid)?;
    priority.write(task, &0)
}

/// `sched_setparam(2)`.
fn sched_setparam(task: &Task, tid: u32, priority: UserPtr<u32>) -> Result<(), Errno> {
    sched_setscheduler(task, tid, SCHED_NORMAL, priority)
}

/// `sched_get_priority_min(2)` and `sched_get_priority_max(2)`.
fn priority_bound<const REAL_TIME: u32>(_: &Task, policy: u32) -> Result<u32, Errno> {
    match policy {
        SCHED_FIFO | SCHED_RR => Ok(REAL_TIME),
        SCHED_NORMAL | SCHED_BATCH | SCHED_IDLE => Ok(0),
        _ => Err(Errno::INVAL),
    }
}

/// The process whose nice value is meant. A group or a user stands for the caller.
fn prioritised(task: &Task, kind: u32, id: u32) -> Result<Arc<Process>, Errno> {
    match kind {
        PRIO_PROCESS => task.find(id),
        PRIO_PGRP | PRIO_USER if id == 0 => task.find(0),
        _ => Err(Errno::INVAL),
    }
}

/// `getpriority(2)`, which returns 20 minus the nice value.
fn getpriority(task: &Task, kind: u32, id: u32) -> Result<u32, Errno> {
    Ok(20 - u32::from(prioritised(task, kind, id)?.state.lock().nice))
}

/// `setpriority(2)`. As for any user without privileges, the value can only rise.
fn setpriority(task: &Task, kind: u32, id: u32, nice: i32) -> Result<(), Errno> {
    let process = prioritised(task, kind, id)?;
    let mut state = process.state.lock();
    state.nice = u8::try_from(nice.min(19)).ok().filter(|&nice| nice >= state.nice).ok_or(Errno::ACCESS)?;
    Ok(())
}
