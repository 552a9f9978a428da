//! Memory registration. Peers name memory by its address and need no key, so a region is only a receipt.

use super::{DomainObject, Object, closable};
use crate::abi::*;
use std::ffi::{c_int, c_void};
use std::ptr;

type RegionObject = Object<fid_mr, ()>;

static BASE: fi_ops = fi_ops { bind, control, ..closable(close) };

/// A domain's operations on regions.
pub static OPERATIONS: fi_ops_mr = fi_ops_mr { size: size_of::<fi_ops_mr>(), reg: register, regv: register, regattr };

/// `fi_mr_reg` and `fi_mr_regv`, which differ only in how they describe the memory.
unsafe extern "C" fn register(
    domain: *mut fid,
    _memory: Start,
    _length: usize,
    _access: u64,
    _offset: u64,
    key: u64,
    flags: u64,
    out: *mut *mut fid_mr,
    context: Context,
) -> c_int {
    if flags != 0 {
        return -FI_EBADFLAGS;
    }
    let head = fid_mr { fid: fid { fclass: FI_CLASS_MR, context, ops: &BASE }, mem_desc: ptr::null_mut(), key };
    // SAFETY: the module's contract.
    unsafe { Object { head, domain: DomainObject::of(domain).domain.clone(), detail: () }.hand_over(out) }
}

unsafe extern "C" fn regattr(domain: *mut fid, wanted: *const fi_mr_attr, flags: u64, out: *mut *mut fid_mr) -> c_int {
    // SAFETY: the module's contract. Older applications give a shorter structure, but it has these fields.
    unsafe { register(domain, ptr::null_mut(), 0, 0, 0, (*wanted).requested_key, flags, out, (*wanted).context) }
}

unsafe extern "C" fn close(fid: *mut fid) -> c_int {
    // SAFETY: the module's contract.
    unsafe { RegionObject::close(fid, |_| Ok(())) }
}

/// Every endpoint has every region. A counter cannot be bound, since we do not offer `FI_RMA_EVENT`.
unsafe extern "C" fn bind(_: *mut fid, other: *mut fid, _: u64) -> c_int {
    // SAFETY: the module's contract.
    if unsafe { (*other).fclass } == FI_CLASS_EP { 0 } else { -libc::ENOSYS }
}

extern "C" fn control(_: *mut fid, command: c_int, _: *mut c_void) -> c_int {
    if command == FI_ENABLE { 0 } else { -libc::ENOSYS }
}
