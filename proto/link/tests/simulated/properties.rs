//! What holds for any traffic and any faults.

use crate::world::{DATAGRAM, Faults, LATENCY, MILLISECOND, SECOND, World};
use link::Channel;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

#[derive(Debug, Clone)]
enum Step {
    Send { from: usize, to: usize, channel: Channel, len: u64 },
    Allow { node: usize, channel: Channel, pieces: usize },
    Replay(prop::sample::Index),
    Wait(u64),
}

fn faults() -> impl Strategy<Value = Faults> {
    (0..25u64, 0..20u64, 0..40u64, 0..10u64, 0..10u64).prop_map(|(drop, dup, reorder, corrupt, unsent)| Faults {
        drop,
        dup,
        reorder,
        corrupt,
        unsent,
    })
}

fn steps(nodes: usize) -> impl Strategy<Value = Vec<Step>> {
    let channel = || select(&Channel::ALL[..]);
    let len = prop_oneof![Just(0), 0..100u64, 0..2 * DATAGRAM as u64, 0..40 * DATAGRAM as u64];
    let step = prop_oneof![
        10 => (0..nodes, 0..nodes, channel(), len).prop_map(|(from, to, channel, len)| Step::Send { from, to, channel, len }),
        2 => (0..nodes, channel(), prop_oneof![0..20usize, Just(usize::MAX)])
            .prop_map(|(node, channel, pieces)| Step::Allow { node, channel, pieces }),
        2 => any::<prop::sample::Index>().prop_map(Step::Replay),
        4 => prop_oneof![0..4 * LATENCY, 0..20 * MILLISECOND].prop_map(Step::Wait),
    ];
    vec(step, 1..150)
}

fn play(world: &mut World, steps: Vec<Step>) {
    for step in steps {
        match step {
            Step::Send { from, to, channel, len } => drop(world.send(from, to, channel, len)),
            Step::Allow { node, channel, pieces } => world.allow(node, channel, pieces),
            Step::Replay(index) if world.datagrams() > 0 => {
                let (to, datagram) = index.get(&world.medium.borrow().log).clone();
                world.inject(to, &datagram);
            }
            Step::Replay(_) => {}
            Step::Wait(span) => world.run_for(span),
        }
    }
}

fn open_all(world: &World) {
    for node in 0..world.nodes.len() {
        Channel::ALL.into_iter().for_each(|channel| world.allow(node, channel, usize::MAX));
    }
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(cases) }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn delivery_is_exactly_once_and_in_order(seed: u64, faults in faults(), pool in 0..70usize, steps in steps(3)) {
        let mut world = World::new(seed, 3, faults, |config| config.early_bytes = pool * DATAGRAM);
        play(&mut world, steps);
        open_all(&world);
        world.finish();
    }

    #[test]
    fn so_it_is_when_peers_keep_leaving_the_table(seed: u64, faults in faults(), peers in 1..4usize, steps in steps(6)) {
        let mut world = World::new(seed, 6, faults, |config| (config.peers, config.reserved) = (peers, peers / 2));
        play(&mut world, steps);
        open_all(&world);
        world.finish();
    }

    #[test]
    fn a_restart_leaves_no_message_undecided(seed: u64, faults in faults(), before in steps(3), after in steps(3)) {
        let mut world = World::new(seed, 3, faults, |config| (config.peers, config.reserved) = (2, 0));
        play(&mut world, before);
        world.restart(0);
        play(&mut world, after);
        open_all(&world);
        world.settle();
        prop_assert!(world.sent.iter().all(|message| message.outcome.get().is_some()));
        prop_assert!(world.nodes.iter().all(|node| node.lost.borrow().iter().all(|&peer| peer == 0)));
    }

    #[test]
    fn arbitrary_bytes_are_rejected(datagrams in vec(vec(any::<u8>(), 0..300), 1..10)) {
        let world = World::pair();
        for datagram in &datagrams {
            world.inject(0, datagram);
            prop_assert_eq!(link::frame::datagram(datagram), None);
        }
        prop_assert_eq!((world.nodes[0].link.take_traffic().rejected, world.datagrams()), (datagrams.len() as u64, 0));
    }
}

proptest! {
    #![proptest_config(seeded(3))]

    #[test]
    fn sixty_four_peers_share_tables_of_four(seed: u64, faults in faults()) {
        let mut world = World::new(seed, 64, faults, |config| (config.peers, config.reserved) = (4, 1));
        for (from, to) in (0..64).flat_map(|from| (0..64).map(move |to| (from, to))).filter(|(from, to)| from != to) {
            let channel = Channel::ALL[(from + to).min(from % 8) % 3];
            world.send(from, to, channel, (from * to) as u64 % 1500);
        }
        world.run_for(SECOND / 10);
        (1..64).for_each(|from| drop(world.send(from, 0, Channel::Application, 3000)));
        world.finish();
    }
}
