//! Feeding rank 0 the input that yod lends, and telling yod how much it has read.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::pipe::{PIPE_BUF, fcntl_setpipe_size};
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

/// How often to look whether a pipe is empty that the rank has enlarged.
const LOOK: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

/// The thread that writes to the rank.
pub struct Feeder {
    pieces: Sender<Vec<u8>>,
    stop: PipeWriter,
    thread: JoinHandle<()>,
}

impl Feeder {
    /// Returns what the rank is to read too. `on_taken` gets the count of bytes that it has read of each piece.
    pub fn start(on_taken: impl Fn(usize) + Send + 'static) -> io::Result<(Self, OwnedFd)> {
        let ((input, to_rank), (stopped, stop), (pieces, queued)) =
            (io::pipe()?, io::pipe()?, mpsc::channel::<Vec<u8>>());
        // A pipe of one page has room only when it is empty, which is the one way to wait for that.
        fcntl_setpipe_size(&to_rank, PIPE_BUF)?;
        let thread = thread::Builder::new().name("input".into()).spawn(move || {
            for piece in queued.iter().take_while(|piece| !piece.is_empty()) {
                on_taken(feed(&piece, &to_rank, &stopped));
            }
        })?;
        Ok((Self { pieces, stop, thread }, input.into()))
    }

    /// Takes the next piece. An empty one ends the input.
    pub fn offer(&self, piece: Vec<u8>) {
        _ = self.pieces.send(piece);
    }

    /// Waits until it has been told how much the rank, which has ended, read of the last piece.
    pub fn finish(self) {
        drop((self.pieces, self.stop));
        _ = self.thread.join();
    }
}

/// Waits until the rank has read `piece`, has closed its input, or is `stopped`. Returns how much it has read.
fn feed(piece: &[u8], mut to_rank: &PipeWriter, stopped: &PipeReader) -> usize {
    let mut written = 0;
    for page in piece.chunks(PIPE_BUF) {
        if to_rank.write_all(page).is_err() {
            break;
        }
        written += page.len();
        if !wait_for_room(to_rank, stopped) {
            break;
        }
    }
    let unread = || ioctl_fionread(to_rank).unwrap_or(0) as usize;
    while unread() > 0 && wait_for_room(to_rank, stopped) {
        _ = poll(&mut [PollFd::new(stopped, PollFlags::IN)], Some(&LOOK));
    }
    written.saturating_sub(unread())
}

/// Returns whether the rank may read more.
fn wait_for_room(to_rank: &PipeWriter, stopped: &PipeReader) -> bool {
    let mut awaited = [PollFd::new(to_rank, PollFlags::OUT), PollFd::new(stopped, PollFlags::IN)];
    retry_on_intr(|| poll(&mut awaited, None)) == Ok(1) && awaited[0].revents() == PollFlags::OUT
}
