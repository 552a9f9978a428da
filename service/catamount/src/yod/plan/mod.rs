//! Which rank runs on which node, and how large the nodes are. It looks at nothing but its arguments, and its cost
//! does not grow with the job.

mod place;
#[cfg(test)]
mod tests;

use super::options::{Size, Subset};
use crate::units::size;
use machine::{Node, Shape, ShapeError};
use qk_abi::boot::MIN_MEMORY;
use qk_abi::layout::LARGE_PAGE;
use wire::job::Resources;
use wire::{Core, Cores, Nid, NodeRanks, Rank, RankMap, Run};

/// What the user asked for.
#[derive(Debug, Clone, Copy)]
pub struct Wish<'a> {
    /// The programs, in the order of their ranks.
    pub subsets: &'a [Subset],
    /// Cores a rank.
    pub depth: u32,
    /// Cores of each node that no rank is to have. Nodes that exist go without if the job fits no other way.
    pub spare_cores: u32,
}

/// Consecutive nodes of one size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    /// The first of the nodes.
    pub first: Nid,
    /// How many nodes.
    pub count: u32,
    /// How many cores each has.
    pub cores: u32,
}

impl Span {
    /// The id after its last.
    fn end(self) -> u32 {
        self.first.0 + self.count
    }

    fn contains(self, nid: Nid) -> bool {
        (self.first.0..self.end()).contains(&nid.0)
    }
}

/// What the host has for nodes.
#[derive(Debug, Clone, Copy)]
pub struct Host {
    /// Its cores.
    pub cores: u32,
    /// The most cores that one node can have.
    pub max_node_cores: u32,
    /// The bytes of memory that a core gets by default, if there are enough.
    pub memory_a_core: u64,
    /// The bytes of memory that are free.
    pub available_memory: u64,
    /// The bytes of memory that it has in all.
    pub total_memory: u64,
}

/// Where each rank runs. Every node of the map has the cores that its ranks need.
#[derive(Debug, Clone)]
pub struct Plan {
    /// Which rank runs on which node.
    pub map: RankMap,
    /// The sizes of the nodes. Some may hold no rank.
    spans: Vec<Span>,
    depth: u32,
}

impl Plan {
    /// Places the ranks on some of the `offered` nodes, which are in the order of their ids, or says what is missing.
    ///
    /// The job gets the shortest stretch of consecutive ids that holds it, if one does, which keeps the longer ones
    /// whole for other jobs.
    pub fn on(wish: Wish<'_>, offered: &[Span]) -> Result<Self, String> {
        let mut stretches: Vec<_> = offered.chunk_by(|one, next| one.end() == next.first.0).collect();
        stretches.sort_by_key(|stretch| stretch.iter().map(|span| span.count).sum::<u32>());
        if wish.subsets.iter().any(|subset| subset.size == Some(Size::All)) {
            stretches.clear();
        }
        let runs = stretches.iter().find_map(|stretch| place::place(wish, stretch).ok());
        match runs.map_or_else(|| place::place(wish, offered), Ok) {
            Ok(runs) => Ok(Self { map: RankMap::try_from(runs)?, spans: offered.into(), depth: wish.depth }),
            Err(_) if wish.spare_cores > 0 => Self::on(Wish { spare_cores: 0, ..wish }, offered),
            Err(misfit) => Err(misfit),
        }
    }

    /// Places the ranks on nodes that are yet to be booted: those of `shape`, or else just what the job needs.
    pub fn to_boot(wish: Wish<'_>, shape: Option<&Shape>, host: Host) -> Result<Self, String> {
        let Some(shape) = shape else { return Self::just_enough(wish, host) };
        let spans: Vec<_> =
            shape.groups().map(|(first, group)| Span { first, count: group.count, cores: group.cores }).collect();
        spans.iter().try_for_each(|span| check_cores(span.cores.into(), host))?;
        Self::on(wish, &spans)
    }

    /// Places the ranks as if every id were a node of the greatest size, and then cuts each node down to its ranks.
    fn just_enough(wish: Wish<'_>, host: Host) -> Result<Self, String> {
        let cores_for = |ranks| u64::from(ranks) * u64::from(wish.depth) + u64::from(wish.spare_cores);
        let settle = |subset: &Subset| {
            let listed = subset.list.as_ref().map(|list| list.count());
            let ranks = match (subset.size.unwrap_or(Size::Ranks(1)), listed) {
                (Size::Ranks(ranks), _) => ranks,
                (Size::All, None) => (host.cores.saturating_sub(wish.spare_cores) / wish.depth).max(1),
                (Size::All, Some(nodes)) => nodes.saturating_mul(subset.ranks_a_node.unwrap_or(1)),
            };
            let each = subset.ranks_a_node.unwrap_or(ranks.div_ceil(listed.unwrap_or(1))).min(ranks);
            check_cores(cores_for(each), host).map_err(|misfit| subset.blame(misfit))?;
            if let Some(listed) = listed.filter(|&listed| listed < ranks.div_ceil(each)) {
                let needed = ranks.div_ceil(each);
                let lack = format!("{ranks} ranks at {each} a node need {needed} nodes, and -list names {listed}");
                return Err(subset.blame(format_args!("the job does not fit: {lack}")));
            }
            if ranks.div_ceil(each) > Nid::SERVICE.0 {
                return Err(subset.blame(format_args!("the job does not fit: {}", ShapeError::TooMany)));
            }
            Ok(Subset { size: Some(Size::Ranks(ranks)), ranks_a_node: Some(each), ..subset.clone() })
        };
        let subsets = &wish.subsets.iter().map(settle).collect::<Result<Vec<_>, String>>()?;
        let every_id = Span { first: Nid(0), count: Nid::SERVICE.0, cores: host.max_node_cores };
        let map = RankMap::try_from(place::place(Wish { subsets, ..wish }, &[every_id])?)?;
        let span = |run: &Run| Span { first: run.first, count: run.nodes, cores: cores_for(run.ranks_a_node) as u32 };
        Ok(Self { spans: map.runs().iter().map(span).collect(), map, depth: wish.depth })
    }

    /// One node's part of a plan, in which it has `cores`, and each rank `depth` of them.
    pub fn of_node(node: NodeRanks, cores: u32, depth: u32) -> Self {
        let run = Run { first: node.nid, nodes: 1, ranks_a_node: node.count, program: node.program };
        let map = RankMap::try_from(vec![run]).expect("a node of a map is a map");
        Self { map, spans: vec![Span { first: node.nid, count: 1, cores }], depth }
    }

    /// How many cores node `nid`, which is one of the map's, has.
    pub fn cores_of(&self, nid: Nid) -> u32 {
        self.spans.iter().find(|span| span.contains(nid)).expect("the map was made from the spans").cores
    }

    /// The cores of `rank`, which is one of `node`'s.
    pub fn cores(&self, node: NodeRanks, rank: Rank) -> Cores {
        Cores { first: Core((rank.0 - node.first.0) * self.depth), count: self.depth }
    }

    /// The nodes whose ranks take every core.
    pub fn full_nodes(&self) -> impl Iterator<Item = Nid> {
        let is_full = |node: &NodeRanks| self.cores_of(node.nid) == node.count * self.depth;
        self.map.nodes().filter(is_full).map(|node| node.nid)
    }

    /// The nodes to boot, which are those that hold ranks, each with `memory` or else the default.
    pub fn nodes(&self, memory: Option<u64>, each: Resources, host: Host) -> Result<Vec<Node>, String> {
        if self.map.node_count() > machine::MAX_NODES {
            let (needed, most) = (self.map.node_count(), machine::MAX_NODES);
            return Err(format!("the job needs {needed} nodes, and one host runs at most {most}"));
        }
        if let Some(memory) = memory.filter(|&memory| memory > host.total_memory) {
            return Err(format!("-mem asks for {}, and this host has {}", size(memory), size(host.total_memory)));
        }
        // A program that would crowd a node out gets room for its file, and for a copy of what is writable.
        let for_program = if each.image > host.memory_a_core / 8 { each.image.saturating_mul(2) } else { 0 };
        let node = |ranks: NodeRanks| {
            let cores = self.cores_of(ranks.nid);
            // Where ranks need more than the default, the node needs a quarter as much again for what they share.
            let needed =
                each.heap.unwrap_or(0).saturating_add(each.stack).saturating_mul(5 * u64::from(ranks.count)) / 4;
            Node {
                nid: ranks.nid,
                cores,
                memory: (needed.max(host.memory_a_core * u64::from(cores)))
                    .saturating_add(for_program)
                    .min(host.total_memory),
            }
        };
        let mut nodes: Vec<_> = self.map.nodes().map(node).collect();
        let wanted: u128 = nodes.iter().map(|node| u128::from(node.memory)).sum();
        // A quarter of the host is left for the emulator, and for whatever else runs there.
        let granted = wanted.min((host.available_memory / 4 * 3).into());
        for node in &mut nodes {
            let scaled = (u128::from(node.memory) * granted / wanted) as u64;
            node.memory = memory.unwrap_or(scaled).max(MIN_MEMORY) / LARGE_PAGE * LARGE_PAGE;
        }
        Ok(nodes)
    }
}

fn check_cores(cores: u64, Host { max_node_cores: most, .. }: Host) -> Result<(), String> {
    if cores <= most.into() {
        return Ok(());
    }
    Err(format!(
        "the job does not fit: a node has at most {most} cores, not {cores}; use more nodes, with -N or -nodes"
    ))
}
