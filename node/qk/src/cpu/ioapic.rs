//! Steering a device's interrupt to a core (Intel's 82093AA data sheet), and silencing all the others.

use crate::memory;
use alloc::vec::Vec;
use board::acpi::IoApic;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use qk_abi::pct::Extent;
use spin::Mutex;
use wire::Core;
use x86_64::instructions::port::Port;

/// The offset of the register that shows the one whose number is at offset 0.
const WINDOW: usize = 0x10;
const VERSION: u32 = 1;
const REDIRECTIONS: u32 = 0x10;
const DELIVERY_MODE: u32 = 7 << 8;
/// Such a pin is the firmware's own, and never reaches the kernel.
const SYSTEM_MANAGEMENT: u32 = 2 << 8;
const LEVEL_TRIGGERED: u32 = 1 << 15;
const MASKED: u32 = 1 << 16;

/// The two 8259s' first ports, and how each is told of the line between them.
const PICS: [(u16, u8); 2] = [(0x20, 1 << 2), (0xa0, 2)];
const PIC_INITIALISE: u8 = 0x11;
const PIC_8086_MODE: u8 = 1;
/// A BIOS leaves them on the exceptions' vectors. From here, what they raise when they have no cause is the spurious one.
const PIC_FIRST_VECTOR: u8 = super::trap::SPURIOUS - 7;

static CONTROLLERS: Mutex<Vec<Controller>> = Mutex::new(Vec::new());

struct Controller {
    registers: AtomicPtr<u32>,
    first_interrupt: u32,
}

impl Controller {
    /// Where register `number` is, until the next call.
    fn select(&mut self, number: u32) -> *mut u32 {
        let registers = self.registers.load(Relaxed);
        // SAFETY: ACPI gave the address, and choosing a register changes nothing else.
        unsafe { registers.write_volatile(number) };
        registers.wrapping_byte_add(WINDOW)
    }

    fn read(&mut self, number: u32) -> u32 {
        // SAFETY: ACPI gave the address, and reading changes nothing.
        unsafe { self.select(number).read_volatile() }
    }

    fn write(&mut self, number: u32, value: u32) {
        // SAFETY: ACPI gave the address, and every vector has a handler.
        unsafe { self.select(number).write_volatile(value) }
    }
}

/// Records the controllers and masks every pin, since firmware leaves some open. It comes before the APIC stops
/// listening to the 8259s, so that it sees them withdraw the firmware's last tick.
pub fn init(found: &[IoApic], has_pics: bool) {
    for (port, cascade) in PICS.into_iter().filter(|_| has_pics) {
        // SAFETY: ACPI says that the ports are an 8259's. The last value masks all its pins.
        unsafe {
            Port::new(port).write(PIC_INITIALISE);
            [PIC_FIRST_VECTOR, cascade, PIC_8086_MODE, u8::MAX]
                .into_iter()
                .for_each(|value| Port::new(port + 1).write(value));
        }
    }
    for &IoApic { registers, first_interrupt } in found {
        let registers = memory::device(Extent { start: registers, len: (WINDOW + size_of::<u32>()) as u64 });
        let mut controller = Controller { registers: AtomicPtr::new(registers.cast()), first_interrupt };
        // One that is not there reads as all ones.
        let version = controller.read(VERSION);
        if version != u32::MAX {
            for entry in (0..=version >> 16 & 0xff).map(|pin| REDIRECTIONS + 2 * pin) {
                if controller.read(entry) & DELIVERY_MODE != SYSTEM_MANAGEMENT {
                    controller.write(entry, MASKED);
                }
            }
            CONTROLLERS.lock().push(controller);
        }
    }
}

/// Sends the level-triggered, active-high `interrupt` to `core` as `vector`.
pub fn route(interrupt: u32, vector: u8, core: Core) {
    let mut controllers = CONTROLLERS.lock();
    let below = controllers.iter_mut().filter(|controller| controller.first_interrupt <= interrupt);
    let controller = below.max_by_key(|controller| controller.first_interrupt).expect("an I/O APIC has the interrupt");
    let entry = REDIRECTIONS + 2 * (interrupt - controller.first_interrupt);
    let destination = u32::from(super::short_id(core)) << 24;
    // A moment as a masked edge makes it forget an interrupt whose end the last core has yet to signal.
    for (register, value) in [(entry, MASKED), (entry + 1, destination), (entry, LEVEL_TRIGGERED | u32::from(vector))] {
        controller.write(register, value);
    }
}
