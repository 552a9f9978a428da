//! The system's own traffic on a bad network.

use crate::support::Yod;

#[test]
fn loading_and_forwarded_io_survive_link_faults() {
    let numbers: String = (0..400_000).map(|number| format!("{number}\n")).collect();
    let job = Yod::new("-sz 3 -SN sh -c")
        .arg("exec cp numbers copy.$PMI_RANK")
        .file("numbers", &numbers)
        .env("YOD_LINK_FAULTS", "drop=5,dup=2,reorder=10,corrupt=1,seed=7")
        .run();
    job.assert_success();
    for rank in 0..3 {
        assert!(std::fs::read(job.path(format!("copy.{rank}"))).unwrap() == numbers.as_bytes(), "rank {rank}");
    }
    let report = job.report();
    let total = |name: &str| (0..3).map(|node| report["nodes"][node]["portals"][name].as_u64().unwrap()).sum::<u64>();
    assert!(total("retransmitted_packets") > 0 && total("rejected_packets") > 0, "{report}");
}
