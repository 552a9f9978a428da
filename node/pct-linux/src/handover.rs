//! What a PCT gets from whoever starts it, beside the link: its settings, a job's terms, and then its ranks'
//! descriptors. On a standing machine the last two come from yod, on a socket of the job's own.
//!
//! They come over a private socket, because a command line must not show the key, and a link cannot carry descriptors.

use crate::Heritage;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, ReturnFlags, SendFlags, SocketFlags, SocketType, sockopt};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};
use serde::{Deserialize, Serialize};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;
use wire::{Bytes, JobId, Nid, Rank};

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
    /// The node is a standing machine's, and serves one job after another.
    pub standing: bool,
    /// The node is within a Slurm step, all of whose processes may get the signals that are meant for the ranks.
    pub in_step: bool,
}

/// What a job needs of a Linux node beside its description.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// Whether ranks get a file for `libsmartmap`.
    pub smartmap: bool,
    /// Directories to remove at the end, since whoever made them may have been killed.
    pub scratch: Vec<Bytes>,
    /// Files whose paths start with one of these are removed at the end too.
    pub litter: Vec<Bytes>,
    /// What the ranks inherit from yod.
    pub heritage: Heritage,
}

#[derive(Debug, Serialize, Deserialize)]
enum Message {
    Settings(Settings),
    /// With the socket that the job's terms and ranks come on.
    Job(JobId),
    Terms(Terms),
    Rank(Rank),
}

/// The starter's end of the socket.
#[derive(Debug)]
pub struct Sender(OwnedFd);

impl Sender {
    /// Makes the socket with `settings` waiting in it, and returns the PCT's end too.
    pub fn new(settings: Settings) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = socket_pair()?;
        let sender = Self(ours);
        sender.send(&Message::Settings(settings), &[])?;
        Ok((sender, theirs))
    }

    /// Makes a socket for `job` alone to the PCT of a standing machine, and returns the end that yod is to send on.
    pub fn open_for(&self, job: JobId) -> io::Result<OwnedFd> {
        let (ours, theirs) = socket_pair()?;
        self.send(&Message::Job(job), &[theirs.as_fd()])?;
        Ok(ours)
    }

    /// Gives the PCT the job's terms.
    pub fn set_terms(&self, terms: &Terms) -> io::Result<()> {
        self.send(&Message::Terms(terms.clone()), &[])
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

/// A socket from [`Sender::open_for`].
impl From<OwnedFd> for Sender {
    fn from(socket: OwnedFd) -> Self {
        Self(socket)
    }
}

/// The sending end, and the PCT's.
fn socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let (ours, theirs) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    sockopt::set_socket_timeout(&ours, sockopt::Timeout::Send, Some(SEND_LIMIT))?;
    Ok((ours, theirs))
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

    /// A standing machine's next job, and its socket.
    pub fn job(&self) -> io::Result<(JobId, Self)> {
        match self.receive()?.map(|(message, mut descriptors)| (message, descriptors.pop())) {
            Some((Message::Job(job), Some(socket))) => Ok((job, Self(socket))),
            _ => Err(io::Error::other("a job's socket is missing")),
        }
    }

    /// A job's first message.
    pub fn terms(&self) -> io::Result<Terms> {
        match self.receive()? {
            Some((Message::Terms(terms), _)) => Ok(terms),
            _ => Err(io::Error::other("the job's terms are missing")),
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
