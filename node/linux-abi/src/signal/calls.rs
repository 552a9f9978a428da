//! The calls that send, mask, handle and wait for signals.

use super::actions::{Action, Effect};
use super::frame::{self, AlternateStack, Trap};
use super::{Info, RawInfo, Signal, SignalSet};
use crate::platform::Cpu;
use crate::process::Pid;
use crate::syscall::Call;
use crate::time::Timespec;
use crate::user::{UserPtr, UserSlice};
use crate::wait::{Patience, WaitError};
use crate::{Task, errno::Errno};
use linux_raw_sys::general::{SI_TKILL, SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK};
use zerocopy::IntoBytes;

pub const CALLS: &[Call] = crate::calls![
    rt_sigaction => sigaction,
    rt_sigprocmask => sigprocmask,
    rt_sigpending => sigpending,
    rt_sigreturn[cpu] => sigreturn,
    sigaltstack[cpu] => sigaltstack,
    rt_sigsuspend => sigsuspend,
    rt_sigtimedwait => sigtimedwait,
    pause => pause,
    kill => kill,
    tkill => |task: &Task, tid, signal| kill_thread(task, None, tid, signal),
    tgkill => |task: &Task, pid, tid, signal| kill_thread(task, Some(pid), tid, signal),
    rt_sigqueueinfo => |task: &Task, pid, signal, info| queue(task, pid, None, signal, info),
    rt_tgsigqueueinfo => |task: &Task, pid, tid, signal, info| queue(task, pid, Some(tid), signal, info),
];

fn check_size(size: usize) -> Result<(), Errno> {
    if size == size_of::<SignalSet>() { Ok(()) } else { Err(Errno::INVAL) }
}

/// `rt_sigaction(2)`.
fn sigaction(task: &Task, number: u32, new: UserPtr<Action>, old: UserPtr<Action>, size: usize) -> Result<(), Errno> {
    check_size(size)?;
    let (signal, new) = (Signal::new(number)?, new.read_optional(task)?);
    let mut state = task.process.state.lock();
    let before = state.actions.get(signal);
    if let Some(new) = new {
        if SignalSet::UNSTOPPABLE.contains(signal) {
            return Err(Errno::INVAL);
        }
        state.actions.set(signal, Action { mask: new.mask & !SignalSet::UNSTOPPABLE, ..new });
        if state.actions.effect(signal) == Effect::Nothing {
            state.discard(signal.into());
        }
    }
    drop(state);
    old.write_optional(task, &before)
}

/// `rt_sigprocmask(2)`.
fn sigprocmask(
    task: &Task,
    how: u32,
    new: UserPtr<SignalSet>,
    old: UserPtr<SignalSet>,
    size: usize,
) -> Result<(), Errno> {
    check_size(size)?;
    let new = new.read_optional(task)?;
    let mut state = task.process.state.lock();
    let before = state.own(task).blocked;
    let after = match (new, how) {
        (None, _) => before,
        (Some(set), SIG_BLOCK) => before | set,
        (Some(set), SIG_UNBLOCK) => before & !set,
        (Some(set), SIG_SETMASK) => set,
        _ => return Err(Errno::INVAL),
    };
    state.set_blocked(task, after);
    drop(state);
    old.write_optional(task, &before)
}

/// `rt_sigpending(2)`.
fn sigpending(task: &Task, set: UserSlice) -> Result<(), Errno> {
    let mut state = task.process.state.lock();
    let pending = (state.pending.set() | state.own(task).pending.set()) & state.own(task).blocked;
    drop(state);
    set.write(task, pending.as_bytes().get(..set.len()).ok_or(Errno::INVAL)?)
}

/// `rt_sigreturn(2)`.
fn sigreturn(task: &Task, cpu: &mut dyn Cpu) -> u64 {
    match frame::pop(task, cpu) {
        Ok(mask) => _ = task.process.state.lock().set_blocked(task, mask),
        Err(_) => task.force(cpu, Info::from_kernel(Signal::SEGV), Trap::default()),
    }
    cpu.registers().rax
}

/// `sigaltstack(2)`.
fn sigaltstack(
    task: &Task,
    cpu: &mut dyn Cpu,
    new: UserPtr<AlternateStack>,
    old: UserPtr<AlternateStack>,
) -> Result<(), Errno> {
    let (before, sp) = (task.local.alternate_stack.get(), cpu.registers().rsp);
    if let Some(new) = new.read_optional(task)? {
        task.local.alternate_stack.set(before.replace(new, sp)?);
    }
    old.write_optional(task, &before.report(sp))
}

/// `pause(2)`.
fn pause(task: &Task) -> Result<(), Errno> {
    task.wait_on(&[], Patience::Interruptible, None, || None).map_err(|_| Errno::RESTART_UNLESS_HANDLED)
}

/// `rt_sigsuspend(2)`.
fn sigsuspend(task: &Task, mask: UserPtr<SignalSet>, size: usize) -> Result<(), Errno> {
    check_size(size)?;
    task.with_signal_mask(Some(mask.read(task)?), || pause(task))
}

/// `rt_sigtimedwait(2)`.
fn sigtimedwait(
    task: &Task,
    set: UserPtr<SignalSet>,
    info: UserPtr<RawInfo>,
    timeout: UserPtr<Timespec>,
    size: usize,
) -> Result<u32, Errno> {
    check_size(size)?;
    let awaited = set.read(task)? & !SignalSet::UNSTOPPABLE;
    let deadline =
        timeout.read_optional(task)?.map(Timespec::nanoseconds).transpose()?.map(|time| task.deadline_in(time));
    let state = &task.process.state;
    state.lock().own(task).awaited = awaited;
    let taken = task.wait_on(&[], Patience::Interruptible, deadline, || state.lock().take_signal(task, awaited));
    let mut state = state.lock();
    state.own(task).awaited = SignalSet(0);
    // One may have come since it last looked, and been left for this thread.
    let taken = taken.or_else(|error| state.take_signal(task, awaited).ok_or(error));
    state.pass_on_pending();
    drop(state);
    let taken = taken.map_err(|error| match error {
        WaitError::TimedOut => Errno::AGAIN,
        WaitError::Interrupted => Errno::RESTART_UNLESS_HANDLED,
    })?;
    info.write_optional(task, &taken.into())?;
    Ok(taken.signal.number().into())
}

/// The signal `number`, or `None` for 0, which only asks whether the target exists.
fn optional(number: u32) -> Result<Option<Signal>, Errno> {
    (number != 0).then(|| Signal::new(number)).transpose()
}

/// `kill(2)`. It reaches the job's processes on this node.
fn kill(task: &Task, pid: i32, number: u32) -> Result<(), Errno> {
    let info = optional(number)?.map(|signal| task.as_sender(signal));
    let targets = task.job.processes().into_iter().filter(|process| task.selects(pid, process));
    let results = targets.map(|process| info.map_or(Ok(()), |info| task.job.send(&process, None, info)));
    results.reduce(Result::or).unwrap_or(Err(Errno::SRCH))
}

/// Sends `info` to the thread `tid`, which must be in the process `pid` if that is given, or else to that process.
fn send(task: &Task, pid: Option<i32>, tid: Option<i32>, info: Option<Info>) -> Result<(), Errno> {
    let id = |id: Option<i32>| id.map(|id| if id > 0 { Ok(Pid(id as u32)) } else { Err(Errno::INVAL) }).transpose();
    let (pid, tid) = (id(pid)?, id(tid)?);
    let process = tid.or(pid).and_then(|id| task.job.process(id));
    let process = process.filter(|process| pid.is_none_or(|pid| pid == process.pid())).ok_or(Errno::SRCH)?;
    info.map_or(Ok(()), |info| task.job.send(&process, tid, info))
}

/// `tkill(2)` and `tgkill(2)`.
fn kill_thread(task: &Task, pid: Option<i32>, tid: i32, number: u32) -> Result<(), Errno> {
    send(task, pid, Some(tid), optional(number)?.map(|signal| task.as_sender(signal).with_code(SI_TKILL)))
}

/// `rt_sigqueueinfo(2)` and `rt_tgsigqueueinfo(2)`.
fn queue(task: &Task, pid: i32, tid: Option<i32>, number: u32, info: UserPtr<RawInfo>) -> Result<(), Errno> {
    let raw = info.read(task)?;
    // Only to itself may a process pose as the kernel or as `kill`.
    if (raw.code >= 0 || raw.code == SI_TKILL) && Pid(pid as u32) != task.process.pid() {
        return Err(Errno::PERM);
    }
    send(task, Some(pid), tid, optional(number)?.map(|signal| Info::from_raw(signal, raw)))
}
