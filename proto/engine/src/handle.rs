//! Names for the objects of an interface.

use crate::Flavor;
use zerocopy::{FromBytes, Immutable};

/// What a handle names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// An interface.
    Interface = 1,
    /// An event queue.
    Queue,
    /// A memory descriptor.
    Descriptor,
    /// An entry.
    Entry,
    /// A counter.
    Counter,
    /// An unexpected header. No process sees such a handle.
    Header,
    /// A request under way. Only its target's node sees such a handle.
    Operation,
}

/// A class, a flavor, an index and a generation. It proves nothing until its table has recognised it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromBytes, Immutable)]
#[repr(transparent)]
pub struct Handle(pub u64);

impl Handle {
    /// In place of a queue: report nothing.
    pub const NO_QUEUE: Handle = Handle(u64::MAX);

    /// In place of a counter: count nothing.
    pub const NO_COUNTER: Handle = Handle(u64::MAX - 1);

    /// A bit that no handle has, with which a library may mark those that it passes on.
    pub const SPARE_BIT: u64 = 1 << 26;

    const FLAVOR_SHIFT: u32 = 24;
    const CLASS_SHIFT: u32 = 28;
    const GENERATION_SHIFT: u32 = 32;

    /// The handle of the object at `index`, which is below 2^24.
    pub const fn new(class: Class, flavor: Flavor, index: u32, generation: u32) -> Self {
        let tag = (class as u32) << Self::CLASS_SHIFT | (flavor as u32) << Self::FLAVOR_SHIFT;
        Self((generation as u64) << Self::GENERATION_SHIFT | (tag | index) as u64)
    }

    /// Whether it claims to name an object of `class`.
    pub fn is(self, class: Class) -> bool {
        self.0 as u32 >> Self::CLASS_SHIFT == class as u32
    }

    /// The interface that it claims to belong to.
    pub fn flavor(self) -> Flavor {
        Flavor::ALL[(self.0 >> Self::FLAVOR_SHIFT) as usize % Flavor::ALL.len()]
    }

    /// The object's place in its table.
    pub fn index(self) -> u32 {
        self.0 as u32 % (1 << Self::FLAVOR_SHIFT)
    }
}
