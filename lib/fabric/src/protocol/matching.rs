//! Matching messages with receives, each in the order in which they came, at a cost that does not grow with how many
//! are waiting.
//!
//! A receive may ignore any bits of the tag, and the source, so no one hash table serves all. But an MPI uses only a
//! few such *shapes*. Each shape has its own tables, whose keys leave out what it ignores.

use super::packet::{Address, Envelope};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::collections::hash_map::Entry;

/// Beyond this many shapes, those that no receive is using are forgotten.
const KEPT_SHAPES: usize = 8;

/// Which messages a receive takes.
#[derive(Debug, Clone, Copy)]
pub struct Pattern {
    /// `None` is any.
    pub source: Option<Address>,
    /// `None` is untagged.
    pub tag: Option<u64>,
    /// The bits of the tag that need not agree.
    pub ignore: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Shape {
    directed: bool,
    ignore: u64,
}

type Key = (Option<Address>, Option<u64>);

impl Shape {
    fn of(pattern: &Pattern) -> Self {
        Self { directed: pattern.source.is_some(), ignore: pattern.ignore }
    }

    fn key(self, source: Option<Address>, tag: Option<u64>) -> Key {
        (source.filter(|_| self.directed), tag.map(|tag| tag & !self.ignore))
    }

    fn key_of(self, envelope: &Envelope) -> Key {
        self.key(Some(envelope.source), envelope.tag)
    }
}

/// Rises with each receive and message, so the lower of two came first.
type Age = u64;

/// No queue in either table is empty.
struct Tables<R> {
    shape: Shape,
    /// The receives of this shape.
    receives: FxHashMap<Key, VecDeque<(Age, R)>>,
    /// Every unexpected message.
    messages: FxHashMap<Key, VecDeque<Age>>,
}

/// The receives `R` that wait for a message, and the messages `M` that wait for a receive.
pub struct Matcher<R, M> {
    shapes: Vec<Tables<R>>,
    messages: FxHashMap<Age, (Envelope, M)>,
    clock: Age,
}

impl<R, M> Default for Matcher<R, M> {
    fn default() -> Self {
        Self { shapes: Vec::new(), messages: FxHashMap::default(), clock: 0 }
    }
}

impl<R, M> Matcher<R, M> {
    /// Adds a receive that no waiting message suits.
    pub fn add_receive(&mut self, pattern: &Pattern, receive: R) {
        let age = self.tick();
        let (tables, key) = self.tables_for(pattern);
        tables.receives.entry(key).or_insert_with(|| VecDeque::with_capacity(1)).push_back((age, receive));
    }

    /// Adds a message that no waiting receive suits.
    pub fn add_message(&mut self, envelope: Envelope, message: M) {
        let age = self.tick();
        for tables in &mut self.shapes {
            tables.messages.entry(tables.shape.key_of(&envelope)).or_default().push_back(age);
        }
        self.messages.insert(age, (envelope, message));
    }

    /// Lets `visit` use the first receive that suits `envelope`. The receive keeps its place if `visit` returns it.
    /// Says whether there was one.
    pub fn use_receive(&mut self, envelope: &Envelope, visit: impl FnOnce(R) -> Option<R>) -> bool {
        let in_use = self.shapes.iter_mut().filter(|tables| !tables.receives.is_empty());
        let queues = in_use.filter_map(|tables| match tables.receives.entry(tables.shape.key_of(envelope)) {
            Entry::Occupied(queue) => Some(queue),
            Entry::Vacant(_) => None,
        });
        let Some(mut queue) = queues.min_by_key(|queue| queue.get()[0].0) else { return false };
        if let Some((age, receive)) = queue.get_mut().pop_front()
            && let Some(kept) = visit(receive)
        {
            queue.get_mut().push_front((age, kept));
        }
        if queue.get().is_empty() {
            queue.remove();
        }
        true
    }

    /// Removes a receive for which `is_it` holds.
    pub fn remove_receive(&mut self, is_it: impl Fn(&R) -> bool) -> Option<R> {
        self.shapes.iter_mut().find_map(|tables| {
            let position = |queue: &VecDeque<(Age, R)>| queue.iter().position(|(_, receive)| is_it(receive));
            let (key, index) = tables.receives.iter().find_map(|(key, queue)| Some((*key, position(queue)?)))?;
            Some(remove_from(&mut tables.receives, key, |_| Some(index))?.1)
        })
    }

    /// The first message that suits `pattern`.
    pub fn peek_message(&mut self, pattern: &Pattern) -> Option<&(Envelope, M)> {
        let age = self.first_message(pattern)?;
        self.messages.get(&age)
    }

    /// Removes the first message that suits `pattern`.
    pub fn take_message(&mut self, pattern: &Pattern) -> Option<(Envelope, M)> {
        let age = self.first_message(pattern)?;
        let (envelope, message) = self.messages.remove(&age)?;
        for tables in &mut self.shapes {
            remove_from(&mut tables.messages, tables.shape.key_of(&envelope), |ages| ages.binary_search(&age).ok());
        }
        Some((envelope, message))
    }

    fn first_message(&mut self, pattern: &Pattern) -> Option<Age> {
        if self.messages.is_empty() {
            return None;
        }
        let (tables, key) = self.tables_for(pattern);
        tables.messages.get(&key)?.front().copied()
    }

    fn tables_for(&mut self, pattern: &Pattern) -> (&mut Tables<R>, Key) {
        let shape = Shape::of(pattern);
        let index =
            self.shapes.iter().position(|tables| tables.shape == shape).unwrap_or_else(|| self.add_shape(shape));
        (&mut self.shapes[index], shape.key(pattern.source, pattern.tag))
    }

    fn add_shape(&mut self, shape: Shape) -> usize {
        if self.shapes.len() >= KEPT_SHAPES {
            self.shapes.retain(|tables| !tables.receives.is_empty());
        }
        let mut messages = FxHashMap::<Key, VecDeque<Age>>::default();
        for (&age, (envelope, _)) in &self.messages {
            messages.entry(shape.key_of(envelope)).or_default().push_back(age);
        }
        messages.values_mut().for_each(|ages| ages.make_contiguous().sort_unstable());
        self.shapes.push(Tables { shape, receives: FxHashMap::default(), messages });
        self.shapes.len() - 1
    }

    fn tick(&mut self) -> Age {
        self.clock += 1;
        self.clock
    }
}

/// Removes the item that `position` picks from the queue at `key`, and the queue if that empties it.
fn remove_from<T>(
    table: &mut FxHashMap<Key, VecDeque<T>>,
    key: Key,
    position: impl FnOnce(&VecDeque<T>) -> Option<usize>,
) -> Option<T> {
    let Entry::Occupied(mut queue) = table.entry(key) else { return None };
    let index = position(queue.get())?;
    let item = queue.get_mut().remove(index);
    if queue.get().is_empty() {
        queue.remove();
    }
    item
}
