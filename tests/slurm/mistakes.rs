//! yod in the wrong place, on hosts that differ, and with variables that mislead.

use super::{Held, assert_nothing_is_left};
use crate::support::slurm::Cluster;
use crate::support::{Machine, Yod, c};
use std::fs;
use std::os::unix::fs::symlink;

#[test]
fn what_is_left_of_an_allocation_is_named() {
    let stale = |words| Yod::new(words).env("SLURM_JOB_ID", "7");
    stale("true").run().assert_failure(125, &["SLURM_JOB_NODELIST", "-slurm off"]);
    stale("-os linux -slurm off true").run().assert_success();
    stale("-os linux -nodes 2x1 true").run().assert_success();
    let whole = stale("/bin/true").env("SLURM_JOB_NODELIST", "a").env("SLURM_JOB_CPUS_PER_NODE", "1");
    whole.env("PATH", "/nonexistent").run().assert_failure(125, &["srun was not found", "-slurm off"]);
    Yod::new("-slurm on true").run().assert_failure(125, &["needs an allocation"]);
}

#[test]
fn yod_works_or_says_why_wherever_it_is_started() {
    let Some(cluster) = Cluster::start(&[("ash", 1), ("birch", 1)]) else { return };
    let held = Held::new(&cluster, "--nodes=2 --ntasks=2");
    within_a_step(&held);
    with_another_yod_on_a_host(&held);
    beside_a_standing_machine(&held);
    with_several_interfaces(&held);
    no_secret_is_on_show(&held);
    held.yod("-os linux true")
        .env("SLURM_JOB_ID", "99")
        .run()
        .assert_failure(125, &["srun failed", "unset SLURM_JOB_ID"]);
    let elsewhere =
        Yod::new("-os linux true").under("sh", &["-c", r#"mkdir /run/local/own && cd /run/local/own && "$@""#, "sh"]);
    held.admit(elsewhere).run().assert_failure(125, &["cannot start the ranks in \"/run/local/own\""]);
    assert_nothing_is_left(&cluster);
}

fn within_a_step(held: &Held) {
    let under_srun = |options: &[&str], words| held.admit(Yod::new(words).under("srun", options)).run();
    let job = under_srun(&["--nodes=1", "--ntasks=1"], "-os linux hostname");
    assert_eq!(job.assert_success().sorted_lines(), ["ash", "birch"]);
    let job = under_srun(&[], "-os linux hostname");
    assert!(job.status == 125 && job.stderr.contains("srun has started 2 copies of yod"), "{job}");
    assert_eq!(under_srun(&[], "-os linux -slurm off hostname").assert_success().sorted_lines(), ["ash", "birch"]);
    assert_eq!(held.yod("-os linux -slurm off hostname").run().assert_success().stdout, "login\n");
    // A rank that runs yod keeps to its own host.
    let job = held.yod("-os linux").args([env!("CARGO_BIN_EXE_yod"), "-os", "linux", "hostname"]).run();
    assert_eq!(job.assert_success().sorted_lines(), ["ash", "birch"]);
}

fn with_another_yod_on_a_host(held: &Held) {
    let [ash, birch] = ["ash", "birch"].map(|host| held.cluster.host(host).path("/run/local/yod"));
    symlink(env!("CARGO_BIN_EXE_yod"), ash).unwrap();
    let run = || held.yod("-os linux true").env("YOD_AGENT", "/run/local/yod").run();
    run().assert_failure(125, &["host birch did not start", "No such file", "/run/local/yod"]);
    let other = Yod::new("").executable("other", "#!/bin/sh\necho catamount-agent birch 0.0.1+old 00\n exec head -c 1");
    symlink(other.path("other"), &birch).unwrap();
    run().assert_failure(125, &["on host birch is build 0.0.1+old", "install the same"]);
    fs::remove_file(&birch).unwrap();
    symlink(env!("CARGO_BIN_EXE_yod"), birch).unwrap();
    run().assert_success();
}

fn beside_a_standing_machine(held: &Held) {
    let machine = Machine::boot("-os linux -nodes 1x3");
    let ranks = |words| held.admit(machine.yod(words)).run().assert_success().stdout.lines().count();
    assert_eq!(["-os linux -sz all echo", "-slurm off -sz all echo"].map(ranks), [2, 3]);
}

/// The hosts get a second network, which the login host can reach but has no address on.
fn with_several_interfaces(held: &Held) {
    for (host, last) in held.cluster.hosts().iter().zip(1..) {
        host.ip(&["address", "add", &format!("10.78.0.{last}/24"), "dev", "eth0"]);
    }
    let run = |interfaces| held.yod("-v -os linux true").env("YOD_INTERFACE", interfaces).run();
    run("ib0").assert_failure(125, &["cannot run the job", "no interface that YOD_INTERFACE names"]);
    held.cluster.ip(&["route", "add", "10.78.0.0/24", "dev", "br0"]);
    let job = run("ib0,10.78.0.0/24");
    assert!(job.assert_success().stderr.contains("the agent on host birch is at 10.78.0.2:"), "{job}");
}

/// All that Slurm and other users can see of the step is the same for two jobs, whose keys differ.
fn no_secret_is_on_show(held: &Held) {
    let on_show = || {
        let mut running = held.yod("-os linux").arg(c("rank")).arg("catch").with(|it| _ = it.current_dir("/")).spawn();
        running.wait_for("ready", 2);
        let srun = held.cluster.processes().into_iter().find(|(_, name)| name == "srun").unwrap().0;
        let agents = held.cluster.hosts().iter().flat_map(|host| host.processes()).filter(|(_, name)| name == "yod");
        let read = |pid, file| fs::read(format!("/proc/{pid}/{file}")).unwrap().escape_ascii().to_string();
        let mut shown = vec![read(srun, "cmdline"), read(srun, "environ")];
        shown.extend(agents.map(|(agent, _)| read(agent, "cmdline")));
        drop(running);
        assert_nothing_is_left(held.cluster);
        shown
    };
    let first = on_show();
    assert_eq!((first.len(), &first), (4, &on_show()));
}
