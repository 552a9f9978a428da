//! Memory descriptors, puts, gets and bundles (sections 3.10, 3.15 and 3.17).

use super::{Out, enter, execute, execute_on, no_counter, process_id, required};
use crate::interface::{self, Open};
use crate::{Result, Status};
use core::ffi::{c_int, c_void};
use engine::{Command, Descriptor, DescriptorOptions, Handle, Region, Transfer};
use portals_sys::*;

/// Marks the handle of a volatile descriptor, whose puts must have read their buffer when the call returns.
const VOLATILE: u64 = Handle::SPARE_BIT;

#[unsafe(no_mangle)]
extern "C" fn PtlMDBind(ni: ptl_handle_ni_t, md: Option<&ptl_md_t>, handle: Out<ptl_handle_md_t>) -> c_int {
    enter(|| {
        let md = required(md)?;
        no_counter(md.ct_handle)?;
        let descriptor = Descriptor {
            region: Region { start: md.start as u64, length: md.length },
            queue: Handle(md.eq_handle),
            options: DescriptorOptions::from_bits_retain(md.options),
        };
        let mark = if md.options & PTL_MD_VOLATILE == 0 { 0 } else { VOLATILE };
        required(handle)?.write(execute(ni, Command::Bind(descriptor))? | mark);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlMDRelease(md: ptl_handle_md_t) -> c_int {
    enter(|| execute_on(Handle(md & !VOLATILE), Command::Release))
}

#[unsafe(no_mangle)]
extern "C" fn PtlPut(
    md: ptl_handle_md_t,
    local_offset: ptl_size_t,
    length: ptl_size_t,
    ack: ptl_ack_req_t,
    target: ptl_process_t,
    portal: ptl_pt_index_t,
    match_bits: ptl_match_bits_t,
    remote_offset: ptl_size_t,
    user_ptr: *mut c_void,
    data: ptl_hdr_data_t,
) -> c_int {
    enter(|| {
        let descriptor = Handle(md & !VOLATILE);
        let (target, user) = (process_id(descriptor.flavor(), &target), user_ptr as u64);
        let transfer =
            Transfer { descriptor, local_offset, length, target, match_bits, remote_offset, user, data, portal };
        let command = match ack {
            PTL_NO_ACK_REQ => Command::Put(transfer),
            PTL_ACK_REQ => Command::AckedPut(transfer),
            _ => return Err(Status::INVALID),
        };
        interface::of(descriptor).transfer(command, md & VOLATILE == 0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlGet(
    md: ptl_handle_md_t,
    local_offset: ptl_size_t,
    length: ptl_size_t,
    target: ptl_process_t,
    portal: ptl_pt_index_t,
    match_bits: ptl_match_bits_t,
    remote_offset: ptl_size_t,
    user_ptr: *mut c_void,
) -> c_int {
    enter(|| {
        let descriptor = Handle(md & !VOLATILE);
        let (target, user) = (process_id(descriptor.flavor(), &target), user_ptr as u64);
        let transfer =
            Transfer { descriptor, local_offset, length, target, match_bits, remote_offset, user, data: 0, portal };
        interface::of(descriptor).transfer(Command::Get(transfer), true)
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlStartBundle(ni: ptl_handle_ni_t) -> c_int {
    let start = |open: &mut Open| -> Result<()> {
        open.start_bundle();
        Ok(())
    };
    enter(|| interface::of(Handle(ni)).named(Handle(ni), start))
}

#[unsafe(no_mangle)]
extern "C" fn PtlEndBundle(ni: ptl_handle_ni_t) -> c_int {
    enter(|| interface::of(Handle(ni)).named(Handle(ni), Open::end_bundle))
}
