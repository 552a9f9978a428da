//! The arithmetic of atomic operations (section 3.15.4).
//!
//! Floating point is done in software. The engine may run in ring 0, where the x87 registers and the rounding mode
//! are those of whichever thread was interrupted.

use crate::limits;
use core::cmp::Ordering::{self, Equal, Greater, Less};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Double, Single, X87DoubleExtended};
use zerocopy::{FromZeros, Immutable, IntoBytes, KnownLayout};

/// The size of the widest [`Datatype`].
pub const WIDEST: usize = 32;

/// What becomes of the target's value. The conditions of swaps have the operand on their left, and it on their right.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromZeros, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Operator {
    Min = 0,
    Max,
    Sum,
    /// The target's value less the initiator's.
    Difference,
    Product,
    LogicalOr,
    LogicalAnd,
    LogicalXor,
    Or,
    And,
    Xor,
    Swap,
    SwapIfEqual,
    SwapIfUnequal,
    SwapIfAtMost,
    SwapIfLess,
    SwapIfAtLeast,
    SwapIfGreater,
    /// Swaps the bits that are set in the operand.
    MaskedSwap,
}

impl Operator {
    /// Whether it is one of `PtlSwap`'s.
    pub fn is_swap(self) -> bool {
        self as u8 >= Self::Swap as u8
    }
}

/// The type of the elements. `F80` is C's `long double`, which is padded to 16 bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromZeros, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Datatype {
    I8 = 0,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    F80,
    ComplexF32,
    ComplexF64,
    ComplexF80,
}

impl Datatype {
    /// The bytes in an element.
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::ComplexF32 => 8,
            Self::F80 | Self::ComplexF64 => 16,
            Self::ComplexF80 => WIDEST,
        }
    }

    fn is_integer(self) -> bool {
        self as u8 <= Self::U64 as u8
    }

    fn is_ordered(self) -> bool {
        self as u8 <= Self::F80 as u8
    }
}

/// An atomic operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromZeros, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Atomic {
    /// What is done to each element.
    pub operator: Operator,
    /// What the elements are.
    pub datatype: Datatype,
}

impl Atomic {
    /// How many bytes its operand has: one element, or none.
    pub fn operand_len(self) -> usize {
        if self.operator.is_swap() && self.operator != Operator::Swap { self.datatype.size() } else { 0 }
    }

    /// Whether it can be done on `length` bytes (table 3-4). Only one that `fetches` can be a swap.
    pub fn is_valid(self, length: u64, fetches: bool) -> bool {
        use Operator::*;
        let defined = match self.operator {
            Sum | Difference | Product | Swap | SwapIfEqual | SwapIfUnequal => true,
            Min | Max | SwapIfAtMost | SwapIfLess | SwapIfAtLeast | SwapIfGreater => self.datatype.is_ordered(),
            LogicalOr | LogicalAnd | LogicalXor | Or | And | Xor | MaskedSwap => self.datatype.is_integer(),
        };
        let size = self.datatype.size() as u64;
        let longest = if self.operand_len() > 0 { size } else { limits::ATOMIC };
        defined && (fetches || !self.operator.is_swap()) && length <= longest && length.is_multiple_of(size)
    }

    /// Changes the element `target` by the element `source`. The operation must be valid.
    pub fn apply(self, target: &mut [u8], source: &[u8], operand: &[u8]) {
        use Datatype::*;
        let combine = match self.datatype {
            I8 | I16 | I32 | I64 => combine::<Integer<true>>,
            U8 | U16 | U32 | U64 => combine::<Integer<false>>,
            F32 => combine::<Real<Single>>,
            F64 => combine::<Real<Double>>,
            F80 => combine::<Real<X87DoubleExtended>>,
            ComplexF32 => combine::<Complex<Single>>,
            ComplexF64 => combine::<Complex<Double>>,
            ComplexF80 => combine::<Complex<X87DoubleExtended>>,
        };
        combine(self.operator, target, source, operand);
    }
}

fn combine<N: Number>(operator: Operator, target: &mut [u8], source: &[u8], operand: &[u8]) {
    let old = N::load(target);
    let order = |bytes| N::load(bytes).compare(old);
    let replace = match operator {
        Operator::Min => order(source) == Some(Less),
        Operator::Max => order(source) == Some(Greater),
        Operator::Swap => true,
        Operator::SwapIfEqual => order(operand) == Some(Equal),
        Operator::SwapIfUnequal => order(operand) != Some(Equal),
        Operator::SwapIfAtMost => order(operand).is_some_and(Ordering::is_le),
        Operator::SwapIfLess => order(operand) == Some(Less),
        Operator::SwapIfAtLeast => order(operand).is_some_and(Ordering::is_ge),
        Operator::SwapIfGreater => order(operand) == Some(Greater),
        Operator::MaskedSwap => {
            let bytes = target.iter_mut().zip(source).zip(operand);
            return bytes.for_each(|((old, new), mask)| *old = *old & !mask | new & mask);
        }
        _ => return old.compute(operator, N::load(source)).store(target),
    };
    if replace {
        target.copy_from_slice(source);
    }
}

trait Number: Copy {
    fn load(bytes: &[u8]) -> Self;
    fn store(self, bytes: &mut [u8]);
    /// `None` if they are unequal and have no order.
    fn compare(self, other: Self) -> Option<Ordering>;
    /// An operator that the type lacks changes nothing.
    fn compute(self, operator: Operator, other: Self) -> Self;
}

/// Up to 16 little-endian bytes.
fn bits(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << u8::BITS | u128::from(byte))
}

/// An integer of any width. Storing it cuts it down, so sums and products wrap.
#[derive(Clone, Copy)]
struct Integer<const SIGNED: bool>(i128);

impl<const SIGNED: bool> Number for Integer<SIGNED> {
    fn load(bytes: &[u8]) -> Self {
        let unused = if SIGNED { i128::BITS - u8::BITS * bytes.len() as u32 } else { 0 };
        Self((bits(bytes) as i128) << unused >> unused)
    }

    fn store(self, bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.0.to_le_bytes()[..bytes.len()]);
    }

    fn compare(self, other: Self) -> Option<Ordering> {
        Some(self.0.cmp(&other.0))
    }

    fn compute(self, operator: Operator, Self(right): Self) -> Self {
        let Self(left) = self;
        Self(match operator {
            Operator::Sum => left + right,
            Operator::Difference => left - right,
            Operator::Product => left.wrapping_mul(right),
            Operator::LogicalOr => (left != 0 || right != 0).into(),
            Operator::LogicalAnd => (left != 0 && right != 0).into(),
            Operator::LogicalXor => ((left != 0) != (right != 0)).into(),
            Operator::Or => left | right,
            Operator::And => left & right,
            Operator::Xor => left ^ right,
            _ => left,
        })
    }
}

#[derive(Clone, Copy)]
struct Real<F>(F);

impl<F: Float> Real<F> {
    /// Those of an element's bytes that are not padding.
    const BYTES: usize = F::BITS / u8::BITS as usize;
}

impl<F: Float> Number for Real<F> {
    fn load(bytes: &[u8]) -> Self {
        Self(F::from_bits(bits(&bytes[..Self::BYTES])))
    }

    fn store(self, bytes: &mut [u8]) {
        bytes[..Self::BYTES].copy_from_slice(&self.0.to_bits().to_le_bytes()[..Self::BYTES]);
    }

    fn compare(self, other: Self) -> Option<Ordering> {
        self.0.partial_cmp(&other.0)
    }

    fn compute(self, operator: Operator, other: Self) -> Self {
        match operator {
            Operator::Sum => Self((self.0 + other.0).value),
            Operator::Difference => Self((self.0 - other.0).value),
            Operator::Product => Self((self.0 * other.0).value),
            _ => self,
        }
    }
}

/// The real part, and the imaginary.
#[derive(Clone, Copy)]
struct Complex<F>(Real<F>, Real<F>);

impl<F: Float> Number for Complex<F> {
    fn load(bytes: &[u8]) -> Self {
        let (real, imaginary) = bytes.split_at(bytes.len() / 2);
        Self(Real::load(real), Real::load(imaginary))
    }

    fn store(self, bytes: &mut [u8]) {
        let (real, imaginary) = bytes.split_at_mut(bytes.len() / 2);
        self.0.store(real);
        self.1.store(imaginary);
    }

    fn compare(self, other: Self) -> Option<Ordering> {
        (self.0.compare(other.0) == Some(Equal) && self.1.compare(other.1) == Some(Equal)).then_some(Equal)
    }

    fn compute(self, operator: Operator, Self(c, d): Self) -> Self {
        let Self(a, b) = self;
        let [left, right] = [a.compute(operator, c), b.compute(operator, d)];
        if operator != Operator::Product {
            return Self(left, right);
        }
        let imaginary = a.compute(operator, d).compute(Operator::Sum, b.compute(operator, c));
        Self(left.compute(Operator::Difference, right), imaginary)
    }
}
