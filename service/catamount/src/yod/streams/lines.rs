//! Merging the ranks' output so that their lines never mix.

use std::io::Write;
use wire::Rank;

/// A line is held back until it is whole or this long. So that is the most that a rank makes yod keep.
pub const MAX_LINE: usize = 1 << 20;

/// Merges streams, which it knows by their index, into one.
#[derive(Debug)]
pub struct Merger {
    /// Each stream's rank, and the start of the line that it has not finished.
    streams: Vec<(Rank, Vec<u8>)>,
    label: bool,
    /// The stream whose unfinished line the output ends with.
    open: Option<usize>,
    /// Bytes that are ready to be written.
    pub output: Vec<u8>,
}

impl Merger {
    /// Merges a stream for each of `ranks`, starting each line with its rank if `label` is set.
    pub fn new(ranks: impl Iterator<Item = Rank>, label: bool) -> Self {
        Self { streams: ranks.map(|rank| (rank, Vec::new())).collect(), label, open: None, output: Vec::new() }
    }

    /// Takes in what `stream` wrote. A lone stream has nothing to mix with, so none of it is held back.
    pub fn push(&mut self, stream: usize, bytes: &[u8]) {
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        if whole > 0 {
            self.release(stream);
            self.emit(stream, &bytes[..whole]);
        }
        self.streams[stream].1.extend(&bytes[whole..]);
        if self.streams.len() == 1 || self.streams[stream].1.len() >= MAX_LINE {
            self.release(stream);
        }
    }

    /// Lets out the unfinished line of `stream`. If another stream writes before it is finished, it is broken there.
    pub fn release(&mut self, stream: usize) {
        let held = std::mem::take(&mut self.streams[stream].1);
        self.emit(stream, &held);
    }

    /// Whether `stream` has an unfinished line that is held back.
    pub fn holds(&self, stream: usize) -> bool {
        !self.streams[stream].1.is_empty()
    }

    /// Whether the output ends within a line.
    pub fn is_mid_line(&self) -> bool {
        self.open.is_some()
    }

    fn emit(&mut self, stream: usize, bytes: &[u8]) {
        let label = self.label;
        // Without labels, any number of lines pass as one piece.
        for piece in bytes.split_inclusive(|&byte| label && byte == b'\n') {
            if self.open != Some(stream) {
                self.output.extend(self.open.map(|_| b'\n'));
                if label {
                    write!(self.output, "{}: ", self.streams[stream].0).expect("a vector takes every byte");
                }
            }
            self.output.extend_from_slice(piece);
            self.open = (!piece.ends_with(b"\n")).then_some(stream);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merger(ranks: u32, label: bool) -> Merger {
        Merger::new((0..ranks).map(Rank), label)
    }

    #[test]
    fn pieces_of_lines_come_out_whole_and_labelled() {
        let mut merger = merger(2, true);
        for (stream, text) in [(0, "a"), (1, "x\ny"), (0, "b\n\nc"), (1, "z")] {
            merger.push(stream, text.as_bytes());
        }
        merger.release(0);
        merger.release(1);
        assert_eq!(String::from_utf8_lossy(&merger.output), "1: x\n0: ab\n0: \n0: c\n1: yz");
        assert!(merger.is_mid_line());
    }

    #[test]
    fn an_endless_line_is_passed_on_unchanged_rather_than_kept() {
        let mut merger = merger(2, false);
        (0..48).for_each(|_| merger.push(1, &[0xff; MAX_LINE / 16]));
        assert!(!merger.holds(1));
        assert!(merger.output == [0xff; 3 * MAX_LINE]);
    }

    #[test]
    fn a_lone_rank_is_never_held_back() {
        let mut merger = merger(1, true);
        merger.push(0, b"name? ");
        assert_eq!(merger.output, b"0: name? ");
        merger.push(0, b"ok\n");
        assert_eq!(merger.output, b"0: name? ok\n");
    }
}
