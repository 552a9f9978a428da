//! `cnw simulate`: a job on a simulated machine.

use super::{Failure, answer};
use crate::units::{count, node_list, parse_size, parse_time, size};
use crate::yod::options::NodeList;
use serde_json::json;
use simulator::{Outcome, Payloads, Setup};
use std::time::Duration;
use wire::Nid;

/// What to simulate.
#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// How many nodes
    #[arg(long, value_name = "N")]
    nodes: u32,
    /// Ranks a node [default: 1]
    #[arg(long, value_name = "N")]
    ppn: Option<u32>,
    /// The program's size [default: 10000000 bytes]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    program: Option<u64>,
    /// Pass the program's blocks as authenticated bytes, or by reference [default: real, up to 1000 nodes]
    #[arg(long, value_name = "real|reference", value_parser = parse_payloads)]
    payloads: Option<Payloads>,
    /// The longest datagram [default: as on a local machine, 32K and the headers]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    datagram: Option<u64>,
    /// Lose this share of all datagrams
    #[arg(long, value_name = "PERCENT", default_value = "0")]
    loss: f64,
    /// Nodes that are dead, as in 0..3,7
    #[arg(long, value_name = "IDS")]
    dead: Option<NodeList>,
    /// Have them die this many seconds into the job, rather than before it
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "dead")]
    after: Option<Duration>,
    /// Decides which datagrams are lost
    #[arg(long, value_name = "N", default_value = "1")]
    seed: u64,
    /// As JSON
    #[arg(long)]
    json: bool,
}

fn parse_payloads(text: &str) -> Result<Payloads, &'static str> {
    match text {
        "real" => Ok(Payloads::Real),
        "reference" => Ok(Payloads::ByReference),
        _ => Err("it must be real or reference"),
    }
}

/// Shows how the job went. It fails unless the job completed, or ended with just its dead nodes named.
pub(super) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let usual = Setup::new(arguments.nodes);
    let dead = arguments.dead.iter().flat_map(NodeList::ranges);
    let setup = Setup {
        ranks_a_node: arguments.ppn.unwrap_or(usual.ranks_a_node),
        program: arguments.program.unwrap_or(usual.program),
        payloads: arguments.payloads.unwrap_or(usual.payloads),
        datagram: arguments.datagram.map_or(usual.datagram, |bytes| bytes as usize),
        loss: arguments.loss / 100.0,
        // One more than there are is enough to be refused.
        dead: dead.cloned().flatten().take(usual.nodes as usize + 1).map(Nid).collect(),
        dead_after: arguments.after.unwrap_or_default(),
        seed: arguments.seed,
        ..usual
    };
    let outcome = simulator::run(&setup).map_err(|misfit| Failure(misfit.to_string()))?;
    answer(&if arguments.json { as_json(&setup, &outcome) } else { as_text(&setup, &outcome) })?;
    outcome.fault(&setup).map_or(Ok(()), |fault| Err(Failure(format!("the simulated job {fault}"))))
}

fn as_text(setup: &Setup, outcome: &Outcome) -> String {
    let (nodes, ranks, program) = (setup.nodes, count(setup.ranks(), "rank"), size(setup.program));
    let payloads = if setup.payloads == Payloads::Real { "real and authenticated" } else { "by reference" };
    let (speed, latency) = (simulator::BITS_A_SECOND / 1_000_000_000, simulator::LATENCY / 1000);
    let ending = match &outcome.failure {
        None => "completed".into(),
        Some(_) if outcome.lost.is_empty() => "failed".into(),
        Some(_) => format!("ended, with these nodes named as dead: {}", node_list(outcome.lost.iter().copied())),
    };
    let result = outcome.elapsed.map_or("hung".into(), |time| format!("after {:.4} s it {ending}", time.as_secs_f64()));
    let (control, io) = (outcome.control_messages, outcome.io_messages);
    let memory = outcome.memory.map_or("not measured".into(), |it| {
        format!("at most {} bytes on a node, {} on a leaf, {} in yod", it.node, it.leaf, it.service)
    });
    let rows = [
        ("Simulated", format!("{ranks} on {nodes} nodes; a program of {program}, {payloads}")),
        ("Network", format!("{speed} Gbit/s, {latency} µs, datagrams of up to {} bytes", setup.datagram)),
        ("Job", result),
        ("Output", count(outcome.lines, "line")),
        ("yod", format!("{} messages: {control} of control, {io} of I/O", control + io)),
        ("Program", format!("{} sent by yod", size(outcome.program_bytes))),
        ("Datagrams", format!("{} in all, {} lost", outcome.datagrams, outcome.dropped)),
        ("Memory", memory),
    ];
    rows.iter().map(|(name, value)| format!("{name:11}{value}\n")).collect()
}

fn as_json(setup: &Setup, outcome: &Outcome) -> String {
    let value = json!({
        "nodes": setup.nodes,
        "ranks": setup.ranks(),
        "real_payloads": setup.payloads == Payloads::Real,
        "simulated_seconds": outcome.elapsed.map(|time| time.as_secs_f64()),
        "completed": outcome.elapsed.is_some() && outcome.failure.is_none(),
        "named_dead": Vec::from_iter(outcome.lost.iter().map(|nid| nid.0)),
        "lines": outcome.lines,
        "yod_control_messages": outcome.control_messages,
        "yod_io_messages": outcome.io_messages,
        "program_bytes_sent": outcome.program_bytes,
        "datagrams": outcome.datagrams,
        "lost_datagrams": outcome.dropped,
        "node_peak_bytes": outcome.memory.map(|memory| memory.node),
        "leaf_peak_bytes": outcome.memory.map(|memory| memory.leaf),
        "yod_peak_bytes": outcome.memory.map(|memory| memory.service),
    });
    format!("{value:#}\n")
}
