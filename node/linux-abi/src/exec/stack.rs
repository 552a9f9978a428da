//! A new program's stack, as section 3.4 of the x86-64 System V ABI has it.

use super::Strings;
use super::program::Layout;
use crate::memory::{Area, Map};
use crate::platform::{Access, Space};
use crate::time::{SECOND, TICK};
use crate::{Task, elf, errno::Errno};
use core::ops::Range;
use linux_raw_sys::auxvec::*;
use qk_abi::layout::{LARGE_PAGE, PAGE, USER_END, VDSO};
use zerocopy::IntoBytes;

const WORD: u64 = 8;

/// Maps a stack of at least `size` bytes, at the top of the address space.
pub(super) fn map(task: &Task, map: &mut Map, size: u64, executable: bool) -> Result<(), Errno> {
    if size > USER_END / 2 {
        return Err(task.rank().refuse(size));
    }
    let mut access = Access::READ | Access::WRITE;
    access.set(Access::EXECUTE, executable);
    map.stack = USER_END - size.max(1).next_multiple_of(LARGE_PAGE)..USER_END;
    map.insert(task, map.stack.clone(), Area::anonymous(access))
}

/// What a program is told as it starts, besides its arguments and environment.
pub(super) struct Start<'a> {
    pub path: &'a [u8],
    pub layout: Layout,
    pub signal_frame: u64,
}

/// Fills a fresh stack from the top. Being fresh, it has the zeros that end strings and arrays already.
struct Writer<'a> {
    space: &'a dyn Space,
    top: u64,
    /// How much more may be taken.
    room: u64,
}

impl Writer<'_> {
    fn reserve(&mut self, len: u64) -> Result<u64, Errno> {
        self.room = self.room.checked_sub(len).ok_or(Errno::TOOBIG)?;
        self.top -= len;
        Ok(self.top)
    }

    fn push_string(&mut self, bytes: &[u8]) -> Result<u64, Errno> {
        let address = self.reserve(bytes.len() as u64 + 1)?;
        self.space.write(address, bytes)?;
        Ok(address)
    }

    /// Makes room for `strings`. Returns where, and how many they are.
    fn reserve_strings(&mut self, strings: impl Strings) -> Result<(Range<u64>, u64), Errno> {
        let (end, mut count) = (self.top, 0);
        for string in strings {
            self.reserve(string?.len() as u64 + 1)?;
            count += 1;
        }
        Ok((self.top..end, count))
    }

    /// Copies `count` strings into `range`, and their addresses to `array`.
    fn fill(&self, strings: impl Strings, range: &Range<u64>, count: u64, array: u64) -> Result<(), Errno> {
        let mut at = range.start;
        for (index, string) in (0..count).zip(strings) {
            let string = string?;
            // Another thread may have made it longer since it was measured.
            if string.len() as u64 >= range.end - at {
                return Err(Errno::TOOBIG);
            }
            self.space.write(at, &string)?;
            self.space.write(array + index * WORD, at.as_bytes())?;
            at += string.len() as u64 + 1;
        }
        Ok(())
    }
}

impl Start<'_> {
    /// Writes everything to the stack of `map`, and returns the stack pointer.
    pub fn write(
        &self,
        task: &Task,
        map: &mut Map,
        space: &dyn Space,
        arguments: impl Strings,
        environment: impl Strings,
    ) -> Result<u64, Errno> {
        let mut stack = Writer { space, top: map.stack.end - WORD, room: (map.stack.end - map.stack.start) / 4 };
        let path = stack.push_string(self.path)?;
        let (variables, argument_count);
        (map.environment, variables) = stack.reserve_strings(environment.clone())?;
        (map.arguments, argument_count) = stack.reserve_strings(arguments.clone())?;
        let platform = stack.push_string(b"x86_64")?;
        let mut seed = [0; 16];
        task.platform().random(&mut seed);
        let seed = stack.push_string(&seed)?;

        let user = &task.job().description().user;
        let auxiliary = [
            (AT_SYSINFO_EHDR, VDSO),
            (AT_MINSIGSTKSZ, self.signal_frame),
            (AT_PAGESZ, PAGE),
            (AT_CLKTCK, SECOND / TICK),
            (AT_PHDR, self.layout.headers),
            (AT_PHENT, elf::HEADER_SIZE),
            (AT_PHNUM, self.layout.header_count),
            (AT_BASE, self.layout.linker),
            (AT_FLAGS, 0),
            (AT_ENTRY, self.layout.entry),
            (AT_UID, user.uid.into()),
            (AT_EUID, user.uid.into()),
            (AT_GID, user.gid.into()),
            (AT_EGID, user.gid.into()),
            (AT_SECURE, 0),
            (AT_RANDOM, seed),
            (AT_EXECFN, path),
            (AT_PLATFORM, platform),
            (AT_NULL, 0),
        ]
        .map(|(key, value)| [key.into(), value]);

        let len = (1 + argument_count + 1 + variables + 1) * WORD + size_of_val(&auxiliary) as u64;
        let sp = stack.reserve(len + stack.top.wrapping_sub(len) % 16)?;
        let argv = sp + WORD;
        let envp = argv + (argument_count + 1) * WORD;
        space.write(sp, argument_count.as_bytes())?;
        stack.fill(arguments, &map.arguments, argument_count, argv)?;
        stack.fill(environment, &map.environment, variables, envp)?;
        map.auxiliary = envp + (variables + 1) * WORD..sp + len;
        space.write(map.auxiliary.start, auxiliary.as_bytes())?;
        Ok(sp)
    }
}
