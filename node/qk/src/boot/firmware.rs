//! Finding the cores, the interrupt controllers and the devices in ACPI's tables.

use crate::cpu::{apic, ioapic::IoApic};
use crate::memory::phys;
use acpi::madt::{Madt, MadtEntry};
use acpi::{AcpiHandler, AcpiTables, PhysicalMapping};
use alloc::{vec, vec::Vec};
use core::ptr::NonNull;
use qk_abi::pct::{Extent, Phys};

const ENABLED: u32 = 1;

/// What the tables say.
pub struct Tables {
    /// Each core's APIC id, the booting core's first.
    pub apic_ids: Vec<u8>,
    /// The interrupt controllers.
    pub io_apics: Vec<IoApic>,
    /// The devices.
    pub hardware: Hardware,
}

/// Where devices are to be found.
pub struct Hardware {
    /// The virtio-mmio transports.
    pub virtio: Vec<Device>,
    /// PCI's configuration spaces. Without any, only the I/O ports reach PCI, if there is PCI at all.
    pub pci: Vec<Ecam>,
}

/// The memory-mapped configuration space of some PCI buses, from the MCFG table.
#[derive(Debug, Clone)]
pub struct Ecam {
    /// Where that of bus 0 is, or would be. Each bus has 1 MiB.
    pub base: Phys,
    /// The segment group.
    pub segment: u16,
    /// The buses.
    pub buses: core::ops::RangeInclusive<u8>,
}

/// A memory-mapped device.
#[derive(Debug, Clone, Copy)]
pub struct Device {
    /// Its registers.
    pub registers: Extent,
    /// Its global system interrupt, which is level-triggered and active high.
    pub interrupt: u32,
}

#[derive(Clone)]
struct DirectMap;

impl AcpiHandler for DirectMap {
    unsafe fn map_physical_region<T>(&self, address: usize, len: usize) -> PhysicalMapping<Self, T> {
        let pointer = NonNull::new(phys::pointer(Phys(address as u64)).cast()).expect("the direct map is not at 0");
        // SAFETY: the direct map shows the tables for good.
        unsafe { PhysicalMapping::new(address, pointer, len, len, Self) }
    }

    fn unmap_physical_region<T>(_: &PhysicalMapping<Self, T>) {}
}

/// Reads the tables under the root pointer `rsdp`.
pub fn read(rsdp: Phys) -> Tables {
    // SAFETY: the loader gave this address, and the crate checks the signatures and sums that it finds there.
    let tables = unsafe { AcpiTables::from_rsdp(DirectMap, rsdp.0 as usize) }.expect("ACPI's tables are damaged");
    let madt = tables.find_table::<Madt>().expect("ACPI lists no cores");
    let (mut apic_ids, mut io_apics) = (vec![apic::id()], vec![]);
    for entry in madt.get().entries() {
        match entry {
            MadtEntry::LocalApic(core) if core.flags & ENABLED != 0 && core.apic_id != apic_ids[0] => {
                apic_ids.push(core.apic_id);
            }
            MadtEntry::IoApic(found) => io_apics.push(IoApic {
                registers: Phys(found.io_apic_address.into()),
                first_interrupt: found.global_system_interrupt_base,
            }),
            _ => {}
        }
    }
    let dsdt = tables.dsdt().expect("ACPI describes no devices");
    // SAFETY: the table lies in memory that the firmware reserved.
    let aml = unsafe { phys::slice(Extent { start: Phys(dsdt.address as u64), len: dsdt.length.into() }) };
    Tables { apic_ids, io_apics, hardware: Hardware { virtio: virtio_transports(aml), pci: vec![] } }
}

/// Finds the devices whose `_HID` is virtio-mmio's. Their `_CRS` is a constant buffer of a fixed memory range and an
/// extended interrupt (ACPI 6.5, sections 6.4.3.4 and 6.4.3.6), so it can be read without an AML interpreter.
fn virtio_transports(mut aml: &[u8]) -> Vec<Device> {
    fn after<'a>(bytes: &'a [u8], pattern: &[u8]) -> Option<&'a [u8]> {
        bytes.windows(pattern.len()).position(|window| window == pattern).map(|at| &bytes[at + pattern.len()..])
    }
    fn word(bytes: &[u8], at: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
    }
    let next = || {
        let range = after(after(aml, b"LNRO0005")?, &[0x86, 9, 0])?;
        aml = after(range, &[0x89, 6, 0])?;
        let registers = Extent { start: Phys(word(range, 1)?.into()), len: word(range, 5)?.into() };
        Some(Device { registers, interrupt: word(aml, 2)? })
    };
    core::iter::from_fn(next).collect()
}
