//! The servers of many hosts, on a network that keeps each pair's order and no other.

use super::*;
use oorandom::Rand32;
use std::collections::BTreeSet;
use wire::smartmap::Request;
use wire::{Nid, Run};

/// Two levels of the tree, and the start of a third.
const HOSTS: u32 = 23;

/// Hosts of two ranks, whose ids are not their indices. A waiter is a number.
struct Cluster {
    servers: BTreeMap<Peer, Exchange<u32>>,
    wires: BTreeMap<(Peer, Peer), VecDeque<Vec<u8>>>,
    random: Rand32,
    /// Whether yod reads nothing, as when it has been stopped.
    is_stopped: bool,
    told: Vec<Event>,
    done: BTreeMap<u32, Answer>,
    /// How many pieces each server has had.
    received: BTreeMap<Peer, u32>,
}

fn peer(host: u32) -> Peer {
    Peer::Host(Nid(100 + host))
}

fn bytes(text: &str) -> Answer {
    Some(Bytes::from(text))
}

impl Cluster {
    fn new(seed: u64) -> Self {
        let map = RankMap::try_from(vec![Run { first: Nid(100), nodes: HOSTS, ranks_a_node: 2, program: 0 }]).unwrap();
        let server = |place| Exchange::new(&map, place, Arc::new(Roll::new(map.size())));
        let hosts = (0..HOSTS).map(|host| (peer(host), server(Place::Host(host))));
        Self {
            servers: hosts.chain([(Peer::Launcher, server(Place::Launcher))]).collect(),
            wires: BTreeMap::new(),
            random: Rand32::new(seed),
            is_stopped: false,
            told: Vec::new(),
            done: BTreeMap::new(),
            received: BTreeMap::new(),
        }
    }

    fn host(&mut self, host: u32) -> &mut Exchange<u32> {
        self.servers.get_mut(&peer(host)).unwrap()
    }

    /// Delivers pieces in a random order until none is left.
    fn settle(&mut self) {
        loop {
            for (&own, server) in &mut self.servers {
                while let Some(output) = server.output() {
                    match output {
                        Output::Send(to, piece) => {
                            assert!(piece.len() <= post::PIECE + 1);
                            assert!(server.tree.children().chain(server.tree.parent).any(|peer| peer == to));
                            self.wires.entry((own, to)).or_default().push_back(piece);
                        }
                        Output::Tell(event) => self.told.push(event),
                        Output::Done(waiter, answer) => assert_eq!(self.done.insert(waiter, answer), None),
                        Output::Wanted(rank, errand) => {
                            assert!(server.ranks().contains(&rank.0));
                            server.supply(errand, bytes(&format!("of {rank}")));
                        }
                    }
                }
            }
            let is_heard = |to| !self.is_stopped || to != Peer::Launcher;
            let mut busy: Vec<_> =
                self.wires.iter_mut().filter(|((_, to), wire)| is_heard(*to) && !wire.is_empty()).collect();
            if busy.is_empty() {
                return;
            }
            let (&(from, to), wire) = busy.swap_remove(self.random.rand_range(0..busy.len() as u32) as usize);
            *self.received.entry(to).or_default() += 1;
            self.servers.get_mut(&to).unwrap().receive(from, &wire.pop_front().unwrap());
        }
    }

    /// The bytes that `waiter` got, sorted.
    fn sorted(&self, waiter: u32) -> Vec<u8> {
        let mut data = self.done[&waiter].clone().unwrap().into_vec();
        data.sort_unstable();
        data
    }
}

#[test]
fn a_meeting_waits_for_the_last_host_and_gives_everyone_all_that_was_brought() {
    const EACH: usize = 30_000;
    let mut cluster = Cluster::new(1);
    for last in [0, 5, HOSTS - 1] {
        for host in (0..HOSTS).filter(|&host| host != last).chain([last]) {
            assert!(cluster.done.is_empty());
            cluster.host(host).meet(Meeting::Barrier, vec![host as u8; EACH], host);
            cluster.settle();
        }
        let all = cluster.done[&0].clone().unwrap();
        assert!(all.len() > wire::MAX_MESSAGE && all.len() == HOSTS as usize * EACH);
        assert_eq!(
            all.chunks(EACH).map(|part| u32::from(part[EACH - 1])).collect::<BTreeSet<_>>(),
            (0..HOSTS).collect()
        );
        assert!((0..HOSTS).all(|host| cluster.done.remove(&host).flatten().as_ref() == Some(&all)));
    }
}

#[test]
fn fences_of_some_ranks_keep_apart_from_each_other_and_from_their_own_next_round() {
    for seed in 0..30 {
        let mut cluster = Cluster::new(seed);
        let mut some_ranks = |count| (0..count).map(|_| Rank(cluster.random.rand_range(0..2 * HOSTS))).collect();
        let groups: BTreeSet<BTreeSet<_>> = [1, 2, 2, 3, 9].map(&mut some_ranks).into();
        let mut expected = Vec::new();
        for (ranks, round) in groups.iter().flat_map(|ranks| [(ranks, 0), (ranks, 100)]) {
            let hosts: BTreeSet<_> = ranks.iter().map(|rank| rank.0 / 2).collect();
            for &host in &hosts {
                let meeting = Meeting::FenceOf(ranks.clone());
                cluster.host(host).meet(meeting, vec![round + host as u8], expected.len() as u32);
                expected.push(hosts.iter().map(|&host| round + host as u8).collect::<Vec<_>>());
            }
        }
        cluster.settle();
        (0..).zip(expected).for_each(|(waiter, data)| assert_eq!(cluster.sorted(waiter), data, "seed {seed}"));
    }
}

#[test]
fn no_rank_is_let_go_before_yod_has_had_its_event() {
    let mut cluster = Cluster { is_stopped: true, ..Cluster::new(2) };
    for host in 0..HOSTS {
        cluster.host(host).ask(Question::Tell(Event::Initialised(Rank(2 * host))), None);
        cluster.host(host).meet(Meeting::Fence, vec![], host);
        cluster.host(host).ask(Question::Tell(Event::Finalised(Rank(2 * host))), Some(HOSTS + host));
    }
    cluster.settle();
    assert!(cluster.done.is_empty());
    cluster.is_stopped = false;
    cluster.settle();
    assert_eq!(cluster.done.len() as u32, 2 * HOSTS);
    let place = |event| cluster.told.iter().position(|told| *told == event).unwrap();
    assert!((0..HOSTS).map(|host| Rank(2 * host)).all(|r| place(Event::Initialised(r)) < place(Event::Finalised(r))));
    assert!(cluster.received[&Peer::Launcher] < HOSTS, "{:?}", cluster.received);
}

#[test]
fn each_question_gets_its_own_answer() {
    let mut cluster = Cluster::new(3);
    (0..HOSTS).for_each(|host| cluster.host(host).ask(Question::Publish(format!("s{host}"), format!("p{host}")), None));
    (0..2 * HOSTS).for_each(|rank| cluster.host(rank / 2).ask(Question::Smartmap(Rank(rank), Request::Join), None));
    cluster.settle();
    (0..HOSTS).for_each(|host| cluster.host(host).ask(Question::Lookup(format!("s{}", host + 1)), Some(host)));
    cluster.host(7).ask(Question::Publish("s0".into(), "again".into()), Some(100));
    cluster.host(21).ask(Question::Smartmap(Rank(42), Request::Agree), Some(101));
    cluster.settle();
    assert!((0..HOSTS - 1).all(|host| cluster.done[&host] == bytes(&format!("p{}", host + 1))));
    assert_eq!([HOSTS - 1, 100, 101].map(|waiter| cluster.done[&waiter].is_some()), [false, false, true]);
}

#[test]
fn any_host_fetches_any_other_hosts_rank() {
    let mut cluster = Cluster::new(4);
    let pairs =
        || (0..HOSTS).flat_map(|host| (0..=2 * HOSTS).step_by(3).chain([2 * HOSTS]).map(move |rank| (host, rank)));
    pairs().for_each(|(host, rank)| cluster.host(host).fetch(Rank(rank), 100 * host + rank));
    cluster.settle();
    for (host, rank) in pairs() {
        let expected = bytes(&format!("of {rank}")).filter(|_| rank / 2 != host && rank < 2 * HOSTS);
        assert_eq!(cluster.done[&(100 * host + rank)], expected);
    }
}

#[test]
fn a_message_that_cannot_be_read_ends_the_job_and_names_its_sender() {
    let mut cluster = Cluster::new(5);
    cluster.host(1).receive(peer(5), &[wire::VERSION + 1, 1]);
    cluster.settle();
    assert!(
        matches!(&cluster.told[..], [Event::Failed(cause)] if cause.contains("node 105") && cause.contains("version"))
    );
}
