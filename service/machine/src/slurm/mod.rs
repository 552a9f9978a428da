//! What we know of Slurm: how it describes an [`Allocation`], and how `srun` starts a [`Step`] of one task a host.
//!
//! Slurm is reached through its variables and through `srun` alone, so nothing here depends on its libraries' version.

pub mod address;
mod allocation;
mod cpus;
mod hostlist;
mod remarks;
pub mod secrecy;
mod step;
pub mod task;

pub use allocation::{Allocation, Host, InvalidVariable};
pub use cpus::Claim;
pub use remarks::Cancellation;
pub use step::{Event, Step};
