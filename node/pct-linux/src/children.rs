//! The PCT's children: its ranks, and, since it is a subreaper, every process that they orphan.

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use std::collections::HashSet;
use std::fs;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use wire::remains::WITNESS_VARIABLE;

/// A child that has ended and is not yet reaped, so that its id, and its group's, are still its own.
pub(crate) fn next_ended() -> Option<Pid> {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: `waitid` fills in `info`, or leaves the zeros, which are a valid value whose process id is 0.
    Pid::from_raw(unsafe {
        libc::waitid(libc::P_ALL, 0, info.as_mut_ptr(), libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
        info.assume_init().si_pid()
    })
}

/// Reaps a child that has ended, and returns what it and the children that it waited for used.
pub(crate) fn reap(child: Pid) -> (ExitStatus, libc::rusage) {
    let (mut status, mut usage) = (0, MaybeUninit::zeroed());
    // SAFETY: both pointers are to live values of the right types, and zeros are a valid `rusage`.
    let usage = unsafe {
        libc::wait4(child.as_raw_pid(), &mut status, 0, usage.as_mut_ptr());
        usage.assume_init()
    };
    (ExitStatus::from_raw(status), usage)
}

/// Kills and reaps every descendant, even one that left its process group. Each round's deaths orphan the next.
pub(crate) fn kill_all() {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => continue,
            Ok(None) => {}
            Err(_) => return,
        }
        let mut children = list();
        children.retain(|&child| process::kill_process(child, Signal::KILL).is_ok());
        // What is left runs as another user, and is not ours to end.
        if children.is_empty() {
            return;
        }
        children.into_iter().for_each(|child| _ = reap(child));
    }
}

/// Kills and reaps every child but `spared`, and those that they orphan. It is for a subreaper whose PCT was killed.
pub fn kill_orphans(spared: &[Pid]) {
    loop {
        let mut orphans = list();
        orphans.retain(|child| !spared.contains(child) && process::kill_process(*child, Signal::KILL).is_ok());
        if orphans.is_empty() {
            return;
        }
        orphans.into_iter().for_each(|child| _ = reap(child));
    }
}

/// The children that are left. It is quick if there are none.
pub(crate) fn living() -> Vec<Pid> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if process::waitid(WaitId::All, options).is_ok() { list() } else { Vec::new() }
}

fn list() -> Vec<Pid> {
    let me = process::getpid();
    parents().into_iter().filter(|(_, parent)| *parent == me).map(|(child, _)| child).collect()
}

fn all() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// Every process of the host, lowest id first, and its parent.
pub(crate) fn parents() -> Vec<(Pid, Pid)> {
    let with_parent = |pid: Pid| {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name, in parentheses, may hold anything. After it come the state and the parent.
        let parent = stat.rsplit(|&byte| byte == b')').next()?.split(|&byte| byte == b' ').nth(2)?;
        Some((pid, Pid::from_raw(str::from_utf8(parent).ok()?.parse().ok()?)?))
    };
    all().filter_map(with_parent).collect()
}

/// Kills what is left of the job whose scratch directory is `scratch`, after a PCT was itself killed.
///
/// Those processes are nobody's children now, so they are known by the environment that they started with.
pub fn kill_strays(scratch: &Path) {
    let mark = [WITNESS_VARIABLE.as_bytes(), b"=", scratch.as_os_str().as_bytes(), b"/"].concat();
    let is_stray = |pid: &Pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|variable| variable.starts_with(&mark))
    };
    let mut killed = HashSet::new();
    // They may be making more, so it takes a round that finds none.
    loop {
        let found: Vec<_> = all().filter(|pid| is_stray(pid) && killed.insert(*pid)).collect();
        if found.is_empty() {
            return;
        }
        found.into_iter().for_each(|stray| _ = process::kill_process(stray, Signal::KILL));
    }
}
