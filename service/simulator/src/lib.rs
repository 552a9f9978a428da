//! A job on a simulated machine, in virtual time.
//!
//! Each node runs the real PCT, link, mailboxes and relay, and the service side runs yod's real job logic and iod's end
//! of the relay. The network, the kernel, the ranks and the files are models. The job loads a program on every node;
//! then every rank writes a line and exits. The same [`Setup`] always gives the same [`Outcome`].

mod calendar;
mod memory;
mod network;
mod node;
mod parcel;
mod program;
mod ranks;
mod service;
mod setup;

pub use memory::Counting;
pub use setup::{Misfit, Payloads, Setup};

use link::Nanos;
use memory::Account;
use network::Network;
use node::Node;
use program::Program;
use progress::Failure;
use service::Service;
use std::collections::BTreeSet;
use std::time::Duration;
use wire::{Nid, RankMap, Run};

/// The speed of each station's wire, in each direction.
pub const BITS_A_SECOND: u64 = 10_000_000_000;

/// The time from any station to any other, beside that on their wires.
pub const LATENCY: Nanos = 20_000;

/// The bytes that a datagram takes on a wire beside its own: the headers, and Ethernet's preamble, checksum and gap.
pub const FRAMING: usize = link::frame::HEADERS + 24;

/// The time that a station's one processor takes to send or to receive a datagram.
pub const DATAGRAM_COST: Nanos = 2_000;

/// What each of its bytes adds to that, for being copied and authenticated.
pub const BYTE_COST: Nanos = 1;

/// yod's id, as on a standing machine.
const YOD: Nid = Nid(Nid::SERVICE.0 + 1);

/// A job that has not ended by this virtual time never will.
const HANG: Nanos = 3600 * 1_000_000_000;

/// How a simulated job went.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome {
    /// The virtual time from the nodes' assignment until yod was done, unless it hung.
    pub elapsed: Option<Duration>,
    /// What yod found to have gone wrong first.
    pub failure: Option<Failure>,
    /// The nodes that it named as dead.
    pub lost: BTreeSet<Nid>,
    /// How many living nodes still had a part in the job at its end.
    pub busy_nodes: u32,
    /// How many ranks' lines came.
    pub lines: u64,
    /// How many lines came twice, or were wrong.
    pub wrong_lines: u64,
    /// The messages that yod's job logic sent and received.
    pub control_messages: u64,
    /// Those that its iod did.
    pub io_messages: u64,
    /// The bytes of the program that iod sent.
    pub program_bytes: u64,
    /// The datagrams that all stations sent.
    pub datagrams: u64,
    /// How many of them the network lost.
    pub dropped: u64,
    /// What the stations used, if [`Counting`] is the global allocator.
    pub memory: Option<Memory>,
}

impl Outcome {
    /// What is wrong with it, unless the job of `setup` completed or was ended for nodes that are dead.
    pub fn fault(&self, setup: &Setup) -> Option<String> {
        let is_for_the_dead = matches!(self.failure, Some(Failure::Lost(_))) && self.lost.is_subset(&setup.dead);
        Some(match &self.failure {
            _ if self.elapsed.is_none() => "hung".into(),
            Some(failure) if !is_for_the_dead => format!("failed with {failure:?}"),
            None if self.lines != setup.ranks() => format!("wrote {} lines of {}", self.lines, setup.ranks()),
            _ if self.wrong_lines > 0 => format!("wrote {} wrong lines", self.wrong_lines),
            _ if self.busy_nodes > 0 => format!("was left on {} nodes", self.busy_nodes),
            _ => return None,
        })
    }
}

/// The most bytes that a station ever held, messages under way included. The program's own pages are not counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Memory {
    /// Of any node.
    pub node: u64,
    /// Of any node without children.
    pub leaf: u64,
    /// Of the service side.
    pub service: u64,
}

/// Runs the job of `setup` to its end.
pub fn run(setup: &Setup) -> Result<Outcome, Misfit> {
    setup.check()?;
    let run = Run { first: Nid(0), nodes: setup.nodes, ranks_a_node: setup.ranks_a_node, program: 0 };
    let map = RankMap::try_from(vec![run]).expect("the limits of a set-up are within those of a job");
    let (network, program) = (&Network::new(setup), &Program::new(setup));
    let mut service = Station::new(|| Service::new(program::describe(map.clone(), setup.program), network));
    let dies_at = setup.dead_after.as_nanos() as Nanos;
    let is_dead = |nid: Nid, time: Nanos| time >= dies_at && setup.dead.contains(&nid);
    let boot = |nid: Nid| {
        // One that is dead from the start does not even say that it is ready.
        let launcher = (map.parent(nid.0).is_none() && !is_dead(nid, 0)).then_some(YOD);
        Station::new(|| Node::new(nid, launcher, network, program))
    };
    let mut nodes: Vec<_> = (0..setup.nodes).map(Nid).map(boot).collect();

    let next_span = || network.calendar.borrow_mut().next_before(HANG);
    while service.state.ended_at(network).is_none()
        && let Some(mut span) = next_span()
    {
        for event in span.events().filter(|event| !is_dead(event.station, event.time)) {
            match nodes.get_mut(event.station.0 as usize) {
                Some(node) => node.account.during(|| node.state.handle(&event, network, program)),
                None => service.account.during(|| service.state.handle(&event, network, program)),
            }
        }
    }

    let nodes = || (0..).zip(&nodes);
    let peak = |(_, node): (u32, &Station<Node>)| node.account.peak();
    let memory = memory::is_counted().then(|| Memory {
        node: nodes().map(peak).max().unwrap_or(0),
        leaf: nodes().filter(|&(index, _)| map.subtree(index).len() == 1).map(peak).max().unwrap_or(0),
        service: service.account.peak(),
    });
    let busy_nodes = nodes().filter(|&(nid, node)| node.state.is_busy() && !setup.dead.contains(&Nid(nid))).count();
    let elapsed = service.state.ended_at(network);
    let (record, tally) = service.state.into_results();
    Ok(Outcome {
        elapsed,
        failure: record.failure,
        lost: record.lost,
        busy_nodes: busy_nodes as u32,
        lines: tally.written.len() as u64,
        wrong_lines: tally.wrong_lines,
        control_messages: tally.control_messages,
        io_messages: tally.io_messages,
        program_bytes: tally.program_bytes,
        datagrams: network.sent.get(),
        dropped: network.dropped.get(),
        memory,
    })
}

/// A node or the service side, and its memory.
struct Station<T> {
    state: T,
    account: Account,
}

impl<T> Station<T> {
    fn new(make: impl FnOnce() -> T) -> Self {
        let mut account = Account::default();
        let state = account.during(|| {
            memory::charge(size_of::<T>() as isize);
            make()
        });
        Self { state, account }
    }
}
