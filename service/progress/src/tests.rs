use super::*;
use wire::control::{Message, NodeInfo, Oversight, Watch};
use wire::ending::{Ending, RankEnd};
use wire::job::{Resources, User};
use wire::runtime::Step;
use wire::{JobId, RankMap, Run};

const ID: JobId = JobId(7);
const SIGTERM: u8 = libc::SIGTERM as u8;
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

const WATCH: Watch = Watch { silence: Duration::from_secs(6), abandons: true };

/// A job, by default of two ranks on two nodes, on a clock that moves only when told to.
struct Simulation {
    progress: Progress,
    now: Duration,
}

impl Simulation {
    fn booting(time_limit: Option<Duration>) -> Self {
        let run = Run { first: Nid(0), nodes: 2, ranks_a_node: 1, program: 0 };
        Self::new(vec![run], Readiness::Announced, None, time_limit)
    }

    fn new(runs: Vec<Run>, readiness: Readiness, watch: Option<Watch>, time_limit: Option<Duration>) -> Self {
        let job = Job {
            id: ID,
            token: 0,
            map: RankMap::try_from(runs).unwrap(),
            programs: vec![],
            environment: vec![],
            directory: Default::default(),
            scratch: Default::default(),
            user: User::default(),
            resources: Resources { cores: 1, heap: None, stack: 0, image: 0, small_pages: false },
            portals: Default::default(),
            crowded: None,
            network: None,
            debugging: Default::default(),
            iod: Nid::SERVICE,
            own_iod: false,
            oversight: Oversight { details: false, watch },
            unix_time: 0,
        };
        Self { progress: Progress::new(job, readiness, time_limit, Duration::ZERO), now: Duration::ZERO }
    }

    fn running(time_limit: Option<Duration>) -> Self {
        let mut job = Self::booting(time_limit);
        assert_eq!(job.tell(ready(1)), []);
        assert!(matches!(job.tell(ready(0))[..], [Action::Send(Nid(0), Message::Load(_)), Action::Send(Nid(1), _)]));
        job
    }

    /// A job of 100,000 nodes and the most ranks, on a standing machine.
    fn largest() -> Self {
        let (nodes, ranks_a_node) = (99_999, RankMap::MAX_RANKS / 99_999);
        let full = Run { first: Nid(0), nodes, ranks_a_node, program: 0 };
        let rest = Run { first: Nid(nodes), nodes: 1, ranks_a_node: RankMap::MAX_RANKS % nodes, program: 0 };
        let mut job = Self::new(vec![full, rest], Readiness::Mustered, Some(WATCH), None);
        let musters: Vec<_> = TOPS.into_iter().flat_map(|top| job.tell(ready(top))).collect();
        assert!(matches!(musters[..], [Action::Send(Nid(0), Message::Muster(_)), _, _, _]));
        let present = |top| Event::Message(Nid(top), Message::Present(ID));
        let loads: Vec<_> = TOPS.into_iter().flat_map(|top| job.tell(present(top))).collect();
        assert!(matches!(loads[..], [Action::Send(Nid(0), Message::Load(_)), _, _, _]));
        job
    }

    fn tell(&mut self, event: Event) -> Vec<Action> {
        self.progress.handle(event, self.now)
    }

    fn pass(&mut self, time: Duration) -> Vec<Action> {
        self.now += time;
        self.tell(Event::Tick)
    }

    /// Lets the nodes finish and the output drain.
    fn finish(mut self) -> Option<Failure> {
        self.tell(finished(1));
        assert_eq!(self.tell(finished(0)), [Action::Drain]);
        self.drained()
    }

    fn drained(mut self) -> Option<Failure> {
        assert!(!self.progress.is_done());
        self.tell(Event::Drained);
        self.done()
    }

    fn done(self) -> Option<Failure> {
        assert!(self.progress.is_done());
        self.progress.into_record().failure
    }
}

/// yod's children in [`Simulation::largest`].
const TOPS: [u32; 4] = [0, 25_000, 50_000, 75_000];

fn ready(nid: u32) -> Event {
    Event::Message(Nid(nid), Message::Ready(NodeInfo { cores: 1, free_bytes: 0 }))
}

fn exited(rank: u32, status: u8) -> Event {
    let (rank, ending) = (Rank(rank), Ending::Exited(status));
    let end = RankEnd {
        rank,
        ending,
        usage: Default::default(),
        unimplemented: None,
        refused_bytes: None,
        remains: Default::default(),
    };
    Event::Message(Nid(0), Message::Ended { job: ID, end: Box::new(end) })
}

fn summary(nid: u32, ranks: Option<std::ops::Range<u32>>, last: bool) -> Event {
    let ranks = ranks.into_iter().map(|ranks| Stretch { ranks, failed: false }).collect();
    Event::Message(Nid(nid), Message::Summary { job: ID, ranks, reports: vec![], last })
}

fn finished(nid: u32) -> Event {
    summary(nid, None, true)
}

fn send_to(nid: u32, signal: u8) -> Action {
    Action::Send(Nid(nid), Message::Signal { job: ID, signal })
}

fn send(signal: u8) -> [Action; 2] {
    [0, 1].map(|nid| send_to(nid, signal))
}

#[test]
fn a_healthy_job_and_its_reader_may_take_any_time() {
    let mut job = Simulation::running(None);
    assert_eq!(job.tell(exited(1, 0)), [Action::Release(1..2)]);
    assert_eq!(job.pass(YEAR), []);
    job.tell(exited(0, 0));
    assert_eq!(job.tell(finished(0)), []);
    assert_eq!(job.tell(finished(1)), [Action::Drain]);
    assert_eq!(job.tell(Event::Down(Nid(0), "yod stopped it".into())), []);
    assert_eq!(job.pass(YEAR), []);
    assert_eq!(job.drained(), None);
}

#[test]
fn nodes_are_told_the_time_of_the_load() {
    let mut job = Simulation::booting(None);
    job.tell(ready(0));
    job.pass(Duration::from_nanos(5));
    assert!(matches!(&job.tell(ready(1))[..], [Action::Send(_, Message::Load(job)), _] if job.unix_time == 5));
}

#[test]
fn the_first_failure_kills_the_others_and_is_the_one_kept() {
    let mut job = Simulation::running(None);
    assert_eq!(job.tell(exited(1, 3)), [Action::Release(1..2), send_to(0, SIGKILL), send_to(1, SIGKILL)]);
    assert_eq!(job.tell(Event::Aborted(Rank(0), 4)), []);
    assert_eq!(job.tell(exited(0, 4)), [Action::Release(0..1)]);
    assert_eq!(job.finish(), Some(Failure::Ended(Rank(1))));
}

#[test]
fn leaving_before_mpi_init_fails_whichever_is_heard_first() {
    for events in [[exited(1, 0), Event::Initialised(Rank(0))], [Event::Initialised(Rank(0)), exited(1, 0)]] {
        let mut job = Simulation::running(None);
        let actions = events.map(|event| job.tell(event));
        assert!(actions[1].ends_with(&send(SIGKILL)));
        assert_eq!(job.finish(), Some(Failure::NotInitialised(Rank(1))));
    }
}

#[test]
fn leaving_before_a_second_mpi_program_fails() {
    let mut job = Simulation::running(None);
    let first = [Event::Initialised, Event::Finalised].into_iter().flat_map(|event| [0, 1].map(Rank).map(event));
    for event in first.chain([exited(1, 0)]) {
        assert!(!job.tell(event).ends_with(&send(SIGKILL)));
    }
    job.tell(Event::Initialised(Rank(0)));
    assert_eq!(job.finish(), Some(Failure::NotInitialised(Rank(1))));
}

#[test]
fn leaving_without_mpi_finalize_fails() {
    let mut job = Simulation::running(None);
    for event in [Event::Initialised(Rank(0)), Event::Initialised(Rank(1)), Event::Finalised(Rank(0)), exited(0, 0)] {
        assert!(!job.tell(event).ends_with(&send(SIGKILL)));
    }
    job.tell(exited(1, 0));
    assert_eq!(job.finish(), Some(Failure::NotFinalised(Rank(1))));
}

#[test]
fn a_rank_that_left_is_blamed_for_the_abort_of_one_that_missed_it() {
    for (status, failure) in [(0, Failure::NotFinalised(Rank(1))), (3, Failure::Aborted(Rank(0), 14))] {
        let mut job = Simulation::running(None);
        for event in [Event::Initialised(Rank(0)), Event::Initialised(Rank(1)), Event::Aborted(Rank(0), 14)] {
            job.tell(event);
        }
        job.tell(exited(1, status));
        assert_eq!(job.finish(), Some(failure));
    }
}

#[test]
fn signals_pass_on_until_the_second_interrupt() {
    let mut job = Simulation::running(None);
    for signal in [SIGUSR1, SIGTERM, SIGTERM, SIGINT] {
        assert_eq!(job.tell(Event::Signal(signal)), send(signal));
    }
    assert_eq!(job.pass(YEAR), []);
    assert_eq!(job.tell(Event::Signal(SIGINT)), send(SIGKILL));
    assert_eq!(job.finish(), Some(Failure::Interrupted(SIGINT)));
}

#[test]
fn a_boot_ends_at_its_limit_or_on_a_signal() {
    let mut job = Simulation::booting(None);
    job.tell(ready(0));
    assert_eq!(job.pass(BOOT_LIMIT), [Action::Drain]);
    assert_eq!(job.tell(ready(1)), []);
    assert_eq!(job.drained(), Some(Failure::NotBooted(Nid(1))));

    let mut job = Simulation::booting(None);
    assert_eq!(job.tell(Event::Signal(SIGTERM)), [Action::Drain]);
    assert_eq!(job.drained(), Some(Failure::Interrupted(SIGTERM)));
}

#[test]
fn the_time_limit_holds_against_deaf_nodes_and_a_stalled_reader() {
    let limit = Duration::from_secs(10);
    let mut job = Simulation::running(Some(limit));
    assert_eq!(job.progress.deadline(), Some(limit));
    assert_eq!(job.pass(limit), Vec::from_iter([LOCATE, SIGKILL].into_iter().flat_map(send)));
    assert_eq!(job.pass(END_LIMIT), [Action::Drain]);
    job.pass(GRACE);
    assert_eq!(job.done(), Some(Failure::TimeLimit(limit)));
}

#[test]
fn nodes_that_are_slow_to_stop_do_not_use_up_the_outputs_time() {
    let mut job = Simulation::running(None);
    assert_eq!(job.tell(Event::Evicted(137, "cancelled".into())), [Action::Drain]);
    job.now += 3 * GRACE;
    job.progress.stopped(job.now);
    job.pass(GRACE / 2);
    assert!(!job.progress.is_done());
    job.pass(GRACE);
    assert!(job.progress.is_done());
}

#[test]
fn a_lost_node_is_explained_if_it_says_why_in_time() {
    let mut job = Simulation::running(None);
    assert_eq!(job.tell(Event::Lost(Nid(1))), [Action::Forget(Nid(1)), send_to(0, SIGKILL)]);
    assert_eq!(job.tell(finished(0)), []);
    assert_eq!(job.tell(Event::Down(Nid(1), "a panic".into())), [Action::Drain]);
    assert_eq!(job.drained(), Some(Failure::Down(Nid(1), "a panic".into())));

    let mut job = Simulation::running(None);
    job.tell(Event::Lost(Nid(1)));
    job.tell(finished(0));
    assert_eq!(job.pass(GRACE), [Action::Drain]);
    assert_eq!(job.drained(), Some(Failure::Lost(Nid(1))));
}

#[test]
fn a_job_is_no_success_without_every_rank_and_all_its_output() {
    let mut job = Simulation::running(None);
    job.tell(exited(0, 0));
    assert!(matches!(job.finish(), Some(Failure::Down(Nid(1), _))));

    let mut job = Simulation::running(None);
    for event in [exited(0, 0), exited(1, 0), finished(0), finished(1), Event::OutputFailed(libc::ENOSPC)] {
        job.tell(event);
    }
    assert_eq!(job.drained(), Some(Failure::Output(libc::ENOSPC)));
}

#[test]
fn the_most_ranks_end_in_four_messages() {
    let mut job = Simulation::largest();
    let map = job.progress.branches.job().map.clone();
    assert_eq!(map.size(), RankMap::MAX_RANKS);
    for top in TOPS {
        let ranks = map.ranks_of(map.subtree(top));
        assert_eq!(job.tell(summary(top, Some(ranks.clone()), true))[0], Action::Release(ranks));
    }
    assert_eq!(Vec::from_iter(job.progress.record.ended.clone()), [(0..RankMap::MAX_RANKS, false)]);
    assert_eq!(job.drained(), None);
}

#[test]
fn the_rank_that_left_early_is_found_in_a_stretch_of_any_length() {
    const LAST: Rank = Rank(RankMap::MAX_RANKS - 1);
    let cases = [
        (Event::Initialised(LAST), Failure::NotFinalised(LAST)),
        (Event::Initialised(Rank(0)), Failure::NotInitialised(Rank(5))),
        (Event::Step(LAST, Step::ShmemInit), Failure::Departed(LAST, Departure::WithinShmem)),
        (Event::Step(LAST, Step::GlobalExit(3)), Failure::Departed(LAST, Departure::GlobalExit(3))),
        (Event::Step(Rank(5), Step::Barrier), Failure::Departed(Rank(6), Departure::BeforeBarrier)),
    ];
    for (event, failure) in cases {
        let mut job = Simulation::largest();
        job.tell(event);
        job.tell(summary(0, Some(5..RankMap::MAX_RANKS), false));
        assert_eq!(job.progress.record.failure, Some(failure));
    }
}

#[test]
fn a_silent_child_is_named_and_its_children_are_killed_but_a_pause_is_one_round() {
    let mut job = Simulation::largest();
    let mut round = |time| {
        assert_eq!(job.pass(time), TOPS.map(|top| Action::Listen(Nid(top))));
        Vec::from_iter(TOPS.into_iter().flat_map(|top| job.tell(Event::Heard(Nid(top), Some(top != 0)))))
    };
    let patient: Vec<_> = (0..5).flat_map(|_| round(YEAR)).collect();
    assert_eq!(patient, [Action::Send(Nid(0), Message::Ping)]);
    let actions = round(pct::round(WATCH));
    assert!([1, 6251, 25_000].iter().all(|&nid| actions.contains(&send_to(nid, SIGKILL))), "{actions:?}");
    job.tell(Event::Message(Nid(1), Message::Lost { job: ID, nids: vec![Nid(2)] }));
    assert!(job.pass(YEAR).contains(&Action::Drain));
    assert_eq!(job.progress.record.lost, [Nid(0), Nid(2)].into());
    assert_eq!(job.drained(), Some(Failure::Lost(Nid(0))));
}

#[test]
fn yod_is_stopped_once_its_remote_children_know_or_have_had_their_time() {
    assert_eq!(Simulation::running(None).tell(Event::Suspend), [Action::Suspend]);
    let (mut job, hush) = (Simulation::largest(), |on| Message::Hush { job: ID, on });
    assert_eq!(job.tell(Event::Suspend), TOPS.map(|top| Action::Send(Nid(top), hush(true))));
    let answers = TOPS.map(|top| job.tell(Event::Message(Nid(top), hush(true))));
    assert_eq!(answers, [vec![], vec![], vec![], vec![Action::Suspend]]);
    assert_eq!(job.tell(Event::Resumed), TOPS.map(|top| Action::Send(Nid(top), hush(false))));
    job.tell(Event::Suspend);
    assert!(job.pass(GRACE).contains(&Action::Suspend));
}
