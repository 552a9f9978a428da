//! The operations that only sockets have.

use crate::dispatch::{Outcome, Service};
use crate::handles::{Open, Origin};
use crate::{streams, sys};
use rustix::event::PollFlags;
use rustix::io::{self, Errno};
use rustix::net::{self, AddressFamily, Protocol, Shutdown, SocketFlags, SocketType};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::{mem::offset_of, num::NonZeroU32, os::fd::OwnedFd};
use wire::io::{Answer, StreamOp, data};

/// The flags of `send(2)` that are passed on.
const SEND_FLAGS: i32 = libc::MSG_OOB | libc::MSG_DONTROUTE | libc::MSG_EOR | libc::MSG_MORE | libc::MSG_CONFIRM;

/// The longest value of an option.
const MAX_OPTION: u32 = 4096;

/// `socket(2)`.
pub fn create(family: u32, kind: u32, protocol: u32) -> io::Result<OwnedFd> {
    match (family as i32, kind as i32) {
        (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM | libc::SOCK_DGRAM) => {}
        (libc::AF_INET | libc::AF_INET6, _) => return Err(Errno::SOCKTNOSUPPORT),
        (libc::AF_NETLINK, _) if protocol as i32 == libc::NETLINK_ROUTE => {}
        (libc::AF_NETLINK, _) => return Err(Errno::PROTONOSUPPORT),
        _ => return Err(Errno::AFNOSUPPORT),
    }
    let (family, kind) = (AddressFamily::from_raw(family as u16), SocketType::from_raw(kind));
    let protocol = NonZeroU32::new(protocol).map(Protocol::from_raw);
    net::socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, protocol)
}

/// Whether closing `fd` may wait for a peer.
pub fn lingers(fd: &OwnedFd) -> bool {
    net::sockopt::socket_linger(fd).is_ok_and(|time| time.is_some_and(|time| !time.is_zero()))
}

/// `address`, with loopback in place of a TCP socket's "every interface".
///
/// The host's other interfaces are not the node's, and Open MPI listens on all of them whichever it is told to use. A
/// program that wants to be reached from outside can still name one.
fn keep_private(fd: &OwnedFd, address: &[u8]) -> Vec<u8> {
    let mut address = address.to_vec();
    let (start, loopback) = match net::sockopt::socket_domain(fd) {
        Ok(AddressFamily::INET) => (offset_of!(libc::sockaddr_in, sin_addr), &Ipv4Addr::LOCALHOST.octets()[..]),
        Ok(AddressFamily::INET6) => (offset_of!(libc::sockaddr_in6, sin6_addr), &Ipv6Addr::LOCALHOST.octets()[..]),
        _ => return address,
    };
    if let Some(host) = address.get_mut(start..start + loopback.len())
        && host.iter().all(|&byte| byte == 0)
        && net::sockopt::socket_type(fd) == Ok(SocketType::STREAM)
    {
        host.copy_from_slice(loopback);
    }
    address
}

/// Does `op`, with `buffer` to hold what it answers.
pub fn serve<'b>(service: &Service, open: &Open, op: StreamOp, buffer: &'b mut Vec<u8>) -> Outcome<'b> {
    let fd = &open.fd;
    match op {
        StreamOp::Send { flags, to, data } => {
            let count = sys::send(fd, data, flags as i32 & SEND_FLAGS, to.map(|to| &to[..]))?;
            return Ok(Answer::Number(count as u64));
        }
        // These two would wait on an inherited socket, whose flags are not ours to set.
        StreamOp::Accept | StreamOp::Connect { .. } if open.origin == Origin::Shared => Err(Errno::OPNOTSUPP),
        StreamOp::Accept => {
            let (connection, peer) = sys::accept(fd)?;
            *buffer = peer;
            return Ok(Answer::Accepted(service.adopt(open.owner, connection, Origin::Opened)?, data(buffer)));
        }
        StreamOp::Address { peer } => {
            *buffer = sys::address(fd, peer)?;
            return Ok(Answer::Data(data(buffer)));
        }
        StreamOp::Option { level, name, len } => {
            *buffer = sys::option(fd, PlainOption::new(level, name)?, len.min(MAX_OPTION))?;
            return Ok(Answer::Data(data(buffer)));
        }
        StreamOp::SetOption { level, name, value } => sys::set_option(fd, PlainOption::new(level, name)?, value),
        StreamOp::Bind(address) => sys::bind(fd, &keep_private(fd, address)),
        StreamOp::Listen(backlog) => net::listen(fd, backlog),
        StreamOp::Connect { address, finish } => match sys::connect(fd, address) {
            Err(Errno::INPROGRESS) if finish && streams::events(fd).contains(PollFlags::OUT) => {
                sys::connect(fd, address)
            }
            other => other,
        },
        StreamOp::Shutdown(how) => match how as i32 {
            libc::SHUT_RD => net::shutdown(fd, Shutdown::Read),
            libc::SHUT_WR => net::shutdown(fd, Shutdown::Write),
            libc::SHUT_RDWR => net::shutdown(fd, Shutdown::Both),
            _ => Err(Errno::INVAL),
        },
        StreamOp::Receive { .. } | StreamOp::Look { .. } | StreamOp::Grant(_) => Err(Errno::INVAL),
    }
    .map(|()| Answer::Done)
}

/// A socket option whose value holds no pointer and no descriptor, which would be taken for iod's own.
#[derive(Debug, Clone, Copy)]
pub struct PlainOption {
    level: i32,
    name: i32,
}

impl PlainOption {
    fn new(level: u32, name: u32) -> io::Result<Self> {
        use libc::*;
        let (level, name) = (level as i32, name as i32);
        let plain = match level {
            SOL_SOCKET => matches!(
                name,
                SO_DEBUG..=SO_SNDTIMEO | SO_BINDTODEVICE | SO_ACCEPTCONN | SO_PROTOCOL | SO_DOMAIN | SO_BUSY_POLL
            ),
            IPPROTO_TCP => matches!(name, TCP_NODELAY..=TCP_CONGESTION | TCP_USER_TIMEOUT | TCP_NOTSENT_LOWAT),
            IPPROTO_UDP => name == UDP_CORK,
            IPPROTO_IP => {
                matches!(name, IP_TOS..=IP_FREEBIND | IP_BIND_ADDRESS_NO_PORT | IP_MULTICAST_IF..=IP_DROP_MEMBERSHIP)
            }
            IPPROTO_IPV6 => matches!(name, IPV6_UNICAST_HOPS..=IPV6_V6ONLY | IPV6_RECVPKTINFO | IPV6_TCLASS),
            SOL_NETLINK => {
                matches!(name, NETLINK_ADD_MEMBERSHIP..=NETLINK_NO_ENOBUFS | NETLINK_CAP_ACK..=NETLINK_GET_STRICT_CHK)
            }
            _ => false,
        };
        plain.then_some(Self { level, name }).ok_or(Errno::NOPROTOOPT)
    }

    /// Its level and name.
    pub fn parts(self) -> (i32, i32) {
        (self.level, self.name)
    }
}
