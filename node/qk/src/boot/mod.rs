//! Booting: from the loader's hand-over to the PCT running and every core waiting for work.

mod report;
mod smp;

pub use board::acpi::{Device, Ecam, Hardware};

use crate::memory::{self, phys};
use crate::{clock, console, cpu, net, pct, random, sched};
use board::cores::Threads;
use board::loader::Protocol;
use qk_abi::boot::{CommandLine, Features, Module};
use qk_abi::pct::{Extent, Phys};
use qk_abi::topology::Topology;
use spin::Once;

core::arch::global_asm!(
    include_str!("entry.s"),
    first_core = sym first_core,
    other_core = sym smp::other_core,
    stacks = sym smp::STACKS,
    stacks_taken = sym smp::STACKS_TAKEN,
    stack_size = const sched::SCHEDULER_STACK,
    options(att_syntax),
);

static TOPOLOGY: Once<Topology> = Once::new();

/// How the node's cores and memory lie.
pub fn topology() -> &'static Topology {
    TOPOLOGY.wait()
}

extern "C" fn first_core(magic: u32, information: u32) -> ! {
    memory::start_heap();
    let protocol = Protocol::of(magic);
    console::set_watched(protocol == Protocol::Multiboot2);
    let handover = protocol.read(Phys(information.into()), &left_behind).expect("the boot information is damaged");
    console::add_screen(handover.screen);
    let line = CommandLine::parse(&handover.command_line).unwrap_or_else(|word| panic!("{word}"));
    console::use_serial(line.console);
    let &[module] = &handover.modules[..] else {
        panic!("the loader must give one module, and gave {}", handover.modules.len());
    };
    let Module { settings, pct } =
        wire::decode(left_behind(module)).unwrap_or_else(|error| panic!("bad boot module: {error}"));
    let local = settings.local;
    console::set_watched(local.is_none());
    if local.is_none() {
        report::loader(&handover);
        cpu::trap::expect_stray_nmis();
    }

    let tables = board::acpi::read(&handover.rsdp, &left_behind).expect("the firmware has no ACPI tables");
    cpu::init(line.without.set(Features::X2APIC, line.without.has(Features::X2APIC) || tables.shuns_x2apic));
    cpu::ioapic::init(&tables.io_apics, tables.has_pics);
    cpu::start();
    let threads = Threads { first: cpu::apic::id(), sharing: cpu::CPUID.sharing(), affinity: &tables.affinity };
    // A local node has exactly the cores that yod has planned with.
    let chosen = threads.choose(&tables.apic_ids, line.smt || local.is_some(), cpu::apic::max_id());
    memory::init(&handover.memory, module, chosen.len(), local.is_some_and(|local| local.memory_is_zero));
    random::init(local.map_or_else(random::seed_from_processor, |local| local.seed));
    sched::crowd::init(local.is_some_and(|local| local.crowded));

    let calibration = local.map(|local| clock::Calibration::start(local.apic_timer_hz));
    let start_pct = pct::load(pct);
    match calibration {
        Some(calibration) => calibration.finish(),
        None => report::processor(clock::start_from_firmware(&tables)),
    }

    let page = board::ram::real_mode_page(&handover.memory, module).expect("no memory below 1 MB is free");
    let running = smp::start_other_cores(&chosen, &tables.apic_ids, page, local.is_none());
    TOPOLOGY.call_once(|| if local.is_some() { Topology::FLAT } else { threads.topology(&running, &handover.memory) });
    cpu::number(&running);
    cpu::take_place();
    sched::init();
    smp::release();
    if local.is_none() {
        report::layout(tables.apic_ids.len());
        report::memory(smp::scrub_together());
    }
    start_pct(net::init(&settings, &line, &tables.hardware));
    sched::run()
}

/// What the loader or the firmware has left in `extent`.
fn left_behind(extent: Extent) -> &'static [u8] {
    memory::show(extent);
    // SAFETY: only their own addresses are passed. The heap starts within the kernel's image, and grows only once all
    // but the module has been copied. `memory::init` keeps it away from that, and nothing scrubs it before the PCT runs.
    unsafe { phys::slice(extent) }
}
