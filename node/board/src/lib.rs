//! What a PC's boot loader, firmware and processor say, and what QK makes of it.
//!
//! It touches no hardware: memory and `CPUID` are read through functions that it is given. So the host's tests can
//! show it machines that no emulator offers.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod acpi;
pub mod apic;
pub mod cores;
pub mod cpuid;
pub mod loader;
pub mod ram;
pub mod skew;
pub mod tags;

use qk_abi::pct::{Extent, Phys};
use zerocopy::FromBytes;

/// Gives the bytes of physical memory that the loader or the firmware has left.
pub type Read<'a, 'memory> = &'a dyn Fn(Extent) -> &'memory [u8];

fn extent(start: u64, len: u64) -> Extent {
    Extent { start: Phys(start), len }
}

/// The number at `offset`, if `bytes` reach that far. Tables grow with their revisions, so often they do not.
fn field<T: FromBytes>(bytes: &[u8], offset: usize) -> Option<T> {
    T::read_from_prefix(bytes.get(offset..)?).ok().map(|(value, _)| value)
}
