//! Jobs with more nodes than yod has children, whose endings are gathered and whose nodes watch each other.

use crate::support::{Machine, Mpi, Running, Yod, c, mpi, processes, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::fs;
use std::time::{Duration, Instant};

crate::on_both_systems!(gathered_endings_give_the_same_messages);

/// Node 1 is under node 0, and the others are yod's children.
const FIVE_NODES: &str = "-sz 5 -SN -mem 128M";

fn gathered_endings_give_the_same_messages(os: &str) {
    let yod = || Yod::without_report(&format!("-os {os} {FIVE_NODES}"));
    let job = yod().arg(c("rank")).args(["fail", "exit"]).run();
    assert_eq!((job.status, &*job.stderr), (3, "last words\nyod: rank 1 (node 1) exited with status 3\n"), "{job}");
    if os == "qk" {
        yod().arg(c("rank")).args(["fail", "denied"]).run().assert_failure(4, &["rank 1", "refused 64 GiB", "acct"]);
    }
}

#[test]
fn a_rank_that_leaves_mpi_early_is_found_among_gathered_endings() {
    let leave = |how| Yod::without_report("-os linux -sz 5 -SN").arg(mpi(Mpi::Mpich, "mpi_leave")).arg(how).run();
    leave("before").assert_failure(1, &["rank 1 (node 1)", "MPI_Init"]);
    leave("after").assert_failure(1, &["rank 1 (node 1)", "MPI_Finalize"]);
}

#[test]
fn the_time_limit_says_which_ranks_had_finished_and_where_the_others_were() {
    let script = "case $PMI_RANK in 1|30) exec sleep 600; esac";
    let job = Yod::without_report("-os linux -sz 44 -VN2 -tlimit 3 sh -c").arg(script).run();
    job.assert_failure(124, &["time limit", " finished", " in "]);
}

#[test]
fn a_standing_machine_musters_its_nodes_for_one_job_after_another() {
    let machine = Machine::boot("-os linux -nodes 22x1");
    for size in [22, 5, 21, 9, 22] {
        let job = machine.yod(&format!("-sz {size} printenv PMI_RANK")).run();
        assert_eq!(job.assert_success().stdout.lines().count(), size);
    }
}

/// A job of five nodes that gives up on one after a few seconds, and their processes in order.
fn watched(os: &str) -> (Running, Vec<Pid>) {
    let yod = Yod::new(&format!("-os {os} {FIVE_NODES}")).env("YOD_SILENCE", if os == "qk" { "4" } else { "2" });
    let mut running = yod.arg(c("rank")).arg("wait").spawn();
    running.wait_for("ready", 5);
    let mut nodes = processes::children(running.pid());
    let started = |pid: &Pid| {
        let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap();
        (stat.rsplit(')').next().unwrap().split(' ').nth(20).unwrap().parse::<u64>().unwrap(), pid.as_raw_pid())
    };
    nodes.sort_by_cached_key(started);
    (running, nodes)
}

#[test]
fn a_silent_qk_node_is_named_by_its_parent() {
    let (running, nodes) = watched("qk");
    kill_process(nodes[1], Signal::STOP).unwrap();
    running.finish().assert_failure(125, &["node 1 stopped answering"]);
    wait_until("every node has gone", || !nodes.iter().copied().any(processes::is_alive));
}

#[test]
fn a_silent_node_under_a_silent_node_is_named_too() {
    let (running, nodes) = watched("linux");
    nodes[..2].iter().for_each(|&node| kill_process(node, Signal::STOP).unwrap());
    running.finish().assert_failure(125, &["nodes 0..1 stopped answering"]);
}

#[test]
fn a_yod_that_is_stopped_for_longer_than_the_limit_loses_no_node() {
    let jobs = [Signal::TSTP, Signal::STOP].map(|signal| {
        let (running, _) = watched("linux");
        running.signal(signal);
        running
    });
    let start = Instant::now();
    wait_until("the limit has passed", || start.elapsed() > Duration::from_millis(3500));
    for running in jobs {
        running.signal(Signal::CONT);
        running.signal(Signal::TERM);
        running.finish().assert_failure(143, &["SIGTERM"]);
    }
}

#[test]
fn a_bad_limit_on_silence_is_refused() {
    Yod::new("-os linux true").env("YOD_SILENCE", "0.5").run().assert_failure(125, &["YOD_SILENCE", "1 second"]);
}

#[test]
fn cnw_simulates_a_job_and_its_dead_nodes() {
    let machine = Machine::absent();
    let results: Value = serde_json::from_str(&machine.cnw("simulate -nodes 40 -ppn 2 -program 300K -json")).unwrap();
    assert!(results["completed"] == true && results["real_payloads"] == true && results["lines"] == 80, "{results:#}");
    assert!(results["program_bytes_sent"] == 4 * (300 << 10) && results["node_peak_bytes"].is_u64(), "{results:#}");
    let text = machine.cnw("simulate -nodes 100 -dead 0..2,99");
    assert!(text.contains("named as dead: 0..2,99\n"), "{text}");
    machine.assert_refuses("simulate -nodes 100 -dead 100", "from 0 to 99");
    machine.assert_refuses("simulate -nodes 1000000", "from 8 to 300000");
}
