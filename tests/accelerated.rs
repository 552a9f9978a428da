//! Accelerated Portals: the core that it needs, and that it leaves the ranks' own cores alone.

use crate::support::{Machine, Outcome, Yod, kit};

const ROUNDS: u64 = 9;

/// Has the ranks pass messages round, and tells their nodes that they have real cores.
fn pass_messages(yod: Yod, rounds: u64) -> Yod {
    let call = format!("-DDISTURBANCES={}", qk_abi::portals::DISTURBANCES);
    let program = kit::oshcc("tests/programs/undisturbed.c", &[&call]);
    yod.arg("-label").arg(program).arg(rounds.to_string()).env("YOD_CROWDED", "off")
}

/// The traps and interrupts of each rank while messages flowed.
#[track_caller]
fn disturbances(job: &Outcome) -> Vec<u64> {
    job.assert_success().sorted_lines().iter().map(|line| line.split_once('=').unwrap().1.parse().unwrap()).collect()
}

#[test]
fn messages_cost_the_ranks_no_trap_and_no_interrupt() {
    let job = pass_messages(Yod::new("-sz 3 -VN2 -portals accelerated"), ROUNDS).run();
    assert_eq!((disturbances(&job), &*job.stderr), (vec![0; 3], ""));
    let report = job.report();
    assert_eq!([0, 1].map(|node| report["nodes"][node]["cores"].as_u64()), [Some(3), Some(2)]);
    // A third of the rounds have 100,000 bytes, and rank 0's never reach the NIC.
    assert!(report["nodes"][0]["portals"]["local"]["bytes"].as_u64() > Some(ROUNDS / 3 * 100_000), "{report}");
}

#[test]
fn each_job_of_a_standing_machine_has_its_own_mode() {
    let machine = Machine::boot("-nodes 2x2 -mem 256M");
    let free = machine.of_each_node("free_bytes");
    let job = |words, rounds| pass_messages(machine.yod(words), rounds);
    // Each round has four commands.
    let is_generic = |count: &u64| *count >= 4 * ROUNDS;

    let flowing = job("-sz 2 -SN -portals accelerated -tlimit 2", u64::MAX).run();
    assert_eq!(flowing.status, 124, "{flowing}");

    let generic = job("-sz 2 -SN", ROUNDS).run();
    assert!(disturbances(&generic).iter().all(is_generic), "{generic}");
    assert!(generic.report()["ranks"][1]["traps"].as_u64().is_some_and(|traps| is_generic(&traps)));

    let mixed = job("-sz 3 -VN2 -portals accelerated", ROUNDS).run();
    assert!(
        mixed.stderr.starts_with("yod: node 0 has no core to spare") && mixed.stderr.lines().count() == 1,
        "{mixed}"
    );
    assert!(
        matches!(&disturbances(&mixed)[..], [first, second, 0] if is_generic(first) && is_generic(second)),
        "{mixed}"
    );

    machine.wait_for_states("free free");
    assert_eq!(machine.of_each_node("free_bytes"), free);
}
