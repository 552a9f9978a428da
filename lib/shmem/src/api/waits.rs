//! Waits and tests.

use super::bytes;
use crate::watch::{Comparison, NOT_EQUAL, Set, Watch};
use crate::world::World;
use std::ffi::c_int;
use std::slice;

/// What a set's variables are compared with: one value, or an array that has one for each.
trait Wanted<T>: Copy {
    unsafe fn at(self, index: usize) -> T;
}

impl<T: Copy + Ord> Wanted<T> for T {
    unsafe fn at(self, _: usize) -> T {
        self
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Vector<T>(*const T);

impl<T: Copy> Wanted<T> for Vector<T> {
    unsafe fn at(self, index: usize) -> T {
        // SAFETY: the caller passes an index of the set.
        unsafe { self.0.add(index).read() }
    }
}

pub extern "C" fn wait_until<T: Copy + Ord>(variable: *const T, comparison: c_int, value: T) -> T {
    let world = World::current();
    Watch::new(world, variable, comparison, value).wait(world)
}

pub extern "C" fn wait<T: Copy + Ord>(variable: *const T, value: T) {
    wait_until(variable, NOT_EQUAL, value);
}

extern "C" fn test<T: Copy + Ord>(variable: *const T, comparison: c_int, value: T) -> c_int {
    let world = World::current();
    let is_met = Watch::new(world, variable, comparison, value).test().is_some();
    if !is_met {
        world.polled();
    }
    is_met.into()
}

unsafe extern "C" fn signal_fetch(signal: *const u8) -> u64 {
    // SAFETY: it checks the address.
    unsafe { super::atomics::plain::fetch(signal, World::current().me.0 as c_int) }
}

/// Asks `question` of the set that the arguments describe.
unsafe fn ask<T: Copy + Ord, R>(
    (variables, len, status): (*const T, usize, *const c_int),
    (comparison, wanted): (c_int, impl Wanted<T>),
    waits: bool,
    question: impl FnOnce(&Set) -> R,
) -> R {
    let (world, comparison) = (World::current(), Comparison::new(comparison));
    if len != 0 {
        world.memory.source(variables, bytes::<T>(len), "the array of a wait or test");
    }
    // SAFETY: the program answers for the arrays of statuses and values, and the variables have been checked.
    unsafe {
        let status = if status.is_null() { &[] } else { slice::from_raw_parts(status, len) };
        let is_met = &|index| comparison.test(variables.add(index), wanted.at(index)).is_some();
        question(&Set { world, len, status, is_met, waits })
    }
}

unsafe extern "C" fn all<T: Copy + Ord, W: Wanted<T>, const WAITS: bool>(
    variables: *const T,
    len: usize,
    status: *const c_int,
    comparison: c_int,
    wanted: W,
) -> c_int {
    // SAFETY: the program answers for its arrays.
    unsafe { ask((variables, len, status), (comparison, wanted), WAITS, |set| set.all().into()) }
}

unsafe extern "C" fn any<T: Copy + Ord, W: Wanted<T>, const WAITS: bool>(
    variables: *const T,
    len: usize,
    status: *const c_int,
    comparison: c_int,
    wanted: W,
) -> usize {
    // SAFETY: the program answers for its arrays.
    unsafe { ask((variables, len, status), (comparison, wanted), WAITS, |set| set.any().unwrap_or(usize::MAX)) }
}

unsafe extern "C" fn some<T: Copy + Ord, W: Wanted<T>, const WAITS: bool>(
    variables: *const T,
    len: usize,
    indices: *mut usize,
    status: *const c_int,
    comparison: c_int,
    wanted: W,
) -> usize {
    // SAFETY: the program answers for its arrays.
    unsafe {
        let note = &mut |position, index| indices.add(position).write(index);
        ask((variables, len, status), (comparison, wanted), WAITS, |set| set.some(note))
    }
}

macro_rules! single {
    ($name:literal, $type:ty) => {
        export! {
            $name, "_wait_until" => wait_until::<$type>;
            $name, "_wait" => wait::<$type>;
            $name, "_test" => test::<$type>;
        }
    };
}

macro_rules! sets {
    ($name:literal, $type:ty, $($routine:ident),*) => {$(
        export! {
            $name, "_wait_until_", stringify!($routine) => $routine::<$type, $type, true>;
            $name, "_wait_until_", stringify!($routine), "_vector" => $routine::<$type, Vector<$type>, true>;
            $name, "_test_", stringify!($routine) => $routine::<$type, $type, false>;
            $name, "_test_", stringify!($routine), "_vector" => $routine::<$type, Vector<$type>, false>;
        }
    )*};
}

macro_rules! typed {
    ($name:literal, $type:ty) => {
        single!($name, $type);
        sets!($name, $type, all, any, some);
    };
}

for_words!(typed);
typed!("short", i16);
typed!("ushort", u16);

export! {
    "wait_until" => wait_until::<i64>;
    "wait" => wait::<i64>;
    "signal_wait_until" => wait_until::<u64>;
    "signal_fetch" => signal_fetch;
}
