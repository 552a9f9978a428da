//! What yod, the PCT and `libportals` tell each other on Linux nodes, where each rank runs Portals in its own process.
//!
//! The PCT makes one memfd for the job, which every rank inherits: see [`Launch`] and [`Layout`]. In a job of several
//! nodes each rank also inherits a UDP socket. Neither has a name in the file system, so nothing outlives the job.

use crate::ending::{Flow, Traffic};
use crate::{Nid, Rank, RankMap};
use alloc::{string::String, vec::Vec};
use core::net::{Ipv4Addr, SocketAddrV4};
use core::sync::atomic::{AtomicU32, AtomicU64};
use core::{fmt, str::FromStr};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher24;

/// The variable that holds a rank's [`Launch`].
pub const VARIABLE: &str = "YOD_PORTALS_LAUNCH";

/// Where the ranks of a job of several Linux nodes are, and what happens to their datagrams.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    /// Where they are.
    pub addresses: Addresses,
    /// The text of `YOD_LINK_FAULTS`, or none.
    pub faults: String,
}

/// Gives each rank's address without a table of ranks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Addresses {
    /// All nodes are on one host, and each rank has an address of its own in 127.0.0.0/8.
    Loopback {
        /// Every rank's port. yod holds it at 127.0.0.1, so no other job is given it.
        port: u16,
        /// A random number that chooses rank 0's address.
        origin: u32,
    },
    /// Each node is a host, where its ranks have consecutive ports.
    Hosts {
        /// Each host with its lowest rank, in rank order.
        hosts: Vec<(Rank, Host)>,
    },
}

/// Where the ranks of one host receive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    /// The address of its lowest rank.
    pub first: SocketAddrV4,
    /// How many ports it holds from there on.
    pub ports: u16,
    /// The longest datagram that its interface sends in one piece.
    pub max_datagram: u16,
}

impl Addresses {
    /// The addresses that ranks get leave out those at both ends of the network, which other software uses.
    const FIRST: u32 = Ipv4Addr::new(127, 2, 0, 0).to_bits();
    const COUNT: u32 = 252 << 16;

    /// The most that UDP carries over IPv4.
    pub const MAX_DATAGRAM: u16 = 65_507;

    /// Where `rank` receives.
    pub fn of(&self, rank: Rank) -> SocketAddrV4 {
        match *self {
            Self::Loopback { port, origin } => SocketAddrV4::new(
                Ipv4Addr::from_bits(Self::FIRST + (origin % Self::COUNT + rank.0) % Self::COUNT),
                port,
            ),
            Self::Hosts { ref hosts } => match hosts[..hosts.partition_point(|&(first, _)| first <= rank)].last() {
                Some((lowest, Host { first, .. })) => {
                    SocketAddrV4::new(*first.ip(), first.port().wrapping_add((rank.0 - lowest.0) as u16))
                }
                None => SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0),
            },
        }
    }

    /// Which of the first `size` ranks sends from `address`.
    pub fn sender(&self, address: SocketAddrV4, size: u32) -> Option<Rank> {
        let rank = match *self {
            Self::Loopback { origin, .. } => {
                let index = address.ip().to_bits().checked_sub(Self::FIRST).filter(|&index| index < Self::COUNT)?;
                (index + Self::COUNT - origin % Self::COUNT) % Self::COUNT
            }
            Self::Hosts { ref hosts } => hosts.iter().find_map(|(lowest, Host { first, ports, .. })| {
                let offset = address.port().checked_sub(first.port()).filter(|offset| offset < ports)?;
                (address.ip() == first.ip()).then(|| lowest.0.saturating_add(offset.into()))
            })?,
        };
        (rank < size).then_some(Rank(rank))
    }

    /// Whether a rank may send from other ports than its own, and still be known as the [`sender`](Self::sender).
    pub fn allows_any_port(&self) -> bool {
        matches!(self, Self::Loopback { .. })
    }

    /// The longest datagram that reaches every rank in one piece.
    pub fn max_datagram(&self) -> usize {
        let hosts = if let Self::Hosts { hosts } = self { &hosts[..] } else { &[] };
        hosts.iter().map(|(_, host)| host.max_datagram).fold(Self::MAX_DATAGRAM, u16::min).into()
    }

    /// Whether a datagram can change on its way.
    pub fn can_damage(&self) -> bool {
        matches!(self, Self::Hosts { .. })
    }
}

/// The secret that a job's datagrams are authenticated with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(pub [u8; 16]);

impl Key {
    /// The length of an obituary. The link's datagrams are longer.
    pub const OBITUARY: usize = size_of::<u32>() + size_of::<u64>();

    /// The key of the job with `token`, which tells nothing of the machine's.
    pub fn of_job(machine: &[u8; 16], token: u64) -> Self {
        Self(siphasher::sip128::SipHasher24::new_with_key(machine).hash(&token.to_le_bytes()).as_bytes())
    }

    /// The datagram with which a PCT answers for `rank` once that has ended. It stays true, so a replay does no harm.
    pub fn obituary(&self, rank: Rank) -> Vec<u8> {
        let rank = rank.0.to_le_bytes();
        [&rank[..], &SipHasher24::new_with_key(&self.0).hash(&rank).to_le_bytes()].concat()
    }

    /// The rank whose obituary `datagram` is.
    pub fn deceased(&self, datagram: &[u8]) -> Option<Rank> {
        let rank = Rank(u32::from_le_bytes(*datagram.first_chunk().filter(|_| datagram.len() == Self::OBITUARY)?));
        (datagram == self.obituary(rank)).then_some(rank)
    }
}

/// What a rank is told, as the text of [`VARIABLE`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Launch {
    /// The inherited descriptor of the node's file.
    pub descriptor: i32,
    /// The file's inode number, which shows whether the descriptor is still that file.
    pub inode: u64,
    /// The rank's place on its node.
    pub local: u32,
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{}", self.descriptor, self.inode, self.local)
    }
}

impl FromStr for Launch {
    type Err = core::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut fields = text.splitn(3, ',');
        let mut field = || fields.next().unwrap_or_default();
        Ok(Self { descriptor: field().parse()?, inode: field().parse()?, local: field().parse()? })
    }
}

/// What all ranks of a node are told, in its file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    /// The node.
    pub nid: Nid,
    /// Which rank runs where.
    pub map: RankMap,
    /// The job's token.
    pub token: u64,
    /// The job's user.
    pub uid: u32,
    /// The job's key.
    pub key: Key,
    /// The PCT's process id. Its descendants may read each other's memory.
    pub pct: i32,
    /// The job's network and the descriptor of each local rank's socket, or why there are none.
    pub network: Result<(Network, Vec<i32>), String>,
    /// Whether the host has more ranks than cores, so that a rank that waits should yield.
    pub crowded: bool,
    /// Who drives progress.
    pub progress: Progress,
}

/// Who drives a rank's progress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    /// Its callers, and sleeping threads while those are absent.
    Callers,
    /// A thread that polls, on this processor if the host has one to spare.
    Poller(Option<u32>),
}

/// The node's file: a [`Board`], a [`Seat`] for each rank, a ring for each rank, and then the encoded [`Setup`]. All
/// but the last start as zeros.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    /// How many ranks the node holds.
    pub ranks: u32,
}

impl Layout {
    /// The bytes in a ring.
    pub const RING: usize = 256 << 10;

    /// Where local rank `local` has its seat.
    pub fn seat(self, local: u32) -> usize {
        size_of::<Board>() + local as usize * size_of::<Seat>()
    }

    /// Where it has its ring.
    pub fn ring(self, local: u32) -> usize {
        self.seat(self.ranks) + local as usize * Self::RING
    }

    /// Where the setup begins.
    pub fn setup(self) -> usize {
        self.ring(self.ranks)
    }
}

/// Keeps a value out of its neighbours' cache lines.
#[derive(Debug)]
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

/// The start of the node's file.
#[derive(Debug)]
#[repr(C, align(128))]
pub struct Board {
    /// How many ranks the node holds.
    pub ranks: AtomicU32,
    /// Rises after any [`Seat::life`] has changed. Whoever raises it then rings every bell.
    pub changes: AtomicU32,
}

/// What a rank shares with its node. Positions in the ring count bytes from its creation.
#[derive(Debug)]
#[repr(C)]
pub struct Seat {
    /// How many processes have opened Portals as this rank, or [`Seat::ENDED`].
    pub life: AtomicU32,
    /// A futex, which is [`Seat::ASLEEP`] while the rank wants to be woken, and is cleared by whoever does that.
    pub bell: AtomicU32,
    /// What the ring's writers share.
    pub pen: Apart<Pen>,
    /// The end of what has been written to the ring.
    pub written: Apart<AtomicU64>,
    /// The end of what has been read.
    pub read: Apart<AtomicU64>,
    /// The rank's traffic, in the order of [`Seat::counts`].
    pub traffic: [AtomicU64; 8],
}

/// The right to write to a ring.
#[derive(Debug)]
#[repr(C)]
pub struct Pen {
    /// Zero, or one more than the local rank that has it.
    pub holder: AtomicU32,
    /// [`Seat::read`] when a writer last had to look.
    pub read: AtomicU64,
}

impl Seat {
    /// As `life`: the rank has ended.
    pub const ENDED: u32 = u32::MAX;
    /// As `bell`: the rank wants to be woken.
    pub const ASLEEP: u32 = 1;

    /// The parts of `traffic` that a rank counts.
    pub fn counts(traffic: &mut Traffic) -> [&mut u64; 8] {
        let Traffic { sent, received, local, retransmitted, rejected, .. } = traffic;
        let [[a, b], [c, d], [e, f]] = [sent, received, local].map(|Flow { messages, bytes }| [messages, bytes]);
        [a, b, c, d, e, f, retransmitted, rejected]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_have_loopback_addresses_of_their_own_wherever_they_start() {
        for origin in [0, Addresses::COUNT - 2, u32::MAX] {
            let addresses = Addresses::Loopback { port: 7, origin };
            let all = [0, 1, 2, 3].map(|rank| addresses.of(Rank(rank)));
            assert!(all.iter().all(|address| address.ip().is_loopback()));
            let senders = all.map(|address| addresses.sender(address, 3).map(|rank| rank.0));
            assert_eq!(senders, [Some(0), Some(1), Some(2), None]);
            assert_eq!(addresses.sender(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 7), 3), None);
        }
    }

    #[test]
    fn ranks_of_uneven_hosts_have_consecutive_ports_and_the_narrowest_path_counts() {
        let host = |first: &str, ports, max_datagram| Host { first: first.parse().unwrap(), ports, max_datagram };
        let hosts = [(0, host("10.0.0.7:2000", 3, 8972)), (3, host("10.0.0.2:2001", 1, 1472))];
        let addresses = Addresses::Hosts { hosts: hosts.map(|(rank, host)| (Rank(rank), host)).into() };
        for (rank, address) in (0..).map(Rank).zip(["10.0.0.7:2000", "10.0.0.7:2001", "10.0.0.7:2002", "10.0.0.2:2001"])
        {
            let address = address.parse().unwrap();
            assert_eq!((addresses.of(rank), addresses.sender(address, 4)), (address, Some(rank)));
        }
        for stranger in ["10.0.0.7:2003", "10.0.0.2:2000", "10.0.0.3:2001"] {
            assert_eq!(addresses.sender(stranger.parse().unwrap(), 4), None);
        }
        assert_eq!(addresses.max_datagram(), 1472);
    }

    #[test]
    fn only_the_jobs_own_whole_obituary_is_believed() {
        let [key, other] = [1, 2].map(|token| Key::of_job(&[9; 16], token));
        let obituary = key.obituary(Rank(5));
        assert_eq!((key.deceased(&obituary), other.deceased(&obituary)), (Some(Rank(5)), None));
        for index in 0..obituary.len() {
            let mut damaged = obituary.clone();
            damaged[index] ^= 1;
            assert_eq!((key.deceased(&damaged), key.deceased(&obituary[..index])), (None, None));
        }
    }
}
