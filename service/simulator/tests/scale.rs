//! Small simulated jobs. Time here is virtual and the same in every run, so a busy host changes no figure.

use simulator::{Outcome, Payloads, Setup};
use std::time::Duration;
use wire::Nid;

#[global_allocator]
static ALLOCATOR: simulator::Counting = simulator::Counting;

/// Enough blocks to fill every window.
const PROGRAM: u64 = 2_000_000;

fn setup(nodes: u32) -> Setup {
    Setup { program: PROGRAM, payloads: Payloads::ByReference, ..Setup::new(nodes) }
}

#[track_caller]
fn run(setup: &Setup) -> Outcome {
    let outcome = simulator::run(setup).unwrap();
    assert_eq!(outcome.fault(setup), None, "{outcome:?}");
    outcome
}

#[test]
fn thirty_times_the_nodes_cost_yod_and_each_node_no_more() {
    let [small, large] = [100, 3000].map(|nodes| run(&setup(nodes)));
    for (outcome, nodes) in [(&small, 100), (&large, 3000)] {
        assert_eq!((outcome.lines, outcome.control_messages, outcome.program_bytes), (nodes, 24, 4 * PROGRAM));
        assert!(outcome.elapsed > Some(Duration::from_nanos(4 * PROGRAM * 8 / 10)), "faster than yod's wire");
    }
    let [before, after] = [&small, &large].map(|outcome| outcome.memory.unwrap());
    assert!(after.node.abs_diff(before.node) * 100 <= before.node, "{before:?} and {after:?}");
    assert!(after.leaf.abs_diff(before.leaf) * 100 <= before.leaf, "{before:?} and {after:?}");
    assert!(large.io_messages <= 2 * small.io_messages, "{small:?} and {large:?}");
    // The tree has two more levels.
    assert!(large.elapsed.unwrap() - small.elapsed.unwrap() < Duration::from_millis(4), "{small:?} and {large:?}");
}

#[test]
fn references_behave_as_the_bytes_do_even_with_losses() {
    let setup = Setup { loss: 0.02, ranks_a_node: 3, ..setup(30) };
    let [real, referred] =
        [Payloads::Real, Payloads::ByReference].map(|payloads| run(&Setup { payloads, ..setup.clone() }));
    assert!(real.lines == 90 && real.dropped > 0, "{real:?}");
    assert_eq!(Outcome { memory: None, ..real }, Outcome { memory: None, ..referred });
    let [real, referred] = [real.memory, referred.memory].map(|memory| memory.unwrap().node);
    assert!(real.abs_diff(referred) * 100 <= real, "{real} and {referred}");
}

#[test]
fn a_job_completes_despite_losses() {
    for (nodes, loss, datagram) in [(500, 0.01, 32 << 10), (20, 0.2, 32 << 10), (20, 0.01, 1472)] {
        let outcome = run(&Setup { loss, datagram, ..setup(nodes) });
        assert!(outcome.lines == nodes.into() && outcome.dropped > 0, "{outcome:?}");
    }
}

#[test]
fn ten_dead_nodes_are_all_named_whether_they_die_before_the_load_or_during_it() {
    // A child of yod's with the three generations under it, another, inner nodes, and leaves.
    let dead = [0, 1, 2, 3, 250, 314, 501, 600, 700, 999].map(Nid);
    for (millis, loss) in [(0, 0.0), (0, 0.01), (5, 0.0), (5, 0.01)] {
        let outcome = run(&Setup { dead: dead.into(), dead_after: Duration::from_millis(millis), loss, ..setup(1000) });
        assert_eq!((outcome.lost, outcome.busy_nodes), (dead.into(), 0));
        assert!(millis > 0 || outcome.program_bytes == 0, "a job was loaded on nodes that were not all there");
    }
}

#[test]
fn what_cannot_be_simulated_is_refused() {
    let refusal = |setup| simulator::run(&setup).unwrap_err().to_string();
    assert_eq!(refusal(setup(0)), "the number of nodes must be from 8 to 300000, not 0");
    assert!(refusal(Setup { payloads: Payloads::Real, ..setup(100_000) }).contains("from 8 to 10000, not"));
    assert!(refusal(Setup { loss: f64::NAN, ..setup(8) }).contains("loss"));
    assert!(refusal(Setup { dead: [Nid(8)].into(), ..setup(8) }).contains("from 0 to 7, not 8"));
}
