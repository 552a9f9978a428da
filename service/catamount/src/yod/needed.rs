//! Telling whether a program was linked against one of our libraries.

use crate::image::LIBRARIES;
use object::read::ReadCache;
use object::read::elf::{Dyn, FileHeader};
use object::{LittleEndian, elf};
use std::fs::File;
use std::path::Path;

/// Whether the ELF file at `path` names one of them. Not if that cannot be told.
pub fn names_our_library(path: &Path) -> bool {
    let search = || {
        let file = &ReadCache::new(File::open(path).ok()?);
        let sections = elf::FileHeader64::parse(file).ok()?.sections(LittleEndian, file).ok()?;
        let (entries, strings) = sections.dynamic(LittleEndian, file).ok()??;
        let strings = sections.strings(LittleEndian, file, strings).ok()?;
        let needed = entries.iter().filter(|entry| entry.d_tag(LittleEndian) == elf::DT_NEEDED);
        let mut names = needed.filter_map(|entry| entry.string(LittleEndian, strings).ok());
        names.find(|name| LIBRARIES.iter().any(|library| library.0.as_bytes() == *name)).map(drop)
    };
    search().is_some()
}
