//! Accelerated Portals against generic, on qk nodes.

use crate::launchers::yod;
use crate::measure::{Target::AtMost, compile, median, number_after, output, seconds, show};
use std::path::Path;

const MODES: [&str; 2] = ["accelerated", "generic"];

/// Runs them all.
pub fn run() {
    let call = format!("-DDISTURBANCES={}", qk_abi::portals::DISTURBANCES);
    let program = compile(env!("CARGO_BIN_EXE_oshcc"), "tests/programs/undisturbed.c", &[&call], "undisturbed");
    disturbances(&program);
    crowding(&program);
}

/// On a host with fewer than five cores, a count of zero is bought with much waiting.
fn disturbances(program: &Path) {
    const ROUNDS: u32 = 60;
    let [accelerated, generic] = MODES.map(|mode| {
        let mut job = yod(&format!("-sz 3 -VN2 -portals {mode}"));
        let counts = output(job.arg(program).arg(ROUNDS.to_string()).env("YOD_CROWDED", "off"));
        counts.lines().map(|line| number_after(line, "disturbances=")).sum::<f64>()
    });
    let detail = format!("3 ranks on 2 nodes, {} messages; generic mode: {generic}", 3 * 3 * ROUNDS);
    show("Traps and interrupts on the ranks' cores", accelerated, AtMost(0.0), &detail);
}

/// The extra cores must cost little where the host has none for them.
fn crowding(program: &Path) {
    let [accelerated, generic] = median(3, MODES, |mode| {
        seconds(yod(&format!("-sz 8 -VN4 -portals {mode}")).arg(program).arg("200").env("YOD_CROWDED", "on"))
    });
    let detail = format!("{accelerated:.2} s against {generic:.2} s");
    show("8 ranks on 2 crowded nodes, over generic mode", accelerated / generic, AtMost(2.0), &detail);
}
