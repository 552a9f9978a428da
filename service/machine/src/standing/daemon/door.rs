//! The socket on which a machine listens for real nodes, and its keys.

use super::Input;
use crate::host;
use crate::network::{Network, Role};
use crate::standing::{Error, Registry};
use std::net::{SocketAddr, SocketAddrV4, UdpSocket};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use wire::join::{self, Life, Notice};

/// The most notices that wait for the daemon: a few from each node. Further ones are dropped.
const MAX_WAITING: usize = 4 * crate::standing::MAX_NODES as usize;

/// Where to listen for real nodes.
#[derive(Debug)]
pub struct Listen {
    /// One of this host's addresses.
    pub address: SocketAddrV4,
    /// The machine's key and nodes.
    pub registry: Registry,
}

/// A notice from a node.
pub(super) struct Knock {
    pub source: SocketAddr,
    /// `None` stands for a request that was made with another key.
    pub notice: Option<Notice>,
    /// Counts it as waiting.
    _ticket: Arc<()>,
}

pub(super) struct Door {
    pub registry: Registry,
    pub address: SocketAddrV4,
    pub key: [u8; 16],
    pub life: Life,
    pub link_key: [u8; 16],
    socket: UdpSocket,
}

impl Door {
    pub fn new(Listen { mut address, registry }: Listen) -> Result<Self, Error> {
        registry.lock()?;
        let (key, life) = (registry.key()?, host::random()?);
        let socket = UdpSocket::bind(address);
        let socket = socket.map_err(|cause| Error::Refused(format!("cannot listen on {address}: {cause}")))?;
        address.set_port(socket.local_addr()?.port());
        registry.set_address(address)?;
        Ok(Self { registry, address, key, life, link_key: join::link_key(&key, &life), socket })
    }

    /// Makes the socket the uplink of `network`, which has the link's key. Notices go to `inbox`.
    pub fn open(&self, network: &Network, inbox: Sender<Input>) -> Result<(), Error> {
        let (&Self { key, link_key, .. }, waiting) = (self, Arc::new(()));
        let on_notice = move |source, datagram: &[u8]| {
            let is_request = join::is_request(datagram);
            let notice = Notice::open(if is_request { &key } else { &link_key }, datagram);
            if (is_request || notice.is_some()) && Arc::strong_count(&waiting) <= MAX_WAITING {
                _ = inbox.send(Input::Knock(Knock { source, notice, _ticket: Arc::clone(&waiting) }));
            }
        };
        Ok(network.uplink(self.socket.try_clone()?, Role::Hub(Box::new(on_notice)))?)
    }
}
