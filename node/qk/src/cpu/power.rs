//! Stopping cores for good, and resetting the node.

use super::{CORES, apic};
use core::arch::asm;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use x86_64::VirtAddr;
use x86_64::instructions::{port::Port, tables::lidt};
use x86_64::structures::DescriptorTablePointer;

/// Ports and values that reset a PC: the chipset's, in two steps, and the keyboard controller's.
const RESETS: [(u16, u8); 3] = [(0xcf9, 0x02), (0xcf9, 0x06), (0x64, 0xfe)];

/// A port that takes a microsecond to write, and how often to do so while a reset takes effect.
const DELAY: (u16, usize) = (0x80, 100);

/// Tells `trap.s` that a non-maskable interrupt is an order to stop.
pub(super) static STOPPING: AtomicBool = AtomicBool::new(false);

/// Stops the calling core.
pub fn stop() -> ! {
    loop {
        x86_64::instructions::hlt();
    }
}

/// Stops every core but the caller, wherever it is.
pub fn stop_others() {
    STOPPING.store(true, SeqCst);
    let others = CORES.get().into_iter().flatten().filter(|core| core.apic_id != apic::id());
    others.for_each(|core| apic::send_nmi(core.apic_id));
}

/// Resets the node, so that a real one boots again.
pub fn reset() -> ! {
    // SAFETY: nothing is to run after this. Last comes an exception without an interrupt table, which is a triple fault.
    unsafe {
        for (port, value) in RESETS {
            Port::new(port).write(value);
            (0..DELAY.1).for_each(|_| Port::new(DELAY.0).write(0u8));
        }
        lidt(&DescriptorTablePointer { limit: 0, base: VirtAddr::zero() });
        asm!("ud2", options(noreturn));
    }
}
