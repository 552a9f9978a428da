//! A crash's message names the signal, the address and the function, and the rank's last words come before it.

use crate::support::{Mpi, Outcome, Yod, c, c_with, mpi_with};
use std::path::PathBuf;

crate::often_on_both_systems!(
    a_fault_names_the_signal_the_address_and_the_function,
    a_stack_overflow_says_so,
    arithmetic_traps_and_signals_that_a_rank_sends_are_named,
    a_crash_is_seen_through_the_handlers_of_mpi,
    a_crash_is_seen_through_a_wrapper_script,
    a_static_programs_crash_is_seen_too,
);

/// Rank 1 of `program` fails in this way.
#[track_caller]
fn fail(os: &str, program: PathBuf, how: &str) -> Outcome {
    let job = Yod::new(&format!("-os {os} -sz 2 -stack 2M")).arg(program).arg(how).run();
    assert!(job.stderr.starts_with("last words"), "{job}");
    job
}

fn a_fault_names_the_signal_the_address_and_the_function(os: &str) {
    const SEGV: &str = "rank 1 (node 0) was killed by SIGSEGV at address 0x10 in ";
    for (how, place) in [
        ("handled-store", "0x10 in store_through+0x"),
        ("thread", "0x10 in store_through+0x"),
        ("library", ", called from measure+0x"),
        ("call", "in code at 0x10, called from fail+0x"),
    ] {
        fail(os, c("crashes"), how).assert_failure(139, &[SEGV, place, "(crashes)"]);
    }
    let report = fail(os, c("crashes"), "store").assert_failure(139, &[SEGV]).report();
    let rank = &report["ranks"][1];
    let function = |frame: usize| rank["backtrace"][frame].as_str().and_then(|frame| frame.split('+').next());
    assert_eq!([0, 1, 2].map(function), ["store_through", "fail", "main"].map(Some), "{report:#}");
    assert!(rank["ending"]["address"] == 0x10 && rank["ending"]["place"] == rank["backtrace"][0], "{report:#}");
}

fn a_stack_overflow_says_so(os: &str) {
    for (how, function) in [("handled-overflow", "descend+0x"), ("frame", "hoard+0x")] {
        let phrases = ["rank 1 (node 0) overflowed its 2 MiB stack in ", function, "raise it with -stack"];
        fail(os, c("crashes"), how).assert_failure(139, &phrases);
    }
    let phrases = ["overflowed a thread's stack in descend+0x", "raise -stack or OMP_STACKSIZE"];
    fail(os, c("crashes"), "thread-overflow").assert_failure(139, &phrases);
}

#[test]
fn watching_for_crashes_on_linux_lets_threads_come_and_go() {
    Yod::new("-os linux").arg(c("crashes")).args(["nothing", "all"]).run().assert_success();
}

fn arithmetic_traps_and_signals_that_a_rank_sends_are_named(os: &str) {
    fail(os, c("crashes"), "divide").assert_failure(136, &["SIGFPE at address 0x", "in divide+0x"]);
    let trapped = fail(os, c("crashes"), "float");
    trapped.assert_failure(136, &["SIGFPE at address 0x", "in trap_float+0x"]);
    assert!(trapped.stderr.starts_with("last words inf"), "until it is asked for, there is no trap\n{trapped}");
    // With frame pointers, as programs that are being debugged have.
    let unoptimised = c_with("crashes", &["-O0"]);
    fail(os, unoptimised, "abort").assert_failure(134, &["killed by SIGABRT in abort, called from give_up+0x"]);
    fail(os, c("crashes"), "term").assert_failure(143, &["rank 1 (node 0) was killed by SIGTERM"]);
}

fn a_crash_is_seen_through_the_handlers_of_mpi(os: &str) {
    for (library, their_words) in [(Mpi::Open, "Process received signal"), (Mpi::Mpich, "Caught signal 11")] {
        let program = || mpi_with(library, "crashes", &["-DWITH_MPI"]);
        let job = fail(os, program(), "store");
        job.assert_failure(139, &["rank 1 (node 0)", "SIGSEGV at address 0x10 in store_through+0x"]);
        assert!(job.stderr.contains(their_words), "{job}");
        if os == "linux" {
            fail(os, program(), "overflow").assert_failure(139, &["overflowed its 2 MiB stack in descend+0x"]);
        }
    }
}

fn a_crash_is_seen_through_a_wrapper_script(os: &str) {
    let job = Yod::new(&format!("-os {os} sh -c")).arg("$0 store all; exit $?").arg(c("crashes")).run();
    job.assert_failure(139, &["exited with status 139, after", "SIGSEGV at address 0x10 in store_through+0x"]);
}

fn a_static_programs_crash_is_seen_too(os: &str) {
    let fail = |how| fail(os, c_with("crashes", &["-static"]), how);
    fail("thread").assert_failure(139, &["SIGSEGV at address 0x10 in store_through+0x"]);
    fail("handled-overflow").assert_failure(139, &["overflowed its 2 MiB stack in descend+0x"]);
}
