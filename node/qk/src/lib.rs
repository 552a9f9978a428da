//! QK, the Quintessential Kernel: cores, page tables, traps, timers, the NIC and Portals. It is mechanism only. The
//! PCT decides what a job gets, and `linux-abi` decides what a system call means.
//!
//! Two rules keep it small. Ring 0 runs with interrupts off, except while a core halts, so kernel code is never
//! preempted. And it never uses a user address: it walks the page tables and goes through the direct map, so it takes
//! no page fault, and reaches any process from any core.

#![no_std]

extern crate alloc;

mod boot;
mod clock;
mod console;
mod cpu;
mod job;
mod memory;
mod net;
mod panic;
mod pci;
mod pct;
mod portals;
mod random;
mod reclaim;
mod sched;
mod user;
