//! Finding PCI functions, wherever the firmware has put them.
//!
//! The firmware numbers the buses and places the registers; QK changes neither. Only ACPI's byte code names the root
//! buses, so every bus is tried, which also reaches whatever is behind a bridge or a root port.

mod function;
mod interrupt;
mod registers;

pub use function::Function;
pub use interrupt::Interrupt;
pub use registers::Registers;

use crate::boot::Ecam;
use crate::clock;
use alloc::vec::Vec;
use core::fmt;
use core::ops::RangeInclusive;
use qk_abi::pct::{Extent, Phys};
use spin::Mutex;
use x86_64::instructions::port::Port;

const ADDRESS_PORT: u16 = 0xcf8;
const DATA_PORT: u16 = 0xcfc;
const PORT_ENABLE: u32 = 1 << 31;
/// The configuration space of one bus, in memory.
const BUS_LEN: u64 = 1 << 20;
const DEVICES: u8 = 32;
const FUNCTIONS: u8 = 8;

// In every function's header (PCI 3.0, section 6.1), and then in a bridge's.
const VENDOR: u8 = 0x00;
const CLASS: u8 = 0x0a;
const HEADER_TYPE: u8 = 0x0e;
const SECONDARY_BUS: u8 = 0x19;
const SUBORDINATE_BUS: u8 = 0x1a;

const SEVERAL_FUNCTIONS: u8 = 1 << 7;
const BRIDGE: u8 = 1;
const ETHERNET: u16 = 0x0200;

/// Keeps a write of the address port together with its use.
static PORTS: Mutex<()> = Mutex::new(());

/// The first 256 bytes of a function's configuration space.
#[derive(Clone, Copy)]
struct Config {
    /// All of its segment's space from bus `first_bus` on, or `None` for the ports.
    memory: Option<Registers>,
    first_bus: u8,
    segment: u16,
    bus: u8,
    /// The device's number, then three bits of the function's.
    slot: u8,
}

impl Config {
    fn offset(&self, register: u8) -> usize {
        usize::from(self.bus - self.first_bus) << 20 | usize::from(self.slot) << 12 | usize::from(register)
    }

    /// Selects `register`, and gives `access` the port at which it then appears.
    fn through_ports<T>(&self, register: u8, access: impl FnOnce(u16) -> T) -> T {
        let _turn = PORTS.lock();
        let address = PORT_ENABLE | u32::from_be_bytes([0, self.bus, self.slot, register & !3]);
        // SAFETY: on a PC this port only selects a configuration register.
        unsafe { Port::new(ADDRESS_PORT).write(address) };
        access(DATA_PORT + u16::from(register & 3))
    }

    fn read<T: registers::Word>(&self, register: u8) -> T {
        match self.memory {
            Some(memory) => memory.read(self.offset(register)),
            // SAFETY: reading a configuration register changes nothing.
            None => self.through_ports(register, |port| unsafe { Port::new(port).read() }),
        }
    }

    fn write<T: registers::Word>(&self, register: u8, value: T) {
        match self.memory {
            Some(memory) => memory.write(self.offset(register), value),
            // SAFETY: this module leaves registers where the firmware put them, and lets only a function that has been
            // reset reach memory.
            None => self.through_ports(register, |port| unsafe { Port::new(port).write(value) }),
        }
    }

    fn change(&self, register: u8, clear: u16, set: u16) {
        self.write(register, self.read::<u16>(register) & !clear | set);
    }

    fn exists(&self) -> bool {
        !matches!(self.read::<u16>(VENDOR), 0 | u16::MAX)
    }

    /// Whether it is a bridge with `bus` somewhere behind it.
    fn leads_to(&self, bus: u8) -> bool {
        self.read::<u8>(HEADER_TYPE) & !SEVERAL_FUNCTIONS == BRIDGE
            && self.bus < bus
            && (self.read::<u8>(SECONDARY_BUS)..=self.read(SUBORDINATE_BUS)).contains(&bus)
    }

    /// The functions on `buses` of its segment.
    fn scan(self, buses: RangeInclusive<u8>) -> impl Iterator<Item = Config> {
        let at = move |bus, slot| Config { bus, slot, ..self };
        let devices = buses.flat_map(move |bus| (0..DEVICES).map(move |device| at(bus, device * FUNCTIONS)));
        devices.filter(Config::exists).flat_map(move |first| {
            let count = if first.read::<u8>(HEADER_TYPE) & SEVERAL_FUNCTIONS == 0 { 1 } else { FUNCTIONS };
            (0..count).map(move |function| at(first.bus, first.slot + function)).filter(Config::exists)
        })
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Config { segment, bus, slot, .. } = self;
        write!(f, "{segment:04x}:{bus:02x}:{:02x}.{}", slot / FUNCTIONS, slot % FUNCTIONS)
    }
}

/// Spins until a device `is_done`, for at most `limit` nanoseconds, and says whether it is.
pub fn wait(limit: u64, is_done: impl Fn() -> bool) -> bool {
    let deadline = clock::after(limit);
    while !is_done() && clock::now() < deadline {
        core::hint::spin_loop();
    }
    is_done()
}

/// The Ethernet controllers, in the order of their addresses. Without `regions` it uses the I/O ports.
pub fn ethernet(regions: &[Ecam]) -> impl Iterator<Item = Function> {
    let in_memory = regions.iter().filter(|region| !region.buses.is_empty()).map(|Ecam { base, segment, buses }| {
        let first_bus = *buses.start();
        let start = Phys(base.0 + u64::from(first_bus) * BUS_LEN);
        // SAFETY: ACPI says that this is configuration space.
        let memory = Some(unsafe { Registers::map(Extent { start, len: buses.len() as u64 * BUS_LEN }) });
        (Config { memory, first_bus, segment: *segment, bus: first_bus, slot: 0 }, buses.clone())
    });
    let by_ports = (Config { memory: None, first_bus: 0, segment: 0, bus: 0, slot: 0 }, 0..=u8::MAX);
    in_memory.chain(regions.is_empty().then_some(by_ports)).flat_map(|(root, buses)| {
        let first = *buses.start();
        root.scan(buses).filter(|config| config.read::<u16>(CLASS) == ETHERNET).map(move |config| {
            let bridges: Vec<_> = root.scan(first..=config.bus).filter(|bridge| bridge.leads_to(config.bus)).collect();
            Function::new(config, bridges)
        })
    })
}
