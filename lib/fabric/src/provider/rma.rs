//! Reading and writing other processes' memory, and what those calls share with the atomic ones.

use super::endpoint::EndpointObject;
use super::transfer::{Flags, MAX_INJECTED, MAX_SEND_PARTS, SEND_DEFAULTS};
use super::{Errno, unsupported};
use crate::abi::*;
use crate::buffer::Buffer;
use crate::transport::{Access, Action, Refusal};
use libc::iovec;
use std::ops::{Deref, DerefMut};

/// Applications pass these along with the flags that mean something.
const HARMLESS: u64 = FI_MORE | FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE;

/// The pieces of memory on this side of a call.
#[derive(Default)]
pub struct Parts {
    buffers: [Buffer; MAX_SEND_PARTS],
    count: usize,
}

impl Parts {
    /// Takes starts and lengths.
    pub unsafe fn new(pieces: impl Iterator<Item = (Start, usize)>) -> Result<Self, Errno> {
        let mut parts = Self::default();
        for (start, length) in pieces {
            // SAFETY: the module's contract, by which the buffers are ours until the operation completes.
            *parts.buffers.get_mut(parts.count).ok_or(libc::EINVAL)? = unsafe { Buffer::new(start.cast(), length) };
            parts.count += 1;
        }
        Ok(parts)
    }

    /// How many bytes they have together.
    pub fn length(&self) -> usize {
        self.iter().map(Buffer::len).fold(0, usize::saturating_add)
    }
}

impl Deref for Parts {
    type Target = [Buffer];

    fn deref(&self) -> &[Buffer] {
        &self.buffers[..self.count]
    }
}

impl DerefMut for Parts {
    fn deref_mut(&mut self) -> &mut [Buffer] {
        &mut self.buffers[..self.count]
    }
}

/// The arguments that every call has.
#[derive(Clone, Copy)]
pub struct Call {
    fid: *mut fid,
    peer: u64,
    address: u64,
    /// How many bytes the call says that there are at the address.
    room: usize,
    context: Context,
    flags: Flags,
}

impl Call {
    /// One that has the endpoint's own flags.
    pub fn new(fid: *mut fid, peer: u64, address: u64, context: Context) -> Self {
        Self { fid, peer, address, room: usize::MAX, context, flags: Flags::Defaults }
    }

    /// One that never reports success.
    pub fn inject(fid: *mut fid, peer: u64, address: u64) -> Self {
        Self { flags: Flags::Inject, ..Self::new(fid, peer, address, 0) }
    }

    /// Adds what the calls that take a message also give.
    pub fn with(self, room: usize, flags: u64) -> Self {
        Self { room, flags: Flags::Given(flags), ..self }
    }

    /// Starts the operation. Its length is that of `results`, if they are wanted.
    pub unsafe fn start(self, action: Action, source: &Parts, mut results: Option<Parts>) -> Result<(), Errno> {
        let length = results.as_ref().unwrap_or(source).length();
        // SAFETY: the module's contract.
        let object = unsafe { EndpointObject::of(self.fid) };
        object.domain.with(|state| {
            let endpoint = &mut state.endpoints[object.detail];
            let to = state.vectors[endpoint.vector.ok_or(FI_EOPBADSTATE)?].resolve(self.peer).ok_or(libc::EINVAL)?;
            let (flags, request) = self.flags.resolve(&endpoint.sending, SEND_DEFAULTS | HARMLESS, self.context)?;
            let injected = flags & FI_INJECT != 0;
            if length > self.room || injected && source.length() > MAX_INJECTED {
                return Err(libc::EMSGSIZE);
            }
            let (address, results) = (self.address, results.as_deref_mut());
            let access = Access { to, address, length, action, source, injected, results, request };
            endpoint.remote.as_mut().ok_or(libc::EOPNOTSUPP)?.start(access).map_err(|refusal| match refusal {
                Refusal::Invalid => libc::EINVAL,
                Refusal::Busy => {
                    // A program that only injects never asks for progress.
                    state.poll();
                    libc::EAGAIN
                }
            })
        })
    }

    unsafe fn read(self, into: Parts) -> Result<(), Errno> {
        // SAFETY: the module's contract.
        unsafe { self.start(Action::Read, &Parts::default(), Some(into)) }
    }

    unsafe fn write(self, from: Parts) -> Result<(), Errno> {
        // SAFETY: the module's contract.
        unsafe { self.start(Action::Write, &from, None) }
    }
}

/// The only item of a list of remote memory.
pub unsafe fn only<'a, T>(list: *const T, count: usize) -> Result<&'a T, Errno> {
    // SAFETY: the module's contract.
    if count == 1 { Ok(unsafe { &*list }) } else { Err(libc::EINVAL) }
}

/// Defines a table of calls. A row gives a call's parameters, and what it does as a `Result<(), Errno>`.
macro_rules! calls {
    ($table:ident: $type:ident { $($field:ident: $value:expr),* } $($name:ident($($parameters:tt)*) = $body:expr;)*) => {
        pub static $table: $type = $type {
            size: size_of::<$type>(),
            $($field: $value,)*
            $($name: {
                unsafe extern "C" fn $name($($parameters)*) -> isize {
                    // SAFETY: the module's contract.
                    let call = || unsafe { $body };
                    super::status(call()) as isize
                }
                $name
            },)*
        };
    };
}
pub(super) use calls;

unsafe fn one(start: Start, length: usize) -> Result<Parts, Errno> {
    // SAFETY: the module's contract.
    unsafe { Parts::new([(start, length)].into_iter()) }
}

unsafe fn list(pieces: *const iovec, count: usize) -> Result<Parts, Errno> {
    // SAFETY: the module's contract.
    unsafe { Parts::new((0..count).map(|index| pieces.add(index).read()).map(|piece| (piece.iov_base, piece.iov_len))) }
}

unsafe fn message(fid: *mut fid, message: &fi_msg_rma, flags: u64) -> Result<Call, Errno> {
    // SAFETY: the module's contract.
    let remote = unsafe { only(message.rma_iov, message.rma_iov_count) }?;
    Ok(Call::new(fid, message.addr, remote.addr, message.context).with(remote.len, flags))
}

calls! {
    OPERATIONS: fi_ops_rma { writedata: unsupported, injectdata: unsupported }
    read(fid: *mut fid, start: Start, length: usize, _: Desc, peer: u64, at: u64, _: u64, context: Context) =
        Call::new(fid, peer, at, context).read(one(start, length)?);
    readv(fid: *mut fid, pieces: *const iovec, _: Desc, count: usize, peer: u64, at: u64, _: u64, context: Context) =
        Call::new(fid, peer, at, context).read(list(pieces, count)?);
    readmsg(fid: *mut fid, m: &fi_msg_rma, flags: u64) =
        message(fid, m, flags)?.read(list(m.msg_iov, m.iov_count)?);
    write(fid: *mut fid, start: Start, length: usize, _: Desc, peer: u64, at: u64, _: u64, context: Context) =
        Call::new(fid, peer, at, context).write(one(start, length)?);
    writev(fid: *mut fid, pieces: *const iovec, _: Desc, count: usize, peer: u64, at: u64, _: u64, context: Context) =
        Call::new(fid, peer, at, context).write(list(pieces, count)?);
    writemsg(fid: *mut fid, m: &fi_msg_rma, flags: u64) =
        message(fid, m, flags)?.write(list(m.msg_iov, m.iov_count)?);
    inject(fid: *mut fid, start: Start, length: usize, peer: u64, at: u64, _: u64) =
        Call::inject(fid, peer, at).write(one(start, length)?);
}
