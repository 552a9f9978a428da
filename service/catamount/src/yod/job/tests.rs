use super::*;
use wire::control::NodeInfo;
use wire::ending::Ending;
use wire::job::{Resources, User};
use wire::{RankMap, Run};

const ID: JobId = JobId(7);
const SIGTERM: u8 = libc::SIGTERM as u8;
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// A job of two ranks on two nodes, on a clock that moves only when told to.
struct Simulation {
    progress: Progress,
    now: Duration,
}

impl Simulation {
    fn booting(time_limit: Option<Duration>) -> Self {
        let job = Job {
            id: ID,
            token: 0,
            map: RankMap::try_from(vec![Run { first: Nid(0), nodes: 2, ranks_a_node: 1, program: 0 }]).unwrap(),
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
            unix_time: 0,
        };
        Self { progress: Progress::new(job, time_limit, Duration::ZERO), now: Duration::ZERO }
    }

    fn running(time_limit: Option<Duration>) -> Self {
        let mut job = Self::booting(time_limit);
        assert_eq!(job.tell(ready(1)), []);
        assert!(matches!(job.tell(ready(0))[..], [Action::Send(Nid(0), Message::Load(_))]));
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
        assert_eq!(self.tell(finished()), [Action::Drain]);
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

fn finished() -> Event {
    Event::Message(Nid(0), Message::Finished { job: ID, reports: vec![], last: true })
}

fn send(signal: u8) -> Action {
    Action::Send(Nid(0), Message::Signal { job: ID, signal })
}

#[test]
fn a_healthy_job_and_its_reader_may_take_any_time() {
    let mut job = Simulation::running(None);
    assert_eq!(job.tell(exited(1, 0)), [Action::Release(Rank(1))]);
    assert_eq!(job.pass(YEAR), []);
    job.tell(exited(0, 0));
    assert_eq!(job.tell(finished()), [Action::Drain]);
    assert_eq!(job.tell(Event::Down(Nid(0), "yod stopped it".into())), []);
    assert_eq!(job.pass(YEAR), []);
    assert_eq!(job.drained(), None);
}

#[test]
fn nodes_are_told_the_time_of_the_load() {
    let mut job = Simulation::booting(None);
    job.tell(ready(0));
    job.pass(Duration::from_nanos(5));
    assert!(matches!(&job.tell(ready(1))[..], [Action::Send(_, Message::Load(job))] if job.unix_time == 5));
}

#[test]
fn the_first_failure_kills_the_others_and_is_the_one_kept() {
    let mut job = Simulation::running(None);
    assert_eq!(job.tell(exited(1, 3)), [Action::Release(Rank(1)), send(SIGKILL)]);
    assert_eq!(job.tell(Event::Aborted(Rank(0), 4)), []);
    assert_eq!(job.tell(exited(0, 4)), [Action::Release(Rank(0))]);
    assert_eq!(job.finish(), Some(Failure::Ended(Rank(1))));
}

#[test]
fn leaving_before_mpi_init_fails_whichever_is_heard_first() {
    for events in [[exited(1, 0), Event::Initialised(Rank(0))], [Event::Initialised(Rank(0)), exited(1, 0)]] {
        let mut job = Simulation::running(None);
        let actions = events.map(|event| job.tell(event));
        assert_eq!(actions[1].last(), Some(&send(SIGKILL)));
        assert_eq!(job.finish(), Some(Failure::NotInitialised(Rank(1))));
    }
}

#[test]
fn leaving_before_a_second_mpi_program_fails() {
    let mut job = Simulation::running(None);
    let first = [Event::Initialised, Event::Finalised].into_iter().flat_map(|event| [0, 1].map(Rank).map(event));
    for event in first.chain([exited(1, 0)]) {
        assert!(!job.tell(event).contains(&send(SIGKILL)));
    }
    job.tell(Event::Initialised(Rank(0)));
    assert_eq!(job.finish(), Some(Failure::NotInitialised(Rank(1))));
}

#[test]
fn leaving_without_mpi_finalize_fails() {
    let mut job = Simulation::running(None);
    for event in [Event::Initialised(Rank(0)), Event::Initialised(Rank(1)), Event::Finalised(Rank(0)), exited(0, 0)] {
        assert!(!job.tell(event).contains(&send(SIGKILL)));
    }
    job.tell(exited(1, 0));
    assert_eq!(job.finish(), Some(Failure::NotFinalised(Rank(1))));
}

#[test]
fn signals_pass_on_until_the_second_interrupt() {
    let mut job = Simulation::running(None);
    for signal in [SIGUSR1, SIGTERM, SIGTERM, SIGINT] {
        assert_eq!(job.tell(Event::Signal(signal)), [send(signal)]);
    }
    assert_eq!(job.pass(YEAR), []);
    assert_eq!(job.tell(Event::Signal(SIGINT)), [send(SIGKILL)]);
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
    assert_eq!(job.pass(limit), [send(LOCATE), send(SIGKILL)]);
    assert_eq!(job.pass(END_LIMIT), [Action::Drain]);
    job.pass(GRACE);
    assert_eq!(job.done(), Some(Failure::TimeLimit(limit)));
}

#[test]
fn a_lost_node_is_explained_if_it_says_why_in_time() {
    let mut job = Simulation::running(None);
    assert_eq!(job.tell(Event::Lost(Nid(1))), []);
    assert_eq!(job.tell(Event::Down(Nid(1), "a panic".into())), [Action::Drain]);
    assert_eq!(job.drained(), Some(Failure::Down(Nid(1), "a panic".into())));

    let mut job = Simulation::running(None);
    job.tell(Event::Lost(Nid(1)));
    assert_eq!(job.pass(GRACE), [Action::Drain]);
    assert_eq!(job.drained(), Some(Failure::Lost(Nid(1))));
}

#[test]
fn a_job_is_no_success_without_every_rank_and_all_its_output() {
    let mut job = Simulation::running(None);
    job.tell(exited(0, 0));
    assert!(matches!(job.finish(), Some(Failure::Down(Nid(0), _))));

    let mut job = Simulation::running(None);
    for event in [exited(0, 0), exited(1, 0), finished(), Event::OutputFailed(libc::ENOSPC)] {
        job.tell(event);
    }
    assert_eq!(job.drained(), Some(Failure::Output(libc::ENOSPC)));
}
