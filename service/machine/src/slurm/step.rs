//! `srun`, running one task on each of some hosts of an allocation.

use super::remarks::{self, Cancellation};
use super::task::{self, Answer};
use crate::console::{self, Tail};
use nix::sys::signal::SigSet;
use rustix::io::{FdFlags, fcntl_setfd};
use std::env;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

const OPTIONS: [&str; 8] = [
    "--ntasks-per-node=1",
    // The task has all that the allocation has of its host, and shares that out itself.
    "--whole",
    // Otherwise the step would wait for ever within another, such as an interactive shell.
    "--overlap",
    "--mpi=none",
    "--export=ALL",
    // The launcher decides when the others end, whatever the site's defaults are.
    "--kill-on-bad-exit=0",
    "--wait=0",
    "--no-kill",
];

/// `srun` takes most of Slurm's variables for options. These are the ones that lead it to the cluster and the job.
const KEPT: [&str; 6] =
    ["SLURM_CONF", "SLURM_JOB_ID", "SLURM_CLUSTER_NAME", "SLURM_WORKING_CLUSTER", "SLURM_JWT", "SLURM_SACK_SOCKET"];

/// What happens to a step.
#[derive(Debug)]
pub enum Event {
    /// A task has answered.
    Answer(Answer),
    /// The tasks of these hosts have ended, and not with status 0.
    TasksEnded {
        /// The hosts.
        hosts: Vec<String>,
        /// How, in Slurm's words.
        how: String,
    },
    /// Slurm is ending the step.
    Cancelled(Cancellation),
    /// Slurm will kill every process of the step after this long.
    Doomed(Duration),
    /// `srun` has ended.
    Ended,
}

/// A running step. Dropping it kills `srun`, which has Slurm kill the tasks.
///
/// If this process dies instead, the tasks find the end of their input.
pub struct Step {
    srun: Child,
    orders: Sender<Vec<u8>>,
    remarks: Arc<Mutex<Tail>>,
}

impl Step {
    /// Starts `task` on each of `hosts`, under the `name` that Slurm is to show.
    pub fn start<'a>(
        hosts: impl ExactSizeIterator<Item = &'a str>,
        name: &str,
        task: &Command,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let ((input, mut orders), (answers, output), (errors, error_output)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let (count, list) = (hosts.len(), list_of(hosts)?);
        let mut srun = Command::new("srun");
        srun.args(OPTIONS).args([
            format!("--nodes={count}"),
            format!("--ntasks={count}"),
            format!("--job-name={name}"),
        ]);
        srun.arg(format!("--nodelist=/proc/self/fd/{}", list.as_raw_fd()));
        srun.arg(task.get_program()).args(task.get_args());
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("SRUN_") || text.starts_with("SLURM_") && !KEPT.iter().any(|it| text.starts_with(it)) {
                srun.env_remove(name);
            }
        }
        // A terminal's signals must pass it by, since it would kill the tasks for them. So it would if it found its
        // output closed, and they would have no time to clean up after a launcher that was killed.
        srun.stdin(input).stdout(output).stderr(error_output).process_group(0);
        let inherited: [OwnedFd; 3] = [list.into(), answers.try_clone()?.into(), errors.try_clone()?.into()];
        let prepare = move || {
            SigSet::empty().thread_set_mask()?;
            Ok(inherited.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::empty()))?)
        };
        // SAFETY: `prepare` makes system calls only. It neither allocates nor locks.
        let child = unsafe { srun.pre_exec(prepare) }.spawn()?;
        drop(srun);

        let (sender, queued) = mpsc::channel::<Vec<u8>>();
        let step = Self { srun: child, orders: sender, remarks: Arc::default() };
        let (on_event, tail) = (Arc::new(on_event), Arc::clone(&step.remarks));
        let on_answer = Arc::clone(&on_event);
        let named = || thread::Builder::new().name("srun".into());
        named().spawn(move || queued.iter().try_for_each(|order| orders.write_all(&order)))?;
        let answers = console::lines(answers).filter_map(|line| Answer::parse(&line));
        named().spawn(move || answers.for_each(|answer| on_answer(Event::Answer(answer))))?;
        named().spawn(move || {
            for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                tail.lock().unwrap().push(line.trim_end().into());
                if let Some((hosts, how)) = remarks::ended_tasks(&line) {
                    on_event(Event::TasksEnded { hosts, how: how.into() });
                } else if let Some(cancellation) = remarks::cancellation(&line) {
                    on_event(Event::Cancelled(cancellation));
                } else if let Some(grace) = remarks::grace(&line) {
                    on_event(Event::Doomed(grace));
                }
            }
            on_event(Event::Ended);
        })?;
        Ok(step)
    }

    /// Sends `order` to every task, without waiting. It is on no command line, in no environment and in no file.
    pub fn order(&self, order: &[u8]) {
        // If srun has gone, [`Event::Ended`] says so.
        _ = self.orders.send(task::frame(order));
    }

    /// The last lines that Slurm and the tasks wrote to standard error.
    pub fn remarks(&self) -> Vec<String> {
        self.remarks.lock().unwrap().lines().filter(|line| !line.is_empty()).map(String::from).collect()
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        _ = self.srun.kill();
        _ = self.srun.wait();
    }
}

/// A file with a host on each line. One argument could not name those of a large job.
fn list_of<'a>(hosts: impl Iterator<Item = &'a str>) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("hosts", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all(String::from_iter(hosts.flat_map(|host| [host, "\n"])).as_bytes())?;
    file.rewind().map(|()| file)
}
