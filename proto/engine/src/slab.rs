//! A bounded table of objects that are named by handles.

use crate::{Class, Error, Flavor, Handle, Host};
use alloc::vec::Vec;
use core::ops::{Index, IndexMut};

/// A table grows by this many slots at a time, so that it never needs much memory in one piece.
const CHUNK: usize = 32;

struct Slot<T> {
    /// The handle of the present or last occupant.
    handle: Handle,
    /// The handle of the last occupant that left by itself, or else one that names nothing.
    expired: Handle,
    state: State<T>,
}

enum State<T> {
    Occupied(T),
    Vacant { next: Option<u32> },
}

/// Handles from outside go through `get` and `remove`. Indexing is for the engine's own references, which are valid.
pub struct Slab<T> {
    chunks: Vec<Vec<Slot<T>>>,
    vacant: Option<u32>,
    len: u32,
    limit: u32,
    class: Class,
    flavor: Flavor,
    generation: u32,
}

impl<T> Slab<T> {
    /// An empty table for `limit` objects, whose handles' generations count up from `generation`.
    pub fn new(class: Class, flavor: Flavor, limit: u32, generation: u32) -> Self {
        Self { chunks: Vec::new(), vacant: None, len: 0, limit, class, flavor, generation }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Lowers the limit of a table that has never been used.
    pub fn limit_to(&mut self, limit: u32) {
        if self.chunks.is_empty() {
            self.limit = self.limit.min(limit);
        }
    }

    /// Makes sure that the next `insert` succeeds, and returns the index that it will use.
    pub fn reserve(&mut self, host: &impl Host) -> Result<u32, Error> {
        if let Some(index) = self.vacant {
            return Ok(index);
        }
        let mut chunk = Vec::new();
        if self.len >= self.limit
            || host.memory_is_low()
            || chunk.try_reserve_exact(CHUNK).and_then(|()| self.chunks.try_reserve(1)).is_err()
        {
            return Err(Error::NoSpace);
        }
        let end = self.limit.min(self.len + CHUNK as u32);
        chunk.extend((self.len + 1..=end).map(|next| Slot {
            handle: Handle(0),
            expired: Handle(0),
            state: State::Vacant { next: (next < end).then_some(next) },
        }));
        self.chunks.push(chunk);
        Ok(*self.vacant.insert(self.len))
    }

    pub fn insert(&mut self, host: &impl Host, value: T) -> Result<Handle, Error> {
        let index = self.reserve(host)?;
        self.generation = self.generation.wrapping_add(1);
        let handle = Handle::new(self.class, self.flavor, index, self.generation);
        let slot = self.slot_mut(index).ok_or(Error::NoSpace)?;
        slot.handle = handle;
        if let State::Vacant { next } = core::mem::replace(&mut slot.state, State::Occupied(value)) {
            self.vacant = next;
        }
        self.len += 1;
        Ok(handle)
    }

    pub fn get(&self, handle: Handle) -> Option<&T> {
        match self.slot(handle.index())? {
            Slot { handle: current, state: State::Occupied(value), .. } if *current == handle => Some(value),
            _ => None,
        }
    }

    pub fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        match self.slot_mut(handle.index())? {
            Slot { handle: current, state: State::Occupied(value), .. } if *current == handle => Some(value),
            _ => None,
        }
    }

    pub fn remove(&mut self, handle: Handle) -> Option<T> {
        self.get(handle)?;
        self.vacate(handle.index())
    }

    /// Removes the object at `index` without its owner having asked, and remembers that.
    pub fn expire(&mut self, index: u32) -> Option<T> {
        let slot = self.slot_mut(index)?;
        slot.expired = slot.handle;
        self.vacate(index)
    }

    /// Whether `handle` named the last object that expired from its slot.
    pub fn has_expired(&self, handle: Handle) -> bool {
        handle.is(self.class) && self.slot(handle.index()).is_some_and(|slot| slot.expired == handle)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Handle, &T)> {
        self.chunks.iter().flatten().filter_map(|slot| Some((slot.handle, self.get(slot.handle)?)))
    }

    /// Removes the object at `index`, whose handle no process has seen.
    pub fn vacate(&mut self, index: u32) -> Option<T> {
        let vacant = State::Vacant { next: self.vacant };
        let State::Occupied(value) = core::mem::replace(&mut self.slot_mut(index)?.state, vacant) else {
            unreachable!("slot {index} was vacated twice")
        };
        self.vacant = Some(index);
        self.len -= 1;
        Some(value)
    }

    fn slot(&self, index: u32) -> Option<&Slot<T>> {
        self.chunks.get(index as usize / CHUNK)?.get(index as usize % CHUNK)
    }

    fn slot_mut(&mut self, index: u32) -> Option<&mut Slot<T>> {
        self.chunks.get_mut(index as usize / CHUNK)?.get_mut(index as usize % CHUNK)
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    fn index(&self, index: u32) -> &T {
        match self.slot(index) {
            Some(Slot { state: State::Occupied(value), .. }) => value,
            _ => unreachable!("slot {index} is vacant"),
        }
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    fn index_mut(&mut self, index: u32) -> &mut T {
        match self.slot_mut(index) {
            Some(Slot { state: State::Occupied(value), .. }) => value,
            _ => unreachable!("slot {index} is vacant"),
        }
    }
}
