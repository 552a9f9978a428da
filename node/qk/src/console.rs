//! The serial console, which shows a panic and the few lines that the PCT logs.

use core::fmt::{self, Write};
use x86_64::instructions::port::Port;

const DATA: u16 = 0x3f8;
const LINE_STATUS: u16 = DATA + 5;
const TRANSMITTER_EMPTY: u8 = 1 << 5;

/// Writes to the console. It takes no lock.
pub struct Console;

impl Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            // SAFETY: these ports belong to the first 16550 UART, which reaches no memory.
            unsafe {
                while Port::<u8>::new(LINE_STATUS).read() & TRANSMITTER_EMPTY == 0 {}
                Port::new(DATA).write(byte);
            }
        }
        Ok(())
    }
}

/// Writes one line, formatted.
macro_rules! say {
    ($($words:tt)*) => { $crate::console::log(format_args!($($words)*)) };
}
pub(crate) use say;

/// Writes one line.
pub fn log(line: impl fmt::Display) {
    _ = writeln!(Console, "{line}");
}
