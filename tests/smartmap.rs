//! `libsmartmap`: its collectives, its copies and the shared heap. The programs check their own results, and the
//! report shows that the library, and not MPI, produced them.

use crate::support::{Mpi, Outcome, Yod, c, compile, mpi, mpi_with, repository};
use serde_json::Value;
use std::path::PathBuf;

/// Lengths in ints on both sides of each change of algorithm.
const LENGTHS: [&str; 7] = ["0", "2", "14", "256", "258", "4100", "40000"];

const MIB: u64 = 1 << 20;

fn program(library: Mpi, name: &str) -> PathBuf {
    mpi(library, &format!("smartmap/{name}"))
}

fn linux(options: &str) -> Yod {
    Yod::new(&format!("-os linux {options}"))
}

/// What the report of a job that succeeded says of the library, for each rank.
#[track_caller]
fn reports(job: &Outcome) -> Vec<Value> {
    job.assert_success().report()["ranks"].as_array().unwrap().iter().map(|rank| rank["smartmap"].clone()).collect()
}

/// Checks that every rank had the library do `calls` collectives, and leave none to MPI.
#[track_caller]
fn assert_all_fast(job: &Outcome, calls: u64) {
    for report in reports(job) {
        assert_eq!((&report["mpi"]["fast_calls"], &report["mpi"]["passed_calls"]), (&calls.into(), &0.into()), "{job}");
    }
}

/// Checks that every rank had the library do some collectives.
#[track_caller]
fn assert_some_fast(job: &Outcome) {
    assert!(reports(job).iter().all(|report| report["mpi"]["fast_calls"].as_u64() > Some(0)), "{job}");
}

/// The number of calls that a program printed first.
#[track_caller]
fn printed_calls(job: &Outcome) -> u64 {
    job.assert_success().stdout.split_whitespace().next().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_unavailable(job: &Outcome, rank: usize, phrase: &str) {
    let report = &reports(job)[rank];
    assert!(report["unavailable"].to_string().contains(phrase), "{report}");
    assert!(job.stderr.contains(phrase), "-v does not say {phrase:?}\n{job}");
}

fn check_collectives(yod: Yod, library: Mpi, lengths: &[&str]) {
    let job = yod.arg(program(library, "collectives")).args(lengths).run();
    assert_all_fast(&job, printed_calls(&job));
    // MPICH would tell of any datatype that the library had not freed.
    assert_eq!(job.stderr, "");
}

#[test]
fn collectives_are_right_on_one_node() {
    for library in Mpi::ALL {
        check_collectives(linux("-sz 2"), library, &LENGTHS);
        check_collectives(linux("-sz 3"), library, &LENGTHS);
    }
}

#[test]
fn collectives_are_right_in_a_tree() {
    check_collectives(linux("-sz 11"), Mpi::Open, &["2", "9000"]);
}

#[test]
fn collectives_are_right_across_nodes() {
    check_collectives(linux("-sz 5 -VN2"), Mpi::Open, &LENGTHS);
    // MPICH never yields, so with more ranks than cores each of its own messages takes a time slice.
    check_collectives(linux("-sz 3 -VN2"), Mpi::Mpich, &["2", "9000"]);
}

#[test]
fn collectives_are_right_on_qk() {
    check_collectives(Yod::new("-sz 2"), Mpi::Mpich, &["2", "258", "9000"]);
    check_collectives(Yod::new("-sz 3 -VN2"), Mpi::Open, &["2", "258", "9000"]);
}

#[test]
fn on_qk_all_long_messages_are_plain_copies() {
    for report in reports(&Yod::new("-sz 2").arg(program(Mpi::Open, "messages")).run()) {
        assert!(report["mpi"]["copied_bytes"].as_u64() >= Some(2 * MIB), "{report}");
    }
}

fn a_rank_that_fails_crashes_no_peer(os: &str) {
    let job = Yod::new(&format!("-os {os} -sz 2")).arg(program(Mpi::Open, "semantics")).arg("failure").run();
    job.assert_failure(42, &["rank 1"]);
    assert_eq!(job.stderr.lines().count(), 1, "{job}");
}

crate::on_both_systems!(a_rank_that_fails_crashes_no_peer);

#[test]
fn reductions_give_the_same_bits_on_every_rank_and_run() {
    let digests = Mpi::ALL.map(|library| {
        let job = linux("-sz 3").arg(program(library, "arithmetic")).run();
        assert_all_fast(&job, printed_calls(&job));
        job.stdout
    });
    let first = digests[0].lines().next();
    assert!(digests.concat().lines().all(|line| Some(line) == first), "{digests:?}");
}

#[test]
fn mpi_keeps_its_meaning() {
    let checks = ["progress", "operations", "datatypes", "communicators", "errors", "finalise"];
    for (library, shape) in [(Mpi::Open, "-sz 3"), (Mpi::Open, "-sz 4 -VN2"), (Mpi::Mpich, "-sz 2")] {
        assert_some_fast(&linux(shape).arg(program(library, "semantics")).args(checks).run());
        assert_some_fast(&linux(shape).arg(program(library, "semantics")).arg("threads").run());
    }
}

#[test]
fn long_messages_from_the_heap_are_plain_copies_and_outlive_their_sender() {
    for library in Mpi::ALL {
        for report in reports(&linux("-sz 2").arg(program(library, "messages")).arg("outlive").run()) {
            assert!((MIB..2 * MIB).contains(&report["mpi"]["copied_bytes"].as_u64().unwrap()), "{report}");
        }
    }
}

#[test]
fn fortran_has_the_fast_path_in_all_three_bindings() {
    for compiler in ["mpif90.openmpi", "mpif90.mpich"] {
        // Without a module there are no interfaces, and `mpif.h` declares much that no program uses.
        for flags in [&["-DF08"][..], &["-DMODULE", "-w"], &["-fallow-argument-mismatch", "-w"]] {
            let program = compile(compiler, "tests/programs/smartmap/bindings.F90", flags);
            assert_all_fast(&linux("-sz 2").arg(program).run(), 5);
        }
    }
}

#[test]
fn python_has_the_fast_path_and_the_shared_heap() {
    let job = linux("-sz 2 /usr/bin/python3").arg(repository().join("tests/programs/smartmap/collectives.py")).run();
    assert_some_fast(&job);
    assert_eq!(reports(&job)[0]["heap"]["heap"], "Shared");
}

#[test]
fn a_profiling_tool_sees_the_programs_calls_and_no_others() {
    for library in Mpi::ALL {
        let tool = mpi_with(library, "smartmap/tool", &["-shared", "-fPIC"]);
        let linked = mpi_with(library, "smartmap/messages", &[tool.to_str().unwrap()]);
        let preloaded = linux("-sz 2 -setenv").arg(format!("LD_PRELOAD={}", tool.display()));
        for job in [linux("-sz 2").arg(linked).run(), preloaded.arg(program(library, "messages")).run()] {
            assert_all_fast(&job, 2);
            assert_eq!(job.sorted_lines(), ["the tool saw 1"; 2]);
        }
    }
}

#[test]
fn a_script_may_run_one_mpi_program_after_another() {
    let script = linux("-sz 2 sh -c").arg(r#""$0" && "$0" && true"#);
    assert_all_fast(&script.arg(program(Mpi::Open, "messages")).run(), 2);
}

#[test]
fn one_rank_without_the_library_turns_it_off_for_all() {
    for (library, shape) in [(Mpi::Open, "-sz 3 -VN2"), (Mpi::Mpich, "-sz 3")] {
        let script = linux(&format!("-v {shape} sh -c")).arg(r#"[ $PMI_RANK = 2 ] && unset LD_PRELOAD; exec "$0""#);
        let job = script.arg(program(library, "messages")).run();
        assert_unavailable(&job, 0, "another rank started MPI without libsmartmap");
        assert_unavailable(&job, 2, "MPI started without libsmartmap");
    }
}

#[test]
fn a_sandbox_on_an_old_kernel_only_slows_a_job() {
    for library in Mpi::ALL {
        let job = linux("-v -sz 2").arg(c("smartmap/sandbox")).arg(program(library, "messages")).run();
        assert_all_fast(&job, 2);
        assert_unavailable(&job, 0, "process_vm_readv");
        assert_unavailable(&job, 0, "large pages");
    }
}

#[test]
fn a_program_keeps_its_own_allocator() {
    let source = repository().join("tests/programs/smartmap/allocator.c");
    let library = compile("cc", "tests/programs/smartmap/allocator.c", &["-shared", "-fPIC"]);
    for allocator in [source, library] {
        let program = mpi_with(Mpi::Open, "smartmap/messages", &[allocator.to_str().unwrap()]);
        let job = linux("-v -sz 2").arg(program).run();
        assert_all_fast(&job, 2);
        assert_unavailable(&job, 0, "own allocator");
    }
}

#[test]
fn a_limit_on_one_ranks_address_space_costs_only_the_shared_heap() {
    let script = linux("-v -sz 2 sh -c").arg(r#"[ $PMI_RANK = 1 ] && ulimit -v 2000000; exec "$0""#);
    let job = script.arg(program(Mpi::Open, "messages")).run();
    assert_all_fast(&job, 2);
    assert_unavailable(&job, 1, "address space");
}

#[test]
fn the_heap_keeps_mallocs_contracts_through_forks_and_children() {
    for (library, options) in [(Mpi::Open, "-sz 2"), (Mpi::Mpich, "-sz 2 -small_pages")] {
        let job = linux(options).arg(program(library, "heap")).args(["contracts", "forks", "children", "sparse"]).run();
        assert_all_fast(&job, 1);
        assert_eq!(reports(&job)[0]["heap"]["heap"], "Shared");
    }
}

#[test]
fn going_past_the_heap_is_a_null() {
    let job = linux("-sz 2 -heap 64M").arg(program(Mpi::Open, "heap")).arg("limit").run();
    assert_eq!(reports(&job)[0]["heap"]["refused_bytes"], 40 * MIB);
}

#[test]
fn the_heap_has_the_pages_that_the_report_says() {
    for option in ["", "-small_pages"] {
        let job = linux(&format!("-sz 2 {option}")).arg(program(Mpi::Open, "heap")).arg("pages").run();
        for report in reports(&job) {
            let is_large = report["heap"]["page_size"] == 2 * MIB;
            assert!(option.is_empty() || !is_large);
            assert!(job.stdout.lines().all(|mib| (mib != "0") == is_large), "{report}\n{job}");
        }
    }
}

#[test]
fn a_fork_copes_with_guard_pages_busy_streams_and_stacks_from_malloc() {
    for library in Mpi::ALL {
        let job = linux("-sz 2").arg(program(library, "heap")).args(["guards", "stacks", "streams", "discards"]).run();
        assert_eq!(reports(&job)[0]["heap"]["heap"], "Shared");
    }
}

#[test]
fn a_rank_that_remaps_a_block_stops_lending_its_heap() {
    for library in Mpi::ALL {
        let job = linux("-v -sz 2").arg(program(library, "heap")).arg("remaps").run();
        assert_all_fast(&job, 2);
        assert_unavailable(&job, 0, "remapped");
        assert_eq!(reports(&job)[1]["heap"]["heap"], "Shared");
    }
}

#[test]
fn a_collectives_own_memory_does_not_count_towards_the_heap() {
    assert_all_fast(&linux("-sz 2 -heap 64M").arg(program(Mpi::Open, "heap")).arg("scratch").run(), 2);
}

#[test]
fn a_program_may_reuse_the_launchers_descriptor() {
    linux("-sz 2").arg(program(Mpi::Open, "heap")).arg("descriptor").run().assert_success();
}

#[test]
fn a_killed_job_leaves_none_of_mpichs_shared_memory() {
    let job = linux("-sz 1").arg(c("smartmap/segments")).run();
    job.assert_failure(137, &["rank 0"]);
    assert_eq!(job.stdout.lines().map(|path| std::fs::exists(path).unwrap()).collect::<Vec<_>>(), [false]);

    // MPICH's own names are noted in the same way.
    let script = linux("-sz 2 sh -c").arg(r#""$0" && ls "$YOD_SMARTMAP_SCRATCH""#);
    let job = script.arg(program(Mpi::Mpich, "messages")).run();
    assert!(job.assert_success().stdout.contains("mpich_"), "{job}");
}

#[test]
fn a_host_that_refuses_the_nodes_file_is_named_as_the_cause() {
    let script = r#"ulimit -f 1000000 && exec timeout -k 2 60 "$0" -os linux -v -sz 1 -heap 1G true"#;
    let job = std::process::Command::new("sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_yod")])
        .env("CNW_MACHINE", "/dev/null")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&job.stderr);
    assert!(job.status.success() && said.contains("ulimit -f") && !said.contains("statically"), "{said}");
}

#[test]
fn cpp_has_the_fast_path_and_the_shared_heap() {
    for compiler in ["mpicxx.openmpi", "mpicxx.mpich"] {
        let job = linux("-sz 2").arg(compile(compiler, "tests/programs/smartmap/objects.cc", &["-std=c++17"])).run();
        assert_all_fast(&job, 2);
        assert_eq!(reports(&job)[0]["heap"]["heap"], "Shared");
    }
}
