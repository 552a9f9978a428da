//! The cores, memory, timers and devices in ACPI's tables (ACPI 6.5, section 5.2).
//!
//! Firmware has faults, and a node that refuses to boot mends none. So, as in Linux, a wrong checksum is tolerated, and
//! an entry that is unknown or too short is passed over.

#[cfg(test)]
mod tests;

use crate::{Read, extent, field};
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use qk_abi::pct::{Extent, Phys};

/// The length of the root pointer since ACPI 2.0.
pub const RSDP_LEN: u64 = 36;

/// The length of the header that every table has.
const HEADER: usize = 36;

/// No table is longer than this, unless it is damaged.
const MAX_TABLE: u32 = 16 << 20;

/// In the flags of a core or of a range of memory.
const ENABLED: u32 = 1;

// The address spaces of a generic address (section 5.2.3.2).
const MEMORY_SPACE: u8 = 0;
const IO_SPACE: u8 = 1;

/// What the tables say.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tables {
    /// Each hardware thread's APIC id.
    pub apic_ids: Vec<u32>,
    /// The interrupt controllers.
    pub io_apics: Vec<IoApic>,
    /// Whether there are two 8259 interrupt controllers as well.
    pub has_pics: bool,
    /// Whether the firmware asks that x2APIC be left off.
    pub shuns_x2apic: bool,
    /// What is near to what.
    pub affinity: Affinity,
    /// The registers of the high precision event timer.
    pub hpet: Option<Phys>,
    /// The I/O port of the power management timer.
    pub pm_timer: Option<u16>,
    /// The devices.
    pub hardware: Hardware,
}

/// An I/O APIC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IoApic {
    /// Where its registers are.
    pub registers: Phys,
    /// The global system interrupt of its first pin.
    pub first_interrupt: u32,
}

/// The proximity domains, by the firmware's numbers for them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Affinity {
    /// APIC ids, each with its domain.
    pub threads: Vec<(u32, u32)>,
    /// Ranges of addresses, each with its domain.
    pub memory: Vec<(Extent, u32)>,
    /// From each domain to each, where that within one is 10. It may be empty.
    pub distances: Vec<Vec<u8>>,
}

/// Where devices are to be found.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Hardware {
    /// The virtio-mmio transports.
    pub virtio: Vec<Device>,
    /// PCI's configuration spaces. Without any, only the I/O ports reach PCI, if there is PCI at all.
    pub pci: Vec<Ecam>,
}

/// The memory-mapped configuration space of some PCI buses, from the MCFG table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ecam {
    /// Where that of bus 0 is, or would be. Each bus has 1 MiB.
    pub base: Phys,
    /// The segment group.
    pub segment: u16,
    /// The buses.
    pub buses: RangeInclusive<u8>,
}

/// A memory-mapped device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Device {
    /// Its registers.
    pub registers: Extent,
    /// Its global system interrupt, which is level-triggered and active high.
    pub interrupt: u32,
}

/// Reads the tables under the root pointer `rsdp`. `None` if it leads to none.
pub fn read(rsdp: &[u8], read: Read) -> Option<Tables> {
    let rsdp = Some(rsdp).filter(|rsdp| rsdp.starts_with(b"RSD PTR "))?;
    let extended = field(rsdp, 24).filter(|_| rsdp[15] >= 2).and_then(|at| table(at, read));
    let addresses: Vec<u64> = match extended {
        Some(root) => root[HEADER..].chunks(8).filter_map(|entry| field(entry, 0)).collect(),
        None => {
            let root = table(field::<u32>(rsdp, 16)?.into(), read)?;
            root[HEADER..].chunks(4).filter_map(|entry| field::<u32>(entry, 0)).map(u64::from).collect()
        }
    };
    let mut tables = Tables::default();
    for bytes in addresses.into_iter().filter_map(|at| table(at, read)) {
        match &bytes[..4] {
            b"APIC" => tables.madt(bytes),
            b"FACP" => tables.fadt(bytes, read),
            b"SRAT" => entries(bytes, 48).for_each(|entry| _ = tables.affinity.add(entry)),
            b"SLIT" => tables.affinity.distances = slit(bytes).unwrap_or_default(),
            b"MCFG" => tables.hardware.pci = bytes.get(44..).unwrap_or_default().chunks(16).filter_map(ecam).collect(),
            b"HPET" => tables.hpet = tables.hpet.or(address(bytes, 40, MEMORY_SPACE).map(Phys)),
            // Intel's Virtualization Technology for Directed I/O, section 8.1: X2APIC_OPT_OUT.
            b"DMAR" => tables.shuns_x2apic = bytes.get(37).is_some_and(|flags| flags & 0b11 == 0b11),
            _ => {}
        }
    }
    Some(tables)
}

/// The whole table at `at`, which has at least a header.
fn table<'memory>(at: u64, read: Read<'_, 'memory>) -> Option<&'memory [u8]> {
    let len: u32 = field(read(extent(Some(at).filter(|&at| at != 0)?, HEADER as u64)), 4)?;
    (HEADER as u32..=MAX_TABLE).contains(&len).then(|| read(extent(at, len.into())))
}

/// The entries from `offset` on, each of which starts with a byte for its type and one for its length.
fn entries(table: &[u8], offset: usize) -> impl Iterator<Item = &[u8]> {
    let mut rest = table.get(offset..).unwrap_or_default();
    core::iter::from_fn(move || rest.split_off(..usize::from(*rest.get(1).filter(|&&len| len >= 2)?)))
}

/// The generic address at `offset`, if there is one and it is in `space`.
fn address(table: &[u8], offset: usize, space: u8) -> Option<u64> {
    field(table, offset + 4).filter(|&address| address != 0 && table[offset] == space)
}

impl Tables {
    /// Section 5.2.12.
    fn madt(&mut self, table: &[u8]) {
        const PC_AT_COMPATIBLE: u32 = 1;
        self.has_pics = field::<u32>(table, 40).is_some_and(|flags| flags & PC_AT_COMPATIBLE != 0);
        entries(table, 44).for_each(|entry| _ = self.add_controller(entry));
    }

    fn add_controller(&mut self, entry: &[u8]) -> Option<()> {
        const LOCAL_APIC: u8 = 0;
        const IO_APIC: u8 = 1;
        const LOCAL_X2APIC: u8 = 9;
        // An id of all ones stands for an empty socket, and some firmware lists a thread in both forms.
        let [id, flags]: [u32; 2] = match entry[0] {
            LOCAL_APIC => [(*entry.get(3).filter(|&&id| id != u8::MAX)?).into(), field(entry, 4)?],
            LOCAL_X2APIC => field(entry, 4)?,
            IO_APIC => {
                let [registers, first_interrupt]: [u32; 2] = field(entry, 4)?;
                self.io_apics.push(IoApic { registers: Phys(registers.into()), first_interrupt });
                return Some(());
            }
            _ => return None,
        };
        (flags & ENABLED != 0 && id != u32::MAX && !self.apic_ids.contains(&id)).then(|| self.apic_ids.push(id))
    }

    /// Section 5.2.9. A wide address overrides the narrow one.
    fn fadt(&mut self, table: &[u8], read: Read) {
        let narrow = |offset| field::<u32>(table, offset).filter(|&address| address != 0).map(u64::from);
        self.pm_timer = address(table, 208, IO_SPACE).or(narrow(76)).and_then(|port| port.try_into().ok());
        let dsdt = field(table, 140).filter(|&address| address != 0).or(narrow(40));
        self.hardware.virtio = virtio_transports(dsdt.and_then(|at| self::table(at, read)).unwrap_or_default());
    }
}

impl Affinity {
    /// Takes an entry of the SRAT (section 5.2.16).
    fn add(&mut self, entry: &[u8]) -> Option<()> {
        const LOCAL_APIC: u8 = 0;
        const MEMORY: u8 = 1;
        const LOCAL_X2APIC: u8 = 2;
        let enabled = |offset| field::<u32>(entry, offset).filter(|flags| flags & ENABLED != 0);
        match entry[0] {
            LOCAL_APIC => {
                let [second, third, fourth] = enabled(4).and(field(entry, 9))?;
                self.threads.push((entry[3].into(), u32::from_le_bytes([entry[2], second, third, fourth])));
            }
            MEMORY => {
                let [start, len] = enabled(28).and(field(entry, 8))?;
                self.memory.push((extent(start, len), field(entry, 2)?));
            }
            LOCAL_X2APIC => {
                let [domain, id] = enabled(12).and(field(entry, 4))?;
                self.threads.push((id, domain));
            }
            _ => {}
        }
        Some(())
    }
}

/// Section 5.2.17.
fn slit(table: &[u8]) -> Option<Vec<Vec<u8>>> {
    let count = usize::from(u8::try_from(field::<u64>(table, HEADER)?).ok().filter(|&count| count > 0)?);
    Some(table.get(44..44 + count * count)?.chunks(count).map(Vec::from).collect())
}

/// An entry of the MCFG (PCI Firmware Specification 3.0, section 4.1.2).
fn ecam(entry: &[u8]) -> Option<Ecam> {
    let [first, last] = field(entry, 10)?;
    let ecam = Ecam { base: Phys(field(entry, 0)?), segment: field(entry, 8)?, buses: first..=last };
    (ecam.base != Phys(0) && first <= last).then_some(ecam)
}

/// Finds the devices whose `_HID` is virtio-mmio's. Their `_CRS` is a constant buffer of a fixed memory range and an
/// extended interrupt (sections 6.4.3.4 and 6.4.3.6), so it can be read without an AML interpreter.
fn virtio_transports(mut aml: &[u8]) -> Vec<Device> {
    fn after<'a>(bytes: &'a [u8], pattern: &[u8]) -> Option<&'a [u8]> {
        bytes.windows(pattern.len()).position(|window| window == pattern).map(|at| &bytes[at + pattern.len()..])
    }
    let next = || {
        let range = after(after(aml, b"LNRO0005")?, &[0x86, 9, 0])?;
        aml = after(range, &[0x89, 6, 0])?;
        let [start, len]: [u32; 2] = field(range, 1)?;
        Some(Device { registers: extent(start.into(), len.into()), interrupt: field(aml, 2)? })
    };
    core::iter::from_fn(next).collect()
}
