//! Messages on a Unix stream socket, each a line of JSON that descriptors may go with.

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::{self, MaybeUninit};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// Longer than the status of the largest machine.
const MAX_LINE: usize = 16 << 20;

/// Linux passes at most 253 descriptors at once.
const DESCRIPTORS_AT_ONCE: usize = 128;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(DESCRIPTORS_AT_ONCE));

/// Sends `message`. Each batch of `descriptors` rides on a space before it.
pub(super) fn send(mut socket: &UnixStream, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
    for batch in descriptors.chunks(DESCRIPTORS_AT_ONCE) {
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(batch));
        retry_on_intr(|| net::sendmsg(socket, &[IoSlice::new(b" ")], &mut control, SendFlags::NOSIGNAL))?;
    }
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

/// What has been read from a socket and not yet taken.
#[derive(Debug, Default)]
pub(super) struct Reader {
    bytes: Vec<u8>,
    descriptors: Vec<OwnedFd>,
}

impl Reader {
    /// The next message, or `None` if the other end has closed.
    pub fn receive<T: DeserializeOwned>(&mut self, socket: &UnixStream) -> io::Result<Option<T>> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.bytes[searched..].iter().position(|&byte| byte == b'\n') {
                return Ok(Some(serde_json::from_slice(self.bytes.drain(..=searched + end).as_slice())?));
            }
            searched = self.bytes.len();
            if self.bytes.len() > MAX_LINE {
                return Err(Errno::MSGSIZE.into());
            }
            if !self.read(socket)? {
                return Ok(None);
            }
        }
    }

    /// The descriptors that have come.
    pub fn take_descriptors(&mut self) -> Vec<OwnedFd> {
        mem::take(&mut self.descriptors)
    }

    fn read(&mut self, socket: &UnixStream) -> io::Result<bool> {
        let (mut bytes, mut space) = ([0; 16 << 10], [MaybeUninit::uninit(); CONTROL_BYTES]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let receive =
            || net::recvmsg(socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC);
        let len = match retry_on_intr(receive) {
            Ok(received) if received.flags.contains(ReturnFlags::CTRUNC) => return Err(Errno::MFILE.into()),
            Err(Errno::CONNRESET) => 0,
            received => received?.bytes,
        };
        self.bytes.extend(&bytes[..len]);
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                self.descriptors.extend(descriptors);
            }
        }
        Ok(len > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::fd::AsFd;

    #[test]
    fn more_descriptors_arrive_than_linux_passes_at_once_and_lines_stay_apart() {
        let ((ours, theirs), mut reader) = (UnixStream::pair().unwrap(), Reader::default());
        send(&ours, &"first\nline", &[io::stderr().as_fd(); 300]).unwrap();
        send(&ours, &"second", &[]).unwrap();
        drop(ours);
        assert_eq!(reader.receive(&theirs).unwrap(), Some("first\nline".to_owned()));
        assert_eq!(reader.take_descriptors().len(), 300);
        assert_eq!(reader.receive(&theirs).unwrap(), Some("second".to_owned()));
        assert_eq!(reader.receive::<String>(&theirs).unwrap(), None);
    }
}
