//! The system core, which takes the NIC's interrupts and the network's timer so that no other core has to.

use crate::clock::Instant;
use crate::cpu::{self, ioapic, trap};
use crate::net;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use spin::Once;
use wire::Core;

const NEVER: u64 = u64::MAX;

static CORE: AtomicU32 = AtomicU32::new(0);
static NIC_INTERRUPT: Once<u32> = Once::new();
static NET_DEADLINE: AtomicU64 = AtomicU64::new(NEVER);

/// Which core it is.
pub fn system_core() -> Core {
    Core(CORE.load(SeqCst))
}

/// Makes `core` the system core.
pub fn set_system_core(core: Core) {
    CORE.store(core.0, SeqCst);
    if let Some(&interrupt) = NIC_INTERRUPT.get() {
        ioapic::route(interrupt, trap::NIC, core);
    }
    cpu::get(core).alert();
}

/// Has the system core call [`net::poll`] on this global system interrupt.
pub fn route_nic(interrupt: u32) {
    NIC_INTERRUPT.call_once(|| interrupt);
    set_system_core(system_core());
}

/// Has the system core call [`net::poll`] at `deadline`, unless it does so sooner. Each call of that forgets the
/// deadlines given before it.
pub fn poll_net_at(deadline: Instant) {
    if NET_DEADLINE.fetch_min(deadline.0, SeqCst) > deadline.0 {
        cpu::get(system_core()).alert();
    }
}

/// When the calling core must poll the network.
pub(super) fn net_deadline() -> Option<Instant> {
    Some(Instant(NET_DEADLINE.load(SeqCst))).filter(|deadline| deadline.0 != NEVER && cpu::this().id == system_core())
}

pub(super) fn poll_net() {
    NET_DEADLINE.store(NEVER, SeqCst);
    net::poll();
}
