use super::*;

const GIB: u64 = 1 << 30;
const HOST: Host =
    Host { cores: 6, max_node_cores: 255, memory_a_core: 2 * GIB, available_memory: 16 * GIB, total_memory: 32 * GIB };
const EACH: Resources = Resources { cores: 1, heap: None, stack: 16 << 20, image: 0, small_pages: false };

/// A size of 0 is `all`, 0 ranks a node is the default, and so is an empty shape.
fn plan(size: u32, ranks_a_node: u32, depth: u32, nodes: &str) -> Result<Plan, String> {
    let subsets = &[subset(size, ranks_a_node, "")];
    Plan::to_boot(Wish { subsets, depth, spare_cores: 0 }, nodes.parse().ok().as_ref(), HOST)
}

fn subset(size: u32, ranks_a_node: u32, list: &str) -> Subset {
    let size = Some(if size == 0 { Size::All } else { Size::Ranks(size) });
    let ranks_a_node = Some(ranks_a_node).filter(|&ranks| ranks > 0);
    Subset { size, ranks_a_node, list: list.parse().ok(), ..Subset::default() }
}

fn wish(subsets: &[Subset]) -> Wish<'_> {
    Wish { subsets, depth: 1, spare_cores: 0 }
}

fn boot(subsets: &[Subset], nodes: &str) -> Result<Plan, String> {
    Plan::to_boot(wish(subsets), nodes.parse().ok().as_ref(), HOST)
}

/// Each node's id, cores and ranks.
fn layout(plan: Result<Plan, String>) -> Vec<(u32, u32, u32)> {
    let plan = plan.unwrap();
    plan.map.nodes().map(|node| (node.nid.0, plan.cores_of(node.nid), node.count)).collect()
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
        (plan(11, 0, 1, "2x4,1x2"), "nodes 0..2 (2x4,1x2) hold 10 ranks of 1 core, not 11"),
        (plan(3, 1, 2, "2x4"), "nodes 0..1 (2x4) hold 2 ranks of 2 cores at 1 a node, not 3"),
        (plan(9, 3, 1, "2x4,1x2"), "hold 6 ranks of 1 core at 3 a node, not 9"),
        (plan(0, 0, 8, "2x4"), "hold 0 ranks of 8 cores"),
        (plan(256, 0, 1, ""), "at most 255 cores, not 256"),
        (plan(1 << 30, 0, 1 << 30, ""), "at most 255 cores"),
        (plan(1 << 30, 1, 1, ""), "a machine has at most"),
        (boot(&[subset(1, 0, "1..2")], "2x4"), "node 2, which -list names, is not available"),
        (boot(&[subset(5, 2, "4,9")], ""), "need 3 nodes, and -list names 2"),
        (boot(&[subset(1, 0, "1"), subset(1, 0, "1")], "2x4"), "no node is left for 1 rank"),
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

#[test]
fn listed_nodes_are_used_in_the_order_given() {
    assert_eq!(layout(boot(&[subset(7, 0, "9,2..3")], "")), [(9, 3, 3), (2, 3, 3), (3, 1, 1)]);
    assert_eq!(layout(boot(&[subset(0, 2, "5-6")], "")), [(5, 2, 2), (6, 2, 2)]);
    assert_eq!(layout(boot(&[subset(5, 0, "2,0")], "2x4,1x2")), [(2, 2, 2), (0, 4, 3)]);
    assert_eq!(layout(boot(&[subset(1, 0, "7..16000000")], "")), [(7, 1, 1)]);
}

#[test]
fn subsets_have_whole_nodes_and_leave_listed_ones_alone() {
    let plan = boot(&[subset(3, 2, ""), subset(1, 0, "1"), subset(0, 0, ""), subset(2, 1, "")], "7x4");
    let programs: Vec<_> = plan.as_ref().unwrap().map.nodes().map(|node| node.program).collect();
    assert_eq!(programs, [0, 0, 1, 2, 2, 3, 3]);
    assert_eq!(layout(plan), [(0, 4, 2), (2, 4, 1), (1, 4, 1), (5, 4, 4), (6, 4, 4), (3, 4, 1), (4, 4, 1)]);
}

#[test]
fn a_small_subset_does_not_take_the_node_that_a_large_one_needs() {
    assert_eq!(layout(boot(&[subset(2, 0, ""), subset(4, 0, "")], "1x4,1x2")), [(1, 2, 2), (0, 4, 4)]);
}

#[test]
fn a_job_takes_the_shortest_stretch_that_holds_it() {
    let free =
        [(0, 3, 2), (4, 1, 2), (5, 1, 2), (8, 1, 2)].map(|(at, count, cores)| Span { first: Nid(at), count, cores });
    let nids = |size| Vec::from_iter(layout(Plan::on(wish(&[subset(size, 0, "")]), &free)).iter().map(|node| node.0));
    assert_eq!([2, 4, 5, 8].map(nids), [vec![8], vec![4, 5], vec![0, 1, 2], vec![0, 1, 2, 4]]);
    assert_eq!(nids(0), [0, 1, 2, 4, 5, 8]);
}

#[test]
fn a_core_is_kept_spare_unless_the_job_needs_it() {
    let spare = |size, nodes: &str| {
        let subsets = [subset(size, 0, "")];
        layout(Plan::to_boot(Wish { spare_cores: 1, ..wish(&subsets) }, nodes.parse().ok().as_ref(), HOST))
    };
    assert_eq!(spare(2, ""), [(0, 3, 2)]);
    assert_eq!(spare(6, "2x4"), [(0, 4, 3), (1, 4, 3)]);
    assert_eq!(spare(7, "2x4"), [(0, 4, 4), (1, 4, 3)]);
}
