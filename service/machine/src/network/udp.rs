//! A UDP socket that moves many datagrams with one system call.

use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use rustix::net::sockopt::{self, Ipv4PathMtuDiscovery};
use std::io::{self, ErrorKind, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Mutex;

/// The most that one system call sends, or puts in one buffer: Linux treats it as one IP packet on the way.
const MAX_BATCH: usize = 65_487;
const RECEIVE_BUFFER: usize = 64 << 10;
const RECEIVE_BUFFERS: usize = 16;
/// Room for the windows of many peers. The host may grant less.
const SOCKET_BUFFER: usize = 8 << 20;
/// The headers of IP and UDP.
const IPV4_OVERHEAD: usize = 28;
const IPV6_OVERHEAD: usize = 48;
/// What any path is taken to carry when the host knows no better: the least that IPv6 allows.
const SAFE_MTU: u32 = 1280;

pub struct Udp {
    socket: UdpSocket,
    state: UdpSocketState,
    buffers: Mutex<Vec<u8>>,
}

impl Udp {
    pub fn new(socket: UdpSocket) -> io::Result<Udp> {
        let state = UdpSocketState::new((&socket).into())?;
        // If a path turns out narrower than its first hop, fragments are better than silence.
        sockopt::set_ip_mtu_discover(&socket, Ipv4PathMtuDiscovery::WANT)?;
        sockopt::set_socket_send_buffer_size_force(&socket, SOCKET_BUFFER)
            .or_else(|_| sockopt::set_socket_send_buffer_size(&socket, SOCKET_BUFFER))?;
        sockopt::set_socket_recv_buffer_size_force(&socket, SOCKET_BUFFER)
            .or_else(|_| sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER))?;
        Ok(Udp { socket, state, buffers: Mutex::new(vec![0; RECEIVE_BUFFERS * RECEIVE_BUFFER]) })
    }

    /// The longest datagram that reaches `to` in one piece, as far as this host knows. Nothing is sent.
    pub fn longest(&self, to: SocketAddr) -> usize {
        let mtu = || -> io::Result<u32> {
            let mut from = self.socket.local_addr()?;
            from.set_port(0);
            let asker = UdpSocket::bind(from)?;
            asker.connect(to)?;
            Ok(if from.is_ipv4() { sockopt::ip_mtu(&asker)? } else { sockopt::ipv6_mtu(&asker)? })
        };
        let overhead = if to.ip().to_canonical().is_ipv4() { IPV4_OVERHEAD } else { IPV6_OVERHEAD };
        (mtu().unwrap_or(SAFE_MTU) as usize).saturating_sub(overhead)
    }

    /// Sends `datagrams`, without waiting. What cannot be sent is lost, as it might be anywhere on the way.
    pub fn send(&self, to: SocketAddr, datagrams: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        // A batch is datagrams of one size, and perhaps a shorter one.
        let (mut batch, mut size) = (Vec::new(), 0);
        for datagram in datagrams {
            let datagram = datagram.as_ref();
            let fits = (1..=size).contains(&datagram.len())
                && batch.len().is_multiple_of(size)
                && batch.len() + datagram.len() <= MAX_BATCH.min(size * self.state.max_gso_segments());
            if !fits {
                self.send_batch(to, &batch, size);
                batch.clear();
                size = datagram.len();
            }
            batch.extend_from_slice(datagram);
        }
        self.send_batch(to, &batch, size);
    }

    fn send_batch(&self, destination: SocketAddr, batch: &[u8], size: usize) {
        let send = |contents| {
            let transmit = Transmit { destination, ecn: None, contents, segment_size: Some(size), src_ip: None };
            self.state.try_send((&self.socket).into(), &transmit)
        };
        if !batch.is_empty()
            && send(batch).is_err_and(|error| error.kind() != ErrorKind::WouldBlock)
            && batch.len() > size
        {
            // Not every device and path takes a batch.
            batch.chunks(size).for_each(|datagram| _ = send(datagram));
        }
    }

    /// Reads once, without waiting, and gives `take` each datagram with its source.
    pub fn receive(&self, mut take: impl FnMut(SocketAddr, &[u8])) {
        let mut buffers = self.buffers.lock().unwrap();
        let mut buffers = Vec::from_iter(buffers.chunks_mut(RECEIVE_BUFFER).map(IoSliceMut::new));
        let mut arrivals = [RecvMeta::default(); RECEIVE_BUFFERS];
        let count = self.state.recv((&self.socket).into(), &mut buffers, &mut arrivals).unwrap_or(0);
        for (buffer, arrival) in buffers.iter().zip(&arrivals[..count]) {
            buffer[..arrival.len].chunks(arrival.stride.max(1)).for_each(|datagram| take(arrival.addr, datagram));
        }
    }
}

impl AsFd for Udp {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
