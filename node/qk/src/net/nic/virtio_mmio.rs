//! Virtio's memory-mapped transport (Virtio 1.2, section 4.2).

use super::Fault;
use super::ring::{Direction, Ring};
use super::virtio::{self, Transport};
use crate::boot::Device;
use crate::pci::Registers;

/// The registers that name a device, each with what a network device of version 2 has in it.
const IDENTITY: [(usize, u32); 3] = [(0x08, 1), (0x00, u32::from_le_bytes(*b"virt")), (0x04, 2)];

// The other registers (section 4.2.2).
const DEVICE_FEATURES: [usize; 2] = [0x14, 0x10];
const DRIVER_FEATURES: [usize; 2] = [0x24, 0x20];
const QUEUE_SELECT: usize = 0x30;
const QUEUE_SIZE_MAX: usize = 0x34;
const QUEUE_SIZE: usize = 0x38;
const QUEUE_READY: usize = 0x44;
const QUEUE_NOTIFY: usize = 0x50;
const INTERRUPT_ACKNOWLEDGE: usize = 0x64;
const STATUS: usize = 0x70;
const QUEUE_AREAS: [usize; 3] = [0x80, 0x90, 0xa0];
const CONFIGURATION: (usize, usize) = (0x100, 0x100);

const USED_BUFFER_OR_CONFIGURATION: u32 = 3;

/// A transport that the firmware has listed.
pub struct Mmio {
    registers: Registers,
    configuration: Registers,
}

impl Mmio {
    /// `device`, if it is a network device.
    pub fn of(device: &Device) -> Option<Mmio> {
        // SAFETY: the firmware says that these registers are there, and the driver names only its own rings in them.
        let registers = unsafe { Registers::map(device.registers) };
        let configuration = registers.part(CONFIGURATION.0, CONFIGURATION.1)?;
        let is_network = IDENTITY.into_iter().all(|(register, value)| registers.read::<u32>(register) == value);
        is_network.then_some(Mmio { registers, configuration })
    }

    fn write(&self, register: usize, value: u32) {
        self.registers.write(register, value);
    }
}

impl Transport for Mmio {
    fn status(&self) -> u8 {
        self.registers.read::<u32>(STATUS) as u8
    }

    fn set_status(&self, status: u8) {
        self.write(STATUS, status.into());
    }

    fn choose_features(&self, wanted: u64) -> u64 {
        virtio::choose_features(self.registers, DEVICE_FEATURES, DRIVER_FEATURES, wanted)
    }

    fn queue_limit(&self, direction: Direction) -> u16 {
        self.write(QUEUE_SELECT, direction as u32);
        self.registers.read::<u32>(QUEUE_SIZE_MAX).try_into().unwrap_or(u16::MAX)
    }

    /// Section 4.2.3.2.
    fn add_queue(&self, direction: Direction, ring: &Ring) -> Result<(), Fault> {
        self.write(QUEUE_SELECT, direction as u32);
        self.write(QUEUE_SIZE, ring.size().into());
        QUEUE_AREAS.into_iter().zip(ring.areas()).for_each(|(pair, area)| self.registers.write_pair(pair, area.0));
        self.write(QUEUE_READY, 1);
        Ok(())
    }

    fn notify(&self, direction: Direction) {
        self.write(QUEUE_NOTIFY, direction as u32);
    }

    fn configuration(&self) -> Registers {
        self.configuration
    }

    fn acknowledge(&self) {
        self.write(INTERRUPT_ACKNOWLEDGE, USED_BUFFER_OR_CONFIGURATION);
    }
}
