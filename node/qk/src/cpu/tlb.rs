//! Which page tables a core has loaded, and making cores forget old mappings.
//!
//! Ring 0 never uses a user address, so a core that is there needs no interrupt: it flushes on its way out. Hence
//! nobody waits for a core that may itself be spinning on a lock. Nor does a core that runs another address space need
//! one, though with PCID it may still hold entries of this one.

use super::{all, this, uses};
use crate::memory;
use core::sync::atomic::{Ordering::SeqCst, fence};
use qk_abi::boot::Features;
use qk_abi::pct::Phys;

/// Makes the tables at `root` the calling core's, and flushes its TLB if that is due.
///
/// # Safety
/// They must show the kernel, and stay valid until the core loads others. Once they are freed, [`flush`] must follow.
pub unsafe fn load(root: Phys) {
    if let Some(value) = this().tlb.switch(root, uses(Features::PCID)) {
        // SAFETY: the caller vouches for the tables.
        unsafe { write_cr3(value) };
    }
}

/// # Safety
/// As for [`load`].
pub(super) unsafe fn write_cr3(value: u64) {
    // SAFETY: the caller vouches for the tables.
    unsafe { core::arch::asm!("mov cr3, {}", in(reg) value, options(nostack, preserves_flags)) };
}

/// Loads tables that show the kernel alone.
pub fn load_kernel_root() {
    // SAFETY: those tables last for good.
    unsafe { load(memory::kernel_root()) }
}

/// Makes the calling core flush every address space before it runs user code again.
pub fn flush_here() {
    let core = this();
    core.tlb.make_stale();
    core.alert_if_in_user();
}

/// Returns when no user code can use a mapping that the tables at `root` had before the call and have lost.
pub fn flush(root: Phys) {
    fence(SeqCst);
    for core in all().iter().filter(|core| core.tlb.holds(root)) {
        core.tlb.make_stale();
        if core.tlb.has_loaded(root) {
            core.alert_if_in_user();
        }
    }
    for core in all() {
        while core.tlb.has_loaded(root) && core.in_user.load(SeqCst) && core.tlb.is_stale() {
            // It may have flushed already, and then been made stale for another address space, which alerts nobody.
            if !core.is_alerted() {
                core.alert_if_in_user();
            }
            core::hint::spin_loop();
        }
    }
}
