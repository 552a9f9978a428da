//! Memory descriptors, puts, gets, atomic operations and bundles (sections 3.10, 3.15 to 3.17).

use super::{Out, VOLATILE, enter, execute, execute_on, process_id, required};
use crate::interface::{self, Open};
use crate::{Result, Status};
use core::ffi::{c_int, c_void};
use core::sync::atomic::{Ordering::SeqCst, fence};
use engine::{Ack, Action, Atomic, Command, Descriptor, DescriptorOptions, Fetch, Handle, Region, Transfer, Verb};
use portals_sys::*;
use zerocopy::TryFromBytes;

#[unsafe(no_mangle)]
extern "C" fn PtlMDBind(ni: ptl_handle_ni_t, md: Option<&ptl_md_t>, handle: Out<ptl_handle_md_t>) -> c_int {
    enter(|| {
        let md = required(md)?;
        let descriptor = Descriptor {
            region: Region { start: md.start as u64, length: md.length },
            queue: Handle(md.eq_handle),
            counter: Handle(md.ct_handle),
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

/// Defines calls that start a request. In brackets are the arguments that each has around the common ones, and after
/// them come its [`Verb`] and its header's data.
macro_rules! requests {
    ($(
        fn $now:ident / $later:ident(
            [$($before:tt)*], md, offset, length, [$($between:tt)*], target, [$($after:tt)*]
        ) = ($verb:expr, $data:expr);
    )*) => {
        actions! {$(
            fn $now / $later(
                $($before)* md: ptl_handle_md_t, local_offset: ptl_size_t, length: ptl_size_t, $($between)*
                target: ptl_process_t, portal: ptl_pt_index_t, match_bits: ptl_match_bits_t, remote_offset: ptl_size_t,
                user_ptr: *mut c_void, $($after)*
            ) {
                let descriptor = Handle(md & !VOLATILE);
                let (target, user, data) = (process_id(descriptor, &target)?, user_ptr as u64, $data);
                let transfer = Transfer {
                    descriptor, local_offset, length, target, match_bits, remote_offset, user, data, portal,
                };
                (md, Action::Transfer($verb, transfer))
            }
        )*}
    };
}

requests! {
    fn PtlPut / PtlTriggeredPut(
        [], md, offset, length, [ack: ptl_ack_req_t,], target, [data: ptl_hdr_data_t]
    ) = (Verb::Put(acknowledgement(ack)?), data);

    fn PtlGet / PtlTriggeredGet([], md, offset, length, [], target, []) = (Verb::Get, 0);

    fn PtlAtomic / PtlTriggeredAtomic(
        [], md, offset, length, [ack: ptl_ack_req_t,], target,
        [data: ptl_hdr_data_t, operator: ptl_op_t, datatype: ptl_datatype_t]
    ) = (Verb::Atomic(acknowledgement(ack)?, atomic(operator, datatype, false)?), data);

    fn PtlFetchAtomic / PtlTriggeredFetchAtomic(
        [get_md: ptl_handle_md_t, get_offset: ptl_size_t,], md, offset, length, [], target,
        [data: ptl_hdr_data_t, operator: ptl_op_t, datatype: ptl_datatype_t]
    ) = (fetch(get_md, get_offset, atomic(operator, datatype, false)?, None)?, data);

    fn PtlSwap / PtlTriggeredSwap(
        [get_md: ptl_handle_md_t, get_offset: ptl_size_t,], md, offset, length, [], target,
        [data: ptl_hdr_data_t, operand: Option<Operand>, operator: ptl_op_t, datatype: ptl_datatype_t]
    ) = (fetch(get_md, get_offset, atomic(operator, datatype, true)?, operand)?, data);
}

/// A pointer to one element, as the caller of a swap promises.
#[repr(transparent)]
struct Operand(core::ptr::NonNull<u8>);

fn acknowledgement(ack: ptl_ack_req_t) -> Result<Ack> {
    required(u8::try_from(ack).ok().and_then(|ack| Ack::try_read_from_bytes(&[ack]).ok()))
}

/// An operation for a call that takes either only `swaps`, or none.
fn atomic(operator: ptl_op_t, datatype: ptl_datatype_t, swaps: bool) -> Result<Atomic> {
    required(
        Atomic::try_read_from_bytes(&[operator, datatype]).ok().filter(|atomic| atomic.operator.is_swap() == swaps),
    )
}

fn fetch(md: ptl_handle_md_t, offset: ptl_size_t, atomic: Atomic, operand: Option<Operand>) -> Result<Verb> {
    let mut fetch = Fetch { descriptor: Handle(md & !VOLATILE), offset, operand: Default::default(), atomic };
    if let bytes @ [_, ..] = &mut fetch.operand[..atomic.operand_len()] {
        let Operand(operand) = operand.ok_or(Status::INVALID)?;
        // SAFETY: An operand has the operation's datatype, whose size this is.
        bytes.copy_from_slice(unsafe { core::slice::from_raw_parts(operand.as_ptr(), bytes.len()) });
    }
    Ok(Verb::Fetch(fetch))
}

/// Atomic operations are done in memory and cached nowhere, so a fence is enough.
#[unsafe(no_mangle)]
extern "C" fn PtlAtomicSync() -> c_int {
    fence(SeqCst);
    enter(|| Ok(()))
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
