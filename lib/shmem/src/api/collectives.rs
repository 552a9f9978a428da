//! Collectives, over teams and over active sets.

use super::bytes;
use crate::collective::{Complex, Group, Reducible};
use crate::fault::fatal;
use crate::team::Handle;
use crate::world::World;
use arithmetic::Operation;
use std::ffi::c_int;

/// A reduction's operation, as a type.
pub trait Reduction {
    const OPERATION: Operation;
}

macro_rules! reductions {
    ($($name:ident => $operation:ident),*) => {$(
        pub struct $name;

        impl Reduction for $name {
            const OPERATION: Operation = Operation::$operation;
        }
    )*};
}

reductions!(Sum => Sum, Product => Product, Max => Max, Min => Min, And => BitAnd, Or => BitOr, Xor => BitXor);

/// Does a collective over a team. It either succeeds or ends the job.
#[inline(always)]
fn over(team: Handle, collective: impl FnOnce(Group)) -> c_int {
    collective(Group::team(World::current(), team));
    0
}

extern "C" fn broadcast<T>(team: Handle, dest: *mut u8, source: *const u8, count: usize, root: c_int) -> c_int {
    over(team, |group| group.broadcast(dest, source, bytes::<T>(count), root, true))
}

extern "C" fn collect<T>(team: Handle, dest: *mut u8, source: *const u8, count: usize) -> c_int {
    over(team, |group| group.collect(dest, source, bytes::<T>(count)))
}

extern "C" fn fcollect<T>(team: Handle, dest: *mut u8, source: *const u8, count: usize) -> c_int {
    over(team, |group| group.collect_equal(dest, source, bytes::<T>(count)))
}

extern "C" fn alltoall<T>(team: Handle, dest: *mut u8, source: *const u8, count: usize) -> c_int {
    alltoalls::<T>(team, dest, source, 1, 1, count)
}

extern "C" fn alltoalls<T>(
    team: Handle,
    dest: *mut u8,
    source: *const u8,
    dst: isize,
    sst: isize,
    count: usize,
) -> c_int {
    over(team, |group| group.all_to_all(dest, source, [dst, sst], count, size_of::<T>()))
}

#[inline(never)]
fn reduce_as<T: Reducible>(group: Group, dest: *mut u8, source: *const u8, count: usize, operation: Operation) {
    group.reduce(dest, source, bytes::<T>(count), T::kernel(operation).expect("only reductions that exist have names"));
}

extern "C" fn reduce<T: Reducible, R: Reduction>(
    team: Handle,
    dest: *mut u8,
    source: *const u8,
    count: usize,
) -> c_int {
    over(team, |group| reduce_as::<T>(group, dest, source, count, R::OPERATION))
}

/// The same collectives over an active set, which is `size` PEs from `start` in steps of 2 to the power `log`.
pub mod set {
    use super::*;

    #[inline(never)]
    fn group(start: c_int, log: c_int, size: c_int, sync: *mut u8) -> Group<'static> {
        Group::active_set(World::current(), start, log, size, sync)
    }

    pub extern "C" fn sync(start: c_int, log: c_int, size: c_int, sync: *mut u8) {
        group(start, log, size, sync).sync();
    }

    pub extern "C" fn barrier(start: c_int, log: c_int, size: c_int, sync: *mut u8) {
        World::current().quiet();
        group(start, log, size, sync).sync();
    }

    /// Defines routines whose last arguments are the set and its `pSync`.
    macro_rules! routines {
        ($($name:ident($group:ident, $($argument:ident: $type:ty),*) $body:block)*) => {$(
            pub extern "C" fn $name<T>($($argument: $type,)* start: c_int, log: c_int, size: c_int, sync: *mut u8) {
                let $group = group(start, log, size, sync);
                $body
            }
        )*};
    }

    routines! {
        broadcast(group, dest: *mut u8, source: *const u8, count: usize, root: c_int) {
            group.broadcast(dest, source, bytes::<T>(count), root, false);
        }
        collect(group, dest: *mut u8, source: *const u8, count: usize) {
            group.collect(dest, source, bytes::<T>(count));
        }
        fcollect(group, dest: *mut u8, source: *const u8, count: usize) {
            group.collect_equal(dest, source, bytes::<T>(count));
        }
        alltoall(group, dest: *mut u8, source: *const u8, count: usize) {
            group.all_to_all(dest, source, [1, 1], count, size_of::<T>());
        }
        alltoalls(group, dest: *mut u8, source: *const u8, dst: isize, sst: isize, count: usize) {
            group.all_to_all(dest, source, [dst, sst], count, size_of::<T>());
        }
    }

    pub extern "C" fn to_all<T: Reducible, R: Reduction>(
        dest: *mut u8,
        source: *const u8,
        count: c_int,
        start: c_int,
        log: c_int,
        size: c_int,
        _work: *mut u8,
        sync: *mut u8,
    ) {
        reduce_as::<T>(group(start, log, size, sync), dest, source, counted(count.into()), R::OPERATION);
    }
}

/// A count that the program gave as a signed number.
pub fn counted(count: i64) -> usize {
    usize::try_from(count).unwrap_or_else(|_| fatal!("a number of elements is {count}, which is negative"))
}

macro_rules! moving {
    ($before:expr, $after:expr, $type:ty, $($module:ident)::+) => {
        export! {
            $before, "broadcast", $after => $($module)::+::broadcast::<$type>;
            $before, "collect", $after => $($module)::+::collect::<$type>;
            $before, "fcollect", $after => $($module)::+::fcollect::<$type>;
            $before, "alltoall", $after => $($module)::+::alltoall::<$type>;
            $before, "alltoalls", $after => $($module)::+::alltoalls::<$type>;
        }
    };
}

macro_rules! reducing {
    ($name:literal, $type:ty: $($word:literal => $reduction:ty),*) => {$(
        export! {
            $name, $word, "_reduce" => reduce::<$type, $reduction>;
            $name, $word, "_to_all" => set::to_all::<$type, $reduction>;
        }
    )*};
}

macro_rules! ordered {
    ($name:literal, $type:ty) => {
        moving!(concat!($name, "_"), "", [u8; size_of::<$type>()], self);
        reducing!($name, $type: "_sum" => Sum, "_prod" => Product, "_max" => Max, "_min" => Min);
    };
}

macro_rules! integer {
    ($name:literal, $type:ty) => {
        ordered!($name, $type);
        reducing!($name, $type: "_and" => And, "_or" => Or, "_xor" => Xor);
    };
}

for_integers!(integer);
for_reals!(ordered);
reducing!("complexf", Complex<f32>: "_sum" => Sum, "_prod" => Product);
reducing!("complexd", Complex<f64>: "_sum" => Sum, "_prod" => Product);
moving!("", "mem", [u8; 1], self);
moving!("", "32", [u8; 4], set);
moving!("", "64", [u8; 8], set);

export! {
    "sync" => set::sync;
    "barrier" => set::barrier;
}
