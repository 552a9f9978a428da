//! Reading the headers of an x86-64 ELF program. It trusts nothing in them, and touches nothing else.

use crate::platform::Access;
use alloc::vec::Vec;
use core::ops::Range;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::FileHeader;
use qk_abi::layout::{PAGE, USER_END};

/// The most program headers that a file may have.
const MAX_HEADERS: usize = 256;

/// The size of a program header.
pub const HEADER_SIZE: u64 = size_of::<ProgramHeader64<LE>>() as u64;

/// Why a file is not a program.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It does not start as an ELF file does.
    #[error("it is neither an ELF program nor a script that starts with #!")]
    NotElf,
    /// It is for another processor.
    #[error("it is not an x86-64 program")]
    WrongMachine,
    /// It is an object or core file.
    #[error("it is an ELF file, but not an executable one")]
    NotExecutable,
    /// Its headers refer to bytes past its end.
    #[error("it is truncated")]
    Truncated,
    /// Its headers contradict each other.
    #[error("its program headers are malformed")]
    Malformed,
    /// It must be loaded where a rank has no addresses.
    #[error("it does not fit in a rank's 512 GiB of addresses")]
    TooLarge,
}

/// A part of the file to be mapped. Its memory lies below `USER_END`, and its bytes within the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Segment {
    /// Where it goes, which is as far into a page as `offset` is.
    pub address: u64,
    /// Its size there: not zero, and at least `file_len`. The rest is zeros.
    pub memory_len: u64,
    /// Where it is in the file.
    pub offset: u64,
    /// Its size there.
    pub file_len: u64,
    /// What the program may do with it.
    pub access: Access,
}

/// What a program's headers say.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Image {
    /// The address of its first instruction.
    pub entry: u64,
    /// At least one, in order of address.
    pub segments: Vec<Segment>,
    /// Whether it may be moved from the addresses that it names.
    pub relocatable: bool,
    /// The power of two, at least a page, by a multiple of which it may be moved.
    pub alignment: u64,
    /// Where in the file the path of its dynamic linker is.
    pub interpreter: Option<Range<u64>>,
    /// The address of its program headers once it is loaded, or 0 if they are not.
    pub headers: u64,
    /// How many there are.
    pub header_count: u64,
    /// Whether it runs code on its stack.
    pub executable_stack: bool,
}

/// Parses a whole file.
pub fn parse(file: &[u8]) -> Result<Image, Error> {
    let table = header_table(file, file.len() as u64)?;
    Image::new(file, &file[table.start as usize..table.end as usize], file.len() as u64)
}

/// Where the program headers are, in a file of `len` bytes that begins with `start`.
pub fn header_table(start: &[u8], len: u64) -> Result<Range<u64>, Error> {
    let header = file_header(start)?;
    let count = usize::from(header.e_phnum(LE));
    if u64::from(header.e_phentsize(LE)) != HEADER_SIZE || !(1..=MAX_HEADERS).contains(&count) {
        return Err(Error::Malformed);
    }
    within(header.e_phoff(LE), count as u64 * HEADER_SIZE, len).ok_or(Error::Truncated)
}

fn file_header(start: &[u8]) -> Result<&FileHeader64<LE>, Error> {
    if !start.starts_with(&elf::ELFMAG) {
        return Err(Error::NotElf);
    }
    let (header, _) = object::pod::from_bytes::<FileHeader64<LE>>(start).map_err(|()| Error::Truncated)?;
    if !header.is_supported() || !header.is_little_endian() || header.e_machine(LE) != elf::EM_X86_64 {
        return Err(Error::WrongMachine);
    }
    if ![elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(LE)) {
        return Err(Error::NotExecutable);
    }
    Ok(header)
}

fn within(start: u64, len: u64, limit: u64) -> Option<Range<u64>> {
    start.checked_add(len).filter(|&end| end <= limit).map(|end| start..end)
}

impl Image {
    /// Parses a file of `len` bytes that begins with `start`, and has `table` where [`header_table`] said.
    pub fn new(start: &[u8], table: &[u8], len: u64) -> Result<Self, Error> {
        let file = file_header(start)?;
        let headers: &[ProgramHeader64<LE>] =
            object::pod::slice_from_all_bytes(table).map_err(|()| Error::Malformed)?;
        let mut image = Image {
            entry: file.e_entry(LE),
            segments: Vec::new(),
            relocatable: file.e_type(LE) == elf::ET_DYN,
            alignment: PAGE,
            interpreter: None,
            headers: 0,
            header_count: headers.len() as u64,
            executable_stack: false,
        };
        for header in headers {
            let bytes = within(header.p_offset.get(LE), header.p_filesz.get(LE), len).ok_or(Error::Truncated);
            match header.p_type.get(LE) {
                elf::PT_LOAD if header.p_memsz.get(LE) > 0 => {
                    let segment = Segment::new(header)?;
                    if segment.file_len > 0 && bytes?.contains(&file.e_phoff(LE)) {
                        image.headers = segment.address + (file.e_phoff(LE) - segment.offset);
                    }
                    if header.p_align.get(LE).is_power_of_two() {
                        image.alignment = image.alignment.max(header.p_align.get(LE));
                    }
                    image.segments.push(segment);
                }
                elf::PT_INTERP => image.interpreter = Some(bytes?),
                elf::PT_GNU_STACK => image.executable_stack = access(header).contains(Access::EXECUTE),
                _ => {}
            }
        }
        let in_order = image.segments.windows(2).all(|pair| pair[0].address + pair[0].memory_len <= pair[1].address);
        if image.segments.is_empty() || !in_order || image.entry >= USER_END || image.alignment >= USER_END {
            return Err(Error::Malformed);
        }
        Ok(image)
    }

    /// The pages from its first segment to its last.
    pub fn span(&self) -> Range<u64> {
        let start = self.segments.first().map_or(0, |first| first.address);
        let end = self.segments.last().map_or(0, |last| last.address + last.memory_len);
        start - start % PAGE..end.next_multiple_of(PAGE)
    }
}

impl Segment {
    fn new(header: &ProgramHeader64<LE>) -> Result<Self, Error> {
        let segment = Segment {
            address: header.p_vaddr.get(LE),
            memory_len: header.p_memsz.get(LE),
            // Linkers leave any offset in a segment that has no bytes.
            offset: if header.p_filesz.get(LE) == 0 { 0 } else { header.p_offset.get(LE) },
            file_len: header.p_filesz.get(LE),
            access: access(header),
        };
        within(segment.address, segment.memory_len, USER_END).ok_or(Error::TooLarge)?;
        let mappable = segment.file_len == 0 || segment.address % PAGE == segment.offset % PAGE;
        if mappable && segment.file_len <= segment.memory_len { Ok(segment) } else { Err(Error::Malformed) }
    }
}

fn access(header: &ProgramHeader64<LE>) -> Access {
    let flags = [(elf::PF_R, Access::READ), (elf::PF_W, Access::WRITE), (elf::PF_X, Access::EXECUTE)];
    flags.into_iter().filter(|&(flag, _)| header.p_flags.get(LE).contains(flag)).map(|(_, access)| access).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use zerocopy::IntoBytes;

    const TYPE_AND_MACHINE: usize = 2;
    const DATA_ADDRESS: usize = 17;

    /// A header, two program headers, and some text and data.
    fn program() -> Vec<u64> {
        let header = [0x01_0102_464c_457f, 0, 0x1_003e_0002, 0x40_00b0, 64, 0, 0x38_0040 << 32, 2];
        let text = [0x5_0000_0001, 0, 0x40_0000, 0, 0xc0, 0xc0, PAGE];
        let data = [0x6_0000_0001, 0xc0, 0x40_10c0, 0, 8, 0x2000, PAGE];
        [&header[..], &text, &data, &[0; 3]].concat()
    }

    fn parse_with(word: usize, value: u64) -> Result<Image, Error> {
        let mut words = program();
        words[word] = value;
        parse(words.as_bytes())
    }

    #[test]
    fn a_static_program_is_described() {
        let image = parse(program().as_bytes()).unwrap();
        assert_eq!((image.entry, image.headers, image.span()), (0x40_00b0, 0x40_0040, 0x40_0000..0x40_4000));
        let access = Access::READ | Access::WRITE;
        assert_eq!(
            image.segments[1],
            Segment { address: 0x40_10c0, memory_len: 0x2000, offset: 0xc0, file_len: 8, access }
        );
    }

    #[test]
    fn each_fault_is_named() {
        assert_eq!(parse(b"echo"), Err(Error::NotElf));
        assert_eq!(parse_with(TYPE_AND_MACHINE, 0x1_00b7_0002), Err(Error::WrongMachine));
        assert_eq!(parse_with(TYPE_AND_MACHINE, 0x1_003e_0001), Err(Error::NotExecutable));
        assert_eq!(parse_with(DATA_ADDRESS, 0x40_10c1), Err(Error::Malformed));
        assert_eq!(parse_with(DATA_ADDRESS, 0xc0), Err(Error::Malformed));
        assert_eq!(parse_with(DATA_ADDRESS, USER_END + 0xc0), Err(Error::TooLarge));
        let words = program();
        for len in elf::ELFMAG.len()..words.as_bytes().len() {
            assert_eq!(parse(&words.as_bytes()[..len]), Err(Error::Truncated), "{len} bytes");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn damaged_headers_give_an_error_or_segments_that_are_safe_to_load(
            damage in prop::collection::vec((1..22usize, any::<u64>(), 0..64u32, any::<bool>()), 1..4),
        ) {
            let mut words = program();
            for (word, value, shift, invert) in damage {
                words[word] = if invert { !(value >> shift) } else { value >> shift };
            }
            for segment in parse(words.as_bytes()).map_or(Vec::new(), |image| image.segments) {
                prop_assert!(segment.address + segment.memory_len <= USER_END);
                prop_assert!(segment.file_len <= segment.memory_len);
                prop_assert!(segment.offset + segment.file_len <= words.as_bytes().len() as u64);
            }
        }
    }
}
