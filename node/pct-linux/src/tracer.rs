//! A process beside a rank, which traces its threads: for `-strace`, or to see a static program crash.
//!
//! It is not the PCT, so that a reader who stalls holds up only the rank. It is in the rank's process group, and so is
//! paused and killed with it.

use crate::children;
use crate::ptrace::{self, Request};
use crate::witness::Witness;
use inspect::strace::{Call, Caller};
use nix::sys::signal::SigSet;
use nix::unistd::{ForkResult, fork};
use rustix::process::{self, PTracer, Pid, WaitOptions};
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use wire::Rank;
use wire::remains::TESTIFYING;

/// What every tracer follows.
const THREADS: i32 = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEEXEC;

/// What `-strace` follows as well.
const CALLS: i32 =
    libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACEEXIT;

/// What a thread stops with at either end of a system call.
const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;

/// What a rank is traced for.
#[derive(Debug)]
pub(crate) struct Purpose {
    pub rank: Rank,
    /// With `-strace`, its standard error.
    pub output: Option<File>,
    /// If its program is static, where a crash's testimony goes.
    pub testimony: Option<PathBuf>,
}

/// Has the calling process, which is about to execute a rank's program and has one thread, traced from then on, if
/// there is any purpose in that.
///
/// If the host forbids it, the rank runs all the same.
pub(crate) fn attach(Purpose { rank, output, testimony }: &Purpose) -> io::Result<()> {
    if output.is_none() && testimony.is_none() {
        return Ok(());
    }
    process::setpgid(None, None)?;
    let leader = process::getpid();
    // Yama lets only ancestors trace, unless told otherwise. Without Yama this fails, and is not needed.
    _ = process::getppid().map(|pct| process::set_ptracer(PTracer::ProcessID(pct)));
    let (mut attached, unattached) = io::pipe()?;
    // SAFETY: the process has one thread. Neither child returns, or runs anything that is its parent's to run.
    unsafe {
        // Twice, so that the program does not find a child that it never made.
        if let ForkResult::Parent { child } = fork()? {
            drop(unattached);
            Pid::from_raw(child.as_raw()).map(children::reap);
            return attached.read_to_end(&mut Vec::new()).map(drop);
        }
        if let Ok(ForkResult::Child) = fork() {
            close_all_but([output.as_ref().map(File::as_raw_fd), Some(unattached.as_raw_fd())]);
            let (rank, output, witness) = (*rank, output.as_ref(), testimony.clone().map(Witness::new));
            let (calls, muted) = Default::default();
            Tracer { rank, leader, output, witness, calls, muted, has_started: false }.run(unattached);
        }
        libc::_exit(libc::EXIT_SUCCESS)
    }
}

/// # Safety
/// The process never again uses, or drops, another descriptor that it has now.
unsafe fn close_all_but(kept: [Option<RawFd>; 2]) {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| !kept.contains(&Some(descriptor))) {
        // SAFETY: the caller's promise.
        unsafe { libc::close(descriptor) };
    }
}

struct Tracer<'a> {
    rank: Rank,
    leader: Pid,
    output: Option<&'a File>,
    witness: Option<Witness>,
    /// The call that each thread is in.
    calls: HashMap<Pid, Call>,
    /// Threads whose calls are no longer the program's.
    muted: HashSet<Pid>,
    /// Whether the program has been executed. The calls before that are the PCT's.
    has_started: bool,
}

impl Tracer<'_> {
    /// Traces until no thread is left. Closing `unattached` lets the rank go on.
    fn run(mut self, unattached: PipeWriter) {
        _ = SigSet::all().thread_block();
        let seized = ptrace::request(self.leader, Request::Seize(THREADS | self.output.map_or(0, |_| CALLS)));
        if let Err(error) = seized.and_then(|()| ptrace::request(self.leader, Request::Interrupt)) {
            let line = format!("[rank {}] -strace needs ptrace, which this host forbids: {error}\n", self.rank);
            self.write(&line);
        }
        drop(unattached);
        while let Ok(Some((thread, status))) = process::wait(WaitOptions::from_bits_retain(libc::__WALL as u32)) {
            match status.as_raw() {
                // If it has been killed meanwhile, that is the next thing to be heard of it.
                status if libc::WIFSTOPPED(status) => _ = ptrace::request(thread, self.stopped(thread, status)),
                _ => _ = (self.calls.remove(&thread), self.muted.remove(&thread)),
            }
        }
    }

    /// Deals with a stop, and says how the thread is to go on.
    fn stopped(&mut self, thread: Pid, status: i32) -> Request {
        match (libc::WSTOPSIG(status), status >> 16) {
            (SYSCALL_STOP, _) if self.has_started => self.pass(thread),
            (SYSCALL_STOP, _) => {}
            (signal, 0) => {
                self.witness.as_mut().and_then(|witness| witness.see(thread, signal));
                return self.go_on(signal);
            }
            (signal, libc::PTRACE_EVENT_STOP) if signal != libc::SIGTRAP => return Request::Listen,
            (_, libc::PTRACE_EVENT_EXIT) => self.show(thread, None),
            // The static program only leads to another, which is likely to load libsmartmap.
            (_, libc::PTRACE_EVENT_EXEC) if self.has_started && self.output.is_none() => return Request::Detach,
            (_, libc::PTRACE_EVENT_EXEC) => {
                self.witness.take_if(|_| self.has_started);
                self.has_started = true;
                // A thread that executes a program takes its process's id.
                let former = ptrace::event_message(thread).and_then(|id| Pid::from_raw(id as i32));
                let call = former.and_then(|former| self.calls.remove(&former));
                self.calls.extend(call.map(|call| (thread, call)));
            }
            _ => {}
        }
        self.go_on(0)
    }

    fn go_on(&self, signal: i32) -> Request {
        if self.output.is_some() { Request::Syscall(signal) } else { Request::Continue(signal) }
    }

    /// Notes the start of a call, or shows its end.
    fn pass(&mut self, thread: Pid) {
        let Some(libc::user_regs_struct { orig_rax, rax, rdi, rsi, rdx, r10, r8, r9, .. }) = ptrace::registers(thread)
        else {
            return;
        };
        if self.calls.contains_key(&thread) {
            return self.show(thread, Some(rax));
        }
        if (orig_rax, rdi) == (libc::SYS_getppid as u64, TESTIFYING) {
            self.muted.insert(thread);
        }
        // Linux presets this result. Without it, this is the end of the call in which tracing began.
        if rax as i64 == (-libc::ENOSYS).into() && !self.muted.contains(&thread) {
            self.calls.insert(thread, Call::enter(orig_rax, [rdi, rsi, rdx, r10, r8, r9], &ptrace::memory(thread)));
        }
    }

    fn show(&mut self, thread: Pid, result: Option<u64>) {
        let caller = Caller { rank: self.rank, thread: (thread != self.leader).then(|| thread.as_raw_pid() as u32) };
        if let Some(call) = self.calls.remove(&thread) {
            self.write(&call.line(caller, result, &ptrace::memory(thread)));
        }
    }

    fn write(&self, line: &str) {
        _ = self.output.map(|mut output| output.write_all(line.as_bytes()));
    }
}
