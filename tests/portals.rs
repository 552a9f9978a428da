//! Portals from C, within a node and between nodes.

use crate::support::{Yod, kit::portals_program};
use rustix::process::Signal;

const FAULTS: &str = "drop=5,dup=2,reorder=10,corrupt=1,seed=7";

crate::on_both_systems!(
    every_rank_reaches_every_rank,
    link_faults_change_nothing,
    atomics_compute_what_c_does,
    atomics_happen_once_and_in_order_under_link_faults,
    counters_trigger_operations_and_outlive_a_rank,
    entries_are_searched_for_and_linked_by_counters,
    seven_ranks_flood_one_in_bounded_memory,
    a_signal_ends_a_rank_that_waits_for_an_event,
);

fn every_rank_reaches_every_rank(os: &str) {
    let job = Yod::new(&format!("-os {os} -sz 4 -VN2")).arg(portals_program("portals")).run();
    assert_eq!(job.assert_success().sorted_lines(), ["ok"; 4]);
    let report = job.report();
    let [first, second] = [0, 1].map(|node| &report["nodes"][node]["portals"]);
    assert_eq!(first["sent"]["bytes"], second["received"]["bytes"]);
    assert_eq!(first["received"]["bytes"], second["sent"]["bytes"]);
    for flow in ["sent", "received", "local"] {
        assert!(first[flow]["bytes"].as_u64().unwrap() > 16 << 20, "{first}");
    }
}

fn link_faults_change_nothing(os: &str) {
    let job =
        Yod::new(&format!("-os {os} -sz 2 -VN1")).env("YOD_LINK_FAULTS", FAULTS).arg(portals_program("portals")).run();
    assert_eq!(job.assert_success().sorted_lines(), ["ok"; 2]);
}

fn atomics_compute_what_c_does(os: &str) {
    let job = Yod::new(&format!("-os {os} -sz 3 -VN2")).arg(portals_program("portals_atomics")).arg("arithmetic").run();
    assert_eq!(job.assert_success().sorted_lines(), ["ok"; 3]);
}

/// Runs `program` on two ranks of one node and a third of another, in both modes.
fn in_both_modes_under_link_faults(os: &str, program: &str) {
    for mode in ["generic", "accelerated"] {
        let yod = Yod::new(&format!("-os {os} -sz 3 -VN2 -portals {mode}")).env("YOD_LINK_FAULTS", FAULTS);
        assert_eq!(yod.arg(portals_program(program)).run().assert_success().sorted_lines(), ["ok"; 3]);
    }
}

fn atomics_happen_once_and_in_order_under_link_faults(os: &str) {
    in_both_modes_under_link_faults(os, "portals_atomics");
}

fn counters_trigger_operations_and_outlive_a_rank(os: &str) {
    in_both_modes_under_link_faults(os, "portals_counters");
}

fn entries_are_searched_for_and_linked_by_counters(os: &str) {
    let job = Yod::new(&format!("-os {os}")).arg(portals_program("portals_lists")).run();
    assert_eq!(job.assert_success().sorted_lines(), ["ok"]);
}

fn seven_ranks_flood_one_in_bounded_memory(os: &str) {
    // Each of these is 2 KiB, so the flood is several times what its target may take.
    let (each, most) = if os == "qk" { ("2000", 10 << 20) } else { ("10000", 32 << 20) };
    let job = Yod::new(&format!("-os {os} -sz 8 -VN4")).arg(portals_program("portals_flood")).arg(each).run();
    assert_eq!(job.assert_success().sorted_lines(), ["ok"; 8]);
    let (list, field) = if os == "qk" { ("nodes", "kernel_heap_peak_bytes") } else { ("ranks", "peak_memory_bytes") };
    for part in job.report()[list].as_array().unwrap() {
        assert!(part[field].as_u64().unwrap() < most, "{part}");
    }
}

fn a_signal_ends_a_rank_that_waits_for_an_event(os: &str) {
    let mut running = Yod::new(&format!("-os {os} -sz 1")).arg(portals_program("portals")).arg("wait").spawn();
    running.wait_for("waiting", 1);
    running.signal(Signal::TERM);
    running.finish().assert_failure(143, &["SIGTERM"]);
}
