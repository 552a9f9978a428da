//! The Fortran routines of OpenSHMEM 1.4, the last version that had any. Every argument comes by reference.
//!
//! They call the C routines directly, not through their names, so a profiler must replace these too.

use super::atomics::{Bits, plain as atomics};
use super::collectives::{And, Max, Min, Or, Product, Reduction, Sum, Xor, counted, set};
use super::transfers::plain as transfers;
use super::{locks, setup, waits};
use crate::collective::{Complex, Reducible};
use crate::fault::fatal;
use crate::lock::TicketLock;
use crate::settings::VENDOR;
use crate::world::World;
use std::ffi::c_int;

/// Exports routines as `NAME_`, and for profilers as `pNAME_`.
macro_rules! fortran {
    ($($($piece:expr),+ => $routine:path;)*) => {$(
        alias!($($piece),+, "_" => $routine);
        alias!("p", $($piece),+, "_" => $routine);
    )*};
}

/// What a C routine takes for an argument that Fortran passes in this way.
trait Argument<T> {
    fn value(self) -> T;
}

impl<T: Copy> Argument<T> for &T {
    fn value(self) -> T {
        *self
    }
}

impl<T> Argument<*mut T> for Array<T> {
    fn value(self) -> *mut T {
        self.0
    }
}

impl<T> Argument<*const T> for Array<T> {
    fn value(self) -> *const T {
        self.0
    }
}

impl Argument<usize> for Count<'_> {
    fn value(self) -> usize {
        counted((*self.0).into())
    }
}

impl Argument<isize> for Count<'_> {
    fn value(self) -> isize {
        *self.0 as isize
    }
}

/// An argument that C takes by its address too.
#[repr(transparent)]
struct Array<T = u8>(*mut T);

/// A default integer where C has a count or a stride.
#[repr(transparent)]
struct Count<'a>(&'a c_int);

type Int<'a> = &'a c_int;

/// Defines routines that pass their arguments on to a C routine.
macro_rules! forward {
    ($($name:ident[$($generics:tt)*]($($argument:ident: $type:ty),*) $(-> $result:ty)? => $routine:expr;)*) => {$(
        unsafe extern "C" fn $name<$($generics)*>($($argument: $type),*) $(-> $result)? {
            let routine: unsafe extern "C" fn($(forward!(@ $argument)),*) -> _ = $routine;
            // SAFETY: the same routine.
            unsafe { routine($(Argument::value($argument)),*) }
        }
    )*};
    (@ $argument:ident) => { _ };
}

forward! {
    pe_accessible[](pe: Int) -> c_int => setup::pe_accessible;
    addr_accessible[](address: Array, pe: Int) -> c_int => setup::addr_accessible;
    ptr[](address: Array, pe: Int) -> *mut u8 => setup::ptr;
    global_exit[](status: Int) -> ! => setup::global_exit;
    put[T: Copy](dest: Array, source: Array, count: Count, pe: Int) => transfers::put::<T>;
    put_nbi[T: Copy](dest: Array, source: Array, count: Count, pe: Int) => transfers::put_nbi::<T>;
    get[T: Copy](dest: Array, source: Array, count: Count, pe: Int) => transfers::get::<T>;
    get_nbi[T: Copy](dest: Array, source: Array, count: Count, pe: Int) => transfers::get_nbi::<T>;
    iput[T: Copy](dest: Array, source: Array, dst: Count, sst: Count, count: Count, pe: Int) => transfers::iput::<T>;
    iget[T: Copy](dest: Array, source: Array, dst: Count, sst: Count, count: Count, pe: Int) => transfers::iget::<T>;
    fetch[T: Bits](at: Array, pe: Int) -> T => atomics::fetch::<T>;
    store[T: Bits](at: Array, value: &T, pe: Int) => atomics::set::<T>;
    swap[T: Bits](at: Array, value: &T, pe: Int) -> T => atomics::swap::<T>;
    cswap[T: Bits](at: Array, old: &T, new: &T, pe: Int) -> T => atomics::compare_swap::<T>;
    finc[T: Bits](at: Array, pe: Int) -> T => atomics::fetch_inc::<T>;
    inc[T: Bits](at: Array, pe: Int) => atomics::inc::<T>;
    fadd[T: Bits](at: Array, value: &T, pe: Int) -> T => atomics::fetch_add::<T>;
    add[T: Bits](at: Array, value: &T, pe: Int) => atomics::add::<T>;
    wait[T: Copy + Ord](variable: Array<T>, value: &T) => waits::wait::<T>;
    wait_until[T: Copy + Ord](variable: Array<T>, comparison: Int, value: &T) -> T => waits::wait_until::<T>;
    barrier[](start: Int, log: Int, size: Int, sync: Array) => set::barrier;
    broadcast[T](dest: Array, source: Array, count: Count, root: Int, start: Int, log: Int, size: Int, sync: Array)
        => set::broadcast::<T>;
    collect[T](dest: Array, source: Array, count: Count, start: Int, log: Int, size: Int, sync: Array)
        => set::collect::<T>;
    fcollect[T](dest: Array, source: Array, count: Count, start: Int, log: Int, size: Int, sync: Array)
        => set::fcollect::<T>;
    alltoall[T](dest: Array, source: Array, count: Count, start: Int, log: Int, size: Int, sync: Array)
        => set::alltoall::<T>;
    alltoalls[T](
        dest: Array, source: Array, dst: Count, sst: Count, count: Count, start: Int, log: Int, size: Int, sync: Array
    ) => set::alltoalls::<T>;
    to_all[T: Reducible, R: Reduction](
        dest: Array, source: Array, count: Int, start: Int, log: Int, size: Int, work: Array, sync: Array
    ) => set::to_all::<T, R>;
}

/// The compiler passes a string's length last, and wants it filled with spaces.
unsafe extern "C" fn info_get_name(name: *mut u8, len: usize) {
    // SAFETY: the string has that length.
    unsafe {
        name.write_bytes(b' ', len);
        name.copy_from(VENDOR.as_ptr(), VENDOR.len().min(len));
    }
}

/// The error codes of the heap's routines.
const NOT_POSITIVE: c_int = -1;
const NO_MEMORY: c_int = -2;

/// `SHPCLMOVE`'s status for a block that has moved.
const MOVED: c_int = 1;

/// `SHPCLMOVE`, or with no block, `SHPALLOC`. Lengths are in 32-bit words.
fn resize(block: &mut *mut u8, old: *mut u8, words: c_int, status: &mut c_int, abort: c_int) {
    let new = (words > 0).then(|| World::current().resize(old, words as usize * size_of::<u32>()));
    *status = match new {
        None => NOT_POSITIVE,
        Some(new) if new.is_null() => NO_MEMORY,
        Some(new) => {
            *block = new;
            if old.is_null() || new == old { 0 } else { MOVED }
        }
    };
    if *status < 0 && abort != 0 {
        fatal!("a symmetric block of {words} words cannot be had; see SHMEM_SYMMETRIC_SIZE");
    }
}

extern "C" fn shpalloc(block: &mut *mut u8, words: Int, status: &mut c_int, abort: Int) {
    resize(block, std::ptr::null_mut(), *words, status, *abort);
}

extern "C" fn shpclmove(block: &mut *mut u8, words: Int, status: &mut c_int, abort: Int) {
    resize(block, *block, *words, status, *abort);
}

extern "C" fn shpdeallc(block: &*mut u8, status: &mut c_int, _abort: Int) {
    World::current().free(*block);
    *status = 0;
}

fortran! {
    "start_pes" => setup::start_pes;
    "my_pe" => setup::my_pe;
    "num_pes" => setup::n_pes;
    "shpalloc" => shpalloc;
    "shpclmove" => shpclmove;
    "shpdeallc" => shpdeallc;
    "shmem_init" => setup::init;
    "shmem_finalize" => setup::finalize;
    "shmem_global_exit" => global_exit;
    "shmem_my_pe" => setup::my_pe;
    "shmem_n_pes" => setup::n_pes;
    "shmem_pe_accessible" => pe_accessible;
    "shmem_addr_accessible" => addr_accessible;
    "shmem_ptr" => ptr;
    "shmem_info_get_version" => setup::info_get_version;
    "shmem_info_get_name" => info_get_name;
    "shmem_fence" => setup::fence;
    "shmem_quiet" => setup::quiet;
    "shmem_barrier_all" => setup::barrier_all;
    "shmem_sync_all" => setup::sync_all;
    "shmem_barrier" => barrier;
    "shmem_set_lock" => locks::set::<TicketLock>;
    "shmem_clear_lock" => locks::clear::<TicketLock>;
    "shmem_test_lock" => locks::test::<TicketLock>;
    "shmem_swap" => swap::<u32>;
    "shmem_wait" => wait::<i32>;
    "shmem_wait_until" => wait_until::<i32>;
    "shmem_clear_cache_inv" => setup::nothing;
    "shmem_set_cache_inv" => setup::nothing;
    "shmem_set_cache_line_inv" => setup::nothing;
    "shmem_udcflush" => setup::nothing;
    "shmem_udcflush_line" => setup::nothing;
}

/// Exports `routines` for each size of element, with words before and after their names.
macro_rules! sized {
    ($routines:tt: $($before:literal $after:literal $size:literal),*) => {
        $(sized!(@ $routines $before $after $size);)*
    };
    (@ [$($name:literal $tail:literal $routine:ident),*] $before:literal $after:literal $size:literal) => {
        fortran! { $("shmem_", $before, $name, $after, $tail => $routine::<[u8; $size]>;)* }
    };
}

sized!(["put" "" put, "put" "_nbi" put_nbi, "get" "" get, "get" "_nbi" get_nbi, "iput" "" iput, "iget" "" iget]:
    "character_" "" 1, "complex_" "" 8, "double_" "" 8, "integer_" "" 4, "logical_" "" 4, "real_" "" 4,
    "int4_" "" 4, "int8_" "" 8, "real4_" "" 4, "real8_" "" 8,
    "" "4" 4, "" "8" 8, "" "32" 4, "" "64" 8, "" "128" 16, "" "mem" 1);

sized!(["broadcast" "" broadcast, "collect" "" collect, "fcollect" "" fcollect, "alltoall" "" alltoall,
    "alltoalls" "" alltoalls]: "" "4" 4, "" "8" 8, "" "32" 4, "" "64" 8);

macro_rules! typed {
    ($name:literal, $type:ty: $($routine:ident),*) => {
        fortran! { $("shmem_", $name, "_", stringify!($routine) => $routine::<$type>;)* }
    };
}

macro_rules! reducing {
    ($name:literal, $type:ty: $($word:literal => $reduction:ty),*) => {
        fortran! { $("shmem_", $name, $word, "_to_all" => to_all::<$type, $reduction>;)* }
    };
}

/// A number's routines. Atomic ones take it as `$bits`.
macro_rules! number {
    ($name:literal, $type:ty, $bits:ty) => {
        fortran! { "shmem_", $name, "_set" => store::<$bits>; }
        typed!($name, $bits: fetch, swap);
        reducing!($name, $type: "_sum" => Sum, "_prod" => Product, "_max" => Max, "_min" => Min);
    };
}

macro_rules! integer {
    ($name:literal, $type:ty, $bits:ty) => {
        number!($name, $type, $bits);
        typed!($name, $bits: cswap, finc, inc, fadd, add);
        typed!($name, $type: wait, wait_until);
        reducing!($name, $type: "_and" => And, "_or" => Or, "_xor" => Xor);
    };
}

integer!("int4", i32, u32);
integer!("int8", i64, u64);
number!("real4", f32, f32);
number!("real8", f64, f64);
reducing!("comp4", Complex<f32>: "_sum" => Sum, "_prod" => Product);
reducing!("comp8", Complex<f64>: "_sum" => Sum, "_prod" => Product);
