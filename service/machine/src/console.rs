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

/// A console that comes in pieces, which may be lost or repeated.
#[derive(Debug, Default)]
pub(crate) struct Transcript {
    pub tail: Tail,
    /// The start of the next line, and the offset at which that ends.
    unfinished: Vec<u8>,
    end: u64,
}

impl Transcript {
    /// Takes the `text` that was written at `offset`, and returns the lines that it finishes.
    pub fn add(&mut self, offset: u64, text: &[u8]) -> Vec<String> {
        if offset < self.end {
            return Vec::new();
        }
        if offset > self.end {
            self.unfinished.extend(format!("\n({} bytes were lost)\n", offset - self.end).bytes());
        }
        self.unfinished.extend(text);
        self.end = offset.saturating_add(text.len() as u64);
        let whole = self.unfinished.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let whole = if self.unfinished.len() - whole < MAX_LINE as usize { whole } else { self.unfinished.len() };
        let finished = Vec::from_iter(lines(self.unfinished.drain(..whole).as_slice()));
        finished.iter().for_each(|line| self.tail.push(line.clone()));
        finished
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
    fn pieces_make_lines_once_and_a_gap_is_shown() {
        let mut transcript = Transcript::default();
        for (offset, text) in [(0, "on"), (2, "e\r\ntw"), (2, "e\r\ntw"), (10, "ee\nfo")] {
            transcript.add(offset, text.as_bytes());
        }
        assert_eq!(Vec::from_iter(transcript.tail.lines()), ["one", "tw", "(3 bytes were lost)", "ee"]);
    }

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
