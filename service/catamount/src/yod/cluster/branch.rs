//! One place in the tree of yod and its agents: the way to its neighbours, and a watch on them.
//!
//! The tree has the shape of the nodes' own. Each agent is [`Nid::SERVICE`] to its node, so it has another id for this.

use super::protocol::Message;
use machine::network::{self, Channel, Role, Sender};
use std::collections::BTreeMap;
use std::net::{SocketAddr, SocketAddrV4};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};
use wire::{Nid, NodeRanks, RankMap};

/// yod's id.
pub const LAUNCHER: Nid = Nid(Nid::SERVICE.0 + 1);

/// An agent's id is its node's with this bit.
const AGENT: u32 = 1 << 31;

/// Beats in the time that a child may be silent. Time is counted in these, so that a pause of our own does not count.
const ROUNDS: u32 = 10;

/// A parent is given longer, so that a host that is cut off is named before those under it give up.
const ROUNDS_FOR_A_PARENT: u32 = 15;

/// How long `srun` may take to get its order to a neighbour.
const FIRST_WORD: Duration = Duration::from_secs(20);

/// The id of node `nid`'s agent.
pub fn agent(nid: Nid) -> Nid {
    Nid(nid.0 | AGENT)
}

/// The node whose agent `id` is.
pub fn node_of(id: Nid) -> Option<Nid> {
    (id.0 & AGENT != 0).then_some(Nid(id.0 & !AGENT))
}

/// Where yod, the agents and their nodes are. `hosts` are in the order of `map`.
pub fn routes(map: RankMap, launcher: SocketAddrV4, hosts: Vec<SocketAddrV4>) -> Role {
    Role::Table(Box::new(move |id| match id {
        LAUNCHER => Some(launcher.into()),
        id => hosts.get(map.node(node_of(id).unwrap_or(id))?.index as usize).copied().map(SocketAddr::from),
    }))
}

#[derive(Debug)]
struct Neighbour {
    rounds_allowed: u32,
    rounds_left: u32,
    was_heard: bool,
    is_away: bool,
}

/// Which neighbours are still there. Its clones share that.
#[derive(Debug, Clone, Default)]
pub struct Watch(Arc<Mutex<BTreeMap<Nid, Neighbour>>>);

impl Watch {
    /// Takes what the network gave, and returns the message if it is a neighbour's that needs more than noting.
    ///
    /// Call it on the network's thread, which nothing holds up.
    pub fn receive(&self, event: network::Event) -> Option<(Nid, Message)> {
        let network::Event::Message { from, bytes, .. } = event else { return None };
        let message = wire::decode(&bytes).ok()?;
        let mut neighbours = self.0.lock().unwrap();
        let neighbour = neighbours.get_mut(&from)?;
        (neighbour.rounds_left, neighbour.was_heard) = (neighbour.rounds_allowed, true);
        match message {
            Message::Beat => {}
            Message::Away(is_away) => neighbour.is_away = is_away,
            message => return Some((from, message)),
        }
        None
    }

    fn add(&self, id: Nid, rounds_allowed: u32, rounds_at_first: u32) {
        let neighbour = Neighbour {
            rounds_allowed,
            rounds_left: rounds_allowed + rounds_at_first,
            was_heard: false,
            is_away: false,
        };
        self.0.lock().unwrap().insert(id, neighbour);
    }

    /// Counts a round. Returns the neighbours that it gives up on, and whether each was ever heard.
    fn round(&self) -> Vec<(Nid, bool)> {
        let has_run_out = |_: &Nid, neighbour: &mut Neighbour| {
            neighbour.rounds_left -= u32::from(!neighbour.is_away);
            neighbour.rounds_left == 0
        };
        self.0.lock().unwrap().extract_if(.., has_run_out).map(|(id, neighbour)| (id, neighbour.was_heard)).collect()
    }

    fn ids(&self) -> Vec<Nid> {
        self.0.lock().unwrap().keys().copied().collect()
    }
}

/// Sends to the neighbours that are still there.
#[derive(Clone)]
pub struct Branch {
    sender: Sender,
    watch: Watch,
    /// The parent, unless this is yod.
    pub parent: Option<Nid>,
    /// Each child, and the ranks of its subtree.
    subtrees: Arc<[(Nid, Range<u32>)]>,
}

impl Branch {
    /// Takes the place of node `index`'s agent, or else yod's. A neighbour that is silent for longer than `silence` is
    /// given to `on_silent`, with whether it was ever heard.
    pub fn join(
        map: &RankMap,
        index: Option<u32>,
        (sender, watch): (Sender, Watch),
        silence: Duration,
        on_silent: impl Fn(Nid, bool) + Send + 'static,
    ) -> io::Result<Self> {
        let parent = index.map(|index| map.parent(index).map_or(LAUNCHER, |parent| agent(parent.nid)));
        let children: Vec<_> = index.map_or_else(|| map.tops().collect(), |index| map.children(index).collect());
        let period = (silence / ROUNDS).max(Duration::from_millis(1));
        let at_first = FIRST_WORD.saturating_sub(silence).div_duration_f32(period) as u32;
        children.iter().for_each(|child| watch.add(agent(child.nid), ROUNDS, at_first));
        parent.iter().for_each(|&parent| watch.add(parent, ROUNDS_FOR_A_PARENT, at_first));
        let subtree = |child: &NodeRanks| (agent(child.nid), map.ranks_of(map.subtree(child.index)));
        let branch = Self { sender, watch, parent, subtrees: children.iter().map(subtree).collect() };
        let beating = branch.clone();
        thread::Builder::new().name("watch".into()).spawn(move || {
            loop {
                thread::sleep(period);
                beating.around(&Message::Beat);
                beating.watch.round().into_iter().for_each(|(id, was_heard)| on_silent(id, was_heard));
            }
        })?;
        Ok(branch)
    }

    /// The children that are still there.
    pub fn children(&self) -> Vec<Nid> {
        self.watch.ids().into_iter().filter(|&id| Some(id) != self.parent).collect()
    }

    /// Waits no more for `id`.
    pub fn forget(&self, id: Nid) {
        self.watch.0.lock().unwrap().remove(&id);
    }

    /// Sends `message` to a neighbour. Bulk has a channel of its own, so it never holds up the rest.
    pub fn send(&self, to: Nid, message: &Message) {
        let is_bulk = matches!(message, Message::Output(..) | Message::EndOfOutput(_) | Message::Pmi(_));
        self.sender.send(to, if is_bulk { Channel::Io } else { Channel::Control }, wire::encode(message));
    }

    /// Sends it to the parent.
    pub fn up(&self, message: &Message) {
        self.parent.iter().for_each(|&parent| self.send(parent, message));
    }

    /// Sends it to each child.
    pub fn down(&self, message: &Message) {
        self.children().into_iter().for_each(|child| self.send(child, message));
    }

    /// Sends [`Message::Release`] towards the hosts of `ranks`.
    pub fn release(&self, ranks: &Range<u32>) {
        let concerned = self.subtrees.iter().filter(|(_, its)| its.start < ranks.end && ranks.start < its.end);
        concerned.for_each(|(child, _)| self.send(*child, &Message::Release(ranks.clone())));
    }

    /// Sends it to every neighbour.
    pub fn around(&self, message: &Message) {
        self.watch.ids().into_iter().for_each(|id| self.send(id, message));
    }

    /// What a PMI server sends through.
    pub fn for_pmi(&self) -> impl Fn(pmi::Peer, Vec<u8>) + Send + use<> {
        let branch = self.clone();
        move |peer, bytes| {
            let to = if let pmi::Peer::Host(nid) = peer { agent(nid) } else { LAUNCHER };
            branch.send(to, &Message::Pmi(bytes.into()));
        }
    }
}

/// What a PMI server calls neighbour `id`.
pub fn pmi_peer(id: Nid) -> pmi::Peer {
    node_of(id).map_or(pmi::Peer::Launcher, pmi::Peer::Host)
}

/// Slurm signals every agent, and the ranks must get each signal once. So agents count theirs, and only a count that is
/// higher than any before goes on up.
#[derive(Debug, Default)]
pub struct SignalCounts(BTreeMap<u8, u32>);

impl SignalCounts {
    /// Notes that some agent has had `signal` `count` times, and says whether that is news.
    pub fn is_news(&mut self, signal: u8, count: u32) -> bool {
        let highest = self.0.entry(signal).or_default();
        count > std::mem::replace(highest, count.max(*highest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hear(watch: &Watch, from: u32, message: &Message) {
        let bytes = wire::encode(message);
        watch.receive(network::Event::Message { from: Nid(from), channel: Channel::Control, bytes });
    }

    #[test]
    fn only_a_neighbour_that_is_silent_without_an_excuse_is_given_up_on() {
        let watch = Watch::default();
        (0..4).for_each(|id| watch.add(Nid(id), 3, 2));
        hear(&watch, 1, &Message::Away(true));
        hear(&watch, 2, &Message::Beat);
        let rounds = (1..=9).flat_map(|round| {
            hear(&watch, 0, &Message::Beat);
            watch.round().into_iter().map(move |(id, was_heard)| (round, id.0, was_heard))
        });
        assert_eq!(Vec::from_iter(rounds), [(3, 2, true), (5, 3, false)]);
        hear(&watch, 1, &Message::Away(false));
        assert_eq!([(); 3].map(|()| watch.round().len()), [0, 1, 1]);
    }

    #[test]
    fn a_signal_to_every_agent_counts_once_in_any_order() {
        let mut counts = SignalCounts::default();
        let news = [(10, 1), (10, 1), (10, 2), (15, 1), (10, 1), (10, 2)].map(|(one, two)| counts.is_news(one, two));
        assert_eq!(news, [true, false, true, true, false, false]);
    }
}
