//! Admitting real nodes, and giving each the id that it had before.

use super::Daemon;
use super::real::{Admission, Real};
use crate::Node;
use crate::network::Place;
use crate::standing::MAX_NODES;
use crate::standing::registry::Mac;
use crate::standing::roster::State;
use std::net::SocketAddr;
use wire::Nid;
use wire::join::{self, Identity, Notice};

impl Daemon<'_> {
    /// Answers an authentic call. It may be a recording, so nothing changes until it holds a fresh challenge.
    pub(super) fn hear_call(&mut self, identity: Identity, answer: Option<u64>, source: SocketAddr) {
        let Some(door) = &self.real.door else { return };
        let (mac, boot, life) = (Mac(identity.mac), identity.boot, door.life);
        let admissions = self.real.admissions.get(&mac).copied().unwrap_or(0);
        let challenge = join::challenge(&door.link_key, &identity, source, admissions);
        let known = self.real.nids.get(&mac).copied();
        let reply = match known.filter(|&nid| self.real.admission(nid, boot).is_some()) {
            // The first answer was lost.
            Some(nid) => Notice::Admit { boot, nid, life },
            None => match self.choose_nid(&identity, source) {
                Ok(nid) if answer == Some(challenge) => {
                    self.admit(nid, &identity, source);
                    Notice::Admit { boot, nid, life }
                }
                Ok(_) => Notice::Challenge { boot, challenge },
                Err(cause) => {
                    self.log_refusal(format!("a node at {} ({mac}) was refused: {cause}", source.ip()));
                    Notice::Refuse { boot, cause }
                }
            },
        };
        self.notify(source, &reply);
    }

    /// The id that a node would get, or why it may not join.
    fn choose_nid(&mut self, identity: &Identity, source: SocketAddr) -> Result<Nid, String> {
        let (mac, build) = (Mac(identity.mac), self.version.for_nodes());
        if identity.build != build {
            let its = identity.build;
            return Err(format!(
                "its image is of version {its}, and the machine of {build}; write it again with cnw image"
            ));
        }
        let nid =
            identity.nid.or_else(|| self.real.nids.get(&mac).copied()).unwrap_or_else(|| self.roster.first_unused());
        if nid.0 >= MAX_NODES {
            return Err(format!("it would be node {nid}, and a machine's last is {}", MAX_NODES - 1));
        }
        if self.slots.contains_key(&nid) {
            return Err(format!("it asks to be node {nid}, which is one of the machine's own host"));
        }
        match self.real.nodes.get_mut(&nid) {
            Some(node) if node.held => {
                node.last_call = Some((*identity, source));
                Err(format!("node {nid} was taken out with cnw down; cnw up lets it in"))
            }
            Some(node) if node.mac != mac && node.admission.is_some() => {
                Err(format!("it asks to be node {nid}, which {} is", node.mac))
            }
            _ => Ok(nid),
        }
    }

    fn admit(&mut self, nid: Nid, identity: &Identity, address: SocketAddr) {
        let (mac, &Identity { boot, cores, memory, .. }) = (Mac(identity.mac), identity);
        if let Some(old) = self.real.nids.insert(mac, nid) {
            if self.real.nodes[&old].admission.is_some() {
                self.mark_down(old, "it has booted again".into());
            }
            if old != nid {
                self.real.nodes.remove(&old);
                self.roster.remove(old);
            }
        }
        let admission = Some(Admission { boot, address, answered: None });
        let node = Real { admission, console: (Default::default(), boot), ..Real::new(mac) };
        // A node that asks for an id takes it from the one that it has replaced.
        if let Some(replaced) = self.real.nodes.insert(nid, node).filter(|replaced| replaced.mac != mac) {
            self.real.nids.remove(&replaced.mac);
        }
        *self.real.admissions.entry(mac).or_default() += 1;
        self.real.unsaved = true;
        self.roster.seat(Node { nid, cores, memory }, State::Booting);
        self.cabinet.network.place(nid, Place { address, mac: Some(mac.0), boot });
    }
}
