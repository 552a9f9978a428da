//! Constants. Those that the engine interprets take their values from it.

use crate::types::*;
use core::ffi::{c_int, c_uint};
use engine::{
    ANY, Ack, Datatype, DescriptorOptions, EntryOptions, Error, EventKind, Failure, List, Operator, PortalOptions,
};

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub const $name: $type = $value;)*

        /// The name and value of every constant, against which the C header is checked.
        pub const CONSTANTS: &[(&str, u64)] = &[$((stringify!($name), $name as u64)),*];
    };
}

constants! {
    PTL_OK: c_int = 0;
    PTL_ARG_INVALID: c_int = Error::Invalid as _;
    PTL_IN_USE: c_int = Error::InUse as _;
    PTL_NO_SPACE: c_int = Error::NoSpace as _;
    PTL_PID_IN_USE: c_int = Error::PidInUse as _;
    PTL_PT_FULL: c_int = Error::TableFull as _;
    PTL_PT_EQ_NEEDED: c_int = Error::QueueNeeded as _;
    PTL_PT_IN_USE: c_int = Error::PortalInUse as _;
    PTL_FAIL: c_int = 16;
    PTL_NO_INIT: c_int = 17;
    PTL_IGNORED: c_int = 18;
    PTL_EQ_EMPTY: c_int = 19;
    PTL_EQ_DROPPED: c_int = 20;
    PTL_LIST_TOO_LONG: c_int = 21;
    PTL_ABORTED: c_int = 22;
    PTL_CT_NONE_REACHED: c_int = 23;

    PTL_INVALID_HANDLE: ptl_handle_any_t = 0;
    PTL_EQ_NONE: ptl_handle_eq_t = u64::MAX;
    PTL_CT_NONE: ptl_handle_ct_t = u64::MAX - 1;
    PTL_IFACE_DEFAULT: ptl_interface_t = ANY;
    PTL_NID_ANY: ptl_nid_t = ANY;
    PTL_PID_ANY: ptl_pid_t = ANY;
    PTL_PID_MAX: ptl_pid_t = 255;
    PTL_RANK_ANY: ptl_rank_t = ANY;
    PTL_UID_ANY: ptl_uid_t = ANY;
    PTL_PT_ANY: ptl_pt_index_t = ANY;
    PTL_SIZE_MAX: ptl_size_t = u64::MAX;
    PTL_TIME_FOREVER: ptl_time_t = c_uint::MAX;

    PTL_NI_MATCHING: c_uint = 1;
    PTL_NI_NO_MATCHING: c_uint = 1 << 1;
    PTL_NI_LOGICAL: c_uint = 1 << 2;
    PTL_NI_PHYSICAL: c_uint = 1 << 3;

    PTL_TARGET_BIND_INACCESSIBLE: c_uint = 1;
    PTL_TOTAL_DATA_ORDERING: c_uint = 1 << 1;
    PTL_COHERENT_ATOMICS: c_uint = 1 << 2;

    PTL_SR_DROP_COUNT: ptl_sr_index_t = 0;
    PTL_SR_PERMISSION_VIOLATIONS: ptl_sr_index_t = 1;
    PTL_SR_OPERATION_VIOLATIONS: ptl_sr_index_t = 2;

    PTL_PT_ONLY_USE_ONCE: c_uint = PortalOptions::ONLY_USE_ONCE.bits();
    PTL_PT_ONLY_TRUNCATE: c_uint = PortalOptions::ONLY_TRUNCATE.bits();
    PTL_PT_FLOWCTRL: c_uint = PortalOptions::FLOW_CONTROL.bits();
    PTL_PT_ALLOC_DISABLED: c_uint = PortalOptions::DISABLED.bits();
    PTL_PT_MATCH_UNORDERED: c_uint = PortalOptions::UNORDERED.bits();

    PTL_MD_EVENT_SUCCESS_DISABLE: c_uint = DescriptorOptions::NO_SUCCESS_EVENT.bits();
    PTL_MD_EVENT_SEND_DISABLE: c_uint = DescriptorOptions::NO_SEND_EVENT.bits();
    PTL_MD_UNORDERED: c_uint = DescriptorOptions::UNORDERED.bits();
    PTL_MD_VOLATILE: c_uint = DescriptorOptions::VOLATILE.bits();
    PTL_MD_UNRELIABLE: c_uint = DescriptorOptions::UNRELIABLE.bits();
    PTL_MD_EVENT_CT_SEND: c_uint = DescriptorOptions::COUNT_SEND.bits();
    PTL_MD_EVENT_CT_REPLY: c_uint = DescriptorOptions::COUNT_REPLY.bits();
    PTL_MD_EVENT_CT_ACK: c_uint = DescriptorOptions::COUNT_ACK.bits();
    PTL_MD_EVENT_CT_BYTES: c_uint = DescriptorOptions::COUNT_BYTES.bits();
    PTL_IOVEC: c_uint = DescriptorOptions::VECTOR.bits();

    PTL_ME_OP_PUT: c_uint = EntryOptions::PUT.bits();
    PTL_ME_OP_GET: c_uint = EntryOptions::GET.bits();
    PTL_ME_USE_ONCE: c_uint = EntryOptions::USE_ONCE.bits();
    PTL_ME_UNEXPECTED_HDR_DISABLE: c_uint = EntryOptions::NO_UNEXPECTED_HEADER.bits();
    PTL_ME_IS_ACCESSIBLE: c_uint = EntryOptions::ACCESSIBLE.bits();
    PTL_ME_EVENT_LINK_DISABLE: c_uint = EntryOptions::NO_LINK_EVENT.bits();
    PTL_ME_EVENT_COMM_DISABLE: c_uint = EntryOptions::NO_COMM_EVENT.bits();
    PTL_ME_EVENT_FLOWCTRL_DISABLE: c_uint = EntryOptions::NO_FLOW_CONTROL_EVENT.bits();
    PTL_ME_EVENT_SUCCESS_DISABLE: c_uint = EntryOptions::NO_SUCCESS_EVENT.bits();
    PTL_ME_EVENT_OVER_DISABLE: c_uint = EntryOptions::NO_OVERFLOW_EVENT.bits();
    PTL_ME_EVENT_UNLINK_DISABLE: c_uint = EntryOptions::NO_UNLINK_EVENT.bits();
    PTL_ME_EVENT_CT_COMM: c_uint = EntryOptions::COUNT_COMM.bits();
    PTL_ME_EVENT_CT_OVERFLOW: c_uint = EntryOptions::COUNT_OVERFLOW.bits();
    PTL_ME_EVENT_CT_BYTES: c_uint = EntryOptions::COUNT_BYTES.bits();
    PTL_ME_MANAGE_LOCAL: c_uint = EntryOptions::MANAGE_LOCAL.bits();
    PTL_ME_NO_TRUNCATE: c_uint = EntryOptions::NO_TRUNCATE.bits();
    PTL_ME_MAY_ALIGN: c_uint = EntryOptions::MAY_ALIGN.bits();
    PTL_ME_LOCAL_INC_UH_RLENGTH: c_uint = EntryOptions::SKIP_UNEXPECTED.bits();

    PTL_LE_OP_PUT: c_uint = PTL_ME_OP_PUT;
    PTL_LE_OP_GET: c_uint = PTL_ME_OP_GET;
    PTL_LE_USE_ONCE: c_uint = PTL_ME_USE_ONCE;
    PTL_LE_UNEXPECTED_HDR_DISABLE: c_uint = PTL_ME_UNEXPECTED_HDR_DISABLE;
    PTL_LE_IS_ACCESSIBLE: c_uint = PTL_ME_IS_ACCESSIBLE;
    PTL_LE_EVENT_LINK_DISABLE: c_uint = PTL_ME_EVENT_LINK_DISABLE;
    PTL_LE_EVENT_COMM_DISABLE: c_uint = PTL_ME_EVENT_COMM_DISABLE;
    PTL_LE_EVENT_FLOWCTRL_DISABLE: c_uint = PTL_ME_EVENT_FLOWCTRL_DISABLE;
    PTL_LE_EVENT_SUCCESS_DISABLE: c_uint = PTL_ME_EVENT_SUCCESS_DISABLE;
    PTL_LE_EVENT_OVER_DISABLE: c_uint = PTL_ME_EVENT_OVER_DISABLE;
    PTL_LE_EVENT_UNLINK_DISABLE: c_uint = PTL_ME_EVENT_UNLINK_DISABLE;
    PTL_LE_EVENT_CT_COMM: c_uint = PTL_ME_EVENT_CT_COMM;
    PTL_LE_EVENT_CT_OVERFLOW: c_uint = PTL_ME_EVENT_CT_OVERFLOW;
    PTL_LE_EVENT_CT_BYTES: c_uint = PTL_ME_EVENT_CT_BYTES;

    PTL_PRIORITY_LIST: ptl_list_t = List::Priority as _;
    PTL_OVERFLOW_LIST: ptl_list_t = List::Overflow as _;

    PTL_SEARCH_ONLY: ptl_search_op_t = 0;
    PTL_SEARCH_DELETE: ptl_search_op_t = 1;

    PTL_NO_ACK_REQ: ptl_ack_req_t = Ack::None as _;
    PTL_ACK_REQ: ptl_ack_req_t = Ack::Full as _;
    PTL_CT_ACK_REQ: ptl_ack_req_t = Ack::Counted as _;
    PTL_OC_ACK_REQ: ptl_ack_req_t = Ack::Completed as _;

    PTL_MIN: ptl_op_t = Operator::Min as _;
    PTL_MAX: ptl_op_t = Operator::Max as _;
    PTL_SUM: ptl_op_t = Operator::Sum as _;
    PTL_DIFF: ptl_op_t = Operator::Difference as _;
    PTL_PROD: ptl_op_t = Operator::Product as _;
    PTL_LOR: ptl_op_t = Operator::LogicalOr as _;
    PTL_LAND: ptl_op_t = Operator::LogicalAnd as _;
    PTL_LXOR: ptl_op_t = Operator::LogicalXor as _;
    PTL_BOR: ptl_op_t = Operator::Or as _;
    PTL_BAND: ptl_op_t = Operator::And as _;
    PTL_BXOR: ptl_op_t = Operator::Xor as _;
    PTL_SWAP: ptl_op_t = Operator::Swap as _;
    PTL_CSWAP: ptl_op_t = Operator::SwapIfEqual as _;
    PTL_CSWAP_NE: ptl_op_t = Operator::SwapIfUnequal as _;
    PTL_CSWAP_LE: ptl_op_t = Operator::SwapIfAtMost as _;
    PTL_CSWAP_LT: ptl_op_t = Operator::SwapIfLess as _;
    PTL_CSWAP_GE: ptl_op_t = Operator::SwapIfAtLeast as _;
    PTL_CSWAP_GT: ptl_op_t = Operator::SwapIfGreater as _;
    PTL_MSWAP: ptl_op_t = Operator::MaskedSwap as _;

    PTL_INT8_T: ptl_datatype_t = Datatype::I8 as _;
    PTL_UINT8_T: ptl_datatype_t = Datatype::U8 as _;
    PTL_INT16_T: ptl_datatype_t = Datatype::I16 as _;
    PTL_UINT16_T: ptl_datatype_t = Datatype::U16 as _;
    PTL_INT32_T: ptl_datatype_t = Datatype::I32 as _;
    PTL_UINT32_T: ptl_datatype_t = Datatype::U32 as _;
    PTL_INT64_T: ptl_datatype_t = Datatype::I64 as _;
    PTL_UINT64_T: ptl_datatype_t = Datatype::U64 as _;
    PTL_FLOAT: ptl_datatype_t = Datatype::F32 as _;
    PTL_DOUBLE: ptl_datatype_t = Datatype::F64 as _;
    PTL_LONG_DOUBLE: ptl_datatype_t = Datatype::F80 as _;
    PTL_FLOAT_COMPLEX: ptl_datatype_t = Datatype::ComplexF32 as _;
    PTL_DOUBLE_COMPLEX: ptl_datatype_t = Datatype::ComplexF64 as _;
    PTL_LONG_DOUBLE_COMPLEX: ptl_datatype_t = Datatype::ComplexF80 as _;

    PTL_EVENT_GET: ptl_event_kind_t = EventKind::Get as _;
    PTL_EVENT_GET_OVERFLOW: ptl_event_kind_t = EventKind::GetOverflow as _;
    PTL_EVENT_PUT: ptl_event_kind_t = EventKind::Put as _;
    PTL_EVENT_PUT_OVERFLOW: ptl_event_kind_t = EventKind::PutOverflow as _;
    PTL_EVENT_ATOMIC: ptl_event_kind_t = EventKind::Atomic as _;
    PTL_EVENT_ATOMIC_OVERFLOW: ptl_event_kind_t = EventKind::AtomicOverflow as _;
    PTL_EVENT_FETCH_ATOMIC: ptl_event_kind_t = EventKind::Fetch as _;
    PTL_EVENT_FETCH_ATOMIC_OVERFLOW: ptl_event_kind_t = EventKind::FetchOverflow as _;
    PTL_EVENT_REPLY: ptl_event_kind_t = EventKind::Reply as _;
    PTL_EVENT_SEND: ptl_event_kind_t = EventKind::Send as _;
    PTL_EVENT_ACK: ptl_event_kind_t = EventKind::Ack as _;
    PTL_EVENT_PT_DISABLED: ptl_event_kind_t = EventKind::PortalDisabled as _;
    PTL_EVENT_LINK: ptl_event_kind_t = EventKind::Link as _;
    PTL_EVENT_AUTO_UNLINK: ptl_event_kind_t = EventKind::AutoUnlink as _;
    PTL_EVENT_AUTO_FREE: ptl_event_kind_t = EventKind::AutoFree as _;
    PTL_EVENT_SEARCH: ptl_event_kind_t = EventKind::Search as _;

    PTL_NI_OK: ptl_ni_fail_t = Failure::None as _;
    PTL_NI_UNDELIVERABLE: ptl_ni_fail_t = Failure::Undeliverable as _;
    PTL_NI_DROPPED: ptl_ni_fail_t = Failure::Dropped as _;
    PTL_NI_PT_DISABLED: ptl_ni_fail_t = Failure::PortalDisabled as _;
    PTL_NI_PERM_VIOLATION: ptl_ni_fail_t = Failure::Permission as _;
    PTL_NI_OP_VIOLATION: ptl_ni_fail_t = Failure::Operation as _;
    PTL_NI_NO_MATCH: ptl_ni_fail_t = Failure::NoMatch as _;
    PTL_NI_SEGV: ptl_ni_fail_t = Failure::Segv as _;
}
