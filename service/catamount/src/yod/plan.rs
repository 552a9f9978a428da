//! Which rank runs on which node, and how large the nodes are. It looks at nothing but its arguments, and its cost
//! does not grow with the job.

use super::options::Size;
use crate::units::{count, size};
use machine::{Group, Node, Shape};
use qk_abi::boot::MIN_MEMORY;
use qk_abi::layout::LARGE_PAGE;
use wire::job::Resources;
use wire::{Core, Cores, Nid, NodeRanks, Rank, RankMap, Run};

/// What the user asked for.
#[derive(Debug, Clone, Copy)]
pub struct Wish<'a> {
    /// How many ranks.
    pub size: Size,
    /// How many a node, or `None` to fill each.
    pub ranks_a_node: Option<u32>,
    /// Cores a rank.
    pub depth: u32,
    /// Cores beyond its ranks' for each node that is made to fit.
    pub spare_cores: u32,
    /// The nodes, or `None` for just those that the job needs.
    pub nodes: Option<&'a Shape>,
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

/// Where each rank runs. Every node of the map is in the shape, and has the cores that its ranks need.
#[derive(Debug, Clone)]
pub struct Plan {
    /// Which rank runs on which node.
    pub map: RankMap,
    /// The sizes of the nodes. Some may hold no rank.
    pub shape: Shape,
    depth: u32,
}

impl Plan {
    /// Places the ranks, or says what is missing.
    pub fn new(wish: Wish<'_>, host: Host) -> Result<Self, String> {
        let ranks = match (wish.size, wish.nodes) {
            (Size::Ranks(ranks), _) => ranks,
            (Size::All, None) => (host.cores.saturating_sub(wish.spare_cores) / wish.depth).max(1),
            (Size::All, Some(shape)) => capacity(shape, wish).clamp(1, RankMap::MAX_RANKS.into()) as u32,
        };
        let shape = match wish.nodes {
            Some(shape) => shape.clone(),
            None => just_enough(ranks, wish)?,
        };
        if let Some((_, group)) = shape.groups().find(|(_, group)| group.cores > host.max_node_cores) {
            return Err(too_large(group.cores.into(), host.max_node_cores));
        }
        Ok(Self { map: place(ranks, wish, &shape)?, shape, depth: wish.depth })
    }

    /// The cores of `rank`, which is one of `node`'s.
    pub fn cores(&self, node: NodeRanks, rank: Rank) -> Cores {
        Cores { first: Core((rank.0 - node.first.0) * self.depth), count: self.depth }
    }

    /// The nodes whose ranks take every core.
    pub fn full_nodes(&self) -> impl Iterator<Item = Nid> {
        let is_full = |node: &NodeRanks| self.shape.cores_of(node.nid) == Some(node.count * self.depth);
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
        let node = |ranks: NodeRanks| {
            let cores = self.shape.cores_of(ranks.nid).expect("the map was made from the shape");
            // Where ranks need more than the default, the node needs a quarter as much again for what they share.
            let needed =
                each.heap.unwrap_or(0).saturating_add(each.stack).saturating_mul(5 * u64::from(ranks.count)) / 4;
            Node {
                nid: ranks.nid,
                cores,
                memory: needed.max(host.memory_a_core * u64::from(cores)).min(host.total_memory),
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

/// How many ranks the nodes hold.
fn capacity(shape: &Shape, wish: Wish<'_>) -> u64 {
    let holds = |group: Group| wish.ranks_a_node.unwrap_or(u32::MAX).min(group.cores / wish.depth);
    shape.groups().map(|(_, group)| u64::from(group.count) * u64::from(holds(group))).sum()
}

/// Nodes with only the spare cores that were asked for.
fn just_enough(ranks: u32, wish: Wish<'_>) -> Result<Shape, String> {
    let each = wish.ranks_a_node.unwrap_or(ranks).min(ranks);
    let cores = u64::from(each) * u64::from(wish.depth) + u64::from(wish.spare_cores);
    let cores = u32::try_from(cores).map_err(|_| format!("no node has the {cores} cores that the job needs"))?;
    let last = Group { count: (ranks % each).min(1), cores: ranks % each * wish.depth + wish.spare_cores };
    let groups = [Group { count: ranks / each, cores }, last];
    Shape::new(groups).map_err(|error| format!("the job does not fit: {error}"))
}

fn too_large(cores: u64, most: u32) -> String {
    format!("the job does not fit: a node has at most {most} cores, not {cores}; use more nodes, with -N or -nodes")
}

/// Fills the nodes in order.
fn place(ranks: u32, wish: Wish<'_>, shape: &Shape) -> Result<RankMap, String> {
    let mut runs = Vec::new();
    let mut left = ranks;
    for (first, group) in shape.groups() {
        let fits = group.cores / wish.depth;
        let each = wish.ranks_a_node.unwrap_or(fits).min(left);
        if each > fits {
            let (has, needed) = (count(group.cores, "core"), u64::from(each) * u64::from(wish.depth));
            let ranks = count(each, "rank");
            return Err(format!("the job does not fit: node {first} has {has}, and needs {needed} for {ranks}"));
        }
        let Some(full) = left.checked_div(each).map(|full| full.min(group.count)) else { continue };
        runs.push(Run { first, nodes: full, ranks_a_node: each, program: 0 });
        left -= full * each;
        if left > 0 && full < group.count {
            runs.push(Run { first: Nid(first.0 + full), nodes: 1, ranks_a_node: left, program: 0 });
            left = 0;
        }
    }
    if left > 0 {
        let each = wish.ranks_a_node.map(|each| format!(" at {each} a node")).unwrap_or_default();
        let (held, cores) = (count(ranks - left, "rank"), count(wish.depth, "core"));
        return Err(format!("the job does not fit: nodes {shape} hold {held} of {cores}{each}, and it has {ranks}"));
    }
    Ok(RankMap::try_from(runs)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;
    const HOST: Host = Host {
        cores: 6,
        max_node_cores: 255,
        memory_a_core: 2 * GIB,
        available_memory: 16 * GIB,
        total_memory: 32 * GIB,
    };
    const EACH: Resources = Resources { cores: 1, heap: None, stack: 16 << 20, small_pages: false };

    /// A size of 0 is `all`, 0 ranks a node is the default, and so is an empty shape.
    fn plan(size: u32, ranks_a_node: u32, depth: u32, nodes: &str) -> Result<Plan, String> {
        let size = if size == 0 { Size::All } else { Size::Ranks(size) };
        let ranks_a_node = Some(ranks_a_node).filter(|&ranks| ranks > 0);
        Plan::new(Wish { size, ranks_a_node, depth, spare_cores: 0, nodes: nodes.parse().ok().as_ref() }, HOST)
    }

    /// Each node's id, cores and ranks.
    fn layout(plan: Result<Plan, String>) -> Vec<(u32, u32, u32)> {
        let plan = plan.unwrap();
        plan.map.nodes().map(|node| (node.nid.0, plan.shape.cores_of(node.nid).unwrap(), node.count)).collect()
    }

    #[test]
    fn default_nodes_have_just_the_cores_that_the_job_needs() {
        assert_eq!(layout(plan(3, 0, 2, "")), [(0, 6, 3)]);
        assert_eq!(layout(plan(5, 2, 1, "")), [(0, 2, 2), (1, 2, 2), (2, 1, 1)]);
        assert_eq!(layout(plan(2, 4, 1, "")), [(0, 2, 2)]);
        assert_eq!(layout(plan(0, 0, 2, "")), [(0, 6, 3)]);
    }

    #[test]
    fn given_nodes_fill_in_order() {
        assert_eq!(layout(plan(10, 0, 1, "2x4,1x2")), [(0, 4, 4), (1, 4, 4), (2, 2, 2)]);
        assert_eq!(layout(plan(0, 0, 1, "2x4,1x2")), [(0, 4, 4), (1, 4, 4), (2, 2, 2)]);
        assert_eq!(layout(plan(5, 0, 1, "3x4,1x2")), [(0, 4, 4), (1, 4, 1)]);
        assert_eq!(layout(plan(7, 3, 1, "2x4,1x2")), [(0, 4, 3), (1, 4, 3), (2, 2, 1)]);
        assert_eq!(layout(plan(3, 0, 2, "1x5,1x1,1x2")), [(0, 5, 2), (2, 2, 1)]);
    }

    #[test]
    fn a_job_that_does_not_fit_says_what_is_missing() {
        for (plan, phrase) in [
            (plan(11, 0, 1, "2x4,1x2"), "nodes 2x4,1x2 hold 10 ranks of 1 core, and it has 11"),
            (plan(3, 1, 2, "2x4"), "nodes 2x4 hold 2 ranks of 2 cores at 1 a node, and it has 3"),
            (plan(9, 3, 1, "2x4,1x2"), "node 2 has 2 cores, and needs 3 for 3 ranks"),
            (plan(0, 0, 8, "2x4"), "hold 0 ranks of 8 cores"),
            (plan(256, 0, 1, ""), "at most 255 cores, not 256"),
            (plan(1 << 30, 0, 1 << 30, ""), "no node has"),
            (plan(1 << 30, 1, 1, ""), "a machine has at most"),
        ] {
            assert!(plan.as_ref().unwrap_err().contains(phrase), "{plan:?}");
        }
    }

    #[test]
    fn the_largest_job_is_two_runs_and_is_not_booted_here() {
        let plan = plan(RankMap::MAX_RANKS, 200, 1, "").unwrap();
        assert_eq!((plan.map.size(), plan.map.runs().len()), (RankMap::MAX_RANKS, 2));
        assert!(plan.nodes(None, EACH, HOST).unwrap_err().contains("one host runs at most"));
    }

    #[test]
    fn default_memory_follows_the_cores_and_the_heap_until_the_host_is_short() {
        let gib = |size, memory, heap| {
            let nodes = plan(size, 4, 1, "").unwrap().nodes(memory, Resources { heap, ..EACH }, HOST)?;
            Ok::<Vec<_>, String>(nodes.iter().map(|node| node.memory / GIB).collect())
        };
        assert_eq!(gib(5, None, None), Ok(vec![8, 2]));
        assert_eq!(gib(12, None, None), Ok(vec![4, 4, 4]));
        assert_eq!(gib(1, None, Some(8 * GIB)), Ok(vec![10]));
        assert_eq!(gib(5, Some(GIB), None), Ok(vec![1, 1]));
        assert_eq!(gib(1, Some(64 * GIB), None), Err("-mem asks for 64 GiB, and this host has 32 GiB".into()));
    }
}
