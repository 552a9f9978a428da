//! A panic, which is all that QK ever says on the serial console.

use core::fmt::{self, Write};
use spin::Mutex;
use x86_64::instructions::port::Port;

const DATA: u16 = 0x3f8;
const LINE_STATUS: u16 = DATA + 5;
const TRANSMITTER_EMPTY: u8 = 1 << 5;

struct Uart;

impl Write for Uart {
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

/// Says why on one line, and resets the node. It takes no lock that other code takes, so it always gets through.
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let _first = FIRST.lock();
    let _ = write!(Uart, "\n{}{}", qk_abi::boot::PANIC_PREFIX, info.message());
    let _ = info.location().map_or(Ok(()), |place| write!(Uart, " ({}:{})", place.file(), place.line()));
    let _ = writeln!(Uart);
    let none = x86_64::structures::DescriptorTablePointer { limit: 0, base: x86_64::VirtAddr::zero() };
    // SAFETY: an exception without an interrupt table is a triple fault, so nothing runs after this.
    unsafe {
        x86_64::instructions::tables::lidt(&none);
        core::arch::asm!("ud2", options(noreturn));
    }
}
