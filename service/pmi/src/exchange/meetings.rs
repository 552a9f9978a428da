//! Barriers and fences. Each is gathered up to the lowest server that has every member under it, and then sent down.

use super::tree::{Peer, Tree};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use wire::Rank;

/// Something that ranks wait at until all its members have come.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Meeting {
    /// PMI-1's barrier, of every rank.
    Barrier,
    /// A PMIx fence of every rank.
    Fence,
    /// A PMIx fence of these ranks.
    FenceOf(BTreeSet<Rank>),
}

/// Where a meeting's members are, as one host sees it.
pub struct Members {
    /// Whether the host has some itself.
    pub here: bool,
    /// The children that have some at or under them.
    pub below: Vec<Peer>,
    /// The parent, if there are others.
    pub above: Option<Peer>,
}

impl Meeting {
    pub fn members(&self, tree: &Tree) -> Members {
        let Self::FenceOf(ranks) = self else {
            let above = tree.parent.filter(|_| !tree.holds_all());
            return Members { here: !tree.ranks.is_empty(), below: tree.children().collect(), above };
        };
        let ways: BTreeSet<_> = ranks.iter().filter_map(|&rank| tree.toward(rank)).collect();
        let own = &tree.ranks;
        Members {
            here: ranks.range(Rank(own.start)..Rank(own.end)).next().is_some(),
            below: tree.children().filter(|child| ways.contains(child)).collect(),
            above: tree.parent.filter(|parent| ways.contains(parent)),
        }
    }
}

/// What has been brought to meetings that still wait for someone, by the child that brought it, or `None` for the
/// host's own ranks. The same ranks may meet again and again, so each has a queue.
#[derive(Default)]
pub struct Lobby(BTreeMap<(Meeting, Option<Peer>), VecDeque<Vec<u8>>>);

impl Lobby {
    /// Adds what `from` brought. Once everyone at and under this host has come, returns all that they brought.
    pub fn arrive(
        &mut self,
        meeting: &Meeting,
        members: &Members,
        from: Option<Peer>,
        data: Vec<u8>,
    ) -> Option<Vec<u8>> {
        self.0.entry((meeting.clone(), from)).or_default().push_back(data);
        let sources = members.here.then_some(None).into_iter().chain(members.below.iter().copied().map(Some));
        let awaited: Vec<_> = sources.map(|source| (meeting.clone(), source)).collect();
        if !awaited.iter().all(|key| self.0.contains_key(key)) {
            return None;
        }
        let brought: Vec<_> = awaited.iter().filter_map(|key| self.0.get_mut(key)?.pop_front()).collect();
        self.0.retain(|_, queue| !queue.is_empty());
        Some(brought.concat())
    }
}
