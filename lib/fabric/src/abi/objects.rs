//! Objects, and their tables of operations.

use super::attributes::*;
use super::one_sided::*;
use libc::iovec;
use std::ffi::{c_char, c_int, c_void};

/// An operation that we do not offer. In the C calling convention it can ignore whatever arguments it is given.
pub type Unsupported = extern "C" fn() -> isize;

/// An operation that makes an object of type `T` from attributes `A`.
pub type Open<A, T> = unsafe extern "C" fn(*mut fid, *mut A, *mut *mut T, Context) -> c_int;

/// A pointer that the application wants back, and that we never follow.
pub type Context = usize;

/// A memory descriptor. We need none.
pub type Desc = *mut c_void;

structures! {
    struct fi_provider {
        version: u32,
        fi_version: u32,
        context: [usize; 4],
        name: *const c_char,
        getinfo:
            unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, Option<&fi_info>, *mut *mut fi_info) -> c_int,
        fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, Context) -> c_int,
        cleanup: extern "C" fn(),
    }
    struct fid {
        fclass: usize,
        context: Context,
        ops: &'static fi_ops,
    }
    struct fi_ops {
        size: usize,
        close: unsafe extern "C" fn(*mut fid) -> c_int,
        bind: unsafe extern "C" fn(*mut fid, *mut fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut fid, c_int, *mut c_void) -> c_int,
        ops_open: Unsupported,
        tostr: Option<Unsupported>,
        ops_set: Unsupported,
    }

    struct fid_fabric {
        fid: fid,
        ops: &'static fi_ops_fabric,
        api_version: u32,
    }
    struct fi_ops_fabric {
        size: usize,
        domain: Open<fi_info, fid_domain>,
        passive_ep: Unsupported,
        eq_open: Unsupported,
        wait_open: Unsupported,
        trywait: Unsupported,
        domain2: Unsupported,
    }

    struct fid_domain {
        fid: fid,
        ops: &'static fi_ops_domain,
        mr: &'static fi_ops_mr,
    }
    struct fi_ops_domain {
        size: usize,
        av_open: Open<fi_av_attr, fid_av>,
        cq_open: Open<fi_cq_attr, fid_cq>,
        endpoint: Open<fi_info, fid_ep>,
        scalable_ep: Unsupported,
        cntr_open: Open<fi_cntr_attr, fid_cntr>,
        poll_open: Unsupported,
        stx_ctx: Unsupported,
        srx_ctx: Unsupported,
        query_atomic: extern "C" fn(*mut fid, Datatype, Op, &mut fi_atomic_attr, u64) -> c_int,
        query_collective: Unsupported,
        endpoint2: Unsupported,
    }

    struct fid_av {
        fid: fid,
        ops: &'static fi_ops_av,
    }
    struct fi_ops_av {
        size: usize,
        insert: unsafe extern "C" fn(*mut fid, *const u64, usize, *mut u64, u64, Context) -> c_int,
        insertsvc: Unsupported,
        insertsym: Unsupported,
        remove: unsafe extern "C" fn(*mut fid, *const u64, usize, u64) -> c_int,
        lookup: unsafe extern "C" fn(*mut fid, u64, *mut u8, &mut usize) -> c_int,
        straddr: unsafe extern "C" fn(*mut fid, *const u64, *mut c_char, &mut usize) -> *const c_char,
        av_set: Unsupported,
    }

    struct fid_cq {
        fid: fid,
        ops: &'static fi_ops_cq,
    }
    struct fi_ops_cq {
        size: usize,
        read: unsafe extern "C" fn(*mut fid, *mut u64, usize) -> isize,
        readfrom: unsafe extern "C" fn(*mut fid, *mut u64, usize, *mut u64) -> isize,
        readerr: unsafe extern "C" fn(*mut fid, *mut fi_cq_err_entry, u64) -> isize,
        sread: Unsupported,
        sreadfrom: Unsupported,
        signal: Unsupported,
        strerror: unsafe extern "C" fn(*mut fid, c_int, *const c_void, *mut c_char, usize) -> *const c_char,
    }

    struct fid_cntr {
        fid: fid,
        ops: &'static fi_ops_cntr,
    }
    struct fi_ops_cntr {
        size: usize,
        read: unsafe extern "C" fn(*mut fid) -> u64,
        readerr: unsafe extern "C" fn(*mut fid) -> u64,
        add: unsafe extern "C" fn(*mut fid, u64) -> c_int,
        set: unsafe extern "C" fn(*mut fid, u64) -> c_int,
        wait: unsafe extern "C" fn(*mut fid, u64, c_int) -> c_int,
        adderr: unsafe extern "C" fn(*mut fid, u64) -> c_int,
        seterr: unsafe extern "C" fn(*mut fid, u64) -> c_int,
    }

    struct fid_ep {
        fid: fid,
        ops: &'static fi_ops_ep,
        cm: &'static fi_ops_cm,
        msg: &'static fi_ops_msg,
        rma: &'static fi_ops_rma,
        tagged: &'static fi_ops_tagged,
        atomic: &'static fi_ops_atomic,
        collective: &'static UnsupportedTable,
    }
    struct fi_ops_ep {
        size: usize,
        cancel: unsafe extern "C" fn(*mut fid, Context) -> isize,
        getopt: unsafe extern "C" fn(*mut fid, c_int, c_int, *mut u8, &mut usize) -> c_int,
        setopt: unsafe extern "C" fn(*mut fid, c_int, c_int, *const usize, usize) -> c_int,
        tx_ctx: Unsupported,
        rx_ctx: Unsupported,
        rx_size_left: Unsupported,
        tx_size_left: Unsupported,
    }
    struct fi_ops_cm {
        size: usize,
        setname: Unsupported,
        getname: unsafe extern "C" fn(*mut fid, *mut u8, &mut usize) -> c_int,
        getpeer: Unsupported,
        connect: Unsupported,
        listen: Unsupported,
        accept: Unsupported,
        reject: Unsupported,
        shutdown: Unsupported,
        join: Unsupported,
    }
    struct fi_ops_msg {
        size: usize,
        recv: unsafe extern "C" fn(*mut fid, *mut c_void, usize, Desc, u64, Context) -> isize,
        recvv: unsafe extern "C" fn(*mut fid, *const iovec, Desc, usize, u64, Context) -> isize,
        recvmsg: unsafe extern "C" fn(*mut fid, &fi_msg, u64) -> isize,
        send: unsafe extern "C" fn(*mut fid, *mut c_void, usize, Desc, u64, Context) -> isize,
        sendv: unsafe extern "C" fn(*mut fid, *const iovec, Desc, usize, u64, Context) -> isize,
        sendmsg: unsafe extern "C" fn(*mut fid, &fi_msg, u64) -> isize,
        inject: unsafe extern "C" fn(*mut fid, *mut c_void, usize, u64) -> isize,
        senddata: unsafe extern "C" fn(*mut fid, *mut c_void, usize, Desc, u64, u64, Context) -> isize,
        injectdata: unsafe extern "C" fn(*mut fid, *mut c_void, usize, u64, u64) -> isize,
    }
    struct fi_ops_tagged {
        size: usize,
        recv: unsafe extern "C" fn(*mut fid, *mut c_void, usize, Desc, u64, u64, u64, Context) -> isize,
        recvv: unsafe extern "C" fn(*mut fid, *const iovec, Desc, usize, u64, u64, u64, Context) -> isize,
        recvmsg: unsafe extern "C" fn(*mut fid, &fi_msg_tagged, u64) -> isize,
        send: unsafe extern "C" fn(*mut fid, *mut c_void, usize, Desc, u64, u64, Context) -> isize,
        sendv: unsafe extern "C" fn(*mut fid, *const iovec, Desc, usize, u64, u64, Context) -> isize,
        sendmsg: unsafe extern "C" fn(*mut fid, &fi_msg_tagged, u64) -> isize,
        inject: unsafe extern "C" fn(*mut fid, *mut c_void, usize, u64, u64) -> isize,
        senddata: unsafe extern "C" fn(*mut fid, *mut c_void, usize, Desc, u64, u64, u64, Context) -> isize,
        injectdata: unsafe extern "C" fn(*mut fid, *mut c_void, usize, u64, u64, u64) -> isize,
    }
}

/// Stands for a table of which we offer nothing. No version of it is longer.
#[repr(C)]
pub struct UnsupportedTable {
    pub size: usize,
    pub operations: [Unsupported; 15],
}
