//! What is known of the way to one peer: how long it is, and how much it holds.

use crate::host::{MICROSECOND, MILLISECOND, Nanos, SECOND};

/// How long an acknowledgement waits for a packet to ride on.
pub const ACK_DELAY: Nanos = MILLISECOND;
/// The longest wait between two probes.
pub const MAX_TIMEOUT: Nanos = SECOND;
const FIRST_ROUND_TRIP: Nanos = 4 * MILLISECOND;
const MIN_REORDERING: Nanos = 100 * MICROSECOND;

/// Enough packets that the loss of one is nearly always shown by the next, and needs no timeout.
pub const MIN_WINDOW: usize = 4;
/// A receipt has one bit for each packet.
pub const MAX_WINDOW: usize = u64::BITS as usize;
const FIRST_WINDOW: usize = 10;

/// The round trip (RFC 6298) and the congestion window (RFC 9002, section 7, counted in packets).
pub struct Path {
    round_trip: Nanos,
    variation: Nanos,
    measured: bool,
    window: usize,
    /// Below this, the window doubles in each round trip; above, it grows by one.
    threshold: usize,
    /// Arrivals since it last grew.
    arrivals: usize,
    /// The last packet that was sent before the window last shrank.
    recovery: u64,
}

impl Path {
    pub fn new() -> Path {
        Path {
            round_trip: FIRST_ROUND_TRIP,
            variation: FIRST_ROUND_TRIP / 2,
            measured: false,
            window: FIRST_WINDOW,
            threshold: MAX_WINDOW,
            arrivals: 0,
            recovery: 0,
        }
    }

    /// How many packets of one channel may be under way.
    pub fn window(&self) -> usize {
        self.window
    }

    /// How long to wait for an answer before asking for one.
    pub fn timeout(&self) -> Nanos {
        (self.round_trip + (4 * self.variation).max(MILLISECOND) + ACK_DELAY).min(MAX_TIMEOUT)
    }

    /// How long to wait for a packet that a later one has overtaken.
    pub fn reordering(&self) -> Nanos {
        (self.round_trip / 4).max(MIN_REORDERING)
    }

    /// A packet was answered after `round_trip`.
    pub fn measure(&mut self, round_trip: Nanos) {
        // A peer that stood still for a second says nothing about the path, and must not slow the next recoveries.
        let sample = round_trip.min(self.timeout());
        if self.measured {
            self.variation = (3 * self.variation + self.round_trip.abs_diff(sample)) / 4;
            self.round_trip = (7 * self.round_trip + sample) / 8;
        } else {
            (self.round_trip, self.variation, self.measured) = (sample, sample / 2, true);
        }
    }

    /// A packet has arrived.
    pub fn arrived(&mut self) {
        self.arrivals += 1;
        if self.window < self.threshold || self.arrivals >= self.window {
            self.window = (self.window + 1).min(MAX_WINDOW);
            self.arrivals = 0;
        }
    }

    /// Packet `number` is lost, and `latest` is the last one sent. The losses of one round trip count once.
    pub fn lost(&mut self, number: u64, latest: u64) {
        if number > self.recovery {
            self.recovery = latest;
            self.window = (self.window * 3 / 4).max(MIN_WINDOW);
            self.threshold = self.window;
        }
    }
}
