//! Registered memory, RMA and atomics.

use super::objects::{Context, Desc, Unsupported, fid};
use libc::iovec;
use std::ffi::{c_int, c_void};

/// A `fi_datatype`.
pub type Datatype = c_int;

/// A `fi_op`.
pub type Op = c_int;

/// Where a buffer starts.
pub type Start = *mut c_void;

type Ep = *mut fid;

/// A list of buffers, whose lengths count elements.
type Elements = *const fi_ioc;

type Validity = unsafe extern "C" fn(Ep, Datatype, Op, Option<&mut usize>) -> c_int;

structures! {
    struct fid_mr {
        fid: fid,
        mem_desc: Desc,
        key: u64,
    }
    struct fi_mr_attr {
        mr_iov: *const iovec,
        iov_count: usize,
        access: u64,
        offset: u64,
        requested_key: u64,
        context: Context,
        auth_key_size: usize,
        auth_key: *mut u8,
        iface: c_int,
        device: u64,
    }
    struct fi_ops_mr {
        size: usize,
        reg: unsafe extern "C" fn(*mut fid, Start, usize, u64, u64, u64, u64, *mut *mut fid_mr, Context) -> c_int,
        regv: unsafe extern "C" fn(*mut fid, Start, usize, u64, u64, u64, u64, *mut *mut fid_mr, Context) -> c_int,
        regattr: unsafe extern "C" fn(*mut fid, *const fi_mr_attr, u64, *mut *mut fid_mr) -> c_int,
    }

    struct fi_rma_iov {
        addr: u64,
        len: usize,
        key: u64,
    }
    struct fi_msg_rma {
        msg_iov: *const iovec,
        desc: Desc,
        iov_count: usize,
        addr: u64,
        rma_iov: *const fi_rma_iov,
        rma_iov_count: usize,
        context: Context,
        data: u64,
    }
    struct fi_ops_rma {
        size: usize,
        read: unsafe extern "C" fn(Ep, Start, usize, Desc, u64, u64, u64, Context) -> isize,
        readv: unsafe extern "C" fn(Ep, *const iovec, Desc, usize, u64, u64, u64, Context) -> isize,
        readmsg: unsafe extern "C" fn(Ep, &fi_msg_rma, u64) -> isize,
        write: unsafe extern "C" fn(Ep, Start, usize, Desc, u64, u64, u64, Context) -> isize,
        writev: unsafe extern "C" fn(Ep, *const iovec, Desc, usize, u64, u64, u64, Context) -> isize,
        writemsg: unsafe extern "C" fn(Ep, &fi_msg_rma, u64) -> isize,
        inject: unsafe extern "C" fn(Ep, Start, usize, u64, u64, u64) -> isize,
        writedata: Unsupported,
        injectdata: Unsupported,
    }

    struct fi_ioc {
        addr: Start,
        count: usize,
    }
    struct fi_rma_ioc {
        addr: u64,
        count: usize,
        key: u64,
    }
    struct fi_atomic_attr {
        count: usize,
        size: usize,
    }
    struct fi_msg_atomic {
        msg_iov: Elements,
        desc: Desc,
        iov_count: usize,
        addr: u64,
        rma_iov: *const fi_rma_ioc,
        rma_iov_count: usize,
        datatype: Datatype,
        op: Op,
        context: Context,
        data: u64,
    }
    struct fi_ops_atomic {
        size: usize,
        write: unsafe extern "C" fn(Ep, Start, usize, Desc, u64, u64, u64, Datatype, Op, Context) -> isize,
        writev: unsafe extern "C" fn(Ep, Elements, Desc, usize, u64, u64, u64, Datatype, Op, Context) -> isize,
        writemsg: unsafe extern "C" fn(Ep, &fi_msg_atomic, u64) -> isize,
        inject: unsafe extern "C" fn(Ep, Start, usize, u64, u64, u64, Datatype, Op) -> isize,
        readwrite:
            unsafe extern "C" fn(Ep, Start, usize, Desc, Start, Desc, u64, u64, u64, Datatype, Op, Context) -> isize,
        readwritev: unsafe extern "C" fn(
            Ep, Elements, Desc, usize, Elements, Desc, usize, u64, u64, u64, Datatype, Op, Context,
        ) -> isize,
        readwritemsg: unsafe extern "C" fn(Ep, &fi_msg_atomic, Elements, Desc, usize, u64) -> isize,
        compwrite: unsafe extern "C" fn(
            Ep, Start, usize, Desc, Start, Desc, Start, Desc, u64, u64, u64, Datatype, Op, Context,
        ) -> isize,
        compwritev: unsafe extern "C" fn(
            Ep, Elements, Desc, usize, Elements, Desc, usize, Elements, Desc, usize, u64, u64, u64, Datatype, Op, Context,
        ) -> isize,
        compwritemsg:
            unsafe extern "C" fn(Ep, &fi_msg_atomic, Elements, Desc, usize, Elements, Desc, usize, u64) -> isize,
        writevalid: Validity,
        readwritevalid: Validity,
        compwritevalid: Validity,
    }
}
