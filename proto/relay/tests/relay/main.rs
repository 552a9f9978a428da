//! Relays and their source, joined by a network that delivers in a random order.

mod machine;

use machine::{Machine, contents};
use relay::{Event, LIFETIME, Message, Ticket};
use wire::Nid;
use wire::io::{Block, FileId, Handle};
use wire::tree::FAN_OUT;

const NODES: u32 = 100;
const SEEDS: u64 = 20;

fn block(index: u64) -> Block {
    Block { index, ..Block::default() }
}

fn fetch(machine: &mut Machine, node: u32, index: u64) {
    machine.act(node, |relay, host| relay.fetch(Ticket(index), block(index), Handle(0), host));
}

fn ask(machine: &mut Machine, node: u32) {
    machine.act(node, |relay, host| relay.ask(Ticket(0), b"name".to_vec(), host));
}

/// The generation of iod's that the node's one answer is from.
fn answer(machine: &mut Machine, node: u32) -> u8 {
    let answers = machine.events(node).into_iter().filter_map(|event| match event {
        Event::Answered(_, answer) => Some(answer.unwrap().bytes[0]),
        _ => None,
    });
    let [generation] = answers.collect::<Vec<_>>().try_into().unwrap();
    generation
}

#[test]
fn iod_serves_its_own_children_alone_in_whatever_order_the_nodes_start() {
    for seed in 0..SEEDS {
        let mut machine = Machine::new(NODES, seed);
        for node in machine.shuffled() {
            machine.start(node);
            (0..6).for_each(|index| fetch(&mut machine, node, index));
            ask(&mut machine, node);
            machine.run(10);
        }
        machine.settle();
        assert_eq!((machine.fetches, machine.questions), (6 * FAN_OUT, FAN_OUT));
        for node in 0..NODES {
            assert!((0..6).all(|index| machine.host(node).cache[&block(index)] == contents(block(index))));
            assert_eq!(machine.events(node).len(), 7);
        }
    }
}

#[test]
fn parents_that_want_nothing_and_keep_nothing_still_pass_blocks_on() {
    let mut machine = Machine::started(NODES, 1);
    let leaves: Vec<_> = (0..NODES).filter(|&node| machine.map.children(node).count() == 0).collect();
    (0..NODES).for_each(|node| machine.host(node).has_room = leaves.contains(&node));
    leaves.iter().for_each(|&node| (0..6).for_each(|index| fetch(&mut machine, node, index)));
    machine.settle();
    for node in leaves {
        assert_eq!(machine.host(node).cache.len(), 6);
    }
}

#[test]
fn what_iod_declines_is_left_to_each_node_and_not_remembered() {
    let mut machine = Machine::started(NODES, 2);
    for declines in [true, false] {
        machine.declines = declines;
        (0..NODES).for_each(|node| fetch(&mut machine, node, 0));
        machine.settle();
        assert!((0..NODES).all(|node| machine.events(node) == [Event::Fetched(Ticket(0), !declines)]));
    }
}

#[test]
fn no_question_that_follows_a_confirmed_change_gets_an_answer_from_before_it() {
    for seed in 0..SEEDS {
        let mut machine = Machine::started(NODES, seed);
        for generation in 1..5 {
            // Some of these are under way, at every stage, when the change comes.
            for node in machine.shuffled().into_iter().take(30) {
                ask(&mut machine, node);
                machine.run(seed as usize % 5);
            }
            let round = machine.change(None);
            while !machine.source.is_forgotten(round) {
                assert_eq!(machine.run(1), 1, "the round is never confirmed");
            }
            (0..NODES).for_each(|node| machine.act(node, |relay, host| relay.ask(Ticket(1), b"name".to_vec(), host)));
            machine.settle();
            for event in (0..NODES).flat_map(|node| machine.events(node)) {
                if let Event::Answered(Ticket(1), answer) = event {
                    assert_eq!(answer.unwrap().bytes[0], generation);
                }
            }
        }
    }
}

#[test]
fn a_change_of_name_disturbs_only_those_who_have_asked_since_the_last_and_a_change_of_file_all() {
    let mut machine = Machine::started(NODES, 3);
    (0..NODES).for_each(|node| ask(&mut machine, node));
    machine.settle();
    // A subtree that has ended is not waited for.
    machine.map.subtree(0).rev().for_each(|node| machine.end(node));
    let staying = (NODES - machine.map.subtree(0).end) as usize;
    for (file, told) in [(None, staying), (None, 0), (Some(FileId::default()), staying)] {
        let round = machine.change(file);
        machine.settle();
        assert!(machine.source.is_forgotten(round));
        assert_eq!((0..NODES).filter(|&node| machine.events(node).contains(&Event::Forget(file))).count(), told);
    }
}

#[test]
fn an_answer_grows_no_younger_by_being_passed_on() {
    let mut machine = Machine::started(NODES, 4);
    ask(&mut machine, 0);
    machine.settle();
    // Another process of the host changes the name, unseen.
    machine.generation = 1;
    for (now, node, generation) in [(LIFETIME - 1, 1, 0), (LIFETIME, 2, 1)] {
        (0..NODES).for_each(|node| machine.host(node).now = now);
        ask(&mut machine, node);
        machine.settle();
        assert_eq!(answer(&mut machine, node), generation);
    }
}

#[test]
fn letters_arrive_once_and_in_order_and_travel_in_batches() {
    for seed in 0..SEEDS {
        let mut machine = Machine::new(NODES, seed);
        let letters = |node: u32| (0..10).map(move |count| vec![node as u8; count * count]);
        for node in machine.shuffled() {
            machine.start(node);
            letters(node).for_each(|letter| machine.act(node, |relay, host| relay.post(&letter, host)));
        }
        machine.settle();
        assert!((0..NODES).all(|node| machine.events(node).into_iter().eq(letters(node).map(Event::Letter))));
        assert!(machine.batches < NODES, "{} batches held {} letters", machine.batches, 10 * NODES);
    }
}

#[test]
fn a_relay_takes_a_bounded_amount_from_a_subtree_whose_letters_cannot_leave() {
    const LETTER: usize = 40 << 10;
    let mut machine = Machine::started(1000, 5);
    machine.is_stalled = true;
    for node in 1..1000 {
        machine.act(node, |relay, host| relay.post(&[7; LETTER], host));
    }
    machine.settle();
    assert!(machine.most_letter_bytes_taken() <= (FAN_OUT as usize + 3) * (64 << 10));
    machine.is_stalled = false;
    machine.settle();
    assert!((1..1000).all(|node| machine.events(node).len() == 1));
}

#[test]
fn the_children_of_a_dead_node_turn_to_iod() {
    for seed in 0..SEEDS {
        let mut machine = Machine::started(NODES, seed);
        (0..NODES).for_each(|node| (0..4).for_each(|index| fetch(&mut machine, node, index)));
        machine.run(seed as usize * 50);
        machine.kill(1);
        machine.settle();
        for node in (0..NODES).filter(|&node| node != 1) {
            assert_eq!(machine.host(node).cache.len(), 4);
            machine.events(node);
            machine.act(node, |relay, host| relay.post(b"still here", host));
            machine.settle();
            assert_eq!(machine.events(node), [Event::Letter(b"still here".to_vec())]);
        }
    }
}

#[test]
fn strangers_are_ignored_and_a_child_cannot_overrun_its_window() {
    let mut machine = Machine::started(NODES, 6);
    for from in [Nid(NODES - 1), Nid(1)] {
        for index in 0..50 {
            let message = Message::Fetch(Ticket(index), block(index), Handle(0));
            machine.act(0, |relay, host| relay.receive(from, message, None, host));
        }
    }
    machine.settle();
    assert_eq!(machine.fetches, 2);
}

#[test]
fn only_a_relays_own_messages_decode() {
    let bytes = [&Message::Block(Ticket(9)).encode(4)[..], b"data"].concat();
    assert_eq!(Message::decode(&bytes), Some((Message::Block(Ticket(9)), &b"data"[..])));
    assert_eq!(Message::decode(&bytes[..2]), None);
    assert_eq!(Message::decode(&wire::encode(&Message::Hello)), None);
    assert!(wire::decode::<Message>(&Message::Hello.encode(0)).is_err());
}
