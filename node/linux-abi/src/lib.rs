//! Linux's system calls, as a rank sees them on QK.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod platform;
