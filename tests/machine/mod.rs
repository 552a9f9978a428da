//! A standing machine, through cnw and yod.

mod allocation;
mod joining;
mod lifetime;
mod ras;
mod reuse;
mod stand_in;

use crate::support::{Machine, Running, c};
use rustix::process::{Pid, Signal, kill_process};

/// Starts a job of `ranks` ranks that wait for ever, and returns when they all run.
#[track_caller]
fn hold(machine: &Machine, words: &str, ranks: usize) -> Running {
    let mut running = machine.yod(&format!("-sz {ranks} {words}")).arg(c("rank")).arg("wait").spawn();
    running.wait_for("ready", ranks);
    running
}

fn signal_all(processes: &[Pid], signal: Signal) {
    processes.iter().for_each(|&process| kill_process(process, signal).unwrap());
}

/// The processes that ranks on Linux nodes have named in `output`, each with `ready`.
fn named_processes(output: &str) -> Vec<Pid> {
    output.lines().filter_map(|line| Pid::from_raw(line.strip_prefix("ready ")?.parse().ok()?)).collect()
}
