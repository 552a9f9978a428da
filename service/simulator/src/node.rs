//! A simulated node: the real PCT, over a kernel that has only a link and stand-ins for ranks.

use crate::calendar::Event;
use crate::network::{Arrival, Line, Network, Port};
use crate::program::{JOB, Program};
use crate::ranks::{Means, Ranks};
use link::Channel;
use pct::Pct;
use std::time::Duration;
use wire::control::{Message, NodeInfo};
use wire::ending::NodeReport;
use wire::job::Job;
use wire::{Nid, NodeRanks};

/// Room in each mailbox, in letters of the greatest length, as in QK.
const LETTERS: usize = 1;

pub struct Node {
    port: Port,
    pct: Pct,
    ranks: Option<Ranks>,
}

impl Node {
    /// Node `nid`, which a standing machine has just assigned to the job. Its parent is `launcher`, if that is given.
    pub fn new(nid: Nid, launcher: Option<Nid>, network: &Network, program: &Program) -> Self {
        let mut node = Self { port: Port::new(network, nid, LETTERS), pct: Pct::new(nid), ranks: None };
        let line = Line { port: &node.port, network };
        let assignment = pct::Event::Message { from: Nid::SERVICE, message: Message::Assign { job: JOB, launcher } };
        node.pct.handle(assignment, &mut Kernel { ranks: &mut node.ranks, means: Means { line, program } });
        line.sleep(node.pct.deadline());
        node
    }

    pub fn is_busy(&self) -> bool {
        self.pct.is_busy()
    }

    pub fn handle(&mut self, event: &Event<'_>, network: &Network, program: &Program) {
        let (pct, line) = (&mut self.pct, Line { port: &self.port, network });
        let kernel = &mut Kernel { ranks: &mut self.ranks, means: Means { line, program } };
        line.serve(event, |arrival| match *arrival {
            Arrival::Letter { from, channel: Channel::Control, ref bytes, .. } => {
                let message = wire::decode(bytes).expect("all stations are of one version");
                pct.handle(pct::Event::Message { from, message }, kernel);
            }
            Arrival::Letter { from, ref bytes, ballast, .. } => {
                kernel.ranks.iter_mut().for_each(|ranks| ranks.receive(from, bytes, ballast, kernel.means));
            }
            Arrival::Lost(nid) => pct.handle(pct::Event::Lost(nid), kernel),
        });
        if pct.deadline().is_some_and(|deadline| deadline <= line.time()) {
            pct.handle(pct::Event::Tick, kernel);
        }
        while let Some(end) = kernel.ranks.as_mut().and_then(Ranks::next_end) {
            pct.handle(pct::Event::RankEnded(end), kernel);
        }
        line.sleep(pct.deadline());
    }
}

struct Kernel<'a> {
    ranks: &'a mut Option<Ranks>,
    means: Means<'a>,
}

impl pct::Peers for Kernel<'_> {
    fn send(&mut self, to: Nid, message: &Message) {
        self.means.line.send(to, Channel::Control, wire::encode(message), 0);
    }

    fn forget(&mut self, nid: Nid) {
        self.means.line.forget(nid);
    }
}

impl pct::Kernel for Kernel<'_> {
    fn now(&mut self) -> Duration {
        self.means.line.time()
    }

    fn hears(&mut self, nid: Nid) -> Option<bool> {
        self.means.line.hears(nid)
    }

    fn start(&mut self, job: &Job, ranks: NodeRanks) -> Result<(), String> {
        Ranks::start(job, ranks, self.means).map(|ranks| *self.ranks = Some(ranks))
    }

    fn signal(&mut self, signal: u8) {
        self.ranks.iter_mut().for_each(|ranks| ranks.signal(signal));
    }

    fn finish(&mut self) -> NodeReport {
        self.ranks.take().into_iter().for_each(|ranks| ranks.finish(self.means));
        NodeReport::default()
    }

    fn forget_peers(&mut self) {
        self.means.line.forget_peers();
    }

    fn reclaim(&mut self) -> Result<NodeInfo, String> {
        Err("a simulated node runs one job".into())
    }

    fn log(&mut self, _: &str) {}
}
