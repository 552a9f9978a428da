//! Portals from C, within a node and between nodes.

use crate::support::{Yod, c_with, repository};
use rustix::process::Signal;
use std::path::PathBuf;

fn program() -> PathBuf {
    let headers = format!("-I{}", repository().join("lib/portals/include").display());
    let libraries = concat!(env!("OUT_DIR"), "/node");
    c_with("portals", &[&headers, "-L", libraries, "-lportals", "-Xlinker", "-rpath", "-Xlinker", libraries])
}

crate::on_both_systems!(
    every_rank_reaches_every_rank,
    link_faults_change_nothing,
    a_signal_ends_a_rank_that_waits_for_an_event,
);

fn every_rank_reaches_every_rank(os: &str) {
    let job = Yod::new(&format!("-os {os} -sz 4 -VN2")).arg(program()).run();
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
    let faults = "drop=5,dup=2,reorder=10,corrupt=1,seed=7";
    let job = Yod::new(&format!("-os {os} -sz 2 -VN1")).env("YOD_LINK_FAULTS", faults).arg(program()).run();
    assert_eq!(job.assert_success().sorted_lines(), ["ok"; 2]);
}

fn a_signal_ends_a_rank_that_waits_for_an_event(os: &str) {
    let mut running = Yod::new(&format!("-os {os} -sz 1")).arg(program()).arg("wait").spawn();
    running.wait_for("waiting", 1);
    running.signal(Signal::TERM);
    running.finish().assert_failure(143, &["SIGTERM"]);
}
