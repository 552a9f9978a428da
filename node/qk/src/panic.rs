//! A panic, which QK reports on the console.

use crate::console::Console;
use core::fmt::Write;
use spin::Mutex;

/// Says why on one line, and resets the node. It takes no lock that other code takes, so it always gets through.
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let _first = FIRST.lock();
    let _ = write!(Console, "\n{}{}", qk_abi::boot::PANIC_PREFIX, info.message());
    let _ = info.location().map_or(Ok(()), |place| write!(Console, " ({}:{})", place.file(), place.line()));
    let _ = writeln!(Console);
    crate::cpu::reset()
}
