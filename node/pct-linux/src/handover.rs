//! What a PCT gets from whoever starts it, beside the link: its settings, and then its ranks' descriptors.
//!
//! They come over a private socket, because a command line must not show the key, and a link cannot carry descriptors.

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, ReturnFlags, SendFlags, SocketFlags, SocketType, sockopt};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};
use serde::{Deserialize, Serialize};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;
use wire::{Bytes, Nid, Rank};

/// Longer than any message: the longest is a list of processors and a few paths.
const MAX_MESSAGE: usize = 32 << 10;

/// A PCT that takes nothing for this long never will.
const SEND_LIMIT: Duration = Duration::from_secs(60);

/// How many descriptors a rank is given.
pub(crate) const DESCRIPTORS: usize = 4;

const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(DESCRIPTORS));

/// A rank's first descriptors: its three standard streams, and its PMI-1 socket.
pub type Descriptors = [OwnedFd; DESCRIPTORS];

/// What a PCT cannot find out for itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// The node's id.
    pub nid: Nid,
    /// The machine's key.
    pub key: [u8; 16],
    /// How many cores the node has.
    pub cores: u32,
    /// The processor that is each of them, or `None` if the host has too few, so that Linux must share them out.
    pub cpus: Option<Vec<u32>>,
    /// The bytes of memory that its ranks may count on.
    pub memory: u64,
    /// The host's nodes have more cores than it does, so a rank that waits should yield.
    pub crowded: bool,
    /// Whether ranks get a file for `libsmartmap`.
    pub smartmap: bool,
    /// Directories to remove at the end, since whoever made them may have been killed.
    pub scratch: Vec<Bytes>,
    /// Files whose paths start with one of these are removed at the end too.
    pub litter: Vec<Bytes>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Message {
    Settings(Settings),
    Rank(Rank),
}

/// The starter's end of the socket.
#[derive(Debug)]
pub struct Sender(OwnedFd);

impl Sender {
    /// Makes the socket with `settings` waiting in it, and returns the PCT's end too.
    pub fn new(settings: Settings) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        sockopt::set_socket_timeout(&ours, sockopt::Timeout::Send, Some(SEND_LIMIT))?;
        let sender = Self(ours);
        sender.send(&Message::Settings(settings), &[])?;
        Ok((sender, theirs))
    }

    /// Gives the PCT the descriptors of all its ranks. It is not ready before it has them.
    pub fn give(&self, ranks: impl Iterator<Item = (Rank, Descriptors)>) -> io::Result<()> {
        for (rank, descriptors) in ranks {
            self.send(&Message::Rank(rank), &descriptors.each_ref().map(AsFd::as_fd))?;
        }
        self.close();
        Ok(())
    }

    /// Tells the PCT that no more is coming.
    pub fn close(&self) {
        _ = net::shutdown(&self.0, net::Shutdown::Write);
    }

    fn send(&self, message: &Message, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(descriptors));
        let bytes = wire::encode(message);
        retry_on_intr(|| net::sendmsg(&self.0, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    }
}

/// The PCT's end.
#[derive(Debug)]
pub(crate) struct Receiver(pub OwnedFd);

impl Receiver {
    /// The first message.
    pub fn settings(&self) -> io::Result<Settings> {
        match self.receive()? {
            Some((Message::Settings(settings), _)) => Ok(settings),
            _ => Err(io::Error::other("its settings are missing")),
        }
    }

    /// The next rank's descriptors, or `None` after the last.
    pub fn rank(&self) -> io::Result<Option<(Rank, Descriptors)>> {
        match self.receive()?.map(|(message, descriptors)| (message, descriptors.try_into())) {
            Some((Message::Rank(rank), Ok(descriptors))) => Ok(Some((rank, descriptors))),
            Some(_) => Err(io::Error::other("a rank's descriptors are missing")),
            None => Ok(None),
        }
    }

    fn receive(&self) -> io::Result<Option<(Message, Vec<OwnedFd>)>> {
        let (mut bytes, mut space) = (vec![0; MAX_MESSAGE], [MaybeUninit::uninit(); CONTROL_BYTES]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let receive =
            || net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC);
        let len = match retry_on_intr(receive)? {
            received if received.flags.contains(ReturnFlags::CTRUNC) => return Err(Errno::MFILE.into()),
            received if received.bytes == 0 => return Ok(None),
            received => received.bytes,
        };
        let descriptors = control.drain().flat_map(|message| match message {
            RecvAncillaryMessage::ScmRights(descriptors) => descriptors.collect(),
            _ => Vec::new(),
        });
        Ok(Some((wire::decode(&bytes[..len]).map_err(io::Error::other)?, descriptors.collect())))
    }
}
