//! OpenSHMEM, within a node and between nodes.

use crate::support::kit::oshcc;
use crate::support::{Mpi, Outcome, Yod, mpi_with, repository};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

crate::on_both_systems!(
    every_placement_keeps_the_promises,
    accelerated_mode_keeps_them,
    link_faults_change_nothing,
    globals_survive_threads_and_forks,
    a_program_may_use_mpi_too,
    the_heap_has_the_size_that_was_asked_for,
    a_pe_that_leaves_ends_the_job,
);

const LIBRARIES: &str = concat!(env!("OUT_DIR"), "/node");

fn program(file: &str, flags: &[&str]) -> PathBuf {
    oshcc(&format!("tests/programs/shmem/{file}"), flags)
}

#[track_caller]
fn assert_ok(job: &Outcome, pes: usize) {
    assert_eq!(job.assert_success().sorted_lines(), vec!["ok"; pes], "{job}");
}

/// Runs `pes` PEs, of which `sharing` see each other's memory.
#[track_caller]
fn semantics(yod: Yod, pes: usize, sharing: usize) -> Outcome {
    let job = yod.args(["-sz", &pes.to_string()]).arg(program("semantics.c", &[])).arg(sharing.to_string()).run();
    assert_ok(&job, pes);
    job
}

fn at_each_density(options: &str) {
    for (pes, sharing) in [(2, 1), (3, 2), (5, 4)] {
        semantics(Yod::new(&format!("{options} -N {sharing}")), pes, sharing);
    }
}

fn every_placement_keeps_the_promises(os: &str) {
    at_each_density(&format!("-os {os}"));
    semantics(Yod::new(&format!("-os {os} -smartmap off")), 2, 1);
    let report = semantics(Yod::new(&format!("-os {os}")), 3, 3).report();
    let local_messages = &report["nodes"][0]["portals"]["local"]["messages"];
    assert_eq!(local_messages.as_u64().unwrap_or(0), 0, "one node should need no Portals");
}

fn accelerated_mode_keeps_them(os: &str) {
    at_each_density(&format!("-os {os} -portals accelerated"));
}

fn link_faults_change_nothing(os: &str) {
    let faults = "drop=5,dup=2,reorder=10,corrupt=1,seed=7";
    semantics(Yod::new(&format!("-os {os} -VN2")).env("YOD_LINK_FAULTS", faults), 3, 2);
}

#[test]
fn many_pes_share_few_cores() {
    semantics(Yod::new("-os linux"), 19, 19);
    semantics(Yod::new("-os linux -N 2"), 11, 2);
}

#[test]
fn a_program_that_yod_did_not_start_is_a_job_of_one() {
    let output = Command::new(program("semantics.c", &[])).arg("1").output().unwrap();
    assert_eq!(output.stdout, b"ok\n", "{output:?}");
}

#[test]
fn every_type_has_its_routines() {
    // Some neighbours are near and some far.
    assert_ok(&Yod::new("-os linux -sz 3 -VN2").arg(program("types.c", &["-O0"])).run(), 3);
}

#[test]
fn the_headers_declare_what_the_library_has() {
    let words = |command: &mut Command| -> BTreeSet<String> {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        let names = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        // Fortran's names end in an underscore, and the types' in "_t".
        let is_routine = |name: &&str| name.trim_start_matches('p').starts_with("shmem_") && !name.ends_with('_');
        names.filter(is_routine).filter(|name| !name.ends_with("_t")).map(str::to_owned).collect()
    };
    let header = repository().join("lib/shmem/include/pshmem.h");
    let mut declared = words(Command::new("cc").args(["-E", "-P", "-std=c99"]).arg(header));
    declared.retain(|structure| structure != "shmem_team" && structure != "shmem_ctx");
    let exported = words(Command::new("nm").args(["-D", "--defined-only"]).arg(format!("{LIBRARIES}/libshmem.so")));
    assert!(declared.len() > 3000);
    assert_eq!(declared.symmetric_difference(&exported).collect::<Vec<_>>(), Vec::<&String>::new());
}

#[test]
fn cxx_and_fortran_have_it_too() {
    for source in
        [program("objects.cc", &["-pedantic"]), program("bindings.f90", &["-fcray-pointer", "-Wno-unused-parameter"])]
    {
        assert_ok(&Yod::new("-os linux -sz 3 -VN2").arg(source).run(), 3);
    }
}

fn globals_survive_threads_and_forks(os: &str) {
    for flags in [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]] {
        assert_ok(&Yod::new(&format!("-os {os} -sz 2")).arg(program("process.c", &flags)).run(), 2);
    }
}

#[test]
fn a_script_may_run_one_program_after_another() {
    let yod = Yod::new("-os linux -sz 2 sh -c").arg(r#""$0" && "$0""#);
    assert_ok(&yod.arg(program("process.c", &["-fPIE", "-pie"])).run(), 4);
}

fn a_program_may_use_mpi_too(os: &str) {
    let headers = format!("-I{}", repository().join("lib/shmem/include").display());
    let flags = [&headers, "-L", LIBRARIES, "-lshmem", "-Xlinker", "-rpath", "-Xlinker", LIBRARIES];
    // MPICH shuts the line to yod when it is finalised. On qk, Open MPI uses Portals.
    let (library, order) = if os == "qk" { (Mpi::Open, None) } else { (Mpi::Mpich, Some("mpi-first")) };
    let yod = || Yod::new(&format!("-os {os} -sz 3 -VN2")).arg(mpi_with(library, "shmem/with_mpi", &flags));
    assert_ok(&yod().args(order).run(), 3);
    if os == "linux" {
        yod().arg("leave").run().assert_failure(1, &["rank 0", "exited without calling"]);
    }
}

fn fault(options: &str, name: &str) -> Yod {
    Yod::new(options).arg(program("faults.c", &[])).arg(name)
}

#[track_caller]
fn assert_refused(job: &Outcome, phrase: &str) {
    job.assert_failure(1, &[]);
    assert!(job.stderr.lines().any(|line| line.starts_with("libshmem: PE ") && line.contains(phrase)), "{job}");
}

#[test]
fn a_mistake_is_named() {
    for (name, phrase) in [
        ("before", "called before shmem_init"),
        ("stack", "is not symmetric: it is neither a global or static variable nor from shmem_malloc"),
        ("malloc", "PE 1: the source of a get, at address 0x"),
        ("null", "it is null"),
        ("library", "libc.so.6, and only the main program's global variables are"),
        ("constant", "is not symmetric: it is a constant"),
        ("overrun", "its 8388608 bytes run past the end"),
        ("misaligned", "not aligned to 4 bytes"),
        ("beyond", "PE 2 is out of range: the job has PEs 0 to 1"),
        ("negative", "PE -1 is out of range"),
        ("free", "is not a symmetric block"),
        ("sizes", "allocate a symmetric block together and with the same arguments"),
        ("team", "a team is SHMEM_TEAM_INVALID"),
        ("context", "a context is SHMEM_CTX_INVALID"),
        ("set", "logPE_stride 1 and PE_size 2 is out of range"),
    ] {
        assert_refused(&fault("-os linux -sz 2", name).run(), phrase);
    }
}

#[test]
fn different_programs_share_only_the_heap() {
    let line = |flags: &[&str]| format!("-sz 1 '{}' global\n", program("faults.c", flags).display());
    let job = Yod::new("-os linux -F load").file("load", line(&[]) + &line(&["-O0"])).run();
    assert_refused(&job, "it is a global variable, and the PEs run different programs");
}

fn the_heap_has_the_size_that_was_asked_for(os: &str) {
    let with = |name, size| fault(&format!("-os {os} -sz 2"), "limit").env(name, size).run();
    with(if os == "qk" { "XT_SYMMETRIC_HEAP_SIZE" } else { "SHMEM_SYMMETRIC_SIZE" }, "8M").assert_success();
    assert_refused(&with("SHMEM_SYMMETRIC_SIZE", "9T"), "a symmetric heap of 9 TiB does not fit");
    if os == "linux" {
        assert_refused(&with("XT_SYMMETRIC_HEAP_SIZE", "lots"), r#"XT_SYMMETRIC_HEAP_SIZE is "lots""#);
    }
}

fn a_pe_that_leaves_ends_the_job(os: &str) {
    let run = |name| fault(&format!("-os {os} -sz 3 -VN2"), name).run();
    assert_refused(&run("old"), "PE 2: this PE exited without calling shmem_finalize, but PE");
    let job = run("global0");
    assert_eq!((job.assert_success().stdout.trim_end(), job.stderr.as_str()), ("last words", ""));
    if os == "linux" {
        assert_refused(&run("finalize"), "PE 2: this PE called shmem_finalize, but PE");
        run("vanish").assert_failure(1, &["rank 2", "shmem_finalize"]);
        run("status").assert_failure(3, &["rank 2"]);
        assert_eq!(run("global7").status, 7);
    }
}

#[test]
fn a_pe_that_polls_for_those_that_left_is_named_once_and_may_go_on() {
    let mut running = fault("-os linux -sz 3 -VN2", "poll").spawn();
    running.wait_for("exited without calling shmem_finalize, and 10 seconds later PE 0 still runs", 1);
    std::fs::write(running.path("enough"), "").unwrap();
    let job = running.finish();
    assert_eq!(job.assert_success().stdout.lines().count(), 1, "{job}");
}
