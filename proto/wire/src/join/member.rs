//! A node's side of joining. It takes datagrams and the time in nanoseconds, and says what to do.

use super::{Identity, Life, MAX_TEXT, Notice, link_key};
use crate::Nid;
use alloc::{string::String, vec::Vec};
use core::net::SocketAddr;

const MILLISECOND: u64 = 1_000_000;
/// The wait for an answer to the first call. It doubles with each further one.
const FIRST_WAIT: u64 = 125 * MILLISECOND;
const MAX_DOUBLINGS: u32 = 4;
/// How long a node goes without a probe before it asks whether it still belongs.
const SILENCE: u64 = 5000 * MILLISECOND;

/// What a node is to do about a notice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// Send this to the machine.
    Send(Vec<u8>),
    /// Start the link. This comes once.
    Admitted {
        /// The node's id.
        nid: Nid,
        /// The link's key.
        key: [u8; 16],
    },
    /// Show this reason, which differs from the last. The node goes on calling.
    Refused(String),
    /// Send to a peer directly from now on.
    Route {
        /// The peer.
        nid: Nid,
        /// Where it is.
        address: SocketAddr,
        /// Its Ethernet address, if the machine knows it.
        mac: Option<[u8; 6]>,
    },
    /// Show this reason, and boot again.
    Reset(String),
}

/// One boot of a node, in its dealings with the machine. Once it is admitted, it keeps nothing on the heap.
pub struct Member {
    key: [u8; 16],
    identity: Identity,
    deadline: u64,
    state: State,
}

enum State {
    Calling { calls: u32, challenge: Option<u64>, refusal: String },
    Admitted(Admission),
}

struct Admission {
    nid: Nid,
    life: Life,
    key: [u8; 16],
    /// The last probe and the last route that were taken.
    round: u64,
    serial: u64,
    /// How much of the console has been sent.
    written: u64,
}

impl Member {
    /// A node that has the machine's `key`, and calls at its first tick.
    pub fn new(key: [u8; 16], identity: Identity) -> Member {
        let state = State::Calling { calls: 0, challenge: None, refusal: String::new() };
        Member { key, identity, deadline: 0, state }
    }

    /// When [`tick`](Self::tick) is next due. Each probe puts it off, so it never comes while the machine is well.
    pub fn deadline(&self) -> u64 {
        self.deadline
    }

    /// What is to be sent to the machine, if the deadline has passed.
    pub fn tick(&mut self, now: u64) -> Option<Vec<u8>> {
        if now < self.deadline {
            return None;
        }
        let Identity { mac, boot, .. } = self.identity;
        let (notice, wait) = match &mut self.state {
            State::Calling { calls, challenge, .. } => {
                let wait = FIRST_WAIT << (*calls).min(MAX_DOUBLINGS);
                *calls = calls.saturating_add(1);
                (Notice::Call { identity: self.identity, challenge: *challenge }, wait)
            }
            State::Admitted(admission) => (Notice::Remind { mac, boot, life: admission.life }, SILENCE),
        };
        // Nodes that were switched on together must not keep calling together.
        self.deadline = now + wait + boot % (wait / 4);
        Some(notice.seal(&self.key))
    }

    /// Takes a datagram that [is a notice](super::is_notice), whoever sent it.
    pub fn receive(&mut self, now: u64, datagram: &[u8]) -> Option<Step> {
        let own = self.identity.boot;
        match &mut self.state {
            State::Calling { challenge: last, refusal, .. } => match Notice::open(&self.key, datagram)? {
                Notice::Challenge { boot, challenge } if boot == own && *last != Some(challenge) => {
                    *last = Some(challenge);
                    Some(Step::Send(Notice::Call { identity: self.identity, challenge: *last }.seal(&self.key)))
                }
                Notice::Refuse { boot, cause } if boot == own && cause != *refusal => {
                    refusal.clone_from(&cause);
                    Some(Step::Refused(cause))
                }
                Notice::Admit { boot, nid, life } if boot == own => {
                    let key = link_key(&self.key, &life);
                    self.state = State::Admitted(Admission { nid, life, key, round: 0, serial: 0, written: 0 });
                    self.deadline = now + SILENCE;
                    Some(Step::Admitted { nid, key })
                }
                _ => None,
            },
            State::Admitted(admission) => match Notice::open(&admission.key, datagram) {
                Some(Notice::Probe { boot, round }) if boot == own && round > admission.round => {
                    (admission.round, self.deadline) = (round, now + SILENCE);
                    Some(Step::Send(Notice::Answer { nid: admission.nid, boot, round }.seal(&admission.key)))
                }
                Some(Notice::Route { boot, serial, nid, address, mac }) if boot == own && serial > admission.serial => {
                    admission.serial = serial;
                    Some(Step::Route { nid, address, mac })
                }
                Some(_) => None,
                None => match Notice::open(&self.key, datagram)? {
                    Notice::Reset { boot, cause } if boot == own => Some(Step::Reset(cause)),
                    _ => None,
                },
            },
        }
    }

    /// What tells the machine that the console has shown `text`, once the node is admitted. Of more than
    /// [`MAX_TEXT`] bytes, the rest is left out.
    pub fn console(&mut self, text: &[u8]) -> Option<Vec<u8>> {
        let State::Admitted(Admission { nid, key, written, .. }) = &mut self.state else { return None };
        let (offset, text) = (*written, &text[..text.len().min(MAX_TEXT)]);
        *written += text.len() as u64;
        Some(Notice::Console { nid: *nid, boot: self.identity.boot, offset, text: text.to_vec().into() }.seal(key))
    }
}
