//! The real transport. Packets for this node go into rings, and others through Portals, which also fetches every large
//! message: within a node that is one copy, from buffer to buffer.

mod portals;
mod remote;
mod ring;

pub use portals::MAX_ENDPOINTS;
pub use remote::{Access, Action, Refusal, Remote};

use crate::protocol::{Address, Event, Fetch, Outcome, Packet, Transport};
use portals::Portals;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, io, iter};

/// The longest message that goes through a ring. Every path takes this much in one packet.
pub const RING_EAGER_LIMIT: usize = 16 << 10;

/// So that busy writers cannot keep a poll from returning.
const PACKETS_A_POLL: usize = 256;

/// The rings of this node's endpoints.
struct Rings {
    ranks: Range<u32>,
    directory: PathBuf,
    ours: ring::Reader,
    theirs: FxHashMap<Address, ring::Writer>,
}

impl Rings {
    /// There are none unless the launcher has named a directory that the node's ranks share.
    fn open(address: Address) -> io::Result<Option<Self>> {
        let number = |name| env::var(name).ok()?.parse::<u32>().ok();
        let ranks = || {
            let first = address.rank().checked_sub(number("MPI_LOCALRANKID")?)?;
            Some(first..first.checked_add(number("MPI_LOCALNRANKS")?)?)
        };
        let (Some(directory), Some(ranks)) = (env::var_os("FI_CATAMOUNT_RINGS").map(PathBuf::from), ranks()) else {
            return Ok(None);
        };
        let path = Self::path(&directory, address);
        let ours =
            ring::Reader::create(&path).map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        Ok(Some(Self { ranks, directory, ours, theirs: FxHashMap::default() }))
    }

    fn path(directory: &Path, owner: Address) -> PathBuf {
        directory.join(format!("catamount-ring-{}-{}", owner.rank(), owner.endpoint()))
    }

    /// Writes to the ring of `to`, or returns `None` if that cannot be reached.
    fn write<'a>(
        &mut self,
        to: Address,
        header: &[u8],
        payload: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Option<Outcome> {
        if !self.ranks.contains(&to.rank()) {
            return None;
        }
        let writer = match self.theirs.entry(to) {
            Entry::Occupied(entry) => entry.into_mut(),
            // Perhaps the peer is not up yet, or we are out of descriptors. Portals copes with both.
            Entry::Vacant(entry) => entry.insert(ring::Writer::open(&Self::path(&self.directory, to)).ok()?),
        };
        Some(writer.write(header, payload))
    }
}

/// One endpoint's way to all others.
pub struct Network {
    portals: Portals,
    rings: Option<Rings>,
    opened: Instant,
}

impl Network {
    /// Opens this process's next endpoint. One that never `receives` a message needs no buffers.
    pub fn open(receives: bool) -> io::Result<Self> {
        let portals = Portals::open(receives)?;
        let rings = if receives { Rings::open(portals.address())? } else { None };
        Ok(Self { rings, portals, opened: Instant::now() })
    }

    /// Lets the endpoint start RMA and atomics, and be their target.
    pub fn open_remote(&self) -> io::Result<Remote> {
        self.portals.open_remote()
    }

    /// Whether `address` has the form of an endpoint's.
    pub fn could_have(address: Address) -> bool {
        address.endpoint() < MAX_ENDPOINTS && address == Address::new(address.rank(), address.endpoint())
    }

    /// Its name.
    pub fn address(&self) -> Address {
        self.portals.address()
    }
}

impl Transport for Network {
    fn eager_limit(&self, to: Address) -> usize {
        let local = self.rings.as_ref().is_some_and(|rings| rings.ranks.contains(&to.rank()));
        if local { RING_EAGER_LIMIT } else { portals::EAGER_LIMIT }
    }

    fn deliver_now<'a>(&mut self, to: Address, header: &[u8], payload: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
        self.rings.as_mut().and_then(|rings| rings.write(to, header, payload)) == Some(Outcome::Arrived)
    }

    fn has_room(&self, to: Address) -> bool {
        self.portals.has_room() || self.rings.as_ref().is_some_and(|rings| rings.theirs.contains_key(&to))
    }

    fn put(&mut self, packet: Packet) -> Option<(Packet, Outcome)> {
        if let Some(outcome) =
            self.rings.as_mut().and_then(|rings| rings.write(packet.to, &packet.bytes, iter::empty()))
        {
            return Some((packet, outcome));
        }
        self.portals.put(packet);
        None
    }

    fn get(&mut self, fetch: Fetch) -> Option<Fetch> {
        self.portals.get(fetch)
    }

    fn poll(&mut self, mut handle: impl FnMut(Event)) {
        if let Some(rings) = &mut self.rings {
            let _ = (0..PACKETS_A_POLL).all(|_| rings.ours.read(|packet| handle(Event::Arrived(packet))));
        }
        self.portals.poll(handle);
    }

    fn now(&self) -> Duration {
        self.opened.elapsed()
    }
}
