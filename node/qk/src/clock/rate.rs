//! Finding the rates of the time-stamp counter and of the APIC's timer, and starting the clock.

use super::SECOND;
use crate::cpu::{CPUID, apic, tsc};
use crate::memory;
use board::acpi::Tables;
use qk_abi::pct::{Extent, Phys};
use x86_64::instructions::port::Port;

/// How long a local node measures, in nanoseconds. That gives the rate to some tens of parts in a million.
const BRIEFLY: u64 = 3_000_000;
/// How long a real node does, whose timers take a microsecond to read.
const AT_LENGTH: u64 = 50_000_000;

/// A timer that has not counted that far in this many ticks of the counter, a few seconds, is broken.
const PATIENCE: u64 = 1 << 33;

/// The power management timer's rate, and the bits that every such timer has (ACPI 6.5, section 4.8.3.3).
const PM_TIMER_HZ: u64 = 3_579_545;
const PM_TIMER_MASK: u32 = 0xff_ffff;

/// The HPET's registers, as indices of words, and its longest tick in femtoseconds (its specification, section 2.3).
const HPET_PERIOD: usize = 1;
const HPET_CONFIGURATION: usize = 4;
const HPET_COUNTER: usize = 60;
const HPET_MAX_PERIOD: u32 = 100_000_000;

#[derive(Clone, Copy)]
enum Timer {
    Apic,
    Hpet(*mut u32),
    PowerManagement(u16),
}

/// A timer, running beside the counter.
struct Race {
    timer: Timer,
    start: Reading,
}

/// Both at one moment.
struct Reading {
    ticks: u64,
    count: u32,
}

impl Timer {
    /// Starts the HPET at `address`, and gives its rate.
    fn hpet(address: Phys) -> Option<(Self, u64)> {
        let registers = memory::device(Extent { start: address, len: 1 << 10 }).cast::<u32>();
        // SAFETY: ACPI gave the address. The lowest bit starts the counter; no pin that it could raise is open.
        unsafe {
            let period = registers.add(HPET_PERIOD).read_volatile();
            let period = Some(period).filter(|period| (1..=HPET_MAX_PERIOD).contains(period))?;
            registers.add(HPET_CONFIGURATION).write_volatile(registers.add(HPET_CONFIGURATION).read_volatile() | 1);
            Some((Self::Hpet(registers), SECOND * 1_000_000 / u64::from(period)))
        }
    }

    fn count(self) -> u32 {
        match self {
            Self::Apic => apic::stopwatch(),
            // SAFETY: ACPI gave the address, and reading a counter changes nothing.
            Self::Hpet(registers) => unsafe { registers.add(HPET_COUNTER).read_volatile() },
            // SAFETY: likewise for the port.
            Self::PowerManagement(port) => unsafe { Port::new(port).read() },
        }
    }

    /// The tightest of several tries, since a host or the firmware may take the core away between the two reads.
    fn read(self) -> Reading {
        let attempt = |_| {
            let (before, count, after) = (tsc::read(), self.count(), tsc::read());
            (after - before, Reading { ticks: before.midpoint(after), count })
        };
        (0..8).map(attempt).min_by_key(|attempt| attempt.0).expect("there was an attempt").1
    }

    fn race(self) -> Race {
        if let Self::Apic = self {
            apic::start_stopwatch();
        }
        Race { timer: self, start: self.read() }
    }
}

impl Race {
    /// How far the counter and the timer have come, once that `is_enough` or the timer seems broken.
    fn finish(self, is_enough: impl Fn(u64, u64) -> bool) -> Option<(u64, u64)> {
        let mask = if let Timer::PowerManagement(_) = self.timer { PM_TIMER_MASK } else { u32::MAX };
        loop {
            let end = self.timer.read();
            let (ticks, counts) =
                (end.ticks - self.start.ticks, u64::from(end.count.wrapping_sub(self.start.count) & mask));
            if is_enough(ticks, counts) && counts > 0 {
                return Some((ticks, counts));
            } else if ticks > PATIENCE {
                return None;
            }
        }
    }

    /// The counter's rate, given the timer's, measured over at least `nanoseconds`.
    fn tsc_hz(self, timer_hz: u64, nanoseconds: u64) -> Option<u64> {
        let (ticks, counts) = self.finish(|_, counts| counts >= timer_hz * nanoseconds / SECOND)?;
        Some(proportion(timer_hz, ticks, counts))
    }
}

fn proportion(value: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(value) * u128::from(numerator) / u128::from(denominator)) as u64
}

/// Starts the clock and the calling core's timer.
fn start(tsc_hz: u64, apic_hz: impl FnOnce() -> u64) {
    super::start(tsc_hz);
    apic::set_timer_rate(if apic::has_deadline() { tsc_hz } else { apic_hz() });
    apic::start_timer();
}

/// A measurement against an APIC timer whose rate is known, which runs while the node goes on booting.
pub struct Calibration {
    race: Race,
    apic_hz: u64,
}

impl Calibration {
    /// Starts measuring. `bus_hz` is the timer's rate before its divider.
    pub fn start(bus_hz: u64) -> Self {
        Self { race: Timer::Apic.race(), apic_hz: bus_hz / apic::DIVISOR }
    }

    /// Starts the clock.
    pub fn finish(self) {
        start(self.race.tsc_hz(self.apic_hz, BRIEFLY).expect("the APIC's timer stands still"), || self.apic_hz);
    }
}

/// Starts the clock from the best source that the node has, and says which that is.
pub fn start_from_firmware(tables: &Tables) -> &'static str {
    let against = |(timer, hz): (Timer, u64)| timer.race().tsc_hz(hz, AT_LENGTH);
    let pm_timer = tables.pm_timer.map(|port| (Timer::PowerManagement(port), PM_TIMER_HZ));
    let sources: [(&str, &dyn Fn() -> Option<u64>); 4] = [
        ("as the processor states it", &|| CPUID.exact_tsc_hz()),
        ("measured against the HPET", &|| tables.hpet.and_then(Timer::hpet).and_then(against)),
        ("measured against ACPI's timer", &|| pm_timer.and_then(against)),
        ("the processor's nominal rate", &|| CPUID.nominal_tsc_hz()),
    ];
    let found = sources.into_iter().find_map(|(source, find)| Some((source, find()?)));
    let (source, tsc_hz) = found.expect("neither the processor, an HPET nor ACPI's timer tells the clock's rate");
    start(tsc_hz, || {
        let race = Timer::Apic.race().finish(|ticks, _| ticks >= proportion(tsc_hz, AT_LENGTH, SECOND));
        let (ticks, counts) = race.expect("the APIC's timer stands still");
        proportion(tsc_hz, counts, ticks)
    });
    source
}
