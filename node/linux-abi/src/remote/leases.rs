//! Whether what the node keeps of a host file is still true.
//!
//! iod tells a node when a rank changes a file that the node has read ahead in, and does so before the writer's call
//! returns. Other processes of the host are not watched: they are seen after an open, a lock or an `fsync`, and the
//! file's attributes and end are not believed for longer than [`FRESH`].

use crate::platform::{Instant, Platform};
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use wire::io::FileId;

/// Nanoseconds for which a file's attributes and its end are believed.
const FRESH: u64 = 250_000_000;

/// Files share this many records of their last change. A collision costs only a request.
const RECORDS: usize = 256;

/// A moment, taken before the request whose answer is to be kept.
#[derive(Debug, Clone, Copy)]
pub struct Stamp {
    changes: u64,
    time: Instant,
    /// How old it was then, which may be longer than the node has been up.
    age: u64,
}

impl Stamp {
    /// Nanoseconds since.
    pub fn age(self, platform: &dyn Platform) -> u64 {
        platform.now().0.saturating_sub(self.time.0).saturating_add(self.age)
    }

    /// The same, but `nanoseconds` earlier.
    pub fn backdated(self, nanoseconds: u64) -> Self {
        Self { age: self.age.saturating_add(nanoseconds), ..self }
    }

    /// The same, but as young as if it were taken now.
    pub fn renewed(self, platform: &dyn Platform) -> Self {
        Self { time: platform.now(), ..self }
    }

    /// Whether it is younger than [`FRESH`].
    pub fn is_fresh(self, platform: &dyn Platform) -> bool {
        self.age(platform) < FRESH
    }
}

/// The changes that the node has heard of.
pub struct Leases {
    changes: AtomicU64,
    last_change: [AtomicU64; RECORDS],
    last_name_change: AtomicU64,
}

impl Leases {
    /// None yet.
    pub fn new() -> Self {
        Self {
            changes: AtomicU64::new(0),
            last_change: [const { AtomicU64::new(0) }; RECORDS],
            last_name_change: AtomicU64::new(0),
        }
    }

    /// The present.
    pub fn stamp(&self, platform: &dyn Platform) -> Stamp {
        Stamp { changes: self.changes.load(SeqCst), time: platform.now(), age: 0 }
    }

    /// Notes that some name or attribute has changed.
    pub fn note_alteration(&self) -> u64 {
        self.changes.fetch_add(1, SeqCst) + 1
    }

    /// Notes that the data of `file` may have changed.
    pub fn expire(&self, file: FileId) {
        self.record(file).fetch_max(self.note_alteration(), SeqCst);
    }

    /// Whether `file` has kept its data since `stamp`.
    pub fn holds(&self, file: FileId, stamp: Stamp) -> bool {
        self.record(file).load(SeqCst) <= stamp.changes
    }

    /// Notes that the answer to a look-up may have changed.
    pub fn expire_names(&self) {
        self.last_name_change.fetch_max(self.note_alteration(), SeqCst);
    }

    /// Whether the answers to look-ups have held since `stamp`.
    pub fn names_hold(&self, stamp: Stamp) -> bool {
        self.last_name_change.load(SeqCst) <= stamp.changes
    }

    /// Whether nothing at all has changed since `stamp`.
    pub fn is_quiet_since(&self, stamp: Stamp) -> bool {
        self.changes.load(SeqCst) == stamp.changes
    }

    fn record(&self, file: FileId) -> &AtomicU64 {
        &self.last_change[(file.device ^ file.inode) as usize % RECORDS]
    }
}
