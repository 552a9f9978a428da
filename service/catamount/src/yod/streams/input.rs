//! Rank 0's standard input.

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::stdio::stdin;
use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::thread;
use std::time::Duration;

/// Nothing tells a process that it has come to the foreground, so it tries again this often.
const BACKGROUND_RETRY: Duration = Duration::from_millis(200);

/// What rank 0 reads.
///
/// It is yod's own input wherever possible, so nothing is taken from it that the rank did not ask for. But only the
/// foreground process group may read a terminal, so yod does that on the rank's behalf.
pub fn open() -> io::Result<OwnedFd> {
    if !stdin().is_terminal() {
        return stdin().try_clone_to_owned();
    }
    let (reader, writer) = io::pipe()?;
    thread::Builder::new().name("input".into()).spawn(move || relay(writer))?;
    Ok(reader.into())
}

fn relay(mut to: PipeWriter) {
    let mut buffer = [0; 4096];
    loop {
        match rustix::io::read(stdin(), &mut buffer) {
            Ok(count @ 1..) if to.write_all(&buffer[..count]).is_ok() => {}
            Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], None),
            // With SIGTTIN blocked, this is what a background job gets. A terminal that has hung up is no terminal.
            Err(Errno::IO) if stdin().is_terminal() => thread::sleep(BACKGROUND_RETRY),
            Ok(_) | Err(_) => return,
        }
    }
}
