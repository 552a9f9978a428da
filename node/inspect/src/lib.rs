//! Looking at a rank's thread from outside, in the same way on both systems: the calls that it is in ([`stack`]), and
//! the system calls that it makes ([`strace`]). It touches nothing but the [`Memory`] that it is lent.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod signatures;
pub mod stack;
pub mod strace;

/// Memory is readable, or not, in pieces of this size.
const PAGE: u64 = 4 << 10;

/// A process's memory: it fills the bytes from the address, and says whether it could.
pub trait Memory: Fn(u64, &mut [u8]) -> bool {}

impl<T: Fn(u64, &mut [u8]) -> bool> Memory for T {}

/// How many bytes lie between `address` and the next page.
fn rest_of_page(address: u64) -> usize {
    (PAGE - address % PAGE) as usize
}

/// Memory that is `bytes` at `start`, and nothing else.
pub fn copied(start: u64, bytes: &[u8]) -> impl Memory {
    move |address: u64, into: &mut [u8]| {
        let found = address.checked_sub(start).and_then(|at| bytes.get(at as usize..)?.get(..into.len()));
        found.map(|found| into.copy_from_slice(found)).is_some()
    }
}
