//! The direct map, through which ring 0 reaches all physical memory.

use qk_abi::pct::{Extent, Phys};

/// Where physical address 0 appears: the first slot of the upper half.
const DIRECT_MAP: u64 = 0xffff_8000_0000_0000;

/// Where it appears for the kernel's own image, as in `qk.ld`.
pub(super) const KERNEL_BASE: u64 = 0xffff_ffff_8000_0000;

/// A pointer to `address`.
pub fn pointer(address: Phys) -> *mut u8 {
    core::ptr::with_exposed_provenance_mut((DIRECT_MAP + address.0) as usize)
}

/// The physical address of something on the heap or in the kernel's image. Both are physically contiguous.
pub fn of<T: ?Sized>(pointer: *const T) -> Phys {
    let address = pointer.expose_provenance() as u64;
    Phys(address - if address >= KERNEL_BASE { KERNEL_BASE } else { DIRECT_MAP })
}

/// The bytes of `extent`.
///
/// # Safety
/// They must be memory that nothing changes while the slice is in use.
pub unsafe fn slice<'a>(extent: Extent) -> &'a [u8] {
    // SAFETY: the direct map covers all memory, and the caller vouches that this is some.
    unsafe { core::slice::from_raw_parts(pointer(extent.start), extent.len as usize) }
}
