//! The calling core's local APIC, in xAPIC mode (Intel's manual, volume 3, chapter 11).

use super::trap;
use crate::memory::phys;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use qk_abi::pct::Phys;

const BASE: u64 = 0xfee0_0000;

#[derive(Clone, Copy)]
enum Register {
    Id = 0x20,
    EndOfInterrupt = 0xb0,
    Spurious = 0xf0,
    Command = 0x300,
    Destination = 0x310,
    Timer = 0x320,
    LocalInterrupt0 = 0x350,
    LocalInterrupt1 = 0x360,
    InitialCount = 0x380,
    CurrentCount = 0x390,
    Divider = 0x3e0,
}

const ENABLE: u32 = 1 << 8;
const MASKED: u32 = 1 << 16;
const NMI: u32 = 4 << 8;
const INIT: u32 = 5 << 8;
const START_UP: u32 = 6 << 8;
const PENDING: u32 = 1 << 12;
const ASSERT: u32 = 1 << 14;

/// The timer's largest divider, and its encoding. At 1 GHz, one count lasts nine minutes.
const DIVISOR: u64 = 128;
const DIVIDE_BY_128: u32 = 0b1010;

/// The length of a timer tick, in picoseconds.
static TICK: AtomicU64 = AtomicU64::new(0);

impl Register {
    fn pointer(self) -> *mut u32 {
        phys::pointer(Phys(BASE + self as u64)).cast()
    }

    fn read(self) -> u32 {
        // SAFETY: the direct map covers the APIC, and reading it changes nothing.
        unsafe { self.pointer().read_volatile() }
    }

    fn write(self, value: u32) {
        // SAFETY: the direct map covers the APIC, and every vector that it can raise has a handler.
        unsafe { self.pointer().write_volatile(value) }
    }
}

/// Records the timer's rate.
pub fn init(timer_hz: u64) {
    TICK.store(DIVISOR * 1_000_000_000_000 / timer_hz, Relaxed);
}

/// Turns it on, with the timer in one-shot mode and stopped.
pub fn enable() {
    Register::Spurious.write(ENABLE | u32::from(trap::SPURIOUS));
    Register::LocalInterrupt0.write(MASKED);
    Register::LocalInterrupt1.write(NMI);
    Register::Divider.write(DIVIDE_BY_128);
    Register::Timer.write(trap::TIMER.into());
}

/// Its id.
pub fn id() -> u8 {
    (Register::Id.read() >> 24) as u8
}

/// Ends the interrupt that is being served.
pub fn end_of_interrupt() {
    Register::EndOfInterrupt.write(0);
}

/// Interrupts once, after `nanoseconds` or as long as the timer can count; or stops the timer.
pub fn set_timer(nanoseconds: Option<u64>) {
    let ticks = |nanoseconds: u64| (nanoseconds.saturating_mul(1000) / TICK.load(Relaxed)).saturating_add(1);
    Register::InitialCount.write(nanoseconds.map_or(0, ticks).try_into().unwrap_or(u32::MAX));
}

/// Uses the timer as a stopwatch, until the next [`set_timer`].
pub fn start_stopwatch() {
    Register::InitialCount.write(u32::MAX);
}

/// Nanoseconds since [`start_stopwatch`].
pub fn stopwatch() -> u64 {
    u64::from(u32::MAX - Register::CurrentCount.read()) * TICK.load(Relaxed) / 1000
}

/// Interrupts another core.
pub fn send(apic_id: u8, vector: u8) {
    command(apic_id, vector.into());
}

/// Resets another core and starts it at the real-mode page `page`. A core that is running ignores the second try.
pub fn start_core(apic_id: u8, page: u8) {
    for step in [INIT, START_UP | u32::from(page), START_UP | u32::from(page)] {
        command(apic_id, step);
    }
}

fn command(apic_id: u8, command: u32) {
    while Register::Command.read() & PENDING != 0 {}
    Register::Destination.write(u32::from(apic_id) << 24);
    Register::Command.write(command | ASSERT);
}
