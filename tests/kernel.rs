//! What QK itself promises: SMARTMAP, quiet cores, isolation and a small footprint.

use crate::support::{Yod, c, c_with};

#[test]
fn ranks_of_a_node_reach_each_others_memory_by_addition() {
    let job = Yod::new("-sz 3").arg(c("smartmap_slots")).run();
    assert_eq!(job.assert_success().sorted_lines(), ["ok"; 3]);
}

#[test]
fn clocks_agree_memory_is_zero_registers_last_and_ring_0_is_closed() {
    let job = Yod::new("-mem 128M").arg(c("processor")).run();
    assert_eq!(job.assert_success().stdout, "ok\n");
}

#[test]
fn computing_and_reading_the_clock_bring_no_trap_interrupt_or_page_fault() {
    // Counted instructions are the clock here, so a busy host changes nothing but the network's retries.
    let interrupts = |milliseconds| {
        let job = Yod::new("-smartmap off").env("YOD_ACCEL", "icount");
        let report = job.arg(c_with("processor", &["-static"])).arg(milliseconds).run().assert_success().report();
        assert_eq!(report["ranks"][0]["page_faults"], 0);
        report["ranks"][0]["interrupts"].as_u64().unwrap()
    };
    // Even a tick of 100 Hz would add 30.
    assert!(interrupts("300") <= interrupts("1") + 10);
}

#[test]
fn a_node_of_four_cores_keeps_at_most_16_mib() {
    let report = Yod::new("-sz 4 /bin/true").run().assert_success().report();
    assert!(report["nodes"][0]["os_memory_bytes"].as_u64().unwrap() <= 16 << 20, "{report}");
}

#[test]
fn the_longest_command_line_fits_every_node_of_the_tree() {
    let words = (0..70_000).map(|word| word.to_string());
    let job = Yod::new("-sz 2 -SN sh -c").args(["echo $# ${69999}"]).args(words).run();
    assert_eq!(job.assert_success().sorted_lines(), ["69999 69999"; 2]);
}

#[test]
fn a_node_holds_one_copy_of_a_program() {
    let report = Yod::new("-sz 4 -stack 2M").arg(c("ballast")).run().assert_success().report();
    assert!((32 << 20..48 << 20).contains(&report["nodes"][0]["fetched_bytes"].as_u64().unwrap()), "{report}");
    let ranks = report["ranks"].as_array().unwrap();
    assert!(ranks.iter().all(|rank| rank["peak_memory_bytes"].as_u64().unwrap() < 16 << 20), "{report}");
}

#[test]
fn the_monotonic_clock_never_shows_zero_seconds() {
    // A clock that counts instructions has the program start within the node's first second, however busy the host is.
    Yod::new("").env("YOD_ACCEL", "icount").arg(c("first_second")).run().assert_success();
}
