//! The ranks' standard streams.
//!
//! Output is read by a [`tap`] on the ranks' host, and written by a [`Printer`] in yod. On one host the first calls the
//! second; between hosts, the agents' tree lies between them.

pub mod input;
mod lines;
mod output;
pub mod tap;

pub use output::Printer;

use rustix::fs::fstat;
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, PipeWriter};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use tap::{Sink, Tap, Terminal};

/// A rank's descriptors 0, 1 and 2.
pub type RankStreams = [OwnedFd; 3];

/// What yod's standard output and standard error are.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Outlets {
    /// Two, or one if both lead to the same place. One stream for both then keeps a rank's errors in order with its
    /// output, and lines whole across the two.
    pub count: usize,
    /// The first, if it is a terminal.
    terminal: Option<Terminal>,
}

impl Outlets {
    /// Those of this process.
    pub fn find() -> io::Result<Self> {
        let (out, err) = (fstat(stdout())?, fstat(stderr())?);
        let count = if (out.st_dev, out.st_ino) == (err.st_dev, err.st_ino) { 1 } else { 2 };
        Ok(Self { count, terminal: Terminal::of(stdout()) })
    }
}

/// The threads that carry the ranks' output.
#[derive(Default)]
pub struct Streams {
    /// Closed to tell them that the job is over.
    stop: Option<PipeWriter>,
    /// Each returns whether it left a line unfinished. The last writes to standard error.
    carriers: Vec<JoinHandle<bool>>,
}

impl Streams {
    /// Makes the streams of `ranks`, which are on this host. The first reads `input`, if there is any.
    ///
    /// `sink` makes the destination for each of the `outlets`. `on_failure` gets the `errno` if one fails.
    pub fn open<S: Sink>(
        ranks: Range<u32>,
        outlets: Outlets,
        mut input: Option<OwnedFd>,
        mut sink: impl FnMut(usize) -> S,
        on_failure: impl Fn(i32) + Clone + Send + 'static,
    ) -> io::Result<(Self, Vec<RankStreams>)> {
        let (out, out_ends) = Tap::new(ranks.clone(), outlets.terminal)?;
        let mut taps = vec![out];
        let err_ends = if outlets.count == 1 {
            out_ends.iter().map(OwnedFd::try_clone).collect::<io::Result<_>>()?
        } else {
            let (err, ends) = Tap::new(ranks, None)?;
            taps.push(err);
            ends
        };
        let mut ends = Vec::new();
        for (out, err) in out_ends.into_iter().zip(err_ends) {
            ends.push([input.take().map_or_else(|| File::open("/dev/null").map(OwnedFd::from), Ok)?, out, err]);
        }

        let (stopped, stop) = io::pipe()?;
        let (stopped, mut streams) = (Arc::new(stopped), Self { stop: Some(stop), carriers: Vec::new() });
        for (outlet, mut tap) in taps.into_iter().enumerate() {
            let stopped = Arc::clone(&stopped);
            streams.carry(sink(outlet), move |sink| tap.carry(&*stopped, sink), on_failure.clone())?;
        }
        Ok((streams, ends))
    }

    /// Adds a thread on which `feed` gives `sink` all the output that there is for the next outlet.
    pub fn carry<S: Sink>(
        &mut self,
        mut sink: S,
        mut feed: impl FnMut(&mut S) -> Result<(), Errno> + Send + 'static,
        on_failure: impl Fn(i32) + Send + 'static,
    ) -> io::Result<()> {
        self.carriers.push(thread::Builder::new().name("output".into()).spawn(move || {
            // The failure is told before the streams close, so it is heard before any rank dies of that.
            feed(&mut sink).unwrap_or_else(|errno| on_failure(errno.raw_os_error()));
            sink.is_mid_line()
        })?);
        Ok(())
    }

    /// Passes on what the streams hold, however long that takes, and says whether standard error is within a line.
    pub fn drain(self) -> bool {
        drop(self.stop);
        self.carriers.into_iter().fold(false, |_, carrier| carrier.join().unwrap_or(false))
    }
}
