//! Which rank runs where, as a list of runs whose size does not grow with the job.

use crate::{Nid, Rank};
use alloc::vec::Vec;
use core::ops::Range;
use serde::{Deserialize, Serialize};

/// Consecutive nodes that each hold the same number of consecutive ranks of one program.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The first of the nodes.
    pub first: Nid,
    /// How many nodes.
    pub nodes: u32,
    /// How many ranks each holds.
    pub ranks_a_node: u32,
    /// An index into [`Job::programs`](crate::job::Job::programs).
    pub program: u32,
}

/// One node's part of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRanks {
    /// The node.
    pub nid: Nid,
    /// Its place among the job's nodes.
    pub index: u32,
    /// Its lowest rank, which is local rank 0.
    pub first: Rank,
    /// How many ranks it holds.
    pub count: u32,
    /// An index into [`Job::programs`](crate::job::Job::programs).
    pub program: u32,
}

impl NodeRanks {
    /// The node's ranks, lowest first.
    pub fn ranks(self) -> impl Iterator<Item = Rank> {
        (self.first.0..self.first.0 + self.count).map(Rank)
    }
}

/// Runs in rank order. None is empty, no node is in two, and ranks and nids stay within their limits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Run>")]
pub struct RankMap(Vec<Run>);

impl TryFrom<Vec<Run>> for RankMap {
    type Error = &'static str;

    fn try_from(runs: Vec<Run>) -> Result<Self, Self::Error> {
        if runs.is_empty() || runs.iter().any(|run| run.nodes == 0 || run.ranks_a_node == 0) {
            return Err("a job needs at least one rank on each of its nodes");
        }
        let mut spans: Vec<_> = runs.iter().map(|run| (run.first.0, run.first.0.saturating_add(run.nodes))).collect();
        spans.sort_unstable();
        if spans.windows(2).any(|pair| pair[0].1 > pair[1].0) || spans.iter().any(|span| span.1 > Nid::SERVICE.0) {
            return Err("a node is named twice, or is not a compute node");
        }
        let ranks: u64 = runs.iter().map(|run| u64::from(run.nodes) * u64::from(run.ranks_a_node)).sum();
        if ranks > u64::from(Self::MAX_RANKS) {
            return Err("a job has at most 2147483647 ranks");
        }
        Ok(Self(runs))
    }
}

impl RankMap {
    /// MPI counts ranks in an `int`.
    pub const MAX_RANKS: u32 = i32::MAX as u32;

    /// The runs, in rank order.
    pub fn runs(&self) -> &[Run] {
        &self.0
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.0.iter().map(|run| run.nodes * run.ranks_a_node).sum()
    }

    /// How many nodes the job has.
    pub fn node_count(&self) -> u32 {
        self.0.iter().map(|run| run.nodes).sum()
    }

    /// Every node, in rank order.
    pub fn nodes(&self) -> impl Iterator<Item = NodeRanks> {
        self.starts().flat_map(|(run, start)| (0..run.nodes).map(move |offset| step(run, start, offset)))
    }

    /// The job's node number `index`.
    pub fn node_at(&self, index: u32) -> Option<NodeRanks> {
        self.find(|_, start| index.checked_sub(start.index))
    }

    /// The part of the job on node `nid`.
    pub fn node(&self, nid: Nid) -> Option<NodeRanks> {
        self.find(|run, _| nid.0.checked_sub(run.first.0))
    }

    /// The node that holds `rank`.
    pub fn node_of(&self, rank: Rank) -> Option<NodeRanks> {
        self.find(|run, start| Some(rank.0.checked_sub(start.first.0)? / run.ranks_a_node))
    }

    /// The ranks of the nodes with these indices.
    pub fn ranks_of(&self, nodes: Range<u32>) -> Range<u32> {
        let first = |index| self.node_at(index).map_or_else(|| self.size(), |node| node.first.0);
        first(nodes.start)..first(nodes.end)
    }

    /// The first node for which `offset_in` gives an offset that lies within the run.
    fn find(&self, offset_in: impl Fn(Run, NodeRanks) -> Option<u32>) -> Option<NodeRanks> {
        self.starts().find_map(|(run, start)| {
            offset_in(run, start).filter(|&offset| offset < run.nodes).map(|offset| step(run, start, offset))
        })
    }

    /// Each run with its first node.
    fn starts(&self) -> impl Iterator<Item = (Run, NodeRanks)> {
        self.0.iter().scan((0, 0), |(index, rank), &run| {
            let (nid, count, program) = (run.first, run.ranks_a_node, run.program);
            let start = NodeRanks { nid, index: *index, first: Rank(*rank), count, program };
            *index += run.nodes;
            *rank += run.nodes * count;
            Some((run, start))
        })
    }
}

/// The node `offset` places after `start` in `run`.
fn step(run: Run, start: NodeRanks, offset: u32) -> NodeRanks {
    let first = Rank(start.first.0 + offset * run.ranks_a_node);
    NodeRanks { nid: Nid(start.nid.0 + offset), index: start.index + offset, first, ..start }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::vec;

    fn run(first: u32, nodes: u32, ranks_a_node: u32) -> Run {
        Run { first: Nid(first), nodes, ranks_a_node, program: 0 }
    }

    #[test]
    fn every_look_up_agrees_with_the_list_of_nodes() {
        let map = RankMap::try_from(vec![run(7, 2, 4), run(0, 1, 2)]).unwrap();
        let listed: Vec<_> = map.nodes().map(|node| (node.nid.0, node.first.0, node.count)).collect();
        assert_eq!(listed, [(7, 0, 4), (8, 4, 4), (0, 8, 2)]);
        for node in map.nodes() {
            assert_eq!(map.node(node.nid), Some(node));
            assert_eq!(map.node_at(node.index), Some(node));
            assert!(node.ranks().all(|rank| map.node_of(rank) == Some(node)));
        }
        assert_eq!((map.size(), map.node_count()), (10, 3));
        assert_eq!((map.node(Nid(1)), map.node_at(3), map.node_of(Rank(10))), (None, None, None));
    }

    #[test]
    fn impossible_maps_do_not_decode() {
        for runs in [vec![], vec![run(0, 0, 1)], vec![run(0, 2, 1), run(1, 1, 1)], vec![run(0, 1 << 20, 1 << 11)]] {
            assert!(crate::decode::<RankMap>(&crate::encode(&runs)).is_err(), "{runs:?}");
        }
    }
}
