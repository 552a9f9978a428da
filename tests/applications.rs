//! Debian's applications give on two qk nodes what they give under `mpirun`, with no variable set.

use crate::support::{Yod, on_host, repository, under_mpirun};
use std::fs;
use std::path::{Path, PathBuf};

const SCALAPACK: &str = "/usr/lib/x86_64-linux-gnu/scalapack/openmpi-tests";

fn input(name: &str) -> PathBuf {
    repository().join("tests/programs/applications").join(name)
}

#[test]
fn lammps_writes_the_same_bytes_and_restarts() {
    let (linux, script) = (tempfile::tempdir().unwrap(), input("melt.lammps"));
    let words = ["lmp", "-in", script.to_str().unwrap()];
    under_mpirun(linux.path(), words);
    let job = Yod::new("-sz 2 -SN").args(words).run();
    job.assert_success().assert_same_files(linux.path(), &["first.dump", "first.restart", "second.thermo"]);
    job.assert_same_files(linux.path(), &["second.0.bin", "second.1.bin", "second.0.restart", "second.1.restart"]);
}

/// The positions or velocities in each frame of a trajectory.
fn vectors(directory: &Path, trajectory: &str) -> Vec<f64> {
    let text = on_host(directory, ["gmx", "-quiet", "dump", "-f", trajectory]);
    let triples = text.lines().filter_map(|line| line.split_once("]={")?.1.strip_suffix('}'));
    triples.flat_map(|triple| triple.split(',')).map(|number| number.trim().parse().unwrap()).collect()
}

#[test]
fn gromacs_follows_the_same_trajectory_through_a_checkpoint() {
    const RUN: &str = "gmx_mpi -quiet mdrun -deffnm water -ntomp 1 -npme 0 -reprod";
    let linux = tempfile::tempdir().unwrap();
    on_host(linux.path(), [input("water.sh")]);
    let yod = Yod::new("-sz 2 -SN sh -c").file("water.tpr", fs::read(linux.path().join("water.tpr")).unwrap());
    let job = yod.arg(format!("{RUN} && {RUN} -cpi -nsteps 10")).run();
    job.assert_success();
    under_mpirun(linux.path(), RUN.split(' ').chain(["-nsteps", "20"]));

    // It starts from the processor's estimates of square roots, whose last bits differ from one model to another.
    for (trajectory, tolerance) in [("water.trr", 1e-3), ("water.xtc", 2e-3)] {
        let [ours, theirs] = [&job.path(""), linux.path()].map(|directory| vectors(directory, trajectory));
        assert!(ours.len() == theirs.len() && ours.len() > 5 * 3 * 900, "{} and {}\n{job}", ours.len(), theirs.len());
        let worst = ours.iter().zip(&theirs).map(|(ours, theirs)| (ours - theirs).abs()).fold(0.0, f64::max);
        assert!(worst < tolerance, "{trajectory} is off by {worst}");
    }
    assert!(fs::read_to_string(job.path("water.log")).unwrap().contains("Restarting from checkpoint"));
}

#[test]
fn scalapack_passes_its_residual_checks() {
    for (program, data) in [("xdlu", "LU.dat"), ("xzllt", "LLT.dat")] {
        let yod = Yod::new("-sz 2 -SN").file(data, fs::read(input(data)).unwrap());
        let job = yod.arg(Path::new(SCALAPACK).join(program)).run();
        for line in [" 4 tests completed and passed residual checks", " 0 tests completed and failed", " 0 tests skip"]
        {
            assert!(job.assert_success().stdout.contains(line), "{job}");
        }
    }
}
