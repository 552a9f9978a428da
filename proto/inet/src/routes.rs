//! Where the nodes are that this one has lately talked to.

use alloc::boxed::Box;
use link::frame::Address;
use spin::Mutex;
use wire::Nid;

/// With [`WAYS`], four times the link's table of peers, so that few of those share a full set.
const SETS: usize = 128;
const WAYS: usize = 4;

/// The newest comes first.
type Set = [Option<(Nid, Address)>; WAYS];

/// A cache of fixed size, with a lock for each few entries. What it lacks is sent by way of the machine.
pub struct Routes(Box<[Mutex<Set>]>);

impl Default for Routes {
    fn default() -> Routes {
        Routes((0..SETS).map(|_| Mutex::new([None; WAYS])).collect())
    }
}

impl Routes {
    /// Fibonacci hashing, since a node's peers tend to lie a power of two apart.
    fn set(&self, nid: Nid) -> &Mutex<Set> {
        &self.0[(nid.0.wrapping_mul(0x9e37_79b9) >> (u32::BITS - SETS.ilog2())) as usize]
    }

    /// Where to send a frame for `nid`.
    pub fn get(&self, nid: Nid) -> Option<Address> {
        self.set(nid).lock().iter().flatten().find(|route| route.0 == nid).map(|route| route.1)
    }

    /// Records where `nid` is, in place of an older route if need be.
    pub fn insert(&self, nid: Nid, address: Address) {
        let mut set = self.set(nid).lock();
        let place = set.iter().position(|route| route.is_some_and(|route| route.0 == nid));
        set[..=place.unwrap_or(WAYS - 1)].rotate_right(1);
        set[0] = Some((nid, address));
    }

    /// Forgets them all.
    pub fn clear(&self) {
        self.0.iter().for_each(|set| *set.lock() = [None; WAYS]);
    }
}
