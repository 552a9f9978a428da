//! The original's `catamount/cnos_mpi_os.h` and `catamount/dclock.h`. A call that yod cannot answer returns -1.

use core::ffi::c_int;
use core::mem::MaybeUninit;

const FAILED: c_int = -1;

/// `cnos_nidpid_map_t`: a rank's physical Portals address.
#[repr(C)]
struct Address {
    nid: u32,
    pid: u32,
}

#[unsafe(no_mangle)]
extern "C" fn cnos_get_rank() -> c_int {
    launcher::rank().map_or(FAILED, |rank| rank.0 as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn cnos_get_size() -> c_int {
    launcher::map().map_or(FAILED, |map| map.size() as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn cnos_barrier() -> c_int {
    launcher::barrier().map_or(FAILED, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn cnos_get_nidpid_map(out: Option<&mut MaybeUninit<*mut Address>>) -> c_int {
    let (Some(out), Some(map)) = (out, launcher::map()) else { return FAILED };
    // SAFETY: It takes no pointer. Programs pass the result to `free`.
    let table = unsafe { libc::calloc(map.size() as usize, size_of::<Address>()) }.cast::<Address>();
    if table.is_null() {
        return FAILED;
    }
    // SAFETY: That many were just allocated, and zeroes are a valid address.
    let entries = unsafe { core::slice::from_raw_parts_mut(table, map.size() as usize) };
    let addresses = map.nodes().flat_map(|node| (0..node.count).map(move |pid| Address { nid: node.nid.0, pid }));
    entries.iter_mut().zip(addresses).for_each(|(entry, address)| *entry = address);
    out.write(table);
    map.size() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn dclock() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: It writes only `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9
}

/// Fortran's name for it.
#[unsafe(no_mangle)]
extern "C" fn dclock_() -> f64 {
    dclock()
}
