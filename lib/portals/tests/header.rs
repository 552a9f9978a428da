//! `portals4.h`, the Rust declarations and the engine must agree on every number and layout.

use core::mem::offset_of;
use engine::{EntryOptions, Event, Handle};
use portals_sys::*;
use std::fmt::Write;
use std::process::Command;

const HEADER: &str = include_str!("../include/portals4.h");

/// C expressions for the size of each type and the offset of each of its fields, with Rust's values for them.
macro_rules! layouts {
    ($($type:ident { $($field:ident)* })*) => {
        [$(
            (format!("sizeof({})", stringify!($type)), size_of::<$type>()),
            $((
                format!("offsetof({}, {})", stringify!($type), stringify!($field).trim_start_matches("r#")),
                offset_of!($type, $field),
            ),)*
        )*]
    };
}

#[test]
fn a_c_compiler_sees_the_same_constants_and_layouts() {
    let layouts = layouts! {
        ptl_handle_any_t {} ptl_time_t {} ptl_ack_req_t {} ptl_search_op_t {} ptl_sr_index_t {} ptl_sr_value_t {}
        ptl_process_t { phys rank }
        ptl_iovec_t { iov_base iov_len }
        ptl_ct_event_t { success failure }
        ptl_md_t { start length options eq_handle ct_handle }
        ptl_le_t { start length ct_handle uid options }
        ptl_me_t { start length ct_handle uid options match_id match_bits ignore_bits min_free }
        ptl_event_t {
            start user_ptr hdr_data match_bits rlength mlength remote_offset initiator uid pt_index r#type ptl_list
            ni_fail_type atomic_operation atomic_type
        }
        ptl_ni_limits_t {
            max_entries max_unexpected_headers max_mds max_cts max_eqs max_pt_index max_iovecs max_list_size
            max_triggered_ops max_msg_size max_atomic_size max_fetch_atomic_size max_waw_ordered_size
            max_war_ordered_size max_volatile_size features
        }
    };
    let layouts = layouts.iter().map(|(expression, value)| (expression.as_str(), *value as u64));
    let mut source = format!("#include <stddef.h>\n{HEADER}");
    for (expression, value) in layouts.chain(CONSTANTS.iter().copied()) {
        writeln!(source, "_Static_assert({expression} == {value}u, \"{expression}\");").unwrap();
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-pedantic", "-fsyntax-only"];
    let output = Command::new("cc").args(flags).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(HEADER.matches("#define PTL_").count(), CONSTANTS.len(), "the header has constants that Rust lacks");
}

#[test]
fn the_engine_writes_events_as_c_reads_them() {
    macro_rules! same_offsets {
        ($($engine:ident = $c:ident),*) => { $(assert_eq!(offset_of!(Event, $engine), offset_of!(ptl_event_t, $c));)* };
    }
    same_offsets!(
        start = start,
        user = user_ptr,
        data = hdr_data,
        match_bits = match_bits,
        requested = rlength,
        moved = mlength,
        offset = remote_offset,
        initiator = initiator,
        uid = uid,
        portal = pt_index,
        kind = r#type,
        list = ptl_list,
        failure = ni_fail_type,
        atomic = atomic_operation
    );
    assert_eq!(size_of::<Event>(), size_of::<ptl_event_t>());
    assert_eq!(Handle::NO_QUEUE.0, PTL_EQ_NONE);
    assert_eq!(Handle::NO_COUNTER.0, PTL_CT_NONE);
    assert_eq!(EntryOptions::VECTOR.bits(), PTL_IOVEC);
}
