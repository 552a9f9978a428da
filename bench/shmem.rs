//! `shmem/timing.c` on a Linux node, against Open MPI's OpenSHMEM, two bare processes and `memcpy`.

use crate::launchers::yod;
use crate::measure::{Target, command, compile, medians, output, show, source};
use std::process::Command;

const PROBE: &str = "bench/programs/shmem/timing.c";

/// Debian's, whatever comes first on `PATH`.
const PEER_COMPILER: &str = "/usr/bin/oshcc";
const PEER_LAUNCHER: &str = "/usr/bin/oshrun";

/// With its memory hooks, Open MPI 4.1 crashes in `shmem_finalize`.
const PEER_OPTIONS: &str = "--allow-run-as-root --bind-to core -n 2 --mca memory ^patcher -x UCX_TLS=sm,self";

const CASES: [fn() -> Command; 3] = [
    || yod("-os linux -sz 2 ./shmem-ours"),
    || command(PEER_LAUNCHER, &format!("{PEER_OPTIONS} ./shmem-peer")),
    || command("./shmem-bare", ""),
];

pub fn run() {
    compile(env!("CARGO_BIN_EXE_oshcc"), PROBE, &[], "shmem-ours");
    compile(PEER_COMPILER, PROBE, &[], "shmem-peer");
    compile("cc", PROBE, &["-I", &source("bench/programs/bare"), &source("bench/programs/bare/bare.c")], "shmem-bare");

    let mut names: Vec<String> = Vec::new();
    let mut fastest = [[f64::INFINITY; 2]; CASES.len()];
    let times = medians(15, &[0, 1, 2], |&case: &usize| {
        let text = output(&mut CASES[case]());
        let rows = || text.lines().map(|line| line.rsplit_once(' ').unwrap());
        names.extend(rows().skip(names.len()).map(|(name, _)| format!("{name} B")));
        let times: Vec<f64> = rows().map(|(_, time)| time.parse().unwrap()).collect();
        fastest[case].iter_mut().zip(&times).for_each(|(best, &time)| *best = best.min(time));
        times
    });
    let (ours, peer) = (&times[0], &times[1]);
    let detail = |ours: f64, theirs: f64| format!("{ours:.4} and {theirs:.4} µs");

    // A virtual host moves its cores between caches, which changes these two several times over. Medians may then come
    // from different placements, but the fastest runs come from the same.
    for ((name, ours), bare) in names.iter().zip(fastest[0]).zip(fastest[2]) {
        show(&format!("{name}: time over bare, fastest runs"), ours / bare, Target::AtMost(1.5), &detail(ours, bare));
    }
    let [put, copy] = ["put", "memcpy"]
        .map(|operation| ours[names.iter().position(|name| *name == format!("{operation} {} B", 1 << 20)).unwrap()]);
    show("put of 1 MiB: speed over memcpy's", copy / put, Target::AtLeast(0.9), &detail(put, copy));
    for ((name, &ours), &peer) in names.iter().zip(ours).zip(peer).filter(|((name, _), _)| !name.starts_with("memcpy"))
    {
        show(&format!("{name}: speed-up over Open MPI"), peer / ours, Target::AtLeast(1.0), &detail(ours, peer));
    }
}
