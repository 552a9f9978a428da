//! The types that can be reduced, with the arithmetic of those that [`arithmetic`] lacks.

use arithmetic::{Element, Kernel, Operation};
use std::arch::asm;
use std::ops::{Add, Mul, Sub};

/// An element of a reduction.
pub trait Reducible {
    /// How to combine runs of them, if `operation` applies to them.
    fn kernel(operation: Operation) -> Option<Kernel>;
}

macro_rules! reducible {
    ($($element:ident: $($type:ty),*;)*) => {$($(
        impl Reducible for $type {
            fn kernel(operation: Operation) -> Option<Kernel> {
                operation.kernel(Element::$element, size_of::<Self>())
            }
        }
    )*)*};
}

reducible! {
    Signed: i8, i16, i32, i64;
    Unsigned: u8, u16, u32, u64;
    Real: f32, f64;
}

/// A [`Kernel`] that applies `$operation` to one element at a time.
macro_rules! elementwise {
    ($type:ty, $operation:expr) => {
        Some(|out, also, a, b, len| {
            for at in (0..len).step_by(size_of::<$type>()) {
                // SAFETY: the caller of a `Kernel` answers for all four runs of bytes.
                unsafe {
                    let [a, b] = [a, b].map(|input| input.add(at).cast::<$type>().read_unaligned());
                    let result = $operation(a, b);
                    for output in [out, also].into_iter().filter(|output| !output.is_null()) {
                        output.add(at).cast::<$type>().write_unaligned(result);
                    }
                }
            }
        })
    };
}

/// C's `_Complex`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Complex<T>(T, T);

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Reducible for Complex<T> {
    fn kernel(operation: Operation) -> Option<Kernel> {
        match operation {
            Operation::Product => {
                elementwise!(Self, |a: Self, b: Self| Self(a.0 * b.0 - a.1 * b.1, a.0 * b.1 + a.1 * b.0))
            }
            _ => operation.kernel(Element::Complex, size_of::<Self>()),
        }
    }
}

/// C's `long double`: the x87's 80 bits, and padding.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extended([u8; 16]);

/// Runs x87 instructions with `a` on top of the stack and `b` below it. They leave the result alone on it.
macro_rules! x87 {
    ($($instruction:literal),*) => {
        |mut a: Extended, b: Extended| {
            asm!(
                "fld tbyte ptr [{b}]", "fld tbyte ptr [{a}]", $($instruction,)* "fstp tbyte ptr [{a}]",
                a = in(reg) &raw mut a, b = in(reg) &raw const b,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            );
            a
        }
    };
}

impl Reducible for Extended {
    fn kernel(operation: Operation) -> Option<Kernel> {
        match operation {
            Operation::Sum => elementwise!(Self, x87!("faddp st(1), st")),
            Operation::Product => elementwise!(Self, x87!("fmulp st(1), st")),
            Operation::Max => elementwise!(Self, x87!("fucomi st, st(1)", "fcmovb st, st(1)", "fstp st(1)")),
            Operation::Min => elementwise!(Self, x87!("fucomi st, st(1)", "fcmovnbe st, st(1)", "fstp st(1)")),
            _ => None,
        }
    }
}
