//! Catamount as users get it: from the README's commands, the package and Cargo, and with their build systems.

use crate::support::{repository, skip};
use std::fs;
use std::path::Path;
use std::process::Command;

/// Runs `tests/programs/installed/NAME.sh` in an empty directory, which is also its home, and returns its output.
fn script(name: &str, arguments: &[&str]) -> String {
    let home = tempfile::tempdir().unwrap();
    let mut shell = Command::new("timeout");
    shell.args(["--kill-after=5", "1800", "bash", "-euo", "pipefail"]);
    shell.arg(repository().join(format!("tests/programs/installed/{name}.sh"))).args(arguments);
    shell.env("CHECKOUT", repository()).env("BUILT", Path::new(env!("CARGO_BIN_EXE_yod")).parent().unwrap());
    shell.env("YOD_CONFIG", "/dev/null").env("CNW_MACHINE", home.path().join("machine"));
    for name in ["LD_LIBRARY_PATH", "MAKEFLAGS", "YOD_OS"] {
        shell.env_remove(name);
    }
    let output = shell.current_dir(&home).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{name}.sh: {}\n{stdout}{stderr}", output.status);
    stdout
}

fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        skip("it needs root, for a mount namespace of its own");
    }
    is_root
}

/// Each line of the README's shell blocks, but those that would run these tests or the long benchmarks.
#[test]
fn the_readmes_commands_work() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let blocks = readme.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let is_run = |line: &&str| !["make test", "make bench"].iter().any(|long| line.starts_with(long));
    let commands: Vec<_> = blocks.flat_map(str::lines).filter(is_run).collect();
    let output = script("readme", &[&commands.join("\n")]);
    let jobs = commands.iter().filter(|line| line.starts_with("yod ") || line.starts_with("make demo")).count();
    assert!(jobs >= 3 && output.matches(": correct\n").count() >= jobs && !output.contains("WRONG"), "{output}");
}

#[test]
fn the_package_runs_mpi_for_a_user_without_the_checkout() {
    if is_root() {
        assert_eq!(script("package", &[]).matches(": correct\n").count(), 2 + 2 + 2);
    }
}

/// It builds everything again, so only `TEST_CARGO_INSTALL=1` asks for it.
#[test]
fn cargo_installs_what_runs_mpi_for_a_user_without_the_checkout() {
    if std::env::var_os("TEST_CARGO_INSTALL").is_none() {
        skip("set TEST_CARGO_INSTALL=1 for this test, which takes minutes");
    } else if is_root() {
        assert_eq!(script("cargo", &[]).matches(": correct\n").count(), 2);
    }
}

#[test]
fn cmake_finds_mpi_and_shmem_and_runs_its_tests_through_yod() {
    let output = script("cmake", &[]);
    assert!(output.contains("100% tests passed, 0 tests failed out of 2"), "{output}");
}

#[test]
fn the_man_pages_have_every_option_of_the_help() {
    assert_eq!(script("pages", &[]), "");
}

#[test]
fn bash_completes_options_values_and_programs() {
    let expected = [
        "yod -sma: -small_pages -small-pages -smartmap",
        "yod -os : qk linux",
        "yod --portals a: accelerated",
        "yod -F lo: load.job",
        "yod -sz 2 -label loa: load.job",
        "yod -sz : ",
        "yod -sz 2 app -s: ",
        "cnw do: down doctor",
        "cnw status -j: -json",
        "cnw boot -os l: linux",
    ];
    let typed = expected.map(|line| line.split_once(':').unwrap().0);
    assert_eq!(script("completions", &typed).lines().collect::<Vec<_>>(), expected);
}
