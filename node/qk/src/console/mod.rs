//! The console: a serial port, the screen if the loader left one, and a record of the last lines.

mod screen;
mod serial;

use core::fmt::{self, Display, Write};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use qk_abi::boot::Serial;
use screen::Screen;
use serial::Uart;
use spin::Mutex;

/// How many of the last bytes are kept.
const RECORD: usize = 4 << 10;

static CONSOLE: Mutex<Console> =
    Mutex::new(Console { uart: Some(Uart::FIRST), screen: None, record: [0; RECORD], written: 0 });

static WATCHED: AtomicBool = AtomicBool::new(false);

struct Console {
    uart: Option<Uart>,
    screen: Option<Screen>,
    record: [u8; RECORD],
    written: u64,
}

impl Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            self.record[self.written as usize % RECORD] = byte;
            self.written += 1;
            if let Some(screen) = &mut self.screen {
                screen.put(byte);
            }
            if let Some(uart) = &mut self.uart {
                if byte == b'\n' && is_watched() {
                    uart.put(b'\r');
                }
                uart.put(byte);
            }
        }
        Ok(())
    }
}

/// Says whether a person reads the console, at a screen or a terminal, and not the program that started the node.
pub fn set_watched(watched: bool) {
    WATCHED.store(watched, Relaxed);
}

/// See [`set_watched`].
pub fn is_watched() -> bool {
    WATCHED.load(Relaxed)
}

/// Writes on `screen` too.
pub fn add_screen(screen: Option<board::loader::Screen>) {
    let screen = screen.and_then(Screen::new);
    CONSOLE.lock().screen = screen;
}

/// Sets up the port `serial`, and writes there if it exists.
pub fn use_serial(serial: Serial) {
    CONSOLE.lock().uart = Uart::start(serial);
}

/// Writes one line, formatted.
macro_rules! say {
    ($($words:tt)*) => { $crate::console::log(format_args!($($words)*)) };
}
pub(crate) use say;

/// Writes one line.
pub fn log(line: impl Display) {
    _ = writeln!(CONSOLE.lock(), "{line}");
}

/// Takes the console from whoever was writing.
///
/// # Safety
/// They must never go on.
pub unsafe fn seize() {
    // SAFETY: the caller vouches that the lock's holder is gone.
    unsafe { CONSOLE.force_unlock() }
}

/// Copies to `out` what has been written from `position` on, as far as that is still known. Advances `position`, and
/// returns the length.
pub fn since(position: &mut u64, out: &mut [u8]) -> usize {
    let console = CONSOLE.lock();
    let start = console.written.saturating_sub(RECORD as u64).max(*position);
    let len = out.len().min(console.written.saturating_sub(start) as usize);
    out[..len].iter_mut().zip(start as usize..).for_each(|(byte, at)| *byte = console.record[at % RECORD]);
    *position = start + len as u64;
    len
}
