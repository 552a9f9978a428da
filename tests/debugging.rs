//! What helps to find a fault: where the ranks were at the time limit, core files, and `-strace`.

use crate::support::{Mpi, Outcome, Yod, c, c_with, mpi_with};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

crate::often_on_both_systems!(
    the_time_limit_says_where_the_ranks_were,
    the_first_rank_to_crash_leaves_a_core_that_gdb_reads,
    strace_shows_the_calls_of_every_rank_and_process,
);

/// Runs `yod` with ever longer time limits, until rank 1 has come far enough to write its last words well before it.
fn run_to_time_limit(yod: impl Fn(f64) -> Yod) -> Outcome {
    let has_arrived =
        |job: &Outcome| job.status != 124 || job.stderr.contains("last words") && job.stderr.contains("idle+");
    let mut jobs = [0.3, 1.0, 3.0, 10.0, 30.0].into_iter().map(|limit| yod(limit).run());
    jobs.find(has_arrived).unwrap_or_else(|| yod(30.0).run())
}

fn the_time_limit_says_where_the_ranks_were(os: &str) {
    let job = run_to_time_limit(|limit| {
        Yod::new(&format!("-os {os} -sz 2 -SN -tlimit {limit} sh -c")).arg("$0 spin; exit").arg(c("crashes"))
    });
    job.assert_failure(124, &["rank 0 in pause, called from idle+0x", "; rank 1 in spin; raise it with -tlimit"]);

    let program = mpi_with(Mpi::Mpich, "crashes", &["-DWITH_MPI"]);
    let job = run_to_time_limit(|limit| Yod::new(&format!("-os {os} -sz 2 -tlimit {limit}")).arg(&program).arg("spin"));
    job.assert_failure(124, &["rank 0 in MPI_Barrier, called from idle+0x", "rank 1 in spin"]);
}

fn with_core_limit(yod: Yod, limit: &str) -> Outcome {
    yod.under("sh", &["-c", &format!("ulimit -c {limit} && exec \"$@\""), "-"]).run()
}

fn files_of(job: &Outcome) -> Vec<PathBuf> {
    fs::read_dir(job.path("")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn the_first_rank_to_crash_leaves_a_core_that_gdb_reads(os: &str) {
    let crash = |limit| {
        let yod = Yod::new(&format!("-os {os} -sz 3 -VN2 -stack 2M")).arg(c("crashes")).args(["thread", "all"]);
        with_core_limit(yod, limit)
    };
    let job = crash("0");
    assert!(files_of(&job).is_empty() && !job.assert_failure(139, &[]).stderr.contains("core"), "{job}");

    let job = crash("unlimited");
    let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap();
    if os == "linux" && !matches!(pattern.trim(), "core" | "core.%p") {
        job.assert_failure(139, &["core"]);
        return assert!(files_of(&job).is_empty() || !pattern.starts_with(['|', '/']), "{job}");
    }
    let [core] = files_of(&job).try_into().unwrap_or_else(|files| panic!("{files:?}\n{job}"));
    job.assert_failure(139, &[&format!("core file is {}", core.display())]);
    let report = job.report();
    let rank = report["ranks"].as_array().unwrap().iter().position(|rank| rank["core_file"].is_string()).unwrap();

    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-ex", "thread apply all backtrace", "-ex", "print *(char **)&evidence"]);
    let output =
        gdb.args(["-ex", "print $_siginfo._sifields._sigfault"]).arg(c("crashes")).arg(&core).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let heap = format!("\"heap of rank {rank}\"");
    for phrase in ["signal SIGSEGV", "in store_through ()", "in crash_thread ()", "in main ()", &heap, "si_addr = 0x10"]
    {
        assert!(text.contains(phrase), "gdb did not say {phrase:?}: {output:?}");
    }

    let yod =
        Yod::new(&format!("-os {os} -sz 2 -stack 2M")).arg(c_with("crashes", &["-static"])).args(["store", "all"]);
    with_core_limit(yod, "unlimited").assert_failure(139, &["core file is /"]);

    crash("64").assert_failure(139, &["is incomplete", "ulimit -c"]);
}

fn strace_shows_the_calls_of_every_rank_and_process(os: &str) {
    let yod = Yod::new(&format!("-os {os} -sz 2 -strace sh -c")).arg("exec 2>/dev/null; cat absent; echo done");
    let job = yod.run();
    assert_eq!(job.assert_success().stdout, "done\ndone\n");
    for rank in 0..2 {
        let has =
            |start: &str, end: &str| job.stderr.lines().any(|line| line.starts_with(start) && line.ends_with(end));
        let (first, child) = (format!("[rank {rank}] "), format!("[rank {rank} thread "));
        assert!(has(&child, r#"] openat(AT_FDCWD, "absent", 0, 0) = -1 ENOENT (No such file or directory)"#), "{job}");
        assert!(has(&first, r#"] write(1, "done\n", 5) = 5"#) && has(&first, "] exit_group(0) = ?"), "{job}");
        assert!(has(&child, "] exit_group(1) = ?"), "{job}");
    }
    assert!(job.stderr.lines().all(|line| line.starts_with("[rank ")), "{job}");

    let crashed = Yod::new(&format!("-os {os} -strace")).arg(c("crashes")).args(["handled-store", "all"]).run();
    crashed.assert_failure(139, &["SIGSEGV at address 0x10 in store_through+0x"]);
    assert!(!crashed.stderr.contains("/maps"), "what the node does about a crash is not shown\n{crashed}");
}
