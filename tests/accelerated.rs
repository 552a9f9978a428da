//! Accelerated Portals: the core that it needs, and that it leaves the ranks' own cores alone.

use crate::support::{Outcome, Yod, kit};

const ROUNDS: u64 = 9;

/// Two ranks on one node and one on another, which pass messages round. They are told that they have real cores.
fn pass_messages(options: &str) -> Outcome {
    let call = format!("-DDISTURBANCES={}", qk_abi::portals::DISTURBANCES);
    let program = kit::oshcc("tests/programs/undisturbed.c", &[&call]);
    Yod::new(&format!("-sz 3 -VN2 -label {options}"))
        .arg(program)
        .arg(ROUNDS.to_string())
        .env("YOD_CROWDED", "off")
        .run()
}

/// The traps and interrupts of each rank while messages flowed.
#[track_caller]
fn disturbances(job: &Outcome) -> Vec<u64> {
    job.assert_success().sorted_lines().iter().map(|line| line.split_once('=').unwrap().1.parse().unwrap()).collect()
}

#[test]
fn messages_cost_the_ranks_no_trap_and_no_interrupt() {
    let job = pass_messages("-portals accelerated");
    assert_eq!((disturbances(&job), &*job.stderr), (vec![0; 3], ""));
    let report = job.report();
    assert_eq!([0, 1].map(|node| report["nodes"][node]["cores"].as_u64()), [Some(3), Some(2)]);
    // A third of the rounds have 100,000 bytes, and rank 0's never reach the NIC.
    assert!(report["nodes"][0]["portals"]["local"]["bytes"].as_u64() > Some(ROUNDS / 3 * 100_000), "{report}");
}

#[test]
fn a_node_without_a_spare_core_is_named_and_runs_in_generic_mode() {
    let job = pass_messages("-portals accelerated -nodes 2x2");
    assert!(job.stderr.starts_with("yod: node 0 has no core to spare") && job.stderr.lines().count() == 1, "{job}");
    let [first, second, accelerated] = disturbances(&job)[..] else { panic!("{job}") };
    // Each round has four commands.
    assert!(first.min(second) >= 4 * ROUNDS && accelerated == 0, "{job}");
    assert!(job.report()["ranks"][1]["traps"].as_u64() > Some(4 * ROUNDS));
}
