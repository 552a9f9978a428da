//! A parent's side of the tree, which is the same in a PCT and in yod.

use crate::Peers;
use crate::watch::{ROUNDS, Silence};
use alloc::{boxed::Box, vec::Vec};
use core::ops::Range;
use wire::control::{Message, Muster};
use wire::job::Job;
use wire::{Nid, tree};

pub(crate) const SIGKILL: u8 = 9;

/// The most children at a time, with those adopted. The link keeps 40 slots for the system's own traffic.
const MAX_CHILDREN: usize = 32;

/// The subtrees under one parent that still have a part in a job.
///
/// A lost child ends the job, and its children are adopted only to be killed. But they are watched like any others, so
/// every node that is dead is found.
#[derive(Debug)]
pub struct Branches {
    muster: Muster,
    children: Vec<Child>,
    /// Subtrees that wait to be adopted. The newest go first, so these are a few for each level.
    orphans: Vec<Range<u32>>,
    killed: bool,
}

#[derive(Debug)]
struct Child {
    nid: Nid,
    subtree: Range<u32>,
    /// Whether all of its subtree is known to be ready for the load.
    present: bool,
    doomed: bool,
    silence: Silence,
}

impl Branches {
    /// Those of a job that cover `nodes`, which are indices in its map.
    pub fn new(muster: Muster, nodes: Range<u32>) -> Self {
        let mut branches = Self { muster, children: Vec::new(), orphans: Vec::new(), killed: false };
        branches.children = tree::split(nodes).filter_map(|subtree| branches.child(subtree)).collect();
        branches
    }

    fn child(&self, subtree: Range<u32>) -> Option<Child> {
        let nid = self.muster.map.node_at(subtree.start)?.nid;
        Some(Child { nid, subtree, present: false, doomed: false, silence: Silence::default() })
    }

    /// What the job's nodes know of it before its load.
    pub fn job(&self) -> &Muster {
        &self.muster
    }

    /// The children whose subtrees have not finished.
    pub fn children(&self) -> impl Iterator<Item = Nid> {
        self.children.iter().map(|child| child.nid)
    }

    /// Whether `nid` is one of the [`children`](Self::children).
    pub fn has(&self, nid: Nid) -> bool {
        self.position(nid).is_some()
    }

    /// Whether every subtree has finished.
    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }

    /// Whether the ranks have been sent `SIGKILL`.
    pub fn is_killed(&self) -> bool {
        self.killed
    }

    /// The children that have yet to answer the muster.
    pub fn absent(&self) -> impl Iterator<Item = Nid> {
        self.children.iter().filter(|child| !child.present).map(|child| child.nid)
    }

    /// Asks each subtree to say when it is ready.
    pub fn muster(&self, peers: &mut impl Peers) {
        self.children.iter().for_each(|child| self.call(child, peers));
    }

    /// Sends `nid` the muster again if it has not answered that, and says whether it did.
    pub fn call_again(&self, nid: Nid, peers: &mut impl Peers) -> bool {
        let absent = self.children.iter().find(|child| child.nid == nid && !child.present);
        absent.inspect(|child| self.call(child, peers)).is_some()
    }

    fn call(&self, child: &Child, peers: &mut impl Peers) {
        peers.send(child.nid, &Message::Muster(Box::new(self.muster.clone())));
        if child.doomed {
            peers.send(child.nid, &Message::Signal { job: self.muster.job, signal: SIGKILL });
        }
    }

    /// Notes that the subtree of `nid` is ready.
    pub fn present(&mut self, nid: Nid) {
        self.children.iter_mut().filter(|child| child.nid == nid).for_each(|child| child.present = true);
    }

    /// Passes `job` down, and gives it back.
    pub fn load(&mut self, job: Box<Job>, peers: &mut impl Peers) -> Box<Job> {
        self.children.iter_mut().for_each(|child| child.present = true);
        let message = Message::Load(job);
        self.send(&message, peers);
        let Message::Load(job) = message else { unreachable!("it was made as a load") };
        job
    }

    /// Passes a signal down.
    pub fn signal(&mut self, signal: u8, peers: &mut impl Peers) {
        if signal == SIGKILL {
            self.killed = true;
            self.children.iter_mut().for_each(|child| child.doomed = true);
        }
        self.send(&Message::Signal { job: self.muster.job, signal }, peers);
    }

    /// Sends every child `message`.
    pub fn send(&self, message: &Message, peers: &mut impl Peers) {
        self.children().for_each(|child| peers.send(child, message));
    }

    /// Notes that the subtree of `nid` has finished.
    pub fn finished(&mut self, nid: Nid, peers: &mut impl Peers) {
        self.children.retain(|child| child.nid != nid);
        self.adopt(peers);
    }

    /// Ends a round of heartbeats for child `nid`, and says whether it has now been silent too long.
    pub fn is_silent(&mut self, nid: Nid, heard: Option<bool>, peers: &mut impl Peers) -> bool {
        let Some(index) = self.position(nid) else { return false };
        self.children[index].silence.count(nid, heard, peers);
        self.children[index].silence.0 >= ROUNDS
    }

    /// Gives up `nid` if it is a child, and adopts its children.
    pub fn lose(&mut self, nid: Nid, peers: &mut impl Peers) {
        if let Some(index) = self.position(nid) {
            self.orphans.extend(tree::under(self.children.remove(index).subtree));
            peers.forget(nid);
            self.adopt(peers);
        }
    }

    /// Stops waiting for any subtree.
    pub fn leave(&mut self) {
        (self.children, self.orphans) = (Vec::new(), Vec::new());
    }

    fn adopt(&mut self, peers: &mut impl Peers) {
        while self.children.len() < MAX_CHILDREN
            && let Some(child) = self.orphans.pop().and_then(|subtree| self.child(subtree))
        {
            // The job has failed already, so less patience puts nothing at risk.
            let child = Child { doomed: true, silence: Silence(ROUNDS / 2), ..child };
            self.call(&child, peers);
            self.children.push(child);
        }
    }

    fn position(&self, nid: Nid) -> Option<usize> {
        self.children().position(|child| child == nid)
    }
}
