//! The system core, which takes the NIC's interrupts and the network's timer so that no other core has to.

use crate::clock::{self, Instant};
use crate::cpu::{self, apic, trap};
use crate::net;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};
use spin::Once;
use wire::Core;

const NEVER: u64 = u64::MAX;

static CORE: AtomicU32 = AtomicU32::new(0);
static NIC_INTERRUPT: Once<net::Line> = Once::new();
static NET_DEADLINE: AtomicU64 = AtomicU64::new(NEVER);
/// Whether it watches the NIC and the deadline by itself.
static POLLING: AtomicBool = AtomicBool::new(false);

/// Which core it is.
pub fn system_core() -> Core {
    Core(CORE.load(SeqCst))
}

/// Makes `core` the system core.
pub fn set_system_core(core: Core) {
    CORE.store(core.0, SeqCst);
    if let Some(interrupt) = NIC_INTERRUPT.get() {
        interrupt.steer(core);
    }
    cpu::get(core).alert();
}

/// Has the system core call [`net::poll`] on this interrupt.
pub fn route_nic(interrupt: net::Line) {
    NIC_INTERRUPT.call_once(|| interrupt);
    set_system_core(system_core());
}

/// Halts the booting core, which has no loop yet, until a NIC interrupts it, and at most until `deadline`.
pub fn await_nic(deadline: Instant) {
    let Some(wait) = deadline.0.checked_sub(clock::now().0) else { return };
    apic::set_timer(Some(wait));
    if cpu::halt() != trap::SPURIOUS {
        apic::end_of_interrupt();
    }
    apic::set_timer(None);
}

/// Has the system core call [`net::poll`] at `deadline`, unless it does so sooner. Each call of that forgets the
/// deadlines given before it.
pub fn poll_net_at(deadline: Instant) {
    if NET_DEADLINE.fetch_min(deadline.0, SeqCst) > deadline.0 && !POLLING.load(SeqCst) {
        cpu::get(system_core()).alert();
    }
}

/// When the calling core must poll the network.
pub(super) fn net_deadline() -> Option<Instant> {
    let deadline = NET_DEADLINE.load(SeqCst);
    (deadline != NEVER && cpu::this().id == system_core() && !POLLING.load(SeqCst)).then_some(Instant(deadline))
}

pub(super) fn poll_net() {
    NET_DEADLINE.store(NEVER, SeqCst);
    net::poll(!POLLING.load(SeqCst));
}

/// Runs `work` on the system core. It must keep calling [`poll_net_if_due`].
pub(super) fn without_net_interrupts(work: impl FnOnce()) {
    POLLING.store(true, SeqCst);
    work();
    POLLING.store(false, SeqCst);
    poll_net();
}

pub(super) fn poll_net_if_due() {
    if net::peek() || NET_DEADLINE.load(SeqCst) <= clock::now().0 {
        poll_net();
    }
}
