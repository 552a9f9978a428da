//! A panic, which QK reports on the console.

use crate::console::{self, say};
use crate::cpu;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use qk_abi::boot::PANIC_PREFIX;

/// Stops the other cores, and says why on one line. That waits for no lock, so it always gets through. A real node then
/// halts, so that the line stays on its screen, and a local one resets, which ends its QEMU.
#[cfg_attr(feature = "image", panic_handler)]
#[cfg_attr(not(feature = "image"), expect(dead_code, reason = "on the host, std has the handler"))]
fn panic(info: &core::panic::PanicInfo) -> ! {
    static BEGUN: AtomicBool = AtomicBool::new(false);
    if BEGUN.swap(true, SeqCst) {
        cpu::stop();
    }
    cpu::stop_others();
    // SAFETY: the other cores have been stopped, and this one does not return.
    unsafe { console::seize() };
    match info.location() {
        Some(place) => say!("\n{PANIC_PREFIX}{} ({}:{})", info.message(), place.file(), place.line()),
        None => say!("\n{PANIC_PREFIX}{}", info.message()),
    }
    crate::net::show_console();
    if console::is_watched() { cpu::stop() } else { cpu::reset() }
}
