//! Starting the other cores, all at once.

use crate::cpu::{self, apic};
use crate::memory::{self, phys};
use crate::{clock, sched};
use core::sync::atomic::{AtomicUsize, Ordering};
use qk_abi::layout::PAGE;
use qk_abi::pct::Phys;

/// Where a core starts, in real mode. The loader's data here has been read by then.
const TRAMPOLINE: Phys = Phys(0x8000);

/// How long a core may take to come up, in nanoseconds: generous, because a busy host may not run it.
const START_LIMIT: u64 = 20_000_000_000;

/// The top of each core's first stack, by APIC id.
pub static STACKS: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

static RUNNING: AtomicUsize = AtomicUsize::new(1);

unsafe extern "C" {
    static trampoline: u8;
    static trampoline_end: u8;
}

/// Returns when every core runs its scheduler.
pub fn start_other_cores() {
    let (start, end) = (&raw const trampoline, &raw const trampoline_end);
    // SAFETY: the symbols bound a few bytes of the kernel's text, and nothing else uses memory below 1 MB.
    unsafe { start.copy_to_nonoverlapping(phys::pointer(TRAMPOLINE), end.addr() - start.addr()) };
    for core in &cpu::all()[1..] {
        STACKS[usize::from(core.apic_id)].store(memory::stack(sched::SCHEDULER_STACK), Ordering::Release);
        apic::start_core(core.apic_id, (TRAMPOLINE.0 / PAGE) as u8);
    }
    let limit = clock::after(START_LIMIT);
    while RUNNING.load(Ordering::Acquire) < cpu::all().len() {
        assert!(clock::now() < limit, "only {RUNNING:?} of {} cores started", cpu::all().len());
        // Halting lets a host with few cores run the ones that are starting.
        apic::set_timer(Some(100_000));
        cpu::halt();
        apic::end_of_interrupt();
    }
}

/// Where `entry.s` brings each of them.
pub extern "C" fn other_core(apic_id: u8) -> ! {
    cpu::start(cpu::all().iter().find(|core| core.apic_id == apic_id).expect("only listed cores are started").id);
    RUNNING.fetch_add(1, Ordering::Release);
    sched::run()
}
