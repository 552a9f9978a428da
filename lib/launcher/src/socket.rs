//! The PMI-1 socket that a rank inherits.

use std::ffi::{c_int, c_long};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use wire::smartmap::PMI_DESCRIPTOR;

/// Above the numbers that scripts choose for themselves.
const LOWEST_COPY: c_int = 10;

/// A descriptor, and the socket that it stood for. The program may close it, and use the number for another file.
#[derive(Debug, Clone, Copy)]
pub struct Socket {
    descriptor: c_int,
    identity: (u64, u64),
}

impl Socket {
    /// The socket, unless a wrapper has closed it or another launcher has its own elsewhere.
    pub fn inherited() -> Option<Self> {
        std::env::var("PMI_FD").ok().filter(|number| number.parse() == Ok(PMI_DESCRIPTOR))?;
        Some(Self { descriptor: PMI_DESCRIPTOR, identity: identity(PMI_DESCRIPTOR)? })
    }

    /// The same socket under a number of its own, which is never closed.
    pub fn copy(self) -> Option<Self> {
        // SAFETY: it touches no memory.
        let descriptor = unsafe { libc::fcntl(self.descriptor, libc::F_DUPFD_CLOEXEC, LOWEST_COPY) };
        (descriptor >= 0).then_some(Self { descriptor, ..self })
    }

    /// Whether the descriptor still stands for it.
    pub fn is_open(self) -> bool {
        identity(self.descriptor) == Some(self.identity)
    }

    /// Sends `line`, and returns the line that answers it.
    pub fn exchange(self, mut line: &[u8]) -> Option<String> {
        while !line.is_empty() {
            // SAFETY: it reads only `line`.
            let send = || unsafe { libc::send(self.descriptor, line.as_ptr().cast(), line.len(), libc::MSG_NOSIGNAL) };
            line = &line[transfer(send)?..];
        }
        let (mut answer, mut buffer) = (Vec::new(), [0; 2048]);
        while answer.pop_if(|last| *last == b'\n').is_none() {
            // SAFETY: it writes only `buffer`.
            let len = transfer(|| unsafe { libc::read(self.descriptor, buffer.as_mut_ptr().cast(), buffer.len()) })?;
            answer.extend_from_slice(&buffer[..len]);
        }
        String::from_utf8(answer).ok()
    }
}

/// The descriptor's device and inode, if it is a socket.
fn identity(descriptor: c_int) -> Option<(u64, u64)> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: it writes only `status`, and all of it when it succeeds.
    let status = unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    (status.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some((status.st_dev, status.st_ino))
}

/// The bytes that `call` moved, unless the socket has failed or closed.
fn transfer(mut call: impl FnMut() -> isize) -> Option<usize> {
    loop {
        match usize::try_from(call()) {
            Ok(len) => return (len != 0).then_some(len),
            Err(_) if io::Error::last_os_error().kind() == ErrorKind::Interrupted => {}
            Err(_) => return None,
        }
    }
}

/// MPICH shuts the socket down in `MPI_Finalize`, which would end every copy of it too. It also closes it, and that is
/// enough. Each library that uses this crate exports the function, so it is there with or without `libsmartmap`.
#[unsafe(no_mangle)]
extern "C" fn shutdown(descriptor: c_int, how: c_int) -> c_int {
    if descriptor == PMI_DESCRIPTOR && crate::socket().is_some_and(|ours| identity(descriptor) == Some(ours.identity)) {
        return 0;
    }
    // SAFETY: it touches no memory. Looking for libc's function would not be safe in a signal handler.
    unsafe { libc::syscall(libc::SYS_shutdown, c_long::from(descriptor), c_long::from(how)) as c_int }
}
