//! yod's command line, and the variables that stand in for options.

use super::error::Error;
use crate::units::{parse_size, parse_time};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgAction, CommandFactory, Parser, ValueEnum};
use machine::Shape;
use std::ffi::OsString;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, str};
use wire::RankMap;
use wire::job::{PortalsMode, Variable};

/// The least that the C library can start on.
const MIN_STACK: u64 = 64 << 10;

const AFTER_HELP: &str = "\
Options end at the program, which is looked for here and then on PATH. They take one dash or two.
Sizes take K, M or G. Rank 0 gets standard input.

Exit status:
  0        Every rank returned 0
  1-255    The first rank to fail: its status, 128 + its signal, or its MPI_Abort code; 1 if it left MPI early
  124      The time limit passed
  125      A bad option, a job that does not fit, or a failure of a node or of yod itself
  126      The program cannot be loaded
  127      The program, or a library that it needs, was not found

Example: yod -sz 4 -VN2 ./a.out";

/// Runs a program as the ranks of a parallel job, on nodes that are booted for it.
#[derive(Debug, Parser)]
#[command(name = "yod", version, override_usage = "yod [options] program [arguments]", after_help = AFTER_HELP)]
#[command(args_override_self = true, disable_help_flag = true, disable_version_flag = true)]
pub struct Options {
    /// Ranks, or 'all' for as many as the cores hold; also -size, -np and -n [default: 1]
    #[arg(long = "sz", aliases = ["size", "np", "n"], value_name = "N", value_parser = parse_ranks)]
    pub size: Option<Size>,
    /// Ranks a node; also -N. -SN is 1, -VN is 2, and -VN3 is 3 [default: fill each node]
    #[arg(long = "ppn", alias = "N", value_name = "N", value_parser = parse_count)]
    pub ranks_a_node: Option<u32>,
    /// Cores a rank, for threads; sets OMP_NUM_THREADS if that is unset [default: 1]
    #[arg(long = "d", value_name = "N", value_parser = parse_count)]
    pub depth: Option<u32>,
    /// The nodes' system, qk or linux; also YOD_OS [default: qk]
    #[arg(long, value_name = "OS", hide_possible_values = true, value_parser = parse_choice::<System>)]
    pub os: Option<System>,
    /// The nodes to boot, as count x cores: 2x4,1x2 [default: just what the job needs]
    #[arg(long, value_name = "SHAPE")]
    pub nodes: Option<Shape>,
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
    /// generic, or accelerated by a core of its own on each node; also YOD_PORTALS. On Linux, either has MPI use Portals
    #[arg(long, value_name = "MODE", value_parser = super::portals::parse_mode)]
    pub portals: Option<PortalsMode>,
    /// The fast path between the ranks of a node, on or off; also YOD_SMARTMAP [default: on]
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
    /// The program and its arguments
    #[arg(hide = true, required = true)]
    pub command: Vec<OsString>,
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, serde::Serialize)]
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
    /// Reads the words after yod's own name.
    pub fn read(words: impl IntoIterator<Item = OsString>) -> Result<Request, Error> {
        match Self::try_parse_from(rewrite(words)?) {
            Ok(options) => Ok(Request::Run(Box::new(options))),
            Err(error) if error.use_stderr() => Err(Error::launcher(explain(&error))),
            Err(text) => Ok(Request::Print(text.to_string().replace("      --", "  -"))),
        }
    }

    /// Fills in from the environment what the command line left out.
    pub fn add_environment(&mut self) -> Result<(), Error> {
        self.os = or_variable(self.os, "YOD_OS", parse_choice)?;
        self.smartmap = or_variable(self.smartmap, "YOD_SMARTMAP", parse_choice)?;
        self.portals = or_variable(self.portals, "YOD_PORTALS", super::portals::parse_mode)?;
        self.time_limit = or_variable(self.time_limit, "YOD_TIME_LIMIT", parse_time)?;
        Ok(())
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

/// The value of the environment variable `name`, unless it is unset or empty.
pub fn variable<T, E: Display>(name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Option<T>, Error> {
    let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let value = value.to_string_lossy();
    parse(&value).map(Some).map_err(|cause| Error::launcher(format_args!("bad value '{value}' for {name}: {cause}")))
}

fn or_variable<T, E: Display>(
    given: Option<T>,
    name: &str,
    parse: fn(&str) -> Result<T, E>,
) -> Result<Option<T>, Error> {
    if given.is_some() { Ok(given) } else { variable(name, parse) }
}

/// Turns the words into what clap parses: `--name=value` for each option, and `--` before the program.
fn rewrite(words: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>, Error> {
    let definition = Options::command();
    let takes_value = |name: &str| {
        let has_name = |arg: &&clap::Arg| {
            arg.get_long() == Some(name) || arg.get_all_aliases().is_some_and(|names| names.contains(&name))
        };
        definition.get_arguments().find(has_name).is_some_and(|arg| arg.get_action().takes_values())
    };
    let mut words = words.into_iter().peekable();
    let mut rewritten = vec![OsString::from("yod")];
    while let Some(word) = words.next_if(|word| word.len() > 1 && word.as_bytes().starts_with(b"-")) {
        let bare = word.as_bytes().strip_prefix(b"--").unwrap_or(&word.as_bytes()[1..]);
        let mut option = OsString::from("--");
        match str::from_utf8(bare) {
            Ok("") => break,
            Ok("SN") => option.push("ppn=1"),
            Ok("VN") => option.push("ppn=2"),
            Ok(mode) if mode.starts_with("VN") => {
                let ranks = parse_count(&mode[2..]).map_err(|cause| format!("bad option -{mode}: after -VN, {cause}"));
                option.push(format!("ppn={}", ranks.map_err(Error::launcher)?));
            }
            Ok(name) if takes_value(name) => {
                let value = words.next().ok_or_else(|| Error::launcher(format_args!("-{name} needs a value")))?;
                option.extend([name.as_ref(), "=".as_ref(), value.as_os_str()]);
            }
            _ => option.push(std::ffi::OsStr::from_bytes(bare)),
        }
        rewritten.push(option);
    }
    rewritten.push("--".into());
    rewritten.extend(words);
    Ok(rewritten)
}

/// Says in one line what clap found wrong, with options as they are documented.
fn explain(error: &clap::Error) -> String {
    let text = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => Some(text.as_str()),
        _ => None,
    };
    let option = |kind| Some(text(kind)?.strip_prefix('-')?.split([' ', '=']).next()?.to_owned());
    let name = option(ContextKind::InvalidArg).unwrap_or_default();
    match (error.kind(), std::error::Error::source(error)) {
        (ErrorKind::UnknownArgument, _) => match suggest(&name).or(option(ContextKind::SuggestedArg)) {
            Some(similar) => format!("unknown option {name}; did you mean {similar}?"),
            None => format!("unknown option {name}; yod -help lists the options"),
        },
        (ErrorKind::MissingRequiredArgument, _) => "no program was given; try yod -help".into(),
        (ErrorKind::TooManyValues, _) => format!("{name} takes no value"),
        (ErrorKind::InvalidValue, _) => format!("{name} needs a value"),
        (_, Some(cause)) => {
            format!("bad value '{}' for {name}: {cause}", text(ContextKind::InvalidValue).unwrap_or_default())
        }
        (kind, None) => kind.to_string(),
    }
}

/// Catches the slips that clap cannot: `-vn4`, which it does not know, and `-np4`.
fn suggest(option: &str) -> Option<String> {
    let (name, number) = option.split_at(option.find(|c: char| c.is_ascii_digit()).unwrap_or(option.len()));
    match name.to_ascii_uppercase().as_str() {
        "-VN" => Some(format!("-VN{number}")),
        "-SN" => Some("-SN".into()),
        "-SZ" | "-NP" | "-N" | "-D" | "-PPN" if !number.is_empty() => Some(format!("{name} {number}")),
        _ => None,
    }
}

fn parse_count(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| (1..=RankMap::MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("give a whole number from 1 to {}", RankMap::MAX_RANKS))
}

fn parse_ranks(text: &str) -> Result<Size, String> {
    if text == "all" { Ok(Size::All) } else { parse_count(text).map(Size::Ranks).map_err(|cause| cause + ", or all") }
}

fn parse_choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text, true).map_err(|_| {
        let names = T::value_variants().iter().filter_map(|value| Some(value.to_possible_value()?.get_name().into()));
        format!("it must be {}", names.collect::<Vec<String>>().join(" or "))
    })
}

fn parse_memory(text: &str) -> Result<u64, String> {
    size_from(qk_abi::boot::MIN_MEMORY, text)
}

fn parse_stack(text: &str) -> Result<u64, String> {
    size_from(MIN_STACK, text)
}

fn size_from(least: u64, text: &str) -> Result<u64, String> {
    let size = parse_size(text)?;
    if size < least { Err(format!("it must be at least {}", crate::units::size(least))) } else { Ok(size) }
}

fn parse_variable(text: OsString) -> Result<Variable, &'static str> {
    let bytes = text.as_bytes();
    let equals = bytes.iter().position(|&byte| byte == b'=').filter(|&at| at > 0).ok_or("give NAME=VALUE")?;
    Ok(Variable::text(&bytes[..equals], &bytes[equals + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Request, Error> {
        Options::read(line.split_whitespace().map(OsString::from))
    }

    fn options(line: &str) -> Options {
        let Ok(Request::Run(options)) = read(line) else { panic!("{line}: {:?}", read(line)) };
        *options
    }

    #[test]
    fn every_spelling_of_the_size_and_the_ranks_a_node() {
        for line in ["-sz 4", "-size 4", "-np 4", "-n 4", "--sz 4", "--np=4", "-sz=4", "-n 2 -sz 4"] {
            assert_eq!(options(&format!("{line} a")).size, Some(Size::Ranks(4)), "{line}");
        }
        for (line, ranks) in [("-SN", 1), ("-VN", 2), ("-VN12", 12), ("--VN3", 3), ("-N 5", 5), ("-SN -ppn 6", 6)] {
            assert_eq!(options(&format!("{line} a")).ranks_a_node, Some(ranks), "{line}");
        }
    }

    #[test]
    fn options_end_at_the_program() {
        let options = options("-label -setenv A=-b=c -report -r a.out -sz 3 -- -help");
        assert_eq!(options.command, ["a.out", "-sz", "3", "--", "-help"]);
        assert_eq!((options.size, options.label, options.report), (None, true, Some("-r".into())));
        assert_eq!(options.setenv, [Variable::text("A", "-b=c")]);
        assert_eq!(self::options("-- -odd-name").command, ["-odd-name"]);
    }

    #[test]
    fn a_mistake_names_the_option_and_the_cure() {
        for (line, message) in [
            ("-lable a", "unknown option -lable; did you mean -label?"),
            ("-vn4 a", "unknown option -vn4; did you mean -VN4?"),
            ("-np4 a", "unknown option -np4; did you mean -np 4?"),
            ("-xyzzy a", "unknown option -xyzzy; yod -help lists the options"),
            ("-sz", "-sz needs a value"),
            ("-label=1 a", "-label takes no value"),
            ("-sz 2", "no program was given; try yod -help"),
            ("-sz -1 a", "bad value '-1' for -sz: give a whole number from 1 to 2147483647, or all"),
            ("-VN0 a", "bad option -VN0: after -VN, give a whole number from 1 to 2147483647"),
            ("-mem 512 a", "bad value '512' for -mem: it must be at least 64 MiB"),
            ("-os dos a", "bad value 'dos' for -os: it must be qk or linux"),
            ("-portals fast a", "bad value 'fast' for -portals: it must be generic or accelerated"),
            ("-setenv =1 a", "bad value '=1' for -setenv: give NAME=VALUE"),
        ] {
            assert_eq!(read(line).unwrap_err(), Error::launcher(message));
        }
    }
}
