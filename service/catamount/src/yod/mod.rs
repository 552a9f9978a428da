//! yod: plans a job, gets nodes for it, loads it, carries its streams, and says how it ended.
//!
//! [`plan`] and [`progress`] decide, and touch nothing. [`launch`] starts the [`nodes`] and the servers, and [`driver`]
//! joins them to those decisions. In a Slurm allocation the nodes are a [`cluster`]'s, and an [`agent`] on each host
//! gives them the [`services`] that yod otherwise would.

mod agent;
mod backtrace;
pub(crate) mod cluster;
mod denials;
mod describe;
mod driver;
mod environment;
pub(crate) mod error;
mod launch;
mod loopback;
mod meter;
mod needed;
pub(crate) mod nodes;
pub(crate) mod options;
mod oversight;
mod plan;
mod portals;
mod postmortem;
mod program;
mod report;
mod scratch;
mod services;
pub(crate) mod signals;
mod smartmap;
mod standing;
mod streams;
mod symbols;
mod verdict;

use error::{Context, Error};
use launch::Venue;
use options::{Options, Request};
use plan::Plan;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use wire::Cores;

/// Runs yod with this process's arguments.
pub fn main() -> ExitCode {
    if let Some(status) = machine::serve_if_node().or_else(agent::serve_if_asked) {
        return status;
    }
    match run() {
        Ok(status) => status.into(),
        Err(error) => {
            say(&error.message);
            error.status.into()
        }
    }
}

/// Returns the status of a job that was started, and has had its message, or else why none was.
fn run() -> Result<u8, Error> {
    let mut options = match Options::read(std::env::args_os().skip(1))? {
        Request::Run(options) => options,
        Request::Print(text) => return print(|out| out.write_all(text.as_bytes())),
    };
    let (plan, venue) = match cluster::placement::find(&options)? {
        Some(allocation) => {
            let max_cores = nodes::host_for(options.system()).max_node_cores;
            let (plan, posts) = cluster::placement::plan(&mut options, &allocation, max_cores)?;
            (plan, Some(Venue::Allocation(cluster::Hosts { allocation: allocation.job, posts })))
        }
        None if options.dry_run => (nodes::plan_only(&mut options)?, None),
        None => nodes::plan(&mut options).map(|(plan, site)| (plan, Some(Venue::Here(site))))?,
    };
    match venue.filter(|_| !options.dry_run) {
        Some(venue) => launch::run(&options, &plan, venue),
        None => print(|out| list_ranks(&plan, &options, out)),
    }
}

fn list_ranks(plan: &Plan, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    for node in plan.map.nodes() {
        let program = options.subsets[node.program as usize].command[0].display();
        for rank in node.ranks() {
            let Cores { first, count } = plan.cores(node, rank);
            let rest = if count > 1 { format!("-{}", first.0 + count - 1) } else { String::new() };
            writeln!(out, "rank {rank} nid {} cores {first}{rest} program {program}", node.nid)?;
        }
    }
    Ok(())
}

/// Writes an answer to standard output. A reader may stop when it has seen enough.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<u8, Error> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).cannot("write to standard output"),
        _ => Ok(0),
    }
}

/// Writes a line of yod's own, in one piece. If standard error fails, there is nowhere to say so.
fn say(message: impl Display) {
    meter::stop();
    _ = io::stderr().write_all(format!("yod: {message}\n").as_bytes());
}
