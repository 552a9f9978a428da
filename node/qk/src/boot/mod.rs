//! Booting: from the loader's hand-over to the PCT running and every core waiting for work.

mod firmware;
mod pvh;
mod smp;

pub use firmware::{Device, Ecam, Hardware};

use crate::memory::{self, phys};
use crate::{clock, cpu, net, pct, random, sched};
use alloc::vec::Vec;
use qk_abi::boot::{CommandLine, Module};
use qk_abi::pct::{Extent, Phys};

core::arch::global_asm!(
    include_str!("entry.s"),
    first_core = sym first_core,
    other_core = sym smp::other_core,
    stacks = sym smp::STACKS,
    stack_size = const sched::SCHEDULER_STACK,
    options(att_syntax),
);

/// What any boot protocol must tell.
struct BootInfo {
    /// The usable memory.
    memory: Vec<Extent>,
    /// The boot module.
    module: Extent,
    /// ACPI's root pointer.
    rsdp: Phys,
}

extern "C" fn first_core(start_info: u32) -> ! {
    memory::init_heap();
    // SAFETY: the loader passed this address, and no memory below 1 MB has been written since.
    let boot = unsafe { pvh::read(Phys(start_info.into())) };
    // SAFETY: the loader put the module there, and `memory::init` keeps the heap away from it.
    let module = unsafe { phys::slice(boot.module) };
    let Module { settings, pct } = wire::decode(module).unwrap_or_else(|error| panic!("bad boot module: {error}"));
    let local = settings.local.expect("the module has no local settings");
    let tables = firmware::read(boot.rsdp);
    memory::init(&boot.memory, boot.module, tables.apic_ids.len(), local.memory_is_zero);
    random::init(local.seed);
    sched::crowd::init(local.crowded);

    cpu::init(&tables.apic_ids, tables.io_apics, local.apic_timer_hz);
    cpu::start(wire::Core(0));
    let calibration = clock::Calibration::start();
    sched::init();
    let start_pct = pct::load(pct);
    calibration.finish();
    smp::start_other_cores();
    start_pct(net::init(&settings, &CommandLine::default(), &tables.hardware));
    sched::run()
}
