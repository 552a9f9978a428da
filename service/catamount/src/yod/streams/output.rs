//! Carrying the ranks' output to one of yod's own streams.
//!
//! One thread reads and writes in turn, so a slow reader of yod fills the ranks' pipes, and they wait.

use super::lines::Merger;
use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::{buffer::spare_capacity, pty, termios};
use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};
use wire::Rank;

/// How long an unfinished line, which may be a prompt, is kept from a terminal.
const PROMPT_DELAY: Duration = Duration::from_millis(250);

/// What a pipe holds.
const CHUNK: usize = 64 << 10;

/// At the end, a stream is read this many times at most, since a process that escaped the job may be writing to it.
/// That is enough for the largest pipe that a user can make, and for a terminal, which gives 4 KB at a time.
const LAST_READS: usize = 256;

/// Tells the end of the job from the streams, which are known by their index.
const STOP: u64 = u64::MAX;

/// The streams from all ranks to one destination.
pub struct Output {
    to: BorrowedFd<'static>,
    /// Our end of each stream, until it closes.
    streams: Vec<Option<OwnedFd>>,
    ready: OwnedFd,
    merger: Merger,
    /// For a terminal: when each unfinished line is to be shown.
    prompts: Option<BTreeMap<usize, Instant>>,
    buffer: Vec<u8>,
}

impl Output {
    /// Makes a stream to `to` for each of `size` ranks, and returns their ends too.
    ///
    /// If `mimic` is set and `to` is a terminal, they are terminals, so that the C library writes a line at a time.
    pub fn new(to: BorrowedFd<'static>, size: u32, label: bool, mimic: bool) -> io::Result<(Self, Vec<OwnedFd>)> {
        let ready = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let (mut streams, mut ends) = (Vec::new(), Vec::new());
        for index in 0..size {
            let (ours, theirs) = match (mimic && to.is_terminal()).then(|| terminal_like(to)) {
                Some(Ok(pair)) => pair,
                // A host has few terminals to give, and a pipe loses nothing but promptness.
                Some(Err(_)) | None => io::pipe().map(|(ours, theirs)| (ours.into(), theirs.into()))?,
            };
            ioctl_fionbio(&ours, true)?;
            epoll::add(&ready, &ours, epoll::EventData::new_u64(index.into()), epoll::EventFlags::IN)?;
            streams.push(Some(ours));
            ends.push(theirs);
        }
        let (merger, prompts) = (Merger::new((0..size).map(Rank), label), to.is_terminal().then(BTreeMap::new));
        Ok((Self { to, streams, ready, merger, prompts, buffer: vec![0; CHUNK] }, ends))
    }

    /// Carries output until `stop` is readable, and then what the streams still hold.
    pub fn carry(&mut self, stop: impl AsFd) -> Result<(), Errno> {
        epoll::add(&self.ready, stop, epoll::EventData::new_u64(STOP), epoll::EventFlags::IN)?;
        let mut events = Vec::with_capacity(64);
        loop {
            let next_prompt = self.prompts.iter().flat_map(BTreeMap::values).min();
            let wait = next_prompt.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
            events.clear();
            rustix::io::retry_on_intr(|| epoll::wait(&self.ready, spare_capacity(&mut events), wait.as_ref()))?;
            for event in &events {
                match event.data.u64() {
                    STOP => return self.drain(),
                    index => _ = self.read(index as usize)?,
                }
            }
            self.show_prompts()?;
        }
    }

    /// Whether what has been written ends within a line.
    pub fn is_mid_line(&self) -> bool {
        self.merger.is_mid_line()
    }

    fn drain(&mut self) -> Result<(), Errno> {
        for index in 0..self.streams.len() {
            for _ in 0..LAST_READS {
                if !self.read(index)? {
                    break;
                }
            }
            self.merger.release(index);
        }
        self.write()
    }

    /// Passes on one read of a stream, and says whether there may be more.
    fn read(&mut self, index: usize) -> Result<bool, Errno> {
        let Some(stream) = &self.streams[index] else { return Ok(false) };
        match rustix::io::retry_on_intr(|| rustix::io::read(stream, &mut self.buffer[..])) {
            Ok(count @ 1..) => self.merger.push(index, &self.buffer[..count]),
            Err(Errno::AGAIN) => return Ok(false),
            // A terminal ends with an error, where a pipe ends with nothing.
            Ok(0) | Err(_) => {
                epoll::delete(&self.ready, stream)?;
                self.streams[index] = None;
                self.merger.release(index);
            }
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
        self.write().map(|()| true)
    }

    fn show_prompts(&mut self) -> Result<(), Errno> {
        let Some(prompts) = &mut self.prompts else { return Ok(()) };
        let now = Instant::now();
        prompts.iter().filter(|(_, at)| **at <= now).for_each(|(&index, _)| self.merger.release(index));
        prompts.retain(|_, at| *at > now);
        self.write()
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

/// Both ends of a new terminal of the size of `model`, which passes bytes through unchanged.
fn terminal_like(model: BorrowedFd<'_>) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC;
    let ours = pty::openpt(flags)?;
    pty::unlockpt(&ours)?;
    let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.output_modes.remove(termios::OutputModes::OPOST);
    termios::tcsetattr(&theirs, termios::OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&theirs, termios::tcgetwinsize(model)?)?;
    Ok((ours, theirs))
}
