//! Which nodes jobs get, and how the machine gets them back.

use super::{hold, named_processes};
use crate::support::processes::{is_alive, is_stopped};
use crate::support::{Machine, c, wait_until};
use rustix::process::Signal;
use serde_json::json;
use std::path::Path;

crate::on_both_systems!(jobs_share_the_nodes, nodes_come_back_however_yod_ends);

/// The node of each rank, as `-dry-run` gives it.
#[track_caller]
fn planned(machine: &Machine, words: &str) -> String {
    let plan = machine.yod(&format!("-dry-run {words} a.out")).run();
    Vec::from_iter(plan.assert_success().stdout.lines().map(|line| line.split(' ').nth(3).unwrap())).join(" ")
}

fn jobs_share_the_nodes(os: &str) {
    let machine = Machine::boot(&format!("-os {os} -nodes 3x1,1x2 -mem 128M"));
    assert_eq!(machine.of_each_node("cores"), [1, 1, 1, 2]);
    assert_eq!(planned(&machine, "-sz all"), "0 1 2 3 3");

    let first = hold(&machine, "-list 1", 1);
    assert_eq!(planned(&machine, "-sz 2 -SN"), "2 3", "a job is contiguous where it can be");
    assert_eq!(planned(&machine, "-sz 1"), "0", "and leaves the longer stretch whole");
    let all = machine.yod("-sz all").arg(c("rank")).args(["getenv", "PMI_RANK", "YOD_NID"]).run();
    assert_eq!(all.assert_success().sorted_lines(), ["0 0", "1 2", "2 3", "3 3"]);
    assert_eq!(all.report()["os"], os);

    let second = hold(&machine, "-list 3", 1);
    assert_eq!(machine.states(), "free busy free busy");
    let status = machine.status();
    assert_eq!((&status["format"], &status["jobs"][1]["nids"]), (&json!(1), &json!([3])));
    assert_eq!(status["jobs"][0]["pid"], first.pid().as_raw_pid());
    let table = machine.cnw("status");
    assert!(table.contains("0  .a.b\n") && table.contains("2 free, 2 busy, 0 down"), "{table}");

    let other = if os == "qk" { "-os linux" } else { "-os qk" };
    for (words, phrase) in [
        ("-sz 3", "free: 0,2; busy: 1,3"),
        ("-list 3", "node 3"),
        (other, &format!("nodes run {os}")),
        ("-nodes 4x1", "nodes are 3x1,1x2"),
        ("-mem 1G", "nodes have 128 MiB"),
    ] {
        machine.yod(words).arg("true").run().assert_failure(125, &[phrase]);
    }
    machine.yod(&format!("-os {os} -nodes 1x1,2x1,1x2 -mem 128M -sz 2 true")).run().assert_success();
    machine.yod("./absent").run().assert_failure(127, &["absent"]);

    machine.assert_refuses("kill 99", "no job 99");
    machine.cnw("kill 1");
    assert_eq!(machine.states(), "free free free busy");
    first.finish().assert_failure(137, &["cnw kill"]);

    let processes = machine.node_processes();
    machine.cnw("halt");
    assert!(!processes.into_iter().any(is_alive));
    second.finish().assert_failure(125, &["halted"]);
    let events = machine.cnw("events");
    assert_eq!(events.matches("was ended because").count(), 2, "{events}");
}

fn nodes_come_back_however_yod_ends(os: &str) {
    let machine = Machine::boot(&format!("-os {os} -nodes 2x1 -mem 128M"));
    let free = machine.of_each_node("free_bytes");
    let assert_usable = || machine.yod("-sz 2 true").run().assert_success().report();

    let mut killed = machine.yod("-sz 2").arg(c("rank")).args(["litter", "wait"]).spawn();
    let output = killed.wait_for("ready", 4);
    killed.signal(Signal::KILL);
    killed.finish();
    assert_usable();
    if os == "linux" {
        assert!(!named_processes(&output).into_iter().any(is_alive), "{output}");
        let mut directories = output.lines().filter_map(|line| line.strip_prefix("directory /"));
        assert!(!directories.any(|directory| Path::new("/").join(directory).exists()), "{output}");
    }
    assert!(machine.cnw("events").contains("its yod has gone"));

    // Ctrl-Z holds the job still, and it can then go on or be killed.
    let mut suspended = hold(&machine, "", 2);
    let held = if os == "qk" { machine.node_processes() } else { named_processes(&suspended.wait_for("ready", 2)) };
    for then in [Signal::CONT, Signal::KILL] {
        suspended.signal(Signal::TSTP);
        wait_until("the job is stopped", || is_stopped(suspended.pid()) && held.iter().copied().all(is_stopped));
        assert_eq!(machine.status()["jobs"][0]["state"], "paused");
        suspended.signal(then);
        wait_until("the job is not stopped", || !held.iter().copied().any(is_stopped));
    }
    suspended.finish();

    // The machine needs no help from a yod to take its nodes back.
    let stopped = hold(&machine, "", 2);
    stopped.signal(Signal::STOP);
    machine.cnw(&format!("kill {}", machine.status()["jobs"][0]["job"]));
    assert_usable();
    stopped.signal(Signal::CONT);
    stopped.finish().assert_failure(137, &["cnw kill"]);

    // Each round ends yod a little later in the load.
    for (delay, signal) in (0..12).zip([Signal::INT, Signal::KILL].into_iter().cycle()) {
        let loading = machine.yod("-sz 2").arg(c("rank")).arg("wait").spawn();
        std::thread::sleep(std::time::Duration::from_millis(delay * delay));
        loading.signal(signal);
        assert_eq!(loading.finish().status, 128 + signal.as_raw());
        machine.wait_for_states("free free");
        assert_eq!(machine.of_each_node("free_bytes"), free);
    }
    assert_usable();
}

#[test]
fn yods_that_start_at_once_never_share_a_node() {
    let machine = Machine::boot("-os linux -nodes 6x1");
    let mut jobs = Vec::from_iter((0..6).map(|_| machine.yod("").arg(c("rank")).arg("wait").spawn()));
    jobs.iter_mut().for_each(|job| _ = job.wait_for("ready", 1));
    let mut owners = Vec::from_iter(machine.of_each_node("job").iter().map(|job| job.as_u64().unwrap()));
    owners.sort_unstable();
    assert_eq!(owners, [1, 2, 3, 4, 5, 6]);
    machine.yod("true").run().assert_failure(125, &["does not fit", "free: none"]);
}
