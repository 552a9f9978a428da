//! Clocks and timers, and lengths of time as programs write them.

pub(crate) mod clocks;
pub(crate) mod timers;

use crate::platform::Instant;
use crate::{Task, errno::Errno};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Nanoseconds in a second.
pub const SECOND: u64 = 1_000_000_000;

/// Nanoseconds in a `clock_t`.
pub const TICK: u64 = SECOND / 100;

/// Seconds, and a fraction in units of `UNIT` nanoseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
pub struct Time<const UNIT: u64> {
    /// Whole seconds.
    pub seconds: i64,
    /// The rest.
    pub fraction: i64,
}

/// `struct timespec`.
pub type Timespec = Time<1>;

/// `struct timeval`.
pub type Timeval = Time<1000>;

impl<const UNIT: u64> Time<UNIT> {
    /// Rounds `nanoseconds` down.
    pub fn from_nanoseconds(nanoseconds: u64) -> Self {
        Self { seconds: (nanoseconds / SECOND) as i64, fraction: (nanoseconds % SECOND / UNIT) as i64 }
    }

    /// Its length, or 584 years if it is longer. `EINVAL` if it is negative, or the fraction is a second or more.
    pub fn nanoseconds(self) -> Result<u64, Errno> {
        let seconds = u64::try_from(self.seconds).map_err(|_| Errno::INVAL)?;
        let fraction = u64::try_from(self.fraction).ok().filter(|&part| part < SECOND / UNIT).ok_or(Errno::INVAL)?;
        Ok(seconds.saturating_mul(SECOND).saturating_add(fraction * UNIT))
    }
}

impl Task {
    /// The instant `nanoseconds` from now.
    pub fn deadline_in(&self, nanoseconds: u64) -> Instant {
        Instant(self.platform().now().0.saturating_add(nanoseconds))
    }

    /// The nanoseconds left until `deadline`.
    pub fn time_until(&self, deadline: Instant) -> u64 {
        deadline.0.saturating_sub(self.platform().now().0)
    }

    /// The time of day, in nanoseconds since 1970.
    pub fn unix_time(&self) -> u64 {
        self.platform().unix_origin().saturating_add(self.platform().now().0)
    }
}
