//! How a plain function becomes a row of the table: its parameters come from the argument registers, in order, and
//! its result goes to `rax`.

use crate::platform::{Cpu, Registers};
use crate::user::{UserPtr, UserSlice};
use crate::{Task, errno::Errno};

/// The argument registers that no parameter has taken yet.
pub struct Arguments(core::array::IntoIter<u64, 6>);

impl Arguments {
    #[inline(always)]
    fn of(registers: &Registers) -> Self {
        Self([registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9].into_iter())
    }

    /// Takes the next parameter.
    #[inline(always)]
    pub fn take<T: Argument>(&mut self) -> T {
        T::take(self)
    }
}

/// A type that a handler's parameter may have.
pub trait Argument {
    /// Makes the value from as many registers as it needs.
    fn take(arguments: &mut Arguments) -> Self;
}

/// A type that a handler may return.
pub trait Return {
    /// The value for `rax`.
    fn into_register(self) -> u64;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Argument for $integer {
            #[inline(always)]
            fn take(arguments: &mut Arguments) -> Self {
                arguments.0.next().unwrap_or(0) as Self
            }
        }

        impl Return for $integer {
            fn into_register(self) -> u64 {
                self as u64
            }
        }
    )*};
}

integers!(u32 i32 u64 i64 usize isize);

impl<T> Argument for UserPtr<T> {
    #[inline(always)]
    fn take(arguments: &mut Arguments) -> Self {
        UserPtr::new(arguments.take())
    }
}

impl Argument for UserSlice {
    #[inline(always)]
    fn take(arguments: &mut Arguments) -> Self {
        UserSlice::new(arguments.take(), arguments.take())
    }
}

impl Return for () {
    fn into_register(self) -> u64 {
        0
    }
}

impl Return for Errno {
    fn into_register(self) -> u64 {
        self.0.wrapping_neg() as u64
    }
}

impl<T: Return> Return for Result<T, Errno> {
    fn into_register(self) -> u64 {
        self.map_or_else(Errno::into_register, T::into_register)
    }
}

/// A function of a [`Task`] and [`Argument`]s.
pub trait Handler<Parameters> {
    /// Calls it.
    fn call(self, task: &Task, registers: &Registers) -> u64;
}

/// A function of a [`Task`], its [`Cpu`] and [`Argument`]s.
pub trait CpuHandler<Parameters> {
    /// Calls it.
    fn call(self, task: &Task, cpu: &mut dyn Cpu) -> u64;
}

macro_rules! handlers {
    ($(($($parameter:ident)*))*) => {$(
        impl<Function, Value: Return, $($parameter: Argument),*> Handler<($($parameter,)*)> for Function
        where
            Function: Fn(&Task, $($parameter),*) -> Value,
        {
            #[inline(always)]
            fn call(self, task: &Task, registers: &Registers) -> u64 {
                let _arguments = &mut Arguments::of(registers);
                self(task, $(_arguments.take::<$parameter>()),*).into_register()
            }
        }

        impl<Function, Value: Return, $($parameter: Argument),*> CpuHandler<($($parameter,)*)> for Function
        where
            Function: Fn(&Task, &mut dyn Cpu, $($parameter),*) -> Value,
        {
            #[inline(always)]
            fn call(self, task: &Task, cpu: &mut dyn Cpu) -> u64 {
                let _arguments = &mut Arguments::of(cpu.registers());
                self(task, cpu, $(_arguments.take::<$parameter>()),*).into_register()
            }
        }
    )*};
}

handlers!(() (A) (A B) (A B C) (A B C D) (A B C D E) (A B C D E F));
