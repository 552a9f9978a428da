//! Time, from the time-stamp counter, and the page through which processes read it too.

use crate::cpu::apic;
use core::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use qk_abi::layout::NodePage;

pub use linux_abi::platform::Instant;

const SECOND: u64 = 1_000_000_000;

/// The counter is measured for at least this long, which gives its rate to some tens of parts in a million.
const CALIBRATION: u64 = 3_000_000;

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

fn ticks() -> u64 {
    // SAFETY: both instructions exist on every x86-64 processor, and touch no memory.
    unsafe {
        core::arch::x86_64::_mm_lfence();
        core::arch::x86_64::_rdtsc()
    }
}

/// The monotonic clock.
pub fn now() -> Instant {
    let ticks = ticks().wrapping_sub(NODE_PAGE.0.tsc_origin.load(Relaxed));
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

/// A measurement of the counter against the calling core's APIC timer, which runs while the node goes on booting.
pub struct Calibration(Reading);

/// Both clocks at one moment.
struct Reading {
    ticks: u64,
    nanoseconds: u64,
}

impl Reading {
    /// The tightest of several tries, since a host may take the core away between the two reads.
    fn take() -> Self {
        let attempt = |_| {
            let (before, nanoseconds, after) = (ticks(), apic::stopwatch(), ticks());
            (after - before, Self { ticks: before.midpoint(after), nanoseconds })
        };
        (0..8).map(attempt).min_by_key(|attempt| attempt.0).expect("there was an attempt").1
    }
}

impl Calibration {
    /// Starts measuring.
    pub fn start() -> Self {
        apic::start_stopwatch();
        Self(Reading::take())
    }

    /// Starts the clock, and frees the APIC timer.
    pub fn finish(self) {
        while apic::stopwatch() < self.0.nanoseconds + CALIBRATION {}
        let end = Reading::take();
        apic::set_timer(None);
        let scale = (u128::from(end.nanoseconds - self.0.nanoseconds) << 32) / u128::from(end.ticks - self.0.ticks);
        NODE_PAGE.0.tsc_scale.store(scale as u64, Relaxed);
        NODE_PAGE.0.tsc_origin.store(self.0.ticks.wrapping_sub(HEAD_START * tsc_hz()), Relaxed);
    }
}
