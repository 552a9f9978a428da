//! The library's C and Fortran names. The specification documents the routines, and the headers give their types.
//!
//! There are thousands of names but few routines, since C's types share their representations. So a name is only a
//! jump to its routine, which the compiler has next to no work with.
//!
//! Every routine trusts its caller for the pointers that need not be symmetric, and checks the others.

/// Exports a routine under a name that is made of the given pieces.
macro_rules! alias {
    ($($piece:expr),+ => $routine:path) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = concat!($($piece),+))]
            extern "C" fn name() {
                core::arch::naked_asm!("jmp {}", sym $routine)
            }
        };
    };
}

/// Exports routines as `shmem_NAME`, and for profilers as `pshmem_NAME`.
macro_rules! export {
    ($($($piece:expr),+ => $routine:path;)*) => {$(
        alias!("shmem_", $($piece),+ => $routine);
        alias!("pshmem_", $($piece),+ => $routine);
    )*};
}

/// Defines routines that take a context first, and in the module `plain`, the same for the default context.
macro_rules! with_context {
    ($(fn $name:ident<T: $bound:path>($context:ident, $($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        $(
            #[inline(always)]
            pub unsafe extern "C" fn $name<T: $bound>($context: Handle, $($argument: $type),*) $(-> $result)? $body
        )*

        pub mod plain {
            use super::*;
            $(
                pub unsafe extern "C" fn $name<T: $bound>($($argument: $type),*) $(-> $result)? {
                    // SAFETY: the same routine.
                    unsafe { super::$name::<T>(Handle::DEFAULT, $($argument),*) }
                }
            )*
        }
    };
}

/// Exports such routines for one type, in both forms.
macro_rules! export_with_context {
    ($type:ty: $($($piece:expr),+ => $routine:ident;)*) => {$(
        export! {
            $($piece),+ => plain::$routine::<$type>;
            "ctx_", $($piece),+ => $routine::<$type>;
        }
    )*};
}

/// Gives `$each` the name and the representation of each integer type that has atomic operations.
macro_rules! for_words {
    ($each:ident) => {
        $each!("int", i32);
        $each!("long", i64);
        $each!("longlong", i64);
        $each!("uint", u32);
        $each!("ulong", u64);
        $each!("ulonglong", u64);
        $each!("int32", i32);
        $each!("int64", i64);
        $each!("uint32", u32);
        $each!("uint64", u64);
        $each!("size", u64);
        $each!("ptrdiff", i64);
    };
}

/// Likewise for every integer type.
macro_rules! for_integers {
    ($each:ident) => {
        for_words!($each);
        $each!("char", i8);
        $each!("schar", i8);
        $each!("short", i16);
        $each!("uchar", u8);
        $each!("ushort", u16);
        $each!("int8", i8);
        $each!("int16", i16);
        $each!("uint8", u8);
        $each!("uint16", u16);
    };
}

/// Likewise for every real type.
macro_rules! for_reals {
    ($each:ident) => {
        $each!("float", f32);
        $each!("double", f64);
        $each!("longdouble", crate::collective::Extended);
    };
}

mod atomics;
mod collectives;
mod fortran;
mod locks;
mod setup;
mod teams;
mod transfers;
mod waits;

/// The bytes in `count` elements. An absurd count gives a length that is never symmetric.
#[inline(always)]
fn bytes<T>(count: usize) -> usize {
    count.saturating_mul(size_of::<T>())
}
