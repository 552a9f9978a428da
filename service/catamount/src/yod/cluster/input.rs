//! Lending yod's standard input to a rank on another host.
//!
//! A piece is looked at and sent, and is taken from the input only as far as the rank has read it. So a script's later
//! commands get the rest, as they do after a job on one host.

use crate::yod::streams::tap::CHUNK;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, SeekFrom, fstat, seek, tell};
use rustix::io::{Errno, ioctl_fionread, pread, read};
use rustix::pipe::{SpliceFlags, tee};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::{io, thread};

/// yod's end.
pub struct Lender {
    source: Arc<Source>,
    /// Tells the thread that looks how much the rank has read.
    taken: Sender<usize>,
}

struct Source {
    input: OwnedFd,
    kind: FileType,
}

impl Lender {
    /// Gives `send` each piece of `input` once the last has been taken, and then an empty one.
    pub fn start(input: OwnedFd, send: impl Fn(Vec<u8>) + Send + 'static) -> io::Result<Self> {
        let source = Arc::new(Source { kind: FileType::from_raw_mode(fstat(&input)?.st_mode), input });
        let (looked_at, (taken, answers), (copies, copy)) = (Arc::clone(&source), mpsc::channel(), io::pipe()?);
        thread::Builder::new().name("input".into()).spawn(move || {
            loop {
                let mut piece = vec![0; CHUNK];
                let len = looked_at.look(&mut piece, &copies, &copy);
                piece.truncate(len);
                send(piece);
                if len == 0 || answers.recv() != Ok(len) {
                    return;
                }
            }
        })?;
        Ok(Self { source, taken })
    }

    /// The rank has read `count` bytes of the last piece. This does not wait.
    pub fn taken(&self, count: usize) {
        let Source { input, kind } = &*self.source;
        match kind {
            FileType::RegularFile => _ = seek(input, SeekFrom::Current(count as i64)),
            // Another reader may have been quicker.
            FileType::Fifo => match count.min(ioctl_fionread(input).unwrap_or(0) as usize) {
                0 => {}
                count => _ = read(input, &mut vec![0; count][..]),
            },
            _ => {}
        }
        _ = self.taken.send(count);
    }
}

impl Source {
    /// Waits for input, and copies it. Only what can neither seek nor be copied is taken at once. An error is the end.
    fn look(&self, piece: &mut [u8], copies: &io::PipeReader, copy: &io::PipeWriter) -> usize {
        loop {
            let looked = match self.kind {
                FileType::RegularFile => tell(&self.input).and_then(|at| pread(&self.input, &mut *piece, at)),
                FileType::Fifo => match tee(&self.input, copy, piece.len(), SpliceFlags::empty()) {
                    Ok(len @ 1..) => read(copies, &mut piece[..len]),
                    other => other,
                },
                _ => read(&self.input, &mut *piece),
            };
            match looked {
                Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&self.input, PollFlags::IN)], None),
                looked => return looked.unwrap_or(0),
            }
        }
    }
}
