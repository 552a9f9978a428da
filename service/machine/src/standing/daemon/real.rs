//! Real nodes, which the daemon does not start: what it knows of them, hears from them, and can do to them.

use super::Daemon;
use super::door::{Door, Knock};
use crate::console::{self, Transcript};
use crate::standing::events::{Entry, Kind};
use crate::standing::refusals::Refusals;
use crate::standing::registry::Mac;
use crate::standing::roster::State;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use wire::Nid;
use wire::join::{Identity, Notice};

/// The real nodes of a machine. One that does not listen has none.
#[derive(Default)]
pub(super) struct RealNodes {
    pub door: Option<Door>,
    pub nodes: BTreeMap<Nid, Real>,
    /// The id of each Ethernet address, and how often each has been admitted.
    pub nids: BTreeMap<Mac, Nid>,
    pub admissions: BTreeMap<Mac, u64>,
    /// Whether the registry lags behind.
    pub unsaved: bool,
    pub refusals: Refusals,
    round: u64,
}

/// A real node, over all its boots.
pub(super) struct Real {
    pub mac: Mac,
    /// Set while it is part of the machine.
    pub admission: Option<Admission>,
    /// Whether `cnw down` keeps it out, and how it last called while it did.
    pub held: bool,
    pub last_call: Option<(Identity, SocketAddr)>,
    /// The console of the boot that was last admitted, and that boot's number.
    pub console: (Transcript, u64),
}

pub(super) struct Admission {
    pub boot: u64,
    pub address: SocketAddr,
    /// Whether it has answered in this round, if it has been probed.
    pub answered: Option<bool>,
}

impl Real {
    pub fn new(mac: Mac) -> Self {
        Self { mac, admission: None, held: false, last_call: None, console: Default::default() }
    }
}

impl RealNodes {
    /// The admission of `nid`, if it is of that `boot`.
    pub fn admission(&mut self, nid: Nid, boot: u64) -> Option<&mut Admission> {
        self.nodes.get_mut(&nid)?.admission.as_mut().filter(|admission| admission.boot == boot)
    }

    /// Whether each node that was probed in this round has answered.
    pub fn answers(&self) -> impl Iterator<Item = (Nid, bool)> {
        self.nodes.iter().filter_map(|(&nid, node)| Some((nid, node.admission.as_ref()?.answered?)))
    }
}

impl Daemon<'_> {
    pub(super) fn hear_knock(&mut self, Knock { source, notice, .. }: Knock) {
        match notice {
            None => {
                let why = "it has another key than this machine; write its image again with cnw image";
                self.log_refusal(format!("a node at {} was refused: {why}", source.ip()));
            }
            Some(Notice::Call { identity, challenge }) => self.hear_call(identity, challenge, source),
            Some(Notice::Remind { mac, boot, life }) => {
                let nid = self.real.nids.get(&Mac(mac)).copied();
                let belongs = self.real.door.as_ref().is_some_and(|door| door.life == life)
                    && nid.is_some_and(|nid| self.real.admission(nid, boot).is_some());
                if !belongs {
                    let cause = "it was given up, or the machine has been booted again".into();
                    self.notify(source, &Notice::Reset { boot, cause });
                }
            }
            Some(Notice::Answer { nid, boot, round }) if round == self.real.round => {
                self.real.admission(nid, boot).into_iter().for_each(|admission| admission.answered = Some(true));
            }
            Some(Notice::Console { nid, boot, offset, text }) => {
                let Some(node) = self.real.nodes.get_mut(&nid).filter(|node| node.console.1 == boot) else { return };
                let lines = node.console.0.add(offset, &text);
                let panic = lines.iter().find_map(|line| console::panic_reason(line));
                if let Some(reason) = panic.filter(|_| node.admission.is_some()) {
                    self.mark_down(nid, format!("its kernel panicked: {reason}"));
                }
            }
            Some(_) => {}
        }
    }

    /// Begins a round. A probe needs no connection, so it costs a node the same in a machine of any size.
    pub(super) fn probe_real_nodes(&mut self) {
        self.real.refusals.end_round();
        self.save_real_nodes();
        let RealNodes { door: Some(door), nodes, round, .. } = &mut self.real else { return };
        *round += 1;
        for admission in nodes.values_mut().filter_map(|node| node.admission.as_mut()) {
            admission.answered = Some(false);
            let probe = Notice::Probe { boot: admission.boot, round: *round };
            self.cabinet.network.notify(admission.address, &probe.seal(&door.link_key));
        }
    }

    /// Stops hearing a node, and tells it to boot again. If it misses that, it soon asks why it is not probed.
    pub(super) fn dismiss(&mut self, nid: Nid, cause: &str) {
        if let Some(Admission { boot, address, .. }) =
            self.real.nodes.get_mut(&nid).and_then(|node| node.admission.take())
        {
            self.cabinet.network.disconnect(nid);
            self.notify(address, &Notice::Reset { boot, cause: cause.into() });
        }
    }

    /// Keeps a node out, or lets it in again.
    pub(super) fn hold(&mut self, nid: Nid, held: bool) {
        let Some(node) = self.real.nodes.get_mut(&nid) else { return };
        node.held = held;
        if held {
            // It may have been down for another reason, which would mislead once it has been mended.
            self.roster.set(nid, State::Down { cause: super::requests::TAKEN_OUT.into() });
        } else if let Some((identity, source)) = node.last_call.take() {
            self.hear_call(identity, None, source);
        }
    }

    /// Brings the registry up to date. A full disk is tried again in each round.
    pub(super) fn save_real_nodes(&mut self) {
        let Some(door) = self.real.door.as_ref().filter(|_| self.real.unsaved) else { return };
        let nodes = self.roster.nodes().filter_map(|(node, _)| Some((self.real.nodes.get(&node.nid)?.mac, node)));
        match door.registry.set_nodes(nodes) {
            Ok(()) => self.real.unsaved = false,
            Err(error) => self.log_seldom(Kind::Trouble, format!("the nodes' ids are not stored: {error}")),
        }
    }

    /// Sends a notice under the machine's key.
    pub(super) fn notify(&self, to: SocketAddr, notice: &Notice) {
        self.real.door.iter().for_each(|door| self.cabinet.network.notify(to, &notice.seal(&door.key)));
    }

    pub(super) fn log_refusal(&mut self, text: String) {
        self.log_seldom(Kind::NodeRefused, text);
    }

    fn log_seldom(&mut self, kind: Kind, text: String) {
        self.real.refusals.note(text).into_iter().for_each(|text| self.log.add(&Entry::new(kind, text)));
    }
}
