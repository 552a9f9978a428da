//! What a node prints.

use qk_abi::boot::PANIC_PREFIX;
use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

/// How many lines are kept.
const TAIL: usize = 100;

/// A longer line is taken as several.
const MAX_LINE: u64 = 1024;

/// The last lines of a node's console.
#[derive(Debug, Default)]
pub(crate) struct Tail(VecDeque<String>);

impl Tail {
    pub fn push(&mut self, line: String) {
        if self.0.len() == TAIL {
            self.0.pop_front();
        }
        self.0.push_back(line);
    }

    pub fn lines(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// The lines of `console` that are not blank, until it closes.
pub(crate) fn lines(console: impl Read) -> impl Iterator<Item = String> {
    let mut reader = BufReader::new(console);
    let next = move || {
        let mut line = Vec::new();
        reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).ok().filter(|&count| count > 0)?;
        Some(String::from_utf8_lossy(line.trim_ascii_end()).into_owned())
    };
    std::iter::from_fn(next).filter(|line| !line.is_empty())
}

/// What QK gave as the reason, if `line` is its panic. Another core may have been in the middle of a line.
pub(crate) fn panic_reason(line: &str) -> Option<&str> {
    line.split_once(PANIC_PREFIX).map(|(_, reason)| reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_leaves_a_bounded_tail_that_ends_with_the_panic() {
        let console =
            [&b"x".repeat(1 << 20), &b"\r\n\r\nbo"[..], PANIC_PREFIX.as_bytes(), b"no more \xff\r\n"].concat();
        let mut tail = Tail::default();
        lines(&console[..]).for_each(|line| tail.push(line));
        assert!(tail.lines().map(str::len).sum::<usize>() <= TAIL * MAX_LINE as usize);
        assert_eq!(tail.lines().next_back().and_then(panic_reason), Some("no more \u{fffd}"));
    }
}
