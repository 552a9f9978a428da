//! Names for what iod holds open.

use crate::Rank;
use serde::{Deserialize, Serialize};

/// A rank can inherit descriptors below this number.
pub const INHERITED: u32 = 4;

const SHARED_BIT: u64 = 1 << 62;
const INHERITED_BIT: u64 = 1 << 63;

/// Something that iod holds open, for one node unless it is [shared](Handle::shared). It is never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Handle(pub u64);

impl Handle {
    /// A handle that was given over the tree. Every node may use it, and none closes it.
    pub fn shared(number: u64) -> Self {
        Self(SHARED_BIT | number)
    }

    /// Whether it is [shared](Handle::shared).
    pub fn is_shared(self) -> bool {
        self.0 & (SHARED_BIT | INHERITED_BIT) == SHARED_BIT
    }

    /// The descriptor that `rank` starts with under `number`, which its node may use without having asked for it.
    /// If it is a stream, the requests and notices about it travel over the tree.
    pub fn inherited(rank: Rank, number: u32) -> Self {
        Self(INHERITED_BIT | u64::from(number) << u32::BITS | u64::from(rank.0))
    }

    /// The rank and the number, if it is [inherited](Handle::inherited).
    pub fn as_inherited(self) -> Option<(Rank, u32)> {
        let (rank, number) = (Rank(self.0 as u32), (self.0 >> u32::BITS) as u32 % INHERITED);
        (self == Self::inherited(rank, number)).then_some((rank, number))
    }
}
