//! The command line of `cnw bench`, and its surroundings. The `benchmark` crate does the work.

use super::{Failure, USAGE, answer, say};
use crate::units::{count, parse_time};
use crate::yod::cluster::placement;
use crate::yod::error::Context as _;
use crate::yod::options::{self, Options, System, parse_choice, parse_count};
use crate::yod::signals;
use benchmark::{Benchmark, Context, Launcher, Request, Runner, Site, Subject};
use machine::host;
use machine::standing::{Client, Os};
use nix::sys::signal::{SigSet, Signal, raise};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, process};

const AFTER_HELP: &str = "\
Jobs go through yod, so they run on the standing machine or in the Slurm allocation if there is one.
The programs are compiled in the -out directory, which the nodes must be able to see. It gets report.html, results.json
and plots, which replace those of an earlier run. The exit status is 1 if anything failed; the rest is still reported.

Example: cnw bench -launcher 'mpirun -bind-to core' -out results
Example: cnw bench cores -out results -- ./a.out input";

/// What is asked of `cnw bench`.
#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// What to measure [default: all but cores; or cores, if a program is given]
    #[arg(value_name = "noise|memory|network|io|launch|cores", ignore_case = true)]
    names: Vec<Benchmark>,
    /// Where the report and the JSON go
    #[arg(long, value_name = "DIR", default_value = "cnw-bench")]
    out: PathBuf,
    /// Compare with this launcher. It gets -n and the ranks, unless {ranks} stands in it; {nodes} and {ppn} work too
    #[arg(long, value_name = "COMMAND")]
    launcher: Option<Launcher>,
    /// Measure only this system; also YOD_OS [default: each that can run]
    #[arg(long, value_name = "qk|linux", value_parser = parse_choice::<System>)]
    os: Option<System>,
    /// About how long to take in all, in seconds or [[H:]M:]S. Everything runs at least once
    #[arg(long, value_name = "TIME", default_value = "120", value_parser = parse_time)]
    time: Duration,
    /// Repeat each measurement this often, however long that takes [default: as often as -time allows]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    rounds: Option<u32>,
    /// Ranks on a node [default: one a core]; for cores, the ranks of the program [default: 4]
    #[arg(long = "sz", value_name = "N", value_parser = parse_count)]
    ranks: Option<u32>,
    /// The MPI compiler [default: the launcher's, or else mpicc]
    #[arg(long, value_name = "FILE")]
    mpicc: Option<PathBuf>,
    /// Where io makes its files, up to 512 MiB of them [default: the -out directory]
    #[arg(long = "dir", value_name = "DIR")]
    files: Option<PathBuf>,
    /// Give up on a run after this long [default: 90 seconds beyond what it should take; an hour for cores]
    #[arg(long = "tlimit", value_name = "TIME", value_parser = parse_time)]
    limit: Option<Duration>,
    /// For cores: your program and its arguments, after two dashes
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

/// Runs the benchmarks. The standing machine is looked for at `path`.
pub(super) fn run(arguments: Arguments, path: &Path) -> Result<(), Failure> {
    let Arguments { names, out, launcher, os, time, rounds, ranks, mpicc, files, limit, program } = arguments;
    let mut request =
        Request { benchmarks: names, program, out, files, system: None, launcher, mpicc, ranks, time, rounds, limit };
    if let Err(mistake) = request.settle() {
        say(mistake);
        process::exit(USAGE.into());
    }
    let (site, its_system) = site(path)?;
    let system = if os.is_some() { os } else { options::variable("YOD_OS", parse_choice)? }.or(its_system);
    request.system = system.map(|system| if system == System::Qk { Subject::Qk } else { Subject::Linux });
    let yod = env::current_exe().map_or_else(|_| "yod".into(), |own| own.with_file_name("yod"));
    let context = Context { yod, site, cores: host::cores(), memory: host::total_memory() };

    let runner = Runner::default();
    let stopper = runner.stopper();
    let on_signal = move |signal| match signal {
        Signal::SIGTSTP => _ = raise(Signal::SIGSTOP),
        _ => stopper.stop(signal as i32),
    };
    signals::listen(SigSet::empty(), on_signal).cannot("listen for signals")?;
    let outcome = benchmark::run(&request, &context, &runner).map_err(Failure)?;
    answer(&outcome.summary)?;
    match (outcome.signal, outcome.failures) {
        (Some(signal), _) => process::exit(128 + signal),
        (None, 0) => Ok(()),
        (None, failures) => Err(Failure(format!("{} failed", count(failures as u64, "measurement")))),
    }
}

/// Where yod will find its nodes, and what they run if that is settled.
fn site(path: &Path) -> Result<(Site, Option<System>), Failure> {
    // Whether yod would use an allocation depends on its defaults too.
    if let options::Request::Run(job) = Options::read(["true".into()])?
        && placement::find(&job)?.is_some()
    {
        return Ok((Site::Slurm, None));
    }
    let Some(mut machine) = Client::connect(path, &crate::version())? else { return Ok((Site::Host, None)) };
    let status = machine.status()?;
    let site =
        if status.nodes.iter().any(|node| node.mac.is_some()) { Site::StandingElsewhere } else { Site::Standing };
    Ok((site, Some(if status.os == Os::Qk { System::Qk } else { System::Linux })))
}
