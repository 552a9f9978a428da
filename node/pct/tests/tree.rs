//! Whole jobs on PCTs joined by a queue, with ranks that end only on a signal or when told to.

use pct::{Event, Kernel, Pct, Peers};
use rangemap::RangeMap;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Duration;
use wire::control::{Message, Muster, NodeInfo, Oversight, Watch};
use wire::ending::{Ending, NodeReport, RankEnd, Stretch};
use wire::job::{Job, Resources};
use wire::{JobId, Nid, NodeRanks, Rank, Run};

const JOB: JobId = JobId(7);
const INFO: NodeInfo = NodeInfo { cores: 2, free_bytes: 1 << 30 };
const ROUND: Duration = Duration::from_secs(1);
const WATCH: Watch = Watch { silence: Duration::from_secs(6), abandons: true };
const GATHERED: Oversight = Oversight { details: false, watch: None };
const WATCHED: Oversight = Oversight { details: false, watch: Some(WATCH) };

/// These nodes cannot start a job.
const BROKEN: Range<u32> = 1000..1100;

#[derive(Default)]
struct Node {
    nid: Nid,
    now: Duration,
    running: Range<u32>,
    has_grants: bool,
    /// Those whom it cannot hear.
    silent: BTreeSet<Nid>,
    out: Vec<(Nid, Event)>,
}

impl Peers for Node {
    fn send(&mut self, to: Nid, message: &Message) {
        if !self.silent.contains(&to) && *message != Message::Ping {
            self.out.push((to, Event::Message { from: self.nid, message: message.clone() }));
        }
    }

    fn forget(&mut self, _: Nid) {}
}

impl Kernel for Node {
    fn now(&mut self) -> Duration {
        self.now
    }

    fn hears(&mut self, nid: Nid) -> Option<bool> {
        Some(!self.silent.contains(&nid))
    }

    fn start(&mut self, _: &Job, ranks: NodeRanks) -> Result<(), String> {
        if BROKEN.contains(&self.nid.0) {
            return Err("no memory".into());
        }
        (self.running, self.has_grants) = (ranks.first.0..ranks.first.0 + ranks.count, true);
        Ok(())
    }

    fn signal(&mut self, signal: u8) {
        let ends = std::mem::take(&mut self.running).map(|rank| end(rank, Ending::Signaled { signal }));
        self.out.extend(ends.map(|end| (self.nid, Event::RankEnded(end))));
    }

    fn finish(&mut self) -> NodeReport {
        assert!(std::mem::take(&mut self.has_grants));
        NodeReport { nid: self.nid, ..Default::default() }
    }

    fn forget_peers(&mut self) {}

    fn reclaim(&mut self) -> Result<NodeInfo, String> {
        if self.has_grants { Err("ranks are running".into()) } else { Ok(INFO) }
    }

    fn log(&mut self, _: &str) {}
}

fn end(rank: u32, ending: Ending) -> RankEnd {
    let (usage, remains) = Default::default();
    RankEnd { rank: Rank(rank), ending, usage, unimplemented: None, refused_bytes: None, remains }
}

/// Each method returns what yod hears.
struct Machine(Vec<(Pct, Node)>);

impl Machine {
    fn new(nodes: u32) -> Self {
        Self((0..nodes).map(Nid).map(|nid| (Pct::new(nid), Node { nid, ..Node::default() })).collect())
    }

    /// One that runs a job of two ranks a node.
    fn loaded(nodes: u32, oversight: Oversight) -> Self {
        let mut machine = Self::new(nodes);
        assert_eq!(machine.tell(Message::Load(job(JOB, nodes, oversight))), []);
        machine
    }

    /// Sends each of yod's children `message`.
    fn tell(&mut self, message: Message) -> Vec<Message> {
        let tops = wire::tree::split(0..self.0.len() as u32);
        tops.flat_map(|subtree| self.tell_node(subtree.start, message.clone())).collect()
    }

    fn tell_node(&mut self, nid: u32, message: Message) -> Vec<Message> {
        self.run(nid, Event::Message { from: Nid::SERVICE, message })
    }

    fn signal(&mut self, signal: u8) -> Vec<Message> {
        self.tell(Message::Signal { job: JOB, signal })
    }

    /// Ends the lowest rank that runs on node `nid`.
    fn exit(&mut self, nid: u32, status: u8) -> Vec<Message> {
        let rank = self.0[nid as usize].1.running.next().unwrap();
        self.run(nid, Event::RankEnded(end(rank, Ending::Exited(status))))
    }

    /// Lets `time` pass `steps` times.
    fn pass(&mut self, steps: u32, time: Duration) -> Vec<Message> {
        let mut heard = Vec::new();
        for _ in 0..steps {
            self.0.iter_mut().for_each(|(_, node)| node.now += time);
            for nid in 0..self.0.len() {
                if self.0[nid].0.deadline().is_some_and(|deadline| deadline <= self.0[nid].1.now) {
                    heard.extend(self.run(nid as u32, Event::Tick));
                }
            }
        }
        heard
    }

    /// Parts each of `nids` from all others.
    fn cut_off(&mut self, nids: &[Nid]) {
        let all: BTreeSet<_> = self.0.iter().map(|(_, node)| node.nid).chain([Nid::SERVICE]).collect();
        for (_, node) in &mut self.0 {
            node.silent = if nids.contains(&node.nid) { all.clone() } else { nids.iter().copied().collect() };
        }
    }

    /// Delivers `event` and all that follows from it.
    fn run(&mut self, at: u32, event: Event) -> Vec<Message> {
        let (mut queue, mut heard) = (VecDeque::from([(Nid(at), event)]), vec![]);
        while let Some((at, event)) = queue.pop_front() {
            if let Some((pct, node)) = self.0.get_mut(at.0 as usize) {
                pct.handle(event, node);
                queue.extend(node.out.drain(..));
            } else if let Event::Message { message, .. } = event {
                heard.push(message);
            }
        }
        heard
    }

    fn is_idle(&self) -> bool {
        self.0.iter().all(|(pct, node)| !pct.is_busy() && !node.has_grants)
    }
}

fn job(id: JobId, nodes: u32, oversight: Oversight) -> Box<Job> {
    Box::new(Job {
        id,
        token: 1,
        map: vec![Run { first: Nid(0), nodes, ranks_a_node: 2, program: 0 }].try_into().unwrap(),
        programs: vec![],
        environment: vec![],
        directory: Default::default(),
        scratch: Default::default(),
        user: Default::default(),
        resources: Resources { cores: 1, heap: None, stack: 0, image: 0, small_pages: false },
        portals: Default::default(),
        crowded: None,
        network: None,
        debugging: Default::default(),
        oversight,
        iod: Nid::SERVICE,
        own_iod: false,
        unix_time: 0,
    })
}

fn muster(nodes: u32, oversight: Oversight) -> Message {
    Message::Muster(Box::new(Muster::of(&job(JOB, nodes, oversight))))
}

/// The ranks that `heard` names, none of which may come twice, and whether they failed.
fn ended(heard: &[Message]) -> Vec<(Range<u32>, bool)> {
    let mut all = RangeMap::new();
    for Stretch { ranks, failed } in heard.iter().flat_map(|message| match message {
        Message::Ended { end, .. } => vec![Stretch::of(end)],
        Message::Summary { ranks, .. } => ranks.clone(),
        _ => vec![],
    }) {
        assert!(!all.overlaps(&ranks), "{ranks:?} came twice");
        all.insert(ranks, failed);
    }
    all.into_iter().collect()
}

fn lost(heard: &[Message]) -> BTreeSet<Nid> {
    heard
        .iter()
        .flat_map(|message| if let Message::Lost { nids, .. } = message { &nids[..] } else { &[] })
        .copied()
        .collect()
}

fn count(heard: &[Message], is_counted: fn(&Message) -> bool) -> usize {
    heard.iter().filter(|message| is_counted(message)).count()
}

fn is_last(message: &Message) -> bool {
    matches!(message, Message::Summary { last: true, .. })
}

#[test]
fn with_details_every_rank_and_node_is_reported_once_and_the_last_message_says_so() {
    for nodes in [1, 2, 5, 6, 1000] {
        let mut machine = Machine::loaded(nodes, Oversight { details: true, watch: None });
        assert_eq!(machine.tell(Message::Signal { job: JobId(6), signal: 9 }), [], "another job's signal");
        let heard = machine.signal(15);
        assert_eq!(ended(&heard), [(0..2 * nodes, true)]);
        assert_eq!(count(&heard, |message| matches!(message, Message::Ended { .. })), 2 * nodes as usize);
        let reports =
            heard.iter().flat_map(|it| if let Message::Summary { reports, .. } = it { &reports[..] } else { &[] });
        let mut nids: Vec<_> = reports.map(|report| report.nid.0).collect();
        nids.sort_unstable();
        assert_eq!(nids, Vec::from_iter(0..nodes));
        assert!(count(&heard, is_last) == nodes.min(4) as usize && heard.last().is_some_and(is_last));
        assert!(machine.is_idle());
    }
}

#[test]
fn without_details_each_child_of_yod_sends_its_first_failure_whole_and_two_summaries() {
    for nodes in [100, 1000] {
        let mut machine = Machine::loaded(nodes, GATHERED);
        let heard = machine.signal(9);
        assert_eq!((heard.len(), ended(&heard)), (12, vec![(0..2 * nodes, true)]));
        assert!(heard.chunks(3).all(|of_child| matches!(of_child[0], Message::Ended { .. }) && is_last(&of_child[2])));
        assert!(machine.is_idle());
    }
}

#[test]
fn a_lone_ending_goes_up_at_once_and_those_that_follow_it_soon_or_before_a_failure() {
    let mut machine = Machine::loaded(100, GATHERED);
    assert_eq!(ended(&machine.exit(3, 0)), [(6..7, false)]);
    assert_eq!([machine.exit(4, 0), machine.exit(4, 0)], [[], []]);
    assert_eq!(ended(&machine.pass(4, Duration::from_millis(50))), [(8..10, false)]);

    machine.exit(7, 0);
    assert_eq!(machine.exit(8, 0), []);
    let heard = machine.exit(8, 3);
    assert!(matches!(heard[..], [Message::Summary { .. }, Message::Ended { .. }]), "{heard:?}");
    assert_eq!(ended(&heard), [(16..17, false), (17..18, true)]);
}

#[test]
fn a_node_keeps_its_grants_until_its_subtree_has_finished() {
    let mut machine = Machine::loaded(5, GATHERED);
    for nid in [0, 0, 1] {
        machine.exit(nid, 0);
    }
    assert!(machine.0[0].1.has_grants);
    assert!(machine.exit(1, 0).last().is_some_and(is_last) && !machine.0[0].1.has_grants);
}

#[test]
fn of_many_refusals_deep_in_the_tree_one_reaches_yod_and_the_job_can_still_end() {
    let mut machine = Machine::new(BROKEN.end);
    let heard = machine.tell(Message::Load(job(JOB, BROKEN.end, GATHERED)));
    assert!(
        matches!(&heard[..], [Message::Refused { nid, cause, .. }] if BROKEN.contains(&nid.0) && cause == "no memory")
    );
    assert_eq!(count(&machine.signal(9), is_last), 4);
    assert!(machine.is_idle());
}

#[test]
fn a_busy_node_refuses_a_second_job_and_keeps_the_first() {
    let mut machine = Machine::loaded(1, GATHERED);
    let heard = machine.tell(Message::Load(job(JobId(8), 1, GATHERED)));
    assert!(matches!(heard[..], [Message::Refused { job: JobId(8), .. }, Message::Summary { last: true, .. }]));
    assert!(!machine.is_idle());
}

#[test]
fn a_lost_child_is_named_and_its_subtree_killed_and_a_lost_parent_ends_the_job() {
    let mut machine = Machine::loaded(100, GATHERED);
    machine.cut_off(&[Nid(1)]);
    let heard = machine.run(0, Event::Lost(Nid(1)));
    assert_eq!(heard[0], Message::Lost { job: JOB, nids: vec![Nid(1)] });
    assert!(machine.0[2..7].iter().all(|(pct, _)| !pct.is_busy()) && machine.0[7].0.is_busy());
    machine.run(1, Event::Lost(Nid(0)));
    for top in [0, 25, 50, 75] {
        assert_eq!(machine.run(top, Event::Lost(Nid::SERVICE)), []);
    }
    assert!(machine.is_idle() && machine.0[1].0.is_orphaned() && !machine.0[2].0.is_orphaned());
}

#[test]
fn a_muster_finds_every_dead_node_even_of_a_whole_subtree() {
    let dead: Vec<_> = (1..250).chain([251, 252, 999]).map(Nid).collect();
    let mut machine = Machine::new(1000);
    machine.cut_off(&dead);
    assert_eq!(machine.tell(muster(1000, WATCHED)), [Message::Present(JOB)]);
    let mut heard = machine.pass(6, ROUND);
    heard.extend(machine.signal(9));
    heard.extend(machine.pass(40, ROUND));
    assert_eq!((lost(&heard), count(&heard, is_last)), (dead.into_iter().collect(), 4));
    assert!(machine.is_idle());
}

#[test]
fn a_node_that_is_cut_off_is_named_and_ends_its_own_ranks() {
    let mut machine = Machine::loaded(100, WATCHED);
    assert_eq!(machine.pass(20, ROUND), []);
    machine.cut_off(&[Nid(1)]);
    assert_eq!(machine.pass(5, ROUND), []);
    assert_eq!(lost(&machine.pass(1, ROUND)), [Nid(1)].into());
    machine.signal(9);
    assert_eq!(machine.pass(3, ROUND), []);
    assert!(machine.is_idle() && machine.0[1].0.is_orphaned());
}

#[test]
fn neither_a_pause_nor_a_stopped_switch_nor_a_hushed_yod_is_a_death() {
    let all: Vec<_> = (0..100).map(Nid).collect();
    let mut machine = Machine::loaded(100, WATCHED);
    machine.cut_off(&all);
    assert_eq!(machine.pass(1, 1000 * ROUND), []);
    machine.cut_off(&[]);
    assert_eq!(machine.tell(Message::Hush { job: JOB, on: true }).len(), 4);
    machine.cut_off(&[Nid::SERVICE]);
    machine.pass(20, ROUND);
    machine.tell(Message::Hush { job: JOB, on: false });
    machine.pass(8, ROUND);
    assert!(machine.0.iter().all(|(_, node)| node.running.len() == 2));
    machine.pass(1, ROUND);
    assert!(machine.is_idle());

    let mut machine = Machine::loaded(100, Oversight { watch: Some(Watch { abandons: false, ..WATCH }), ..WATCHED });
    assert_eq!(machine.0[3].0.deadline(), None, "a leaf on yod's host needs no timer");
    machine.cut_off(&all);
    machine.pass(20, ROUND);
    machine.cut_off(&[]);
    assert_eq!(machine.pass(20, ROUND), []);
    assert_eq!(ended(&machine.signal(15)), [(0..200, true)]);
}

#[test]
fn a_standing_node_is_released_by_itself_and_takes_no_load_but_that_of_its_job() {
    let mut machine = Machine::loaded(5, GATHERED);
    let load = |id| Message::Load(job(id, 1, GATHERED));
    assert_eq!(machine.tell_node(0, Message::Release(JOB)), [Message::Idle(INFO)]);
    assert!(machine.0[0].0.is_between_jobs() && machine.0[1].0.is_busy() && !machine.0[0].0.is_orphaned());

    assert_eq!(machine.tell_node(0, load(JOB)), []);
    let assignment = Message::Assign { job: JobId(8), launcher: Some(Nid::SERVICE) };
    assert_eq!(machine.tell_node(0, assignment), [Message::Ready(INFO)]);
    assert_eq!(machine.tell_node(0, load(JOB)), []);
    assert!(machine.0[0].0.is_between_jobs(), "the load of a job that has gone was taken");
    assert_eq!(machine.tell_node(0, load(JobId(8))), []);
    assert!(machine.0[0].0.is_busy());
}

#[test]
fn a_muster_waits_for_an_assignment_that_it_has_overtaken() {
    let mut machine = Machine::new(5);
    machine.tell_node(1, Message::Release(JobId(6)));
    assert_eq!(machine.tell_node(0, muster(5, GATHERED)), []);
    assert_eq!(machine.run(0, Event::Lost(Nid(1))), [], "an assignment drops the node's connections");
    assert_eq!(machine.tell_node(1, Message::Assign { job: JOB, launcher: None }), [Message::Present(JOB)]);
}
