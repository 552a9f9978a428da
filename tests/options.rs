//! The command line, and the environment that it gives the ranks.

use crate::support::{Yod, c};

crate::on_both_systems!(ranks_get_the_environment_and_their_place, the_stack_is_as_large_as_asked);

#[test]
fn help_tells_yod_from_other_launchers() {
    let help = Yod::new("-help").run();
    help.assert_success();
    assert!(help.stdout.contains(" yod ") && help.stdout.contains("\n  -sz <N>"), "{help}");
    assert!(!help.stdout.contains("mpiexec") && !help.stdout.contains("Open MPI"), "{help}");
    assert_eq!(Yod::new("--version").run().stdout, concat!("yod ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[test]
fn a_dry_run_lists_the_ranks() {
    let job = Yod::new("-dry-run -nodes 1x4,1x2 -sz all -d 2 ./app -sz 9").run();
    let lines = ["rank 0 nid 0 cores 0-1", "rank 1 nid 0 cores 2-3", "rank 2 nid 1 cores 0-1"];
    assert_eq!(job.assert_success().stdout, lines.map(|line| format!("{line} program ./app\n")).concat());
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    for (words, phrase) in [
        ("-lable true", "did you mean -label?"),
        ("-sz 99999999999 true", "bad value '99999999999' for -sz"),
        ("-sz 2000000000 -SN true", "at most"),
        ("-sz 5000 -VN2 true", "needs 2500 nodes"),
        ("-list 0..4000000000 true", "the highest node id"),
        ("-list 0..16000000 -sz all true", "needs 16000001 nodes"),
        ("-nodes 16000000x255 -sz all true", "at most 2147483647 ranks"),
        ("-d 2000000000 -sz 2000000000 true", "at most 255 cores"),
        ("-heap 99999999999999999999G true", "at most 64T"),
        ("-F /dev/zero", "/dev/zero: it is longer than 4 MiB"),
        ("-F absent", "cannot read absent: No such file"),
        ("-sz 5 -nodes 2x2 true", "hold 4 ranks"),
        ("-sz 5 -VN -list 3,7 true", "need 3 nodes, and -list names 2"),
        ("-mem 60T true", "-mem asks for 60 TiB"),
        ("-report missing/report.json true", "cannot write the report"),
        ("", "no program"),
    ] {
        Yod::new(words).run().assert_failure(125, &[phrase]);
    }
    for name in ["YOD_ACCEL", "YOD_LINK_FAULTS", "YOD_OS", "YOD_SMARTMAP", "YOD_TIME_LIMIT"] {
        Yod::new("true").env(name, "nonsense").run().assert_failure(125, &["'nonsense'", name]);
    }
}

#[test]
fn arguments_beyond_the_limit_are_refused() {
    let job = Yod::new("-os linux true").args(vec!["x".repeat(100_000); 6]).run();
    job.assert_failure(125, &["arguments and environment", "512 KiB"]);
}

#[test]
fn the_current_directory_comes_before_the_path() {
    let job = Yod::new("-os linux true").args(["", "a b"]).executable("true", "#!/bin/sh\necho \"$#:$1:$2\"\n").run();
    assert_eq!(job.assert_success().stdout, "2::a b\n");
}

#[test]
fn a_user_with_no_home_can_run_a_job() {
    let yod = Yod::new("-os linux").arg(c("rank")).args(["getenv", "LD_PRELOAD"]);
    let temporary = yod.path("");
    let job = yod.env("HOME", "/dev/null/home").env("XDG_CACHE_HOME", "").env("TMPDIR", &temporary).run();
    assert!(job.assert_success().stdout.starts_with(temporary.to_str().unwrap()) && job.stderr.is_empty(), "{job}");
}

fn ranks_get_the_environment_and_their_place(os: &str) {
    let yod = Yod::new("-sz 2 -SN -d 2 -setenv A=new -setenv B=x=y").env("YOD_OS", os).env("A", "old").env("C", "kept");
    let names = ["PMI_RANK", "PMI_SIZE", "YOD_NID", "OMP_NUM_THREADS", "A", "B", "C"];
    let job = yod.env("PMI_RANK", "7").arg(c("rank")).arg("getenv").args(names).run();
    assert_eq!(job.assert_success().sorted_lines(), ["0 2 0 2 new x=y kept", "1 2 1 2 new x=y kept"]);
    assert_eq!(job.stderr, "");
    assert_eq!(job.report()["os"], os);
}

fn the_stack_is_as_large_as_asked(os: &str) {
    let descend = |stack| Yod::new(&format!("-os {os} -stack {stack}")).arg(c("rank")).args(["descend", "40000"]).run();
    descend("64M").assert_success();
    descend("32M").assert_failure(139, &["rank 0", "-stack"]);
}
