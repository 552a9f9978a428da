//! The processor: what each core keeps, and how it is set up, interrupted and halted.

pub mod apic;
pub mod ioapic;
mod power;
mod tables;
pub mod tlb;
pub mod trap;
pub mod tsc;
pub mod vector;

pub use power::{reset, stop, stop_others};

use alloc::boxed::Box;
use board::{cpuid::Cpuid, tags::Tags};
use core::arch::{asm, x86_64::__cpuid_count};
use core::mem::offset_of;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::*};
use qk_abi::boot::Features;
use spin::Once;
use wire::Core;
use x86_64::VirtAddr;
use x86_64::registers::control::{Cr4, Cr4Flags};
use x86_64::registers::model_specific::GsBase;

/// What the processor says of itself.
pub const CPUID: Cpuid = Cpuid(|leaf, subleaf| {
    let answer = __cpuid_count(leaf, subleaf);
    [answer.eax, answer.ebx, answer.ecx, answer.edx]
});

static FEATURES: Once<Features> = Once::new();
static CORES: Once<Box<[PerCore]>> = Once::new();

/// What a core keeps. In ring 0 its `gs` points here. No two share a cache line.
#[derive(Default)]
#[repr(C, align(128))]
pub struct PerCore {
    this: AtomicPtr<PerCore>,
    /// Its number.
    pub id: Core,
    /// Its address for interrupts.
    pub apic_id: u32,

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
    tlb: Tags,
    /// Interrupts that stopped a rank's code here.
    pub interrupts: AtomicU64,
    /// System calls and exceptions here. Only this core changes it while it has a rank.
    pub traps: AtomicU64,
    /// Page faults that a rank took here.
    pub page_faults: AtomicU64,
}

/// Chooses the features that every core is to use: all that the processor has, but those `unwanted`.
pub fn init(unwanted: Features) {
    let features = CPUID.features().set(unwanted, false);
    FEATURES.call_once(|| features.set(Features::X2APIC, features.has(Features::X2APIC) || apic::is_extended()));
    apic::init();
}

/// The features in use.
pub fn features() -> Features {
    *FEATURES.wait()
}

fn uses(feature: Features) -> bool {
    features().has(feature)
}

/// Sets up the calling core so far that it can take interrupts and [`halt`].
pub fn start() {
    /// Shared by the cores that have no number yet. Only `scratch` is written, and what they find there is not used.
    static UNNUMBERED: Once<PerCore> = Once::new();
    tables::load();
    UNNUMBERED.call_once(PerCore::default).adopt();
    // SAFETY: a machine check now has a handler. Without this it would reset the node, and leave no word of why.
    unsafe { Cr4::update(|flags| flags.insert(Cr4Flags::MACHINE_CHECK_EXCEPTION)) };
    tsc::undo_adjustment();
    vector::enable();
    apic::enable();
}

/// Numbers the node's cores in the order of `apic_ids`.
pub fn number(apic_ids: &[u32]) {
    let core = |(id, &apic_id)| PerCore { id: Core(id), apic_id, ..PerCore::default() };
    CORES.call_once(|| (0..).zip(apic_ids).map(core).collect());
}

/// Makes the calling core the one that has its number, and fit to run user code.
pub fn take_place() {
    let apic_id = apic::id();
    all().iter().find(|core| core.apic_id == apic_id).expect("only numbered cores go on").adopt();
    let mut features = Cr4Flags::PAGE_GLOBAL;
    features.set(Cr4Flags::SUPERVISOR_MODE_EXECUTION_PROTECTION, uses(Features::SMEP));
    features.set(Cr4Flags::SUPERVISOR_MODE_ACCESS_PREVENTION, uses(Features::SMAP));
    features.set(Cr4Flags::PCID, uses(Features::PCID));
    // SAFETY: ring 0 neither runs nor touches user addresses, and its own mappings never change. The tables come first,
    // so that the boot's low mappings never count as global, and with the PCID 0 that turning those on requires.
    unsafe {
        tlb::write_cr3(crate::memory::kernel_root().0);
        Cr4::update(|flags| flags.insert(features));
    }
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
    (0xfee0_0000 | u64::from(short_id(core)) << 12, vector.into())
}

/// The address by which a device reaches `core`.
fn short_id(core: Core) -> u8 {
    get(core).apic_id.try_into().expect("the system core is one that takes interrupts")
}

/// The calling core. A thread's answer changes only when it moves itself.
#[inline]
pub fn this() -> &'static PerCore {
    let this: *const PerCore;
    // SAFETY: `adopt` pointed `gs` at a static `PerCore`, and its `this` at itself.
    unsafe {
        asm!("mov {}, gs:[{}]", out(reg) this, const offset_of!(PerCore, this), options(nostack, preserves_flags));
        &*this
    }
}

/// Halts until one interrupt has come, and returns its vector. The caller must end it at the APIC. An NMI or the
/// firmware may wake the core too, which gives [`trap::SPURIOUS`].
pub fn halt() -> u8 {
    this().scratch.store(trap::SPURIOUS.into(), Relaxed);
    // SAFETY: the handler runs on its own stack, stores the vector, and returns with interrupts off again.
    unsafe { asm!("sti", "hlt", "cli", options(nostack)) };
    this().scratch.load(Relaxed) as u8
}

/// Like [`halt`], but only for an interrupt that has come already.
pub fn take_interrupt() -> Option<u8> {
    this().scratch.store(0, Relaxed);
    // SAFETY: as for `halt`. Interrupts come on one instruction after `sti`.
    unsafe { asm!("sti", "nop", "cli", options(nostack)) };
    Some(this().scratch.load(Relaxed) as u8).filter(|&vector| vector != 0)
}

impl PerCore {
    fn adopt(&'static self) {
        self.this.store(core::ptr::from_ref(self).cast_mut(), Relaxed);
        GsBase::write(VirtAddr::from_ptr(self));
    }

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
