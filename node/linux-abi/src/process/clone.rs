//! New threads and processes.

use super::start::Unborn;
use super::{Attention, Member, Pid, Process, SharedPid, State};
use crate::memory::Memory;
use crate::platform::{Cpu, Segment};
use crate::rank::{MAX_PROCESSES, MAX_THREADS};
use crate::signal::Signal;
use crate::syscall::Call;
use crate::user::{UserPtr, UserSlice};
use crate::wait::WaitQueue;
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec};
use linux_raw_sys::general::*;
use qk_abi::layout::PAGE;
use zerocopy::{FromBytes, IntoBytes};

pub const CALLS: &[Call] = crate::calls![
    clone[keeps, cpu] => clone,
    clone3[keeps, cpu] => clone3,
    fork[keeps, cpu] => fork,
    vfork[keeps, cpu] => vfork,
];

/// A thread shares all of these with its creator. A process shares none but, if it likes, memory.
const THREAD: u32 = CLONE_THREAD | CLONE_VM | CLONE_SIGHAND | CLONE_FILES | CLONE_FS;

/// The flags that either may have. The last three concern what a node does not have.
const EITHER: u32 = CLONE_SETTLS
    | CLONE_PARENT_SETTID
    | CLONE_CHILD_SETTID
    | CLONE_CHILD_CLEARTID
    | CLONE_SYSVSEM
    | CLONE_DETACHED
    | CLONE_UNTRACED;

/// The part of `struct clone_args` that every version has.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
struct Request {
    flags: u64,
    pidfd: u64,
    child_tid: u64,
    parent_tid: u64,
    exit_signal: u64,
    stack: u64,
    stack_size: u64,
    tls: u64,
}

impl Request {
    fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    fn is_supported(&self) -> bool {
        let rest = self.flags & !u64::from(EITHER);
        rest == THREAD.into() || rest & !(u64::from(CLONE_VM | CLONE_VFORK) | CLONE_CLEAR_SIGHAND) == 0
    }
}

/// `clone(2)`.
fn clone(
    task: &Task,
    cpu: &mut dyn Cpu,
    flags: u32,
    stack: u64,
    parent_tid: u64,
    child_tid: u64,
    tls: u64,
) -> Result<u32, Errno> {
    let (exit_signal, flags) = ((flags & CSIGNAL).into(), (flags & !CSIGNAL).into());
    create(task, cpu, Request { flags, exit_signal, stack, parent_tid, child_tid, tls, ..Request::default() })
}

/// `clone3(2)`, without chosen ids or control groups.
fn clone3(task: &Task, cpu: &mut dyn Cpu, arguments: UserSlice) -> Result<u32, Errno> {
    if arguments.len() > PAGE as usize {
        return Err(Errno::TOOBIG);
    }
    let bytes = arguments.read_to_vec(task)?;
    let (request, newer) = Request::read_from_prefix(&bytes).map_err(|_| Errno::INVAL)?;
    if newer.iter().any(|&byte| byte != 0) || (request.stack == 0) != (request.stack_size == 0) {
        return Err(Errno::INVAL);
    }
    create(task, cpu, request)
}

/// `fork(2)`.
fn fork(task: &Task, cpu: &mut dyn Cpu) -> Result<u32, Errno> {
    clone(task, cpu, SIGCHLD, 0, 0, 0, 0)
}

/// `vfork(2)`.
fn vfork(task: &Task, cpu: &mut dyn Cpu) -> Result<u32, Errno> {
    clone(task, cpu, CLONE_VM | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0)
}

fn create(task: &Task, cpu: &mut dyn Cpu, request: Request) -> Result<u32, Errno> {
    if !request.is_supported() || request.exit_signal > Signal::COUNT as u64 {
        return Err(Errno::INVAL);
    }
    let memory = if request.has(CLONE_VM) { task.memory().clone() } else { copy_memory(task)? };
    let unborn = if request.has(CLONE_THREAD) { add_thread(task)? } else { add_process(task, &request, &memory)? };
    let tid = unborn.thread.tid();
    // Linux, too, ignores bad addresses here.
    if request.has(CLONE_PARENT_SETTID) {
        let _ = UserPtr::new(request.parent_tid).write(task, &tid.0);
    }

    let mut registers = *cpu.registers();
    registers.rax = 0;
    if request.stack != 0 {
        registers.rsp = request.stack.wrapping_add(request.stack_size);
    }
    let fs = if request.has(CLONE_SETTLS) { request.tls } else { cpu.base(Segment::Fs) };
    let (gs, vectors, policy) = (cpu.base(Segment::Gs), cpu.vector_state(), task.local.policy.get());
    let shares_stack = request.has(CLONE_VM) && !request.has(CLONE_VFORK);
    let alternate_stack = if shares_stack { Default::default() } else { task.local.alternate_stack.get() };
    let prepare = move |child: &Task, cpu: &mut dyn Cpu| {
        *cpu.registers() = registers;
        cpu.set_vector_state(&vectors);
        if cpu.set_base(Segment::Fs, fs).and(cpu.set_base(Segment::Gs, gs)).is_err() {
            child.process.state.lock().end_by(Signal::SEGV);
        }
        child.local.policy.set(policy);
        child.local.alternate_stack.set(alternate_stack);
        if request.has(CLONE_CHILD_SETTID) {
            let _ = UserPtr::new(request.child_tid).write(child, &tid.0);
        }
        if request.has(CLONE_CHILD_CLEARTID) {
            child.local.clear_tid.set(request.child_tid);
        }
    };
    if let Err(errno) = unborn.start(task.core_for_child(), memory, prepare) {
        if !request.has(CLONE_THREAD) {
            // As an orphan it ends unnoticed.
            let _table = task.job.table.lock();
            unborn.process.parent.set(Pid::LAUNCHER);
        }
        unborn.abandon();
        return Err(errno);
    }
    if request.has(CLONE_VFORK) {
        let child = &unborn.process;
        task.wait_killable(&child.changed, None, || (!child.state.lock().borrows_memory).then_some(()))?;
    }
    Ok(tid.0)
}

fn copy_memory(task: &Task) -> Result<Arc<Memory>, Errno> {
    let copy = Memory::new(task.platform(), task.rank())?;
    task.memory().lock(task)?.fork(task, &mut *copy.lock(task)?)?;
    Ok(copy)
}

/// A member like the calling thread, counted against the rank's bounds. The caller holds the table, so whoever ends
/// the rank or its process later will find it.
fn admit(task: &Task, state: &mut State, tid: Pid, processes: usize) -> Result<Member, Errno> {
    let mut life = task.rank().life.lock();
    let ending = life.ending.is_some() || task.thread.attention().contains(Attention::END);
    if ending || life.threads == MAX_THREADS || life.processes + processes > MAX_PROCESSES {
        return Err(Errno::AGAIN);
    }
    life.threads += 1;
    life.processes += processes;
    let own = state.own(task);
    Ok(Member::new(tid, own.name, own.affinity, own.blocked))
}

fn add_thread(task: &Task) -> Result<Unborn, Errno> {
    let mut table = task.job.table.lock();
    let mut state = task.process.state.lock();
    let member = admit(task, &mut state, table.unused_id(), 0)?;
    let thread = member.thread.clone();
    state.members.push(member);
    table.insert(thread.tid(), task.process.clone());
    Ok(Unborn { job: task.job.clone(), process: task.process.clone(), thread })
}

fn add_process(task: &Task, request: &Request, memory: &Arc<Memory>) -> Result<Unborn, Errno> {
    let parent = &task.process;
    let files = parent.files.fork();
    let mut table = task.job.table.lock();
    let mut own = parent.state.lock();
    let pid = table.unused_id();
    let member = admit(task, &mut own, pid, 1)?;
    let thread = member.thread.clone();
    let mut state = State {
        members: vec![member],
        memory: Some(memory.clone()),
        borrows_memory: request.has(CLONE_VFORK),
        executable: own.executable.clone(),
        limits: own.limits,
        nice: own.nice,
        actions: own.actions.clone(),
        exit_signal: Signal::new(request.exit_signal as u32).ok(),
        ..State::default()
    };
    if request.flags & CLONE_CLEAR_SIGHAND != 0 {
        state.actions.forget_handlers();
    }
    let process = Arc::new(Process {
        pid,
        rank: parent.rank.clone(),
        first: false,
        started: task.platform().now(),
        parent: SharedPid::new(parent.pid),
        group: SharedPid::new(parent.group()),
        session: SharedPid::new(parent.session()),
        files,
        state: spin::Mutex::new(state),
        changed: WaitQueue::new(),
    });
    table.insert(pid, process.clone());
    Ok(Unborn { job: task.job.clone(), process, thread })
}
