//! cnw's command line.

use crate::units::parse_time;
use crate::yod::options::{NodeList, System, parse_choice, parse_memory};
use clap::{Args, CommandFactory, Parser, Subcommand};
use machine::Shape;
use std::ffi::OsString;
use std::net::SocketAddrV4;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

/// One probe may be missed for no fault of the node's, and there is one a second.
const LEAST_SILENCE: Duration = Duration::from_secs(2);

const AFTER_HELP: &str = "\
The machine lives in the private directory CNW_MACHINE, by default under XDG_RUNTIME_DIR. yod uses it while it is up.
The key and the ids of real nodes are kept in CNW_STATE, by default ~/.local/state/catamount.
Options take one dash or two.

Example: cnw boot -nodes 4x2 && yod -sz 8 ./a.out && cnw halt";

/// Boots, tends and measures a machine whose nodes stay up between jobs.
#[derive(Debug, Parser)]
#[command(name = "cnw", version, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

/// What is asked of cnw.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Boot a machine, and return when the nodes of this host are ready
    Boot(Boot),
    /// Show the nodes and the jobs
    Status {
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the last lines of a node's console
    Console {
        /// The node
        #[arg(value_name = "NID")]
        nid: u32,
    },
    /// Show the log of boots, failures and killed jobs
    Events {
        /// As one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Take nodes out, and end their jobs
    Down {
        /// The node, or several as in 0..3,7
        #[arg(value_name = "NID")]
        nids: NodeList,
    },
    /// Boot nodes that are down, and return when they are ready
    Up {
        /// The node, or several as in 0..3,7
        #[arg(value_name = "NID")]
        nids: NodeList,
    },
    /// End a job, and return when its nodes are free
    Kill {
        /// Its number, as cnw status shows it
        job: u32,
    },
    /// Stop the machine, and end its jobs
    Halt,
    /// Write an image from which real nodes boot and join the machine
    Image(Image),
    /// Say what this host offers, and how to get what it lacks
    Doctor,
    /// Measure the nodes, and write a report with plots
    Bench(Box<super::bench::Arguments>),
    /// Load and run a job on a simulated machine of any size
    Simulate(super::simulate::Arguments),
    /// Write the man pages, and completions for bash, zsh and fish
    Manual {
        /// The prefix, such as ~/.local, under whose share directory they go
        #[arg(value_name = "DIR")]
        prefix: std::path::PathBuf,
    },
}

/// What machine to boot.
#[derive(Debug, Args)]
pub struct Boot {
    /// The nodes to start on this host, as count x cores: 2x4,1x2
    #[arg(long, value_name = "SHAPE", required_unless_present = "listen")]
    pub nodes: Option<Shape>,
    /// Memory a node [default: 2G a core, scaled down to fit this host]
    #[arg(long = "mem", value_name = "SIZE", value_parser = parse_memory, requires = "nodes")]
    pub memory: Option<u64>,
    /// The nodes' system; also YOD_OS [default: qk]
    #[arg(long, value_name = "qk|linux", value_parser = parse_choice::<System>)]
    pub os: Option<System>,
    /// Let real nodes join at this IPv4 address of this host; the UDP port is 51834 unless given
    #[arg(long, value_name = "ADDRESS[:PORT]", value_parser = parse_address)]
    pub listen: Option<SocketAddrV4>,
    /// Mark a node down when it has not answered for this long, in seconds or [[H:]M:]S
    #[arg(long, value_name = "TIME", default_value = "20", value_parser = parse_silence)]
    pub silence: Duration,
}

/// What image to write.
#[derive(Debug, Args)]
pub struct Image {
    /// The image, for a disk or a CD. It holds the machine's key
    #[arg(value_name = "FILE", required_unless_present = "netboot", conflicts_with = "netboot")]
    pub file: Option<std::path::PathBuf>,
    /// Write the files of a network boot into this directory instead
    #[arg(long, value_name = "DIR")]
    pub netboot: Option<std::path::PathBuf>,
    /// The machine to join [default: where cnw boot last listened]
    #[arg(long, value_name = "ADDRESS[:PORT]", value_parser = parse_address)]
    pub machine: Option<SocketAddrV4>,
    /// More words for the kernel's command line, such as "nid=7 mtu=9000"
    #[arg(long, value_name = "WORDS")]
    pub append: Option<String>,
}

impl Command {
    /// Reads the command line, with cnw's own name.
    pub fn read(words: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        let mut is_programs = false;
        let with_two_dashes = |word: OsString| match word.as_bytes() {
            b"--" => {
                is_programs = true;
                word
            }
            [b'-', first, _, ..] if first.is_ascii_alphabetic() && !is_programs => {
                OsString::from_iter(["-".as_ref(), word.as_os_str()])
            }
            _ => word,
        };
        Arguments::try_parse_from(words.into_iter().map(with_two_dashes)).map(|arguments| arguments.command)
    }
}

/// The commands, as clap has them.
pub fn definition() -> clap::Command {
    Arguments::command()
}

/// The text of `error`, which may be the help, with options as they are documented.
pub fn render(error: &clap::Error) -> String {
    let with_one_dash = |text: &str| text.replace(" --", " -").replace("'--", "'-");
    let text = Vec::from_iter(error.to_string().split(" -- ").map(with_one_dash)).join(" -- ");
    text.strip_prefix("error: ").map_or_else(|| text.clone(), |mistake| format!("cnw: {mistake}"))
}

fn parse_address(text: &str) -> Result<SocketAddrV4, &'static str> {
    let address = text.parse().or_else(|_| text.parse().map(|ip| SocketAddrV4::new(ip, wire::join::PORT)));
    let address = address.map_err(|_| "it must be an IPv4 address, and perhaps a port, as in 10.0.0.1:51834")?;
    if address.ip().is_unspecified() || address.ip().is_broadcast() || address.ip().is_multicast() {
        return Err("it must be the one address at which the nodes reach the machine's host");
    }
    Ok(address)
}

fn parse_silence(text: &str) -> Result<Duration, String> {
    let time = parse_time(text)?;
    if time < LEAST_SILENCE {
        Err(format!("it must be at least {} seconds", LEAST_SILENCE.as_secs()))
    } else {
        Ok(time)
    }
}
