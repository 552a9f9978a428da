//! What a Rust program needs when there is no C library under it: a heap, `memcpy` and its kin. QK and the PCT share
//! it. Both are built for the host's target, whose prebuilt `core` expects these symbols.

#![no_std]

mod heap;

pub use heap::Heap;

#[cfg(feature = "image")]
core::arch::global_asm!(include_str!("memory.s"));
