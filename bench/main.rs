//! Catamount against its peers, in one run on one host. The arguments choose among [`BENCHMARKS`]; none means all.
//!
//! `BENCH_ROUNDS` changes how many interleaved runs each median is taken over.

mod accelerated;
mod applications;
mod collectives;
mod guest;
mod kernel;
mod launchers;
mod loopback;
mod matching;
mod measure;
mod scale;
mod science;
mod shmem;
mod standing;
mod transfers;

use std::process::ExitCode;

const BENCHMARKS: [(&str, fn()); 16] = [
    ("kernel", kernel::run),
    ("transfers", transfers::run),
    ("matching", matching::run),
    ("accelerated", accelerated::run),
    ("requests", science::requests),
    ("qk-lammps", science::lammps),
    ("qk-hpcc", science::hpcc),
    ("launch", applications::launch),
    ("standing", standing::run),
    ("scale", scale::run),
    ("collectives", collectives::run),
    ("loopback", loopback::run),
    ("shmem", shmem::run),
    ("lammps", applications::lammps),
    ("gromacs", applications::gromacs),
    ("hpcc", applications::hpcc),
];

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = BENCHMARKS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("no benchmark is called '{unknown}'; there are {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    for (name, run) in BENCHMARKS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            println!("\n## {name}");
            run();
        }
    }
    ExitCode::SUCCESS
}
