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
    let listens = status.listen.map(|address| format!("; real nodes join at {address}")).unwrap_or_default();
    let summary = format!(
        "{}, {system}: {} free, {} busy, {} down{listens}\n",
        count(status.nodes.len() as u64, "node"),
        number(NodeState::Free),
        number(NodeState::Busy),
        number(NodeState::Down)
    );
    let jobs = if status.jobs.is_empty() { "No jobs\n".into() } else { jobs(&status.jobs) };
    if status.nodes.is_empty() {
        return summary;
    }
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
    // An id that no node has leaves a gap, so that a place in the map always means the same node.
    let row_of = |node: &NodeStatus| node.nid.0 as usize / (GROUPS_A_ROW * NODES_A_GROUP);
    let row = |nodes: &[NodeStatus]| {
        let (first, mut signs) = (row_of(&nodes[0]) * GROUPS_A_ROW * NODES_A_GROUP, Vec::new());
        for node in nodes {
            signs.resize(node.nid.0 as usize - first, ' ');
            signs.push(sign(node));
        }
        format!("{first:>4}  {}", Vec::from_iter(signs.chunks(NODES_A_GROUP).map(String::from_iter)).join(" "))
    };
    lines(status.nodes.chunk_by(|one, next| row_of(one) == row_of(next)).map(row))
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
