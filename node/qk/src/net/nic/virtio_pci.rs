//! Virtio's PCI transport (Virtio 1.2, section 4.1), with MSI-X.

use super::Fault;
use super::ring::{Direction, Ring};
use super::virtio::{self, Transport};
use crate::pci::{Function, Registers};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A network device that also has the legacy interface, and one that has not.
pub const IDS: [(u16, u16); 2] = [(0x1af4, 0x1000), (0x1af4, 0x1041)];

// The capabilities that say where the registers are (section 4.1.4), and the words in them.
const VENDOR_CAPABILITY: u8 = 0x09;
const COMMON: u8 = 1;
const NOTIFICATIONS: u8 = 2;
const DEVICE: u8 = 4;
const BAR: u8 = 4;
const OFFSET: u8 = 8;
const LENGTH: u8 = 12;
const NOTIFY_MULTIPLIER: u8 = 16;
/// No more than this of a structure is mapped, whatever length the device claims.
const MAX_LENGTH: u32 = 4 << 20;

// The common registers (section 4.1.4.3).
const DEVICE_FEATURES: [usize; 2] = [0x00, 0x04];
const DRIVER_FEATURES: [usize; 2] = [0x08, 0x0c];
const STATUS: usize = 0x14;
const QUEUE_SELECT: usize = 0x16;
const QUEUE_SIZE: usize = 0x18;
const QUEUE_VECTOR: usize = 0x1a;
const QUEUE_ENABLE: usize = 0x1c;
const QUEUE_NOTIFY_OFFSET: usize = 0x1e;
const QUEUE_AREAS: [usize; 3] = [0x20, 0x28, 0x30];

const FIRST_VECTOR: u16 = 0;
const NO_VECTOR: u16 = u16::MAX;

/// A function's registers.
pub struct Pci {
    function: Function,
    common: Registers,
    configuration: Registers,
    notifications: Registers,
    multiplier: usize,
    /// Each queue's place in `notifications`.
    doorbells: [AtomicUsize; 2],
}

impl Pci {
    /// `function`, which is awake.
    pub fn of(function: &Function) -> Result<Pci, Fault> {
        let find = |kind: u8| {
            let all = function.capabilities(VENDOR_CAPABILITY);
            let mut found = all.filter(|&at| function.read(at, 0).to_le_bytes()[3] == kind).filter_map(|at| {
                let len = function.read(at, LENGTH).min(MAX_LENGTH);
                Some((at, function.map(function.read(at, BAR) as u8, function.read(at, OFFSET), len)?))
            });
            found.next().ok_or("it has no Virtio 1 registers, or the firmware gave them no address")
        };
        let (at, notifications) = find(NOTIFICATIONS)?;
        Ok(Pci {
            function: function.clone(),
            common: find(COMMON)?.1,
            configuration: find(DEVICE)?.1,
            notifications,
            multiplier: function.read(at, NOTIFY_MULTIPLIER) as usize,
            doorbells: Default::default(),
        })
    }
}

impl Transport for Pci {
    fn status(&self) -> u8 {
        self.common.read(STATUS)
    }

    fn set_status(&self, status: u8) {
        self.common.write(STATUS, status);
    }

    fn choose_features(&self, wanted: u64) -> u64 {
        virtio::choose_features(self.common, DEVICE_FEATURES, DRIVER_FEATURES, wanted)
    }

    fn queue_limit(&self, direction: Direction) -> u16 {
        self.common.write(QUEUE_SELECT, direction as u16);
        self.common.read(QUEUE_SIZE)
    }

    /// Section 4.1.5.1.3.
    fn add_queue(&self, direction: Direction, ring: &Ring) -> Result<(), Fault> {
        let common = self.common;
        common.write(QUEUE_SELECT, direction as u16);
        common.write(QUEUE_SIZE, ring.size());
        let vector = if direction == Direction::Receive { FIRST_VECTOR } else { NO_VECTOR };
        common.write(QUEUE_VECTOR, vector);
        if common.read::<u16>(QUEUE_VECTOR) != vector {
            return Err("it has no MSI-X vector to spare");
        }
        QUEUE_AREAS.into_iter().zip(ring.areas()).for_each(|(pair, area)| common.write_pair(pair, area.0));
        let doorbell = usize::from(common.read::<u16>(QUEUE_NOTIFY_OFFSET)) * self.multiplier;
        self.doorbells[direction as usize].store(doorbell, Relaxed);
        common.write(QUEUE_ENABLE, 1u16);
        Ok(())
    }

    fn notify(&self, direction: Direction) {
        self.notifications.write(self.doorbells[direction as usize].load(Relaxed), direction as u16);
    }

    fn configuration(&self) -> Registers {
        self.configuration
    }

    fn let_reach_memory(&self, allowed: bool) {
        self.function.let_reach_memory(allowed);
    }
}
