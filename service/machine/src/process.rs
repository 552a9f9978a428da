//! The host process that is a node: a QEMU, or a PCT on Linux.

use crate::console::{self, Tail};
use crate::{Event, Listener};
use nix::sys::signal::SigSet;
use rustix::io::{Errno, FdFlags, fcntl_setfd, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};
use wire::Nid;

/// How long a node may take to clean up when it is stopped. Then it is killed.
pub(crate) const STOP_LIMIT: Duration = Duration::from_secs(10);

/// How to start a node's process.
pub(crate) struct Launch {
    /// What to call it in messages.
    pub name: &'static str,
    pub command: Command,
    /// Descriptors that it gets under the numbers that they have here.
    pub inherited: Vec<OwnedFd>,
    /// The signal that ends it, which it also gets if this process dies.
    pub stop: Signal,
    /// The signal that pauses it until `SIGCONT`.
    pub pause: Signal,
}

/// A node's process, which leads a process group so that a terminal's signals pass it by.
///
/// It is not reaped before this is dropped, so its id is never another's.
pub(crate) struct Process {
    child: Child,
    stop: Signal,
    pause: Signal,
    tail: Arc<Mutex<Tail>>,
    /// Disconnects when the process has ended.
    watcher: Receiver<io::Result<Child>>,
}

impl Process {
    /// Starts the process with the `blocked` signals, and tells `listener` of its console and its end.
    pub fn spawn(nid: Nid, launch: Launch, blocked: SigSet, listener: Listener) -> io::Result<Self> {
        let (name, stop, pause) = (launch.name, launch.stop, launch.pause);
        let (console, writer) = io::pipe()?;
        let tail = Arc::<Mutex<Tail>>::default();
        let watched = Watched { nid, name, tail: Arc::clone(&tail), listener };
        let (started, watcher) = mpsc::channel();
        // The parent's death, for `PR_SET_PDEATHSIG`, is that of the thread that forked. So fork from the one thread
        // that is sure to outlast the child: the one that waits for it.
        thread::Builder::new().name(format!("node {nid}")).spawn(move || {
            let child = start(launch, blocked, writer);
            let pid = child.as_ref().map(Pid::from_child).ok();
            if let (Ok(()), Some(pid)) = (started.send(child), pid) {
                watched.watch(pid, console);
            }
        })?;
        let child = watcher.recv().map_err(io::Error::other)??;
        Ok(Self { child, stop, pause, tail, watcher })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn console(&self) -> Vec<String> {
        self.tail.lock().unwrap().lines().map(String::from).collect()
    }

    pub fn pause(&self) {
        self.signal(self.pause);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Tells the process to end, without waiting.
    pub fn stop(&self) {
        self.signal(self.stop);
        // One that has been stopped could not clean up.
        self.resume();
    }

    /// Waits until the process has ended, or until `deadline`.
    pub fn wait(&self, deadline: Instant) {
        _ = self.watcher.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }

    fn signal(&self, signal: Signal) {
        // It can only fail if the group has no live process.
        _ = process::kill_process_group(self.pid(), signal);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        _ = self.child.wait();
    }
}

fn start(launch: Launch, blocked: SigSet, console: io::PipeWriter) -> io::Result<Child> {
    let Launch { mut command, inherited, stop, .. } = launch;
    command.stdin(Stdio::null()).stdout(console.try_clone()?).stderr(console).process_group(0);
    let parent = process::getpid();
    let prepare = move || {
        process::set_parent_process_death_signal(Some(stop))?;
        if process::getppid() != Some(parent) {
            return Err(Errno::SRCH.into());
        }
        blocked.thread_set_mask()?;
        Ok(inherited.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::empty()))?)
    };
    // SAFETY: `prepare` makes system calls only. It neither allocates nor locks.
    unsafe { command.pre_exec(prepare) }.spawn()
}

struct Watched {
    nid: Nid,
    name: &'static str,
    tail: Arc<Mutex<Tail>>,
    listener: Listener,
}

impl Watched {
    /// Follows the console until the process ends. The node goes down once: at a panic, or else at that end.
    fn watch(self, pid: Pid, console: io::PipeReader) {
        let Self { nid, name, tail, listener } = self;
        let mut panicked = false;
        for line in console::lines(console) {
            tail.lock().unwrap().push(line.clone());
            if let Some(reason) = console::panic_reason(&line).filter(|_| !panicked) {
                panicked = true;
                listener(Event::Down { nid, cause: format!("its kernel panicked: {reason}") });
            }
        }
        let ended = retry_on_intr(|| process::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
        let ended = ended.ok().flatten().map(|status| (status.exit_status(), status.terminating_signal()));
        let how = match ended {
            Some((Some(status), _)) => format!("exited with status {status}"),
            Some((_, Some(signal))) => format!("was killed by signal {signal}"),
            _ => "ended".into(),
        };
        let words = tail.lock().unwrap().lines().next_back().map(|line| format!("; its last words were: {line}"));
        // A process gets no chance to say anything about that signal.
        let words = words.filter(|_| ended != Some((None, Some(libc::SIGKILL))));
        if !panicked {
            listener(Event::Down { nid, cause: format!("{name} {how}{}", words.unwrap_or_default()) });
        }
    }
}
