//! A virtio network device, on either transport (Virtio 1.2, section 5.1).
//!
//! Touching a register leaves the guest, which costs more than all else that a small frame needs. So the driver does
//! it only when the device asks to be notified, and at most once for each interrupt.

use super::buffers::{Buffer, Plan};
use super::ring::{Direction, Ring};
use super::{Fault, Nic, State};
use crate::pci::{Registers, wait};
use alloc::{sync::Arc, vec::Vec};
use link::Full;
use spin::Mutex;

pub const NAME: &str = "virtio-net";

/// `virtio_net_hdr`, which comes before each frame. Without offloads it is all zeros.
const HEADER: usize = 12;
const CACHE_LINE: usize = 64;
/// How long a reset may take, in nanoseconds.
const RESET_LIMIT: u64 = 1_000_000_000;

// The features that we take if they are offered (sections 5.1.3 and 6).
const HAS_MTU: u64 = 1 << 3;
const HAS_MAC: u64 = 1 << 5;
const HAS_STATUS: u64 = 1 << 16;
const VERSION_1: u64 = 1 << 32;
/// These two ask for nothing more on a PC whose IOMMU is off.
const PLATFORM: u64 = 1 << 33 | 1 << 36;

// The device's status (section 2.1).
const ACKNOWLEDGE: u8 = 1;
const DRIVER: u8 = 2;
const DRIVER_OK: u8 = 4;
const FEATURES_OK: u8 = 8;

// The device's own configuration (section 5.1.4).
const MAC: usize = 0;
const STATUS: usize = 6;
const MTU: usize = 10;
const LINK_UP: u16 = 1;

/// The way to a device's registers (section 4).
pub trait Transport: Send + Sync {
    fn status(&self) -> u8;
    fn set_status(&self, status: u8);
    /// Takes those of `wanted` that the device offers, and returns them.
    fn choose_features(&self, wanted: u64) -> u64;
    /// The most descriptors that a queue may have.
    fn queue_limit(&self, direction: Direction) -> u16;
    fn add_queue(&self, direction: Direction, ring: &Ring) -> Result<(), Fault>;
    fn notify(&self, direction: Direction);
    /// The registers that are particular to a network device.
    fn configuration(&self) -> Registers;
    /// Lowers the interrupt line, if there is one.
    fn acknowledge(&self) {}
    /// Says whether the device may reach memory, if that can be said.
    fn let_reach_memory(&self, _allowed: bool) {}
}

/// Takes the features among `wanted` that a device offers. Both transports show each set as a register that selects a
/// word, and one for that word: `offered` and `taken` are those pairs of offsets.
pub fn choose_features(registers: Registers, offered: [usize; 2], taken: [usize; 2], wanted: u64) -> u64 {
    let word = |index: u32| {
        registers.write(offered[0], index);
        let chosen = registers.read::<u32>(offered[1]) & (wanted >> (index * u32::BITS)) as u32;
        registers.write(taken[0], index);
        registers.write(taken[1], chosen);
        u64::from(chosen) << (index * u32::BITS)
    };
    word(0) | word(1)
}

struct Transmitter {
    ring: Ring,
    /// The last one is used first, since its memory is the most likely to be cached.
    idle: Vec<Buffer>,
}

/// A running device.
pub struct VirtioNet {
    transport: Arc<dyn Transport>,
    features: u64,
    receiver: Mutex<Ring>,
    transmitter: Mutex<Transmitter>,
}

impl VirtioNet {
    /// Section 3.1.1.
    pub fn start(transport: Arc<dyn Transport>, plan: Plan) -> Result<VirtioNet, Fault> {
        reset(&*transport)?;
        transport.let_reach_memory(true);
        transport.set_status(ACKNOWLEDGE);
        transport.set_status(ACKNOWLEDGE | DRIVER);
        let features = transport.choose_features(HAS_MTU | HAS_MAC | HAS_STATUS | VERSION_1 | PLATFORM);
        transport.set_status(ACKNOWLEDGE | DRIVER | FEATURES_OK);
        if features & VERSION_1 == 0 || transport.status() & FEATURES_OK == 0 {
            return Err("it does not speak Virtio 1");
        }

        let len = (HEADER + plan.max_frame).next_multiple_of(CACHE_LINE);
        let new_ring = |direction, count| Ring::new(direction, transport.queue_limit(direction), count, len);
        let (mut receiver, empty) = new_ring(Direction::Receive, plan.receive)?;
        let (ring, idle) = new_ring(Direction::Transmit, plan.transmit)?;
        ring.want_interrupts(false);
        empty.into_iter().for_each(|buffer| _ = receiver.offer(buffer, len));
        let (receiver, transmitter) = (Mutex::new(receiver), Mutex::new(Transmitter { ring, idle }));
        // From here on a failure resets the device before its rings are freed.
        let nic = VirtioNet { transport, features, receiver, transmitter };
        nic.transport.add_queue(Direction::Receive, &nic.receiver.lock())?;
        nic.transport.add_queue(Direction::Transmit, &nic.transmitter.lock().ring)?;
        nic.transport.set_status(ACKNOWLEDGE | DRIVER | FEATURES_OK | DRIVER_OK);
        nic.transport.notify(Direction::Receive);
        Ok(nic)
    }

    fn notify_if(&self, wanted: bool, direction: Direction) {
        if wanted {
            self.transport.notify(direction);
        }
    }
}

fn reset(transport: &dyn Transport) -> Result<(), Fault> {
    transport.set_status(0);
    wait(RESET_LIMIT, || transport.status() == 0).then_some(()).ok_or("it does not finish its reset")
}

impl Drop for VirtioNet {
    fn drop(&mut self) {
        _ = reset(&*self.transport);
        self.transport.let_reach_memory(false);
    }
}

impl Nic for VirtioNet {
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

    fn receive(&self, budget: usize, interrupts: bool, mut take: impl FnMut(&[u8])) -> bool {
        for _ in 0..budget {
            let mut ring = self.receiver.lock();
            let idle = !ring.has_used();
            ring.want_interrupts(idle && interrupts);
            // A frame that came just before interrupts were wanted again has raised none, so this looks once more.
            let Some((mut buffer, len)) = ring.take() else {
                if idle {
                    return true;
                }
                continue;
            };
            drop(ring);
            take(buffer.bytes().get(HEADER..len).unwrap_or_default());
            let wanted = self.receiver.lock().offer(buffer, usize::MAX);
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
        self.transport.acknowledge();
    }

    fn state(&self) -> State {
        let (registers, has) = (self.transport.configuration(), |feature| self.features & feature != 0);
        State {
            mac: has(HAS_MAC).then(|| core::array::from_fn(|index| registers.read(MAC + index))),
            max_mtu: if has(HAS_MTU) { registers.read(MTU) } else { u16::MAX },
            knows_mtu: has(HAS_MTU),
            has_link: !has(HAS_STATUS) || registers.read::<u16>(STATUS) & LINK_UP != 0,
        }
    }
}
