//! First-in, first-out lists of a table's indices, found by key. Every operation takes constant time.
//!
//! Only a digest of each key is kept, so that the table stays in the caches when there are thousands. Keys may
//! therefore share a chain, and whoever walks one must check what it finds.

use crate::Error;
use alloc::vec::Vec;
use core::hash::{BuildHasher, Hash};
use core::marker::PhantomData;
use hashbrown::HashMap;

/// In a link: there is no such neighbour.
const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

struct Ends {
    first: u32,
    last: u32,
}

/// An index is on at most one chain. An empty chain takes no memory.
pub struct Chains<K> {
    ends: HashMap<u32, Ends>,
    links: Vec<Link>,
    keys: PhantomData<K>,
}

impl<K> Default for Chains<K> {
    fn default() -> Self {
        Self { ends: HashMap::new(), links: Vec::new(), keys: PhantomData }
    }
}

impl<K: Hash> Chains<K> {
    fn digest(&self, key: &K) -> u32 {
        self.ends.hasher().hash_one(key) as u32
    }

    /// Makes room to push `index`.
    pub fn reserve(&mut self, index: u32) -> Result<(), Error> {
        let len = self.links.len().max(index as usize + 1);
        self.links.try_reserve(len - self.links.len()).map_err(|_| Error::NoSpace)?;
        self.links.resize(len, Link { previous: END, next: END });
        self.ends.try_reserve(1).map_err(|_| Error::NoSpace)
    }

    /// Adds `index`, for which room has been reserved, to the end of `key`'s chain.
    pub fn push(&mut self, key: K, index: u32) {
        let ends = self.ends.entry(self.digest(&key)).or_insert(Ends { first: index, last: END });
        let previous = core::mem::replace(&mut ends.last, index);
        self.links[index as usize] = Link { previous, next: END };
        if previous != END {
            self.links[previous as usize].next = index;
        }
    }

    /// Takes `index` off `key`'s chain, which it is on.
    pub fn remove(&mut self, key: &K, index: u32) {
        let Link { previous, next } = self.links[index as usize];
        let key = &self.digest(key);
        if previous == END && next == END {
            self.ends.remove(key);
            return;
        }
        let Some(ends) = self.ends.get_mut(key) else { return };
        match previous {
            END => ends.first = next,
            _ => self.links[previous as usize].next = next,
        }
        match next {
            END => ends.last = previous,
            _ => self.links[next as usize].previous = previous,
        }
    }

    pub fn first(&self, key: &K) -> Option<u32> {
        self.ends.get(&self.digest(key)).map(|ends| ends.first)
    }

    pub fn next(&self, index: u32) -> Option<u32> {
        Some(self.links[index as usize].next).filter(|&next| next != END)
    }

    pub fn iter(&self, key: &K) -> impl Iterator<Item = u32> + use<'_, K> {
        core::iter::successors(self.first(key), |&index| self.next(index))
    }
}
