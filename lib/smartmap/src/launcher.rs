//! Requests to yod, over the rank's PMI-1 socket. MPI uses that socket only inside calls that these never overlap.

use std::io::{self, ErrorKind};
use std::sync::LazyLock;
use wire::smartmap::{PMI_DESCRIPTOR, Request};

/// The socket as the program inherited it. A wrapper may have closed it, or another launcher have its own elsewhere.
static INHERITED: LazyLock<Option<(u64, u64)>> = LazyLock::new(|| {
    std::env::var("PMI_FD").is_ok_and(|number| number.parse() == Ok(PMI_DESCRIPTOR)).then(identity).flatten()
});

/// The descriptor's device and inode, if it is a socket.
fn identity() -> Option<(u64, u64)> {
    let status = crate::node::status(PMI_DESCRIPTOR)?;
    (status.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some((status.st_dev, status.st_ino))
}

/// Notes which socket it is, before the program can close it and use the number for another.
pub fn remember() {
    LazyLock::force(&INHERITED);
}

/// Whether the socket is still there.
pub fn is_present() -> bool {
    INHERITED.is_some() && identity() == *INHERITED
}

/// Whether yod's answer is yes.
pub fn ask(request: Request) -> bool {
    exchange(format!("cmd=smartmap request={request}\n").as_bytes())
        .is_some_and(|answer| answer.split_ascii_whitespace().any(|word| word == "rc=0"))
}

/// Waits, outside MPI, until every rank has called.
pub fn barrier() {
    exchange(b"cmd=barrier_in\n");
}

fn exchange(mut line: &[u8]) -> Option<String> {
    if !is_present() {
        return None;
    }
    while !line.is_empty() {
        // SAFETY: it reads only `line`.
        let send = || unsafe { libc::send(PMI_DESCRIPTOR, line.as_ptr().cast(), line.len(), libc::MSG_NOSIGNAL) };
        line = &line[transfer(send)?..];
    }
    let (mut answer, mut buffer) = (Vec::new(), [0; 64]);
    while !answer.ends_with(b"\n") {
        // SAFETY: it writes only `buffer`.
        let len = transfer(|| unsafe { libc::read(PMI_DESCRIPTOR, buffer.as_mut_ptr().cast(), buffer.len()) })?;
        answer.extend_from_slice(&buffer[..len]);
    }
    String::from_utf8(answer).ok()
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
