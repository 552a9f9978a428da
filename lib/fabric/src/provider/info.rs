//! `fi_getinfo`: what we offer, if it is what the application wants.

use super::NAME;
use super::transfer::{MAX_INJECTED, MAX_SEND_PARTS, RECEIVE_DEFAULTS, SEND_DEFAULTS};
use crate::abi::*;
use crate::transport::MAX_ENDPOINTS;
use std::ffi::{CStr, c_char, c_int};
use std::ptr;

const DOMAIN_NAME: &CStr = c"portals";
/// The capabilities that are about messages.
pub const MESSAGES: u64 = FI_MSG | FI_TAGGED;
/// Those that are about other processes' memory.
pub const ACCESSES: u64 = FI_RMA | FI_ATOMIC;
const MESSAGE_DIRECTIONS: u64 = FI_SEND | FI_RECV;
const ACCESS_DIRECTIONS: u64 = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
const REACH: u64 = FI_LOCAL_COMM | FI_REMOTE_COMM;
const SENDING_ONLY: u64 = FI_SEND | FI_READ | FI_WRITE;
const RECEIVING_ONLY: u64 = FI_RECV | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE;
const CAPABILITIES: u64 = MESSAGES | ACCESSES | REACH | SENDING_ONLY | RECEIVING_ONLY | FI_REMOTE_CQ_DATA;

/// Portals keeps accesses in order. A message may go another way, so it keeps no order with them.
const ACCESS_ORDERS: u64 = (FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW)
    | (FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW)
    | (FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW);

/// Only memory limits queues and the number of objects, but applications want a figure.
const PLENTY: usize = 1 << 16;

/// Every bit of a tag is a field of its own.
const ANY_TAG_FORMAT: u64 = 0xaaaa_aaaa_aaaa_aaaa;

/// The hints. What the application leaves out is zero, which means anything.
struct Wishes<'a> {
    info: &'a fi_info,
    tx: &'a fi_tx_attr,
    rx: &'a fi_rx_attr,
    endpoint: &'a fi_ep_attr,
    domain: &'a fi_domain_attr,
    fabric: &'a fi_fabric_attr,
    /// Whether there were hints at all.
    given: bool,
}

/// Longer than any of the structures in any version of libfabric, which reads and copies its own idea of them.
const ROOM: usize = 512;

/// `*given`, or zeros if that is null.
unsafe fn or_zeros<'a, T>(given: *const T) -> &'a T {
    static ZEROS: [u64; ROOM / 8] = [0; ROOM / 8];
    // SAFETY: the module's contract; and the structures hold only numbers and raw pointers.
    unsafe { given.as_ref().unwrap_or(&*ZEROS.as_ptr().cast()) }
}

/// Zeros that libfabric can `free`.
fn allocate<'a, T>() -> &'a mut T {
    // SAFETY: as for `or_zeros`.
    let memory = unsafe { libc::calloc(1, ROOM).cast::<T>().as_mut() };
    memory.unwrap_or_else(|| std::alloc::handle_alloc_error(std::alloc::Layout::new::<T>()))
}

fn duplicate(name: &CStr) -> *mut c_char {
    // SAFETY: it is a string.
    unsafe { libc::strdup(name.as_ptr()) }
}

/// `fi_getinfo`. Our addresses have no host or service name, so asking for one finds nothing.
pub unsafe extern "C" fn get(
    _version: u32,
    node: *const c_char,
    service: *const c_char,
    _flags: u64,
    hints: Option<&fi_info>,
    out: *mut *mut fi_info,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        let info = or_zeros(hints.map_or(ptr::null(), ptr::from_ref));
        let (tx, rx, endpoint) = (or_zeros(info.tx_attr), or_zeros(info.rx_attr), or_zeros(info.ep_attr));
        let (domain, fabric) = (or_zeros(info.domain_attr), or_zeros(info.fabric_attr));
        let wishes = Wishes { info, tx, rx, endpoint, domain, fabric, given: hints.is_some() };
        let allows = |wanted: *mut c_char, ours| wanted.is_null() || CStr::from_ptr(wanted) == ours;
        let named_us = allows(wishes.fabric.name, NAME) && allows(wishes.domain.name, DOMAIN_NAME);
        if !(node.is_null() && service.is_null() && named_us && wishes.can_be_met()) {
            return -libc::ENODATA;
        }
        out.write(wishes.answer());
    }
    0
}

impl Wishes<'_> {
    fn can_be_met(&self) -> bool {
        let Self { info, tx, rx, endpoint, domain, .. } = self;
        (info.caps | tx.caps | rx.caps | domain.caps) & !CAPABILITIES == 0
            && (info.caps & ACCESSES == 0 || self.allows_accesses())
            && info.addr_format == 0
            // Offering another type would make libfabric stack its own providers on ours.
            && matches!(endpoint.r#type, FI_EP_UNSPEC | FI_EP_RDM)
            && endpoint.tx_ctx_cnt.max(endpoint.rx_ctx_cnt) <= 1
            && endpoint.auth_key_size == 0
            && tx.op_flags & !SEND_DEFAULTS == 0
            && rx.op_flags & !RECEIVE_DEFAULTS == 0
            && tx.comp_order | rx.comp_order == 0
            && tx.inject_size <= MAX_INJECTED
            && tx.iov_limit <= MAX_SEND_PARTS
            && tx.rma_iov_limit <= 1
            && rx.iov_limit <= 1
            && domain.data_progress != FI_PROGRESS_AUTO
            && domain.cq_data_size <= size_of::<u64>()
    }

    /// Whether the application can name memory by its address, and do without orders that accesses lack.
    fn allows_accesses(&self) -> bool {
        (!self.given || self.domain.mr_mode == FI_MR_BASIC || self.domain.mr_mode & FI_MR_VIRT_ADDR != 0)
            && (self.tx.msg_order | self.rx.msg_order) & !(ACCESS_ORDERS | FI_ORDER_SAS) == 0
    }

    fn capabilities(&self) -> u64 {
        let mut caps = match self.info.caps {
            0 if self.allows_accesses() => MESSAGES | FI_DIRECTED_RECV | FI_MULTI_RECV | ACCESSES,
            0 => MESSAGES | FI_DIRECTED_RECV | FI_MULTI_RECV,
            wanted if wanted & (MESSAGES | ACCESSES) == 0 => wanted | MESSAGES,
            wanted => wanted,
        };
        for (kinds, directions) in [(MESSAGES, MESSAGE_DIRECTIONS), (ACCESSES, ACCESS_DIRECTIONS)] {
            if caps & kinds != 0 && caps & directions == 0 {
                caps |= directions;
            }
        }
        caps | REACH
    }

    fn answer(&self) -> *mut fi_info {
        let caps = self.capabilities();
        let accesses = caps & ACCESSES != 0;
        // Orders about operations that the endpoint lacks hold too.
        let order = self.tx.msg_order | self.rx.msg_order | FI_ORDER_SAS | if accesses { ACCESS_ORDERS } else { 0 };

        let tx = allocate::<fi_tx_attr>();
        (tx.caps, tx.op_flags, tx.msg_order) = (caps & !RECEIVING_ONLY, self.tx.op_flags, order);
        (tx.inject_size, tx.size, tx.iov_limit) = (MAX_INJECTED, PLENTY.max(self.tx.size), MAX_SEND_PARTS);
        tx.rma_iov_limit = accesses.into();

        let rx = allocate::<fi_rx_attr>();
        (rx.caps, rx.op_flags, rx.msg_order) = (caps & !SENDING_ONLY, self.rx.op_flags, order);
        (rx.size, rx.iov_limit) = (PLENTY.max(self.rx.size), 1);

        let endpoint = allocate::<fi_ep_attr>();
        (endpoint.r#type, endpoint.max_msg_size) = (FI_EP_RDM, isize::MAX as usize);
        (endpoint.mem_tag_format, endpoint.tx_ctx_cnt, endpoint.rx_ctx_cnt) = (ANY_TAG_FORMAT, 1, 1);

        let domain = allocate::<fi_domain_attr>();
        domain.name = duplicate(DOMAIN_NAME);
        domain.threading =
            if self.domain.threading == FI_THREAD_UNSPEC { FI_THREAD_SAFE } else { self.domain.threading };
        (domain.control_progress, domain.data_progress) = (FI_PROGRESS_AUTO, FI_PROGRESS_MANUAL);
        (domain.resource_mgmt, domain.av_type, domain.caps) = (FI_RM_ENABLED, self.domain.av_type, REACH);
        (domain.cq_data_size, domain.cq_cnt, domain.cntr_cnt) = (size_of::<u64>(), PLENTY, PLENTY);
        let endpoints = MAX_ENDPOINTS.into();
        (domain.ep_cnt, domain.tx_ctx_cnt, domain.rx_ctx_cnt) = (endpoints, endpoints, endpoints);
        (domain.max_ep_tx_ctx, domain.max_ep_rx_ctx) = (1, 1);

        if accesses {
            (endpoint.max_order_raw_size, endpoint.max_order_waw_size) = (endpoint.max_msg_size, endpoint.max_msg_size);
            endpoint.max_order_war_size = engine::limits::ORDERED_GET as usize;
            domain.mr_mode = if self.domain.mr_mode == FI_MR_BASIC { FI_MR_BASIC } else { FI_MR_VIRT_ADDR };
            (domain.mr_key_size, domain.mr_iov_limit, domain.mr_cnt) = (size_of::<u64>(), 1, PLENTY);
        }

        // libfabric fills in the provider's name and versions.
        let fabric = allocate::<fi_fabric_attr>();
        fabric.name = duplicate(NAME);

        let info = allocate::<fi_info>();
        (info.caps, info.tx_attr, info.rx_attr) = (caps, tx, rx);
        (info.ep_attr, info.domain_attr, info.fabric_attr) = (endpoint, domain, fabric);
        info
    }
}
