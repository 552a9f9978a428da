//! Where ranks run on qk nodes, and what the report says of them.

use crate::support::{Mpi, Yod, c, compile, mpi};

#[test]
fn one_image_runs_nodes_of_every_size() {
    let job = Yod::new("-nodes 1x1,1x2,1x3,1x4,1x8 -sz all -mem 512M").arg(c("rank")).arg("place").run();
    let places =
        [1, 2, 3, 4, 8].into_iter().enumerate().flat_map(|(nid, cores)| (0..cores).map(move |core| (nid, core)));
    let mut expected: Vec<_> = places.enumerate().map(|(rank, (nid, core))| format!("{rank} {nid} {core}")).collect();
    expected.sort();
    assert_eq!(job.assert_success().sorted_lines(), expected);
}

#[test]
fn the_report_describes_each_rank_and_node() {
    let job = Yod::new("-sz 3 -VN2 -d 2 -mem 256M").arg(c("rank")).arg("place").run();
    assert_eq!(job.assert_success().sorted_lines(), ["0 0 0 1", "1 0 2 3", "2 1 0 1"]);
    let report = job.report();
    let positive = |value: &serde_json::Value| value.as_f64().is_some_and(|number| number > 0.0);
    assert!(report["format"] == 1 && report["status"] == 0 && report["message"].is_null(), "{report:#}");
    for (rank, (nid, cores)) in [(0, [0, 1]), (0, [2, 3]), (1, [0, 1])].into_iter().enumerate() {
        let found = &report["ranks"][rank];
        assert!(
            found["rank"] == rank && found["nid"] == nid && found["cores"] == serde_json::json!(cores),
            "{found:#}"
        );
        assert!(found["ending"]["kind"] == "exited" && found["ending"]["status"] == 0, "{found:#}");
        assert!(found["page_size"] == 2 << 20 && found["page_faults"] == 0, "{found:#}");
        for name in ["elapsed_seconds", "cpu_seconds", "peak_memory_bytes", "forwarded_calls"] {
            assert!(positive(&found[name]), "{name} of {found:#}");
        }
    }
    for (nid, cores) in [4, 2].into_iter().enumerate() {
        let found = &report["nodes"][nid];
        assert!(found["nid"] == nid && found["cores"] == cores && found["memory_bytes"] == 256 << 20, "{found:#}");
        assert!(positive(&found["os_memory_bytes"]) && positive(&found["portals"]["system"]["bytes"]), "{found:#}");
    }
}

#[test]
fn small_pages_and_counted_instructions_can_be_chosen() {
    let report = Yod::new("-small_pages true").env("YOD_ACCEL", "icount").run().assert_success().report();
    assert!(report["accel"] == "icount" && report["ranks"][0]["page_size"] == 4096, "{report:#}");
}

#[test]
fn the_example_runs_on_two_nodes() {
    let job = Yod::new("-sz 4 -VN2").arg(compile(Mpi::Open.compiler(), "examples/pi.c", &[])).run();
    job.assert_success();
    assert!(job.stdout.contains("rank 3 of 4 on nid00001") && job.stdout.contains(": correct"), "{job}");
}

#[test]
fn nodes_of_different_sizes_are_all_filled() {
    let job = Yod::new("-os linux -nodes 2x4,1x2 -sz 10").arg(mpi(Mpi::Open, "mpi_places")).run();
    let line = |rank| format!("{rank} of 10, local {} of {}, program 0", rank % 4, if rank < 8 { 4 } else { 2 });
    assert_eq!(job.assert_success().sorted_lines(), Vec::from_iter((0..10).map(line)));
}

#[test]
fn listed_nodes_have_the_listed_ids() {
    for os in ["qk", "linux"] {
        let job =
            Yod::new(&format!("-os {os} -list 900,2..3 -sz 3")).arg(c("rank")).args(["getenv", "PMI_RANK", "YOD_NID"]);
        assert_eq!(job.run().assert_success().sorted_lines(), ["0 900", "1 2", "2 3"]);
    }
}

#[test]
fn with_a_core_to_spare_no_rank_is_ever_interrupted() {
    // Rank 0 keeps the network busy while rank 1 computes.
    let report = Yod::new("-nodes 1x3 -sz 2").arg(c("extremes")).arg("neighbours").run().assert_success().report();
    assert!(report["ranks"][0]["forwarded_calls"].as_u64().unwrap() > 200, "{report:#}");
    assert!(report["ranks"][0]["interrupts"] == 0 && report["ranks"][1]["interrupts"] == 0, "{report:#}");
}
