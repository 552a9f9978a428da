//! The PVH boot protocol, as Xen's `arch-x86/hvm/start_info.h` defines it and QEMU's `-kernel` speaks it.

use super::BootInfo;
use crate::memory::phys;
use qk_abi::pct::{Extent, Phys};
use zerocopy::FromBytes;

const MAGIC: u32 = 0x336e_c578;
const RAM: u32 = 1;

#[derive(FromBytes)]
#[repr(C)]
struct StartInfo {
    magic: u32,
    version: u32,
    _flags: u32,
    module_count: u32,
    modules: u64,
    _command_line: u64,
    rsdp: u64,
    memory_map: u64,
    memory_map_len: u32,
}

#[derive(FromBytes)]
#[repr(C)]
struct ModuleEntry {
    start: u64,
    len: u64,
}

#[derive(FromBytes)]
#[repr(C)]
struct MemoryEntry {
    start: u64,
    len: u64,
    kind: u32,
    _reserved: u32,
}

/// Reads what the loader left.
///
/// # Safety
/// `at` must be the address that the loader passed, and what it points to must be as the loader left it.
pub unsafe fn read(at: Phys) -> BootInfo {
    fn load<T: FromBytes>(array: u64, index: u32) -> T {
        // SAFETY: `read` passes only the loader's addresses, and any bytes are a `T`.
        unsafe { phys::pointer(Phys(array)).cast::<T>().add(index as usize).read_unaligned() }
    }
    let info: StartInfo = load(at.0, 0);
    assert!(info.magic == MAGIC && info.version >= 1, "the loader gave no PVH memory map");
    assert!(info.module_count == 1, "the loader must give one module, and gave {}", info.module_count);
    let module: ModuleEntry = load(info.modules, 0);
    let entries = (0..info.memory_map_len).map(|index| load::<MemoryEntry>(info.memory_map, index));
    let ram = entries.filter(|entry| entry.kind == RAM);
    BootInfo {
        memory: ram.map(|entry| Extent { start: Phys(entry.start), len: entry.len }).collect(),
        module: Extent { start: Phys(module.start), len: module.len },
        rsdp: Phys(info.rsdp),
    }
}
