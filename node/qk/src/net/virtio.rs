//! A virtio network device on the memory-mapped transport (Virtio 1.2, sections 4.2 and 5.1).
//!
//! Touching a register leaves the guest, which costs more than all else that a small frame needs. So the driver does
//! it only when the device asks to be notified, and once for each interrupt.

use super::nic::Nic;
use super::ring::{self, Buffer, Direction, Ring};
use crate::boot::Device;
use crate::memory::{self, phys};
use alloc::vec::Vec;
use link::{Full, frame};
use qk_abi::pct::Phys;
use spin::Mutex;

/// `virtio_net_hdr`, which comes before each frame. Without offloads it is all zeros.
const HEADER: usize = 12;
/// The length of a buffer, in whole cache lines.
pub const BUFFER_LEN: usize = (HEADER + frame::MAX_FRAME).next_multiple_of(64);
/// When these are full, frames wait in the host.
const RECEIVE_BUFFERS: u16 = 30;
const TRANSMIT_BUFFERS: u16 = 32;
const RING_LEN: usize = size_of::<ring::Shared>();

/// The memory that the driver needs.
const MEMORY: u64 = (2 * RING_LEN + (RECEIVE_BUFFERS + TRANSMIT_BUFFERS) as usize * BUFFER_LEN) as u64;
const _: () = assert!(MEMORY <= 2 << 20);

const MAGIC: u32 = u32::from_le_bytes(*b"virt");
const MODERN: u32 = 2;
const NETWORK: u32 = 1;
/// `VIRTIO_F_VERSION_1` is the first bit of the second word of features. We ask for no other.
const VERSION_1: (u32, u32) = (1, 1);
const USED_BUFFER_OR_CONFIGURATION: u32 = 3;

// The device's status (section 2.1).
const ACKNOWLEDGE: u32 = 1;
const DRIVER: u32 = 2;
const DRIVER_OK: u32 = 4;
const FEATURES_OK: u32 = 8;

/// The offsets of the registers (section 4.2.2).
#[derive(Clone, Copy)]
enum Register {
    Magic = 0x00,
    Version = 0x04,
    DeviceId = 0x08,
    DriverFeatures = 0x20,
    DriverFeaturesSelect = 0x24,
    QueueSelect = 0x30,
    QueueSizeMax = 0x34,
    QueueSize = 0x38,
    QueueReady = 0x44,
    QueueNotify = 0x50,
    InterruptAcknowledge = 0x64,
    Status = 0x70,
    DescriptorsLow = 0x80,
    DescriptorsHigh = 0x84,
    DriverAreaLow = 0x90,
    DriverAreaHigh = 0x94,
    DeviceAreaLow = 0xa0,
    DeviceAreaHigh = 0xa4,
}

/// The registers of a transport that the firmware has listed.
struct Registers(Phys);

impl Registers {
    fn pointer(&self, register: Register) -> *mut u32 {
        phys::pointer(Phys(self.0.0 + register as u64)).cast()
    }

    fn read(&self, register: Register) -> u32 {
        // SAFETY: the firmware says that these registers are there, and the direct map shows them.
        unsafe { self.pointer(register).read_volatile() }
    }

    fn write(&self, register: Register, value: u32) {
        // SAFETY: as for `read`. The only memory that this file tells the device of is that of its rings.
        unsafe { self.pointer(register).write_volatile(value) }
    }

    /// Section 4.2.3.2.
    fn add_queue(&self, direction: Direction, ring: &Ring) {
        use Register::*;
        self.write(QueueSelect, direction as u32);
        assert!(self.read(QueueSizeMax) >= ring::SIZE.into(), "the network device's queues are too short");
        self.write(QueueSize, ring::SIZE.into());
        let pairs =
            [(DescriptorsLow, DescriptorsHigh), (DriverAreaLow, DriverAreaHigh), (DeviceAreaLow, DeviceAreaHigh)];
        for ((low, high), Phys(address)) in pairs.into_iter().zip(ring.areas()) {
            self.write(low, address as u32);
            self.write(high, (address >> u32::BITS) as u32);
        }
        self.write(QueueReady, 1);
    }
}

struct Transmitter {
    ring: Ring,
    /// The last one is used first, since its memory is the most likely to be cached.
    idle: Vec<Buffer>,
}

/// A running device.
pub struct VirtioNet {
    registers: Registers,
    receiver: Mutex<Ring>,
    transmitter: Mutex<Transmitter>,
}

impl VirtioNet {
    /// Whether `device` is one that this driver can start.
    pub fn drives(device: &Device) -> bool {
        let registers = Registers(device.registers.start);
        let expected = [(Register::DeviceId, NETWORK), (Register::Magic, MAGIC), (Register::Version, MODERN)];
        expected.into_iter().all(|(register, value)| registers.read(register) == value)
    }

    /// Starts `device` (section 3.1.1).
    pub fn start(device: &Device) -> VirtioNet {
        let registers = Registers(device.registers.start);
        registers.write(Register::Status, 0);
        registers.write(Register::Status, ACKNOWLEDGE);
        registers.write(Register::Status, ACKNOWLEDGE | DRIVER);
        registers.write(Register::DriverFeaturesSelect, VERSION_1.0);
        registers.write(Register::DriverFeatures, VERSION_1.1);
        registers.write(Register::Status, ACKNOWLEDGE | DRIVER | FEATURES_OK);
        assert!(registers.read(Register::Status) & FEATURES_OK != 0, "the network device does not speak Virtio 1");

        let memory = memory::permanent(MEMORY);
        let at = |offset: usize| Phys(memory.start.0 + offset as u64);
        let later_buffers = 2 * RING_LEN + usize::from(RECEIVE_BUFFERS) * BUFFER_LEN;
        // SAFETY: the two rings and their buffers lie one after another in `memory`, which is ours, zeroed and aligned.
        let ((mut receiver, empty), (ring, idle)) = unsafe {
            (
                Ring::new(Direction::Receive, at(0), at(2 * RING_LEN), RECEIVE_BUFFERS),
                Ring::new(Direction::Transmit, at(RING_LEN), at(later_buffers), TRANSMIT_BUFFERS),
            )
        };
        ring.want_interrupts(false);
        empty.for_each(|buffer| _ = receiver.offer(buffer, BUFFER_LEN));
        registers.add_queue(Direction::Receive, &receiver);
        registers.add_queue(Direction::Transmit, &ring);
        registers.write(Register::Status, ACKNOWLEDGE | DRIVER | FEATURES_OK | DRIVER_OK);
        registers.write(Register::QueueNotify, Direction::Receive as u32);
        let transmitter = Mutex::new(Transmitter { ring, idle: idle.collect() });
        VirtioNet { registers, receiver: Mutex::new(receiver), transmitter }
    }

    fn notify_if(&self, wanted: bool, direction: Direction) {
        if wanted {
            self.registers.write(Register::QueueNotify, direction as u32);
        }
    }
}

impl Nic for VirtioNet {
    fn max_frame(&self) -> usize {
        frame::MAX_FRAME
    }

    fn transmit(&self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        let mut buffer = {
            let Transmitter { ring, idle } = &mut *self.transmitter.lock();
            while let Some((buffer, _)) = ring.take() {
                idle.push(buffer);
            }
            idle.pop().ok_or(Full)?
        };
        let (header, frame) = buffer.bytes()[..HEADER + len].split_at_mut(HEADER);
        header.fill(0);
        fill(frame);
        let wanted = self.transmitter.lock().ring.offer(buffer, HEADER + len);
        self.notify_if(wanted, Direction::Transmit);
        Ok(())
    }

    fn receive(&self, budget: usize, mut take: impl FnMut(&[u8])) -> bool {
        for _ in 0..budget {
            let mut ring = self.receiver.lock();
            let idle = !ring.has_used();
            ring.want_interrupts(idle);
            // A frame that came just before interrupts were wanted again has raised none, so this looks once more.
            let Some((mut buffer, len)) = ring.take() else {
                if idle {
                    return true;
                }
                continue;
            };
            drop(ring);
            take(buffer.bytes().get(HEADER..len).unwrap_or_default());
            let wanted = self.receiver.lock().offer(buffer, BUFFER_LEN);
            self.notify_if(wanted, Direction::Receive);
        }
        false
    }

    fn peek(&self) -> bool {
        let ring = self.receiver.lock();
        ring.want_interrupts(false);
        ring.has_used()
    }

    fn acknowledge(&self) {
        self.registers.write(Register::InterruptAcknowledge, USED_BUFFER_OR_CONFIGURATION);
    }
}
