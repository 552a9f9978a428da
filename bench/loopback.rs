//! Portals between two Linux nodes on loopback, against libfabric's `tcp` provider between the same two.

use crate::launchers::{OPEN_MPI, yod};
use crate::measure::{Target, compile, medians, output, show, source};

const MAIN: &str = "bench/programs/loopback/main.c";

/// Has yod's settings for our provider name `tcp` instead, on loopback.
const TCP: &str =
    "-setenv FI_PROVIDER=tcp -setenv FI_TCP_IFACE=lo -setenv OMPI_MCA_mtl_ofi_provider_include=tcp;ofi_rxm";

/// A transport in `programs/loopback`, and yod's options.
const CASES: [(&str, &str); 5] = [("portals", ""), ("fabric", ""), ("fabric", TCP), ("mpi", ""), ("mpi", TCP)];

/// What is compared, and the cases that are ours and the peer's.
const PAIRS: [(&str, usize, usize); 3] = [("Portals", 0, 2), ("our provider", 1, 2), ("Open MPI over ours", 3, 4)];

pub fn run() {
    let transport = |name| source(&format!("bench/programs/loopback/{name}.c"));
    compile(env!("CARGO_BIN_EXE_oshcc"), MAIN, &[&transport("portals")], "loopback-portals");
    compile(env!("CARGO_BIN_EXE_oshcc"), MAIN, &[&transport("fabric"), "-lfabric"], "loopback-fabric");
    compile(&format!("mpicc.{OPEN_MPI}"), MAIN, &[&transport("mpi")], "loopback-mpi");
    let mut last = String::new();
    let figures = medians(5, &CASES, |(transport, options)| {
        last = output(&mut yod(&format!("-os linux -sz 2 -SN -portals generic {options} ./loopback-{transport}")));
        last.lines().map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    });
    for (name, ours, peer) in PAIRS {
        for (index, line) in last.lines().enumerate() {
            let [measure, bytes, _] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("cannot read {line:?}") };
            let (ours, peer) = (figures[ours][index], figures[peer][index]);
            let (target, unit) =
                if measure == "latency" { (Target::AtMost(1.0), "µs") } else { (Target::AtLeast(1.0), "MB/s") };
            let detail = format!("{ours:.2} {unit}; tcp: {peer:.2}");
            show(&format!("{name}: {measure} at {bytes} bytes over tcp's"), ours / peer, target, &detail);
        }
    }
}
