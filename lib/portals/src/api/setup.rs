//! The library, interfaces, the portal table and identities (sections 3.5 to 3.9).

use super::waiting::{ABORTED, array};
use super::{Out, USERS, enter, execute, required};
use crate::map::Map;
use crate::{Result, Status, backend, interface, lock};
use core::ffi::{c_int, c_uint};
use core::sync::atomic::Ordering::Relaxed;
use engine::{Class, Command, Flavor, Handle, PortalOptions, ProcessId, Register, limits};
use portals_sys::*;
use qk_abi::portals::Identity;
use std::sync::Mutex;

/// Held while `USERS` changes, so that a `PtlInit` cannot overtake the last `PtlFini`.
static LIFE: Mutex<()> = Mutex::new(());

/// What every interface has, but that it can be asked to keep fewer unexpected headers.
const LIMITS: ptl_ni_limits_t = ptl_ni_limits_t {
    max_entries: limits::ENTRIES as c_int,
    max_unexpected_headers: limits::HEADERS as c_int,
    max_mds: limits::DESCRIPTORS as c_int,
    max_cts: limits::COUNTERS as c_int,
    max_eqs: limits::QUEUES as c_int,
    max_pt_index: limits::PORTALS as c_int - 1,
    max_iovecs: limits::REGIONS as c_int,
    max_list_size: limits::ENTRIES as c_int,
    max_triggered_ops: limits::TRIGGERED as c_int,
    max_msg_size: limits::MESSAGE,
    max_atomic_size: limits::ATOMIC,
    max_fetch_atomic_size: limits::ATOMIC,
    max_waw_ordered_size: limits::MESSAGE,
    max_war_ordered_size: limits::ORDERED_GET,
    max_volatile_size: limits::VOLATILE,
    features: PTL_TARGET_BIND_INACCESSIBLE | PTL_TOTAL_DATA_ORDERING,
};

#[unsafe(no_mangle)]
extern "C" fn PtlInit() -> c_int {
    let _life = lock(&LIFE);
    USERS.fetch_add(1, Relaxed);
    PTL_OK
}

#[unsafe(no_mangle)]
extern "C" fn PtlFini() {
    let _life = lock(&LIFE);
    if USERS.fetch_update(Relaxed, Relaxed, |users| users.checked_sub(1)) == Ok(1) {
        interface::close_all();
        ABORTED.store(false, Relaxed);
    }
}

#[unsafe(no_mangle)]
extern "C" fn PtlHandleIsEqual(first: ptl_handle_any_t, second: ptl_handle_any_t) -> c_int {
    c_int::from(first == second)
}

#[unsafe(no_mangle)]
extern "C" fn PtlNIInit(
    iface: ptl_interface_t,
    options: c_uint,
    pid: ptl_pid_t,
    desired: Option<&ptl_ni_limits_t>,
    actual: Out<ptl_ni_limits_t>,
    ni: Out<ptl_handle_ni_t>,
) -> c_int {
    enter(|| {
        let options_of = |flavor: Flavor| {
            (if flavor.is_matching() { PTL_NI_MATCHING } else { PTL_NI_NO_MATCHING })
                | if flavor.is_logical() { PTL_NI_LOGICAL } else { PTL_NI_PHYSICAL }
        };
        let flavor = required(Flavor::ALL.into_iter().find(|&flavor| options_of(flavor) == options))?;
        if iface != PTL_IFACE_DEFAULT && iface != 0 {
            return Err(Status::INVALID);
        }
        let headers = desired.map(|desired| desired.max_unexpected_headers).filter(|&headers| headers > 0);
        let (ni, headers) =
            (required(ni)?, headers.map_or(limits::HEADERS, |headers| limits::HEADERS.min(headers as u32)));
        let (handle, headers) = interface::open(flavor, pid, headers)?;
        ni.write(handle.0);
        if let Some(actual) = actual {
            actual.write(ptl_ni_limits_t { max_unexpected_headers: headers as c_int, ..LIMITS });
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlNIFini(ni: ptl_handle_ni_t) -> c_int {
    enter(|| {
        // Requests that have come before the call are served, as they would be by an interrupt.
        backend::current().progress();
        interface::of(Handle(ni)).release(Handle(ni))
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlNIStatus(ni: ptl_handle_ni_t, register: ptl_sr_index_t, status: Out<ptl_sr_value_t>) -> c_int {
    enter(|| {
        let register = match register {
            PTL_SR_DROP_COUNT => Register::Drops,
            PTL_SR_PERMISSION_VIOLATIONS => Register::PermissionViolations,
            PTL_SR_OPERATION_VIOLATIONS => Register::OperationViolations,
            _ => return Err(Status::INVALID),
        };
        required(status)?.write(execute(ni, Command::Status(register))?.try_into().unwrap_or(ptl_sr_value_t::MAX));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlNIHandle(handle: ptl_handle_any_t, ni: Out<ptl_handle_ni_t>) -> c_int {
    enter(|| {
        let handle = Handle(handle);
        let own = interface::of(handle).with(|open| Ok(open.handle))?;
        if handle != own
            && ![Class::Queue, Class::Counter, Class::Descriptor, Class::Entry]
                .into_iter()
                .any(|class| handle.is(class))
        {
            return Err(Status::INVALID);
        }
        required(ni)?.write(own.0);
        Ok(())
    })
}

fn identity(ni: ptl_handle_ni_t) -> Result<Identity> {
    interface::of(Handle(ni)).named(Handle(ni), |open| Ok(open.identity))
}

/// The number of ranks in the job of `ni`, if that is a logical interface: no other has a map.
fn job_size(ni: ptl_handle_ni_t) -> Result<u32> {
    if Handle(ni).flavor().is_logical() { Ok(identity(ni)?.size) } else { Err(Status::INVALID) }
}

/// # Safety
/// `mapping` points to `size` physical addresses.
#[unsafe(no_mangle)]
unsafe extern "C" fn PtlSetMap(ni: ptl_handle_ni_t, size: ptl_size_t, mapping: *const ptl_process_t) -> c_int {
    enter(|| {
        let job_size = job_size(ni)?;
        // SAFETY: The caller's promise.
        let mapping = unsafe { array(mapping.cast::<ptl_phys_t>(), required(size.try_into().ok())?) }?;
        let rank_at = |at: &ptl_phys_t| execute(ni, Command::RankAt(ProcessId { major: at.nid, minor: at.pid }));
        let ranks = mapping.iter().map(|at| Ok(rank_at(at)? as u32)).collect::<Result<_>>()?;
        interface::of(Handle(ni)).set_map(Map::new(ranks, job_size));
        Ok(())
    })
}

/// # Safety
/// `mapping` has room for `size` elements.
#[unsafe(no_mangle)]
unsafe extern "C" fn PtlGetMap(
    ni: ptl_handle_ni_t,
    size: ptl_size_t,
    mapping: *mut ptl_process_t,
    actual_size: Out<ptl_size_t>,
) -> c_int {
    enter(|| {
        let interface = interface::of(Handle(ni));
        let ranks = job_size(ni).map(|all| interface.mapped(Map::size).unwrap_or(all))?;
        if mapping.is_null() && size > 0 {
            return Err(Status::INVALID);
        }
        for rank in (0..ranks).take(size as usize) {
            let in_job = required(interface.mapped(|map| map.in_job(rank)).unwrap_or(Some(rank)))?;
            let place = execute(ni, Command::Locate(in_job))?;
            let phys = ptl_phys_t { nid: place as u32, pid: (place >> u32::BITS) as u32 };
            // SAFETY: `rank` is less than `size`.
            unsafe { mapping.add(rank as usize).write(ptl_process_t { phys }) };
        }
        if let Some(actual_size) = actual_size {
            actual_size.write(ranks.into());
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlGetUid(ni: ptl_handle_ni_t, uid: Out<ptl_uid_t>) -> c_int {
    enter(|| {
        required(uid)?.write(identity(ni)?.uid);
        Ok(())
    })
}

fn get_id(ni: ptl_handle_ni_t, logical: bool, id: Out<ptl_process_t>) -> Result<()> {
    let Identity { nid, pid, rank, .. } = identity(ni)?;
    let rank = interface::of(Handle(ni)).mapped(|map| map.in_program(rank)).unwrap_or(rank);
    // A rank shares its bytes with the node, and the rest is cleared so that ids can be compared as bytes.
    let phys = if logical { ptl_phys_t { nid: rank, pid: 0 } } else { ptl_phys_t { nid, pid } };
    required(id)?.write(ptl_process_t { phys });
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn PtlGetId(ni: ptl_handle_ni_t, id: Out<ptl_process_t>) -> c_int {
    enter(|| get_id(ni, Handle(ni).flavor().is_logical(), id))
}

#[unsafe(no_mangle)]
extern "C" fn PtlGetPhysId(ni: ptl_handle_ni_t, id: Out<ptl_process_t>) -> c_int {
    enter(|| get_id(ni, false, id))
}

#[unsafe(no_mangle)]
extern "C" fn PtlPTAlloc(
    ni: ptl_handle_ni_t,
    options: c_uint,
    eq: ptl_handle_eq_t,
    requested: ptl_pt_index_t,
    index: Out<ptl_pt_index_t>,
) -> c_int {
    enter(|| {
        let options = PortalOptions::from_bits_retain(options);
        let command = Command::AllocPortal { index: requested, options, queue: Handle(eq) };
        required(index)?.write(execute(ni, command)? as ptl_pt_index_t);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlPTFree(ni: ptl_handle_ni_t, index: ptl_pt_index_t) -> c_int {
    enter(|| execute(ni, Command::FreePortal(index)).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn PtlPTDisable(ni: ptl_handle_ni_t, index: ptl_pt_index_t) -> c_int {
    enter(|| execute(ni, Command::DisablePortal(index)).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn PtlPTEnable(ni: ptl_handle_ni_t, index: ptl_pt_index_t) -> c_int {
    enter(|| execute(ni, Command::EnablePortal(index)).map(drop))
}

#[cfg(test)]
mod tests {
    use core::ptr::{null, null_mut};
    use portals_sys::*;

    #[test]
    fn on_linux_opening_an_interface_fails_cleanly() {
        let mut ni = PTL_INVALID_HANDLE;
        // SAFETY: Every pointer is null or valid.
        unsafe {
            let mut open = |options| PtlNIInit(PTL_IFACE_DEFAULT, options, PTL_PID_ANY, null(), null_mut(), &mut ni);
            assert_eq!(open(PTL_NI_MATCHING | PTL_NI_LOGICAL), PTL_NO_INIT);
            assert_eq!(PtlInit(), PTL_OK);
            assert_eq!(open(PTL_NI_MATCHING), PTL_ARG_INVALID);
            assert_eq!(open(PTL_NI_MATCHING | PTL_NI_LOGICAL), PTL_FAIL);
            assert_eq!(PtlNIFini(ni), PTL_ARG_INVALID);
            PtlFini();
        }
    }
}
