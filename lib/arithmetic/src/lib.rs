//! The libraries' inner loops: the arithmetic of reductions, compiled for each width of vector and chosen at run time,
//! and [`bulk`] copies.

pub mod bulk;

use std::array;

/// What is reduced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    /// A two's complement integer.
    Signed,
    /// An integer without a sign.
    Unsigned,
    /// An IEEE 754 number.
    Real,
    /// Two of those.
    Complex,
    /// A truth value, in whichever two bit patterns its compiler uses, of which false is all zeros.
    Truth,
    /// Bits with no meaning.
    Bits,
}

/// How two elements combine. Each is commutative.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are named as in MPI")]
pub enum Operation {
    Sum,
    Product,
    Max,
    Min,
    And,
    Or,
    Xor,
    BitAnd,
    BitOr,
    BitXor,
}

/// Combines the `len` bytes at `a` and `b`, element by element, into `out`, and into `also` unless that is null.
/// Nothing need be aligned. An output may be an input, or overlap one from below.
pub type Kernel = unsafe fn(out: *mut u8, also: *mut u8, a: *const u8, b: *const u8, len: usize);

/// `N` elements at a time, all read before any is written: that vectorises with no check for overlap.
#[inline(always)]
unsafe fn combine<T: Copy, const N: usize>(
    [out, also]: [*mut u8; 2],
    [a, b]: [*const u8; 2],
    bytes: std::ops::Range<usize>,
    operation: impl Fn(T, T) -> T,
) -> usize {
    let mut at = bytes.start;
    while at + size_of::<[T; N]>() <= bytes.end {
        // SAFETY: the caller of a `Kernel` answers for all four runs of bytes.
        unsafe {
            let (a, b) = (a.add(at).cast::<[T; N]>().read_unaligned(), b.add(at).cast::<[T; N]>().read_unaligned());
            let result: [T; N] = array::from_fn(|index| operation(a[index], b[index]));
            out.add(at).cast::<[T; N]>().write_unaligned(result);
            if !also.is_null() {
                also.add(at).cast::<[T; N]>().write_unaligned(result);
            }
        }
        at += size_of::<[T; N]>();
    }
    at
}

fn has_avx2() -> bool {
    #[cfg(test)]
    if tests::BASELINE.get() {
        return false;
    }
    is_x86_feature_detected!("avx2")
}

macro_rules! kernel {
    ($element:ty, $operation:expr) => {{
        #[inline(always)]
        unsafe fn baseline(out: *mut u8, also: *mut u8, a: *const u8, b: *const u8, len: usize) {
            const LINE: usize = 64 / size_of::<$element>();
            // SAFETY: the caller's promise.
            unsafe {
                let done = combine::<$element, LINE>([out, also], [a, b], 0..len, $operation);
                combine::<$element, 1>([out, also], [a, b], done..len, $operation);
            }
        }
        #[target_feature(enable = "avx2")]
        unsafe fn avx2(out: *mut u8, also: *mut u8, a: *const u8, b: *const u8, len: usize) {
            // SAFETY: the caller's promise.
            unsafe { baseline(out, also, a, b, len) }
        }
        Some(if has_avx2() { avx2 as Kernel } else { baseline as Kernel })
    }};
}

/// The operations for which an integer's sign does not matter.
macro_rules! bitwise {
    ($element:ty, $operation:expr) => {
        match $operation {
            Operation::Sum => kernel!($element, |a, b| a.wrapping_add(b)),
            Operation::Product => kernel!($element, |a, b| a.wrapping_mul(b)),
            Operation::And => kernel!($element, |a, b| ((a != 0) & (b != 0)).into()),
            Operation::Or => kernel!($element, |a, b| ((a != 0) | (b != 0)).into()),
            Operation::Xor => kernel!($element, |a, b| ((a != 0) ^ (b != 0)).into()),
            Operation::BitAnd => kernel!($element, |a, b| a & b),
            Operation::BitOr => kernel!($element, |a, b| a | b),
            Operation::BitXor => kernel!($element, |a, b| a ^ b),
            Operation::Max | Operation::Min => None,
        }
    };
}

macro_rules! ordered {
    ($element:ty, $operation:expr, $otherwise:expr) => {
        match $operation {
            Operation::Max => kernel!($element, |a, b| if a > b { a } else { b }),
            Operation::Min => kernel!($element, |a, b| if a < b { a } else { b }),
            _ => $otherwise,
        }
    };
}

macro_rules! real {
    ($element:ty, $operation:expr) => {
        match $operation {
            Operation::Sum => kernel!($element, |a, b| a + b),
            Operation::Product => kernel!($element, |a, b| a * b),
            _ => ordered!($element, $operation, None),
        }
    };
}

impl Operation {
    /// The kernel for elements of `size` bytes, if there is one.
    pub fn kernel(self, element: Element, size: usize) -> Option<Kernel> {
        use Element::{Bits, Complex, Real, Signed, Truth, Unsigned};
        match (element, size, self) {
            (Real, 8, _) => real!(f64, self),
            (Real, 4, _) => real!(f32, self),
            (Unsigned, 1, _) => ordered!(u8, self, bitwise!(u8, self)),
            (Unsigned, 2, _) => ordered!(u16, self, bitwise!(u16, self)),
            (Unsigned, 4, _) => ordered!(u32, self, bitwise!(u32, self)),
            (Unsigned, 8, _) => ordered!(u64, self, bitwise!(u64, self)),
            (Signed, 1, _) => ordered!(i8, self, self.kernel(Unsigned, size)),
            (Signed, 2, _) => ordered!(i16, self, self.kernel(Unsigned, size)),
            (Signed, 4, _) => ordered!(i32, self, self.kernel(Unsigned, size)),
            (Signed, 8, _) => ordered!(i64, self, self.kernel(Unsigned, size)),
            (Complex, _, Self::Sum) => self.kernel(Real, size / 2),
            (Truth, _, Self::And) | (Bits, _, Self::BitAnd) => Self::BitAnd.kernel(Unsigned, 1),
            (Truth, _, Self::Or) | (Bits, _, Self::BitOr) => Self::BitOr.kernel(Unsigned, 1),
            (Truth, _, Self::Xor) | (Bits, _, Self::BitXor) => Self::BitXor.kernel(Unsigned, 1),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Element::*, Operation::*, *};
    use std::cell::Cell;

    thread_local!(pub static BASELINE: Cell<bool> = const { Cell::new(false) });

    #[test]
    fn the_baseline_kernels_agree_with_the_chosen_ones() {
        const LEN: usize = 3 * 64 + 16;
        // Zeros and both signs, at an odd address. No byte makes a NaN, whose bits may depend on the operands' order.
        let [a, b]: [[u8; LEN + 1]; 2] = [37, 101]
            .map(|step| array::from_fn(|at| if at * step / 512 % 3 == 0 { 0 } else { (at * step) as u8 & 0xef }));
        let run = |kernel: Kernel| {
            let (mut out, mut also) = ([0; LEN], [0; LEN]);
            // SAFETY: all four have `LEN` bytes.
            unsafe { kernel(out.as_mut_ptr(), also.as_mut_ptr(), a[1..].as_ptr(), b[1..].as_ptr(), LEN) };
            assert_eq!(out, also);
            out
        };
        for operation in [Sum, Product, Max, Min, And, Or, Xor, BitAnd, BitOr, BitXor] {
            for element in [Signed, Unsigned, Real, Complex, Truth, Bits] {
                for size in [1, 2, 4, 8, 16] {
                    let [baseline, chosen] = [true, false].map(|baseline| {
                        BASELINE.set(baseline);
                        operation.kernel(element, size).map(run)
                    });
                    assert_eq!(baseline, chosen, "{operation:?} of {element:?} in {size} bytes");
                }
            }
        }
    }
}
