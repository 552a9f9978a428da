//! What `cnw bench` does: it measures nodes with ordinary programs, and reports what it found.
//!
//! It knows yod only as a user does, by its options and its report. [`plan`] finds out what can run, [`schedule`]
//! repeats that until the time is spent, and [`report`] shows the [`results`].

mod catalog;
mod compare;
mod host;
mod job;
mod launcher;
mod noise;
mod output;
mod plan;
mod process;
mod programs;
mod progress;
mod records;
mod report;
mod results;
mod schedule;

pub use catalog::{Benchmark, Subject};
pub use launcher::Launcher;
pub use process::{Runner, Stopper};

use job::Jobs;
use output::Output;
use progress::Progress;
use results::Results;
use serde::Serialize;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// What the user asked for.
#[derive(Debug)]
pub struct Request {
    /// What to measure. None means `cores` if there is a program, and else all the others.
    pub benchmarks: Vec<Benchmark>,
    /// The user's program and its arguments, for `cores`.
    pub program: Vec<OsString>,
    /// Where the results go.
    pub out: PathBuf,
    /// Where `io` makes its files, if not there.
    pub files: Option<PathBuf>,
    /// The one system to measure, rather than each that can run.
    pub system: Option<Subject>,
    /// What to compare with.
    pub launcher: Option<Launcher>,
    /// The MPI compiler.
    pub mpicc: Option<PathBuf>,
    /// The ranks on a node, or those of the user's program.
    pub ranks: Option<u32>,
    /// About how long to take in all.
    pub time: Duration,
    /// How often to repeat each measurement, rather than as often as the time allows.
    pub rounds: Option<u32>,
    /// How long one run may take.
    pub limit: Option<Duration>,
}

/// What cnw knows of its surroundings.
#[derive(Debug)]
pub struct Context {
    /// The yod to launch with.
    pub yod: PathBuf,
    /// Where that finds its nodes.
    pub site: Site,
    /// How many cores of this host may be kept busy.
    pub cores: u32,
    /// This host's memory, in bytes.
    pub memory: u64,
}

/// Where nodes come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Site {
    /// They are booted on this host for each job.
    Host,
    /// A standing machine on this host.
    Standing,
    /// A standing machine with nodes elsewhere.
    StandingElsewhere,
    /// A Slurm allocation.
    Slurm,
}

impl Site {
    fn is_this_host(self) -> bool {
        matches!(self, Self::Host | Self::Standing)
    }
}

/// How it went.
#[derive(Debug)]
pub struct Outcome {
    /// The table, and where the rest is.
    pub summary: String,
    /// How many things failed. Each has been named on standard error.
    pub failures: usize,
    /// The signal that cut it short.
    pub signal: Option<i32>,
}

impl Request {
    /// Fills in the benchmarks, or says what contradicts what.
    pub fn settle(&mut self) -> Result<(), &'static str> {
        match (self.benchmarks.contains(&Benchmark::Cores), self.program.is_empty()) {
            (true, true) => return Err("cores needs a program, as in: cnw bench cores -- ./a.out"),
            (false, false) if !self.benchmarks.is_empty() => return Err("only cores takes a program; name it too"),
            (false, false) => self.benchmarks.push(Benchmark::Cores),
            _ => {}
        }
        self.benchmarks.sort();
        self.benchmarks.dedup();
        Ok(())
    }
}

/// Measures what a settled `request` asks for, and writes the results. An error is one that leaves none written.
pub fn run(request: &Request, context: &Context, runner: &Runner) -> Result<Outcome, String> {
    request.launcher.iter().try_for_each(Launcher::check)?;
    let output = Output::open(&request.out, request.files.as_deref())?;
    let mut results = Results::new(request, context);
    let progress = Progress::new();
    if request.launcher.is_none() {
        progress.say(
            "nothing is compared with Catamount unless you name a launcher, as in -launcher 'mpirun -bind-to core'",
        );
    }
    let jobs = Jobs { request, context, runner, scratch: output.scratch(), files: output.files() };
    let mut tasks = plan::make(&jobs, &progress, &mut results)?;
    schedule::run(&mut tasks, &jobs, &progress, &mut results);
    results.cases = tasks.into_iter().map(|task| task.case).filter(|case| case.rounds > 0).collect();
    (results.elapsed_seconds, results.interrupted) = (progress.elapsed(), runner.signal().is_some());
    drop(progress);

    let mut outcome = Outcome { summary: String::new(), failures: results.failures(), signal: runner.signal() };
    if results.interrupted && results.cases.is_empty() {
        return Ok(outcome);
    }
    compare::complete(&mut results);
    let json = serde_json::to_string(&results).expect("the results are plain data") + "\n";
    let (table, (page, plots)) = (report::text(&results), report::page(&results));
    let write = || -> Result<_, String> {
        let paths = (output.write(output::JSON, &json)?, output.write(output::PAGE, &page)?);
        output.write_plots(&plots).map(|()| paths)
    };
    let (json, page) = write().map_err(|cause| format!("{cause}\n{}", table.trim_end()))?;
    outcome.summary = format!("{table}\nReport: {}\nData:   {}\n", page.display(), json.display());
    Ok(outcome)
}
