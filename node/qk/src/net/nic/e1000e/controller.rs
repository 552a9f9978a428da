//! The controller's registers: resetting it, setting it up, and its interrupt. Names are those of Intel's data sheet.

use crate::net::nic::{Fault, State};
use crate::pci::{Function, Registers, wait};
use qk_abi::pct::Phys;

const REGISTERS_LEN: u32 = 128 << 10;
/// With its header and checksum, such a frame is the 9,018 bytes that the controller allows.
const MAX_MTU: u16 = 9000;
const MILLISECOND: u64 = 1_000_000;

const CTRL: usize = 0x0000;
const CTRL_MASTER_DISABLE: u32 = 1 << 2;
const CTRL_SET_LINK_UP: u32 = 1 << 6;
const CTRL_FORCE_SPEED_AND_DUPLEX: u32 = 3 << 11;
const CTRL_RESET: u32 = 1 << 26;
/// Flow control both ways, which the link does for itself; a bit that must be clear; and VLAN stripping.
const CTRL_UNWANTED: u32 = 0xf << 27;

const STATUS: usize = 0x0008;
const STATUS_LINK_UP: u32 = 1 << 1;
const STATUS_MASTER_BUSY: u32 = 1 << 19;

const EEC: usize = 0x0010;
const EEC_AUTO_READ_DONE: u32 = 1 << 9;

const CTRL_EXT: usize = 0x0018;
const CTRL_EXT_NO_RELAXED_ORDER: u32 = 1 << 17;
/// Masks a cause in IAM when its MSI-X message is sent.
const CTRL_EXT_EIAME: u32 = 1 << 24;
const CTRL_EXT_IAME: u32 = 1 << 27;
const CTRL_EXT_DRIVER_LOADED: u32 = 1 << 28;
const CTRL_EXT_PBA_SUPPORT: u32 = 1 << 31;

const ICR: usize = 0x00c0;
const IMS: usize = 0x00d0;
const IMC: usize = 0x00d8;
const EIAC: usize = 0x00dc;
const IAM: usize = 0x00e0;
const IVAR: usize = 0x00e4;
/// The cause that an arrival raises with MSI, and with MSI-X.
const CAUSE_RXT0: u32 = 1 << 7;
const CAUSE_RXQ0: u32 = 1 << 20;
const IVAR_RXQ0_TO_FIRST_VECTOR: u32 = 1 << 3;

const RCTL: usize = 0x0100;
const RCTL_ENABLE: u32 = 1 << 1;
const RCTL_LONG_FRAMES: u32 = 1 << 5;
const RCTL_BROADCASTS: u32 = 1 << 15;
const RCTL_STRIP_CRC: u32 = 1 << 26;
/// FLXBUF: the length of a buffer in KiB, where zero means the usual 2.
const RCTL_BUFFER_SHIFT: u32 = 27;
/// The length of a receive buffer is a multiple of this, and is at least [`USUAL_BUFFER`].
pub const BUFFER_UNIT: usize = 1024;
pub const USUAL_BUFFER: usize = 2048;
/// The longest frame without [`RCTL_LONG_FRAMES`].
const USUAL_FRAME: usize = 1514;

const TCTL: usize = 0x0400;
/// Enabled and padding short frames, with the usual collision threshold and distance.
const TCTL_RUNNING: u32 = 1 << 1 | 1 << 3 | 0x0f << 4 | 0x3f << 12;
const TCTL_COLLISIONS: u32 = 0x3f_fff0;
const TXDCTL: usize = 0x3828;
/// Each descriptor is written back as soon as it is done. Bit 22 must be set.
const TXDCTL_PROMPT: u32 = 1 << 24 | 1 << 22 | 1 << 16;

/// Interrupt delays (RDTR, RADV) and checksum offload (RXCSUM), and several queues (MRQC), which we do without.
const UNUSED: [usize; 4] = [0x2820, 0x282c, 0x5000, 0x5818];
const RFCTL: usize = 0x5008;
const RFCTL_NO_ACK_INTERRUPT: u32 = 1 << 12;
const RFCTL_EXTENDED_DESCRIPTORS: u32 = 1 << 15;
/// The multicast filter, which a reset leaves undefined.
const MTA: core::ops::Range<usize> = 0x5200..0x5400;
const RAL: usize = 0x5400;
const RAH: usize = 0x5404;
const RAH_VALID: u32 = 1 << 31;

/// Bits without a name that Intel's own drivers clear and set on this controller: in CTRL_EXT, TARC0, GCR and GCR2.
const ERRATA: [(usize, u32, u32); 4] =
    [(CTRL_EXT, 1 << 23, 1 << 22), (0x3840, 0xf << 27, 1 << 26), (0x5b00, 0, 1 << 27 | 1 << 22), (0x5b64, 0, 1)];

/// Where a ring's registers start.
#[derive(Clone, Copy)]
pub enum Queue {
    Receive = 0x2800,
    Transmit = 0x3800,
}

const RING_LEN: usize = 0x08;
const RING_HEAD: usize = 0x10;
const RING_TAIL: usize = 0x18;

/// A controller, running or not.
#[derive(Clone)]
pub struct Controller {
    function: Function,
    registers: Registers,
    /// What an arrival raises.
    cause: u32,
}

impl Controller {
    /// `function`, which is awake.
    pub fn of(function: &Function, has_msi_x: bool) -> Result<Controller, Fault> {
        let registers = function.map(0, 0, REGISTERS_LEN).ok_or("the firmware gave its registers no address")?;
        Ok(Controller { function: function.clone(), registers, cause: if has_msi_x { CAUSE_RXQ0 } else { CAUSE_RXT0 } })
    }

    fn read(&self, register: usize) -> u32 {
        self.registers.read(register)
    }

    fn write(&self, register: usize, value: u32) {
        self.registers.write(register, value);
    }

    fn change(&self, register: usize, clear: u32, set: u32) {
        self.write(register, self.read(register) & !clear | set);
    }

    /// Stops it, whoever had started it. It touches no memory afterwards.
    pub fn stop(&self) {
        self.write(IMC, u32::MAX);
        self.write(RCTL, 0);
        self.change(TCTL, TCTL_RUNNING, 0);
        self.change(CTRL, 0, CTRL_MASTER_DISABLE);
        wait(100 * MILLISECOND, || self.read(STATUS) & STATUS_MASTER_BUSY == 0);
        self.function.let_reach_memory(false);
    }

    /// Resets all but the PHY, which negotiates by itself and so keeps a link that it has.
    pub fn reset(&self) -> Result<(), Fault> {
        self.stop();
        // As Intel's own drivers do, it lets what is under way in the controller finish.
        wait(10 * MILLISECOND, || false);
        self.change(CTRL, 0, CTRL_RESET);
        // It must not be touched at first, and then it loads its address and its settings from its flash.
        wait(MILLISECOND, || false);
        let is_done = || self.read(CTRL) & CTRL_RESET == 0 && self.read(EEC) & EEC_AUTO_READ_DONE != 0;
        wait(1000 * MILLISECOND, is_done).then_some(()).ok_or("it does not finish its reset")?;
        wait(25 * MILLISECOND, || false);
        self.write(IMC, u32::MAX);
        self.write(ICR, u32::MAX);

        ERRATA.into_iter().for_each(|(register, clear, set)| self.change(register, clear, set));
        self.change(CTRL, CTRL_MASTER_DISABLE | CTRL_FORCE_SPEED_AND_DUPLEX | CTRL_UNWANTED, CTRL_SET_LINK_UP);
        self.change(CTRL_EXT, CTRL_EXT_IAME, CTRL_EXT_NO_RELAXED_ORDER | CTRL_EXT_DRIVER_LOADED);
        self.change(RFCTL, RFCTL_EXTENDED_DESCRIPTORS, RFCTL_NO_ACK_INTERRUPT);
        MTA.step_by(size_of::<u32>()).chain(UNUSED).for_each(|register| self.write(register, 0));
        if self.cause == CAUSE_RXQ0 {
            self.write(IVAR, IVAR_RXQ0_TO_FIRST_VECTOR);
            self.write(EIAC, CAUSE_RXQ0);
            self.write(IAM, CAUSE_RXQ0);
            self.change(CTRL_EXT, 0, CTRL_EXT_EIAME | CTRL_EXT_PBA_SUPPORT);
        }
        Ok(())
    }

    /// Gives it an empty ring of `len` bytes.
    pub fn add_ring(&self, queue: Queue, start: Phys, len: usize) {
        self.registers.write_pair(queue as usize, start.0);
        self.write(queue as usize + RING_LEN, len as u32);
        self.write(queue as usize + RING_HEAD, 0);
        self.set_tail(queue, 0);
    }

    /// Starts both rings. Receive buffers are `buffer_len` bytes long.
    pub fn run(&self, max_frame: usize, buffer_len: usize) {
        self.function.let_reach_memory(true);
        self.write(TXDCTL, TXDCTL_PROMPT);
        self.change(TCTL, TCTL_COLLISIONS, TCTL_RUNNING);
        let long = RCTL_LONG_FRAMES | ((buffer_len / BUFFER_UNIT) as u32) << RCTL_BUFFER_SHIFT;
        self.write(
            RCTL,
            RCTL_ENABLE | RCTL_BROADCASTS | RCTL_STRIP_CRC | if max_frame > USUAL_FRAME { long } else { 0 },
        );
    }

    /// Lends it the descriptors before `index`.
    pub fn set_tail(&self, queue: Queue, index: u16) {
        self.write(queue as usize + RING_TAIL, index.into());
    }

    /// Says whether arrivals interrupt. Once they do, so does one that came while they did not.
    pub fn want_interrupts(&self, wanted: bool) {
        self.write(if wanted { IMS } else { IMC }, self.cause);
    }

    /// Clears the cause of an interrupt, which MSI-X does by itself.
    pub fn acknowledge(&self) {
        if self.cause == CAUSE_RXT0 {
            self.read(ICR);
        }
    }

    pub fn state(&self) -> State {
        let (low, high) = (self.read(RAL), self.read(RAH));
        let [mac @ .., _, _] = (u64::from(high) << u32::BITS | u64::from(low)).to_le_bytes();
        State {
            mac: (high & RAH_VALID != 0).then_some(mac),
            max_mtu: MAX_MTU,
            knows_mtu: false,
            has_link: self.read(STATUS) & STATUS_LINK_UP != 0,
        }
    }
}
