//! Running one command at a time, under a limit, and so that it can be stopped.
//!
//! Nothing here wakes while a command runs, since that would be noise in what the command measures.

use crate::results::printable;
use nix::sys::signal::SigSet;
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

/// How long a command may take to clean up when it is stopped. Then it is killed.
const STOP_LIMIT: Duration = Duration::from_secs(15);

/// How much of the end of standard error is read, and how many of the first and last lines of that are shown.
const ERROR_BYTES: u64 = 64 << 10;
const ERROR_LINES: (usize, usize) = (6, 3);
const ERROR_COLUMNS: usize = 400;

enum Event {
    Ended(Instant),
    Signal(i32),
}

/// Runs commands until it is stopped.
#[derive(Debug)]
pub struct Runner {
    sender: Sender<Event>,
    events: Receiver<Event>,
    signal: Cell<Option<i32>>,
}

/// Stops a [`Runner`] from another thread.
#[derive(Debug)]
pub struct Stopper(Sender<Event>);

impl Stopper {
    /// Ends the command that is running, because of `signal`, and lets no other start. A second call kills it.
    pub fn stop(&self, signal: i32) {
        _ = self.0.send(Event::Signal(signal));
    }
}

/// A command that has ended.
pub(crate) struct Ended {
    status: ExitStatus,
    /// The limit, if it was reached.
    overran: Option<Duration>,
    pub seconds: f64,
    pub stdout: String,
    /// The end of it.
    pub stderr: String,
}

impl Default for Runner {
    fn default() -> Self {
        let (sender, events) = mpsc::channel();
        Self { sender, events, signal: Cell::new(None) }
    }
}

impl Runner {
    /// The way to stop it.
    pub fn stopper(&self) -> Stopper {
        Stopper(self.sender.clone())
    }

    /// The signal that has stopped it.
    pub(crate) fn signal(&self) -> Option<i32> {
        if let Ok(Event::Signal(signal)) = self.events.try_recv() {
            self.signal.set(self.signal.get().or(Some(signal)));
        }
        self.signal.get()
    }

    /// Runs `command` in a process group of its own, of which nothing is left afterwards.
    pub(crate) fn run(&self, mut command: Command, limit: Duration, keeps_output: bool) -> Result<Ended, String> {
        let name = command.get_program().to_owned();
        let mut attempt = || -> io::Result<Ended> {
            if self.signal().is_some() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            // Files, unlike pipes, need no reader while the command runs.
            let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
            command.stdin(Stdio::null()).stderr(stderr.try_clone()?).process_group(0);
            command.stdout(if keeps_output { stdout.try_clone()?.into() } else { Stdio::null() });
            let prepare = || {
                process::set_parent_process_death_signal(Some(Signal::TERM))?;
                Ok(SigSet::empty().thread_set_mask()?)
            };
            // SAFETY: `prepare` makes system calls only. It neither allocates nor locks.
            unsafe { command.pre_exec(prepare) };
            let start = Instant::now();
            let mut child = command.spawn()?;
            let (end, overran) = self.wait(Pid::from_child(&child), limit);
            let (status, seconds) = (child.wait()?, (end - start).as_secs_f64());
            let (stdout, stderr) = (tail(stdout, u64::MAX)?, tail(stderr, ERROR_BYTES)?);
            Ok(Ended { status, overran: overran.then_some(limit), seconds, stdout, stderr })
        };
        attempt().map_err(|error| format!("cannot run {name:?}: {}", plain(&error)))
    }

    /// Returns when the process ended, and whether it overran. It is left unreaped, so its id is never another's.
    fn wait(&self, pid: Pid, limit: Duration) -> (Instant, bool) {
        let sender = self.sender.clone();
        thread::spawn(move || {
            _ = retry_on_intr(|| process::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
            sender.send(Event::Ended(Instant::now()))
        });
        let (mut limit, mut next, mut overran) = (limit, Signal::TERM, false);
        loop {
            match self.events.recv_timeout(limit) {
                Ok(Event::Ended(at)) => {
                    _ = process::kill_process_group(pid, Signal::KILL);
                    return (at, overran);
                }
                Ok(Event::Signal(signal)) => self.signal.set(self.signal.get().or(Some(signal))),
                Err(_) => overran = true,
            }
            // One that has been stopped, as for touching the terminal, could not clean up.
            [next, Signal::CONT].into_iter().for_each(|signal| _ = process::kill_process_group(pid, signal));
            (limit, next) = (STOP_LIMIT, Signal::KILL);
        }
    }
}

impl Ended {
    /// Itself if it succeeded, and else what went wrong.
    pub fn succeeded(self) -> Result<Self, String> {
        let ending = match (self.overran, self.status.code()) {
            (None, Some(0)) => return Ok(self),
            (Some(limit), _) => format!("it was stopped after {:.0} s; raise that with -tlimit", limit.as_secs_f64()),
            (None, Some(status)) => format!("it exited with status {status}"),
            (None, None) => format!("it was killed by signal {}", self.status.signal().unwrap_or(0)),
        };
        // Open MPI draws rules around what it says.
        let lines = self.stderr.lines().filter(|line| line.contains(char::is_alphanumeric));
        let mut lines = Vec::from_iter(lines.map(|line| printable(line.trim()).chars().take(ERROR_COLUMNS).collect()));
        let (first, last) = ERROR_LINES;
        if lines.len() > first + last {
            lines.splice(first..lines.len() - last, [String::from("...")]);
        }
        lines.insert(0, ending);
        Err(lines.join("\n"))
    }
}

fn tail(mut file: File, most: u64) -> io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// What `error` says, without its number or what a library has added after that.
pub fn plain(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).into()
}
