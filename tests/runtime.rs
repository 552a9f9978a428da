//! PMI-1 and the cnos calls, and the ways to build against them.

use crate::support::kit::portals_program;
use crate::support::{Yod, repository};
use std::path::Path;
use std::process::Command;

crate::on_both_systems!(ranks_learn_their_places_and_share_values, a_rank_that_leaves_or_aborts_ends_the_job);

fn ranks_learn_their_places_and_share_values(os: &str) {
    let job = Yod::new(&format!("-os {os} -sz 3 -VN2")).arg(portals_program("runtime")).run();
    let expected = ["rank 0 is 0.0 among 2", "rank 1 is 0.1 among 2", "rank 2 is 1.0 among 1"];
    assert_eq!(job.assert_success().sorted_lines(), expected);
}

fn a_rank_that_leaves_or_aborts_ends_the_job(os: &str) {
    let run = |how| Yod::new(&format!("-os {os} -sz 2")).arg(portals_program("runtime")).arg(how).run();
    run("leave").assert_failure(1, &["rank 1", "wait for it at a barrier"]);
    let aborted = run("abort");
    aborted.assert_failure(7, &["rank 1", "PMI_Abort"]);
    assert!(aborted.stderr.starts_with("last words\n"), "{}", aborted.stderr);
}

/// Runs a script in `directory`, with our `oshcc`, `oshrun` and the program's source as its arguments.
fn shell(directory: &Path, script: &str) -> String {
    let mut shell = Command::new("timeout");
    shell.args(["180", "sh", "-ec", script, "sh", env!("CARGO_BIN_EXE_oshcc"), env!("CARGO_BIN_EXE_oshrun")]);
    shell.env("CNW_MACHINE", "/dev/null");
    shell.arg(repository().join("tests/programs/runtime.c")).current_dir(directory);
    let output = shell.env("CNW_MACHINE", directory.join("none")).env_remove("LD_LIBRARY_PATH").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn an_installed_kit_serves_pkg_config_and_oshcc_after_a_move() {
    let directory = tempfile::tempdir().unwrap();
    let script = r#"
        "$1" --unpack=first
        mv first moved
        cc -o a.out "$3" $(PKG_CONFIG_PATH=$PWD/moved/lib/pkgconfig pkg-config --cflags --libs portals4) -lpmi
        "$2" -np 1 ./a.out
        mkdir moved/bin
        cp "$1" moved/bin/oshcc
        ln -s oshcc moved/bin/oshc++
        moved/bin/oshcc -show -c "a b.c"
        SHMEM_CXX="mpicxx -g" moved/bin/oshc++ -show a.o
        moved/bin/oshcc --showme a.F90 -E"#;
    let printed = shell(directory.path(), script);
    let printed = printed.replace(directory.path().canonicalize().unwrap().to_str().unwrap(), "");
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines[..2], ["rank 0 is 0.0 among 1", "cc -I/moved/include -c 'a b.c'"]);
    assert_eq!(lines[2], "mpicxx -g -I/moved/include a.o -L/moved/lib -Wl,-rpath,/moved/lib -lshmem -lportals");
    assert_eq!(lines[3], "gfortran -fcray-pointer -I/moved/include a.F90 -E");
}

#[test]
fn yod_supplies_our_libraries_when_those_of_the_build_have_gone() {
    let directory = tempfile::tempdir().unwrap();
    let script = r#""$1" --unpack=kit; cc -Ikit/include "$3" -Lkit/lib -lportals; rm -r kit; "$2" ./a.out"#;
    assert_eq!(shell(directory.path(), script), "rank 0 is 0.0 among 1\n");
}
