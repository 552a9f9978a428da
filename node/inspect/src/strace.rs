//! The lines of `-strace`, such as `[rank 3] openat(AT_FDCWD, "in.dat", 0, 0) = -1 ENOENT (No such file or directory)`.

use crate::signatures::{self, Kind};
use crate::{Memory, rest_of_page};
use alloc::string::{String, ToString};
use alloc::{format, vec, vec::Vec};
use syscalls::{Errno, Sysno};
use wire::Rank;

/// The most that is shown of a path, of other data, and of a list of arguments.
const MAX_PATH: usize = 256;
const MAX_DATA: u64 = 32;
const MAX_STRINGS: u64 = 8;

const AT_FDCWD: i32 = -100;

/// Whose line it is.
#[derive(Debug, Clone, Copy)]
pub struct Caller {
    /// The rank.
    pub rank: Rank,
    /// The thread's id, unless it is the one that the rank started with.
    pub thread: Option<u32>,
}

impl Caller {
    fn line(self, text: core::fmt::Arguments) -> String {
        match self.thread {
            Some(thread) => format!("[rank {} thread {thread}] {text}\n", self.rank),
            None => format!("[rank {}] {text}\n", self.rank),
        }
    }
}

/// A system call that has been entered.
#[derive(Debug)]
pub struct Call {
    number: u64,
    /// Each argument's register, and its text unless the call has yet to fill it in.
    arguments: Vec<(u64, Option<String>)>,
}

impl Call {
    /// Reads what the call is given, which may be gone when it returns.
    pub fn enter(number: u64, registers: [u64; 6], memory: &impl Memory) -> Self {
        let argument = |(index, kind): (usize, Kind)| {
            let value = registers[index];
            let text = match kind {
                Kind::Directory if value as i32 == AT_FDCWD => "AT_FDCWD".into(),
                Kind::Directory | Kind::Int => (value as i32).to_string(),
                Kind::Long => (value as i64).to_string(),
                Kind::Mode if value as u32 != 0 => format!("0{:o}", value as u32),
                Kind::Mode => "0".into(),
                Kind::Flags => hex((value as u32).into()),
                Kind::Address => hex(value),
                Kind::Text => string(value, memory),
                Kind::Texts => strings(value, memory),
                Kind::Given => data(value, registers[index + 1], memory),
                Kind::Filled => return (value, None),
            };
            (value, Some(text))
        };
        Self { number, arguments: signatures::of(Sysno::new(number as usize)).enumerate().map(argument).collect() }
    }

    /// Whether it ends its thread, and so must be shown before it is made.
    pub fn never_returns(&self) -> bool {
        matches!(Sysno::new(self.number as usize), Some(Sysno::exit | Sysno::exit_group))
    }

    /// Its line. It has no `result` if it does not return.
    pub fn line(self, caller: Caller, result: Option<u64>, memory: &impl Memory) -> String {
        let call = Sysno::new(self.number as usize);
        let outcome = result.map(|result| Errno::from_ret(result as usize).map(|_| result));
        let text = |(value, text): (u64, Option<String>)| match (text, outcome) {
            (Some(text), _) => text,
            (None, Some(Ok(len))) => data(value, len, memory),
            (None, _) => hex(value),
        };
        let arguments = self.arguments.into_iter().map(text).collect::<Vec<_>>().join(", ");
        let outcome = match outcome {
            None => "?".into(),
            Some(Ok(value)) if signatures::returns_address(call) => hex(value),
            Some(Ok(value)) => (value as i64).to_string(),
            Some(Err(errno)) => match errno.name_and_description() {
                Some((name, _)) if name.starts_with("ERESTART") => "? (interrupted)".into(),
                Some((name, description)) => format!("-1 {name} ({description})"),
                None => format!("-1 (error {})", errno.into_raw()),
            },
        };
        let name = call.map_or_else(|| format!("call_{}", self.number), |call| call.name().into());
        caller.line(format_args!("{name}({arguments}) = {outcome}"))
    }
}

fn hex(value: u64) -> String {
    if value == 0 { "0".into() } else { format!("{value:#x}") }
}

fn quoted(bytes: &[u8], is_whole: bool) -> String {
    format!("\"{}\"{}", bytes.escape_ascii(), if is_whole { "" } else { "..." })
}

fn data(address: u64, len: u64, memory: &impl Memory) -> String {
    let mut bytes = vec![0; len.min(MAX_DATA) as usize];
    if memory(address, &mut bytes) { quoted(&bytes, len <= MAX_DATA) } else { hex(address) }
}

fn string(address: u64, memory: &impl Memory) -> String {
    let mut bytes = [0; MAX_PATH];
    let (near, far) = bytes.split_at_mut(rest_of_page(address).min(MAX_PATH));
    if !memory(address, near) || !near.contains(&0) && !memory(address.wrapping_add(near.len() as u64), far) {
        return hex(address);
    }
    let len = bytes.iter().position(|&byte| byte == 0);
    quoted(&bytes[..len.unwrap_or(MAX_PATH)], len.is_some())
}

fn strings(array: u64, memory: &impl Memory) -> String {
    let mut texts = Vec::new();
    for index in 0..=MAX_STRINGS {
        let mut pointer = [0; 8];
        if !memory(array.wrapping_add(8 * index), &mut pointer) {
            return hex(array);
        }
        match u64::from_le_bytes(pointer) {
            0 => break,
            _ if index == MAX_STRINGS => texts.push("...".into()),
            address => texts.push(string(address, memory)),
        }
    }
    format!("[{}]", texts.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::copied;

    fn line(call: Sysno, [a, b, c, d]: [i64; 4], result: Option<i64>) -> String {
        let mut page = b"a\tb\0".to_vec();
        page.extend([0x1000u64, 0x1002, 0].iter().flat_map(|word| word.to_le_bytes()));
        page.resize(4096, b'x');
        let memory = copied(0x1000, &page);
        let call = Call::enter(call.id() as u64, [a, b, c, d, 0, 0].map(|value| value as u64), &memory);
        call.line(Caller { rank: Rank(3), thread: None }, result.map(|result| result as u64), &memory)
    }

    #[test]
    fn arguments_and_results_read_as_in_c() {
        for (found, expected) in [
            (
                line(Sysno::openat, [-100, 0x1000, 0x41, 0o644], Some(-2)),
                r#"openat(AT_FDCWD, "a\tb", 0x41, 0644) = -1 ENOENT (No such file or directory)"#,
            ),
            (line(Sysno::read, [0, 0x1000, 99, 0], Some(1)), r#"read(0, "a", 99) = 1"#),
            (line(Sysno::read, [0, 0x1000, 99, 0], Some(-512)), "read(0, 0x1000, 99) = ? (interrupted)"),
            (line(Sysno::write, [1, 0x1fff, 2, 0], Some(1)), "write(1, 0x1fff, 2) = 1"),
            (line(Sysno::execve, [0x1ffe, 0x1004, 0, 0], Some(0)), r#"execve(0x1ffe, ["a\tb", "b"], 0) = 0"#),
            (line(Sysno::brk, [0; 4], Some(0x5000)), "brk(0) = 0x5000"),
            (line(Sysno::exit_group, [3, 0, 0, 0], None), "exit_group(3) = ?"),
        ] {
            assert_eq!(found, format!("[rank 3] {expected}\n"));
        }
    }
}
