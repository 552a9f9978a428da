//! Starting one rank.

use crate::handover::Descriptors;
use crate::tracer::{self, Purpose};
use crate::{Heritage, topology};
use nix::sys::signal::SigSet;
use nix::unistd::{ForkResult, fork};
use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use rustix::thread::{CpuSet, disable_transparent_huge_pages, sched_setaffinity};
use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;
use wire::job::Job;
use wire::smartmap::PMI_DESCRIPTOR;
use wire::{NodeRanks, Rank};

/// The command that runs `rank`, one of `node`'s, with the job's environment.
pub(crate) fn command(job: &Job, node: NodeRanks, rank: Rank) -> Option<Command> {
    let program = job.programs.get(node.program as usize)?;
    let mut arguments = program.arguments().map(OsStr::from_bytes);
    let mut command = Command::new(OsStr::from_bytes(&program.path));
    command.arg0(arguments.next()?).args(arguments);
    command.current_dir(OsStr::from_bytes(&job.directory)).env_clear();
    for variable in &job.environment {
        command.env(OsStr::from_bytes(&variable.name), OsString::from_vec(variable.value_for(node, rank)));
    }
    Some(command)
}

/// The limit that gives a stack of `bytes`, or else the hard limit that forbids it. `u64::MAX` is no limit.
pub(crate) fn stack_limit(bytes: u64) -> Result<Rlimit, u64> {
    match process::getrlimit(Resource::Stack).maximum {
        Some(hard) if hard < bytes => Err(hard),
        maximum => Ok(Rlimit { current: Some(bytes), maximum }),
    }
}

/// A rank's first process, which leads a process group.
#[derive(Debug)]
pub(crate) struct Leader {
    pub pid: Pid,
    /// Closes when the program is executed, and holds the `errno` if that fails.
    failure: PipeReader,
}

impl Leader {
    /// Starts `command` on `cpus`, unless there are none.
    ///
    /// `Command::spawn` would wait until the program is loaded, and so start a node's ranks one after another.
    pub fn start(
        mut command: Command,
        [input, output, errors, pmi]: Descriptors,
        traced: Purpose,
        cpus: &[u32],
        stack: Rlimit,
        job: &Job,
        heritage: &Heritage,
    ) -> io::Result<Self> {
        let mut set = CpuSet::new();
        cpus.iter().for_each(|&cpu| set.set(cpu as usize));
        let cpus = Some((set, topology::numa_node(cpus))).filter(|_| !cpus.is_empty());
        let setup = Setup { parent: process::getpid(), pmi, cpus, stack, job, heritage, traced };
        command.stdin(input).stdout(output).stderr(errors).process_group(0);
        let (failure, mut report) = io::pipe()?;
        // SAFETY: beside system calls, the child uses only the allocator, which the C library makes safe across `fork`,
        // and the read side of the environment's lock, which nothing in the PCT writes. It never returns from here.
        let pid = match unsafe { fork() }? {
            ForkResult::Parent { child } => Pid::from_raw(child.as_raw()).expect("a child's id is positive"),
            ForkResult::Child => {
                let error = setup.apply().err().unwrap_or_else(|| command.exec());
                _ = report.write_all(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
                // SAFETY: this ends the child without running anything that is the parent's to run.
                unsafe { libc::_exit(libc::EXIT_FAILURE) }
            }
        };
        // The child does this too. Whichever is first, the group exists before anything is sent to it.
        _ = process::setpgid(Some(pid), Some(pid));
        Ok(Self { pid, failure })
    }

    /// Why the process, which has ended, could not execute its program.
    pub fn failure(mut self) -> Option<io::Error> {
        let mut errno = [0; size_of::<i32>()];
        self.failure.read_exact(&mut errno).ok().map(|()| io::Error::from_raw_os_error(i32::from_ne_bytes(errno)))
    }
}

/// What a rank's process does to itself before it executes the program.
struct Setup<'a> {
    parent: Pid,
    pmi: OwnedFd,
    /// Its processors, and their NUMA node.
    cpus: Option<(CpuSet, Option<u32>)>,
    stack: Rlimit,
    job: &'a Job,
    heritage: &'a Heritage,
    traced: Purpose,
}

impl Setup<'_> {
    fn apply(&self) -> io::Result<()> {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(self.parent) {
            return Err(Errno::SRCH.into());
        }
        self.heritage.adopt();
        process::umask(Mode::from_raw_mode(self.job.user.umask));
        process::setrlimit(Resource::Stack, self.stack)?;
        tracer::attach(&self.traced)?;
        // A sandbox may deny these. The program is then slower, but no less right.
        if let Some((cpus, numa_node)) = &self.cpus {
            _ = sched_setaffinity(None, cpus);
            numa_node.map(prefer_memory_of);
        }
        if self.job.resources.small_pages {
            _ = disable_transparent_huge_pages(true);
        }
        // SAFETY: the PCT keeps that number in use from its start, so the descriptor that is replaced is not one that
        // this process needs. A shell starts background jobs with two signals ignored, which yod must be able to pass
        // on, and the default action is valid for any signal.
        unsafe {
            nix::Error::result(libc::dup2(self.pmi.as_raw_fd(), PMI_DESCRIPTOR))?;
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            libc::signal(libc::SIGQUIT, libc::SIG_DFL);
        }
        Ok(SigSet::empty().thread_set_mask()?)
    }
}

/// Has memory come from NUMA node `node` while it has any, unless the user chose a policy, as with `numactl`.
fn prefer_memory_of(node: u32) {
    let mut mask = [0u64; 16];
    let Some(word) = mask.get_mut((node / u64::BITS) as usize) else { return };
    *word = 1 << (node % u64::BITS);
    let mut policy = libc::MPOL_DEFAULT;
    // SAFETY: the first call writes one `int`, and the second reads the mask, whose length in bits it is told.
    unsafe {
        libc::syscall(libc::SYS_get_mempolicy, &raw mut policy, ptr::null_mut::<u64>(), 0usize, 0usize, 0usize);
        if policy == libc::MPOL_DEFAULT {
            libc::syscall(libc::SYS_set_mempolicy, libc::MPOL_PREFERRED, mask.as_ptr(), 8 * size_of_val(&mask));
        }
    }
}
