//! The socket calls. Unix sockets are served on the node, and all others by the host.

use crate::files::unix::UnixSocket;
use crate::files::{Description, FileSystem, OpenFlags, Received, Sink, Socket, Source, metadata};
use crate::signal::Signal;
use crate::user::{UserPtr, UserSlice};
use crate::{Task, errno::Errno};
use alloc::{format, string::String, sync::Arc, vec::Vec};
use linux_raw_sys::net::{AF_UNIX, MSG_CMSG_CLOEXEC, MSG_CTRUNC, MSG_DONTWAIT, MSG_NOSIGNAL, SCM_RIGHTS, SOL_SOCKET};
use qk_abi::layout::PAGE;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The size of `struct sockaddr_storage`.
const MAX_ADDRESS: usize = 128;

/// The longest option, and the most control data.
const MAX_EXTRA: usize = PAGE as usize;

/// The most descriptors in one message, as on Linux.
const MAX_RIGHTS: usize = 253;

/// The bits of `socket`'s type that are not flags.
const KIND: u32 = 0xf;

/// `struct msghdr`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Message {
    address: u64,
    address_len: i32,
    padding: u32,
    vectors: u64,
    count: usize,
    control: UserSlice,
    flags: u32,
    tail: u32,
}

/// `struct cmsghdr`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Control {
    len: usize,
    level: u32,
    kind: u32,
}

/// Calls `operation` with the socket that `fd` refers to.
fn with_socket<T>(
    task: &Task,
    fd: i32,
    operation: impl FnOnce(&dyn Socket, &Description) -> Result<T, Errno>,
) -> Result<T, Errno> {
    let description = task.files().get(fd)?;
    operation(description.file().socket().ok_or(Errno::NOTSOCK)?, &description)
}

/// Copies in the `len` bytes at `address`, if they are no more than `limit`.
fn read_bounded(task: &Task, address: u64, len: i32, limit: usize) -> Result<Vec<u8>, Errno> {
    let len = usize::try_from(len).ok().filter(|&len| len <= limit).ok_or(Errno::INVAL)?;
    UserSlice::new(address, len).read_to_vec(task)
}

/// Stores as much of `address` as fits in `capacity` bytes at `to`, and returns its whole length.
fn store_address(task: &Task, address: &[u8], to: u64, capacity: i32) -> Result<i32, Errno> {
    let len = usize::try_from(capacity).map_err(|_| Errno::INVAL)?.min(address.len());
    UserSlice::new(to, len).write(task, &address[..len])?;
    Ok(address.len() as i32)
}

fn return_address(task: &Task, address: &[u8], to: u64, len: UserPtr<i32>) -> Result<(), Errno> {
    len.write(task, &store_address(task, address, to, len.read(task)?)?)
}

fn new_name() -> String {
    format!("socket:[{}]", metadata::unique_number())
}

/// `socket(2)`.
pub fn socket(task: &Task, family: u32, kind: u32, protocol: u32) -> Result<i32, Errno> {
    let flags = OpenFlags::of_descriptor(kind & !KIND)? | OpenFlags::RDWR;
    let file = match family {
        AF_UNIX => UnixSocket::new(task, kind & KIND, protocol)?,
        _ => task.job().remote().socket(task, family, kind & KIND, protocol)?,
    };
    task.files().add(file, flags, new_name().into_bytes())
}

/// `socketpair(2)`.
pub fn socketpair(task: &Task, family: u32, kind: u32, protocol: u32, fds: UserPtr<[i32; 2]>) -> Result<(), Errno> {
    let flags = OpenFlags::of_descriptor(kind & !KIND)? | OpenFlags::RDWR;
    if family != AF_UNIX {
        return Err(Errno::OPNOTSUPP);
    }
    let pair = UnixSocket::pair(task, kind & KIND, protocol)?;
    task.files().add_pair(task, pair.map(|socket| (socket as _, flags, new_name())), fds)
}

/// `bind(2)`.
pub fn bind(task: &Task, fd: i32, address: u64, len: i32) -> Result<(), Errno> {
    with_socket(task, fd, |socket, _| socket.bind(task, &read_bounded(task, address, len, MAX_ADDRESS)?))
}

/// `connect(2)`.
pub fn connect(task: &Task, fd: i32, address: u64, len: i32) -> Result<(), Errno> {
    with_socket(task, fd, |socket, description| {
        socket.connect(task, &read_bounded(task, address, len, MAX_ADDRESS)?, description.is_nonblocking())
    })
}

/// `listen(2)`.
pub fn listen(task: &Task, fd: i32, backlog: i32) -> Result<(), Errno> {
    with_socket(task, fd, |socket, _| socket.listen(task, backlog))
}

/// `accept4(2)`.
pub fn accept4(task: &Task, fd: i32, address: u64, len: UserPtr<i32>, flags: u32) -> Result<i32, Errno> {
    let flags = OpenFlags::of_descriptor(flags)? | OpenFlags::RDWR;
    let (file, peer) = with_socket(task, fd, |socket, description| socket.accept(task, description.is_nonblocking()))?;
    if address != 0 {
        return_address(task, &peer, address, len)?;
    }
    task.files().add(file, flags, new_name().into_bytes())
}

/// `shutdown(2)`.
pub fn shutdown(task: &Task, fd: i32, how: u32) -> Result<(), Errno> {
    with_socket(task, fd, |socket, _| socket.shutdown(task, how))
}

/// `getsockname(2)`.
pub fn getsockname(task: &Task, fd: i32, address: u64, len: UserPtr<i32>) -> Result<(), Errno> {
    return_address(task, &with_socket(task, fd, |socket, _| socket.local_address(task))?, address, len)
}

/// `getpeername(2)`.
pub fn getpeername(task: &Task, fd: i32, address: u64, len: UserPtr<i32>) -> Result<(), Errno> {
    return_address(task, &with_socket(task, fd, |socket, _| socket.peer_address(task))?, address, len)
}

/// `getsockopt(2)`.
pub fn getsockopt(task: &Task, fd: i32, level: u32, name: u32, to: u64, len: UserPtr<i32>) -> Result<(), Errno> {
    with_socket(task, fd, |socket, _| {
        let capacity = usize::try_from(len.read(task)?).map_err(|_| Errno::INVAL)?.min(MAX_EXTRA);
        let mut value = socket.option(task, level, name, capacity)?;
        value.truncate(capacity);
        UserSlice::new(to, capacity).write(task, &value)?;
        len.write(task, &(value.len() as i32))
    })
}

/// `setsockopt(2)`.
pub fn setsockopt(task: &Task, fd: i32, level: u32, name: u32, value: u64, len: i32) -> Result<(), Errno> {
    with_socket(task, fd, |socket, _| socket.set_option(task, level, name, &read_bounded(task, value, len, MAX_EXTRA)?))
}

fn waiting(description: &Description, flags: u32) -> u32 {
    flags | if description.is_nonblocking() { MSG_DONTWAIT } else { 0 }
}

/// Sends `data` to the address `to`, which may be null or empty, with the control messages in `control`.
fn send(
    task: &Task,
    fd: i32,
    data: &[UserSlice],
    to: (u64, i32),
    control: UserSlice,
    flags: u32,
) -> Result<usize, Errno> {
    let sent = with_socket(task, fd, |socket, description| {
        let to = (to.0 != 0 && to.1 != 0).then(|| read_bounded(task, to.0, to.1, MAX_ADDRESS)).transpose()?;
        let (source, flags) = (Source::user(task, data), waiting(description, flags));
        match description.downcast::<UnixSocket>() {
            Some(unix) => unix.send_with(task, &source, to.as_deref(), flags, read_rights(task, control)?),
            None if control.is_empty() => socket.send(task, &source, to.as_deref(), flags),
            None => Err(Errno::OPNOTSUPP),
        }
    });
    if sent == Err(Errno::PIPE) && flags & MSG_NOSIGNAL == 0 {
        task.raise(Signal::PIPE);
    }
    sent
}

/// The descriptors that the control messages in `control` pass.
fn read_rights(task: &Task, control: UserSlice) -> Result<Vec<Arc<Description>>, Errno> {
    if control.len() > MAX_EXTRA {
        return Err(Errno::NOBUFS);
    }
    let bytes = control.read_to_vec(task)?;
    let (mut rights, mut rest) = (Vec::new(), &bytes[..]);
    while let Ok((header, _)) = Control::read_from_prefix(rest) {
        let is_rights = (header.level, header.kind) == (SOL_SOCKET, SCM_RIGHTS);
        let fds = rest.get(size_of::<Control>()..header.len).filter(|_| is_rights).ok_or(Errno::INVAL)?;
        for fd in fds.as_chunks().0 {
            rights.push(task.files().get_any(i32::from_ne_bytes(*fd))?);
        }
        rest = rest.get(header.len.next_multiple_of(align_of::<Control>())..).unwrap_or_default();
    }
    if rights.len() > MAX_RIGHTS { Err(Errno::INVAL) } else { Ok(rights) }
}

/// `sendto(2)`.
pub fn sendto(task: &Task, fd: i32, data: UserSlice, flags: u32, address: u64, len: i32) -> Result<usize, Errno> {
    send(task, fd, &[data], (address, len), UserSlice::default(), flags)
}

/// `sendmsg(2)`.
pub fn sendmsg(task: &Task, fd: i32, message: UserPtr<Message>, flags: u32) -> Result<usize, Errno> {
    let message = message.read(task)?;
    let data = UserSlice::read_iovecs(task, UserPtr::new(message.vectors), message.count)?;
    send(task, fd, &data, (message.address, message.address_len), message.control, flags)
}

/// `struct mmsghdr`.
#[repr(C)]
pub struct CountedMessage(Message, u32);

/// `sendmmsg(2)`, which glibc's resolver needs.
pub fn sendmmsg(
    task: &Task,
    fd: i32,
    messages: UserPtr<CountedMessage>,
    count: u32,
    flags: u32,
) -> Result<usize, Errno> {
    let count = count.min(linux_raw_sys::general::UIO_MAXIOV) as usize;
    for index in 0..count {
        let message = messages.at(index).cast::<Message>();
        let sent = sendmsg(task, fd, message, flags).and_then(|len| message.at(1).cast().write(task, &(len as u32)));
        if let Err(errno) = sent {
            return if index == 0 { Err(errno) } else { Ok(index) };
        }
    }
    Ok(count)
}

fn receive(task: &Task, fd: i32, data: &[UserSlice], flags: u32) -> Result<Received, Errno> {
    with_socket(task, fd, |socket, description| {
        socket.receive(task, &mut Sink::user(task, data), waiting(description, flags & !MSG_CMSG_CLOEXEC))
    })
}

/// `recvfrom(2)`.
pub fn recvfrom(
    task: &Task,
    fd: i32,
    data: UserSlice,
    flags: u32,
    address: u64,
    len: UserPtr<i32>,
) -> Result<usize, Errno> {
    let received = receive(task, fd, &[data], flags)?;
    if address != 0 {
        return_address(task, &received.from, address, len)?;
    }
    Ok(received.len)
}

/// `recvmsg(2)`.
pub fn recvmsg(task: &Task, fd: i32, at: UserPtr<Message>, flags: u32) -> Result<usize, Errno> {
    let mut message = at.read(task)?;
    let received =
        receive(task, fd, &UserSlice::read_iovecs(task, UserPtr::new(message.vectors), message.count)?, flags)?;
    if message.address != 0 {
        message.address_len = store_address(task, &received.from, message.address, message.address_len)?;
    }
    let room = message.control.len().saturating_sub(size_of::<Control>()) / size_of::<i32>();
    let install = |right: &Arc<Description>| task.files().insert(right.clone(), 0, flags & MSG_CMSG_CLOEXEC != 0).ok();
    let fds: Vec<i32> = received.rights.iter().take(room).map_while(install).collect();
    let header = Control { len: size_of::<Control>() + size_of_val(&fds[..]), level: SOL_SOCKET, kind: SCM_RIGHTS };
    if fds.is_empty() {
        message.control = message.control.take(0);
    } else {
        message.control.write(task, &[header.as_bytes(), fds.as_bytes()].concat())?;
        message.control = message.control.take(header.len.next_multiple_of(align_of::<Control>()));
    }
    message.flags = received.flags | if fds.len() < received.rights.len() { MSG_CTRUNC } else { 0 };
    at.write(task, &message)?;
    Ok(received.len)
}
