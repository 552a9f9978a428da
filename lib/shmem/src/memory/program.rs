//! Where the program's global variables are.

use super::pages::PAGE;
use std::ffi::{c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

/// The main program's segments. Those of shared libraries are not symmetric.
#[derive(Default)]
pub struct Program {
    /// The pages that can be written, in rising order. All but unusual programs have one run of them.
    pub variables: Vec<Range<usize>>,
    /// Everything that was loaded. What is not among the variables is constant, and so the same on every PE.
    pub segments: Vec<Range<usize>>,
    /// Differs between programs that are laid out differently.
    pub fingerprint: u64,
}

impl Program {
    pub fn find() -> Self {
        unsafe extern "C" fn first(object: *mut libc::dl_phdr_info, _: usize, program: *mut c_void) -> c_int {
            // SAFETY: the loader describes an object, and `program` is what was passed below.
            unsafe {
                let headers = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
                *program.cast() = Program::new((*object).dlpi_addr as usize, headers);
            }
            1
        }
        let mut program = Self::default();
        // SAFETY: `first` takes a `Program`.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut program).cast()) };
        program
    }

    fn new(base: usize, headers: &[libc::Elf64_Phdr]) -> Self {
        let range = |h: &libc::Elf64_Phdr| base + h.p_vaddr as usize..base + (h.p_vaddr + h.p_memsz) as usize;
        let loaded = || headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
        // The loader has made this much of the writable segments read-only.
        let sealed = headers.iter().find(|header| header.p_type == libc::PT_GNU_RELRO).map_or(0..0, range);
        let mut variables: Vec<Range<usize>> = Vec::new();
        for Range { start, end } in loaded().filter(|header| header.p_flags & libc::PF_W != 0).map(range) {
            let start = if sealed.contains(&start) { sealed.end } else { start };
            let pages = start / PAGE * PAGE..end.next_multiple_of(PAGE);
            match variables.last_mut() {
                _ if start >= end => {}
                Some(last) if last.end >= pages.start => last.end = pages.end,
                _ => variables.push(pages),
            }
        }
        let mut hasher = DefaultHasher::new();
        loaded().for_each(|header| (header.p_vaddr, header.p_memsz).hash(&mut hasher));
        Self { variables, segments: loaded().map(range).collect(), fingerprint: hasher.finish() }
    }

    /// From the first variable to the last.
    pub fn extent(&self) -> Range<usize> {
        self.variables.first().zip(self.variables.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }
}
