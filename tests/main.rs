//! Whole jobs, run through `yod` as a user runs them.

pub mod support;

mod endings;
mod files;
mod forwarded;
mod kernel;
mod linux_abi;
mod linux_nodes;
mod mpi;
mod network;
mod options;
mod placement;
mod portals;
mod runtime;
mod smartmap;
mod streams;
mod surroundings;
