//! Jobs of several programs, and the files that say what a job is.

use crate::support::{Mpi, Yod, c, ending_rounds, mpi};
use std::fs;

/// Runs a job whose subsets have these ranks, and ranks a node, and checks what MPI tells each rank.
fn check_world(os: &str, library: Mpi, subsets: &[(u32, u32)]) {
    let program = mpi(library, "mpi_places");
    let size: u32 = subsets.iter().map(|(ranks, _)| ranks).sum();
    let (mut file, mut expected) = (String::new(), Vec::new());
    for (number, &(ranks, each)) in subsets.iter().enumerate() {
        file += &format!("yod -sz {ranks} -VN{each} '{}'\n", program.display());
        for within in 0..ranks {
            let (rank, local, local_size) = (expected.len(), within % each, each.min(ranks - within / each * each));
            expected.push(format!("{rank} of {size}, local {local} of {local_size}, program {number}"));
        }
    }
    expected.sort();
    let job = Yod::new(&format!("-os {os} -mem 384M -F job")).file("job", file).run();
    assert_eq!(job.assert_success().sorted_lines(), expected);
}

fn thirty_two_subsets() -> Vec<(u32, u32)> {
    [(3, 2), (2, 1), (3, 3)].into_iter().chain([(1, 1); 29]).collect()
}

#[test]
fn thirty_two_programs_are_one_world_on_linux() {
    Mpi::ALL.into_iter().for_each(|library| check_world("linux", library, &thirty_two_subsets()));
}

#[test]
fn several_programs_are_one_world_on_qk() {
    let subsets = if ending_rounds().is_some() { thirty_two_subsets() } else { vec![(1, 1), (2, 2)] };
    Mpi::ALL.into_iter().for_each(|library| check_world("qk", library, &subsets));
}

#[test]
fn each_line_has_its_own_program_arguments_and_nodes() {
    let file = format!(
        "\u{feff}# Saved on Windows\r\n\r\nyod\t-sz 2 -SN\t'./d\u{e9}j\u{e0} vu' 'a b' \"\"\r\n-list 1 '{}' getenv PMI_RANK YOD_NID",
        c("rank").display()
    );
    for os in ["qk", "linux"] {
        let yod = Yod::new(&format!("-os {os} -F job")).file("job", &file);
        let job = yod.executable("d\u{e9}j\u{e0} vu", "#!/bin/sh\necho $PMI_RANK $YOD_NID $# $1\n").run();
        assert_eq!(job.assert_success().sorted_lines(), ["0 0 2 a b", "1 2 2 a b", "2 1"]);
    }
}

#[test]
fn a_dry_run_lists_each_ranks_program() {
    let job = Yod::new("-dry-run -VN2 -F job").file("job", "-sz 3 ocean\n-SN -list 8 air -x").run();
    let lines = ["0 nid 0 cores 0 program ocean", "1 nid 0 cores 1 program ocean", "2 nid 1 cores 0 program ocean"];
    let lines = lines.into_iter().chain(["3 nid 8 cores 0 program air"]).map(|line| format!("rank {line}\n"));
    assert_eq!(job.assert_success().stdout, String::from_iter(lines));
}

#[test]
fn a_mistake_names_file_line_and_cause() {
    let run = |text: &str| Yod::new("-nodes 2x2 -F job").file("job", text).run();
    run("true\n\n-zs 2 true").assert_failure(125, &["job:3: unknown option -zs; did you mean -sz?"]);
    run("true\n-sz 3 true").assert_failure(125, &["job:2: the job does not fit", "hold 2 ranks"]);
    run("true\n-list 5 true").assert_failure(125, &["job:2: node 5"]);
    run("true\nabsent").assert_failure(127, &["job:2: 'absent' was not found"]);
}

#[test]
fn defaults_come_from_the_users_file_then_the_environment_then_options() {
    let yod = |words: &str, text: &str| {
        let yod = Yod::new(words);
        fs::create_dir_all(yod.path(".config/catamount")).unwrap();
        let home = yod.path("");
        yod.file(".config/catamount/xt.conf", text).env("YOD_CONFIG", "").env("XDG_CONFIG_HOME", "").env("HOME", home)
    };
    const FILE: &str =
        "\u{feff}os = qk\r\n\r\nppn\t= 1 # a node\r\nportals = generic\r\nlabel = yes\r\nsetenv = 'A=b c'";
    let run = |words| yod(words, FILE).env("YOD_OS", "linux").arg(c("rank")).args(["getenv", "YOD_NID", "A"]).run();
    let job = run("-sz 2");
    assert_eq!(job.assert_success().sorted_lines(), ["0: 0 b c", "1: 1 b c"]);
    assert_eq!(job.report()["os"], "linux");
    assert_eq!(run("-sz 2 -VN2 -setenv A=d").assert_success().sorted_lines(), ["0: 0 d", "1: 0 d"]);
    yod("true", "\nheep = 1G").run().assert_failure(125, &["catamount/xt.conf:2: unknown option 'heep'", "'heap'"]);
    Yod::new("true").env("YOD_CONFIG", "absent").run().assert_failure(125, &["cannot read absent"]);
}
