//! The processor: what each core keeps, and how it is set up, interrupted and halted.

pub mod apic;
pub mod ioapic;
mod tables;
pub mod tlb;
pub mod trap;
pub mod vector;

use alloc::{boxed::Box, vec::Vec};
use core::arch::{asm, x86_64::__cpuid_count};
use core::mem::offset_of;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::*};
use spin::Once;
use wire::Core;
use x86_64::VirtAddr;
use x86_64::registers::control::{Cr4, Cr4Flags};
use x86_64::registers::model_specific::GsBase;

static CORES: Once<Box<[PerCore]>> = Once::new();

/// What a core keeps. In ring 0 its `gs` points here. No two share a cache line.
#[derive(Default)]
#[repr(C, align(128))]
pub struct PerCore {
    this: AtomicPtr<PerCore>,
    /// Its number.
    pub id: Core,
    /// Its address for interrupts.
    pub apic_id: u8,

    // Used by `trap.s`.
    /// Where the next trap from ring 3 saves the registers.
    frame: AtomicPtr<trap::Frame>,
    /// A word for the entry code, which starts with no free register.
    scratch: AtomicU64,
    /// Set from before the core looks at `attention` until it is back in ring 0.
    in_user: AtomicBool,
    /// The core must not enter ring 3 before it has looked at what has changed.
    attention: AtomicBool,

    /// Set from before the core last looked for work until it wakes.
    halted: AtomicBool,
    tlb: tlb::State,
    /// Interrupts that stopped a rank's code here.
    pub interrupts: AtomicU64,
    /// System calls and exceptions here. Only this core changes it while it has a rank.
    pub traps: AtomicU64,
    /// Page faults that a rank took here.
    pub page_faults: AtomicU64,
}

/// Records the node's cores and interrupt controllers. The first of `apic_ids` is the caller's.
pub fn init(apic_ids: &[u8], io_apics: Vec<ioapic::IoApic>, apic_timer_hz: u64) {
    let core = |(id, &apic_id)| PerCore { id: Core(id), apic_id, ..PerCore::default() };
    CORES.call_once(|| (0..).zip(apic_ids).map(core).collect());
    apic::init(apic_timer_hz);
    ioapic::init(io_apics);
}

/// Sets up the calling core as core `id`.
pub fn start(id: Core) {
    let core = get(id);
    core.this.store(core::ptr::from_ref(core).cast_mut(), Relaxed);
    tables::load();
    GsBase::write(VirtAddr::from_ptr(core));
    tlb::load_kernel_root();
    let leaf7 = __cpuid_count(7, 0);
    let mut features = Cr4Flags::PAGE_GLOBAL;
    features.set(Cr4Flags::SUPERVISOR_MODE_EXECUTION_PROTECTION, leaf7.ebx & 1 << 7 != 0);
    features.set(Cr4Flags::SUPERVISOR_MODE_ACCESS_PREVENTION, leaf7.ebx & 1 << 20 != 0);
    // SAFETY: ring 0 neither runs nor touches user addresses, and its own mappings never change.
    unsafe { Cr4::update(|flags| flags.insert(features)) };
    vector::enable();
    apic::enable();
}

/// Every core.
pub fn all() -> &'static [PerCore] {
    CORES.wait()
}

/// Core `id`.
pub fn get(id: Core) -> &'static PerCore {
    &all()[id.0 as usize]
}

/// The address and data of the message by which a PCI device raises `vector` on `core`.
pub fn msi(core: Core, vector: u8) -> (u64, u32) {
    (0xfee0_0000 | u64::from(get(core).apic_id) << 12, vector.into())
}

/// The calling core. A thread's answer changes only when it moves itself.
#[inline]
pub fn this() -> &'static PerCore {
    let this: *const PerCore;
    // SAFETY: `start` pointed `gs` at an element of `CORES`, and that element's `this` at itself.
    unsafe {
        asm!("mov {}, gs:[{}]", out(reg) this, const offset_of!(PerCore, this), options(nostack, preserves_flags));
        &*this
    }
}

/// Halts until one interrupt has come, and returns its vector. The caller must end it at the APIC.
pub fn halt() -> u8 {
    // SAFETY: the handler runs on its own stack, stores the vector, and returns with interrupts off again.
    unsafe { asm!("sti", "hlt", "cli", options(nostack)) };
    this().scratch.load(Relaxed) as u8
}

/// Resets the node, so that a real one boots again.
pub fn reset() -> ! {
    let none = x86_64::structures::DescriptorTablePointer { limit: 0, base: VirtAddr::zero() };
    // SAFETY: an exception without an interrupt table is a triple fault, so nothing runs after this.
    unsafe {
        x86_64::instructions::tables::lidt(&none);
        asm!("ud2", options(noreturn));
    }
}

/// Like [`halt`], but only for an interrupt that has come already.
pub fn take_interrupt() -> Option<u8> {
    this().scratch.store(0, Relaxed);
    // SAFETY: as for `halt`. Interrupts come on one instruction after `sti`.
    unsafe { asm!("sti", "nop", "cli", options(nostack)) };
    Some(this().scratch.load(Relaxed) as u8).filter(|&vector| vector != 0)
}

impl PerCore {
    /// Makes the core look at what has changed before it runs more user code or halts. It is interrupted only if it is
    /// doing one of those now.
    pub fn alert(&self) {
        self.attention.store(true, SeqCst);
        if self.in_user.load(SeqCst) || self.halted.load(SeqCst) {
            apic::send(self.apic_id, trap::ALERT);
        }
    }

    /// Like [`alert`](Self::alert), for a core that may halt in peace.
    fn alert_if_in_user(&self) {
        self.attention.store(true, SeqCst);
        if self.in_user.load(SeqCst) {
            apic::send(self.apic_id, trap::ALERT);
        }
    }

    /// Clears the calling core's alert. What it reads after this includes all that the alert was for.
    pub fn acknowledge(&self) {
        self.attention.swap(false, SeqCst);
    }

    /// Whether it has been alerted since [`acknowledge`](Self::acknowledge).
    pub fn is_alerted(&self) -> bool {
        self.attention.load(SeqCst)
    }

    /// Halts the calling core unless it has been alerted since [`acknowledge`](Self::acknowledge).
    pub fn halt_unless_alerted(&self) -> Option<u8> {
        self.halted.store(true, SeqCst);
        let vector = (!self.is_alerted()).then(halt);
        self.halted.store(false, Relaxed);
        vector
    }
}
