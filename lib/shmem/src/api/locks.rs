//! Locks. C and Fortran have different kinds, since their words differ in width.

use crate::lock::{Lock, QueueLock};
use crate::world::World;
use std::ffi::c_int;

pub extern "C" fn set<L: Lock>(lock: *mut u8) {
    L::at(World::current(), lock).set();
}

pub extern "C" fn clear<L: Lock>(lock: *mut u8) {
    let world = World::current();
    let lock = L::at(world, lock);
    world.quiet();
    lock.clear();
}

pub extern "C" fn test<L: Lock>(lock: *mut u8) -> c_int {
    let world = World::current();
    let is_busy = !L::at(world, lock).try_set();
    if is_busy {
        world.polled();
    }
    is_busy.into()
}

export! {
    "set_lock" => set::<QueueLock>;
    "clear_lock" => clear::<QueueLock>;
    "test_lock" => test::<QueueLock>;
}
