//! Which page tables a core has loaded, and making cores forget old mappings.
//!
//! Ring 0 never uses a user address, so a core that is there needs no interrupt: it flushes on its way out. Hence
//! nobody waits for a core that may itself be spinning on a lock.

use super::{PerCore, all, this};
use crate::memory;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::*, fence};
use qk_abi::pct::Phys;

/// A core's part.
#[derive(Default)]
pub struct State {
    root: AtomicU64,
    stale: AtomicBool,
}

/// Makes the tables at `root` the calling core's, and flushes its TLB if that is due.
///
/// # Safety
/// They must show the kernel, and stay valid until the core loads others.
pub unsafe fn load(root: Phys) {
    let state = &this().tlb;
    if state.root.swap(root.0, SeqCst) != root.0 || state.stale.load(SeqCst) {
        state.stale.store(false, SeqCst);
        // SAFETY: the caller vouches for the tables.
        unsafe { core::arch::asm!("mov cr3, {}", in(reg) root.0, options(nostack, preserves_flags)) };
    }
}

/// Loads tables that show the kernel alone.
pub fn load_kernel_root() {
    // SAFETY: those tables last for good.
    unsafe { load(memory::kernel_root()) }
}

/// Makes the calling core flush before it runs user code again.
pub fn flush_here() {
    let core = this();
    core.tlb.stale.store(true, Relaxed);
    core.alert_if_in_user();
}

/// Returns when no user code can use a mapping that the tables at `root` had before the call and have lost.
pub fn flush(root: Phys) {
    fence(SeqCst);
    let users = || all().iter().filter(|core| core.tlb.root.load(SeqCst) == root.0);
    for core in users() {
        core.tlb.stale.store(true, SeqCst);
        core.alert_if_in_user();
    }
    let is_behind = |core: &PerCore| core.in_user.load(SeqCst) && core.tlb.stale.load(SeqCst);
    while users().any(is_behind) {
        core::hint::spin_loop();
    }
}
