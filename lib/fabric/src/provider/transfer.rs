//! Sending and receiving. libfabric has eighteen calls for it, and each is a special case of one of two.

use super::endpoint::EndpointObject;
use super::{Errno, open_mpi, status};
use crate::abi::*;
use crate::buffer::Buffer;
use crate::domain::{Endpoint, Side, Vector};
use crate::protocol::{Busy, Pattern, Probe, Receive, Request, Send, Urgency};
use crate::transport::RING_EAGER_LIMIT;
use libc::iovec;

/// The longest message whose buffer is free when the call returns: what one packet holds on every path.
pub const MAX_INJECTED: usize = RING_EAGER_LIMIT;
/// How many pieces a send or an access may have. A receive has one.
pub const MAX_SEND_PARTS: usize = 4;

/// The flags that an endpoint may have as its defaults.
pub const SEND_DEFAULTS: u64 =
    FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;
/// The same for receives.
pub const RECEIVE_DEFAULTS: u64 = FI_COMPLETION | FI_MULTI_RECV;

/// Applications pass these along with the flags that mean something.
const HARMLESS: u64 = FI_MORE | FI_MSG | FI_TAGGED | FI_SEND | FI_RECV | FI_REMOTE_CQ_DATA;

/// Where a call's flags come from.
#[derive(Clone, Copy, Default)]
pub enum Flags {
    #[default]
    Defaults,
    Given(u64),
    /// It is one of the `inject` calls, which never report success.
    Inject,
}

impl Flags {
    /// The flags of a call on `side`, if all are `allowed`, and its request.
    pub fn resolve(self, side: &Side, allowed: u64, context: Context) -> Result<(u64, Request), Errno> {
        let (flags, reported) = match self {
            Flags::Defaults => (side.default_flags, !side.selective),
            Flags::Given(flags) => (flags, !side.selective),
            Flags::Inject => (FI_INJECT, false),
        };
        if flags & !allowed != 0 {
            return Err(FI_EBADFLAGS);
        }
        Ok((flags, Request { context, reported: reported || flags & FI_COMPLETION != 0 }))
    }
}

/// The arguments of any of the calls, but for the bytes.
#[derive(Clone, Copy, Default)]
struct Call {
    peer: u64,
    tag: Option<u64>,
    ignore: u64,
    data: Option<u64>,
    context: Context,
    flags: Flags,
}

impl Call {
    fn with_flags(self, flags: u64, data: u64) -> Self {
        Self { flags: Flags::Given(flags), data: (flags & FI_REMOTE_CQ_DATA != 0).then_some(data), ..self }
    }

    fn resolve(&self, side: &Side, allowed: u64) -> Result<(u64, Request), Errno> {
        self.flags.resolve(side, allowed | HARMLESS, self.context)
    }

    fn send(self, endpoint: &mut Endpoint, vector: &Vector, parts: &mut [Buffer]) -> Result<(), Errno> {
        let (flags, request) = self.resolve(&endpoint.sending, SEND_DEFAULTS)?;
        if flags & FI_INJECT != 0 && parts.iter().map(Buffer::len).sum::<usize>() > MAX_INJECTED {
            return Err(libc::EMSGSIZE);
        }
        let urgency = match flags {
            _ if flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE) != 0 => Urgency::Delivered,
            // Only a completion can hold the application back gently.
            _ if flags & FI_INJECT != 0 && !request.reported => Urgency::Injected,
            _ => Urgency::Copied,
        };
        let to = vector.resolve(self.peer).ok_or(libc::EINVAL)?;
        endpoint
            .core
            .send(Send { to, tag: self.tag, data: self.data, parts, request, urgency })
            .map_err(|Busy| libc::EAGAIN)
    }

    fn receive(self, endpoint: &mut Endpoint, vector: &Vector, parts: &mut [Buffer]) -> Result<(), Errno> {
        let (flags, request) = self.resolve(&endpoint.receiving, RECEIVE_DEFAULTS | FI_PEEK | FI_CLAIM | FI_DISCARD)?;
        let buffer = match parts {
            [] => Buffer::EMPTY,
            [whole] => std::mem::replace(whole, Buffer::EMPTY),
            _ => return Err(libc::EINVAL),
        };
        let has = |flag| flags & flag != 0;
        if has(FI_CLAIM) && !has(FI_PEEK) {
            let taken = endpoint.core.take_claimed(request, Some(buffer).filter(|_| !has(FI_DISCARD)));
            open_mpi::acknowledge(endpoint, taken.ok_or(libc::EINVAL)?);
            return Ok(());
        }
        let directed = endpoint.directed && self.peer != FI_ADDR_UNSPEC;
        let source = if directed { Some(vector.resolve(self.peer).ok_or(libc::EINVAL)?) } else { None };
        let pattern = Pattern { source, tag: self.tag, ignore: self.ignore };
        match (has(FI_PEEK), has(FI_CLAIM), has(FI_DISCARD)) {
            (true, false, false) => endpoint.core.probe(&pattern, Probe::Leave, request),
            (true, true, false) => endpoint.core.probe(&pattern, Probe::Claim, request),
            (true, false, true) => endpoint.core.probe(&pattern, Probe::Discard, request),
            (false, _, false) => {
                let minimum_left = (has(FI_MULTI_RECV) && self.tag.is_none()).then_some(endpoint.minimum_multi_receive);
                endpoint.core.receive(&pattern, Receive { buffer, request, minimum_left });
            }
            _ => return Err(FI_EBADFLAGS),
        }
        Ok(())
    }

    /// Does `operation` with the `count` buffers at `pieces`.
    unsafe fn run(self, operation: impl Operation, fid: *mut fid, (pieces, count): (*const iovec, usize)) -> isize {
        let mut parts = [const { Buffer::EMPTY }; MAX_SEND_PARTS];
        let Some(parts) = parts.get_mut(..count) else { return -libc::EINVAL as isize };
        // SAFETY: the module's contract, by which the buffers are ours until the operation completes.
        let object = unsafe {
            for (index, part) in parts.iter_mut().enumerate() {
                let piece = pieces.add(index).read();
                *part = Buffer::new(piece.iov_base.cast(), piece.iov_len);
            }
            EndpointObject::of(fid)
        };
        let result = object.domain.with(|state| {
            let endpoint = &mut state.endpoints[object.detail];
            operation(self, endpoint, &state.vectors[endpoint.vector.ok_or(FI_EOPBADSTATE)?], parts)
        });
        status(result) as isize
    }
}

/// [`Call::send`] or [`Call::receive`].
trait Operation: FnOnce(Call, &mut Endpoint, &Vector, &mut [Buffer]) -> Result<(), Errno> {}
impl<F: FnOnce(Call, &mut Endpoint, &Vector, &mut [Buffer]) -> Result<(), Errno>> Operation for F {}

/// Defines a table of calls. A row gives a call's parameters after the endpoint, its operation, its bytes (as a start
/// and a length, or as pieces and their count), and its other arguments.
macro_rules! calls {
    ($table:ident: $type:ident; $($name:ident($($parameters:tt)*) = $operation:ident $bytes:tt $call:expr;)*) => {
        pub static $table: $type = $type {
            size: size_of::<$type>(),
            $($name: {
                unsafe extern "C" fn $name(fid: *mut fid, $($parameters)*) -> isize {
                    // SAFETY: the module's contract.
                    unsafe { $call.run(Call::$operation, fid, calls!(@pieces $bytes)) }
                }
                $name
            },)*
        };
    };
    (@pieces ($start:expr, $length:expr)) => { (&iovec { iov_base: $start, iov_len: $length }, 1) };
    (@pieces [$pieces:expr, $count:expr]) => { ($pieces, $count) };
}

fn untagged(peer: u64, context: Context) -> Call {
    Call { peer, context, ..Call::default() }
}

fn tagged(peer: u64, tag: u64, ignore: u64, context: Context) -> Call {
    Call { tag: Some(tag), ignore, ..untagged(peer, context) }
}

calls! {
    UNTAGGED: fi_ops_msg;
    recv(start: Start, length: usize, _: Desc, peer: u64, context: Context) =
        receive(start, length) untagged(peer, context);
    recvv(pieces: *const iovec, _: Desc, count: usize, peer: u64, context: Context) =
        receive[pieces, count] untagged(peer, context);
    recvmsg(m: &fi_msg, flags: u64) =
        receive[m.msg_iov, m.iov_count] untagged(m.addr, m.context).with_flags(flags, m.data);
    send(start: Start, length: usize, _: Desc, peer: u64, context: Context) =
        send(start, length) untagged(peer, context);
    sendv(pieces: *const iovec, _: Desc, count: usize, peer: u64, context: Context) =
        send[pieces, count] untagged(peer, context);
    sendmsg(m: &fi_msg, flags: u64) =
        send[m.msg_iov, m.iov_count] untagged(m.addr, m.context).with_flags(flags, m.data);
    inject(start: Start, length: usize, peer: u64) =
        send(start, length) Call { flags: Flags::Inject, ..untagged(peer, 0) };
    senddata(start: Start, length: usize, _: Desc, data: u64, peer: u64, context: Context) =
        send(start, length) Call { data: Some(data), ..untagged(peer, context) };
    injectdata(start: Start, length: usize, data: u64, peer: u64) =
        send(start, length) Call { data: Some(data), flags: Flags::Inject, ..untagged(peer, 0) };
}

calls! {
    TAGGED: fi_ops_tagged;
    recv(start: Start, length: usize, _: Desc, peer: u64, tag: u64, ignore: u64, context: Context) =
        receive(start, length) tagged(peer, tag, ignore, context);
    recvv(pieces: *const iovec, _: Desc, count: usize, peer: u64, tag: u64, ignore: u64, context: Context) =
        receive[pieces, count] tagged(peer, tag, ignore, context);
    recvmsg(m: &fi_msg_tagged, flags: u64) =
        receive[m.msg_iov, m.iov_count] tagged(m.addr, m.tag, m.ignore, m.context).with_flags(flags, m.data);
    send(start: Start, length: usize, _: Desc, peer: u64, tag: u64, context: Context) =
        send(start, length) tagged(peer, tag, 0, context);
    sendv(pieces: *const iovec, _: Desc, count: usize, peer: u64, tag: u64, context: Context) =
        send[pieces, count] tagged(peer, tag, 0, context);
    sendmsg(m: &fi_msg_tagged, flags: u64) =
        send[m.msg_iov, m.iov_count] tagged(m.addr, m.tag, 0, m.context).with_flags(flags, m.data);
    inject(start: Start, length: usize, peer: u64, tag: u64) =
        send(start, length) Call { flags: Flags::Inject, ..tagged(peer, tag, 0, 0) };
    senddata(start: Start, length: usize, _: Desc, data: u64, peer: u64, tag: u64, context: Context) =
        send(start, length) Call { data: Some(data), ..tagged(peer, tag, 0, context) };
    injectdata(start: Start, length: usize, data: u64, peer: u64, tag: u64) =
        send(start, length) Call { data: Some(data), flags: Flags::Inject, ..tagged(peer, tag, 0, 0) };
}
