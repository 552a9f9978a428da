//! Endpoints: opening, binding, options and closing.

use super::counter::CounterObject;
use super::info::{ACCESSES, MESSAGES};
use super::queue::QueueObject;
use super::vector::VectorObject;
use super::{DomainObject, Errno, Object, UNSUPPORTED, atomic, closable, copy_out, rma, status, transfer, unsupported};
use crate::abi::*;
use crate::domain::{Domain, Endpoint, Side};
use crate::protocol;
use crate::transport::Network;
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use zerocopy::IntoBytes;

/// Until the application sets `FI_OPT_MIN_MULTI_RECV`.
const MINIMUM_MULTI_RECEIVE: usize = 64;

/// A `fid_ep` of ours.
pub type EndpointObject = Object<fid_ep>;

static BASE: fi_ops = fi_ops { bind, control, ..closable(close) };
static OPERATIONS: fi_ops_ep = fi_ops_ep {
    size: size_of::<fi_ops_ep>(),
    cancel,
    getopt,
    setopt,
    tx_ctx: unsupported,
    rx_ctx: unsupported,
    rx_size_left: unsupported,
    tx_size_left: unsupported,
};
static CONNECTIONS: fi_ops_cm = fi_ops_cm {
    size: size_of::<fi_ops_cm>(),
    setname: unsupported,
    getname,
    getpeer: unsupported,
    connect: unsupported,
    listen: unsupported,
    accept: unsupported,
    reject: unsupported,
    shutdown: unsupported,
    join: unsupported,
};

/// `fi_endpoint`. It accepts packets from now on, and keeps them until there are receives.
pub unsafe extern "C" fn open(domain: *mut fid, info: *mut fi_info, out: *mut *mut fid_ep, context: Context) -> c_int {
    // SAFETY: the module's contract.
    let (domain, caps, tx, rx) = unsafe {
        (DomainObject::of(domain).domain.clone(), (*info).caps, (*info).tx_attr.as_ref(), (*info).rx_attr.as_ref())
    };
    let opened = Network::open(caps & MESSAGES != 0 || caps & ACCESSES == 0)
        .and_then(|network| Ok(((caps & ACCESSES != 0).then(|| network.open_remote()).transpose()?, network)));
    let (remote, network) = match opened {
        Ok(opened) => opened,
        Err(error) => {
            crate::complain(format_args!("cannot open an endpoint: {error}"));
            return -libc::ENODEV;
        }
    };
    let endpoint = Endpoint {
        address: network.address(),
        core: protocol::Endpoint::new(network.address(), network),
        remote,
        sending: Side { default_flags: tx.map_or(0, |tx| tx.op_flags), ..Side::default() },
        receiving: Side { default_flags: rx.map_or(0, |rx| rx.op_flags), ..Side::default() },
        read_counter: None,
        write_counter: None,
        vector: None,
        directed: caps & FI_DIRECTED_RECV != 0,
        minimum_multi_receive: MINIMUM_MULTI_RECEIVE,
    };
    let head = fid_ep {
        fid: fid { fclass: FI_CLASS_EP, context, ops: &BASE },
        ops: &OPERATIONS,
        cm: &CONNECTIONS,
        msg: &transfer::UNTAGGED,
        rma: &rma::OPERATIONS,
        tagged: &transfer::TAGGED,
        atomic: &atomic::OPERATIONS,
        collective: &UNSUPPORTED,
    };
    // SAFETY: the module's contract.
    unsafe { Object { head, detail: domain.with(|state| state.endpoints.insert(endpoint)), domain }.hand_over(out) }
}

unsafe extern "C" fn close(fid: *mut fid) -> c_int {
    let release = |endpoint: &EndpointObject| {
        endpoint.domain.close_endpoint(endpoint.detail);
        Ok(())
    };
    // SAFETY: the module's contract.
    unsafe { EndpointObject::close(fid, release) }
}

unsafe fn with<T>(fid: *mut fid, operation: impl FnOnce(&mut Endpoint) -> T) -> T {
    // SAFETY: the module's contract.
    let endpoint = unsafe { EndpointObject::of(fid) };
    endpoint.domain.with(|state| operation(&mut state.endpoints[endpoint.detail]))
}

/// The domain and index of an object that an endpoint can be bound to.
unsafe fn identify<'a>(other: *mut fid) -> Option<(&'a Arc<Domain>, usize)> {
    // SAFETY: the module's contract, and the class says what the object is.
    unsafe {
        match (*other).fclass {
            FI_CLASS_AV => Some(VectorObject::of(other)).map(|vector| (&vector.domain, vector.detail)),
            FI_CLASS_CQ => Some(QueueObject::of(other)).map(|queue| (&queue.domain, queue.detail.index)),
            FI_CLASS_CNTR => Some(CounterObject::of(other)).map(|counter| (&counter.domain, counter.detail)),
            _ => None,
        }
    }
}

unsafe extern "C" fn bind(fid: *mut fid, other: *mut fid, flags: u64) -> c_int {
    // SAFETY: the module's contract.
    let (ours, class, identity) = unsafe { (&EndpointObject::of(fid).domain, (*other).fclass, identify(other)) };
    let Some((_, index)) = identity.filter(|(domain, _)| Arc::ptr_eq(domain, ours)) else { return -libc::EINVAL };
    let attach = |endpoint: &mut Endpoint| {
        if class == FI_CLASS_AV {
            endpoint.vector = Some(index);
        }
        for (direction, counter) in [(FI_READ, &mut endpoint.read_counter), (FI_WRITE, &mut endpoint.write_counter)] {
            if class == FI_CLASS_CNTR && flags & direction != 0 {
                *counter = Some(index);
            }
        }
        for (direction, side) in [(FI_SEND, &mut endpoint.sending), (FI_RECV, &mut endpoint.receiving)] {
            match class {
                _ if flags & direction == 0 => {}
                FI_CLASS_CQ => (side.queue, side.selective) = (Some(index), flags & FI_SELECTIVE_COMPLETION != 0),
                FI_CLASS_CNTR => side.counter = Some(index),
                _ => {}
            }
        }
    };
    // SAFETY: the module's contract.
    unsafe { with(fid, attach) };
    0
}

unsafe extern "C" fn control(fid: *mut fid, command: c_int, _: *mut c_void) -> c_int {
    match command {
        // SAFETY: the module's contract.
        FI_ENABLE => status(unsafe { with(fid, |endpoint| endpoint.vector.map(drop).ok_or(FI_ENOAV)) }),
        _ => -libc::ENOSYS,
    }
}

/// Sends cannot be cancelled. They complete as usual.
unsafe extern "C" fn cancel(fid: *mut fid, context: Context) -> isize {
    // SAFETY: the module's contract.
    unsafe { with(fid, |endpoint| endpoint.core.cancel(context)) };
    0
}

fn only_option(level: c_int, name: c_int) -> Result<(), Errno> {
    if (level, name) == (FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV) { Ok(()) } else { Err(libc::ENOPROTOOPT) }
}

unsafe extern "C" fn getopt(fid: *mut fid, level: c_int, name: c_int, out: *mut u8, room: &mut usize) -> c_int {
    // SAFETY: the module's contract.
    let get = |()| unsafe { copy_out(with(fid, |endpoint| endpoint.minimum_multi_receive).as_bytes(), out, room) };
    status(only_option(level, name).and_then(get))
}

unsafe extern "C" fn setopt(fid: *mut fid, level: c_int, name: c_int, value: *const usize, length: usize) -> c_int {
    status(only_option(level, name).and_then(|()| {
        if length != size_of::<usize>() {
            return Err(libc::EINVAL);
        }
        // SAFETY: the module's contract.
        unsafe { with(fid, |endpoint| endpoint.minimum_multi_receive = value.read_unaligned()) };
        Ok(())
    }))
}

unsafe extern "C" fn getname(fid: *mut fid, out: *mut u8, room: &mut usize) -> c_int {
    // SAFETY: the module's contract.
    status(unsafe { copy_out(with(fid, |endpoint| endpoint.address).as_bytes(), out, room) })
}
