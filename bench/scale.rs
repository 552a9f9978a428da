//! Simulated jobs of up to 100,000 nodes, through `cnw simulate`.

use crate::measure::Target::{AtLeast, AtMost};
use crate::measure::{command, output, show};
use serde_json::Value;
use std::time::Instant;

/// A child of yod's with two generations under it, other inner nodes, and leaves.
const DEAD: &str = "0..2,6251,25000,31337,50001,60000,77777,99999";

/// The results of a simulation with these words, and the seconds that it took.
fn simulate(words: &str) -> (Value, f64) {
    let start = Instant::now();
    let text = output(&mut command(env!("CARGO_BIN_EXE_cnw"), &format!("simulate -json {words}")));
    (serde_json::from_str(&text).unwrap(), start.elapsed().as_secs_f64())
}

fn number(results: &Value, name: &str) -> f64 {
    results[name].as_f64().unwrap()
}

pub fn run() {
    let runs = [100, 1000, 10_000, 100_000].map(|nodes| simulate(&format!("-nodes {nodes}")));
    let [(hundred, _), (thousand, _), _, (largest, took)] = &runs;
    let times = runs.each_ref().map(|(results, _)| number(results, "simulated_seconds"));
    show("Simulated seconds for 100,000 nodes", times[3], AtMost(0.25), &format!("from 100 nodes up: {times:.4?}"));

    for (name, field) in [("node", "node_peak_bytes"), ("leaf", "leaf_peak_bytes")] {
        let [small, large] = [hundred, largest].map(|results| number(results, field));
        let name = format!("Memory of the fullest {name}, 100,000 nodes over 100");
        show(&name, large / small, AtMost(1.01), &format!("{large} bytes against {small}"));
    }

    let messages = |results| number(results, "yod_control_messages") + number(results, "yod_io_messages");
    let [small, large] = [thousand, largest].map(messages);
    show("yod's messages, 100,000 nodes over 1,000", large / small, AtMost(2.0), &format!("{large} against {small}"));
    show("Seconds that the simulation took", *took, AtMost(600.0), "100,000 nodes");

    let (dead, _) = simulate(&format!("-nodes 100000 -dead {DEAD}"));
    let detail = format!("after {:.0} simulated seconds", number(&dead, "simulated_seconds"));
    show("Dead nodes named, of 10", dead["named_dead"].as_array().unwrap().len() as f64, AtLeast(10.0), &detail);

    let (lossy, _) = simulate("-nodes 100000 -loss 1");
    let detail = format!("after {:.3} simulated seconds", number(&lossy, "simulated_seconds"));
    show("Lines of 100,000 ranks, with 1% loss", number(&lossy, "lines"), AtLeast(100_000.0), &detail);
}
