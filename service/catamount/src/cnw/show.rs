//! A machine's state and log, for people to read.

use crate::units::{count, node_list, size};
use machine::standing::{Entry, JobState, JobStatus, NodeState, NodeStatus, Status};
use std::fmt::Display;

/// A row of the map has this many groups of this many nodes.
const GROUPS_A_ROW: usize = 8;
const NODES_A_GROUP: usize = 8;

/// What stands for a job in the map. With more jobs than these, they repeat.
const MARKS: &[u8] = b"abcdefghijklmnopqrstuvwyz0123456789";

/// Each of `lines`, with a newline after it.
pub fn lines(lines: impl IntoIterator<Item = impl Display>) -> String {
    lines.into_iter().map(|line| format!("{line}\n")).collect()
}

/// The log, with the console of a node that went down beneath its entry.
pub fn events(entries: &[Entry]) -> String {
    let show = |entry: &Entry| {
        let console = lines(entry.console.iter().map(|line| format!("    | {line}")));
        format!("{}  {}\n{console}", entry.time, entry.text)
    };
    entries.iter().map(show).collect()
}

/// A summary, a map with a character for each node, and tables of the nodes and the jobs.
pub fn status(status: &Status) -> String {
    let number = |state| status.nodes.iter().filter(|node| node.state == state).count();
    let system = status.accel.as_ref().map_or(status.os.name().into(), |accel| format!("qk under {accel}"));
    let summary = format!(
        "{}, {system}: {} free, {} busy, {} down\n",
        count(status.nodes.len() as u64, "node"),
        number(NodeState::Free),
        number(NodeState::Busy),
        number(NodeState::Down)
    );
    let jobs = if status.jobs.is_empty() { "No jobs\n".into() } else { jobs(&status.jobs) };
    [summary, map(status), nodes(&status.nodes), jobs].join("\n")
}

fn mark(index: usize) -> char {
    MARKS[index % MARKS.len()].into()
}

fn map(status: &Status) -> String {
    let sign = |node: &NodeStatus| match status.jobs.iter().position(|job| Some(job.job) == node.job) {
        Some(index) => mark(index),
        None if node.state == NodeState::Free => '.',
        None => 'X',
    };
    let row = |nodes: &[NodeStatus]| {
        let groups: Vec<String> = nodes.chunks(NODES_A_GROUP).map(|group| group.iter().map(sign).collect()).collect();
        format!("{:>4}  {}", nodes[0].nid.0, groups.join(" "))
    };
    lines(status.nodes.chunks(GROUPS_A_ROW * NODES_A_GROUP).map(row))
        + "      (. free, X down, a letter for each job)\n"
}

/// Neighbours that are alike share a row.
fn nodes(nodes: &[NodeStatus]) -> String {
    let cells = |node: &NodeStatus| {
        let (state, free) = match (node.job, &node.cause) {
            (Some(job), _) => (format!("busy with job {job}"), "-".into()),
            (None, Some(cause)) => (format!("down: {cause}"), "-".into()),
            (None, None) => ("free".into(), size(node.free_bytes)),
        };
        [node.cores.to_string(), size(node.memory_bytes), free, state]
    };
    let row = |alike: &[NodeStatus]| {
        let [cores, memory, free, state] = cells(&alike[0]);
        [node_list(alike.iter().map(|node| node.nid)), cores, memory, free, state]
    };
    table(["NODES", "CORES", "MEMORY", "FREE", "STATE"], nodes.chunk_by(|one, next| cells(one) == cells(next)).map(row))
}

fn jobs(jobs: &[JobStatus]) -> String {
    let row = |(index, job): (usize, &JobStatus)| {
        let seconds = job.elapsed_seconds as u64;
        let state = match job.state {
            JobState::Running => "running",
            JobState::Paused => "paused",
            JobState::Ending => "ending",
        };
        [
            job.job.to_string(),
            mark(index).into(),
            job.pid.to_string(),
            job.ranks.to_string(),
            node_list(job.nids.iter().copied()),
            format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
            state.into(),
            job.command.clone(),
        ]
    };
    table(["JOB", "MAP", "PID", "RANKS", "NODES", "TIME", "STATE", "COMMAND"], jobs.iter().enumerate().map(row))
}

/// Columns, each as wide as its widest cell.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [head.map(String::from)].into_iter().chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    lines(rows.iter().map(line))
}
