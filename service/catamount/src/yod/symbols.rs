//! Naming the function at a place in an ELF file.

use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol, SymbolKind};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// `function+0x4c (file)` for the code at `offset` in `file`, or `file+0x104c` if no symbol covers it.
pub fn describe(file: &[u8], offset: u64) -> String {
    let path = Path::new(OsStr::from_bytes(file));
    let name = path.file_name().unwrap_or(path.as_os_str()).display();
    match function(path, offset) {
        Some((function, within)) => format!("{function}+{within:#x} ({name})"),
        None => format!("{name}+{offset:#x}"),
    }
}

fn function(path: &Path, offset: u64) -> Option<(String, u64)> {
    let file = ReadCache::new(path.is_file().then(|| File::open(path).ok())??);
    let elf = ElfFile64::<LittleEndian, _>::parse(&file).ok()?;
    let address = elf.segments().find_map(|segment| {
        let (start, len) = segment.file_range();
        segment.address().checked_add(offset.checked_sub(start).filter(|&within| within < len)?)
    })?;
    elf.symbols().chain(elf.dynamic_symbols()).filter(|symbol| symbol.kind() == SymbolKind::Text).find_map(|symbol| {
        let within = address.checked_sub(symbol.address()).filter(|&within| within < symbol.size())?;
        Some((demangle(symbol.name().ok()?), within))
    })
}

fn demangle(name: &str) -> String {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.into())
}
