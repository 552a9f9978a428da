//! Whole jobs, run through `yod` as a user runs them.

pub mod support;

mod accelerated;
mod applications;
mod cnw_bench;
mod crashes;
mod debugging;
mod denials;
mod endings;
mod extremes;
mod files;
mod forwarded;
mod installed;
mod kernel;
mod languages;
mod layout;
mod linux_abi;
mod linux_nodes;
mod load_files;
mod losses;
mod machine;
mod mpi;
mod mpi_libraries;
mod network;
mod options;
mod placement;
mod portals;
mod portals_linux;
mod runtime;
mod shmem;
mod slurm;
mod slurm_mpi;
mod smartmap;
mod spread;
mod streams;
mod surroundings;
mod uplink;
