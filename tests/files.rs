//! The files that a qk node serves itself.

use crate::support::{Yod, c};
use std::fs;
use std::process::Command;

/// Runs a program that checks itself: on the host, which shows that it expects what Linux does, and then on a node.
fn behaves_as_on_linux(name: &str) {
    let scratch = tempfile::tempdir_in("/dev/shm").unwrap();
    let native = Command::new("timeout").arg("60").arg(c(name)).env("TMPDIR", scratch.path()).output().unwrap();
    assert!(native.status.success(), "on Linux: {}", String::from_utf8_lossy(&native.stderr));
    assert_eq!(Yod::new("-os qk -sz 1").arg(c(name)).run().assert_success().stdout, "ok\n");
}

#[test]
fn the_memory_file_system_behaves_as_on_linux() {
    behaves_as_on_linux("files_memory");
}

#[test]
fn pipes_and_polling_behave_as_on_linux() {
    behaves_as_on_linux("files_waiting");
}

#[test]
fn unix_sockets_behave_as_on_linux() {
    behaves_as_on_linux("files_unix");
}

#[test]
fn proc_describes_processes_as_on_linux() {
    behaves_as_on_linux("files_proc");
}

#[test]
fn running_out_is_an_error_and_leaks_nothing() {
    assert_eq!(Yod::new("-os qk -sz 1").arg(c("files_limits")).run().assert_success().stdout, "ok\n");
}

#[test]
fn each_node_has_its_own_files_and_describes_itself() {
    let script = r#"
        mkdir "$TMPDIR/once" || exit
        read -r id < /proc/sys/kernel/random/boot_id
        echo $id "$TMPDIR" $(getconf _NPROCESSORS_ONLN) $(grep -c ^processor /proc/cpuinfo) $(ls /sys/class/net)"#;
    let job = Yod::new("-os qk -nodes 2x3 -sz 2 -VN1 /bin/sh -c").arg(script).run();
    let nodes: Vec<Vec<_>> = job.assert_success().stdout.lines().map(|line| line.split(' ').collect()).collect();
    assert_eq!(nodes.len(), 2, "{job}");
    assert_eq!(nodes[0][0], nodes[1][0]);
    for node in &nodes {
        assert!(!fs::exists(node[1]).unwrap(), "the scratch directory is on the host\n{job}");
        assert_eq!(node[2..], ["3", "3", "lo"]);
    }
}

#[test]
fn hwloc_finds_every_core_and_its_caches() {
    let job = Yod::new("-os qk -nodes 1x3 -sz 1 /usr/bin/hwloc-ls --no-io").run();
    assert_eq!(job.assert_success().stderr, "");
    assert_eq!(["Core L#", "L1d L#", "Package L#"].map(|part| job.stdout.matches(part).count()), [3, 3, 1], "{job}");
}

#[test]
fn the_manual_lists_the_paths_that_a_node_serves() {
    let page = include_str!("../docs/system-calls.md").split_once("## Paths").unwrap().1;
    let cells = page.lines().filter_map(|line| line.split('|').nth(1));
    let listed: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let script =
        format!("ls -d {} >/dev/null && printf '%s\\n' /proc/[a-z]* /proc/self/* /proc/sys/*/*", listed.join(" "));
    let job = Yod::new("sh -c").arg(script).run();
    for found in job.assert_success().stdout.lines() {
        assert!(listed.iter().any(|path| path.starts_with(found)), "the page lacks {found}");
    }
}

#[test]
fn the_names_of_the_nodes_can_be_looked_up() {
    let script = "getent -s files hosts $(hostname) nid00001 >/dev/null && tail -n +3 /etc/hosts";
    let job = Yod::new("-sz 2 -SN sh -c").arg(format!("if [ $PMI_RANK = 0 ]; then {script}; fi")).run();
    assert_eq!(job.assert_success().stdout, fs::read_to_string("/etc/hosts").unwrap());
}
