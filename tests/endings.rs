//! Every way that a job can fail gives its status and one message, and leaves nothing running.

use crate::support::{Mpi, Outcome, Running, Yod, c, c_with, mpi, processes, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Instant;
use std::{env, fs};

crate::often_on_both_systems!(
    a_failed_rank_ends_the_others,
    signals_pass_on_and_a_second_interrupt_kills,
    leaving_mpi_early_ends_the_job,
    nothing_outlives_the_job,
    a_node_that_dies_ends_the_job,
);

/// Rank 1, on node 1, fails in this way.
fn fail(os: &str, how: &str) -> Outcome {
    Yod::new(&format!("-os {os} -sz 2 -SN")).arg(c("rank")).args(["fail", how]).run()
}

/// Two ranks on two nodes, both of which have started on `action`.
fn start(os: &str, action: &str) -> Running {
    let mut running = Yod::new(&format!("-os {os} -sz 2 -SN")).arg(c("rank")).arg(action).spawn();
    running.wait_for("ready", 2);
    running
}

/// yod, with a script as its QEMU. The script finds the real one on `PATH`.
pub fn with_qemu(words: &str, script: &str) -> Yod {
    let yod = Yod::new(words).executable("qemu-system-x86_64", format!("#!/bin/sh\nPATH=${{PATH#*:}}\n{script}\n"));
    let path = format!("{}:{}", yod.path("").display(), env::var("PATH").unwrap());
    yod.env("PATH", path)
}

fn a_failed_rank_ends_the_others(os: &str) {
    let job = fail(os, "exit");
    assert_eq!(job.status, 3, "{job}");
    assert_eq!(job.stderr, "last words\nyod: rank 1 (node 1) exited with status 3\n");
    let ranks = &job.report()["ranks"];
    assert_eq!((&ranks[0]["ending"]["name"], &ranks[1]["ending"]["status"]), (&"SIGKILL".into(), &3.into()));
}

fn signals_pass_on_and_a_second_interrupt_kills(os: &str) {
    let mut running = start(os, "catch");
    for signal in [Signal::HUP, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2, Signal::INT] {
        running.signal(signal);
        running.wait_for(&format!("got {:02}", signal.as_raw()), 2);
    }
    running.signal(Signal::INT);
    running.finish().assert_failure(130, &["SIGINT"]);
}

fn leaving_mpi_early_ends_the_job(os: &str) {
    for library in Mpi::ALL {
        let leave = |how| Yod::new(&format!("-os {os} -sz 2")).arg(mpi(library, "mpi_leave")).arg(how).run();
        leave("before").assert_failure(1, &["rank 1 (node 0)", "MPI_Init"]);
        leave("after").assert_failure(1, &["rank 1 (node 0)", "MPI_Finalize"]);
        let aborted = leave("abort");
        assert!(aborted.assert_failure(42, &["rank 1 (node 0)", "MPI_Abort"]).stderr.contains("last words"));
        for unflushed in ["still in the buffer", "a line of rank 0"] {
            assert!(aborted.stdout.contains(unflushed), "{aborted}");
        }
    }
}

/// Each rank has a grandchild in a session of its own. On qk those go with their node.
fn nothing_outlives_the_job(os: &str) {
    let signals = [Signal::INT, Signal::TERM, Signal::KILL].map(Some);
    for signal in signals.into_iter().chain([None]) {
        let mut running = Yod::new(&format!("-os {os} -sz 2 -SN")).arg(c("rank")).args(["litter", "wait"]).spawn();
        let output = running.wait_for("ready", 4);
        let nodes = processes::children(running.pid());
        assert_eq!(nodes.len(), 2);
        let pid = |line: &str| Pid::from_raw(line.strip_prefix("ready ")?.parse().ok()?).filter(|_| os == "linux");
        let all: Vec<_> = output.lines().filter_map(pid).chain(nodes.iter().copied()).collect();
        let sent = Instant::now();
        match signal {
            Some(signal) => running.signal(signal),
            None => kill_process(nodes[1], Signal::KILL).unwrap(),
        }
        wait_until("every process has gone", || !all.iter().copied().any(processes::is_alive));
        println!("{os}: all gone {:.3} s after {signal:?}", sent.elapsed().as_secs_f64());
        assert_eq!(running.finish().status, signal.map_or(125, |signal| 128 + signal.as_raw()));
    }
}

fn a_node_that_dies_ends_the_job(os: &str) {
    let running = start(os, "wait");
    let nodes = processes::children(running.pid());
    kill_process(nodes[0], Signal::KILL).unwrap();
    running.finish().assert_failure(125, &["failed", "killed by signal 9"]);
    assert!(!processes::is_alive(nodes[1]));
}

#[test]
fn what_a_failed_rank_was_denied_is_mentioned() {
    fail("qk", "denied").assert_failure(4, &["refused 64 GiB", "-mem", "acct"]);
}

#[test]
fn a_program_that_cannot_run_is_refused() {
    let program = fs::read(c("rank")).unwrap();
    let mut for_arm = program.clone();
    for_arm[18] = 183;
    let run = |contents: &[u8]| Yod::new("-sz 4 app").executable("app", contents).run();
    run(&for_arm).assert_failure(126, &["app", "not an x86-64"]);
    for len in [20, 100, 5000] {
        run(&program[..len]).assert_failure(126, &["app", "truncated"]);
    }
    run(b"").assert_failure(126, &["app", "neither"]);
    run(b"#!app\n").assert_failure(126, &["too many scripts"]);
    run(b"#!/bin/sh\r\n").assert_failure(127, &["interpreter \"/bin/sh\\r\""]);
    Yod::new("./app").file("app", &program).run().assert_failure(126, &["not executable"]);
    Yod::new("/").run().assert_failure(126, &["directory"]);
    Yod::new("no-such-program").run().assert_failure(127, &["no-such-program", "not found"]);
}

#[test]
fn a_missing_library_is_named_once() {
    let library = c_with("needs_library", &["-DLIBRARY", "-shared", "-fPIC", "-Wl,-soname,libanswer.so"]);
    let program = c_with("needs_library", &[library.to_str().unwrap()]);
    let job = Yod::new("-sz 4 -VN2").arg(&program).run();
    assert_eq!(job.assert_failure(127, &["libanswer.so"]).stderr.lines().count(), 1, "{job}");

    let yod = Yod::new("-setenv LD_LIBRARY_PATH=.").file("libanswer.so", fs::read(library).unwrap());
    yod.arg(program).run().assert_success();
}

#[test]
fn a_job_that_does_not_fit_its_nodes_memory_is_refused() {
    Yod::new("-mem 128M -heap 1G true").run().assert_failure(125, &["node 0", "-mem"]);
}

#[test]
fn a_missing_or_failing_qemu_is_explained() {
    Yod::new("/bin/true").env("PATH", "/nowhere").run().assert_failure(125, &["qemu-system-x86_64", "install"]);
    with_qemu("-sz 2 -SN true", "echo no room >&2; exit 1").run().assert_failure(125, &["QEMU exited", "no room"]);
}

#[test]
fn a_signal_ends_a_boot_that_hangs() {
    let running = with_qemu("true", "touch started; exec sleep 600").spawn();
    wait_until("QEMU has started", || running.path("started").exists());
    running.signal(Signal::INT);
    running.finish().assert_failure(130, &["SIGINT"]);
}

#[test]
fn a_slow_boot_shows_progress_on_a_terminal_and_leaves_no_trace() {
    const SHOWN: &str = "yod: booting: 0 of 2 nodes ready";
    let yod = with_qemu("-sz 2 -SN echo up", r#"until [ -e go ]; do sleep 0.05; done; exec qemu-system-x86_64 "$@""#);
    let mut running = yod.under(c("terminal"), &["foreground"]).spawn();
    running.wait_for(SHOWN, 1);
    fs::write(running.path("go"), "").unwrap();
    let job = running.finish();
    let (erased, output) = job.assert_success().stdout.split_once("\rup\r\n").unwrap_or_else(|| panic!("{job}"));
    assert!(erased.ends_with(&" ".repeat(20)) && output == "up\r\n", "{job}");
}

#[test]
fn a_kernel_panic_ends_the_job() {
    let yod = with_qemu("", r#"exec qemu-system-x86_64 "$@" -monitor unix:monitor,server=on,wait=off"#);
    let mut running = yod.arg(c("rank")).arg("wait").spawn();
    running.wait_for("ready", 1);
    let mut monitor = UnixStream::connect(running.path("monitor")).unwrap();
    monitor.write_all(b"nmi\n").unwrap();
    running.finish().assert_failure(125, &["node 0", "kernel panicked"]);
}
