//! cnw: boots a standing machine, shows how it is, and tends and measures its nodes.

mod arguments;
mod bench;
mod doctor;
mod image;
mod show;
mod simulate;

pub(crate) use arguments::definition;

use crate::yod::error::{Context, Error, plain};
use crate::yod::nodes::{self, Hardware};
use crate::yod::options::{self, NodeList, System, parse_choice};
use crate::yod::print;
use arguments::{Boot, Command};
use machine::standing::{self, Client, Config, Directory, Listen, Registry};
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use wire::{JobId, Nid};

/// The status for a bad command line. Any other failure gives 1.
const USAGE: u8 = 2;

/// Why a command failed.
struct Failure(String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error.message)
    }
}

impl From<standing::Error> for Failure {
    fn from(error: standing::Error) -> Self {
        Self(plain(error))
    }
}

/// Runs cnw with this process's arguments.
pub fn main() -> ExitCode {
    if let Some(status) = machine::serve_if_node() {
        return status;
    }
    let done = match Command::read(std::env::args_os()) {
        Ok(command) => run(command, &Directory::path_from_environment()),
        Err(mistake) if mistake.use_stderr() => {
            _ = io::stderr().write_all(arguments::render(&mistake).as_bytes());
            return USAGE.into();
        }
        Err(help) => answer(&arguments::render(&help)),
    };
    done.map_err(|Failure(message)| say(message)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(command: Command, path: &Path) -> Result<(), Failure> {
    match command {
        Command::Boot(wish) => boot(path, wish),
        Command::Status { json: false } => answer(&show::status(&connect(path)?.status()?)),
        Command::Status { json: true } => {
            let text = serde_json::to_string_pretty(&connect(path)?.status()?).expect("a status has only plain data");
            answer(&(text + "\n"))
        }
        Command::Console { nid } => answer(&show::lines(connect(path)?.console(Nid(nid))?)),
        Command::Events { json } => {
            let entries = if path.is_dir() { Directory::open(path)?.events()? } else { None };
            let entries = entries.ok_or_else(|| Failure(format!("no machine has been booted in {path:?}")))?;
            let as_json = |entry| serde_json::to_string(entry).expect("an entry has only plain data");
            answer(&if json { show::lines(entries.iter().map(as_json)) } else { show::events(&entries) })
        }
        Command::Down { nids } => for_each_node(path, &nids, Client::down),
        Command::Up { nids } => for_each_node(path, &nids, Client::up),
        Command::Kill { job } => Ok(connect(path)?.kill(JobId(job))?),
        Command::Halt => {
            if !standing::halt(path)? {
                say(format_args!("no machine was up in {path:?}"));
            }
            Ok(())
        }
        Command::Manual { prefix } => {
            Ok(crate::manual::install(&prefix).cannot(format_args!("write under {prefix:?}"))?)
        }
        Command::Bench(arguments) => bench::run(*arguments, path),
        Command::Image(wish) => write_image(wish),
        Command::Simulate(arguments) => simulate::run(&arguments),
        Command::Doctor => answer(&doctor::examine(path)),
    }
}

fn boot(path: &Path, Boot { nodes, memory, os, listen, silence }: Boot) -> Result<(), Failure> {
    let os = if os.is_some() { os } else { options::variable("YOD_OS", parse_choice)? }.unwrap_or(System::Qk);
    if listen.is_some() && os != System::Qk {
        return Err(Failure("real nodes run qk, so a machine of Linux nodes cannot listen for them".into()));
    }
    let nodes = nodes.map(|shape| nodes::of_shape(os, &shape, memory)).transpose().map_err(Failure)?;
    let (system, faults, notice) = match nodes.is_some().then(|| Hardware::find(os)).transpose()? {
        Some(Hardware { system, faults, notice }) => (Some(system), faults, notice),
        None => (None, options::variable("YOD_LINK_FAULTS", str::parse)?.unwrap_or_default(), None),
    };
    let listen = listen.map(|address| Registry::from_environment().map(|registry| Listen { address, registry }));
    let (nodes, listen) = (nodes.unwrap_or_default(), listen.transpose()?);
    standing::boot(
        Directory::create(path)?,
        Config { system, nodes, listen, faults, silence, version: crate::version() },
    )?;
    notice.into_iter().for_each(say);
    Ok(())
}

fn write_image(arguments::Image { file, netboot, machine, append }: arguments::Image) -> Result<(), Failure> {
    let registry = Registry::from_environment()?;
    let machine = if machine.is_some() { machine } else { registry.address()? };
    let words = machine.map(|machine| format!("machine={machine} ")).unwrap_or_default() + &append.unwrap_or_default();
    let command_line = qk_abi::boot::CommandLine::parse(&words).map_err(|bad| Failure(bad.to_string()))?;
    if command_line.machine.is_none() {
        return Err(Failure(
            "the nodes need a machine to join; name it with -machine, or first run cnw boot -listen".into(),
        ));
    }
    let target = file.map(image::Target::File).or(netboot.map(image::Target::Netboot)).expect("one is required");
    let settings = qk_abi::boot::Settings { key: registry.key()?, build: crate::version().for_nodes(), local: None };
    image::write(&image::Request { target, command_line }, settings).map_err(Failure)
}

/// Does `action` to each node, or to none if the machine lacks one of them.
fn for_each_node(
    path: &Path,
    nids: &NodeList,
    action: fn(&mut Client, Nid) -> Result<(), standing::Error>,
) -> Result<(), Failure> {
    let mut machine = connect(path)?;
    let status = machine.status()?;
    let mut nids = nids.ranges().iter().cloned().flatten().map(Nid);
    if let Some(missing) = nids.clone().find(|&nid| status.node(nid).is_none()) {
        return Err(Failure(status.lacks(missing)));
    }
    Ok(nids.try_for_each(|nid| action(&mut machine, nid))?)
}

fn connect(path: &Path) -> Result<Client, Failure> {
    let machine = Client::connect(path, &crate::version())?;
    machine.ok_or_else(|| Failure(format!("no machine is up in {path:?}; start one with cnw boot -nodes SHAPE")))
}

fn answer(text: &str) -> Result<(), Failure> {
    Ok(print(|out| out.write_all(text.as_bytes())).map(drop)?)
}

/// Writes a line of cnw's own. If standard error fails, there is nowhere to say so.
fn say(message: impl Display) {
    _ = io::stderr().write_all(format!("cnw: {message}\n").as_bytes());
}
