//! Functions.

use crate::types::*;
use core::ffi::{c_int, c_uint, c_void};

unsafe extern "C" {
    pub fn PtlInit() -> c_int;
    pub fn PtlFini();
    pub fn PtlAbort();
    pub fn PtlHandleIsEqual(first: ptl_handle_any_t, second: ptl_handle_any_t) -> c_int;

    pub fn PtlNIInit(
        iface: ptl_interface_t,
        options: c_uint,
        pid: ptl_pid_t,
        desired: *const ptl_ni_limits_t,
        actual: *mut ptl_ni_limits_t,
        ni: *mut ptl_handle_ni_t,
    ) -> c_int;
    pub fn PtlNIFini(ni: ptl_handle_ni_t) -> c_int;
    pub fn PtlNIStatus(ni: ptl_handle_ni_t, register: ptl_sr_index_t, status: *mut ptl_sr_value_t) -> c_int;
    pub fn PtlNIHandle(handle: ptl_handle_any_t, ni: *mut ptl_handle_ni_t) -> c_int;
    pub fn PtlSetMap(ni: ptl_handle_ni_t, size: ptl_size_t, mapping: *const ptl_process_t) -> c_int;
    pub fn PtlGetMap(
        ni: ptl_handle_ni_t,
        size: ptl_size_t,
        mapping: *mut ptl_process_t,
        actual_size: *mut ptl_size_t,
    ) -> c_int;
    pub fn PtlGetUid(ni: ptl_handle_ni_t, uid: *mut ptl_uid_t) -> c_int;
    pub fn PtlGetId(ni: ptl_handle_ni_t, id: *mut ptl_process_t) -> c_int;
    pub fn PtlGetPhysId(ni: ptl_handle_ni_t, id: *mut ptl_process_t) -> c_int;

    pub fn PtlPTAlloc(
        ni: ptl_handle_ni_t,
        options: c_uint,
        eq: ptl_handle_eq_t,
        requested: ptl_pt_index_t,
        index: *mut ptl_pt_index_t,
    ) -> c_int;
    pub fn PtlPTFree(ni: ptl_handle_ni_t, index: ptl_pt_index_t) -> c_int;
    pub fn PtlPTDisable(ni: ptl_handle_ni_t, index: ptl_pt_index_t) -> c_int;
    pub fn PtlPTEnable(ni: ptl_handle_ni_t, index: ptl_pt_index_t) -> c_int;

    pub fn PtlMDBind(ni: ptl_handle_ni_t, md: *const ptl_md_t, handle: *mut ptl_handle_md_t) -> c_int;
    pub fn PtlMDRelease(md: ptl_handle_md_t) -> c_int;

    pub fn PtlLEAppend(
        ni: ptl_handle_ni_t,
        index: ptl_pt_index_t,
        le: *const ptl_le_t,
        list: ptl_list_t,
        user_ptr: *mut c_void,
        handle: *mut ptl_handle_le_t,
    ) -> c_int;
    pub fn PtlLEUnlink(le: ptl_handle_le_t) -> c_int;
    pub fn PtlLESearch(
        ni: ptl_handle_ni_t,
        index: ptl_pt_index_t,
        le: *const ptl_le_t,
        operation: ptl_search_op_t,
        user_ptr: *mut c_void,
    ) -> c_int;
    pub fn PtlMEAppend(
        ni: ptl_handle_ni_t,
        index: ptl_pt_index_t,
        me: *const ptl_me_t,
        list: ptl_list_t,
        user_ptr: *mut c_void,
        handle: *mut ptl_handle_me_t,
    ) -> c_int;
    pub fn PtlMEUnlink(me: ptl_handle_me_t) -> c_int;
    pub fn PtlMESearch(
        ni: ptl_handle_ni_t,
        index: ptl_pt_index_t,
        me: *const ptl_me_t,
        operation: ptl_search_op_t,
        user_ptr: *mut c_void,
    ) -> c_int;

    pub fn PtlEQAlloc(ni: ptl_handle_ni_t, count: ptl_size_t, eq: *mut ptl_handle_eq_t) -> c_int;
    pub fn PtlEQFree(eq: ptl_handle_eq_t) -> c_int;
    pub fn PtlEQGet(eq: ptl_handle_eq_t, event: *mut ptl_event_t) -> c_int;
    pub fn PtlEQWait(eq: ptl_handle_eq_t, event: *mut ptl_event_t) -> c_int;
    pub fn PtlEQPoll(
        eqs: *const ptl_handle_eq_t,
        size: c_uint,
        timeout: ptl_time_t,
        event: *mut ptl_event_t,
        which: *mut c_uint,
    ) -> c_int;

    pub fn PtlCTAlloc(ni: ptl_handle_ni_t, ct: *mut ptl_handle_ct_t) -> c_int;
    pub fn PtlCTFree(ct: ptl_handle_ct_t) -> c_int;
    pub fn PtlCTCancelTriggered(ct: ptl_handle_ct_t) -> c_int;
    pub fn PtlCTGet(ct: ptl_handle_ct_t, event: *mut ptl_ct_event_t) -> c_int;
    pub fn PtlCTWait(ct: ptl_handle_ct_t, test: ptl_size_t, event: *mut ptl_ct_event_t) -> c_int;
    pub fn PtlCTPoll(
        cts: *const ptl_handle_ct_t,
        tests: *const ptl_size_t,
        size: c_uint,
        timeout: ptl_time_t,
        event: *mut ptl_ct_event_t,
        which: *mut c_uint,
    ) -> c_int;
    pub fn PtlCTSet(ct: ptl_handle_ct_t, value: ptl_ct_event_t) -> c_int;
    pub fn PtlCTInc(ct: ptl_handle_ct_t, increment: ptl_ct_event_t) -> c_int;

    pub fn PtlPut(
        md: ptl_handle_md_t,
        local_offset: ptl_size_t,
        length: ptl_size_t,
        ack: ptl_ack_req_t,
        target: ptl_process_t,
        index: ptl_pt_index_t,
        match_bits: ptl_match_bits_t,
        remote_offset: ptl_size_t,
        user_ptr: *mut c_void,
        hdr_data: ptl_hdr_data_t,
    ) -> c_int;
    pub fn PtlGet(
        md: ptl_handle_md_t,
        local_offset: ptl_size_t,
        length: ptl_size_t,
        target: ptl_process_t,
        index: ptl_pt_index_t,
        match_bits: ptl_match_bits_t,
        remote_offset: ptl_size_t,
        user_ptr: *mut c_void,
    ) -> c_int;
    pub fn PtlAtomic(
        md: ptl_handle_md_t,
        local_offset: ptl_size_t,
        length: ptl_size_t,
        ack: ptl_ack_req_t,
        target: ptl_process_t,
        index: ptl_pt_index_t,
        match_bits: ptl_match_bits_t,
        remote_offset: ptl_size_t,
        user_ptr: *mut c_void,
        hdr_data: ptl_hdr_data_t,
        operation: ptl_op_t,
        datatype: ptl_datatype_t,
    ) -> c_int;
    pub fn PtlFetchAtomic(
        get_md: ptl_handle_md_t,
        get_offset: ptl_size_t,
        put_md: ptl_handle_md_t,
        put_offset: ptl_size_t,
        length: ptl_size_t,
        target: ptl_process_t,
        index: ptl_pt_index_t,
        match_bits: ptl_match_bits_t,
        remote_offset: ptl_size_t,
        user_ptr: *mut c_void,
        hdr_data: ptl_hdr_data_t,
        operation: ptl_op_t,
        datatype: ptl_datatype_t,
    ) -> c_int;
    pub fn PtlSwap(
        get_md: ptl_handle_md_t,
        get_offset: ptl_size_t,
        put_md: ptl_handle_md_t,
        put_offset: ptl_size_t,
        length: ptl_size_t,
        target: ptl_process_t,
        index: ptl_pt_index_t,
        match_bits: ptl_match_bits_t,
        remote_offset: ptl_size_t,
        user_ptr: *mut c_void,
        hdr_data: ptl_hdr_data_t,
        operand: *const c_void,
        operation: ptl_op_t,
        datatype: ptl_datatype_t,
    ) -> c_int;
    pub fn PtlAtomicSync() -> c_int;

    pub fn PtlTriggeredPut(
        md: ptl_handle_md_t,
        local_offset: ptl_size_t,
        length: ptl_size_t,
        ack: ptl_ack_req_t,
        target: ptl_process_t,
        index: ptl_pt_index_t,
        match_bits: ptl_match_bits_t,
        remote_offset: ptl_size_t,
        user_ptr: *mut c_void,
        hdr_data: ptl_hdr_data_t,
        trigger: ptl_handle_ct_t,
        threshold: ptl_size_t,
    ) -> c_int;
    pub fn PtlTriggeredGet(
        md: ptl_handle_md_t,
        local_offset: ptl_size_t,
        length: ptl_size_t,
        target: ptl_process_t,
        index: ptl_pt_index_t,
        match_bits: ptl_match_bits_t,
        remote_offset: ptl_size_t,
        user_ptr: *mut c_void,
        trigger: ptl_handle_ct_t,
        threshold: ptl_size_t,
    ) -> c_int;
    pub fn PtlTriggeredAtomic(
        md: ptl_handle_md_t,
        local_offset: ptl_size_t,
        length: ptl_size_t,
        ack: ptl_ack_req_t,
        target: ptl_process_t,
        index: ptl_pt_index_t,
        match_bits: ptl_match_bits_t,
        remote_offset: ptl_size_t,
        user_ptr: *mut c_void,
        hdr_data: ptl_hdr_data_t,
        operation: ptl_op_t,
        datatype: ptl_datatype_t,
        trigger: ptl_handle_ct_t,
        threshold: ptl_size_t,
    ) -> c_int;
    pub fn PtlTriggeredFetchAtomic(
        get_md: ptl_handle_md_t,
        get_offset: ptl_size_t,
        put_md: ptl_handle_md_t,
        put_offset: ptl_size_t,
        length: ptl_size_t,
        target: ptl_process_t,
        index: ptl_pt_index_t,
        match_bits: ptl_match_bits_t,
        remote_offset: ptl_size_t,
        user_ptr: *mut c_void,
        hdr_data: ptl_hdr_data_t,
        operation: ptl_op_t,
        datatype: ptl_datatype_t,
        trigger: ptl_handle_ct_t,
        threshold: ptl_size_t,
    ) -> c_int;
    pub fn PtlTriggeredSwap(
        get_md: ptl_handle_md_t,
        get_offset: ptl_size_t,
        put_md: ptl_handle_md_t,
        put_offset: ptl_size_t,
        length: ptl_size_t,
        target: ptl_process_t,
        index: ptl_pt_index_t,
        match_bits: ptl_match_bits_t,
        remote_offset: ptl_size_t,
        user_ptr: *mut c_void,
        hdr_data: ptl_hdr_data_t,
        operand: *const c_void,
        operation: ptl_op_t,
        datatype: ptl_datatype_t,
        trigger: ptl_handle_ct_t,
        threshold: ptl_size_t,
    ) -> c_int;
    pub fn PtlTriggeredCTSet(
        ct: ptl_handle_ct_t,
        value: ptl_ct_event_t,
        trigger: ptl_handle_ct_t,
        threshold: ptl_size_t,
    ) -> c_int;
    pub fn PtlTriggeredCTInc(
        ct: ptl_handle_ct_t,
        increment: ptl_ct_event_t,
        trigger: ptl_handle_ct_t,
        threshold: ptl_size_t,
    ) -> c_int;
    pub fn PtlTriggeredMEAppend(
        ni: ptl_handle_ni_t,
        index: ptl_pt_index_t,
        me: *const ptl_me_t,
        list: ptl_list_t,
        user_ptr: *mut c_void,
        handle: *mut ptl_handle_me_t,
        trigger: ptl_handle_ct_t,
        threshold: ptl_size_t,
    ) -> c_int;
    pub fn PtlTriggeredMEUnlink(me: ptl_handle_me_t, trigger: ptl_handle_ct_t, threshold: ptl_size_t) -> c_int;

    pub fn PtlStartBundle(ni: ptl_handle_ni_t) -> c_int;
    pub fn PtlEndBundle(ni: ptl_handle_ni_t) -> c_int;
}
