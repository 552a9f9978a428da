//! The engine, with a tray for what it sends each way.
//!
//! A message may be sent while another is being received or finished. Leaving it in a tray keeps the code that moves
//! messages from being entered twice.

use super::memory::Memory;
use crate::lock;
use engine::{Job, Node, Parcel};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use wire::hosted::Setup;
use wire::{Nid, NodeRanks, Rank};

/// A message, and the rank that it is for.
pub type Post = (Rank, Box<dyn Parcel>);

/// Messages in the order sent.
#[derive(Default)]
pub struct Tray {
    posts: Mutex<VecDeque<Post>>,
    /// Spares a poll the lock. The engine runs under the station's, which orders all access.
    has_posts: AtomicBool,
}

impl Tray {
    fn add(&self, post: Post) {
        lock(&self.posts).push_back(post);
        self.has_posts.store(true, Relaxed);
    }

    #[inline]
    pub fn take(&self) -> Option<Post> {
        let mut posts = self.has_posts.load(Relaxed).then(|| lock(&self.posts))?;
        self.has_posts.store(posts.len() > 1, Relaxed);
        posts.pop_front()
    }
}

/// Puts each message in its tray.
pub struct Sorter {
    neighbours: Range<u32>,
    near: Arc<Tray>,
    far: Arc<Tray>,
}

impl engine::Network for Sorter {
    fn send(&self, to: Nid, message: impl Parcel + 'static) {
        let tray = if self.neighbours.contains(&to.0) { &self.near } else { &self.far };
        tray.add((Rank(to.0), Box::new(message)));
    }
}

pub struct Office {
    pub node: Node<Memory, Sorter>,
    pub job: Arc<Job<Memory, Sorter>>,
    /// For the other ranks of this node.
    pub near: Arc<Tray>,
    /// For the ranks of other nodes.
    pub far: Arc<Tray>,
}

impl Office {
    /// The engine of `rank`, one of `here`'s.
    pub fn new(setup: &Setup, here: NodeRanks, rank: Rank) -> Self {
        let (near, far) = <(Arc<Tray>, Arc<Tray>)>::default();
        let sorter =
            Sorter { neighbours: here.first.0..here.first.0 + here.count, near: near.clone(), far: far.clone() };
        let node = Node::new(Nid(rank.0), sorter, setup.map.size());
        let job = node.start_rank(setup.token, setup.uid, setup.map.clone()).expect("the rank is in the map");
        Self { node, job, near, far }
    }
}
