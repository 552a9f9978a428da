//! One run of one case.

use crate::catalog::{Benchmark, Measure, Subject, Variant};
use crate::process::{Ended, Runner, plain};
use crate::records::{self, Records};
use crate::results::{Case, Kind, Layout, Marks, command_line};
use crate::{Context, Request};
use serde::Deserialize;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

/// A program that does nothing.
pub const TRUE: &str = "/bin/true";

/// How long a run may take beyond a few times what it measures for, and how long the user's program may take.
const LIMIT: Duration = Duration::from_secs(90);
const PROGRAM_LIMIT: Duration = Duration::from_secs(3600);

/// yod keeps the limit itself, and says where the ranks were. It counts from the load, so it gets this much longer.
const BOOT_LIMIT: Duration = Duration::from_secs(70);

/// All that is needed to run jobs.
pub struct Jobs<'a> {
    pub request: &'a Request,
    pub context: &'a Context,
    pub runner: &'a Runner,
    /// Where the programs are.
    pub scratch: &'a Path,
    /// Where `io` makes its files.
    pub files: &'a Path,
}

/// A case, and how to run it.
pub struct Task {
    pub case: Case,
    /// How long one run measures.
    pub seconds: f64,
    /// The bytes that one of its arrays may have.
    pub room: u64,
    /// Whether it has failed, or turned out to be impossible.
    pub is_dropped: bool,
}

/// Why a run gave nothing.
pub type Setback = (Kind, String);

/// What is used of yod's report.
#[derive(Debug, Deserialize)]
pub struct Report {
    accel: Option<String>,
    crowded: bool,
    ranks: Vec<Rank>,
    nodes: Vec<Node>,
}

#[derive(Debug, Deserialize)]
struct Rank {
    elapsed_seconds: Option<f64>,
    page_size: Option<u64>,
}

#[derive(Debug, Deserialize)]
struct Node {
    cores: u32,
    memory_bytes: u64,
    portals: Option<Portals>,
}

#[derive(Debug, Deserialize)]
struct Portals {
    sent: Flow,
}

#[derive(Debug, Deserialize)]
struct Flow {
    messages: u64,
}

impl Report {
    pub fn marks(&self) -> Marks {
        Marks { emulated: matches!(self.accel.as_deref(), Some("tcg" | "icount")), oversubscribed: self.crowded }
    }

    /// The memory of the smallest node.
    pub fn memory(&self) -> Option<u64> {
        self.nodes.iter().map(|node| node.memory_bytes).min()
    }

    /// Why the job was not what `case` is meant to measure, if it was not.
    fn misfit(&self, case: &Case) -> Option<&'static str> {
        let sent_nothing = |node: &Node| node.portals.as_ref().is_none_or(|portals| portals.sent.messages == 0);
        if case.variant == Variant::Accelerated && self.nodes.iter().any(|node| node.cores <= case.layout.ranks_a_node)
        {
            Some("a node has no core to spare for it")
        } else if case.variant.uses_portals() && self.nodes.iter().all(sent_nothing) {
            Some("this MPI does not use Portals; it needs libfabric support")
        } else {
            None
        }
    }
}

impl Jobs<'_> {
    fn yod(&self, system: Subject) -> Command {
        let mut command = Command::new(&self.context.yod);
        command.args(["-q", "-os", if system == Subject::Qk { "qk" } else { "linux" }, "-d", "1"]);
        command.env_remove("YOD_PORTALS");
        command
    }

    /// The ranks that each node would get, of a job that has `layout` or else all there is.
    pub fn placement(&self, system: Subject, layout: Option<Layout>) -> Result<Vec<u32>, String> {
        let mut command = self.yod(system);
        command.args(layout.map_or_else(|| vec!["-sz".into(), "all".into()], size_options)).args(["-dry-run", TRUE]);
        let listed = self.runner.run(command, LIMIT, true)?.succeeded()?.stdout;
        let nids = Vec::from_iter(listed.lines().filter_map(|line| line.strip_prefix("rank ")?.split(' ').nth(2)));
        Ok(nids.chunk_by(|one, next| one == next).map(|ranks| ranks.len() as u32).collect())
    }

    /// Runs a program that does nothing, to see whether jobs work at all.
    pub fn try_out(&self, subject: Subject, layout: Layout) -> Result<Option<Report>, String> {
        let command = self.command(subject, Variant::Bare, layout, self.request.limit.unwrap_or(LIMIT), &[TRUE.into()]);
        self.runner.run(command.0, command.1, false)?.succeeded()?;
        self.report(subject)
    }

    /// The command that starts `program`, and the time after which to stop it.
    fn command(
        &self,
        subject: Subject,
        variant: Variant,
        layout: Layout,
        limit: Duration,
        program: &[OsString],
    ) -> (Command, Duration) {
        if let (Subject::Launcher, Some(launcher)) = (subject, &self.request.launcher) {
            let words = launcher.start(layout);
            let mut command = Command::new(&words[0]);
            // As yod does, it looks in the current directory first.
            let here = Path::new(".").join(&program[0]);
            command
                .args(&words[1..])
                .arg(if here.is_file() { here.as_os_str() } else { &program[0] })
                .args(&program[1..]);
            return (command, limit);
        }
        let mut command = self.yod(subject);
        command.args(size_options(layout)).args(variant.yod_options());
        command
            .arg("-tlimit")
            .arg(limit.as_secs_f64().to_string())
            .arg("-report")
            .arg(self.scratch.join("report.json"));
        command.args(program);
        (command, limit + BOOT_LIMIT)
    }

    fn report(&self, subject: Subject) -> Result<Option<Report>, String> {
        if subject == Subject::Launcher {
            return Ok(None);
        }
        let text = fs::read(self.scratch.join("report.json")).map_err(|error| error.to_string());
        let report = text.and_then(|text| serde_json::from_slice(&text).map_err(|error| error.to_string()));
        report.map_err(|cause| format!("cannot read yod's report: {cause}"))
    }

    /// Runs `task` once more, and adds what it measured to its case.
    pub fn run(&self, task: &mut Task) -> Result<(), Setback> {
        let failed = |cause| (Kind::Failed, cause);
        let Task { case, seconds, room, .. } = task;
        // What a failed run leaves must not be in the next one's way.
        let files = (case.benchmark == Benchmark::Io).then(|| tempfile::tempdir_in(self.files)).transpose();
        let files = files.map_err(|error| failed(format!("cannot write in {:?}: {}", self.files, plain(&error))))?;
        let files = files.as_ref().map_or(self.files, TempDir::path);
        let (program, limit) = match (case.benchmark, case.variant) {
            (Benchmark::Cores, _) => (self.request.program.clone(), PROGRAM_LIMIT),
            (_, Variant::Bare) => (vec![TRUE.into()], LIMIT),
            (benchmark, _) => {
                let numbers =
                    [case.layout.ranks.to_string(), format!("{seconds:.3}"), room.to_string()].map(Into::into);
                let program = [self.scratch.join(benchmark.name()).into()].into_iter().chain(numbers);
                (program.chain([files.into()]).collect(), LIMIT + Duration::from_secs(4 * *seconds as u64))
            }
        };
        let is_ours = case.benchmark != Benchmark::Cores && case.variant != Variant::Bare;
        let limit = self.request.limit.unwrap_or(limit);
        let (command, limit) = self.command(case.subject, case.variant, case.layout, limit, &program);
        case.command = command_line([command.get_program()].into_iter().chain(command.get_args()));
        let ended = self.runner.run(command, limit, is_ours).map_err(failed)?;
        if let Some(complaint) = records::complaint(&ended.stderr).filter(|_| is_ours) {
            return Err(complaint);
        }
        let ended = ended.succeeded().map_err(failed)?;
        let records = if is_ours { Records::read(case.benchmark, &ended.stdout) } else { Ok(Records::default()) };
        let (records, report) = (records.map_err(failed)?, self.report(case.subject).map_err(failed)?);
        if let Some(misfit) = report.as_ref().and_then(|report| report.misfit(case)) {
            return Err((Kind::Skipped, misfit.into()));
        }
        if let Some(hosts) = records.hosts.filter(|&hosts| report.is_none() && hosts != case.layout.nodes()) {
            let nodes = case.layout.nodes();
            return Err(failed(format!(
                "its hosts number {hosts}, and the job's nodes {nodes}; place ranks with {{nodes}} or {{ppn}}"
            )));
        }
        record(case, &ended, records, report);
        Ok(())
    }
}

fn size_options(layout: Layout) -> Vec<String> {
    vec!["-sz".into(), layout.ranks.to_string(), "-ppn".into(), layout.ranks_a_node.to_string()]
}

fn record(case: &mut Case, ended: &Ended, records: Records, report: Option<Report>) {
    case.rounds += 1;
    case.node = records.node;
    case.marks.emulated |= records.emulated;
    records.figures.into_iter().for_each(|(measure, bytes, value)| case.add(measure, bytes, value));
    let mut add = |name, value| case.add(Measure::named(name), None, value);
    if !records.trace.cores.is_empty() {
        records.trace.figures().into_iter().for_each(|(name, value)| add(name, value));
        case.traces.push(records.trace);
    }
    let ranks = || report.iter().flat_map(|report| &report.ranks);
    let longest = ranks().filter_map(|rank| rank.elapsed_seconds).reduce(f64::max).filter(|&seconds| seconds > 0.0);
    let timings = match (case.benchmark, case.variant) {
        (Benchmark::Launch, Variant::Bare) => vec![("launch_bare", Some(ended.seconds * 1e3))],
        (Benchmark::Launch, _) => vec![("launch_mpi", Some(ended.seconds * 1e3))],
        (Benchmark::Cores, _) => vec![("program_time", longest), ("job_time", Some(ended.seconds))],
        _ => vec![],
    };
    for (name, value) in timings {
        value.into_iter().for_each(|value| case.add(Measure::named(name), None, value));
    }
    case.node.page_size = ranks().filter_map(|rank| rank.page_size).min();
    if let Some(report) = report {
        case.marks = case.marks | report.marks();
        case.node.accel = report.accel;
    }
}
