//! The calling core's time-stamp counter (Intel's manual, volume 3, section 18.17).

use super::CPUID;
use x86_64::registers::model_specific::Msr;

const COUNTER: u32 = 0x10;
const ADJUST: u32 = 0x3b;

/// Its value, once all earlier instructions are done.
pub fn read() -> u64 {
    // SAFETY: both instructions exist on every x86-64 processor, and touch no memory.
    unsafe {
        core::arch::x86_64::_mm_lfence();
        core::arch::x86_64::_rdtsc()
    }
}

/// Undoes what the firmware has added to it, which is the usual reason for cores to disagree.
pub(super) fn undo_adjustment() {
    // SAFETY: CPUID says that the register exists, and this core has no clock yet.
    unsafe {
        if CPUID.has_tsc_adjust() && Msr::new(ADJUST).read() != 0 {
            Msr::new(ADJUST).write(0);
        }
    }
}

/// Adds `ticks` to it, wrapping.
pub fn shift(ticks: u64) {
    let mut register = Msr::new(if CPUID.has_tsc_adjust() { ADJUST } else { COUNTER });
    // SAFETY: the register exists, and no memory depends on it.
    unsafe { register.write(register.read().wrapping_add(ticks)) }
}
