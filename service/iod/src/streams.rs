//! Pipes, terminals and sockets: moving data without waiting, and keeping a node's idea of their readiness true.
//!
//! Every notice about a stream is sent under its lock, with events polled just before. So the node's last word is
//! never older than ours, and the watcher need only speak when the events differ from those last told.

use crate::dispatch::{Outcome, Service, reply};
use crate::handles::{Open, Origin, proc_path};
use crate::{files, lock, sockets, sys};
use rustix::event::{self, PollFd, PollFlags, Timespec};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::net::{SocketType, sockopt};
use std::os::fd::OwnedFd;
use std::sync::Mutex;
use wire::io::{Answer, Arrival, Kind, MAX_DATA, Notice, StreamOp, Tag, Transport, data};

/// The device `/dev/ptmx`, each opening of which is a new terminal.
const PTY_MASTER: (u32, u32) = (5, 2);

/// The state of a stream.
pub struct Stream {
    transport: Transport,
    /// Whether reading or writing it might wait after all, and so is a worker's job.
    blocking: bool,
    told: Mutex<Told>,
}

/// What the node knows.
struct Told {
    /// Whether it has been told of the stream at all.
    introduced: bool,
    events: PollFlags,
    /// The bytes that it will take unasked.
    granted: usize,
}

/// What has been taken from a stream.
#[derive(Default)]
struct Taken {
    granted: bool,
    whole: usize,
    from: Vec<u8>,
    data: Vec<u8>,
}

impl Taken {
    fn from_socket(fd: &OwnedFd, len: usize, flags: i32) -> io::Result<Self> {
        let mut data = vec![0; len];
        let (whole, from) = sys::receive(fd, &mut data, flags)?;
        data.truncate(whole);
        Ok(Self { granted: false, whole, from, data })
    }

    fn arrival(&self) -> Arrival<'_> {
        Arrival { granted: self.granted, whole: self.whole as u32, from: data(&self.from), data: data(&self.data) }
    }
}

impl Stream {
    /// The state for `fd`, which can be polled.
    pub fn new(fd: &OwnedFd, file_type: FileType, origin: Origin) -> io::Result<Self> {
        let (transport, blocking) = match file_type {
            FileType::Socket if sockopt::socket_type(fd)? == SocketType::STREAM => (Transport::Bytes, false),
            FileType::Socket => (Transport::Datagrams, false),
            FileType::Fifo => (Transport::Pipe, origin == Origin::Shared),
            _ => (Transport::Pipe, origin == Origin::Shared || !rustix::termios::isatty(fd)),
        };
        Ok(Self { transport, blocking, told: Mutex::new(Told { introduced: false, events: events(fd), granted: 0 }) })
    }

    /// How a node is to see it at first.
    pub fn kind(&self) -> Kind {
        Kind::Stream(self.transport, lock(&self.told).events.bits())
    }
}

/// The events that hold for `fd` now.
pub fn events(fd: &OwnedFd) -> PollFlags {
    let mut polled = [PollFd::new(fd, PollFlags::IN | PollFlags::PRI | PollFlags::OUT | PollFlags::RDHUP)];
    match io::retry_on_intr(|| event::poll(&mut polled, Some(&Timespec::default()))) {
        Ok(_) => polled[0].revents(),
        // Claiming too much costs the node only a request.
        Err(_) => PollFlags::IN | PollFlags::OUT,
    }
}

/// Exchanges an inherited pipe or terminal for an opening of our own, which can be non-blocking without making the
/// user's shell so too.
pub fn make_private(fd: OwnedFd) -> io::Result<(OwnedFd, Origin)> {
    let stat = fs::fstat(&fd)?;
    let reopens = FileType::from_raw_mode(stat.st_mode) == FileType::Fifo
        || rustix::termios::isatty(&fd) && (fs::major(stat.st_rdev), fs::minor(stat.st_rdev)) != PTY_MASTER;
    let flags = (fs::fcntl_getfl(&fd)? & OFlags::ACCMODE) | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    // A FIFO whose writers have gone would not report that to a new opening.
    let private =
        (reopens && !events(&fd).contains(PollFlags::HUP)).then(|| fs::open(proc_path(&fd), flags, Mode::empty()));
    Ok(if let Some(Ok(private)) = private { (private, Origin::Opened) } else { (fd, Origin::Shared) })
}

/// Whether `op` must be left to a worker.
pub fn may_block(open: &Open, op: &StreamOp) -> bool {
    open.stream.as_ref().is_some_and(|stream| stream.blocking)
        && matches!(op, StreamOp::Receive { .. } | StreamOp::Send { .. })
}

/// Notes that the node knows of the stream, and tells it what has happened meanwhile.
pub fn introduce(service: &Service, open: &Open) {
    if let Some(stream) = &open.stream {
        lock(&stream.told).introduced = true;
    }
    look(service, open);
}

/// As [`introduce`], for a node that takes `events` to hold.
pub fn introduce_as(service: &Service, open: &Open, events: u16) {
    if let Some(stream) = &open.stream {
        lock(&stream.told).events = PollFlags::from_bits_retain(events);
    }
    introduce(service, open);
}

/// Tells the node of any change.
pub fn look(service: &Service, open: &Open) {
    if let Some(stream) = &open.stream {
        let mut told = lock(&stream.told);
        if told.introduced {
            publish(service, open, &mut told, None, None);
        }
    }
}

/// Does `op`, and answers it.
pub fn serve(service: &Service, open: &Open, tag: Option<Tag>, op: StreamOp) {
    let node = open.owner.node;
    let Some(stream) = &open.stream else { return service.answer(node, tag, Err(Errno::NOTSOCK)) };
    let (mut taken, mut seen, mut buffer) = (None, None, Vec::new());

    // A socket is read under the lock, which keeps what was asked for in order with what was granted. A pipe is not,
    // since the watcher must never wait for one that blocks.
    let mut held = (stream.transport != Transport::Pipe).then(|| lock(&stream.told));
    let datagram = if stream.transport == Transport::Datagrams { libc::MSG_TRUNC } else { 0 };
    let outcome = match (op, &mut held) {
        (StreamOp::Receive { len }, held) => files::bounded(len.into())
            .and_then(|len| match held {
                Some(_) => Taken::from_socket(&open.fd, len, datagram),
                None => read_pipe(&open.fd, stream.blocking, len),
            })
            .map(|got| {
                let count = got.whole as u64;
                taken = (count > 0 || datagram != 0).then_some(got);
                Answer::Number(count)
            }),
        (StreamOp::Send { data, .. }, None) => write_pipe(&open.fd, stream.blocking, data),
        (_, None) => Err(Errno::NOTSOCK),
        (StreamOp::Look { len, flags }, Some(_)) => match flags as i32 & (libc::MSG_PEEK | libc::MSG_OOB) {
            0 => Err(Errno::INVAL),
            flags => files::bounded(len.into())
                .and_then(|len| Taken::from_socket(&open.fd, len, flags | datagram))
                .map(|got| Answer::Seen(seen.insert(got).arrival())),
        },
        (StreamOp::Grant(bytes), Some(told)) if stream.transport == Transport::Bytes => {
            told.granted = (told.granted + bytes as usize).min(MAX_DATA);
            Ok(Answer::Done)
        }
        (op, Some(_)) => sockets::serve(service, open, op, &mut buffer),
    };

    let accepted = if let Ok(Answer::Accepted(opened, _)) = outcome { Some(opened) } else { None };
    let mut told = held.unwrap_or_else(|| lock(&stream.told));
    publish(service, open, &mut told, tag.map(|tag| (tag, outcome)), taken);
    drop(told);
    service.introduce(node, accepted);
}

/// Sends a notice, if there is anything to say.
fn publish(service: &Service, open: &Open, told: &mut Told, answer: Option<(Tag, Outcome)>, mut taken: Option<Taken>) {
    let mut now = events(&open.fd);
    let mut answer = answer.map(|(tag, outcome)| reply(tag, outcome));
    loop {
        if taken.is_none() && now.contains(PollFlags::IN) {
            taken = take_granted(&open.fd, told);
            now = events(&open.fd);
        }
        if answer.is_none() && taken.is_none() && now == told.events {
            return;
        }
        told.events = now;
        let arrival = taken.as_ref().map(Taken::arrival);
        let notice = Notice::Stream { handle: open.handle, events: now.bits(), reply: answer.take(), arrival };
        service.tell(open.owner.node, &notice);
        if taken.take().is_none() {
            return;
        }
    }
}

/// Takes what the node has room for. An end or an error is left in the socket, for the rank's own call to find.
fn take_granted(fd: &OwnedFd, told: &mut Told) -> Option<Taken> {
    if told.granted == 0 {
        return None;
    }
    let len = io::ioctl_fionread(fd).ok().filter(|&len| len > 0)?.min(told.granted as u64);
    let taken = Taken::from_socket(fd, len as usize, 0).ok().filter(|taken| taken.whole > 0)?;
    told.granted -= taken.whole;
    Some(Taken { granted: true, ..taken })
}

fn read_pipe(fd: &OwnedFd, blocking: bool, len: usize) -> io::Result<Taken> {
    if blocking && !events(fd).intersects(PollFlags::IN | PollFlags::HUP | PollFlags::ERR) {
        return Err(Errno::AGAIN);
    }
    let mut data = vec![0; len];
    let whole = io::read(fd, &mut data)?;
    data.truncate(whole);
    Ok(Taken { whole, data, ..Taken::default() })
}

fn write_pipe(fd: &OwnedFd, blocking: bool, mut bytes: &[u8]) -> Outcome<'static> {
    if blocking {
        if !events(fd).intersects(PollFlags::OUT | PollFlags::HUP | PollFlags::ERR) {
            return Err(Errno::AGAIN);
        }
        // Readiness promises room for no more.
        bytes = &bytes[..bytes.len().min(rustix::pipe::PIPE_BUF)];
    }
    io::write(fd, bytes).map(|count| Answer::Number(count as u64))
}
