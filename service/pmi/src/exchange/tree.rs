//! A server's place in [`wire::tree`], where each node stands for its host.

use serde::{Deserialize, Serialize};
use std::ops::Range;
use wire::{Nid, Rank, RankMap};

/// The other end of a message between the servers of one job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Peer {
    /// yod, at the root.
    Launcher,
    /// The agent of this node's host.
    Host(Nid),
}

/// Which part of a job a server has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// All of it, in yod.
    Alone,
    /// No rank. It is yod's, above the hosts.
    Launcher,
    /// The ranks of the node with this index.
    Host(u32),
}

/// The tree, as one server sees it.
#[derive(Debug, Clone)]
pub struct Tree {
    /// The ranks that the server has.
    pub ranks: Range<u32>,
    /// The server above it.
    pub parent: Option<Peer>,
    /// The hosts directly under it, each with the ranks of its subtree.
    children: Vec<(Peer, Range<u32>)>,
    size: u32,
}

impl Tree {
    pub fn new(map: &RankMap, place: Place) -> Self {
        let size = map.size();
        let (ranks, parent, children) = match place {
            Place::Alone => (0..size, None, Vec::new()),
            Place::Launcher => (0..0, None, map.tops().collect()),
            Place::Host(index) => {
                let parent = map.parent(index).map_or(Peer::Launcher, |parent| Peer::Host(parent.nid));
                (map.ranks_of(index..index + 1), Some(parent), map.children(index).collect())
            }
        };
        let children = children.iter().map(|top| (Peer::Host(top.nid), map.ranks_of(map.subtree(top.index))));
        Self { ranks, parent, children: children.collect(), size }
    }

    /// The hosts directly under this one.
    pub fn children(&self) -> impl Iterator<Item = Peer> {
        self.children.iter().map(|&(child, _)| child)
    }

    /// Whether every rank is here or under here.
    pub fn holds_all(&self) -> bool {
        self.ranks.len() + self.children.iter().map(|(_, ranks)| ranks.len()).sum::<usize>() == self.size as usize
    }

    /// The neighbour on the way to the host of `rank`, unless that is this one or there is no such rank.
    pub fn toward(&self, Rank(rank): Rank) -> Option<Peer> {
        let child = self.children.iter().find(|(_, ranks)| ranks.contains(&rank)).map(|&(child, _)| child);
        child.or(self.parent.filter(|_| rank < self.size && !self.ranks.contains(&rank)))
    }
}
