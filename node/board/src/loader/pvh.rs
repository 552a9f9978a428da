//! The PVH boot protocol, as Xen's `arch-x86/hvm/start_info.h` defines it and QEMU's `-kernel` speaks it.

use super::{Handover, text, usable};
use crate::{Read, acpi, extent, field};
use qk_abi::pct::Phys;
use zerocopy::FromBytes;

const MAGIC: u32 = 0x336e_c578;
const MODULE_LEN: usize = 32;
const MEMORY_LEN: usize = 24;
const MAX_COMMAND_LINE: u64 = 1024;

#[derive(FromBytes)]
#[repr(C)]
struct StartInfo {
    magic: u32,
    version: u32,
    _flags: u32,
    module_count: u32,
    modules: u64,
    command_line: u64,
    rsdp: u64,
    memory_map: u64,
    memory_map_len: u32,
}

pub fn read(at: Phys, read: Read) -> Option<Handover> {
    let bytes = |at: u64, len: u64| if at == 0 { &[][..] } else { read(extent(at, len)) };
    let info: StartInfo = field(bytes(at.0, size_of::<StartInfo>() as u64), 0)?;
    if info.magic != MAGIC || info.version < 1 {
        return None;
    }
    let modules = bytes(info.modules, u64::from(info.module_count) * MODULE_LEN as u64).chunks(MODULE_LEN);
    Some(Handover {
        memory: usable(bytes(info.memory_map, u64::from(info.memory_map_len) * MEMORY_LEN as u64), MEMORY_LEN),
        modules: modules.filter_map(|module| Some(extent(field(module, 0)?, field(module, 8)?))).collect(),
        command_line: text(bytes(info.command_line, MAX_COMMAND_LINE)),
        rsdp: bytes(info.rsdp, acpi::RSDP_LEN).into(),
        ..Handover::default()
    })
}
