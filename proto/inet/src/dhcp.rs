//! A DHCP client (RFC 2131).

use crate::{BROADCAST, Lease, Mac, NEVER, Out, SECOND};
use core::net::Ipv4Addr;
use link::Nanos;
use link::frame::{self, Address};
use oorandom::Rand32;
use qk_abi::boot::Ip;
use smoltcp::wire::{
    DHCP_CLIENT_PORT, DHCP_SERVER_PORT, DhcpMessageType as Kind, DhcpOpCode, DhcpPacket, DhcpRepr, EthernetAddress,
};

// Options (RFC 2132).
const SUBNET_MASK: u8 = 1;
const ROUTER: u8 = 3;
const MTU: u8 = 26;
const LEASE_TIME: u8 = 51;
const MESSAGE_TYPE: u8 = 53;
const SERVER: u8 = 54;
const RENEWAL_TIME: u8 = 58;
const REBINDING_TIME: u8 = 59;
const WANTED: [u8; 6] = [SUBNET_MASK, ROUTER, MTU, LEASE_TIME, RENEWAL_TIME, REBINDING_TIME];

const MAGIC: u32 = 0x6382_5363;
/// Relays may drop a shorter message (RFC 1542, section 2.1).
const MESSAGE_LEN: usize = 300;

/// The wait for a first answer, which doubles with each try. A switch may drop all frames for half a minute after a
/// link comes up, so it stays short.
const FIRST_WAIT: Nanos = SECOND;
const MAX_DOUBLINGS: u32 = 3;
/// After this many requests for an offer, we look for another.
const MAX_REQUESTS: u32 = 4;
/// The least wait between two tries to renew. No lease counts as shorter either.
const MIN_RENEWAL: Nanos = 10 * SECOND;

#[derive(Clone, Copy)]
enum State {
    Selecting,
    Requesting { server: Ipv4Addr, offered: Ipv4Addr },
    Bound { lease: Lease, server: Address, rebind_at: Nanos, ends_at: Nanos },
}

/// One interface's dealings with DHCP servers.
pub struct Client {
    mac: Mac,
    random: Rand32,
    state: State,
    /// The number of the exchange under way. It stays the same over all tries, so a slow answer still counts.
    exchange: u32,
    tries: u32,
    /// When the first of those tries was made, and when the last.
    began_at: Nanos,
    sent_at: Nanos,
    deadline: Nanos,
}

impl Client {
    /// A client that starts at its first tick.
    pub fn new(mac: Mac, seed: u64) -> Client {
        let mut random = Rand32::new(seed);
        let exchange = random.rand_u32();
        Client { mac, random, state: State::Selecting, exchange, tries: 0, began_at: 0, sent_at: 0, deadline: 0 }
    }

    pub fn lease(&self) -> Option<Lease> {
        if let State::Bound { lease, .. } = self.state { Some(lease) } else { None }
    }

    pub fn deadline(&self) -> Nanos {
        self.deadline
    }

    /// Starts a new exchange, whose first message is due at `deadline`.
    fn enter(&mut self, state: State, deadline: Nanos) {
        (self.state, self.exchange, self.tries, self.deadline) = (state, self.random.rand_u32(), 0, deadline);
    }

    pub fn tick(&mut self, now: Nanos, out: Out) {
        if now < self.deadline {
            return;
        }
        match self.state {
            State::Requesting { .. } if self.tries == MAX_REQUESTS => self.enter(State::Selecting, now),
            State::Bound { ends_at, .. } if ends_at <= now => self.enter(State::Selecting, now),
            _ => {}
        }
        if self.tries == 0 {
            self.began_at = now;
        }
        self.deadline = match self.state {
            // Section 4.4.5: half the time that is left of this stage.
            State::Bound { rebind_at, ends_at, .. } => {
                let limit = if now < rebind_at { rebind_at } else { ends_at };
                limit.min(now + ((limit - now) / 2).max(MIN_RENEWAL))
            }
            // Nodes that were switched on together must not keep asking together.
            _ => {
                let wait = FIRST_WAIT << self.tries.min(MAX_DOUBLINGS);
                now + wait + Nanos::from(self.random.rand_u32()) % (wait / 4)
            }
        };
        (self.tries, self.sent_at) = (self.tries.saturating_add(1), now);
        self.send(now, out);
    }

    fn send(&self, now: Nanos, out: Out) {
        let everyone = Address { mac: BROADCAST, ip: Ipv4Addr::BROADCAST.octets(), port: DHCP_SERVER_PORT };
        let none = Ipv4Addr::UNSPECIFIED;
        let (message_type, client_ip, to, offer) = match self.state {
            State::Selecting => (Kind::Discover, none, everyone, None),
            State::Requesting { server, offered } => (Kind::Request, none, everyone, Some((server, offered))),
            State::Bound { lease, server, rebind_at, .. } => {
                (Kind::Request, lease.ip.address, if now < rebind_at { server } else { everyone }, None)
            }
        };
        let message = DhcpRepr {
            message_type,
            transaction_id: self.exchange,
            secs: (now.saturating_sub(self.began_at) / SECOND).try_into().unwrap_or(u16::MAX),
            client_hardware_address: EthernetAddress(self.mac),
            client_ip,
            your_ip: none,
            server_ip: none,
            router: None,
            subnet_mask: None,
            relay_agent_ip: none,
            broadcast: false,
            requested_ip: offer.map(|(_, offered)| offered),
            client_identifier: None,
            server_identifier: offer.map(|(server, _)| server),
            parameter_request_list: Some(&WANTED),
            dns_servers: None,
            max_size: None,
            lease_duration: None,
            renew_duration: None,
            rebind_duration: None,
            additional_options: &[],
        };
        let mut frame = [0; frame::HEADERS + MESSAGE_LEN];
        let from = Address { mac: self.mac, ip: client_ip.octets(), port: DHCP_CLIENT_PORT };
        message.emit(&mut DhcpPacket::new_unchecked(frame::wrap(&mut frame, from, to))).expect("its options are few");
        out(&frame);
    }

    /// Takes a datagram for the client's port, whose frame came from `hop`.
    pub fn receive(&mut self, now: Nanos, hop: Mac, datagram: &[u8], out: Out) -> Option<()> {
        let reply = Reply(DhcpPacket::new_checked(datagram).ok()?);
        let is_ours = reply.0.opcode() == DhcpOpCode::Reply
            && reply.0.magic_number() == MAGIC
            && reply.0.transaction_id() == self.exchange
            && reply.0.client_hardware_address().0 == self.mac;
        let [kind] = reply.option(MESSAGE_TYPE).filter(|_| is_ours && self.tries > 0)?;
        let sender = reply.option(SERVER).map(Ipv4Addr::from_octets);
        match (Kind::from(kind), self.state) {
            (Kind::Offer, State::Selecting) => {
                self.state = State::Requesting { server: sender?, offered: reply.address()? };
                (self.tries, self.deadline) = (0, now);
                self.tick(now, out);
            }
            (_, State::Selecting) => {}
            (_, State::Requesting { server, .. }) if sender.is_some_and(|sender| sender != server) => {}
            (Kind::Ack, State::Requesting { server, .. }) => self.bind(&reply, hop, server)?,
            (Kind::Ack, State::Bound { server, .. }) => self.bind(&reply, hop, sender.unwrap_or(server.ip.into()))?,
            // After a pause, or a server that offers what it then refuses would keep both sides busy.
            (Kind::Nak, _) => self.enter(State::Selecting, now + FIRST_WAIT),
            _ => {}
        }
        Some(())
    }

    fn bind(&mut self, reply: &Reply, hop: Mac, server: Ipv4Addr) -> Option<()> {
        let address = reply.address()?;
        // Without a mask, every address is tried directly.
        let prefix = reply.option(SUBNET_MASK).map_or(0, |mask| u32::from_be_bytes(mask).leading_ones() as u8);
        let router = reply.option(ROUTER).map(Ipv4Addr::from_octets).filter(|&router| Ip::is_host(router));
        let lease = Lease { ip: Ip { address, prefix, router }, mtu: reply.option(MTU).map(u16::from_be_bytes) };

        let time = |option| reply.option(option).map(u32::from_be_bytes).filter(|&seconds| seconds != u32::MAX);
        let span = |option| time(option).map(|seconds| Nanos::from(seconds) * SECOND);
        let [renew_at, rebind_at, ends_at] = span(LEASE_TIME).map_or([NEVER; 3], |whole| {
            let whole = whole.max(MIN_RENEWAL);
            let within = |option, limit| span(option).filter(|span| (SECOND..limit).contains(span));
            let rebind = within(REBINDING_TIME, whole).unwrap_or(whole / 8 * 7);
            let renew = within(RENEWAL_TIME, rebind).unwrap_or(rebind.min(whole / 2));
            [renew, rebind, whole].map(|span| self.sent_at.saturating_add(span))
        });
        let server = Address { mac: hop, ip: server.octets(), port: DHCP_SERVER_PORT };
        self.enter(State::Bound { lease, server, rebind_at, ends_at }, renew_at);
        Some(())
    }
}

/// A server's message. smoltcp's own reading of one leaves out the MTU, and the routers if there are several.
struct Reply<'a>(DhcpPacket<&'a [u8]>);

impl Reply<'_> {
    /// The start of an option.
    fn option<const LEN: usize>(&self, kind: u8) -> Option<[u8; LEN]> {
        self.0.options().find(|option| option.kind == kind)?.data.first_chunk().copied()
    }

    fn address(&self) -> Option<Ipv4Addr> {
        Some(self.0.your_ip()).filter(|&address| Ip::is_host(address))
    }
}
