//! Linux's system calls, as a rank sees them on QK.
//!
//! The kernel hands a [`Job`] its grants, and from then on this crate runs the job's threads: each is a [`Task`] that
//! runs user code until it stops, and serves the call or fault on the same core. It touches the machine only through
//! the traits of [`platform`].

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod elf;
pub mod errno;
mod exec;
#[cfg(test)]
mod fake;
pub mod files;
mod futex;
mod ipc;
mod job;
pub mod memory;
pub mod platform;
mod postmortem;
pub mod process;
mod rank;
pub mod remote;
mod semaphores;
pub mod signal;
mod strace;
pub mod syscall;
mod system;
mod task;
pub mod time;
pub mod user;
pub mod wait;

pub use job::Job;
pub use rank::Rank;
pub use system::RELEASE;
pub use task::Task;
