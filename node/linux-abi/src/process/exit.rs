//! How threads, processes and ranks end, and how parents hear of it.

use super::limits::ResourceUsage;
use super::{Attention, Pid, Process, Table, Thread};
use crate::platform::Cpu;
use crate::signal::{Info, RawInfo, Signal};
use crate::syscall::Call;
use crate::user::UserPtr;
use crate::{Job, Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use linux_raw_sys::general::*;
use wire::ending::Ending;

pub const CALLS: &[Call] = crate::calls![
    exit => exit,
    exit_group => exit_group,
    wait4 => wait4,
    waitid => waitid,
];

/// Options that choose between kinds of children that are not told apart here.
const KINDS: u32 = __WALL | __WCLONE | __WNOTHREAD;

/// What has happened to a child.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum News {
    Exited(u8),
    Killed(u8),
    Stopped(Signal),
    Continued,
}

impl News {
    /// The option of `waitid` that asks for it.
    fn option(self) -> u32 {
        match self {
            News::Exited(_) | News::Killed(_) => WEXITED,
            News::Stopped(_) => WSTOPPED,
            News::Continued => WCONTINUED,
        }
    }

    /// As `wait4` encodes it.
    fn status(self) -> u32 {
        match self {
            News::Exited(status) => u32::from(status) << 8,
            News::Killed(signal) => signal.into(),
            News::Stopped(signal) => u32::from(signal.number()) << 8 | 0x7f,
            News::Continued => 0xffff,
        }
    }

    fn info(self, signal: Signal, child: Pid, job: &Job) -> Info {
        let (code, status) = match self {
            News::Exited(status) => (CLD_EXITED, status),
            News::Killed(signal) => (CLD_KILLED, signal),
            News::Stopped(signal) => (CLD_STOPPED, signal.number()),
            News::Continued => (CLD_CONTINUED, Signal::CONT.number()),
        };
        Info::from_process(signal, child, job.description().user.uid).with_code(code as i32).with_value(status.into())
    }
}

/// `exit(2)`, which ends one thread.
fn exit(task: &Task, status: u32) {
    task.local.status.set(status as u8);
    task.thread.set_attention(Attention::END, true);
}

/// `exit_group(2)`.
fn exit_group(task: &Task, status: u32) {
    task.process.state.lock().end(Ending::Exited(status as u8));
}

impl Task {
    /// The last thing that a thread does.
    pub(super) fn finish(self, cpu: &mut dyn Cpu) {
        self.leave_remains(cpu);
        self.release_futexes();
        cpu.enter(None);
        self.rank().load.remove(self.core.get());
        let Task { job, process, thread, memory, local, .. } = self;
        // Whoever learns that the process has ended finds its memory free.
        drop(memory);
        job.thread_ended(&process, &thread, local.status.get());
    }

    /// Ends the process's other threads, and takes the id of the first, as `execve` does.
    pub(crate) fn become_only_thread(&self) -> Result<(), Errno> {
        let process = &self.process;
        {
            let state = process.state.lock();
            // If two threads try at once, the one that gets the lock first ends the other.
            if self.is_killed() {
                return Err(Errno::RESTART);
            }
            let others = state.members.iter().filter(|member| member.thread.tid() != self.tid());
            others.for_each(|member| member.alert(Attention::END));
        }
        self.wait_killable(&process.changed, None, || (process.state.lock().members.len() == 1).then_some(()))?;
        if self.tid() != process.pid {
            self.job.table.lock().remove(self.tid());
            self.thread.tid.set(process.pid);
        }
        Ok(())
    }
}

impl Job {
    /// Takes `thread` out of its process, which ends if that was its last.
    pub(super) fn thread_ended(&self, process: &Arc<Process>, thread: &Thread, status: u8) {
        let tid = thread.tid();
        if tid != process.pid {
            self.table.lock().remove(tid);
        }
        let mut state = process.state.lock();
        let cpu_time = state.member(tid).map_or(0, |member| member.cpu_time());
        state.members.retain(|member| member.thread.tid() != tid);
        state.ended_cpu_time += cpu_time;
        state.pass_on_pending();
        {
            let mut life = process.rank.life.lock();
            life.threads -= 1;
            life.cpu_time += cpu_time;
        }
        if !state.members.is_empty() {
            drop(state);
            return process.changed.notify_all();
        }
        let ending = state.ending.get_or_insert(Ending::Exited(status)).clone();
        let memory = state.memory.take();
        state.borrows_memory = false;
        state.timers.clear();
        drop(state);
        drop(memory);
        process.files.close_all();
        self.semaphores.undo(process.pid);
        process.changed.notify_all();
        self.process_ended(process, ending);
    }

    fn process_ended(&self, process: &Arc<Process>, ending: Ending) {
        let rank = &process.rank;
        let news = match ending {
            Ending::Exited(status) => News::Exited(status),
            Ending::Signaled { signal } => News::Killed(signal),
            Ending::NotLoaded { .. } => News::Killed(Signal::KILL.number()),
        };
        let mut table = self.table.lock();
        if process.first {
            rank.life.lock().ending = Some(ending);
        }
        let mut orphans = Vec::new();
        let others = table.processes().filter(|other| Arc::ptr_eq(&other.rank, rank) && other.pid != process.pid);
        for other in others.cloned().collect::<Vec<_>>() {
            if process.first {
                other.state.lock().end_by(Signal::KILL);
            }
            if other.parent() == process.pid {
                other.parent.set(Pid::LAUNCHER);
                orphans.push(other.clone());
                if other.state.lock().news.is_some_and(|news| news.option() == WEXITED) {
                    table.reap(&other);
                }
            }
        }
        let parent = table.get(process.parent()).cloned();
        let signal = {
            let mut state = process.state.lock();
            state.news = Some(news);
            state.exit_signal
        };
        if parent.as_ref().is_none_or(|parent| parent.state.lock().actions.disowns_children()) {
            table.reap(process);
        }
        // The last process to end has no parent, and has reaped its children, so the count reaches zero only here.
        let rank_ending = {
            let life = rank.life.lock();
            life.ending.clone().filter(|_| life.processes == 0)
        };
        drop(table);
        for orphan in orphans {
            let signal = orphan.state.lock().orphan_signal;
            self.tell(
                &orphan,
                signal.map(|signal| Info::from_process(signal, process.pid, self.description().user.uid)),
            );
        }
        if let Some(parent) = parent {
            self.tell(&parent, signal.map(|signal| news.info(signal, process.pid, self)));
        }
        if let Some(ending) = rank_ending {
            self.platform().rank_ended(rank.end(ending, self.platform().now(), self.description().resources));
        }
    }

    /// Tells the parent of `child` that it has stopped or continued.
    pub(crate) fn tell_parent(&self, child: &Process, news: News) {
        if let Some(parent) = self.process(child.parent()) {
            let wanted = parent.state.lock().actions.get(Signal::CHLD).flags & u64::from(SA_NOCLDSTOP) == 0;
            self.tell(&parent, wanted.then(|| news.info(Signal::CHLD, child.pid, self)));
        }
    }

    fn tell(&self, process: &Process, signal: Option<Info>) {
        if let Some(info) = signal {
            // If it cannot be queued, `wait` still has the news.
            let _ = self.send(process, None, info);
        }
        process.changed.notify_all();
    }
}

impl Table {
    fn reap(&mut self, process: &Process) {
        self.remove(process.pid);
        process.rank.life.lock().processes -= 1;
    }
}

/// A child's news, as `wait` found it.
struct Report {
    child: Pid,
    news: News,
    usage: ResourceUsage,
}

/// Waits for news of a child that `chosen` accepts. `None` only with `WNOHANG`.
fn wait(task: &Task, chosen: impl Fn(&Process) -> bool, options: u32) -> Result<Option<Report>, Errno> {
    let look = || {
        let mut table = task.job.table.lock();
        let found = {
            let is_chosen = |child: &&Arc<Process>| child.parent() == task.process.pid && chosen(child);
            let mut children = table.processes().filter(is_chosen).peekable();
            children.peek().ok_or(Errno::CHILD)?;
            children.find_map(|child| {
                let mut state = child.state.lock();
                let news = state.news.filter(|news| news.option() & options != 0)?;
                state.news.take_if(|_| options & WNOWAIT == 0);
                Some((child.clone(), news, state.cpu_time() + state.children_cpu_time))
            })
        };
        let Some((child, news, cpu_time)) = found else { return Ok(None) };
        if news.option() == WEXITED && options & WNOWAIT == 0 {
            table.reap(&child);
            task.process.state.lock().children_cpu_time += cpu_time;
        }
        Ok(Some(Report { child: child.pid, news, usage: ResourceUsage::new(task, cpu_time) }))
    };
    if options & WNOHANG != 0 {
        return look();
    }
    task.wait_until(&task.process.changed, None, || look().transpose())?.map(Some)
}

/// `wait4(2)`.
fn wait4(
    task: &Task,
    pid: i32,
    status: UserPtr<u32>,
    options: u32,
    usage: UserPtr<ResourceUsage>,
) -> Result<u32, Errno> {
    if options & !(WNOHANG | WUNTRACED | WCONTINUED | KINDS) != 0 {
        return Err(Errno::INVAL);
    }
    let Some(report) = wait(task, |child| task.selects(pid, child), options | WEXITED)? else { return Ok(0) };
    status.write_optional(task, &report.news.status())?;
    usage.write_optional(task, &report.usage)?;
    Ok(report.child.0)
}

/// `waitid(2)`.
fn waitid(
    task: &Task,
    kind: u32,
    id: i32,
    info: UserPtr<RawInfo>,
    options: u32,
    usage: UserPtr<ResourceUsage>,
) -> Result<(), Errno> {
    let events = WEXITED | WSTOPPED | WCONTINUED;
    if options & events == 0 || options & !(events | WNOHANG | WNOWAIT | KINDS) != 0 {
        return Err(Errno::INVAL);
    }
    let pid = match kind {
        P_ALL => -1,
        P_PID if id > 0 => id,
        P_PGID if id == 1 => return Err(Errno::CHILD),
        P_PGID if id >= 0 => -id,
        _ => return Err(Errno::INVAL),
    };
    let Some(report) = wait(task, |child| task.selects(pid, child), options)? else {
        return info.write_optional(task, &RawInfo::default());
    };
    usage.write_optional(task, &report.usage)?;
    info.write_optional(task, &report.news.info(Signal::CHLD, report.child, &task.job).into())
}
