//! Writing the ranks' output to one of yod's own streams.

use super::lines::Merger;
use super::tap::Sink;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};
use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};
use wire::Rank;

/// How long an unfinished line, which may be a prompt, is kept from a terminal.
const PROMPT_DELAY: Duration = Duration::from_millis(250);

/// The destination of one stream of every rank.
pub struct Printer {
    to: BorrowedFd<'static>,
    merger: Merger,
    /// For a terminal: when each unfinished line is to be shown.
    prompts: Option<BTreeMap<usize, Instant>>,
}

impl Printer {
    /// Writes for `size` ranks to standard output if `outlet` is 0, and else to standard error.
    pub fn new(outlet: usize, size: u32, label: bool) -> Self {
        let to = if outlet == 0 { stdout() } else { stderr() };
        Self { to, merger: Merger::new((0..size).map(Rank), label), prompts: to.is_terminal().then(BTreeMap::new) }
    }

    fn write(&mut self) -> Result<(), Errno> {
        let mut left = &self.merger.output[..];
        while !left.is_empty() {
            crate::yod::meter::stop();
            match rustix::io::write(self.to, left) {
                Ok(count) => left = &left[count..],
                // Another program that shares the stream may have made it non-blocking.
                Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&self.to, PollFlags::OUT)], None),
                Err(errno) => return Err(errno),
            }
        }
        self.merger.output.clear();
        Ok(())
    }
}

impl Sink for Printer {
    fn take(&mut self, rank: Rank, bytes: &[u8]) -> Result<(), Errno> {
        let index = rank.0 as usize;
        match bytes {
            [] => self.merger.release(index),
            bytes => self.merger.push(index, bytes),
        }
        if let Some(prompts) = &mut self.prompts {
            // A line that was just finished takes its time with it.
            if !self.merger.output.is_empty() {
                prompts.remove(&index);
            }
            if self.merger.holds(index) {
                prompts.entry(index).or_insert_with(|| Instant::now() + PROMPT_DELAY);
            }
        }
        self.write()
    }

    fn flush(&mut self) -> Result<(), Errno> {
        let Some(prompts) = &mut self.prompts else { return Ok(()) };
        let now = Instant::now();
        prompts.iter().filter(|(_, at)| **at <= now).for_each(|(&index, _)| self.merger.release(index));
        prompts.retain(|_, at| *at > now);
        self.write()
    }

    fn due(&self) -> Option<Instant> {
        self.prompts.iter().flat_map(BTreeMap::values).min().copied()
    }

    fn is_mid_line(&self) -> bool {
        self.merger.is_mid_line()
    }
}
