//! Finding where ranks are, just before they are killed.

use crate::children;
use crate::ptrace::{self, Request};
use inspect::stack;
use rustix::process::{Pid, Signal, kill_process};
use std::time::{Duration, Instant};
use std::{fs, thread};
use wire::remains::{Position, Trace};

/// How long all ranks together may take to stop. One that waits for a dead disk never does.
const LIMIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(1);

/// Where each of `leaders` is, or else the child that it waits for. Every process that is looked at is then killed.
pub(crate) fn find(leaders: &[Pid]) -> Vec<Option<Trace>> {
    let (deadline, parents) = (Instant::now() + LIMIT, children::parents());
    // All are told to stop before any is waited for, since they may be competing for processors.
    let mut held: Vec<_> = leaders.iter().map(|&leader| (leader, hold(leader))).collect();
    let mut follow = |index: usize| {
        let (mut process, mut is_held) = held[index];
        loop {
            let (position, call) = if is_held { stopped(process, deadline) } else { blocked(process) }?;
            match parents.iter().rfind(|(_, parent)| *parent == process).filter(|_| stack::waits_for_child(call)) {
                Some(&(child, _)) => (process, is_held) = (child, hold(child)),
                None => {
                    let code = ptrace::code(&fs::read(format!("/proc/{process}/maps")).ok()?);
                    return Some(stack::trace(position, code, &ptrace::memory(process)));
                }
            }
            held.push((process, is_held));
        }
    };
    let traces = (0..leaders.len()).map(&mut follow).collect();
    held.into_iter().filter(|(_, is_held)| *is_held).for_each(|(process, _)| _ = kill_process(process, Signal::KILL));
    traces
}

/// Tells the first thread of `process` to stop, unless it has a tracer already, or the host forbids tracing.
fn hold(process: Pid) -> bool {
    [Request::Seize(0), Request::Interrupt].into_iter().all(|request| ptrace::request(process, request).is_ok())
}

/// The position of a thread that is held, and the number of the system call that it is in.
fn stopped(process: Pid, deadline: Instant) -> Option<(Position, u64)> {
    loop {
        match ptrace::registers(process) {
            Some(found) => return Some((Position { pc: found.rip, sp: found.rsp, bp: found.rbp }, found.orig_rax)),
            None if Instant::now() < deadline => thread::sleep(POLL),
            None => return blocked(process),
        }
    }
}

/// The same of a thread that is not held, which Linux tells if it is not running.
fn blocked(process: Pid) -> Option<(Position, u64)> {
    let text = fs::read_to_string(format!("/proc/{process}/syscall")).ok()?;
    let &[call, .., sp, pc] = &*Vec::from_iter(text.split_whitespace()) else { return None };
    let hex = |field: &str| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok();
    Some((Position { pc: hex(pc)?, sp: hex(sp)?, bp: 0 }, call.parse().unwrap_or(u64::MAX)))
}
