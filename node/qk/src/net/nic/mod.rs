//! What the kernel needs of a network interface, and the drivers that give it.
//!
//! An [`Adapter`] is a device that has been found. Starting it gives a [`Card`], and dropping that stops it again.

mod buffers;
mod e1000e;
mod ring;
mod virtio;
mod virtio_mmio;
mod virtio_pci;

pub use buffers::Plan;

use crate::boot::Device;
use crate::cpu::{ioapic, trap};
use crate::pci::{self, Function};
use alloc::sync::Arc;
use e1000e::{Controller, E1000e};
use link::Full;
use virtio::{Transport, VirtioNet};
use wire::Core;

/// Why a device cannot be used.
pub type Fault = &'static str;

/// An Ethernet interface.
pub trait Nic: Sync {
    /// Has `fill` write a frame of `len` bytes, which is within the [`Plan`], and sends it. Any core may call this at
    /// any time, and `fill` runs under no lock. Sending raises no interrupt.
    fn transmit(&self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full>;

    /// Gives `take`, which may transmit, the frames that have come, at most `budget` of them. Returns whether that was
    /// all. Only then, and only if it `interrupts`, does the next frame raise an interrupt.
    fn receive(&self, budget: usize, interrupts: bool, take: impl FnMut(&[u8])) -> bool;

    /// Whether a frame has come. Until the next [`receive`](Self::receive), none raises an interrupt.
    fn peek(&self) -> bool;

    /// Takes its interrupt. A [`receive`](Self::receive) must follow.
    fn acknowledge(&self);

    /// What it says of itself just now.
    fn state(&self) -> State;
}

/// What a running device says of itself.
pub struct State {
    /// Its Ethernet address, if it has one.
    pub mac: Option<[u8; 6]>,
    /// The most bytes that it carries after the Ethernet header.
    pub max_mtu: u16,
    /// Whether that is also what its network carries.
    pub knows_mtu: bool,
    /// Whether there is something at the other end of its cable.
    pub has_link: bool,
}

/// A device's interrupt.
#[derive(Clone, Copy)]
pub enum Line {
    /// A global system interrupt.
    Pin(u32),
    /// A message over PCI.
    Message(pci::Interrupt),
}

impl Line {
    /// Sends it to `core`.
    pub fn steer(&self, core: Core) {
        match self {
            Line::Pin(interrupt) => ioapic::route(*interrupt, trap::NIC, core),
            Line::Message(interrupt) => interrupt.steer(trap::NIC, core),
        }
    }
}

/// A device that has a driver.
pub struct Adapter {
    /// The driver's name.
    pub driver: &'static str,
    /// Its interrupt.
    pub line: Line,
    model: Model,
}

enum Model {
    Virtio(Arc<dyn Transport>),
    E1000e(Controller),
}

impl Adapter {
    /// `device`, if it is a network device.
    pub fn on_mmio(device: &Device) -> Option<Adapter> {
        let model = Model::Virtio(Arc::new(virtio_mmio::Mmio::of(device)?));
        Some(Adapter { driver: virtio::NAME, line: Line::Pin(device.interrupt), model })
    }

    /// `function`, which is an Ethernet controller.
    pub fn on_pci(function: &Function) -> Result<Adapter, Fault> {
        let is_virtio = virtio_pci::IDS.contains(&function.id());
        if !is_virtio && !e1000e::IDS.contains(&function.id()) {
            return Err("QK has no driver for it");
        }
        function.wake();
        let interrupt = pci::Interrupt::of(function).ok_or("it has neither MSI-X nor MSI")?;
        let (driver, model) = match is_virtio {
            true => (virtio::NAME, Model::Virtio(Arc::new(virtio_pci::Pci::of(function)?))),
            false => (e1000e::NAME, Model::E1000e(Controller::of(function, interrupt.is_extended())?)),
        };
        Ok(Adapter { driver, line: Line::Message(interrupt), model })
    }

    /// Resets and starts it. An earlier [`Card`] of it must have been dropped.
    pub fn start(&self, plan: Plan) -> Result<Card, Fault> {
        match &self.model {
            Model::Virtio(transport) => VirtioNet::start(transport.clone(), plan).map(Card::Virtio),
            Model::E1000e(controller) => E1000e::start(controller.clone(), plan).map(Card::E1000e),
        }
    }
}

/// A running device.
pub enum Card {
    Virtio(VirtioNet),
    E1000e(E1000e),
}

macro_rules! to_driver {
    ($card:ident.$($call:tt)*) => {
        match $card {
            Card::Virtio(driver) => driver.$($call)*,
            Card::E1000e(driver) => driver.$($call)*,
        }
    };
}

impl Nic for Card {
    fn transmit(&self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        to_driver!(self.transmit(len, fill))
    }

    fn receive(&self, budget: usize, interrupts: bool, take: impl FnMut(&[u8])) -> bool {
        to_driver!(self.receive(budget, interrupts, take))
    }

    fn peek(&self) -> bool {
        to_driver!(self.peek())
    }

    fn acknowledge(&self) {
        to_driver!(self.acknowledge())
    }

    fn state(&self) -> State {
        to_driver!(self.state())
    }
}
