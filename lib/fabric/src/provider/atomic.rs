//! Atomic operations: which there are, and what Portals calls them.

use super::rma::{Call, Parts, calls, only};
use super::{Errno, status};
use crate::abi::*;
use crate::transport::Action;
use portals_sys::*;
use std::ffi::c_int;

/// The most bytes that one operation changes.
const MAX_BYTES: usize = engine::limits::ATOMIC as usize;

/// Each kind has all the operations of those after it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Kind {
    Integer,
    Real,
    Complex,
}

/// What Portals calls a datatype, its size and its kind.
fn element(datatype: Datatype) -> Result<(ptl_datatype_t, usize, Kind), Errno> {
    Ok(match datatype {
        FI_INT8 => (PTL_INT8_T, 1, Kind::Integer),
        FI_UINT8 => (PTL_UINT8_T, 1, Kind::Integer),
        FI_INT16 => (PTL_INT16_T, 2, Kind::Integer),
        FI_UINT16 => (PTL_UINT16_T, 2, Kind::Integer),
        FI_INT32 => (PTL_INT32_T, 4, Kind::Integer),
        FI_UINT32 => (PTL_UINT32_T, 4, Kind::Integer),
        FI_INT64 => (PTL_INT64_T, 8, Kind::Integer),
        FI_UINT64 => (PTL_UINT64_T, 8, Kind::Integer),
        FI_FLOAT => (PTL_FLOAT, 4, Kind::Real),
        FI_DOUBLE => (PTL_DOUBLE, 8, Kind::Real),
        FI_LONG_DOUBLE => (PTL_LONG_DOUBLE, 16, Kind::Real),
        FI_FLOAT_COMPLEX => (PTL_FLOAT_COMPLEX, 8, Kind::Complex),
        FI_DOUBLE_COMPLEX => (PTL_DOUBLE_COMPLEX, 16, Kind::Complex),
        FI_LONG_DOUBLE_COMPLEX => (PTL_LONG_DOUBLE_COMPLEX, 32, Kind::Complex),
        _ => return Err(libc::EOPNOTSUPP),
    })
}

/// The three families of calls.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    Write,
    Fetch,
    Compare,
}

/// An operation that we offer.
struct Atomic {
    /// A swap's operand is left empty.
    action: Action<'static>,
    /// Of an element.
    size: usize,
    most_elements: usize,
}

impl Atomic {
    fn new(family: Family, datatype: Datatype, op: Op) -> Result<Self, Errno> {
        let (datatype, size, kind) = element(datatype)?;
        let combine = |op| Action::Combine(op, datatype);
        let swap = |op| Action::Swap(op, datatype, &[]);
        let (action, widest) = match (family, op) {
            (Family::Compare, FI_CSWAP) => (swap(PTL_CSWAP), Kind::Complex),
            (Family::Compare, FI_CSWAP_NE) => (swap(PTL_CSWAP_NE), Kind::Complex),
            (Family::Compare, FI_CSWAP_LE) => (swap(PTL_CSWAP_LE), Kind::Real),
            (Family::Compare, FI_CSWAP_LT) => (swap(PTL_CSWAP_LT), Kind::Real),
            (Family::Compare, FI_CSWAP_GE) => (swap(PTL_CSWAP_GE), Kind::Real),
            (Family::Compare, FI_CSWAP_GT) => (swap(PTL_CSWAP_GT), Kind::Real),
            (Family::Compare, FI_MSWAP) => (swap(PTL_MSWAP), Kind::Integer),
            (Family::Compare, _) => return Err(libc::EOPNOTSUPP),
            // A get is not atomic. Setting no bit is, for elements as wide as some integer.
            (Family::Fetch, FI_ATOMIC_READ) => (Action::Combine(PTL_BOR, integer_of(size)?), Kind::Complex),
            (_, FI_ATOMIC_WRITE) => (swap(PTL_SWAP), Kind::Complex),
            (_, FI_SUM) => (combine(PTL_SUM), Kind::Complex),
            (_, FI_PROD) => (combine(PTL_PROD), Kind::Complex),
            (_, FI_MIN) => (combine(PTL_MIN), Kind::Real),
            (_, FI_MAX) => (combine(PTL_MAX), Kind::Real),
            (_, FI_LOR) => (combine(PTL_LOR), Kind::Integer),
            (_, FI_LAND) => (combine(PTL_LAND), Kind::Integer),
            (_, FI_LXOR) => (combine(PTL_LXOR), Kind::Integer),
            (_, FI_BOR) => (combine(PTL_BOR), Kind::Integer),
            (_, FI_BAND) => (combine(PTL_BAND), Kind::Integer),
            (_, FI_BXOR) => (combine(PTL_BXOR), Kind::Integer),
            _ => return Err(libc::EOPNOTSUPP),
        };
        let most_elements = if family == Family::Compare { 1 } else { MAX_BYTES / size };
        if kind <= widest { Ok(Self { action, size, most_elements }) } else { Err(libc::EOPNOTSUPP) }
    }
}

fn integer_of(size: usize) -> Result<ptl_datatype_t, Errno> {
    [PTL_UINT8_T, PTL_UINT16_T, PTL_UINT32_T, PTL_UINT64_T].get(size.ilog2() as usize).copied().ok_or(libc::EOPNOTSUPP)
}

/// The elements that a call gives in one of its roles.
#[derive(Clone, Copy)]
enum Elements {
    One(Start, usize),
    List(*const fi_ioc, usize),
}

use Elements::{List, One};

impl Elements {
    unsafe fn of_size(self, size: usize) -> Result<Parts, Errno> {
        let bytes = |fi_ioc { addr, count }| (addr, count.saturating_mul(size));
        // SAFETY: the module's contract.
        unsafe {
            match self {
                One(addr, count) => Parts::new([bytes(fi_ioc { addr, count })].into_iter()),
                List(pieces, count) => Parts::new((0..count).map(|index| bytes(pieces.add(index).read()))),
            }
        }
    }
}

/// Starts an operation of the family that has these arguments.
unsafe fn start(
    call: Call,
    (datatype, op): (Datatype, Op),
    source: Elements,
    results: Option<Elements>,
    operand: Option<Elements>,
) -> Result<(), Errno> {
    let family = operand.map(|_| Family::Compare).or(results.map(|_| Family::Fetch)).unwrap_or(Family::Write);
    let Atomic { action, size, most_elements } = Atomic::new(family, datatype, op)?;
    // SAFETY: the module's contract.
    let parts = |elements: Option<Elements>| elements.map(|elements| unsafe { elements.of_size(size) }).transpose();
    let (source, results, operand) =
        (parts(Some(source).filter(|_| op != FI_ATOMIC_READ))?, parts(results)?, parts(operand)?);
    let length = source.as_ref().or(results.as_ref()).map_or(0, Parts::length);
    if length > most_elements * size {
        return Err(libc::EMSGSIZE);
    }
    if results.iter().chain(&operand).any(|parts| parts.length() != length) {
        return Err(libc::EINVAL);
    }
    let action = match (action, &operand) {
        (Action::Swap(op, datatype, _), Some(operand)) => {
            Action::Swap(op, datatype, operand.iter().find(|part| part.len() > 0).ok_or(libc::EINVAL)?.bytes())
        }
        _ => action,
    };
    // SAFETY: the module's contract.
    unsafe { call.start(action, &source.unwrap_or_default(), results) }
}

unsafe fn start_message(
    fid: *mut fid,
    message: &fi_msg_atomic,
    results: Option<Elements>,
    operand: Option<Elements>,
    flags: u64,
) -> Result<(), Errno> {
    let &fi_msg_atomic { msg_iov, iov_count, addr, rma_iov, rma_iov_count, datatype, op, context, .. } = message;
    // SAFETY: the module's contract.
    unsafe {
        let remote = only(rma_iov, rma_iov_count)?;
        let call =
            Call::new(fid, addr, remote.addr, context).with(remote.count.saturating_mul(element(datatype)?.1), flags);
        start(call, (datatype, op), List(msg_iov, iov_count), results, operand)
    }
}

/// Defines a call that says whether a family has an operation, and for how many elements.
macro_rules! validity {
    ($family:ident) => {{
        extern "C" fn valid(_: *mut fid, datatype: Datatype, op: Op, count: Option<&mut usize>) -> c_int {
            let atomic = Atomic::new(Family::$family, datatype, op);
            status(atomic.map(|atomic| count.into_iter().for_each(|count| *count = atomic.most_elements)))
        }
        valid
    }};
}

/// `fi_query_atomic`.
pub extern "C" fn query(_: *mut fid, datatype: Datatype, op: Op, out: &mut fi_atomic_attr, flags: u64) -> c_int {
    let family = match flags {
        0 => Family::Write,
        FI_FETCH_ATOMIC => Family::Fetch,
        FI_COMPARE_ATOMIC => Family::Compare,
        _ => return -FI_EBADFLAGS,
    };
    status(Atomic::new(family, datatype, op).map(|atomic| (out.count, out.size) = (atomic.most_elements, atomic.size)))
}

calls! {
    OPERATIONS: fi_ops_atomic {
        writevalid: validity!(Write), readwritevalid: validity!(Fetch), compwritevalid: validity!(Compare)
    }
    write(fid: *mut fid, from: Start, n: usize, _: Desc, peer: u64, at: u64, _: u64, ty: Datatype, op: Op, c: Context) =
        start(Call::new(fid, peer, at, c), (ty, op), One(from, n), None, None);
    writev(
        fid: *mut fid, from: *const fi_ioc, _: Desc, n: usize, peer: u64, at: u64, _: u64, ty: Datatype, op: Op, c: Context
    ) = start(Call::new(fid, peer, at, c), (ty, op), List(from, n), None, None);
    writemsg(fid: *mut fid, m: &fi_msg_atomic, flags: u64) =
        start_message(fid, m, None, None, flags);
    inject(fid: *mut fid, from: Start, n: usize, peer: u64, at: u64, _: u64, ty: Datatype, op: Op) =
        start(Call::inject(fid, peer, at), (ty, op), One(from, n), None, None);

    readwrite(
        fid: *mut fid, from: Start, n: usize, _: Desc, into: Start, _: Desc,
        peer: u64, at: u64, _: u64, ty: Datatype, op: Op, c: Context
    ) = start(Call::new(fid, peer, at, c), (ty, op), One(from, n), Some(One(into, n)), None);
    readwritev(
        fid: *mut fid, from: *const fi_ioc, _: Desc, n: usize, into: *const fi_ioc, _: Desc, intos: usize,
        peer: u64, at: u64, _: u64, ty: Datatype, op: Op, c: Context
    ) = start(Call::new(fid, peer, at, c), (ty, op), List(from, n), Some(List(into, intos)), None);
    readwritemsg(fid: *mut fid, m: &fi_msg_atomic, into: *const fi_ioc, _: Desc, intos: usize, flags: u64) =
        start_message(fid, m, Some(List(into, intos)), None, flags);

    compwrite(
        fid: *mut fid, from: Start, n: usize, _: Desc, with: Start, _: Desc, into: Start, _: Desc,
        peer: u64, at: u64, _: u64, ty: Datatype, op: Op, c: Context
    ) = start(Call::new(fid, peer, at, c), (ty, op), One(from, n), Some(One(into, n)), Some(One(with, n)));
    compwritev(
        fid: *mut fid, from: *const fi_ioc, _: Desc, n: usize, with: *const fi_ioc, _: Desc, withs: usize,
        into: *const fi_ioc, _: Desc, intos: usize, peer: u64, at: u64, _: u64, ty: Datatype, op: Op, c: Context
    ) = start(Call::new(fid, peer, at, c), (ty, op), List(from, n), Some(List(into, intos)), Some(List(with, withs)));
    compwritemsg(
        fid: *mut fid, m: &fi_msg_atomic, with: *const fi_ioc, _: Desc, withs: usize,
        into: *const fi_ioc, _: Desc, intos: usize, flags: u64
    ) = start_message(fid, m, Some(List(into, intos)), Some(List(with, withs)), flags);
}
