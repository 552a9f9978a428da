//! Steering a device's interrupt to a core (Intel's 82093AA data sheet).

use crate::memory::phys;
use alloc::vec::Vec;
use qk_abi::pct::Phys;
use spin::Mutex;
use wire::Core;

const WINDOW: u64 = 0x10;
const REDIRECTIONS: u32 = 0x10;
const LEVEL_TRIGGERED: u32 = 1 << 15;
const MASKED: u32 = 1 << 16;

static CONTROLLERS: Mutex<Vec<IoApic>> = Mutex::new(Vec::new());

/// An I/O APIC.
pub struct IoApic {
    /// Where its registers are.
    pub registers: Phys,
    /// The global system interrupt of its first pin.
    pub first_interrupt: u32,
}

/// Records the controllers, whose pins are all masked after a reset.
pub fn init(controllers: Vec<IoApic>) {
    *CONTROLLERS.lock() = controllers;
}

/// Sends the level-triggered, active-high `interrupt` to `core` as `vector`.
pub fn route(interrupt: u32, vector: u8, core: Core) {
    let controllers = CONTROLLERS.lock();
    let below = controllers.iter().filter(|controller| controller.first_interrupt <= interrupt);
    let controller = below.max_by_key(|controller| controller.first_interrupt).expect("an I/O APIC has the interrupt");
    let entry = REDIRECTIONS + 2 * (interrupt - controller.first_interrupt);
    let destination = u32::from(super::get(core).apic_id) << 24;
    // A moment as a masked edge makes it forget an interrupt whose end the last core has yet to signal.
    for (register, value) in [(entry, MASKED), (entry + 1, destination), (entry, LEVEL_TRIGGERED | u32::from(vector))] {
        // SAFETY: ACPI gave the address, the lock keeps the two writes together, and every vector has a handler.
        unsafe {
            phys::pointer(controller.registers).cast::<u32>().write_volatile(register);
            phys::pointer(Phys(controller.registers.0 + WINDOW)).cast::<u32>().write_volatile(value);
        }
    }
}
