//! Counts of traffic.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wire::ending::{Flow, Traffic};

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    fn take(&self) -> u64 {
        self.0.swap(0, Relaxed)
    }
}

#[derive(Default)]
pub struct FlowCounter {
    messages: Counter,
    bytes: Counter,
}

impl FlowCounter {
    pub fn add_message(&self, bytes: u64) {
        self.messages.add(1);
        self.bytes.add(bytes);
    }

    fn take(&self) -> Flow {
        Flow { messages: self.messages.take(), bytes: self.bytes.take() }
    }
}

/// The fields of [`Traffic`] that a link knows.
#[derive(Default)]
pub struct Counters {
    pub sent: FlowCounter,
    pub received: FlowCounter,
    pub system: FlowCounter,
    pub retransmitted: Counter,
    pub rejected: Counter,
}

impl Counters {
    pub fn take(&self) -> Traffic {
        Traffic {
            sent: self.sent.take(),
            received: self.received.take(),
            local: Flow::default(),
            system: self.system.take(),
            retransmitted: self.retransmitted.take(),
            rejected: self.rejected.take(),
        }
    }
}
