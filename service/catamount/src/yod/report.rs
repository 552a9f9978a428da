//! What `-report` writes.
//!
//! These types are the format, so that a change to a message does not change it. Within one [`FORMAT`], fields are
//! only ever added. What is not known is null: a rank's ending, for one, if its node failed.

use super::error::Error;
use super::options::System;
use super::symbols::Symbols;
use super::verdict::Names;
use super::{backtrace::Backtrace, signals, smartmap};
use progress::Record;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::time::Duration;
use wire::ending::{self, RankEnd};
use wire::remains::{CoreFile, Trace};
use wire::{Nid, RankMap};

/// Raised when a field is removed or changes its meaning.
const FORMAT: u32 = 1;

/// What yod knows of a job beside its [`Record`].
#[derive(Debug)]
pub struct Facts<'a> {
    /// What the nodes ran.
    pub system: System,
    /// What ran qk nodes.
    pub accel: Option<machine::Accel>,
    /// Whether the nodes had more cores than the host.
    pub crowded: bool,
    /// The nodes, in the order of the map.
    pub nodes: &'a [machine::Node],
    /// Their hosts, in an allocation.
    pub names: &'a Names,
    /// Which rank ran where.
    pub map: &'a RankMap,
    /// Why the job failed, if it did.
    pub error: Option<&'a Error>,
    /// What `libsmartmap` did for each rank.
    pub smartmap: &'a BTreeMap<wire::Rank, smartmap::Outcome>,
    /// The time since yod started.
    pub elapsed: Duration,
    /// What yod's iod did, if it had one.
    pub iod: Option<Served>,
}

/// What an iod did.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Served {
    /// The messages that it took from nodes.
    pub messages: u64,
    /// The bytes of programs and mapped files that it sent.
    pub fetched_bytes: u64,
}

#[derive(Serialize)]
struct Report<'a> {
    format: u32,
    status: u8,
    message: Option<&'a str>,
    os: System,
    accel: Option<&'static str>,
    crowded: bool,
    boot_seconds: Option<f64>,
    elapsed_seconds: f64,
    iod: Option<Served>,
    ranks: Vec<Rank<'a>>,
    nodes: Vec<Node>,
}

#[derive(Serialize)]
struct Rank<'a> {
    rank: u32,
    nid: u32,
    cores: Option<&'a [u32]>,
    ending: Option<Ending<'a>>,
    elapsed_seconds: Option<f64>,
    cpu_seconds: Option<f64>,
    peak_memory_bytes: Option<u64>,
    page_size: Option<u64>,
    page_faults: Option<u64>,
    forwarded_calls: Option<u64>,
    interrupts: Option<u64>,
    traps: Option<u64>,
    unimplemented_call: Option<&'a str>,
    refused_bytes: Option<u64>,
    smartmap: Option<&'a smartmap::Outcome>,
    backtrace: Option<Vec<String>>,
    core_file: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Ending<'a> {
    Exited { status: u8 },
    Signaled { signal: u8, name: String, address: Option<u64>, place: Option<String>, stack_overflow: bool },
    NotLoaded { cause: &'a str },
}

#[derive(Serialize)]
struct Node {
    nid: u32,
    host: Option<String>,
    cores: u32,
    memory_bytes: u64,
    os_memory_bytes: Option<u64>,
    kernel_heap_peak_bytes: Option<u64>,
    fetched_bytes: Option<u64>,
    portals: Option<Portals>,
}

#[derive(Serialize)]
struct Portals {
    sent: Flow,
    received: Flow,
    local: Flow,
    system: Option<Flow>,
    retransmitted_packets: u64,
    rejected_packets: u64,
}

#[derive(Serialize)]
struct Flow {
    messages: u64,
    bytes: u64,
}

/// Writes the report.
pub fn write(to: impl Write, facts: &Facts<'_>, record: &Record) -> io::Result<()> {
    // A Linux node shares its kernel with the host, so it cannot count what that kernel does.
    let on_qk = facts.system == System::Qk;
    let places = facts.map.nodes().flat_map(|node| node.ranks().map(move |rank| (rank, node.nid)));
    let symbols = &mut Symbols::default();
    let report = Report {
        format: FORMAT,
        status: facts.error.map_or(0, |error| error.status),
        message: facts.error.map(|error| error.message.as_str()),
        os: facts.system,
        accel: facts.accel.map(machine::Accel::name),
        crowded: facts.crowded,
        boot_seconds: record.loaded_at.map(|at| at.as_secs_f64()),
        elapsed_seconds: facts.elapsed.as_secs_f64(),
        iod: facts.iod,
        ranks: places.map(|(id, nid)| rank(id, nid, record.ends.get(&id), facts, symbols)).collect(),
        nodes: facts.nodes.iter().map(|spec| node(spec, facts.names, record.reports.get(&spec.nid), on_qk)).collect(),
    };
    let mut to = BufWriter::new(to);
    serde_json::to_writer_pretty(&mut to, &report)?;
    writeln!(to)?;
    to.flush()
}

fn rank<'a>(
    rank: wire::Rank,
    nid: Nid,
    end: Option<&'a RankEnd>,
    facts: &Facts<'a>,
    symbols: &mut Symbols,
) -> Rank<'a> {
    let trace = end.and_then(|end| end.remains.whereabouts.as_ref().or(end.remains.crash.as_ref().map(|it| &it.trace)));
    let frames = |trace: &Trace| Backtrace::unwind(trace, symbols).frames().iter().map(ToString::to_string).collect();
    let backtrace = trace.map(frames);
    let core_file = end.and_then(|end| match end.remains.core.as_ref()? {
        CoreFile::Written(path) | CoreFile::Truncated(path, _) => Some(String::from_utf8_lossy(path).into_owned()),
        CoreFile::ByPattern(_) | CoreFile::Failed(_) => None,
    });
    let usage = end.map(|end| &end.usage);
    let seconds = |nanoseconds| Duration::from_nanos(nanoseconds).as_secs_f64();
    Rank {
        rank: rank.0,
        nid: nid.0,
        cores: usage.map(|usage| &usage.cores[..]),
        ending: end.map(|end| ending(end, symbols)),
        elapsed_seconds: usage.map(|usage| seconds(usage.elapsed)),
        cpu_seconds: usage.map(|usage| seconds(usage.cpu_time)),
        peak_memory_bytes: usage.map(|usage| usage.peak_memory),
        page_size: usage.map(|usage| usage.page_size),
        page_faults: usage.map(|usage| usage.page_faults),
        forwarded_calls: usage.map(|usage| usage.forwarded_calls),
        interrupts: usage.filter(|_| facts.system == System::Qk).map(|usage| usage.interrupts),
        traps: usage.filter(|_| facts.system == System::Qk).map(|usage| usage.traps),
        unimplemented_call: end.and_then(|end| end.unimplemented.as_deref()),
        refused_bytes: end.and_then(|end| end.refused_bytes),
        smartmap: facts.smartmap.get(&rank),
        backtrace,
        core_file,
    }
}

fn ending<'a>(end: &'a RankEnd, symbols: &mut Symbols) -> Ending<'a> {
    let crash = end.remains.crash.as_ref().filter(|crash| !crash.of_child);
    match &end.ending {
        ending::Ending::Exited(status) => Ending::Exited { status: *status },
        ending::Ending::NotLoaded { cause, .. } => Ending::NotLoaded { cause },
        ending::Ending::Signaled { signal } => Ending::Signaled {
            signal: *signal,
            name: signals::name(*signal),
            address: crash.and_then(|crash| crash.address),
            place: crash.map(|crash| Backtrace::unwind(&crash.trace, symbols).frames()[0].to_string()),
            stack_overflow: crash.is_some_and(|crash| crash.overflow.is_some()),
        },
    }
}

fn node(node: &machine::Node, names: &Names, report: Option<&ending::NodeReport>, on_qk: bool) -> Node {
    let of_kernel = report.filter(|_| on_qk);
    let flow = |ending::Flow { messages, bytes }| Flow { messages, bytes };
    let portals = |traffic: ending::Traffic| Portals {
        sent: flow(traffic.sent),
        received: flow(traffic.received),
        local: flow(traffic.local),
        system: on_qk.then(|| flow(traffic.system)),
        retransmitted_packets: traffic.retransmitted,
        rejected_packets: traffic.rejected,
    };
    Node {
        nid: node.nid.0,
        host: names.0.get(&node.nid).cloned(),
        cores: node.cores,
        memory_bytes: node.memory,
        os_memory_bytes: of_kernel.map(|report| report.os_memory),
        kernel_heap_peak_bytes: of_kernel.map(|report| report.kernel_heap_peak),
        fetched_bytes: of_kernel.map(|report| report.fetched_bytes),
        portals: report.map(|report| portals(report.traffic)),
    }
}
