//! Atomic operations.

use crate::atomic::{Change, Width, Word};
use crate::context::Handle;
use crate::network::Pending;
use crate::world::World;
use std::ffi::c_int;

const ROLE: &str = "the target of an atomic operation";

/// A type that fills a word.
pub trait Bits: Copy {
    const WIDTH: Width = if size_of::<Self>() == 4 { Width::Four } else { Width::Eight };
    fn bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

macro_rules! bits {
    ($($type:ty),*) => {$(
        impl Bits for $type {
            #[inline(always)]
            fn bits(self) -> u64 {
                let mut bytes = [0; size_of::<u64>()];
                bytes[..size_of::<Self>()].copy_from_slice(&self.to_le_bytes());
                u64::from_le_bytes(bytes)
            }

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                Self::from_le_bytes(std::array::from_fn(|index| bits.to_le_bytes()[index]))
            }
        }
    )*};
}

bits!(u32, u64, f32, f64);

/// The unsigned type of an integer's width. Its sign makes no difference to any of these operations.
pub trait Integer {
    type Unsigned;
}

macro_rules! integers {
    ($($type:ty => $unsigned:ty),*) => {$(
        impl Integer for $type {
            type Unsigned = $unsigned;
        }
    )*};
}

integers!(i32 => u32, u32 => u32, i64 => u64, u64 => u64);

#[inline(always)]
fn aim(
    world: &World,
    context: Handle,
    at: *const u8,
    width: Width,
    change: Change,
    pe: c_int,
) -> (&'static Pending, Word) {
    let (pending, pe) = context.aim(world, pe);
    let place = match change {
        Change::Nothing => world.memory.source(at, width as usize, ROLE),
        _ => world.memory.target(at, width as usize, ROLE),
    };
    (pending, Word::new(pe, place, width))
}

#[inline(always)]
fn fetching<T: Bits>(context: Handle, at: *const u8, change: Change, pe: c_int) -> T {
    let world = World::current();
    let former = world.fetch(aim(world, context, at, T::WIDTH, change, pe).1, change);
    // Programs build their own locks and waits from these.
    if matches!(change, Change::Nothing | Change::Set(_) | Change::Replace { .. }) {
        world.polled();
    }
    T::from_bits(former)
}

#[inline(always)]
fn updating<T: Bits>(context: Handle, at: *const u8, change: Change, pe: c_int) {
    let world = World::current();
    let (pending, word) = aim(world, context, at, T::WIDTH, change, pe);
    world.update(pending, word, change);
}

#[inline(never)]
unsafe fn starting(context: Handle, former: *mut u8, at: *const u8, width: Width, change: Change, pe: c_int) {
    let world = World::current();
    let (pending, word) = aim(world, context, at, width, change, pe);
    // SAFETY: the program answers for `former`.
    unsafe { world.start_fetch(pending, word, change, former) };
}

/// Defines each operation in three forms: giving the former value, not giving it, and giving it later.
macro_rules! operations {
    ($($fetch:ident, $($update:ident)?, $later:ident: $arguments:tt => $change:expr;)*) => {
        operations!(@ [] $([$fetch [$($update)?] $later $arguments $change])*);
    };
    (@ [$($done:tt)*]) => {
        with_context!($($done)*);
    };
    (@ [$($done:tt)*] [$fetch:ident [] $later:ident ($($value:ident),*) $change:expr] $($rest:tt)*) => {
        operations!(@ [
            $($done)*
            fn $fetch<T: Bits>(context, at: *const u8, $($value: T,)* pe: c_int) -> T {
                fetching(context, at, $change, pe)
            }
            fn $later<T: Bits>(context, former: *mut u8, at: *const u8, $($value: T,)* pe: c_int) {
                // SAFETY: the program answers for `former`.
                unsafe { starting(context, former, at, T::WIDTH, $change, pe) }
            }
        ] $($rest)*);
    };
    (@ [$($done:tt)*] [$fetch:ident [$update:ident] $later:ident ($($value:ident),*) $change:expr] $($rest:tt)*) => {
        operations!(@ [
            $($done)*
            fn $update<T: Bits>(context, at: *const u8, $($value: T,)* pe: c_int) {
                updating::<T>(context, at, $change, pe)
            }
        ] [$fetch [] $later ($($value),*) $change] $($rest)*);
    };
}

operations! {
    fetch, , fetch_nbi: () => Change::Nothing;
    swap, set, swap_nbi: (value) => Change::Set(value.bits());
    compare_swap, , compare_swap_nbi: (old, new) => Change::Replace { expected: old.bits(), value: new.bits() };
    fetch_inc, inc, fetch_inc_nbi: () => Change::Add(1);
    fetch_add, add, fetch_add_nbi: (value) => Change::Add(value.bits());
    fetch_and, and, fetch_and_nbi: (value) => Change::And(value.bits());
    fetch_or, or, fetch_or_nbi: (value) => Change::Or(value.bits());
    fetch_xor, xor, fetch_xor_nbi: (value) => Change::Xor(value.bits());
}

macro_rules! named {
    ($name:literal, $type:ty: $($routine:ident),*) => {
        export_with_context! { $type: $($name, "_atomic_", stringify!($routine) => $routine;)* }
    };
}

macro_rules! extended {
    ($name:literal, $type:ty) => {
        named!($name, $type: fetch, fetch_nbi, set, swap, swap_nbi);
    };
}

macro_rules! standard {
    ($name:literal, $type:ty) => {
        extended!($name, <$type as Integer>::Unsigned);
        named!($name, <$type as Integer>::Unsigned: compare_swap, compare_swap_nbi, inc, fetch_inc, fetch_inc_nbi,
            add, fetch_add, fetch_add_nbi, and, fetch_and, fetch_and_nbi, or, fetch_or, fetch_or_nbi,
            xor, fetch_xor, fetch_xor_nbi);
    };
}

for_words!(standard);
extended!("float", f32);
extended!("double", f64);

/// The names of OpenSHMEM 1.3 and before.
macro_rules! old_extended {
    ($($name:literal, $type:ty;)*) => {$(
        export! {
            $name, "_fetch" => plain::fetch::<$type>;
            $name, "_set" => plain::set::<$type>;
            $name, "_swap" => plain::swap::<$type>;
        }
    )*};
}

macro_rules! old_standard {
    ($($name:literal, $type:ty;)*) => {$(
        old_extended!($name, $type;);
        export! {
            $name, "_cswap" => plain::compare_swap::<$type>;
            $name, "_finc" => plain::fetch_inc::<$type>;
            $name, "_inc" => plain::inc::<$type>;
            $name, "_fadd" => plain::fetch_add::<$type>;
            $name, "_add" => plain::add::<$type>;
        }
    )*};
}

old_standard!("int", u32; "long", u64; "longlong", u64;);
old_extended!("float", f32; "double", f64;);

export! {
    "swap" => plain::swap::<u64>;
}
