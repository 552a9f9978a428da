//! Running yod in a fresh directory, under a time limit.

use super::namespace::Namespace;
use super::outcome::{Outcome, REPORT, WORK};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Far longer than any test's job needs, even emulated on a busy host.
const LIMIT: Duration = Duration::from_secs(180);

const STDOUT: usize = 0;
const STDERR: usize = 1;

/// A run of yod that has not started.
pub struct Yod {
    command: Command,
    root: TempDir,
    input: Vec<u8>,
    limit: Duration,
}

impl Yod {
    /// yod with these space-separated words. The program may be among them, or follow through [`Yod::arg`].
    pub fn new(words: &str) -> Self {
        let yod = Self::without_report("");
        let report = yod.root.path().join(REPORT);
        yod.arg("-report").arg(report).args(words.split_whitespace())
    }

    /// As [`Yod::new`], but the [`Outcome`] has no report, so the nodes gather their ranks' endings.
    pub fn without_report(words: &str) -> Self {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
            // SAFETY: it installs no handler. Under `nohup`, or in a script's background, yod would inherit these ignored.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        let root = tempfile::Builder::new().prefix("yod-test-").tempdir().unwrap();
        fs::create_dir(root.path().join(WORK)).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_yod"));
        command.args(words.split_whitespace());
        command.current_dir(root.path().join(WORK)).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Cargo's search path would make every dynamic program look through a dozen directories for each library.
        for name in [
            "LD_LIBRARY_PATH",
            "SLURM_JOB_ID",
            "YOD_AGENT",
            "YOD_INTERFACE",
            "YOD_OS",
            "YOD_SILENCE",
            "YOD_SLURM",
            "YOD_TIME_LIMIT",
            "YOD_SMARTMAP",
            "YOD_PORTALS",
            "YOD_CROWDED",
            "OMP_NUM_THREADS",
        ] {
            command.env_remove(name);
        }
        // No xt.conf, and no standing machine of the user's, may change a test's job.
        command.env("YOD_CONFIG", "/dev/null").env("CNW_MACHINE", "/dev/null");
        Self { command, root, input: Vec::new(), limit: LIMIT }
    }

    /// Adds one word.
    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    /// Adds words.
    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(words);
        self
    }

    /// Sets a variable in yod's environment.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Has another command, which these words start, run yod. It undoes [`Yod::stdout`].
    pub fn under(mut self, wrapper: impl AsRef<OsStr>, words: &[&str]) -> Self {
        let mut command = Command::new(wrapper);
        command.args(words).arg(self.command.get_program()).args(self.command.get_args());
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.current_dir(self.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        self.command = command;
        self
    }

    /// Changes the command in any other way. A later [`Yod::under`] keeps only its words and variables.
    pub fn with(mut self, change: impl FnOnce(&mut Command)) -> Self {
        change(&mut self.command);
        self
    }

    /// Has yod run on a host of a private network. It must come after any [`Yod::under`].
    pub fn inside(self, host: &Namespace) -> Self {
        self.with(|command| host.enter(command))
    }

    /// Gives yod these bytes as standard input, rather than none.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = bytes.into();
        self
    }

    /// Sends standard output there, rather than into the [`Outcome`].
    pub fn stdout(mut self, to: impl Into<Stdio>) -> Self {
        self.command.stdout(to);
        self
    }

    /// Changes the time after which the test fails.
    pub fn limit(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    /// The path of `name` in the directory that the job will run in.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(WORK).join(name)
    }

    /// Puts a file in that directory.
    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Puts an executable file in that directory.
    pub fn executable(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let yod = self.file(name, contents);
        fs::set_permissions(yod.path(name), Permissions::from_mode(0o755)).unwrap();
        yod
    }

    /// Runs yod to its end.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().finish()
    }

    /// Starts yod.
    pub fn spawn(self) -> Running {
        let Self { mut command, root, input, limit } = self;
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        thread::spawn(move || stdin.write_all(&input));
        let (sender, chunks) = mpsc::channel();
        if let Some(stdout) = child.stdout.take() {
            collect(stdout, STDOUT, sender.clone());
        }
        collect(child.stderr.take().unwrap(), STDERR, sender);
        let (command, deadline) = (format!("{command:?}"), Instant::now() + limit);
        Running { child: KillOnDrop(child), command, root, chunks, output: Default::default(), deadline }
    }
}

fn collect(mut stream: impl Read + Send + 'static, index: usize, sender: Sender<(usize, Vec<u8>)>) {
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = stream.read(&mut buffer)
            && sender.send((index, buffer[..count].to_vec())).is_ok()
        {}
    });
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// A yod that has started. Dropping it kills yod.
pub struct Running {
    child: KillOnDrop,
    command: String,
    root: TempDir,
    chunks: Receiver<(usize, Vec<u8>)>,
    output: [Vec<u8>; 2],
    deadline: Instant,
}

impl Running {
    /// yod's process id.
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child.0)
    }

    /// The path of `name` in the directory that the job runs in.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(WORK).join(name)
    }

    /// Sends yod a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits until standard output holds `text` at least `times` times, and returns all of it so far.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str, times: usize) -> String {
        while self.text(STDOUT).matches(text).count() < times {
            assert!(self.receive(), "yod ended before printing {text:?}\n{}", self.transcript());
        }
        self.text(STDOUT)
    }

    /// Waits until yod has ended, and nothing holds its output open.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        while self.receive() {}
        let status = self.child.0.wait().unwrap();
        let status = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        let (stdout, stderr) = (self.text(STDOUT), self.text(STDERR));
        let [stdout_bytes, _] = self.output;
        Outcome { status, stdout, stdout_bytes, stderr, command: self.command, root: self.root }
    }

    /// Takes in more output, and says whether there was any.
    #[track_caller]
    fn receive(&mut self) -> bool {
        match self.chunks.recv_timeout(self.deadline.saturating_duration_since(Instant::now())) {
            Ok((index, bytes)) => self.output[index].extend(bytes),
            Err(RecvTimeoutError::Disconnected) => return false,
            Err(RecvTimeoutError::Timeout) => panic!("yod ran past the test's time limit\n{}", self.transcript()),
        }
        true
    }

    fn text(&self, index: usize) -> String {
        String::from_utf8_lossy(&self.output[index]).into_owned()
    }

    fn transcript(&self) -> String {
        format!("{}\n--- stdout\n{}\n--- stderr\n{}", self.command, self.text(STDOUT), self.text(STDERR))
    }
}
