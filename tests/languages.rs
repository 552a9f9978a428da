//! Programs in each language, and the scripts around them, do on two qk nodes what they do under Linux.

use crate::support::{Mpi, Outcome, Yod, compile, mpi_with, on_host, repository, under_mpirun};
use std::fs;
use std::path::{Path, PathBuf};

fn source(name: &str) -> PathBuf {
    repository().join("tests/programs/languages").join(name)
}

/// Checks that `program` prints this many lines, and leaves these files, just as it does under `mpirun`.
#[track_caller]
fn assert_as_under_mpirun(program: &Path, lines: usize, files: &[&str]) -> Outcome {
    let linux = tempfile::tempdir().unwrap();
    let printed = under_mpirun(linux.path(), [program]);
    let mut expected: Vec<_> = printed.lines().collect();
    expected.sort_unstable();
    assert_eq!(expected.len(), lines, "{printed}");
    let job = Yod::new("-sz 2 -SN").arg(program).run();
    assert_eq!(job.assert_success().sorted_lines(), expected, "{job}");
    job.assert_same_files(linux.path(), files);
    job
}

#[test]
fn cpp_has_exceptions_streams_and_locales() {
    let program = compile("mpicxx.openmpi", "tests/programs/languages/library.cc", &["-std=c++17", "-O0"]);
    let yod = Yod::new("-sz 2 -SN").arg(program).input("a line\n");
    fs::create_dir(yod.path("locales")).unwrap();
    on_host(&yod.path(""), "localedef -i de_DE -f ISO-8859-1 locales/de_DE".split(' '));
    let job = yod.run();
    let of_each = [
        "caught No such file or directory",
        "caught stoi",
        "left a scope",
        "left the program",
        "read 2469136.78, a month whose second letter is 196, and 2 files",
    ];
    let mut expected: Vec<_> = (0..2).flat_map(|rank| of_each.map(|line| format!("{rank} {line}"))).collect();
    expected.insert(of_each.len(), "0 was given a line".into());
    assert_eq!(job.assert_success().sorted_lines(), expected, "{job}");
    assert_eq!(fs::read(job.path("out/1/copy")).unwrap(), b"1.234.568,89 M\xe4rz\n");
}

#[test]
fn fortran_has_three_bindings_and_unformatted_files() {
    // `mpif.h` declares much that no program uses.
    let program = compile("mpif90.openmpi", "tests/programs/languages/records.f90", &["-w"]);
    assert_as_under_mpirun(&program, 6, &["sequential.0", "sequential.1", "direct"]);
}

#[test]
fn python_has_mpi4py_numpy_and_child_processes() {
    let job = assert_as_under_mpirun(&source("arrays.py"), 14, &["own.0.npy", "own.1.npy", "shared"]);
    assert_eq!(job.stderr, "");
}

#[test]
fn openmp_has_a_core_for_each_thread() {
    let job = Yod::new("-sz 2 -SN -d 2").arg(mpi_with(Mpi::Open, "languages/hybrid", &["-fopenmp"])).run();
    let line = "2 threads on 2 of 2 cores, sum 499999500000, answer 42, status 5";
    assert_eq!(job.assert_success().sorted_lines(), [line, line, "ok"]);
}

crate::on_both_systems!(a_wrapper_script_has_its_tools);

fn a_wrapper_script_has_its_tools(os: &str) {
    let program = compile(Mpi::Open.compiler(), "examples/pi.c", &[]);
    let job = Yod::new(&format!("-os {os} -sz 2 -SN")).arg(source("wrapper.sh")).arg(program).run();
    for rank in 0..2 {
        let line = format!("{rank} 200010000 20000 2 a b 124 143 2");
        assert!(job.assert_success().sorted_lines().contains(&&*line), "{job}");
    }
    assert!(job.stdout.contains("correct") && job.stderr.is_empty(), "{job}");
    assert_eq!(fs::read(job.path("run/ranks")).unwrap(), b"x\nx\n");
}
