//! What a real node says on its console about what it has found, and what it uses.

use super::topology;
use crate::console::say;
use crate::{clock, cpu, memory};
use alloc::{format, vec::Vec};
use board::loader::Handover;
use qk_abi::boot::Features;

const MIB: u64 = 1 << 20;

/// Who started it, and with what.
pub fn loader(handover: &Handover) {
    let loader = if handover.loader.is_empty() { "a PVH loader" } else { &handover.loader };
    say!("Catamount QK, started by {loader} under {}", if handover.is_uefi { "UEFI" } else { "BIOS" });
    say!("command line: {}", handover.command_line);
}

/// The processor, and the clock whose rate is from `source`.
pub fn processor(source: &str) {
    let (present, used) = (cpu::CPUID.features(), cpu::features());
    say!("processor: {}", cpu::CPUID.brand());
    say!(
        "features: using {used}; absent {}; turned off {}",
        Features::ALL.set(present, false),
        present.set(used, false)
    );
    let kilohertz = clock::tsc_hz() / 1000;
    let doubt = if cpu::CPUID.has_invariant_tsc() { "" } else { "; the processor does not promise a steady rate" };
    say!("clock: {}.{:03} MHz, {source}{doubt}", kilohertz / 1000, kilohertz % 1000);
}

/// The cores that run, of the hardware threads that are `listed`, and the NUMA nodes.
pub fn layout(listed: usize) {
    let packages = topology().places.iter().map(|place| place.package).max().unwrap_or(0) + 1;
    say!("cores: {} of {listed} hardware threads; packages: {packages}", cpu::all().len());
    for (number, domain) in (0..).zip(&topology().domains) {
        let mut cores = cpu::all().iter().map(|core| core.id).filter(|&core| topology().place(core).domain == number);
        let cores = match (cores.next(), cores.next_back()) {
            (Some(first), Some(last)) => format!("cores {first}-{last}"),
            (Some(only), None) => format!("core {only}"),
            (None, _) => "no core".into(),
        };
        let bytes: u64 = domain.memory.iter().map(|range| range.len).sum();
        let distances = Vec::from_iter(domain.distances.iter().map(|distance| format!("{distance}")));
        say!("NUMA node {number}: {cores}, {} MiB, distances {}", bytes / MIB, distances.join(" "));
    }
}

/// The memory, which took `nanoseconds` to scrub.
pub fn memory(nanoseconds: u64) {
    let (total, free) = (memory::node().total, memory::node().grantable.iter().map(|range| range.len).sum::<u64>());
    say!("memory: {} MiB, of which jobs get {}; zeroed in {} ms", total / MIB, free / MIB, nanoseconds / 1_000_000);
}
