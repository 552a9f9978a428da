//! A function's one interrupt, as a message to a core (PCI 3.0, section 6.8).

use super::{Config, Function, Registers};
use crate::cpu;
use wire::Core;

const MSI: u8 = 0x05;
const MSI_X: u8 = 0x11;
/// In both capabilities.
const CONTROL: u8 = 2;

const MSI_ENABLE: u16 = 1;
const MSI_SEVERAL_MESSAGES: u16 = 7 << 4;
const MSI_IS_WIDE: u16 = 1 << 7;
const MSI_HAS_MASK: u16 = 1 << 8;
const MSI_ADDRESS: u8 = 4;
/// The last place at which the longest form of the capability fits.
const MSI_LATEST: u8 = 0xe8;

const MSI_X_MASK_ALL: u16 = 1 << 14;
const MSI_X_ENABLE: u16 = 1 << 15;
const MSI_X_TABLE: u8 = 4;
const MSI_X_TABLE_BAR: u32 = 7;

// An entry of the MSI-X table.
const ENTRY_LEN: u32 = 16;
const ENTRY_ADDRESS: usize = 0;
const ENTRY_DATA: usize = 8;
const ENTRY_CONTROL: usize = 12;
const ENTRY_MASKED: u32 = 1;

/// The function's first message. It is off until it is [steered](Self::steer).
#[derive(Clone, Copy)]
pub struct Interrupt(Kind);

#[derive(Clone, Copy)]
enum Kind {
    /// The first entry of the MSI-X table.
    Table(Registers),
    /// The MSI capability.
    Capability(Config, u8),
}

impl Interrupt {
    /// Turns on MSI-X for a function that is awake, or failing that prepares MSI.
    pub fn of(function: &Function) -> Option<Interrupt> {
        let config = function.config;
        let plain = function.capabilities(MSI).find(|&at| at <= MSI_LATEST);
        plain.inspect(|at| config.change(at + CONTROL, MSI_ENABLE | MSI_SEVERAL_MESSAGES, 0));
        let table = function.capabilities(MSI_X).find_map(|at| {
            let table = function.read(at, MSI_X_TABLE);
            let entry = function.map((table & MSI_X_TABLE_BAR) as u8, table & !MSI_X_TABLE_BAR, ENTRY_LEN)?;
            // Some devices show their table only once it is enabled.
            config.change(at + CONTROL, 0, MSI_X_ENABLE | MSI_X_MASK_ALL);
            mask(entry, true);
            config.change(at + CONTROL, MSI_X_MASK_ALL, 0);
            Some(Kind::Table(entry))
        });
        table.or(plain.map(|at| Kind::Capability(config, at))).map(Interrupt)
    }

    /// Whether it is MSI-X.
    pub fn is_extended(&self) -> bool {
        matches!(self.0, Kind::Table(_))
    }

    /// Sends it to `core` as `vector`. One that is raised meanwhile reaches the old core or the new.
    pub fn steer(&self, vector: u8, core: Core) {
        let (address, data) = cpu::msi(core, vector);
        match self.0 {
            Kind::Table(entry) => {
                mask(entry, true);
                entry.write_pair(ENTRY_ADDRESS, address);
                entry.write(ENTRY_DATA, data);
                mask(entry, false);
            }
            // The core is named by the low word alone, so that one write moves it.
            Kind::Capability(config, at) => {
                let control: u16 = config.read(at + CONTROL);
                let mut next = at + MSI_ADDRESS + 4;
                config.write(at + MSI_ADDRESS, address as u32);
                if control & MSI_IS_WIDE != 0 {
                    config.write(next, (address >> u32::BITS) as u32);
                    next += 4;
                }
                config.write(next, data as u16);
                if control & MSI_HAS_MASK != 0 {
                    config.write(next + 4, 0u32);
                }
                config.write(at + CONTROL, control | MSI_ENABLE);
            }
        }
    }
}

fn mask(entry: Registers, masked: bool) {
    entry.write(ENTRY_CONTROL, entry.read::<u32>(ENTRY_CONTROL) & !ENTRY_MASKED | u32::from(masked));
}
