//! What an ELF file says of a place in its code: the function, and how to find that function's caller.

use gimli::{BaseAddresses, CfaRule, EhFrame, RegisterRule, UnwindContext, UnwindSection, X86_64};
use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use wire::Bytes;

type Elf = ElfFile64<'static, LittleEndian, &'static ReadCache<File>>;

/// What is known of a place.
#[derive(Debug, Clone, Default)]
pub struct Place {
    /// The function, and how far into it the place is.
    pub function: Option<(String, u64)>,
    /// Where its frame is.
    pub frame: Option<FrameRule>,
}

/// Where a frame ends, just above its return address.
#[derive(Debug, Clone, Copy)]
pub struct FrameRule {
    /// Whether that is measured from `rbp` rather than `rsp`.
    pub uses_bp: bool,
    /// How far above that register it is.
    pub distance: i64,
    /// Where the caller's `rbp` is, from the end, unless it is still in the register.
    pub saved_bp: Option<i64>,
}

/// The files and places that have been looked up. A job's ranks are mostly in the same few.
#[derive(Default)]
pub struct Symbols {
    files: HashMap<Bytes, Option<Elf>>,
    places: HashMap<(Bytes, u64), Place>,
}

impl Symbols {
    /// The place at `offset` in the file at `path`.
    pub fn place(&mut self, path: &Bytes, offset: u64) -> Place {
        let look_up = || {
            let elf = self.files.entry(path.clone()).or_insert_with(|| open(Path::new(OsStr::from_bytes(path))));
            let found = elf.as_ref().and_then(|elf| Some((elf, address_of(elf, offset)?)));
            found.map_or_else(Place::default, |(elf, at)| Place { function: function(elf, at), frame: frame(elf, at) })
        };
        self.places.entry((path.clone(), offset)).or_insert_with(look_up).clone()
    }
}

fn open(path: &Path) -> Option<Elf> {
    let file = ReadCache::new(path.is_file().then(|| File::open(path).ok())??);
    // Only the parts that are read take memory, and yod is about to exit.
    Elf::parse(&*Box::leak(Box::new(file))).ok()
}

fn address_of(elf: &Elf, offset: u64) -> Option<u64> {
    elf.segments().find_map(|segment| {
        let (start, len) = segment.file_range();
        segment.address().checked_add(offset.checked_sub(start).filter(|&within| within < len)?)
    })
}

/// Of a function's several names, the shortest is the one that programs use: `MPI_Send`, not `PMPI_Send`.
fn function(elf: &Elf, address: u64) -> Option<(String, u64)> {
    let functions = elf.symbols().chain(elf.dynamic_symbols()).filter(|symbol| symbol.kind() == SymbolKind::Text);
    let covering = functions.filter_map(|symbol| {
        let within = address.checked_sub(symbol.address()).filter(|&within| within < symbol.size())?;
        Some((symbol.name().ok()?, within))
    });
    covering.min_by_key(|(name, _)| name.len()).map(|(name, within)| (demangle(name), within))
}

fn demangle(name: &str) -> String {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    let path = symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.into());
    // Rust adds a hash. libsmartmap's functions are known by the names of the calls that they serve.
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    match path.rsplit_once("::h").filter(|(_, hash)| is_hash(hash)) {
        Some((path, _)) if path.starts_with("smartmap::") => path.rsplit(':').next().unwrap_or(path).into(),
        Some((path, _)) => path.into(),
        None => path,
    }
}

/// `None` for the outermost frame, and for the rare one, such as a signal's, that takes more than these registers.
fn frame(elf: &Elf, address: u64) -> Option<FrameRule> {
    let section = elf.section_by_name(".eh_frame")?;
    let table = EhFrame::new(section.data().ok()?, gimli::LittleEndian);
    let (bases, mut context) = (BaseAddresses::default().set_eh_frame(section.address()), UnwindContext::new());
    let row = table.unwind_info_for_address(&bases, &mut context, address, EhFrame::cie_from_offset).ok()?;
    let &CfaRule::RegisterAndOffset { register: base @ (X86_64::RSP | X86_64::RBP), offset } = row.cfa() else {
        return None;
    };
    let saved_bp = if let RegisterRule::Offset(at) = row.register(X86_64::RBP) { Some(at) } else { None };
    let rule = FrameRule { uses_bp: base == X86_64::RBP, distance: offset, saved_bp };
    (row.register(X86_64::RA) == RegisterRule::Offset(-8)).then_some(rule)
}
