//! The calling core's local APIC, in xAPIC or x2APIC mode (Intel's manual, volume 3, chapter 11).

use super::{trap, tsc, uses};
use crate::memory;
use board::apic::{self as rules, MAX_SHORT_ID};
use core::arch::asm;
use core::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};
use qk_abi::boot::Features;
use qk_abi::layout::PAGE;
use qk_abi::pct::{Extent, Phys};
use x86_64::registers::model_specific::Msr;

// Model-specific registers.
const BASE: u32 = 0x1b;
const DEADLINE: u32 = 0x6e0;
const FIRST_REGISTER: u32 = 0x800;

/// Their offsets in xAPIC mode.
#[derive(Clone, Copy)]
enum Register {
    Id = 0x20,
    TaskPriority = 0x80,
    EndOfInterrupt = 0xb0,
    Spurious = 0xf0,
    Command = 0x300,
    /// In x2APIC mode it is the upper half of the command.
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
const BY_DEADLINE: u32 = 2 << 17;
const NMI: u32 = 4 << 8;
const INIT: u32 = 5 << 8;
const START_UP: u32 = 6 << 8;
const PENDING: u32 = 1 << 12;
const ASSERT: u32 = 1 << 14;

/// How many interrupts can be in service at once: one of each priority.
const PRIORITIES: usize = 16;

/// The timer's largest divider, and its encoding. At 1 GHz, one count lasts nine minutes.
pub const DIVISOR: u64 = 128;
const DIVIDE_BY_128: u32 = 0b1010;

/// Where the registers are mapped, or null in x2APIC mode.
static REGISTERS: AtomicPtr<u8> = AtomicPtr::new(core::ptr::null_mut());

/// The [`rules::scale`] of what the timer counts.
static SCALE: AtomicU64 = AtomicU64::new(0);

impl Register {
    fn pointer(self) -> Option<*mut u32> {
        Some(REGISTERS.load(Relaxed)).filter(|page| !page.is_null()).map(|page| page.wrapping_add(self as usize).cast())
    }

    fn msr(self) -> Msr {
        Msr::new(FIRST_REGISTER + self as u32 / 16)
    }

    fn read(self) -> u32 {
        // SAFETY: `init` found which way leads to the APIC, and reading it changes nothing.
        unsafe { self.pointer().map_or_else(|| self.msr().read() as u32, |pointer| pointer.read_volatile()) }
    }

    fn write(self, value: u32) {
        // SAFETY: `init` found which way leads to the APIC, and every vector that it can raise has a handler.
        unsafe {
            self.pointer().map_or_else(|| self.msr().write(value.into()), |pointer| pointer.write_volatile(value))
        }
    }
}

fn base() -> u64 {
    // SAFETY: every x86-64 processor has this register.
    unsafe { Msr::new(BASE).read() }
}

/// Whether the firmware has left it in x2APIC mode. It may have locked that, so the mode is kept.
pub(super) fn is_extended() -> bool {
    rules::is_extended(base())
}

/// Finds the registers, which are the same for every core.
pub(super) fn init() {
    if !uses(Features::X2APIC) {
        REGISTERS.store(memory::device(Extent { start: Phys(base() & !(PAGE - 1)), len: PAGE }), Relaxed);
    }
}

/// Turns it on, with the timer stopped and fit for [`start_stopwatch`].
pub(super) fn enable() {
    for value in rules::mode_changes(base(), uses(Features::X2APIC)) {
        // SAFETY: the processor has this mode, and allows this step.
        unsafe { Msr::new(BASE).write(value) };
    }
    Register::Spurious.write(ENABLE | u32::from(trap::SPURIOUS));
    Register::TaskPriority.write(0);
    Register::LocalInterrupt0.write(MASKED);
    Register::LocalInterrupt1.write(NMI);
    Register::Divider.write(DIVIDE_BY_128);
    Register::Timer.write(trap::TIMER.into());
    Register::InitialCount.write(0);
    // One that the firmware never ended would hold back all of lower priority.
    (0..PRIORITIES).for_each(|_| end_of_interrupt());
}

/// Its id.
pub fn id() -> u32 {
    if uses(Features::X2APIC) { Register::Id.read() } else { Register::Id.read() >> 24 }
}

/// The greatest id that it can send to.
pub fn max_id() -> u32 {
    if uses(Features::X2APIC) { u32::MAX - 1 } else { MAX_SHORT_ID }
}

/// Ends the interrupt that is being served.
pub fn end_of_interrupt() {
    Register::EndOfInterrupt.write(0);
}

/// Whether the timer goes by the time-stamp counter, and not by a count of its own.
pub fn has_deadline() -> bool {
    uses(Features::TSC_DEADLINE)
}

/// Records the rate of whichever it goes by.
pub fn set_timer_rate(hz: u64) {
    SCALE.store(rules::scale(hz), Relaxed);
}

/// Makes the timer ready for [`set_timer`].
pub fn start_timer() {
    Register::InitialCount.write(0);
    if has_deadline() {
        Register::Timer.write(BY_DEADLINE | u32::from(trap::TIMER));
        // A deadline that overtook the change of mode would be ignored (section 11.5.4.1).
        finish_stores();
    }
}

/// Interrupts once, after `nanoseconds` or as long as the timer can count; or stops the timer.
pub fn set_timer(nanoseconds: Option<u64>) {
    let ticks = nanoseconds.map(|nanoseconds| rules::ticks(nanoseconds, SCALE.load(Relaxed)));
    if has_deadline() {
        // SAFETY: the processor has the register, and the timer's vector has a handler.
        unsafe { Msr::new(DEADLINE).write(ticks.map_or(0, |ticks| tsc::read().saturating_add(ticks))) };
    } else {
        Register::InitialCount.write(ticks.unwrap_or(0).try_into().unwrap_or(u32::MAX));
    }
}

/// Uses the timer as a stopwatch, until [`start_timer`].
pub fn start_stopwatch() {
    Register::InitialCount.write(u32::MAX);
}

/// Its counts since [`start_stopwatch`].
pub fn stopwatch() -> u32 {
    u32::MAX - Register::CurrentCount.read()
}

/// Interrupts another core.
pub fn send(apic_id: u32, vector: u8) {
    command(apic_id, vector.into());
}

/// Interrupts another core, whatever it is doing.
pub(super) fn send_nmi(apic_id: u32) {
    command(apic_id, NMI);
}

/// Resets another core, which then waits for [`start_core`].
pub fn reset_core(apic_id: u32) {
    command(apic_id, INIT);
}

/// Starts it at the real-mode page `page`.
pub fn start_core(apic_id: u32, page: u8) {
    command(apic_id, START_UP | u32::from(page));
}

fn command(apic_id: u32, command: u32) {
    if uses(Features::X2APIC) {
        // The interrupt could otherwise overtake the stores that it announces (section 11.12.3).
        finish_stores();
        // SAFETY: the APIC is in this mode, and every vector has a handler.
        unsafe { Register::Command.msr().write(u64::from(apic_id) << 32 | u64::from(command | ASSERT)) };
    } else {
        while Register::Command.read() & PENDING != 0 {}
        Register::Destination.write(apic_id << 24);
        Register::Command.write(command | ASSERT);
    }
}

/// Unlike other model-specific registers, the APIC's do not wait for earlier stores.
fn finish_stores() {
    // SAFETY: fences change nothing.
    unsafe { asm!("mfence", "lfence", options(nostack, preserves_flags)) }
}
