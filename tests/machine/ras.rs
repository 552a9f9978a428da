//! Nodes that fail, and watching for them.

use super::{hold, named_processes, signal_all};
use crate::support::processes::is_alive;
use crate::support::{Machine, c, c_with, wait_until};
use rustix::process::Signal;
use serde_json::Value;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::Output;
use std::time::Duration;
use std::{env, thread};

crate::on_both_systems!(a_node_that_fails_ends_only_its_job_and_comes_back);

/// The log's entries of nodes that went down.
fn downs(machine: &Machine) -> Vec<Value> {
    let entries = machine.cnw("events -json");
    let entries = entries.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    entries.filter(|entry| entry["kind"] == "node_down").collect()
}

fn a_node_that_fails_ends_only_its_job_and_comes_back(os: &str) {
    let machine = Machine::boot(&format!("-os {os} -nodes 3x1 -mem 128M -silence 3"));
    let free = machine.of_each_node("free_bytes");
    let mut bystander = machine.yod("-list 0").arg(c("rank")).arg("catch").spawn();
    bystander.wait_for("ready", 1);

    // Node 1 is the root of the job's tree, and node 2 a leaf.
    let failures =
        [(1, Some(Signal::KILL), "signal 9"), (2, Some(Signal::STOP), "silent for 3 s"), (2, None, "cnw down")];
    for (round, (nid, signal, cause)) in failures.into_iter().enumerate() {
        let mut job = machine.yod("-sz 2").arg(c("rank")).args(["litter", "wait"]).spawn();
        let output = job.wait_for("ready", 4);
        let process = machine.node_processes()[nid];
        match signal {
            Some(signal) => signal_all(&[process], signal),
            None => _ = machine.cnw(&format!("down {nid}")),
        }
        job.finish().assert_failure(125, &[&format!("node {nid} "), cause]);
        machine.wait_for_states(if nid == 1 { "busy down free" } else { "busy free down" });
        wait_until("the node has gone", || !is_alive(process));
        if os == "linux" {
            wait_until("the job has gone", || !named_processes(&output).into_iter().any(is_alive));
        }
        let entry = &downs(&machine)[round];
        let last_line = entry["console"].as_array().unwrap().last().unwrap().as_str().unwrap();
        assert!(entry["nid"] == nid && last_line == format!("job {}", entry["job"]), "{entry}");
        assert!(machine.cnw(&format!("console {nid}")).contains(&format!("nid0000{nid} is up")));

        machine.yod("-sz 2 true").run().assert_failure(125, &[&format!("down: {nid}")]);
        machine.cnw(&format!("up {nid}"));
        assert_eq!(machine.of_each_node("free_bytes")[1..], free[1..]);
    }
    machine.assert_refuses("down 1..3", "no node 3");
    machine.yod("-sz 2 true").run().assert_success();
    bystander.signal(Signal::USR1);
    bystander.wait_for("got 10", 1);
}

/// Boots a qk node through `script`, which stands for QEMU.
fn boot_with_qemu(machine: &Machine, script: &str) -> Output {
    let (directory, path) = (machine.root.path(), env::var("PATH").unwrap());
    let stand_in = directory.join("qemu-system-x86_64");
    fs::write(&stand_in, format!("#!/bin/sh\nPATH='{path}'; cd '{}'\n{script}\n", directory.display())).unwrap();
    fs::set_permissions(stand_in, Permissions::from_mode(0o755)).unwrap();
    let mut boot = machine.command(env!("CARGO_BIN_EXE_cnw"));
    boot.args(["boot", "-nodes", "1x1", "-mem", "128M"]).env("PATH", format!("{}:{path}", directory.display()));
    boot.output().unwrap()
}

#[test]
fn a_panic_is_logged_with_its_console_and_a_failed_boot_leaves_no_machine() {
    let machine = Machine::absent();
    let failed = String::from_utf8(boot_with_qemu(&machine, "echo no such device; exit 1").stderr).unwrap();
    assert!(failed.contains("node 0 did not boot") && failed.contains("no such device"), "{failed}");
    machine.assert_refuses("status", "no machine is up");

    let booted = boot_with_qemu(&machine, r#"exec qemu-system-x86_64 "$@" -monitor unix:monitor,server=on,wait=off"#);
    assert!(booted.status.success(), "{booted:?}");
    let job = hold(&machine, "", 1);
    let mut monitor = UnixStream::connect(machine.root.path().join("monitor")).unwrap();
    monitor.write_all(b"nmi\n").unwrap();
    job.finish().assert_failure(125, &["node 0", "kernel panicked"]);
    assert!(machine.cnw("events").contains("| QK panic: "));
    machine.cnw("up 0");
    machine.yod("true").run().assert_success();
}

#[test]
fn pausing_a_whole_machine_for_ten_seconds_marks_nothing_down() {
    let machines =
        ["qk", "linux", "linux"].map(|os| Machine::boot(&format!("-os {os} -nodes 2x1 -mem 128M -silence 4")));
    let jobs = machines.each_ref().map(|machine| hold(machine, "", 1));
    // The last machine's daemon goes on watching, and finds all of its nodes silent.
    let mut processes = Vec::from_iter(machines[..2].iter().map(Machine::daemon));
    processes.extend(machines.iter().flat_map(Machine::node_processes));
    signal_all(&processes, Signal::STOP);
    thread::sleep(Duration::from_secs(10));
    signal_all(&processes, Signal::CONT);
    for (machine, job) in machines.iter().zip(jobs) {
        machine.yod("true").run().assert_success();
        job.signal(Signal::TERM);
        job.finish().assert_failure(143, &["SIGTERM"]);
        assert_eq!((machine.states(), downs(machine)), ("free free".into(), vec![]));
    }
}

#[test]
fn a_yod_that_is_stopped_does_not_silence_the_nodes_whose_frames_it_switches() {
    let machine = Machine::boot("-nodes 2x1 -mem 128M -silence 3");
    let mut job = machine.yod("-list 0").arg(c("rank")).arg("catch").spawn();
    job.wait_for("ready", 1);
    job.signal(Signal::STOP);
    thread::sleep(Duration::from_secs(4));
    job.signal(Signal::CONT);
    job.signal(Signal::USR1);
    job.wait_for("got 10", 1);
    assert_eq!((machine.states(), downs(&machine)), ("busy free".into(), vec![]));
}

#[test]
fn watching_interrupts_a_rank_once_a_second_unless_a_core_is_spare() {
    const SECONDS: u64 = 4;
    let machine = Machine::boot("-nodes 1x1,1x2 -mem 128M");
    let job = machine.yod("-sz 2 -SN -smartmap off").arg(c_with("spin", &["-static"]));
    let report = job.arg(SECONDS.to_string()).run().assert_success().report();
    let [shared, spared] = [0, 1].map(|rank| report["ranks"][rank]["interrupts"].as_u64().unwrap());
    // The last receipts of the load come while the rank runs. A heartbeat that was a message would cost three a second.
    assert!((SECONDS - 1..=SECONDS + 6).contains(&shared) && spared <= 1, "{shared} and {spared} interrupts");
}
