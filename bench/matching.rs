//! Portals matching with many entries posted, against few.

use crate::launchers::yod;
use crate::measure::{Target::AtMost, compile, median, number_after, output, show};

/// Runs it on both systems.
pub fn run() {
    let program = compile(env!("CARGO_BIN_EXE_oshcc"), "bench/programs/matching.c", &[], "matching");
    for (system, unit, messages, rounds) in [("linux", "ns", 500_000, 5), ("qk", "instructions, emulated", 20_000, 1)] {
        let [few, many] = median(rounds, [10, 10_000], |entries| {
            let mut job = yod(&format!("-os {system} -sz 1"));
            job.arg(&program).args([entries, &messages].map(i32::to_string)).env("YOD_ACCEL", "icount");
            number_after(&output(&mut job), "each=")
        });
        let name = format!("A message among 10,000 entries, over among 10, on {system}");
        show(&name, many / few, AtMost(2.0), &format!("{many:.0} against {few:.0} {unit}"));
    }
}
