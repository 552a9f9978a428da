//! Endpoints on a simulated network that refuses, delays and reorders, against a model that keeps two plain lists.

use super::matching::Matcher;
use super::outbox::BACKLOG_LIMIT;
use super::*;
use fastrand::Rng;
use std::cell::RefCell;
use std::rc::Rc;

const EAGER_LIMIT: usize = 100;
const RANKS: usize = 3;

#[derive(Default)]
struct Port {
    arrived: Vec<Vec<u8>>,
    travelling: Vec<Packet>,
    answered: Vec<(Packet, Outcome)>,
    fetches: Vec<Fetch>,
    /// What it answers to every packet, rather than leaving that to chance.
    mood: Option<Outcome>,
}

struct World {
    rng: Rng,
    ports: [Port; RANKS],
    now: Duration,
    puts: usize,
}

impl World {
    fn offer(&mut self, to: Address, bytes: Vec<u8>) -> Outcome {
        let port = &mut self.ports[to.rank() as usize];
        let outcome = port.mood.unwrap_or(if self.rng.u8(..4) == 0 { Outcome::Refused } else { Outcome::Arrived });
        if outcome == Outcome::Arrived {
            port.arrived.push(bytes);
        }
        outcome
    }
}

fn any_of<T>(rng: &mut Rng, items: &mut Vec<T>) -> Option<T> {
    (!items.is_empty() && rng.u8(..4) != 0).then(|| items.swap_remove(rng.usize(..items.len())))
}

/// Ranks 0 and 1 share a node, so their packets are answered at once.
struct Simulated(usize, Rc<RefCell<World>>);

impl Simulated {
    fn is_local(&self, to: Address) -> bool {
        self.0 < 2 && to.rank() < 2
    }
}

impl Transport for Simulated {
    fn eager_limit(&self, _: Address) -> usize {
        EAGER_LIMIT
    }

    fn deliver_now<'a>(&mut self, to: Address, header: &[u8], payload: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
        let bytes = [header, &payload.collect::<Vec<_>>().concat()].concat();
        self.is_local(to) && self.1.borrow_mut().offer(to, bytes) == Outcome::Arrived
    }

    fn has_room(&self, to: Address) -> bool {
        self.is_local(to) || self.1.borrow().ports[self.0].travelling.len() < 8
    }

    fn put(&mut self, packet: Packet) -> Option<(Packet, Outcome)> {
        assert!(self.has_room(packet.to));
        let mut world = self.1.borrow_mut();
        if self.is_local(packet.to) {
            let outcome = world.offer(packet.to, packet.bytes.clone());
            return Some((packet, outcome));
        }
        world.puts += 1;
        world.ports[self.0].travelling.push(packet);
        None
    }

    fn get(&mut self, fetch: Fetch) -> Option<Fetch> {
        let fetches = &mut self.1.borrow_mut().ports[self.0].fetches;
        if fetches.len() == 2 {
            return Some(fetch);
        }
        fetches.push(fetch);
        None
    }

    fn poll(&mut self, mut handle: impl FnMut(Event)) {
        let world = &mut *self.1.borrow_mut();
        world.now += Duration::from_micros(100);
        while let Some(packet) = any_of(&mut world.rng, &mut world.ports[self.0].travelling) {
            let outcome = world.offer(packet.to, packet.bytes.clone());
            world.ports[self.0].answered.push((packet, outcome));
        }
        let (rng, port) = (&mut world.rng, &mut world.ports[self.0]);
        while let Some(bytes) = any_of(rng, &mut port.arrived) {
            handle(Event::Arrived(&bytes));
        }
        while let Some((packet, outcome)) = any_of(rng, &mut port.answered) {
            handle(Event::Answered(packet, outcome));
        }
        while let Some(mut fetch) = any_of(rng, &mut port.fetches) {
            let start = std::ptr::with_exposed_provenance(fetch.offer.address as usize);
            // SAFETY: the tests keep a send's bytes until it completes.
            fetch.into.fill(unsafe { Buffer::new(start, fetch.offer.length as usize) }.bytes());
            handle(Event::Fetched(fetch, None));
        }
    }

    fn now(&self) -> Duration {
        self.1.borrow().now
    }
}

/// Endpoints, and the memory of their operations, whose contexts count from 0.
struct Job {
    world: Rc<RefCell<World>>,
    endpoints: Vec<Endpoint<Simulated>>,
    memory: Vec<Vec<u8>>,
    completed: Vec<Completion>,
}

fn address(rank: usize) -> Address {
    Address::new(rank as u32, 0)
}

fn from(source: Option<usize>, tag: Option<u64>) -> Pattern {
    Pattern { source: source.map(address), tag, ignore: 0 }
}

impl Job {
    fn new(seed: u64) -> Self {
        let world = World { rng: Rng::with_seed(seed), ports: Default::default(), now: Duration::ZERO, puts: 0 };
        let world = Rc::new(RefCell::new(world));
        let endpoints = (0..RANKS).map(|rank| Endpoint::new(address(rank), Simulated(rank, world.clone()))).collect();
        Self { world, endpoints, memory: Vec::new(), completed: Vec::new() }
    }

    fn lend(&mut self, mut bytes: Vec<u8>) -> (Buffer, Request) {
        // SAFETY: the bytes live as long as the job, and are not looked at before their operation completes.
        let buffer = unsafe { Buffer::new(bytes.as_mut_ptr(), bytes.len()) };
        self.memory.push(bytes);
        (buffer, Request { context: self.memory.len() - 1, reported: true })
    }

    /// Sends, in two pieces if the length is odd, with the context as data.
    fn try_send(
        &mut self,
        source: usize,
        to: usize,
        tag: Option<u64>,
        bytes: &[u8],
        urgency: Urgency,
    ) -> Result<usize, Busy> {
        let (mut buffer, request) = self.lend(bytes.to_vec());
        let parts = &mut if bytes.len() % 2 == 1 { vec![buffer.take_front(1), buffer] } else { vec![buffer] };
        let data = Some(request.context as u64);
        self.endpoints[source].send(Send { to: address(to), tag, data, parts, request, urgency })?;
        Ok(request.context)
    }

    fn send(&mut self, source: usize, to: usize, tag: Option<u64>, bytes: &[u8]) -> usize {
        self.try_send(source, to, tag, bytes, Urgency::Copied).unwrap()
    }

    fn receive(&mut self, rank: usize, pattern: Pattern, room: usize, minimum_left: Option<usize>) -> usize {
        let (buffer, request) = self.lend(vec![0; room]);
        self.endpoints[rank].receive(&pattern, Receive { buffer, request, minimum_left });
        request.context
    }

    fn step(&mut self, rank: usize) {
        self.endpoints[rank].progress();
        self.completed.extend(std::iter::from_fn(|| self.endpoints[rank].next_completion()));
    }

    fn settle(&mut self) {
        for _ in 0..1_000_000 {
            (0..RANKS).for_each(|rank| self.step(rank));
            let quiet = self.world.borrow().ports.iter().all(|port| port.arrived.is_empty());
            if quiet && self.endpoints.iter().all(|endpoint| endpoint.debt() == Debt::Nothing) {
                return;
            }
        }
        panic!("the endpoints never settled");
    }

    fn completions(&self, context: usize) -> Vec<Completion> {
        self.completed.iter().filter(|completion| completion.request.context == context).copied().collect()
    }

    fn only(&self, context: usize) -> Completion {
        let [completion] = self.completions(context).try_into().unwrap();
        completion
    }
}

#[test]
fn every_message_arrives_once_whole_and_in_order() {
    for seed in 0..100 {
        let (mut job, mut rng) = (Job::new(seed), Rng::with_seed(seed));
        // Each rank posts as many receives for each tag as it is sent, before, between or after the sends.
        let messages: Vec<_> = (0..150).map(|_| (rng.usize(..RANKS), rng.usize(..RANKS), rng.u64(..3))).collect();
        let mut actions: Vec<_> = messages.iter().flat_map(|&message| [(true, message), (false, message)]).collect();
        rng.shuffle(&mut actions);
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for (is_send, (source, to, tag)) in actions {
            if is_send {
                let bytes: Vec<u8> = (0..rng.usize(..2 * EAGER_LIMIT)).map(|_| rng.u8(..)).collect();
                sends.push((job.send(source, to, Some(tag), &bytes), source, to, tag));
            } else {
                let pattern = from(Some(source).filter(|_| tag != 0), Some(tag));
                receives.push((job.receive(to, pattern, 2 * EAGER_LIMIT, None), pattern, to));
            }
            if rng.bool() {
                job.step(rng.usize(..RANKS));
            }
        }
        job.settle();
        assert!(job.completed.iter().all(|completion| completion.failure.is_none()), "seed {seed}");
        for (context, pattern, rank) in receives {
            let completion = job.only(context);
            let sent = completion.data.unwrap() as usize;
            let (_, source, to, tag) = *sends.iter().find(|send| send.0 == sent).unwrap();
            assert!(
                to == rank && pattern.tag == Some(tag) && pattern.source.is_none_or(|wanted| wanted == address(source))
            );
            let first = sends.iter().position(|send| (send.1, send.2, send.3) == (source, to, tag)).unwrap();
            assert_eq!(sends.remove(first).0, sent, "seed {seed}: a message was overtaken");
            assert_eq!(job.memory[context][..completion.length], job.memory[sent], "seed {seed}");
            assert_eq!(job.only(sent).direction, Direction::Send);
        }
    }
}

#[test]
fn the_matcher_agrees_with_two_lists() {
    fn suits(pattern: &Pattern, envelope: &Envelope) -> bool {
        let masked = |tag: Option<u64>| tag.map(|tag| tag & !pattern.ignore);
        pattern.source.is_none_or(|source| source == envelope.source) && masked(pattern.tag) == masked(envelope.tag)
    }
    for seed in 0..50 {
        let (mut rng, mut matcher) = (Rng::with_seed(seed), Matcher::<u32, u32>::default());
        let (mut receives, mut messages) = (Vec::<(Pattern, u32)>::new(), Vec::<(Envelope, u32)>::new());
        for id in 0..2000 {
            let (source, tag) = (address(rng.usize(..3)), Some(rng.u64(..16)).filter(|_| rng.u8(..8) != 0));
            if rng.u8(..20) == 0 && !receives.is_empty() {
                let (_, cancelled) = receives.remove(rng.usize(..receives.len()));
                assert_eq!(matcher.remove_receive(|&receive| receive == cancelled), Some(cancelled));
            } else if rng.bool() {
                let pattern =
                    Pattern { source: Some(source).filter(|_| rng.bool()), tag, ignore: rng.u64(..16) & rng.u64(..16) };
                let expected =
                    messages.iter().position(|(envelope, _)| suits(&pattern, envelope)).map(|at| messages.remove(at));
                assert_eq!(matcher.peek_message(&pattern), expected.as_ref(), "seed {seed}");
                assert_eq!(matcher.take_message(&pattern), expected, "seed {seed}");
                if expected.is_none() {
                    matcher.add_receive(&pattern, id);
                    receives.push((pattern, id));
                }
            } else {
                let (envelope, mut found) = (Envelope { source, tag, data: None }, None);
                let expected =
                    receives.iter().position(|(pattern, _)| suits(pattern, &envelope)).map(|at| receives.remove(at).1);
                if !matcher.use_receive(&envelope, |receive| found.replace(receive)) {
                    matcher.add_message(envelope, id);
                    messages.push((envelope, id));
                }
                assert_eq!(found, expected, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_sleeping_receiver_holds_its_sender_back_and_is_left_in_peace() {
    let mut job = Job::new(1);
    job.world.borrow_mut().ports[2].mood = Some(Outcome::Refused);
    let injected: Vec<_> =
        std::iter::from_fn(|| job.try_send(0, 2, None, &[7; EAGER_LIMIT], Urgency::Injected).ok()).collect();
    assert!((1000..BACKLOG_LIMIT / EAGER_LIMIT).contains(&injected.len()));
    let held = job.send(0, 2, None, &[8]);
    let before = job.world.borrow().puts;
    (0..10_000).for_each(|_| job.step(0));
    assert!(job.world.borrow().puts - before < 50, "a second of refusals should take few probes");
    assert!(job.completions(held).is_empty());

    job.world.borrow_mut().ports[2].mood = Some(Outcome::Arrived);
    let all = job.receive(2, from(None, None), 2 * BACKLOG_LIMIT, Some(1));
    job.settle();
    let order = job.completions(all).into_iter().map(|completion| completion.data.unwrap() as usize);
    assert!(order.eq(injected.into_iter().chain([held])));
    assert_eq!(job.only(held).failure, None);
}

#[test]
fn a_buffer_for_several_messages_is_released_by_its_last_completion() {
    for seed in 0..30 {
        let mut job = Job::new(seed);
        let lengths = [150, 10, 160, 20, 30];
        let shared = job.receive(2, from(None, None), 345, Some(10));
        for length in lengths {
            job.send(0, 2, None, &vec![length as u8; length]);
        }
        let next = job.receive(2, from(None, None), 30, None);
        job.settle();
        let releases: Vec<_> = job.completions(shared).iter().map(|completion| completion.releases_buffer).collect();
        assert_eq!(releases, [false, false, false, true]);
        assert_eq!(
            job.memory[shared][..340],
            lengths[..4].iter().flat_map(|&length| vec![length as u8; length]).collect::<Vec<_>>()
        );
        assert_eq!(job.memory[next], [30; 30]);
    }
}

#[test]
fn probes_claims_truncation_and_cancellation() {
    for length in [50, 500] {
        let mut job = Job::new(2);
        let sends = [1, 2, 3].map(|byte| job.send(0, 2, Some(9), &vec![byte; length]));
        job.settle();
        let [look, claim, discard] = [Probe::Leave, Probe::Claim, Probe::Discard].map(|action| {
            let (_, request) = job.lend(Vec::new());
            job.endpoints[2].probe(&from(Some(0), Some(9)), action, request);
            request
        });
        let short = job.receive(2, from(None, Some(9)), 10, None);
        let (_, nothing) = job.lend(Vec::new());
        job.endpoints[2].probe(&from(None, Some(9)), Probe::Leave, nothing);
        let cancelled = job.receive(2, from(None, Some(9)), 10, None);
        job.endpoints[2].cancel(cancelled);
        job.endpoints[2].cancel(short);
        let (buffer, claimed) = job.lend(vec![0; length]);
        let taken = [Some(buffer), None].map(|buffer| job.endpoints[2].take_claimed(claim, buffer).is_some());
        assert_eq!(taken, [true, false]);
        job.settle();

        let seen = |request: Request| job.completions(request.context).first().map(|found| (found.length, found.data));
        assert_eq!([look, claim, discard].map(seen), [0, 0, 1].map(|index| Some((length, Some(sends[index] as u64)))));
        assert_eq!(job.memory[claimed.context], vec![1; length]);
        assert_eq!(
            (job.only(short).failure, &job.memory[short][..]),
            (Some(Failure::Truncated { lost: length - 10 }), &[3; 10][..])
        );
        assert_eq!(job.only(nothing.context).failure, Some(Failure::NoMessage));
        assert_eq!(job.only(cancelled).failure, Some(Failure::Cancelled));
        assert_eq!(sends.map(|send| job.only(send).failure), [None; 3]);
    }
}

#[test]
fn sends_to_a_peer_that_is_gone_fail_rather_than_wait() {
    for to in [1, 2] {
        let mut job = Job::new(3);
        job.world.borrow_mut().ports[to].mood = Some(Outcome::Lost);
        let sends = [1, 500].map(|length| job.try_send(0, to, None, &vec![0; length], Urgency::Delivered).unwrap());
        job.settle();
        assert_eq!(sends.map(|send| job.only(send).failure), [Some(Failure::Unreachable); 2]);
    }
}
