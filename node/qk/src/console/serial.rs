//! A 16550 serial port, which may be missing or stuck.

use qk_abi::boot::{Serial, TOP_BAUD};
use x86_64::instructions::port::Port;

// The registers. While `DIVISOR_LATCH` is set, the first two hold the divisor.
const DATA: u16 = 0;
const INTERRUPTS: u16 = 1;
const QUEUES: u16 = 2;
const LINE_CONTROL: u16 = 3;
const MODEM_CONTROL: u16 = 4;
const LINE_STATUS: u16 = 5;

const DIVISOR_LATCH: u8 = 1 << 7;
const EIGHT_BITS: u8 = 0b11;
const QUEUES_ON: u8 = 1;
const READY_AND_REQUESTING: u8 = 0b11;
const TRANSMITTER_EMPTY: u8 = 1 << 5;

/// How often to look for room before a byte is dropped: for about a second.
const PATIENCE: u32 = 1 << 20;

/// A port that is written by polling.
pub struct Uart {
    port: u16,
    /// The last byte was dropped, so the next is not waited for.
    is_stuck: bool,
}

impl Uart {
    /// `ttyS0`, as the firmware has left it.
    pub const FIRST: Self = Self { port: 0x3f8, is_stuck: false };

    /// Sets it to eight bits without parity or interrupts. `None` if nothing answers there.
    pub fn start(serial: Serial) -> Option<Self> {
        let uart = Self { port: serial.port(), is_stuck: false };
        let [low, high] = ((TOP_BAUD / serial.baud) as u16).to_le_bytes();
        let steps = [
            (LINE_CONTROL, DIVISOR_LATCH),
            (DATA, low),
            (INTERRUPTS, high),
            (LINE_CONTROL, EIGHT_BITS),
            (INTERRUPTS, 0),
            (QUEUES, QUEUES_ON),
            (MODEM_CONTROL, READY_AND_REQUESTING),
        ];
        steps.into_iter().for_each(|(register, value)| uart.write(register, value));
        (uart.read(LINE_CONTROL) == EIGHT_BITS).then_some(uart)
    }

    /// Sends a byte.
    pub fn put(&mut self, byte: u8) {
        let looks = if self.is_stuck { 1 } else { PATIENCE };
        self.is_stuck = !(0..looks).any(|_| self.read(LINE_STATUS) & TRANSMITTER_EMPTY != 0);
        if !self.is_stuck {
            self.write(DATA, byte);
        }
    }

    fn read(&self, register: u16) -> u8 {
        // SAFETY: a PC has a serial port or nothing at these addresses, and that reaches no memory.
        unsafe { Port::new(self.port + register).read() }
    }

    fn write(&self, register: u16, value: u8) {
        // SAFETY: as for `read`.
        unsafe { Port::new(self.port + register).write(value) }
    }
}
