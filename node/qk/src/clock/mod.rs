//! Time, from the time-stamp counter, and the page through which processes read it too.

mod rate;

use crate::cpu::tsc;
use core::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use qk_abi::layout::NodePage;

pub use linux_abi::platform::Instant;
pub use rate::{Calibration, start_from_firmware};

const SECOND: u64 = 1_000_000_000;

/// The seconds that the clock starts at. No program runs in Linux's first second, and some rely on that: Open MPI's
/// `MPI_Wtime` stands still while the seconds are zero.
const HEAD_START: u64 = 2;

/// A whole page, because processes map it.
#[repr(C, align(4096))]
pub struct Shared(pub NodePage);

/// What every process can read.
pub static NODE_PAGE: Shared = Shared(NodePage {
    tsc_origin: AtomicU64::new(0),
    tsc_scale: AtomicU64::new(0),
    unix_origin: AtomicU64::new(0),
    crowded: AtomicU64::new(0),
    accelerated: AtomicU64::new(0),
    contended: AtomicI64::new(0),
    generation: AtomicU64::new(0),
});

/// Starts the clock, on a counter that runs at `tsc_hz`.
fn start(tsc_hz: u64) {
    NODE_PAGE.0.tsc_scale.store((SECOND << 32) / tsc_hz, Relaxed);
    NODE_PAGE.0.tsc_origin.store(tsc::read().wrapping_sub(HEAD_START * tsc_hz), Relaxed);
}

/// The monotonic clock.
pub fn now() -> Instant {
    let ticks = tsc::read().wrapping_sub(NODE_PAGE.0.tsc_origin.load(Relaxed));
    Instant(((u128::from(ticks) * u128::from(NODE_PAGE.0.tsc_scale.load(Relaxed))) >> 32) as u64)
}

/// The instant `nanoseconds` from now.
pub fn after(nanoseconds: u64) -> Instant {
    Instant(now().0.saturating_add(nanoseconds))
}

/// The counter's rate.
pub fn tsc_hz() -> u64 {
    (SECOND << 32) / NODE_PAGE.0.tsc_scale.load(Relaxed)
}

/// Sets the time of day, in nanoseconds since 1970.
pub fn set_unix_time(time: u64) {
    NODE_PAGE.0.unix_origin.store(time.saturating_sub(now().0), Relaxed);
}
