//! Address vectors.

use super::{DomainObject, Object, closable, copy_out, copy_text, status, unsupported};
use crate::abi::*;
use crate::domain::Vector;
use crate::protocol::Address;
use crate::transport::Network;
use std::ffi::{c_char, c_int};
use zerocopy::IntoBytes;

/// A `fid_av` of ours.
pub type VectorObject = Object<fid_av>;

static BASE: fi_ops = closable(close);
static OPERATIONS: fi_ops_av = fi_ops_av {
    size: size_of::<fi_ops_av>(),
    insert,
    insertsvc: unsupported,
    insertsym: unsupported,
    remove,
    lookup,
    straddr,
    av_set: unsupported,
};

/// `fi_av_open`.
pub unsafe extern "C" fn open(
    domain: *mut fid,
    wanted: *mut fi_av_attr,
    out: *mut *mut fid_av,
    context: Context,
) -> c_int {
    // SAFETY: the module's contract.
    let (domain, wanted) = unsafe { (DomainObject::of(domain).domain.clone(), &mut *wanted) };
    // One with a name would be shared between processes.
    if !wanted.name.is_null() || wanted.flags & !FI_SYMMETRIC != 0 {
        return -libc::ENOSYS;
    }
    if wanted.r#type == FI_AV_UNSPEC {
        wanted.r#type = FI_AV_TABLE;
    }
    let vector = if wanted.r#type == FI_AV_MAP { Vector::Map } else { Vector::Table(Vec::new()) };
    let head = fid_av { fid: fid { fclass: FI_CLASS_AV, context, ops: &BASE }, ops: &OPERATIONS };
    // SAFETY: the module's contract.
    unsafe { Object { head, detail: domain.with(|state| state.vectors.insert(vector)), domain }.hand_over(out) }
}

unsafe extern "C" fn close(fid: *mut fid) -> c_int {
    let release = |vector: &VectorObject| {
        vector.domain.with(|state| {
            if state.endpoints.iter().any(|(_, endpoint)| endpoint.vector == Some(vector.detail)) {
                return Err(libc::EBUSY);
            }
            state.vectors.remove(vector.detail);
            Ok(())
        })
    };
    // SAFETY: the module's contract.
    unsafe { VectorObject::close(fid, release) }
}

unsafe fn with<T>(fid: *mut fid, operation: impl FnOnce(&mut Vector) -> T) -> T {
    // SAFETY: the module's contract.
    let vector = unsafe { VectorObject::of(fid) };
    vector.domain.with(|state| operation(&mut state.vectors[vector.detail]))
}

/// Returns how many of the names were addresses.
unsafe extern "C" fn insert(
    fid: *mut fid,
    names: *const u64,
    count: usize,
    out: *mut u64,
    flags: u64,
    _: Context,
) -> c_int {
    if flags & !FI_MORE != 0 {
        return -FI_EBADFLAGS;
    }
    let mut inserted = 0;
    for index in 0..count {
        // SAFETY: the module's contract.
        unsafe {
            let address =
                Some(Address(names.add(index).read_unaligned())).filter(|&address| Network::could_have(address));
            let number = with(fid, |vector| vector.insert(address));
            inserted += c_int::from(number.is_some());
            if !out.is_null() {
                out.add(index).write(number.unwrap_or(FI_ADDR_NOTAVAIL));
            }
        }
    }
    inserted
}

unsafe extern "C" fn remove(fid: *mut fid, numbers: *const u64, count: usize, _: u64) -> c_int {
    // SAFETY: the module's contract.
    unsafe { with(fid, |vector| (0..count).for_each(|index| vector.remove(numbers.add(index).read()))) };
    0
}

unsafe extern "C" fn lookup(fid: *mut fid, number: u64, out: *mut u8, room: &mut usize) -> c_int {
    // SAFETY: the module's contract.
    let address = unsafe { with(fid, |vector| vector.resolve(number)) };
    // SAFETY: the module's contract. Unlike `fi_getname`, this call truncates without an error.
    status(address.ok_or(libc::EINVAL).map(|address| _ = unsafe { copy_out(address.as_bytes(), out, room) }))
}

unsafe extern "C" fn straddr(_: *mut fid, name: *const u64, out: *mut c_char, room: &mut usize) -> *const c_char {
    // SAFETY: the module's contract.
    unsafe {
        let address = Address(name.read_unaligned());
        let text = format!("catamount://{}:{}", address.rank(), address.endpoint());
        copy_text(text.as_bytes(), out, std::mem::replace(room, text.len() + 1));
    }
    out
}
