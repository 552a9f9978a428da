//! What a parent, whether a node or iod, knows of the children that have asked for something and not ended.

use crate::Message;
use crate::lane::Lane;
use alloc::vec::Vec;
use core::ops::Range;
use wire::Nid;
use wire::io::FileId;

/// A child.
#[derive(Debug)]
pub struct Branch {
    pub nid: Nid,
    /// The indices of the nodes at and under it.
    pub subtree: Range<u32>,
    pub lane: Lane,
    /// Whether its subtree may be keeping answers.
    pub has_asked: bool,
    /// The first and last rounds of forgetting that it has yet to confirm.
    owes: Option<(u64, u64)>,
}

impl Branch {
    /// Takes a [`Message::Forgotten`].
    pub fn confirm(&mut self, round: u64) {
        self.owes = self.owes.filter(|&(_, last)| last > round).map(|(first, last)| (first.max(round + 1), last));
    }
}

/// The children.
#[derive(Debug, Default)]
pub struct Branches(Vec<Branch>);

impl Branches {
    /// The child that has sent `message`. If that is its first request it joins, provided that it has a `subtree`.
    pub fn sender(
        &mut self,
        nid: Nid,
        message: &Message,
        subtree: impl FnOnce() -> Option<Range<u32>>,
    ) -> Option<&mut Branch> {
        if let Some(at) = self.0.iter().position(|branch| branch.nid == nid) {
            return self.0.get_mut(at);
        }
        let is_request = matches!(message, Message::Fetch(..) | Message::Ask(..) | Message::Letters(_));
        let subtree = is_request.then(subtree)??;
        self.0.push(Branch { nid, subtree, lane: Lane::default(), has_asked: false, owes: None });
        self.0.last_mut()
    }

    /// Drops a child, with the letters that were waiting for it.
    pub fn remove(&mut self, nid: Nid) {
        self.0.retain(|branch| branch.nid != nid);
    }

    /// Whether `nid` is one of them.
    pub fn contains(&self, nid: Nid) -> bool {
        self.0.iter().any(|branch| branch.nid == nid)
    }

    /// Queues a letter for the node with index `to`, unless the way there has gone.
    pub fn post(&mut self, to: u32, letter: &[u8]) {
        // At iod, a node whose parent has died lies in two subtrees.
        let ways = self.0.iter_mut().filter(|branch| branch.subtree.contains(&to));
        if let Some(nearest) = ways.max_by_key(|branch| branch.subtree.start) {
            nearest.lane.post(to, letter);
        }
    }

    /// The bytes of letters that have not left.
    pub fn waiting(&self) -> usize {
        self.0.iter().map(|branch| branch.lane.waiting()).sum()
    }

    /// As [`Lane::flush`], for each.
    pub fn flush(&mut self, has_room: bool, mut send: impl FnMut(Nid, Message)) {
        for Branch { nid, lane, .. } in &mut self.0 {
            lane.flush(has_room, |message| send(*nid, message));
        }
    }

    /// Passes on a round of forgetting. A file may have been open since long before the last question, so all hear of that.
    pub fn forget(&mut self, round: u64, file: Option<FileId>, mut send: impl FnMut(Nid, Message)) {
        for branch in &mut self.0 {
            if core::mem::take(&mut branch.has_asked) || file.is_some() {
                branch.owes = Some((branch.owes.map_or(round, |(first, _)| first), round));
                send(branch.nid, Message::Forget(round, file));
            }
        }
    }

    /// The last round, up to `latest`, that every child has confirmed.
    pub fn confirmed(&self, latest: u64) -> u64 {
        self.0.iter().filter_map(|branch| branch.owes).map(|(first, _)| first.saturating_sub(1)).fold(latest, u64::min)
    }
}
