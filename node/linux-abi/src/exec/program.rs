//! Finding the ELF files behind a path, and mapping them.

use super::Failure;
use crate::elf::{self, Image, Segment};
use crate::files::{self, Description};
use crate::memory::{Area, Map, Object, page_of};
use crate::platform::{Access, Space};
use crate::{Task, errno::Errno};
use alloc::{format, string::ToString, sync::Arc, vec, vec::Vec};
use core::ops::Range;
use linux_raw_sys::general::{AT_FDCWD, PATH_MAX};
use qk_abi::layout::{LARGE_PAGE, PAGE};

/// How much of a file is read to learn what it is, and so the longest `#!` line.
const PROBE: usize = 256;

/// How many scripts may interpret each other in a row.
const MAX_SCRIPTS: usize = 4;

/// Where a relocatable program goes. It is the same for every rank, so an emulator translates its code once.
const PROGRAM_BASE: u64 = 64 << 30;

impl From<elf::Error> for Failure {
    fn from(error: elf::Error) -> Self {
        Failure::new(Errno::NOEXEC, error.to_string())
    }
}

/// An ELF file, with its headers.
struct Executable {
    file: Arc<Description>,
    image: Image,
}

/// What running a path comes to.
pub(super) struct Program {
    /// The path, as a script's interpreter can open it.
    pub path: Vec<u8>,
    /// For a script, the interpreters with their options, and then its path.
    pub prefix: Vec<Vec<u8>>,
    main: Executable,
    linker: Option<Executable>,
}

/// Where a program was put.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub first_instruction: u64,
    pub entry: u64,
    pub headers: u64,
    pub header_count: u64,
    /// Or 0 if there is none.
    pub linker: u64,
}

fn read(task: &Task, file: &Description, range: Range<u64>) -> Result<Vec<u8>, Errno> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let len = file.read_at(task, range.start, &mut bytes)?;
    bytes.truncate(len);
    Ok(bytes)
}

/// The interpreter, and its option if it has one, from what follows `#!` in the first [`PROBE`] bytes of a script.
fn interpreter_line(text: &[u8]) -> Result<Vec<Vec<u8>>, Failure> {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let line = text.split(|&byte| byte == b'\n' || byte == 0).next().unwrap_or_default();
    let mut words = line[line.iter().take_while(|byte| is_blank(byte)).count()..].splitn(2, is_blank);
    let (interpreter, option) = (words.next().unwrap_or_default(), words.next());
    if interpreter.is_empty() || (option.is_none() && line.len() + 2 >= PROBE) {
        return Err(Failure::new(Errno::NOEXEC, "its #! line names no interpreter, or is too long"));
    }
    let option = option.map(<[u8]>::trim_ascii).filter(|option| !option.is_empty());
    Ok([interpreter].into_iter().chain(option).map(Vec::from).collect())
}

impl Program {
    /// Opens what `execveat` names, and reads its headers.
    pub fn open(task: &Task, directory: i32, path: &[u8], flags: u32) -> Result<Self, Failure> {
        let mut file = files::open_program(task, directory, path, flags)?;
        let path = match path {
            _ if directory == AT_FDCWD || path.starts_with(b"/") => path.to_vec(),
            [] => format!("/dev/fd/{directory}").into_bytes(),
            _ => [format!("/dev/fd/{directory}/").as_bytes(), path].concat(),
        };
        let mut prefix: Vec<Vec<u8>> = Vec::new();
        for _ in 0..=MAX_SCRIPTS {
            let start = read(task, &file, 0..PROBE as u64)?;
            if let Some(line) = start.strip_prefix(b"#!") {
                if prefix.is_empty() {
                    prefix.push(path.clone());
                }
                prefix.splice(..0, interpreter_line(line)?);
                let opened = files::open_program(task, AT_FDCWD, &prefix[0], 0);
                file = opened.map_err(|errno| Failure::from(errno).in_helper("interpreter", &prefix[0]))?;
                continue;
            }
            let main = Executable::new(task, file, &start).map_err(|failure| match prefix.first() {
                Some(interpreter) => failure.in_helper("interpreter", interpreter),
                None => failure,
            })?;
            return Ok(Self { path, prefix, linker: main.linker(task)?, main });
        }
        Err(Failure::new(Errno::LOOP, "its interpreters are scripts, more than four deep"))
    }

    pub fn wants_executable_stack(&self) -> bool {
        self.main.image.executable_stack
    }

    /// The true path of the ELF program.
    pub fn executable(&self, task: &Task) -> Vec<u8> {
        self.main.file.path(task)
    }

    /// Maps the program and its dynamic linker, and starts the heap after the program.
    pub fn load(&self, task: &Task, map: &mut Map, space: &dyn Space) -> Result<Layout, Failure> {
        let image = &self.main.image;
        let shift = if image.relocatable { PROGRAM_BASE.next_multiple_of(image.alignment) } else { 0 };
        self.main.load(task, map, space, shift)?;
        let heap = (shift + image.span().end).next_multiple_of(LARGE_PAGE);
        map.heap = heap..heap;
        let (entry, headers, header_count) = (shift + image.entry, shift + image.headers, image.header_count);
        let mut layout = Layout { first_instruction: entry, entry, headers, header_count, linker: 0 };
        if let Some(linker @ Executable { image, .. }) = &self.linker {
            if image.relocatable {
                layout.linker = map.find_aligned(image.span().end, image.alignment, 0)?.start;
            }
            linker.load(task, map, space, layout.linker)?;
            layout.first_instruction = layout.linker + image.entry;
        }
        Ok(layout)
    }
}

impl Executable {
    /// Reads the headers of `file`, which begins with `start`.
    fn new(task: &Task, file: Arc<Description>, start: &[u8]) -> Result<Self, Failure> {
        let len = file.stat(task)?.size;
        let table = read(task, &file, elf::header_table(start, len)?)?;
        Ok(Self { image: Image::new(start, &table, len)?, file })
    }

    /// The dynamic linker that it asks for.
    fn linker(&self, task: &Task) -> Result<Option<Self>, Failure> {
        let Some(range) = self.image.interpreter.clone() else { return Ok(None) };
        let bytes = read(task, &self.file, range.start..range.end.min(range.start + u64::from(PATH_MAX)))?;
        let path = core::ffi::CStr::from_bytes_until_nul(&bytes).map_err(|_| elf::Error::Malformed)?.to_bytes();
        let open = || {
            let file = files::open_program(task, AT_FDCWD, path, 0)?;
            let start = read(task, &file, 0..PROBE as u64)?;
            Self::new(task, file, &start)
        };
        open().map(Some).map_err(|failure| failure.in_helper("dynamic linker", path))
    }

    /// Maps every segment, `shift` bytes above the address that it names.
    fn load(&self, task: &Task, map: &mut Map, space: &dyn Space, shift: u64) -> Result<(), Failure> {
        let span = self.image.span();
        if !map.is_free(&(shift + span.start..shift + span.end)) {
            return Err(Failure::new(Errno::NOEXEC, "it must be loaded at addresses that a rank cannot use"));
        }
        let object = Object::new(self.file.pages(task, false)?, self.file.name(), false);
        for &Segment { address, memory_len, offset, file_len, access } in &self.image.segments {
            let (start, file_end) = (shift + address, shift + address + file_len);
            let mut zeros = page_of(start)..(start + memory_len).next_multiple_of(PAGE);
            if file_len > 0 {
                let pages = page_of(start)..file_end.next_multiple_of(PAGE);
                // Where zeros begin within the file's last page, that page must be a copy.
                let tail = if memory_len > file_len { pages.end - file_end } else { 0 };
                let at_first = if tail > 0 { access | Access::WRITE } else { access };
                map.insert(task, pages.clone(), Area::showing(object.clone(), offset, start, false, at_first))?;
                if tail > 0 {
                    space.write(file_end, &[0; PAGE as usize][..tail as usize]).map_err(|_| elf::Error::Truncated)?;
                    map.protect(task, pages.clone(), access)?;
                }
                zeros.start = pages.end;
            }
            if !zeros.is_empty() {
                map.insert(task, zeros, Area::anonymous(access))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interpreter_line_has_a_path_and_at_most_one_option() {
        let words = |text: &str| interpreter_line(text.as_bytes()).map_err(|failure| failure.errno);
        assert_eq!(words("/bin/sh\necho"), Ok(vec![b"/bin/sh".to_vec()]));
        assert_eq!(words(" \t/bin/sh  "), Ok(vec![b"/bin/sh".to_vec()]));
        assert_eq!(words("/usr/bin/env  -S a b \n"), Ok(vec![b"/usr/bin/env".to_vec(), b"-S a b".to_vec()]));
        assert_eq!(words(" \n/bin/sh"), Err(Errno::NOEXEC));
        assert_eq!(words(&"x".repeat(PROBE - 2)), Err(Errno::NOEXEC));
    }
}
