//! The ranks' standard streams.

mod input;
mod lines;
mod output;

use output::Output;
use rustix::fs::fstat;
use rustix::stdio::{stderr, stdout};
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

/// A rank's descriptors 0, 1 and 2.
pub type RankStreams = [OwnedFd; 3];

/// The threads that carry the ranks' output.
pub struct Streams {
    /// Closed to tell them that the job is over.
    stop: PipeWriter,
    /// Each returns whether it left a line unfinished. The last writes to standard error.
    carriers: Vec<JoinHandle<bool>>,
}

impl Streams {
    /// Makes the streams of `size` ranks. `on_failure` gets the `errno` if their output cannot be written.
    pub fn open(
        size: u32,
        label: bool,
        on_failure: impl Fn(i32) + Clone + Send + 'static,
    ) -> io::Result<(Self, Vec<RankStreams>)> {
        let (out, out_ends) = Output::new(stdout(), size, label, true)?;
        let mut outputs = vec![out];
        // One stream for both keeps a rank's errors in order with its output, and lines whole across the two.
        let err_ends = if is_same_destination()? {
            out_ends.iter().map(OwnedFd::try_clone).collect::<io::Result<_>>()?
        } else {
            let (err, ends) = Output::new(stderr(), size, label, false)?;
            outputs.push(err);
            ends
        };
        let mut ranks = Vec::new();
        for (out, err) in out_ends.into_iter().zip(err_ends) {
            let input = if ranks.is_empty() { input::open()? } else { File::open("/dev/null")?.into() };
            ranks.push([input, out, err]);
        }

        let (stopped, stop) = io::pipe()?;
        let stopped = Arc::new(stopped);
        let carry = |mut output: Output| {
            let (stopped, on_failure) = (Arc::clone(&stopped), on_failure.clone());
            thread::Builder::new().name("output".into()).spawn(move || {
                // The failure is told before the streams close, so it is heard before any rank dies of that.
                output.carry(&*stopped).unwrap_or_else(|errno| on_failure(errno.raw_os_error()));
                output.is_mid_line()
            })
        };
        let carriers = outputs.into_iter().map(carry).collect::<io::Result<_>>()?;
        Ok((Self { stop, carriers }, ranks))
    }

    /// Writes out what the streams hold, however long that takes, and says whether standard error is within a line.
    pub fn drain(self) -> bool {
        drop(self.stop);
        self.carriers.into_iter().fold(false, |_, carrier| carrier.join().unwrap_or(false))
    }
}

fn is_same_destination() -> io::Result<bool> {
    let (out, err) = (fstat(stdout())?, fstat(stderr())?);
    Ok((out.st_dev, out.st_ino) == (err.st_dev, err.st_ino))
}
