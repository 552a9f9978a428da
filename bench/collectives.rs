//! `timing.c` on a Linux node, against the best of the MPIs' own launchers and against two bare processes.

use crate::launchers::{Launcher, MPICH, Mpi, OPEN_MPI};
use crate::measure::{Target, command, compile, mean, medians, output, show, source};

const PROBE: &str = "bench/programs/timing.c";

/// Each operation, and the speed-up that it should have with the buffers as they are and with fresh ones.
const TARGETS: [(&str, [f64; 2]); 5] = [
    ("allreduce", [3.0, 1.5]),
    ("barrier", [2.0, 1.1]),
    ("bcast", [2.0, 1.1]),
    ("alltoall", [1.5, 1.1]),
    ("pingpong", [1.3, 1.1]),
];

/// Ours, the peers, and `None` for the bare processes.
const CASES: [Option<(Launcher, Mpi)>; 7] = [
    Some((Launcher::Yod, OPEN_MPI)),
    Some((Launcher::Yod, MPICH)),
    Some((Launcher::Own, OPEN_MPI)),
    Some((Launcher::Own, MPICH)),
    Some((Launcher::Tuned, OPEN_MPI)),
    Some((Launcher::Tuned, MPICH)),
    None,
];

/// The median microseconds of one operation at one size.
struct Row {
    operation: String,
    bytes: String,
    ours: [f64; 2],
    best_peer: f64,
    bare: f64,
}

/// Runs it with and without fresh buffers.
pub fn run() {
    for mpi in [OPEN_MPI, MPICH] {
        compile(&format!("mpicc.{mpi}"), PROBE, &[], &format!("timing-{mpi}"));
    }
    let bare = ["-O3", "-march=native", "-I", &source("bench/programs/bare"), &source("bench/programs/bare/bare.c")];
    compile("cc", PROBE, &bare, "timing-bare");
    for (mode, argument) in ["", "fresh"].into_iter().enumerate() {
        let rows = measure(argument);
        println!("\nMicroseconds {argument:<9} {OPEN_MPI:>10} {MPICH:>10} {:>10} {:>10}", "best peer", "bare");
        for Row { operation, bytes, ours: [open, mpich], best_peer, bare } in &rows {
            let lost = if open.max(*mpich) > *best_peer { "  lost" } else { "" };
            println!("{operation:<10} {bytes:>11} {open:>10.3} {mpich:>10.3} {best_peer:>10.3} {bare:>10.3}{lost}");
        }
        for (operation, targets) in TARGETS {
            for (index, mpi) in [OPEN_MPI, MPICH].into_iter().enumerate() {
                let rows = || rows.iter().filter(|row| row.operation == operation);
                let name = format!("{operation} {argument} under yod with {mpi}");
                let speed_up = mean(rows().map(|row| row.best_peer / row.ours[index]));
                let limit = format!("bare: {:.2}", mean(rows().map(|row| row.best_peer / row.bare)));
                show(&format!("{name}: speed-up"), speed_up, Target::AtLeast(targets[mode]), &limit);
                if operation != "pingpong" {
                    let over_bare = mean(rows().map(|row| row.ours[index] / row.bare));
                    show(&format!("{name}: time over bare"), over_bare, Target::AtMost(1.25), "");
                }
            }
        }
    }
}

fn measure(argument: &str) -> Vec<Row> {
    let mut last = String::new();
    // Many rounds, since a virtual host may move its cores between caches from one run to the next.
    let times = medians(15, &CASES, |case| {
        let start = |(launcher, mpi): (Launcher, Mpi)| launcher.start(mpi, format!("./timing-{mpi}"));
        last = output(case.map_or_else(|| command("./timing-bare", ""), start).arg(argument));
        last.lines().map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    });
    let row = |(index, line): (usize, &str)| {
        let mut words = line.split(' ').map(str::to_owned);
        let time = |case: usize| times[case][index];
        let best_peer = (2..6).map(time).fold(f64::INFINITY, f64::min);
        Row {
            operation: words.next().unwrap(),
            bytes: words.next().unwrap(),
            ours: [0, 1].map(time),
            best_peer,
            bare: time(6),
        }
    };
    last.lines().enumerate().map(row).collect()
}
