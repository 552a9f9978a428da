//! The tree over a job's nodes. It follows from the rank map, so no node is told or stores its shape.

use wire::{Nid, NodeRanks, RankMap};

/// Children a node. Nine levels hold 100,000 nodes.
pub const FAN_OUT: u32 = 4;

/// The nodes directly under `node`.
pub fn children(map: &RankMap, node: NodeRanks) -> impl Iterator<Item = Nid> {
    (1..=FAN_OUT).map_while(move |child| Some(map.node_at(node.index * FAN_OUT + child)?.nid))
}
