//! Reading one output stream of each rank on this host.
//!
//! One thread reads and passes on in turn, so a slow [`Sink`] fills the ranks' pipes, and they wait.

use rustix::event::{Timespec, epoll};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::termios::Winsize;
use rustix::{buffer::spare_capacity, pty, termios};
use serde::{Deserialize, Serialize};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;
use wire::Rank;

/// What a pipe holds.
pub const CHUNK: usize = 64 << 10;

/// At the end, a stream is read this many times at most, since a process that escaped the job may be writing to it.
/// That is enough for the largest pipe that a user can make, and for a terminal, which gives 4 KB at a time.
const LAST_READS: usize = 256;

/// Tells the end of the job from the streams, which are known by their index.
const STOP: u64 = u64::MAX;

/// Where the ranks' output goes. Any call may wait.
pub trait Sink: Send + 'static {
    /// Takes what `rank` wrote. No bytes mean that it will write no more.
    fn take(&mut self, rank: Rank, bytes: &[u8]) -> Result<(), Errno>;
    /// Nothing more is to be had just now.
    fn flush(&mut self) -> Result<(), Errno>;
    /// When it wants [`Sink::flush`] even if nothing has come.
    fn due(&self) -> Option<Instant>;
    /// Whether what it has passed on ends within a line.
    fn is_mid_line(&self) -> bool;
}

/// The size of a terminal.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Terminal {
    rows: u16,
    columns: u16,
}

impl Terminal {
    /// That of `stream`, if it is one.
    pub fn of(stream: impl AsFd) -> Option<Self> {
        termios::tcgetwinsize(stream).ok().map(|size| Self { rows: size.ws_row, columns: size.ws_col })
    }

    /// Both ends of a new one, which passes bytes through unchanged.
    fn open(self) -> io::Result<(OwnedFd, OwnedFd)> {
        let flags = pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC;
        let ours = pty::openpt(flags)?;
        pty::unlockpt(&ours)?;
        let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
        let mut modes = termios::tcgetattr(&theirs)?;
        modes.output_modes.remove(termios::OutputModes::OPOST);
        termios::tcsetattr(&theirs, termios::OptionalActions::Now, &modes)?;
        termios::tcsetwinsize(
            &theirs,
            Winsize { ws_row: self.rows, ws_col: self.columns, ws_xpixel: 0, ws_ypixel: 0 },
        )?;
        Ok((ours, theirs))
    }
}

/// The streams from consecutive ranks to one destination.
pub struct Tap {
    first: u32,
    /// Our end of each stream, until it closes.
    streams: Vec<Option<OwnedFd>>,
    ready: OwnedFd,
    buffer: Vec<u8>,
}

impl Tap {
    /// Makes a stream for each of `ranks`, and returns their ends too.
    ///
    /// Given a `terminal`, they are terminals like it, so that the C library writes a line at a time.
    pub fn new(ranks: Range<u32>, terminal: Option<Terminal>) -> io::Result<(Self, Vec<OwnedFd>)> {
        let ready = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let (mut streams, mut ends) = (Vec::new(), Vec::new());
        for index in 0..ranks.len() as u64 {
            let (ours, theirs) = match terminal.map(Terminal::open) {
                Some(Ok(pair)) => pair,
                // A host has few terminals to give, and a pipe loses nothing but promptness.
                Some(Err(_)) | None => io::pipe().map(|(ours, theirs)| (ours.into(), theirs.into()))?,
            };
            ioctl_fionbio(&ours, true)?;
            epoll::add(&ready, &ours, epoll::EventData::new_u64(index), epoll::EventFlags::IN)?;
            streams.push(Some(ours));
            ends.push(theirs);
        }
        Ok((Self { first: ranks.start, streams, ready, buffer: vec![0; CHUNK] }, ends))
    }

    /// Carries output until `stop` is readable, and then what the streams still hold.
    pub fn carry(&mut self, stop: impl AsFd, sink: &mut impl Sink) -> Result<(), Errno> {
        epoll::add(&self.ready, stop, epoll::EventData::new_u64(STOP), epoll::EventFlags::IN)?;
        let mut events = Vec::with_capacity(64);
        loop {
            let wait = sink.due().and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
            events.clear();
            rustix::io::retry_on_intr(|| epoll::wait(&self.ready, spare_capacity(&mut events), wait.as_ref()))?;
            for event in &events {
                match event.data.u64() {
                    STOP => return self.drain(sink),
                    index => _ = self.read(index as usize, sink)?,
                }
            }
            sink.flush()?;
        }
    }

    fn drain(&mut self, sink: &mut impl Sink) -> Result<(), Errno> {
        for index in 0..self.streams.len() {
            for _ in 0..LAST_READS {
                if !self.read(index, sink)? {
                    break;
                }
            }
            if self.streams[index].is_some() {
                sink.take(Rank(self.first + index as u32), &[])?;
            }
        }
        sink.flush()
    }

    /// Passes on one read of a stream, and says whether there may be more.
    fn read(&mut self, index: usize, sink: &mut impl Sink) -> Result<bool, Errno> {
        let Some(stream) = &self.streams[index] else { return Ok(false) };
        let count = match rustix::io::retry_on_intr(|| rustix::io::read(stream, &mut self.buffer[..])) {
            Ok(count @ 1..) => count,
            Err(Errno::AGAIN) => return Ok(false),
            // A terminal ends with an error, where a pipe ends with nothing.
            Ok(0) | Err(_) => {
                epoll::delete(&self.ready, stream)?;
                self.streams[index] = None;
                0
            }
        };
        sink.take(Rank(self.first + index as u32), &self.buffer[..count]).map(|()| true)
    }
}
