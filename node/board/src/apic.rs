//! The arithmetic of the local APIC (Intel's manual, volume 3, chapter 11).

/// The greatest id that xAPIC mode can address, or a device's interrupt without remapping. One more means all.
pub const MAX_SHORT_ID: u32 = 254;

// In `IA32_APIC_BASE`.
const ENABLED: u64 = 1 << 11;
const EXTENDED: u64 = 1 << 10;

const SECOND: u128 = 1_000_000_000;

/// Whether an APIC whose `IA32_APIC_BASE` is `base` is in x2APIC mode.
pub fn is_extended(base: u64) -> bool {
    base & EXTENDED != 0
}

/// The values to write there, in order, to bring it to x2APIC mode or to xAPIC mode. The processor refuses to go
/// straight from off to x2APIC, or from x2APIC to xAPIC (section 11.12.5).
pub fn mode_changes(base: u64, extended: bool) -> impl Iterator<Item = u64> {
    let modes: &[u64] = match (base & ENABLED != 0, is_extended(base), extended) {
        (false, _, false) => &[ENABLED],
        (false, _, true) => &[ENABLED, ENABLED | EXTENDED],
        (true, false, true) => &[ENABLED | EXTENDED],
        (true, true, false) => &[0, ENABLED],
        (true, false, false) | (true, true, true) => &[],
    };
    modes.iter().map(move |mode| base & !(ENABLED | EXTENDED) | mode)
}

/// A counter's ticks a nanosecond, times 2^32, rounded up.
pub fn scale(hz: u64) -> u64 {
    (u128::from(hz) << 32).div_ceil(SECOND) as u64
}

/// The ticks that last at least `nanoseconds`. They are never 0, which would stop the timer.
pub fn ticks(nanoseconds: u64, scale: u64) -> u64 {
    (((u128::from(nanoseconds) * u128::from(scale)) >> 32) + 1).try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mode_is_reached_by_changes_that_the_processor_allows() {
        const REST: u64 = 0xfee0_0100;
        let [off, short, extended] = [REST, REST | ENABLED, REST | ENABLED | EXTENDED];
        let allowed = [(off, short), (short, extended), (short, off), (extended, off)];
        for (start, goal) in [off, short, extended].into_iter().flat_map(|start| [(start, short), (start, extended)]) {
            let step = |from, to| if allowed.contains(&(from, to)) { to } else { panic!("{from:x} to {to:x}") };
            assert_eq!(mode_changes(start, is_extended(goal)).fold(start, step), goal);
        }
    }

    #[test]
    fn a_timer_is_never_early_nor_stopped_by_accident() {
        for hz in [187_500, 7_812_500, 2_599_999_000, 5_000_000_000] {
            for nanoseconds in [0, 1, 3_000_000, 1_000_000_000] {
                let exact = nanoseconds * hz / 1_000_000_000;
                assert!((exact + 1..=exact + 2).contains(&ticks(nanoseconds, scale(hz))));
            }
        }
        assert_eq!(ticks(u64::MAX, scale(3_000_000_000)), u64::MAX);
    }
}
