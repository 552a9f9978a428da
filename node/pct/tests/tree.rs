//! Whole jobs on PCTs joined by a queue, with ranks that end only on a signal.

use pct::{Event, Kernel, Pct};
use std::collections::VecDeque;
use wire::control::{Message, NodeInfo};
use wire::ending::{Ending, NodeReport, RankEnd};
use wire::job::{Job, Resources};
use wire::{JobId, Nid, NodeRanks, Run};

const JOB: JobId = JobId(7);
const INFO: NodeInfo = NodeInfo { cores: 2, free_bytes: 1 << 30 };
const BROKEN: Nid = Nid(1000);

struct Node {
    nid: Nid,
    ranks: Option<NodeRanks>,
    out: Vec<(Nid, Event)>,
}

impl Kernel for Node {
    fn send(&mut self, to: Nid, message: &Message) {
        self.out.push((to, Event::Message { from: self.nid, message: message.clone() }));
    }

    fn start(&mut self, _: &Job, ranks: NodeRanks) -> Result<(), String> {
        self.ranks = Some(ranks).filter(|_| self.nid != BROKEN);
        self.ranks.map(drop).ok_or_else(|| "no memory".into())
    }

    fn signal(&mut self, signal: u8) {
        for rank in self.ranks.take().into_iter().flat_map(NodeRanks::ranks) {
            let ending = Ending::Signaled { signal };
            let end = RankEnd {
                rank,
                ending,
                usage: Default::default(),
                unimplemented: None,
                refused_bytes: None,
                remains: Default::default(),
            };
            self.out.push((self.nid, Event::RankEnded(end)));
        }
    }

    fn finish(&mut self) -> NodeReport {
        NodeReport { nid: self.nid, ..Default::default() }
    }

    fn forget_peers(&mut self) {}

    fn reclaim(&mut self) -> Result<NodeInfo, String> {
        self.ranks.map_or(Ok(INFO), |_| Err("ranks are running".into()))
    }

    fn log(&mut self, _: &str) {}
}

struct Machine(Vec<(Pct, Node)>);

impl Machine {
    /// Loads a job of two ranks a node, and returns what yod hears.
    fn loaded(nodes: u32) -> (Self, Vec<Message>) {
        let node = |nid| (Pct::new(nid), Node { nid, ranks: None, out: vec![] });
        let mut machine = Self((0..nodes).map(Nid).map(node).collect());
        let heard = machine.tell(load(JOB, nodes));
        (machine, heard)
    }

    fn tell(&mut self, message: Message) -> Vec<Message> {
        self.run(Nid(0), Event::Message { from: Nid::SERVICE, message })
    }

    /// Delivers `event` and all that follows from it. Returns what yod hears.
    fn run(&mut self, at: Nid, event: Event) -> Vec<Message> {
        let (mut queue, mut heard) = (VecDeque::from([(at, event)]), vec![]);
        while let Some((at, event)) = queue.pop_front() {
            if let Some((pct, node)) = self.0.get_mut(at.0 as usize) {
                pct.handle(event, node);
                queue.extend(node.out.drain(..));
            } else if let Event::Message { from, message } = event {
                assert_eq!(from, Nid(0), "only the root talks to yod");
                heard.push(message);
            }
        }
        heard
    }

    fn is_idle(&self) -> bool {
        self.0.iter().all(|(pct, node)| !pct.is_busy() && node.ranks.is_none())
    }
}

fn load(id: JobId, nodes: u32) -> Message {
    Message::Load(Box::new(Job {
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
        iod: Nid::SERVICE,
        own_iod: false,
        unix_time: 0,
    }))
}

#[test]
fn every_rank_and_node_is_reported_once_and_the_last_message_says_so() {
    for nodes in [1, 2, 5, 6, 1000] {
        let (mut machine, heard) = Machine::loaded(nodes);
        assert_eq!(heard, []);
        assert_eq!(machine.tell(Message::Signal { job: JobId(6), signal: 9 }), [], "another job's signal");
        let heard = machine.tell(Message::Signal { job: JOB, signal: 15 });
        let (mut ranks, mut nids) = (vec![], vec![]);
        for (index, message) in heard.iter().enumerate() {
            match message {
                Message::Ended { end, .. } => ranks.push(end.rank.0),
                Message::Finished { reports, last, .. } => {
                    assert_eq!(*last, index + 1 == heard.len());
                    nids.extend(reports.iter().map(|report| report.nid.0));
                }
                other => panic!("{other:?}"),
            }
        }
        ranks.sort_unstable();
        nids.sort_unstable();
        assert_eq!(ranks, Vec::from_iter(0..2 * nodes));
        assert_eq!(nids, Vec::from_iter(0..nodes));
        assert!(machine.is_idle());
    }
}

#[test]
fn a_refusal_deep_in_the_tree_reaches_yod_and_the_job_can_still_end() {
    let (mut machine, heard) = Machine::loaded(BROKEN.0 + 1);
    assert_eq!(heard, [Message::Refused { job: JOB, nid: BROKEN, cause: "no memory".into() }]);
    let heard = machine.tell(Message::Signal { job: JOB, signal: 9 });
    assert!(matches!(heard.last(), Some(Message::Finished { last: true, .. })));
    assert!(machine.is_idle());
}

#[test]
fn a_busy_node_refuses_a_second_job_and_keeps_the_first() {
    let (mut machine, _) = Machine::loaded(1);
    let heard = machine.tell(load(JobId(8), 1));
    assert!(matches!(heard[..], [Message::Refused { job: JobId(8), .. }, Message::Finished { last: true, .. }]));
    assert!(!machine.is_idle());
}

#[test]
fn a_lost_child_is_named_and_a_lost_parent_ends_the_job() {
    let (mut machine, _) = Machine::loaded(30);
    let heard = machine.run(Nid(1), Event::Lost(Nid(5)));
    assert!(matches!(heard[..], [Message::Refused { nid: Nid(5), .. }]));
    assert_eq!(machine.run(Nid(5), Event::Lost(Nid(1))), []);
    assert_eq!(machine.run(Nid(0), Event::Lost(Nid::SERVICE)), []);
    assert!(machine.is_idle());
}

#[test]
fn a_standing_node_is_released_by_itself_and_takes_no_load_but_that_of_its_job() {
    let (mut machine, _) = Machine::loaded(2);
    assert_eq!(machine.tell(Message::Release(JOB)), [Message::Idle(INFO)]);
    assert!(machine.0[0].0.is_between_jobs() && machine.0[1].0.is_busy());

    assert_eq!(machine.tell(load(JOB, 1)), []);
    assert_eq!(machine.tell(Message::Assign { job: JobId(8), launcher: Nid::SERVICE }), [Message::Ready(INFO)]);
    assert_eq!(machine.tell(load(JOB, 1)), []);
    assert!(machine.0[0].0.is_between_jobs(), "the load of a job that has gone was taken");
    assert_eq!(machine.tell(load(JobId(8), 1)), []);
    assert!(machine.0[0].0.is_busy());
}
