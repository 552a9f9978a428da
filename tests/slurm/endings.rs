//! How jobs end in an allocation, and what Slurm shows of that.

use super::{Held, UNEVEN, assert_nothing_is_left};
use crate::support::processes::is_stopped;
use crate::support::slurm::Cluster;
use crate::support::{Running, Yod, c, wait_until};
use rustix::process::{Pid, Signal, kill_process};

const TWO: [(&str, u32); 2] = [("ash", 2), ("birch", 1)];

crate::on_both_systems!(
    statuses_and_signals_pass_between_slurm_and_the_ranks,
    a_cancelled_batch_job_leaves_nothing,
    a_host_that_is_cut_off_is_named_and_ends_by_itself,
    a_node_that_hangs_on_a_healthy_host_is_named,
);

/// Starts `yod`'s `count` ranks, which print each signal that they get.
fn catching(yod: Yod, count: usize) -> Running {
    let mut running = yod.env("TMPDIR", "/dev/shm").arg(c("rank")).arg("catch").spawn();
    running.wait_for("ready", count);
    running
}

fn agent(cluster: &Cluster, host: &str) -> Pid {
    cluster.host(host).processes().into_iter().find(|(_, name)| name == "yod").unwrap().0
}

fn statuses_and_signals_pass_between_slurm_and_the_ranks(os: &str) {
    // Slurm then signals the agents alone, as it does with cgroups.
    let Some(cluster) = Cluster::with(&TWO, "ProctrackType=proctrack/pgid") else { return };
    let held = Held::new(&cluster, "--nodes=2 --ntasks=3");
    let job = held.yod(&format!("-os {os} -SN")).arg(c("rank")).arg("fail").run();
    job.assert_failure(3, &["rank 1 (node 1 on host birch) exited with status 3"]);
    assert!(job.stderr.starts_with("last words\n"), "{job}");
    // That is the highest status of a step.
    wait_until("Slurm shows the step's status", || cluster.job(1, "DerivedExitCode") == "3:0");

    let job = held.yod(&format!("-os {os} -SN -tlimit 0.5 sleep 600")).run();
    job.assert_failure(124, &["time limit of 0.5 s"]);
    wait_until("Slurm shows the step's status", || cluster.job(1, "DerivedExitCode") == "124:0");

    let mut running = catching(held.yod(&format!("-os {os}")), 3);
    cluster.slurm("scancel --signal=USR1 1");
    running.wait_for("got 10", 3);
    running.signal(Signal::TSTP);
    wait_until("yod has stopped", || is_stopped(running.pid()));
    running.signal(Signal::CONT);
    running.signal(Signal::INT);
    running.wait_for("got 02", 3);
    running.signal(Signal::INT);
    let job = running.finish();
    assert_eq!(job.assert_failure(130, &["SIGINT"]).stdout.matches("got").count(), 6, "{job}");

    let mut running = held.script(&format!("-os {os}"), "echo ready; exec sleep 600").spawn();
    running.wait_for("ready", 3);
    cluster.slurm("scancel 1");
    running.finish().assert_failure(143, &["Slurm cancelled the job", "SIGTERM"]);
    assert_nothing_is_left(&cluster);
}

/// Here Slurm signals every process, and the ranks go on until they are killed.
fn a_cancelled_batch_job_leaves_nothing(os: &str) {
    let Some(cluster) = Cluster::with(&TWO, "KillWait=4") else { return };
    let yod = Yod::new(&format!("-os {os}")).env("TMPDIR", "/dev/shm").arg(c("rank")).arg("catch");
    let running = cluster.sbatch("--nodes=2 --ntasks=3", yod).spawn();
    let has_printed =
        |text| std::fs::read_to_string(running.path("../out")).is_ok_and(|out| out.matches(text).count() >= 3);
    wait_until("the ranks run", || has_printed("ready"));
    cluster.slurm("scancel --signal=USR2 1");
    wait_until("the ranks have the signal", || has_printed("got 12"));
    cluster.slurm("scancel 1");
    let job = running.finish();
    job.assert_failure(137, &["Slurm cancelled the job"]);
    assert!(job.stdout.matches("got 15").count() >= 3, "{job}");
    assert_eq!(cluster.job(1, "JobState"), "CANCELLED");
    assert_nothing_is_left(&cluster);
}

/// `ash` has `birch` under it, which must not be blamed.
fn a_host_that_is_cut_off_is_named_and_ends_by_itself(os: &str) {
    let Some(cluster) = Cluster::start(&UNEVEN) else { return };
    let yod = Yod::new(&format!("-os {os} -SN")).env("YOD_SILENCE", "3");
    let running = catching(cluster.salloc("--nodes=5", yod), 5);
    let victim = if os == "qk" { "birch" } else { "ash" };
    cluster.cut_off(victim);
    running.finish().assert_failure(125, &[&format!("on host {victim} failed: it stopped answering")]);
    assert_nothing_is_left(&cluster);
    assert_eq!(cluster.job(1, "ExitCode"), "125:0");
}

fn a_node_that_hangs_on_a_healthy_host_is_named(os: &str) {
    let Some(cluster) = Cluster::start(&TWO) else { return };
    let yod = Yod::new(&format!("-os {os} -SN")).env("YOD_SILENCE", "3");
    let running = catching(cluster.salloc("--nodes=2", yod), 2);
    let is_node = |name: &str| name.starts_with("qemu") || name == "catamount-pct";
    let node = cluster.host("birch").processes().into_iter().find(|(_, name)| is_node(name)).unwrap().0;
    kill_process(node, Signal::STOP).unwrap();
    running.finish().assert_failure(125, &["node 1 on host birch failed: it stopped answering, though its host"]);
    assert_nothing_is_left(&cluster);
}

#[test]
fn the_death_of_the_step_an_agent_or_yod_leaves_nothing() {
    let Some(cluster) = Cluster::start(&UNEVEN) else { return };
    let held = Held::new(&cluster, "--nodes=5");
    // So neither end is found by waiting.
    let start = || catching(held.yod("-os linux -SN").env("YOD_SILENCE", "600"), 5);
    let running = start();
    cluster.slurm("scancel 1.0");
    running.finish().assert_failure(137, &["Slurm cancelled the job"]);
    assert_nothing_is_left(&cluster);

    let running = start();
    kill_process(agent(&cluster, "birch"), Signal::KILL).unwrap();
    running.finish().assert_failure(125, &["node 1 on host birch failed", "Killed"]);
    assert_nothing_is_left(&cluster);

    let running = start();
    running.signal(Signal::KILL);
    assert_eq!(running.finish().status, 137);
    assert_nothing_is_left(&cluster);
}

#[test]
fn a_batch_job_has_yods_status_and_its_ranks_their_own_hosts_variables() {
    let Some(cluster) = Cluster::start(&TWO) else { return };
    let script = "[ $PMI_RANK = 0 ] || { echo $SLURMD_NODENAME ${SLURM_PROCID-unset}; exit 3; }";
    let job = cluster.sbatch("--nodes=2", Yod::new("-os linux -SN sh -c").arg(script)).run();
    job.assert_failure(3, &["on host birch"]);
    assert_eq!(job.stdout, "birch unset\n");
    let shown = ["JobState", "ExitCode", "DerivedExitCode"].map(|field| cluster.job(1, field));
    assert_eq!(shown, ["FAILED", "3:0", "3:0"]);
}

#[test]
fn slurms_time_limit_ends_the_job() {
    let Some(cluster) = Cluster::start(&TWO) else { return };
    let held = Held::new(&cluster, "--nodes=2 --time=1");
    let mut running = held.script("-os linux -SN", "echo ready; exec sleep 600").env("TMPDIR", "/dev/shm").spawn();
    running.wait_for("ready", 2);
    cluster.skip(61);
    running.finish().assert_failure(124, &["Slurm's time limit"]);
    assert_nothing_is_left(&cluster);
    wait_until("Slurm shows why", || cluster.job(1, "JobState") == "TIMEOUT");
}
