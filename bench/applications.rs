//! Whole programs on a Linux node, against their MPI's own launcher.

use crate::launchers::{Launcher, MPICH, OPEN_MPI};
use crate::measure::{
    Target::AtLeast, command, compile, mean, median, medians, number_after, output, scratch, seconds, show,
};
use std::fs;

const LAUNCHERS: [Launcher; 3] = [Launcher::Yod, Launcher::Own, Launcher::Tuned];

/// Starting and ending a hello.
pub fn launch() {
    for (mpi, target) in [(OPEN_MPI, 2.0), (MPICH, 1.0)] {
        let hello = compile(&format!("mpicc.{mpi}"), "bench/programs/hello.c", &[], "hello");
        let [ours, own] =
            median(21, [Launcher::Yod, Launcher::Own], |launcher| seconds(&mut launcher.start(mpi, &hello)));
        show(
            &format!("A hello with {mpi}: speed-up"),
            own / ours,
            AtLeast(target),
            &format!("{ours:.3} s against {own:.3} s"),
        );
    }
}

/// Shows the speed-up of a whole run of `program` over the better of its peers.
fn never_slower(name: &str, program: &str, arguments: &str) {
    let run = |launcher: &Launcher| seconds(launcher.start(OPEN_MPI, program).args(arguments.split(' ')));
    let [ours, own, tuned] = median(9, LAUNCHERS, run);
    let detail = format!("{ours:.2} s against {own:.2} s, and {tuned:.2} s tuned");
    show(&format!("{name}: speed-up"), own.min(tuned) / ours, AtLeast(0.97), &detail);
}

fn write(name: &str, lines: &[&str]) {
    fs::write(scratch().join(name), lines.join("\n") + "\n").unwrap();
}

/// Writes `melt.in`: a Lennard-Jones melt in a cube of `side` cells a side, with four atoms to a cell.
pub fn write_melt(side: u32, steps: u32) {
    let cube = format!("units lj\nlattice fcc 0.8442\nregion cube block 0 {side} 0 {side} 0 {side}");
    let setup = "create_box 1 cube\ncreate_atoms 1 box";
    let model = "mass 1 1\nvelocity all create 3 1\npair_style lj/cut 2.5\npair_coeff 1 1 1 1";
    let run = format!("neigh_modify every 20 delay 0 check no\nfix step all nve\nrun {steps}");
    write("melt.in", &[&cube, setup, model, &run]);
}

/// A melt of 32,000 atoms.
pub fn lammps() {
    write_melt(20, 250);
    never_slower("LAMMPS", "lmp", "-in melt.in -log none -screen none");
}

/// A cube of water, 4 nm a side.
pub fn gromacs() {
    let includes = ["#include \"oplsaa.ff/forcefield.itp\"", "#include \"oplsaa.ff/spce.itp\""];
    write("topol.top", &[includes[0], includes[1], "[ system ]", "water", "[ molecules ]"]);
    let coupling = "tcoupl = v-rescale\ntc-grps = system\ntau-t = 0.1\nref-t = 300\nld-seed = 1";
    write(
        "grompp.mdp",
        &["nsteps = 600", "dt = 0.001", "coulombtype = pme", "gen-vel = yes", "gen-seed = 1", coupling],
    );
    output(&mut command("gmx", "-nobackup solvate -cs spc216.gro -box 4 4 4 -o conf.gro -p topol.top"));
    output(&mut command("gmx", "-nobackup grompp"));
    never_slower("GROMACS", "gmx_mpi", "-nobackup mdrun -ntomp 1 -noconfout -notunepme");
}

/// Writes `hpccinf.txt`: Debian's example, for a matrix of `order` on two ranks.
pub fn write_hpcc_input(order: u32) {
    let example = fs::read_to_string("/usr/share/doc/hpcc/examples/_hpccinf.txt").unwrap();
    let (mut lines, order): (Vec<&str>, _) = (example.lines().collect(), order.to_string());
    (lines[5], lines[10]) = (&order, "1");
    write("hpccinf.txt", &lines);
}

/// HPCC with N=5000.
pub fn hpcc() {
    const RATES: [&str; 6] = [
        "HPL_Tflops",
        "PTRANS_GBs",
        "MPIRandomAccess_GUPs",
        "StarRandomAccess_GUPs",
        "MPIFFT_Gflops",
        "RandomlyOrderedRingBandwidth_GBytes",
    ];
    write_hpcc_input(5000);
    let rates = medians(7, &LAUNCHERS, |launcher| {
        let results = scratch().join("hpccoutf.txt");
        fs::write(&results, "").unwrap();
        output(&mut launcher.start(OPEN_MPI, "hpcc"));
        let results = fs::read_to_string(results).unwrap();
        assert_eq!(number_after(&results, "\nSuccess="), 1.0);
        RATES.map(|rate| number_after(&results, &format!("\n{rate}="))).into()
    });
    for (peer, name, target) in [(1, "mpirun", 1.25), (2, "tuned mpirun", 1.0)] {
        let ratios = || rates[0].iter().zip(&rates[peer]).map(|(ours, theirs)| ours / theirs);
        let each: Vec<String> = RATES.iter().zip(ratios()).map(|(rate, ratio)| format!("{rate} {ratio:.2}")).collect();
        show(&format!("HPCC: speed-up over {name}"), mean(ratios()), AtLeast(target), &each.join(", "));
    }
}
