//! Addresses that a program passed. They prove nothing: every access is checked, and a bad one is `EFAULT`.

use crate::{Task, errno::Errno};
use alloc::vec::Vec;
use core::marker::PhantomData;
use linux_raw_sys::general::{PATH_MAX, UIO_MAXIOV};
use qk_abi::layout::PAGE;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most bytes of an array that is copied in however low the heap is.
pub(crate) const SMALL_ARRAY: usize = 512;

/// The address of a `T` in user memory.
#[derive(Debug, PartialEq, Eq)]
pub struct UserPtr<T>(u64, PhantomData<fn() -> T>);

impl<T> Clone for UserPtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for UserPtr<T> {}

impl<T> UserPtr<T> {
    /// A pointer to `address`.
    pub const fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// Where it points.
    pub fn address(self) -> u64 {
        self.0
    }

    /// The pointer, unless it is null.
    pub fn non_null(self) -> Option<Self> {
        (self.0 != 0).then_some(self)
    }

    /// The same address, as a pointer to something else.
    pub fn cast<U>(self) -> UserPtr<U> {
        UserPtr::new(self.0)
    }

    /// Element `index` of the array that starts here.
    pub fn at(self, index: usize) -> Self {
        Self::new(self.0.saturating_add(index.saturating_mul(size_of::<T>()) as u64))
    }
}

impl<T: FromBytes + IntoBytes> UserPtr<T> {
    /// Copies the value in.
    pub fn read(self, task: &Task) -> Result<T, Errno> {
        let mut value = T::new_zeroed();
        task.space().read(self.0, value.as_mut_bytes())?;
        Ok(value)
    }

    /// Copies the value in, unless the pointer is null.
    pub fn read_optional(self, task: &Task) -> Result<Option<T>, Errno> {
        self.non_null().map(|pointer| pointer.read(task)).transpose()
    }

    /// Copies in an array, whose length the caller has bounded.
    pub fn read_array(self, task: &Task, count: usize) -> Result<Vec<T>, Errno> {
        // Any number of threads may wait with an array each, so large ones cannot come out of the heap's reserve.
        if count * size_of::<T>() > SMALL_ARRAY && task.platform().heap_is_low() {
            return Err(Errno::NOMEM);
        }
        let mut values: Vec<T> = (0..count).map(|_| T::new_zeroed()).collect();
        task.space().read(self.0, values.as_mut_bytes())?;
        Ok(values)
    }
}

impl<T: IntoBytes + Immutable> UserPtr<T> {
    /// Copies `value` out.
    pub fn write(self, task: &Task, value: &T) -> Result<(), Errno> {
        Ok(task.space().write(self.0, value.as_bytes())?)
    }

    /// Copies `value` out, unless the pointer is null.
    pub fn write_optional(self, task: &Task, value: &T) -> Result<(), Errno> {
        self.non_null().map_or(Ok(()), |pointer| pointer.write(task, value))
    }

    /// Copies out an array.
    pub fn write_array(self, task: &Task, values: &[T]) -> Result<(), Errno> {
        Ok(task.space().write(self.0, values.as_bytes())?)
    }
}

impl UserPtr<u8> {
    /// Copies in a C string, without its terminator. `ENAMETOOLONG` if it has more than `limit` bytes with it.
    pub fn read_string(self, task: &Task, limit: usize) -> Result<Vec<u8>, Errno> {
        let mut string = Vec::new();
        let mut buffer = [0; 128];
        while string.len() < limit {
            // The string may end just before an unmapped page, so no step crosses into the next.
            let address = self.at(string.len()).0;
            let step = buffer.len().min((PAGE - address % PAGE) as usize).min(limit - string.len());
            let piece = &mut buffer[..step];
            task.space().read(address, piece)?;
            let end = piece.iter().position(|&byte| byte == 0);
            string.extend_from_slice(&piece[..end.unwrap_or(step)]);
            if end.is_some() {
                return Ok(string);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// Copies in a path.
    pub fn read_path(self, task: &Task) -> Result<Vec<u8>, Errno> {
        self.read_string(task, PATH_MAX as usize)
    }
}

/// Bytes of user memory. As an argument it takes two registers, and in memory it is a `struct iovec`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct UserSlice {
    address: u64,
    len: usize,
}

impl UserSlice {
    /// The `len` bytes at `address`.
    pub const fn new(address: u64, len: usize) -> Self {
        Self { address, len }
    }

    /// Copies in an array of `struct iovec`, whose lengths then add up to no more than `isize::MAX`.
    pub fn read_iovecs(task: &Task, array: UserPtr<UserSlice>, count: usize) -> Result<Vec<UserSlice>, Errno> {
        if count > UIO_MAXIOV as usize {
            return Err(Errno::INVAL);
        }
        let slices = array.read_array(task, count)?;
        slices.iter().try_fold(0isize, |sum, slice| sum.checked_add_unsigned(slice.len)).ok_or(Errno::INVAL)?;
        Ok(slices)
    }

    /// Where it starts.
    pub fn address(self) -> u64 {
        self.address
    }

    /// How many bytes it has.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Its first `len` bytes, if it has that many.
    pub fn prefix(self, len: usize) -> Option<Self> {
        (len <= self.len).then_some(Self { len, ..self })
    }

    /// Its first `len` bytes, or all if it has fewer.
    pub fn take(self, len: usize) -> Self {
        Self { len: len.min(self.len), ..self }
    }

    /// What follows its first `len` bytes.
    pub fn skip(self, len: usize) -> Self {
        let len = len.min(self.len);
        Self { address: self.address.saturating_add(len as u64), len: self.len - len }
    }

    /// Fills `bytes` from its start. `EFAULT` if it is shorter.
    pub fn read(self, task: &Task, bytes: &mut [u8]) -> Result<(), Errno> {
        Ok(task.space().read(self.prefix(bytes.len()).ok_or(Errno::FAULT)?.address, bytes)?)
    }

    /// Copies all of it to the heap. The caller has bounded its length.
    pub fn read_to_vec(self, task: &Task) -> Result<Vec<u8>, Errno> {
        UserPtr::new(self.address).read_array(task, self.len)
    }

    /// Copies `bytes` to its start. `EFAULT` if it is shorter.
    pub fn write(self, task: &Task, bytes: &[u8]) -> Result<(), Errno> {
        Ok(task.space().write(self.prefix(bytes.len()).ok_or(Errno::FAULT)?.address, bytes)?)
    }
}
