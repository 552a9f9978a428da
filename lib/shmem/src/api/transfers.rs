//! Puts and gets.

use super::bytes;
use crate::atomic::{Change, Width, Word};
use crate::collective::Extended;
use crate::context::Handle;
use crate::fault::fatal;
use crate::memory::Place;
use crate::transfer::Strides;
use crate::world::World;
use std::arch::naked_asm;
use std::ffi::c_int;
use std::mem::MaybeUninit;

/// `SHMEM_SIGNAL_SET` and `SHMEM_SIGNAL_ADD`.
const SIGNAL_SET: c_int = 1;
const SIGNAL_ADD: c_int = 2;

const PUT: &str = "the destination of a put";
const GET: &str = "the source of a get";

/// Whether a routine returns only once its local buffer is done with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Blocking,
    Nonblocking,
}

#[inline(always)]
unsafe fn put_bytes(context: Handle, dest: *mut u8, source: *const u8, len: usize, pe: c_int, mode: Mode) {
    let world = World::current();
    let (pending, pe) = context.aim(world, pe);
    if len != 0 {
        let to = world.memory.target(dest, len, PUT);
        // SAFETY: the program answers for its source.
        unsafe {
            match mode {
                Mode::Blocking => world.put(pending, pe, to, source, len),
                Mode::Nonblocking => world.start_put(pending, pe, to, source, len),
            }
        }
    }
}

#[inline(always)]
unsafe fn get_bytes(context: Handle, dest: *mut u8, source: *const u8, len: usize, pe: c_int, mode: Mode) {
    let world = World::current();
    let (pending, pe) = context.aim(world, pe);
    if len != 0 {
        let from = world.memory.source(source, len, GET);
        // SAFETY: the program answers for its destination.
        unsafe {
            match mode {
                Mode::Blocking => world.get(pe, from, dest, len),
                Mode::Nonblocking => world.start_get(pending, pe, from, dest, len),
            }
        }
    }
}

/// The routines for runs of elements share these, which keeps the library small.
#[inline(never)]
unsafe fn put_run(context: Handle, dest: *mut u8, source: *const u8, len: usize, pe: c_int, mode: Mode) {
    // SAFETY: the same routine.
    unsafe { put_bytes(context, dest, source, len, pe, mode) }
}

#[inline(never)]
unsafe fn get_run(context: Handle, dest: *mut u8, source: *const u8, len: usize, pe: c_int, mode: Mode) {
    // SAFETY: the same routine.
    unsafe { get_bytes(context, dest, source, len, pe, mode) }
}

/// Follows a put with its signal, which cannot overtake it.
#[inline(never)]
fn signal(context: Handle, address: *mut u64, value: u64, operation: c_int, pe: c_int) {
    let world = World::current();
    let (pending, pe) = context.aim(world, pe);
    let word = Word::new(pe, world.memory.target(address, size_of::<u64>(), "the signal of a put"), Width::Eight);
    match operation {
        SIGNAL_SET => world.update(pending, word, Change::Set(value)),
        SIGNAL_ADD => world.update(pending, word, Change::Add(value)),
        _ => fatal!("a signal's operation is {operation}, which is neither SHMEM_SIGNAL_SET nor SHMEM_SIGNAL_ADD"),
    }
}

fn strides<T>(local: isize, remote: isize, count: usize) -> Strides {
    let [local, remote] = [local, remote].map(|stride| stride.saturating_mul(size_of::<T>() as isize) as usize);
    Strides { size: size_of::<T>(), count, local, remote }
}

/// The place of the first of some remote elements, once `check` has passed all that lies between the outermost.
fn first_of(address: *const u8, strides: Strides, check: impl FnOnce(*const u8, usize) -> Place) -> Place {
    let reach = (strides.count - 1).saturating_mul((strides.remote as isize).unsigned_abs());
    let before = if (strides.remote as isize) < 0 { reach } else { 0 };
    check(address.wrapping_sub(before), reach.saturating_add(strides.size)).add(before)
}

#[inline(never)]
unsafe fn put_strided(context: Handle, dest: *mut u8, source: *const u8, strides: Strides, pe: c_int) {
    let world = World::current();
    let (pending, pe) = context.aim(world, pe);
    if strides.count != 0 {
        let to = first_of(dest, strides, |start, len| world.memory.target(start, len, PUT));
        // SAFETY: the program answers for its source.
        unsafe { world.put_strided(pending, pe, to, source, strides) };
    }
}

#[inline(never)]
unsafe fn get_strided(context: Handle, dest: *mut u8, source: *const u8, strides: Strides, pe: c_int) {
    let world = World::current();
    let (_, pe) = context.aim(world, pe);
    if strides.count != 0 {
        let from = first_of(source, strides, |start, len| world.memory.source(start, len, GET));
        // SAFETY: the program answers for its destination.
        world.completely(|pending| unsafe { world.start_get_strided(pending, pe, from, dest, strides) });
    }
}

with_context! {
    fn put<T: Copy>(context, dest: *mut u8, source: *const u8, count: usize, pe: c_int) {
        // SAFETY: the program answers for its source.
        unsafe { put_run(context, dest, source, bytes::<T>(count), pe, Mode::Blocking) }
    }

    fn put_nbi<T: Copy>(context, dest: *mut u8, source: *const u8, count: usize, pe: c_int) {
        // SAFETY: likewise.
        unsafe { put_run(context, dest, source, bytes::<T>(count), pe, Mode::Nonblocking) }
    }

    fn put_signal<T: Copy>(
        context, dest: *mut u8, source: *const u8, count: usize, flag: *mut u64, value: u64, operation: c_int, pe: c_int
    ) {
        // SAFETY: likewise.
        unsafe { put::<T>(context, dest, source, count, pe) };
        signal(context, flag, value, operation, pe);
    }

    fn put_signal_nbi<T: Copy>(
        context, dest: *mut u8, source: *const u8, count: usize, flag: *mut u64, value: u64, operation: c_int, pe: c_int
    ) {
        // SAFETY: likewise.
        unsafe { put_nbi::<T>(context, dest, source, count, pe) };
        signal(context, flag, value, operation, pe);
    }

    fn iput<T: Copy>(context, dest: *mut u8, source: *const u8, dst: isize, sst: isize, count: usize, pe: c_int) {
        // SAFETY: likewise.
        unsafe { put_strided(context, dest, source, strides::<T>(sst, dst, count), pe) }
    }

    fn p<T: Copy>(context, dest: *mut u8, value: T, pe: c_int) {
        // SAFETY: the source is a local.
        unsafe { put_bytes(context, dest, (&raw const value).cast(), size_of::<T>(), pe, Mode::Blocking) }
    }

    fn get<T: Copy>(context, dest: *mut u8, source: *const u8, count: usize, pe: c_int) {
        // SAFETY: the program answers for its destination.
        unsafe { get_run(context, dest, source, bytes::<T>(count), pe, Mode::Blocking) }
    }

    fn get_nbi<T: Copy>(context, dest: *mut u8, source: *const u8, count: usize, pe: c_int) {
        // SAFETY: likewise.
        unsafe { get_run(context, dest, source, bytes::<T>(count), pe, Mode::Nonblocking) }
    }

    fn iget<T: Copy>(context, dest: *mut u8, source: *const u8, dst: isize, sst: isize, count: usize, pe: c_int) {
        // SAFETY: likewise.
        unsafe { get_strided(context, dest, source, strides::<T>(dst, sst, count), pe) }
    }

    fn g<T: Copy>(context, source: *const u8, pe: c_int) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the destination is a local, which the get fills.
        unsafe {
            get_bytes(context, value.as_mut_ptr().cast(), source, size_of::<T>(), pe, Mode::Blocking);
            value.assume_init()
        }
    }
}

// C passes a `long double` on the stack and returns it on the x87's, and no Rust type does either.

unsafe extern "C" fn put_extended(context: Handle, dest: *mut u8, pe: c_int, value: *const u8) {
    // SAFETY: the value is on the caller's stack.
    unsafe { put::<Extended>(context, dest, value, 1, pe) }
}

unsafe extern "C" fn get_extended(context: Handle, source: *const u8, pe: c_int, value: *mut u8) {
    // SAFETY: likewise.
    unsafe { get::<Extended>(context, value, source, 1, pe) }
}

#[unsafe(naked)]
extern "C" fn ctx_longdouble_p() {
    naked_asm!("lea rcx, [rsp + 8]", "jmp {}", sym put_extended)
}

#[unsafe(naked)]
extern "C" fn ctx_longdouble_g() {
    naked_asm!("sub rsp, 24", "mov rcx, rsp", "call {}", "fld tbyte ptr [rsp]", "add rsp, 24", "ret", sym get_extended)
}

/// Defines a routine that puts the default context before its two arguments.
macro_rules! in_default_context {
    ($name:ident => $routine:ident) => {
        #[unsafe(naked)]
        extern "C" fn $name() {
            naked_asm!("mov edx, esi", "mov rsi, rdi", "mov edi, {}", "jmp {}", const Handle::DEFAULT.0, sym $routine)
        }
    };
}

in_default_context!(longdouble_p => ctx_longdouble_p);
in_default_context!(longdouble_g => ctx_longdouble_g);

export! {
    "longdouble_p" => longdouble_p;
    "longdouble_g" => longdouble_g;
    "ctx_longdouble_p" => ctx_longdouble_p;
    "ctx_longdouble_g" => ctx_longdouble_g;
}

/// The routines for runs of a type, whose name comes before the operation's or whose size comes after it.
macro_rules! runs {
    ($before:expr, $after:expr, $type:ty) => {
        export_with_context! { $type:
            $before, "put", $after => put;
            $before, "put", $after, "_nbi" => put_nbi;
            $before, "put", $after, "_signal" => put_signal;
            $before, "put", $after, "_signal_nbi" => put_signal_nbi;
            $before, "get", $after => get;
            $before, "get", $after, "_nbi" => get_nbi;
        }
    };
}

macro_rules! strided {
    ($before:expr, $after:expr, $type:ty) => {
        runs!($before, $after, $type);
        export_with_context! { $type:
            $before, "iput", $after => iput;
            $before, "iget", $after => iget;
        }
    };
}

macro_rules! typed {
    ($name:literal, $type:ty) => {
        strided!(concat!($name, "_"), "", [u8; size_of::<$type>()]);
        export_with_context! { $type:
            $name, "_p" => p;
            $name, "_g" => g;
        }
    };
}

for_integers!(typed);
typed!("float", f32);
typed!("double", f64);
strided!("longdouble_", "", [u8; 16]);
strided!("", "8", [u8; 1]);
strided!("", "16", [u8; 2]);
strided!("", "32", [u8; 4]);
strided!("", "64", [u8; 8]);
strided!("", "128", [u8; 16]);
runs!("", "mem", [u8; 1]);
