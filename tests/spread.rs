//! Jobs on enough qk nodes that programs, look-ups and output go over the tree.

use crate::support::{Outcome, Yod, c, kit::portals_program};
use rustix::process::Signal;
use serde_json::Value;
use std::collections::BTreeSet;
use std::io::{self, Read};

/// yod's children.
const TOPS: u64 = 4;

fn on_small_nodes(count: u64, words: &str) -> Yod {
    Yod::new(&format!("-nodes {count}x1 -mem 128M {words}"))
}

fn number(report: &Value, pointer: &str) -> u64 {
    report.pointer(pointer).and_then(Value::as_u64).unwrap_or_else(|| panic!("no {pointer} in {report}"))
}

/// Checks that each rank got the sum of those before it.
fn assert_ring(job: &Outcome, size: u64) {
    let mut lines: Vec<_> =
        (0..size).map(|rank| format!("{rank} {}", (0..if rank == 0 { size } else { rank }).sum::<u64>())).collect();
    lines.sort();
    assert_eq!(job.assert_success().sorted_lines(), lines);
}

#[test]
fn sixty_four_nodes_run_a_portals_ring_and_iod_sends_four_copies_of_the_program() {
    let job = on_small_nodes(64, "-sz 64").arg(portals_program("ring")).run();
    assert_ring(&job, 64);
    let report = job.report();
    let copy = number(&report, "/nodes/63/fetched_bytes");
    assert!(copy > 1 << 20 && number(&report, "/iod/fetched_bytes") <= TOPS * copy, "{}", report["iod"]);
}

#[test]
fn a_load_costs_iod_no_more_on_many_nodes_than_on_few() {
    // The dynamic linker also searches a directory that is not the system's.
    let messages = |nodes| {
        let job = on_small_nodes(nodes, &format!("-sz {nodes}")).env("LD_LIBRARY_PATH", "/absent/build");
        number(&job.arg("/bin/true").run().assert_success().report(), "/iod/messages")
    };
    let (few, many) = (messages(8), messages(20));
    // Each further node would add dozens. A slow host may make an answer run out, and be asked for again.
    assert!(many < few + few / 2, "{many} messages against {few}");
}

#[test]
fn a_rank_sees_at_once_what_another_has_done_to_software() {
    // Three nodes have no tree, and iod tells each itself.
    for size in [3, 9] {
        let yod = on_small_nodes(size, &format!("-sz {size}")).arg(portals_program("ring")).arg("changes");
        assert_ring(&(0..size).fold(yod, |yod, rank| yod.file(&format!("old{rank}.py"), [0; 4])).run(), size);
    }
}

#[test]
fn lines_come_whole_and_none_is_lost() {
    let job = Yod::new("-nodes 6x2 -mem 128M -sz 12 -label").arg(c("rank")).args(["lines", "20"]).run();
    job.assert_success();
    for rank in 0..12 {
        let line = format!("{rank}: {}", char::from(b'a' + rank).to_string().repeat(200));
        let count = |text: &str| text.lines().filter(|&found| found == line).count();
        assert_eq!([count(&job.stdout), count(&job.stderr)], [20, 20], "{job}");
    }
    assert_eq!(job.stdout.lines().count(), 12 * 21);
}

#[test]
fn a_parent_whose_pool_is_full_serves_another_program_after_its_own_has_ended() {
    // Node 1 is the only child of node 0.
    let load = format!("yod -sz 1 ./fill\nyod -sz 1 ./late {}\nyod -sz 3 /bin/true\n", c("ballast").display());
    let fill = "#!/bin/sh\ncat /dev/zero >/dev/shm/all 2>/dev/null; : >full\n";
    let late = "#!/bin/sh\nuntil [ -e full ]; do sleep 0.05; done; \"$1\" && echo ran; kill -SEGV $$\n";
    let yod = Yod::new("-nodes 5x1 -mem 192M -F load").file("load", load);
    let job = yod.executable("fill", fill).executable("late", late).run();
    assert_eq!(job.assert_failure(139, &["rank 1"]).stdout, "ran\n");
    assert!(number(&job.report(), "/nodes/0/fetched_bytes") > 32 << 20);
}

#[test]
fn each_ranks_streams_have_identities_of_their_own_that_never_change() {
    let script = "id() { stat -L -c %d:%i /dev/fd/0 /dev/fd/2 /dev/fd/3; }; \
                  before=$(id); : >made; [ \"$before\" = \"$(id)\" ] && echo \"$before\" | tail -n 2";
    let job = Yod::new("-sz 3 -VN3 sh -c").arg(script).run();
    assert_eq!(BTreeSet::from_iter(job.assert_success().stdout.lines()).len(), 6, "{job}");
}

#[test]
fn a_stalled_reader_holds_back_the_writers_and_not_a_kill() {
    let (mut reader, writer) = io::pipe().unwrap();
    let running = on_small_nodes(9, "-sz 9 yes").stdout(writer).spawn();
    reader.read_exact(&mut vec![0; 2 << 20]).unwrap();
    running.signal(Signal::TERM);
    running.finish().assert_failure(143, &["SIGTERM"]);
}
