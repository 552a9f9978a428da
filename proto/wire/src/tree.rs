//! The tree over a job's nodes, whose root is yod. It follows from their number, so no node is told or stores its shape.
//!
//! Nodes are named by their [`index`](NodeRanks::index). A subtree is a range of them: the first is its top, and the
//! others are [`split`] among that one's children. So a subtree's ranks are a range too, and what is gathered from it
//! merges into one.

use crate::{NodeRanks, RankMap};
use core::ops::Range;

/// Children a node, and of yod. Nine levels hold 100,000 nodes.
pub const FAN_OUT: u32 = 4;

/// The subtrees that `nodes` form under one parent. Their sizes differ by one at most.
pub fn split(nodes: Range<u32>) -> impl Iterator<Item = Range<u32>> + Clone {
    let count = nodes.len() as u32;
    let start = move |child: u32| nodes.start + child * (count / FAN_OUT) + child.min(count % FAN_OUT);
    (0..count.min(FAN_OUT)).map(move |child| start(child)..start(child + 1))
}

/// The subtrees directly under the top of `subtree`.
pub fn under(subtree: Range<u32>) -> impl Iterator<Item = Range<u32>> + Clone {
    split(subtree.start + 1..subtree.end)
}

/// The subtrees that hold node `index` of `count`, from the largest to its own.
fn descent(count: u32, index: u32) -> impl Iterator<Item = Range<u32>> {
    let holds = move |subtree: &Range<u32>| subtree.contains(&index);
    core::iter::successors(split(0..count).find(holds), move |subtree| under(subtree.clone()).find(holds))
}

/// Node `index` of `count`, and all under it.
pub fn subtree(count: u32, index: u32) -> Range<u32> {
    descent(count, index).last().unwrap_or(index..index)
}

/// The parent of node `index` of `count`, unless that is yod.
pub fn parent(count: u32, index: u32) -> Option<u32> {
    descent(count, index).map(|subtree| subtree.start).take_while(|&top| top != index).last()
}

/// How many levels `count` nodes form.
pub fn levels(count: u32) -> u32 {
    core::iter::successors(split(0..count).next(), |subtree| under(subtree.clone()).next()).count() as u32
}

impl RankMap {
    /// yod's children.
    pub fn tops(&self) -> impl Iterator<Item = NodeRanks> {
        split(0..self.node_count()).filter_map(|subtree| self.node_at(subtree.start))
    }

    /// The children of node `index`.
    pub fn children(&self, index: u32) -> impl Iterator<Item = NodeRanks> {
        under(self.subtree(index)).filter_map(|subtree| self.node_at(subtree.start))
    }

    /// The parent of node `index`, unless that is yod.
    pub fn parent(&self, index: u32) -> Option<NodeRanks> {
        self.node_at(parent(self.node_count(), index)?)
    }

    /// Node `index`, and all under it.
    pub fn subtree(&self, index: u32) -> Range<u32> {
        subtree(self.node_count(), index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::vec::Vec;

    #[test]
    fn every_node_is_the_child_of_its_parent_and_of_no_other() {
        for count in (1..=90).chain([1000]) {
            let tops = split(0..count).map(|child| (child, None));
            let others = (0..count).flat_map(|top| under(subtree(count, top)).map(move |child| (child, Some(top))));
            let mut children = Vec::new();
            for (child, top) in tops.chain(others) {
                assert_eq!((parent(count, child.start), &subtree(count, child.start)), (top, &child));
                children.push(child.start);
            }
            children.sort_unstable();
            assert_eq!(children, Vec::from_iter(0..count));
        }
    }

    #[test]
    fn the_levels_grow_with_the_logarithm() {
        assert_eq!([1, 4, 5, 20, 21, 100, 1000, 100_000, u32::MAX].map(levels), [1, 1, 2, 2, 3, 4, 5, 9, 16]);
    }
}
