//! What the user asks of yod: `xt.conf` and the environment ([`defaults`]), the command line, and a load file.

mod defaults;
mod load_file;
#[cfg(test)]
mod tests;
mod text;
mod values;
mod words;

pub use values::{NodeList, parse_choice, parse_count, parse_memory};
pub use words::MODES;

use super::error::Error;
use super::plan::Wish;
use crate::units::{parse_size, parse_time};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{ArgAction, Args, CommandFactory, Parser, ValueEnum};
use defaults::Defaults;
use machine::Shape;
use std::env;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;
use values::{parse_ranks, parse_stack, parse_variable};
use wire::job::{PortalsMode, Variable};

const USAGE: &str = "yod [options] program [arguments]
       yod [options] -F loadfile";

const AFTER_HELP: &str = "\
Options end at the program, which is looked for here and then on PATH. They take one dash or two.
Sizes take K, M or G. Rank 0 gets standard input.
A line of a load file is: [yod] [-sz N] [-SN or -VNn] [-list IDS] program [arguments]
Defaults come from lines of 'option = value' in /etc/catamount/xt.conf and ~/.config/catamount/xt.conf.

Exit status:
  0        Every rank returned 0
  1-255    The first rank to fail: its status, 128 + its signal, or its MPI_Abort code; 1 if it left MPI early
  124      The time limit passed
  125      A bad option, a job that does not fit, or a failure of a node or of yod itself
  126      The program cannot be loaded
  127      The program, or a library that it needs, was not found

Example: yod -sz 4 -VN2 ./a.out";

/// Runs a program as the ranks of a parallel job, in a Slurm allocation, on the standing machine, or on nodes that are booted for it.
#[derive(Debug, Parser)]
#[command(name = "yod", version, override_usage = USAGE, no_binary_name = true, after_help = AFTER_HELP)]
#[command(args_override_self = true, disable_help_flag = true, disable_version_flag = true)]
pub struct Options {
    /// What the command line says of the one program, or of all those of a load file.
    #[command(flatten)]
    given: Subset,
    /// Run the programs that the lines of this file name, as one job
    #[arg(long = "F", value_name = "FILE")]
    load_file: Option<PathBuf>,
    /// Cores a rank, for threads; sets OMP_NUM_THREADS if that is unset [default: 1]
    #[arg(long = "d", value_name = "N", value_parser = parse_count)]
    pub depth: Option<u32>,
    /// The nodes' system; also YOD_OS [default: qk]
    #[arg(long, value_name = "qk|linux", hide_possible_values = true, value_parser = parse_choice::<System>)]
    pub os: Option<System>,
    /// The nodes to boot, as count x cores: 2x4,1x2 [default: just what the job needs]
    #[arg(long, value_name = "SHAPE")]
    pub nodes: Option<Shape>,
    /// Whether to run on the hosts of the Slurm allocation that yod is in; also YOD_SLURM [default: on, if it is in one]
    #[arg(long, value_name = "on|off", hide_possible_values = true, value_parser = parse_choice::<Switch>)]
    pub slurm: Option<Switch>,
    /// Memory a node [default: 2G a core, scaled down to fit this host]
    #[arg(long = "mem", value_name = "SIZE", value_parser = parse_memory)]
    pub memory: Option<u64>,
    /// A rank's heap [default: an equal share of the node]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub heap: Option<u64>,
    /// A rank's stack [default: ulimit -s, and at least 16M]
    #[arg(long, value_name = "SIZE", value_parser = parse_stack)]
    pub stack: Option<u64>,
    /// Use 4 KB pages rather than 2 MB ones
    #[arg(long = "small_pages", alias = "small-pages")]
    pub small_pages: bool,
    /// Portals on the ranks' cores, or on a core of its own on each node; also YOD_PORTALS. On Linux, either has MPI use Portals
    #[arg(long, value_name = "generic|accelerated", value_parser = super::portals::parse_mode)]
    pub portals: Option<PortalsMode>,
    /// The fast path between the ranks of a node; also YOD_SMARTMAP [default: on]
    #[arg(long, value_name = "on|off", hide_possible_values = true, value_parser = parse_choice::<Switch>)]
    pub smartmap: Option<Switch>,
    /// End the job after this long, in seconds or [[H:]M:]S; also YOD_TIME_LIMIT
    #[arg(long = "tlimit", value_name = "TIME", value_parser = parse_time)]
    pub time_limit: Option<Duration>,
    /// Add a variable to the environment, which the ranks get from yod with PMI_RANK, PMI_SIZE and YOD_NID
    #[arg(long, value_name = "K=V", value_parser = OsStringValueParser::new().try_map(parse_variable))]
    pub setenv: Vec<Variable>,
    /// Start each line of output with its rank
    #[arg(long)]
    pub label: bool,
    /// Show the ranks' system calls on standard error
    #[arg(long)]
    pub strace: bool,
    /// Print where each rank would run, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Write how each rank ended, and what it and its node used, as JSON
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Say what is being done
    #[arg(long = "v", alias = "verbose", overrides_with = "quiet")]
    pub verbose: bool,
    /// Print no notices
    #[arg(long = "q", alias = "quiet")]
    pub quiet: bool,
    /// Print this help
    #[arg(long, alias = "h", action = ArgAction::Help)]
    help: (),
    /// Print the version
    #[arg(long, alias = "V", action = ArgAction::Version)]
    version: (),
    /// The job's programs, in the order of their ranks.
    #[arg(skip)]
    pub subsets: Vec<Subset>,
    /// What the user asked of the nodes.
    #[arg(skip)]
    pub asked: Asked,
}

/// The ranks that run one program. They have whole nodes.
#[derive(Debug, Clone, Default, Args)]
pub struct Subset {
    /// Ranks, or 'all' for as many as the cores hold; also -size, -np and -n [default: 1, or all of an allocation]
    #[arg(long = "sz", aliases = ["size", "np", "n"], value_name = "N", value_parser = parse_ranks)]
    pub size: Option<Size>,
    /// Ranks a node; also -N. -SN is 1, -VN is 2, and -VN3 is 3 [default: fill each node]
    #[arg(long = "ppn", alias = "N", value_name = "N", value_parser = parse_count)]
    pub ranks_a_node: Option<u32>,
    /// Use these node ids, as in 0..3,7
    #[arg(long, value_name = "IDS")]
    pub list: Option<NodeList>,
    /// The program and its arguments
    #[arg(hide = true)]
    pub command: Vec<OsString>,
    /// The file and line that it comes from, unless that is the command line.
    #[arg(skip)]
    pub origin: Option<String>,
}

impl Subset {
    /// `message`, which is about this subset, with where that comes from.
    pub fn blame(&self, message: impl Display) -> String {
        self.origin.as_ref().map_or_else(|| message.to_string(), |origin| format!("{origin}: {message}"))
    }
}

/// Which options about the nodes come from the command line or the environment. In `xt.conf` they are mere defaults.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Asked {
    /// `-os`.
    pub os: bool,
    /// `-nodes`.
    pub nodes: bool,
    /// `-mem`.
    pub memory: bool,
}

/// How many ranks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    /// This many.
    Ranks(u32),
    /// As many as the cores hold.
    All,
}

/// What nodes run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum System {
    /// Our kernel, in QEMU.
    Qk,
    /// This host's Linux.
    Linux,
}

/// Whether a feature is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Switch {
    /// It is.
    On,
    /// It is not.
    Off,
}

/// What a command line asks for.
#[derive(Debug)]
pub enum Request {
    /// A job.
    Run(Box<Options>),
    /// This text: the help, or the version.
    Print(String),
}

impl Options {
    /// Reads the words after yod's own name, and all that completes them.
    pub fn read(words: impl IntoIterator<Item = OsString>) -> Result<Request, Error> {
        Self::read_with(words, Defaults::find).map_err(Error::launcher)
    }

    /// A mistake in the defaults does not keep `-help` from working, so they are looked for late.
    fn read_with(
        words: impl IntoIterator<Item = OsString>,
        defaults: impl FnOnce() -> Result<Defaults, String>,
    ) -> Result<Request, String> {
        let words = words::rewrite(words)?;
        let typed = match Self::try_parse_from(&words) {
            Ok(options) => options,
            Err(error) if error.use_stderr() => return Err(words::explain(&error)),
            Err(text) => return Ok(Request::Print(text.to_string().replace("      --", "  -"))),
        };
        let defaults = defaults()?;
        // Of two values for one option, the later counts.
        let mut options =
            Self::try_parse_from(defaults.words().chain(words)).map_err(|error| words::explain(&error))?;
        let os = typed.os.is_some() || defaults.environment_sets("os");
        options.asked = Asked { os, nodes: typed.nodes.is_some(), memory: typed.memory.is_some() };
        options.subsets = match (&options.load_file, &options.given) {
            (None, given) if given.command.is_empty() => return Err("no program was given; try yod -help".into()),
            (None, given) => vec![given.clone()],
            (Some(_), Subset { command, .. }) if !command.is_empty() => {
                return Err(format!("-F names the programs, so '{}' cannot follow it", command[0].display()));
            }
            (Some(_), Subset { size: Some(_), .. }) => return Err("with -F, -sz goes on the file's lines".into()),
            (Some(path), given) => load_file::read(path, given)?,
        };
        Ok(Request::Run(Box::new(options)))
    }

    /// The options that `line` gives, without any defaults.
    #[cfg(test)]
    pub fn of(line: &str) -> Self {
        match Self::read_with(line.split_whitespace().map(OsString::from), || Ok(Defaults::default())) {
            Ok(Request::Run(options)) => *options,
            other => panic!("{line} gives {other:?}"),
        }
    }

    /// What is to be planned.
    pub fn wish(&self) -> Wish<'_> {
        Wish { subsets: &self.subsets, depth: self.depth.unwrap_or(1), spare_cores: self.is_accelerated().into() }
    }

    /// What the nodes run.
    pub fn system(&self) -> System {
        self.os.unwrap_or(System::Qk)
    }

    /// Whether Portals is to have a core of its own.
    pub fn is_accelerated(&self) -> bool {
        self.portals == Some(PortalsMode::Accelerated)
    }

    /// Whether ranks load libsmartmap.
    pub fn uses_smartmap(&self) -> bool {
        self.smartmap != Some(Switch::Off)
    }
}

/// The options, as clap has them.
pub fn definition() -> clap::Command {
    Options::command()
}

/// The value of the environment variable `name`, unless it is unset or empty.
pub fn variable<T, E: Display>(name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Option<T>, Error> {
    let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let value = value.to_string_lossy();
    parse(&value).map(Some).map_err(|cause| Error::launcher(format_args!("bad value '{value}' for {name}: {cause}")))
}
