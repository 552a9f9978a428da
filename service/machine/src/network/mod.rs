//! A host's part of a machine's network: a switch, the service side's end of it, and perhaps an uplink to other hosts.
//!
//! One thread reads all sockets, forwards frames and runs the link. A sender writes to its node's socket from its own
//! thread. So no frame is handed from one thread to another.

mod alarm;
mod endpoint;
mod socket;
mod switch;
#[cfg(test)]
mod tests;
mod udp;
mod uplink;

pub use link::Channel;
pub use link::faults::{LinkFaults, ParseFaultsError};
pub use uplink::{OnNotice, Place, Role};

use endpoint::Endpoint;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use std::convert::identity;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use switch::Switch;
use uplink::Uplink;
use wire::Nid;

/// What the network tells its owner. Events come in order on the network's thread, which forwards nothing meanwhile:
/// a handler may send, but must not wait.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// A whole message has arrived.
    Message {
        /// The sender.
        from: Nid,
        /// [`Channel::Control`] or [`Channel::Io`].
        channel: Channel,
        /// The message.
        bytes: Vec<u8>,
    },
    /// A node has closed its socket, stopped answering, or been restarted. Messages under way to it are dropped.
    Lost(Nid),
}

/// The switch, with an endpoint on it. Dropping it closes its ports.
pub struct Network {
    running: Running,
    key: [u8; 16],
}

impl Network {
    /// Starts a switch without nodes, whose endpoint is [`Nid::SERVICE`]. `key` is the machine's.
    pub fn start(
        key: [u8; 16],
        faults: LinkFaults,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> io::Result<Network> {
        Network::start_as(Nid::SERVICE, key, faults, on_event)
    }

    /// As [`start`](Self::start), with an endpoint that is `nid`.
    pub fn start_as(
        nid: Nid,
        key: [u8; 16],
        faults: LinkFaults,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> io::Result<Network> {
        let running = Running::start(Endpoint::new(nid, key, Switch::new(faults)?, identity)?, on_event)?;
        Ok(Network { running, key })
    }

    /// As [`start`](Self::start), with an endpoint that has room to stay connected to `nodes` nodes.
    pub fn start_for(
        nodes: usize,
        key: [u8; 16],
        faults: LinkFaults,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> io::Result<Network> {
        let enlarge = |config: link::Config| link::Config { peers: config.peers.max(nodes), ..config };
        let endpoint = Endpoint::new(Nid::SERVICE, key, Switch::new(faults)?, enlarge)?;
        Ok(Network { running: Running::start(endpoint, on_event)?, key })
    }

    /// As [`start`](Self::start), with an endpoint that gives up on nobody, for an owner that runs while its node is paused.
    pub fn start_patient(
        key: [u8; 16],
        faults: LinkFaults,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> io::Result<Network> {
        let for_ever = |config| link::Config { patience: link::Nanos::MAX, ..config };
        let endpoint = Endpoint::new(Nid::SERVICE, key, Switch::new(faults)?, for_ever)?;
        Ok(Network { running: Running::start(endpoint, on_event)?, key })
    }

    /// The key that it was started with.
    pub fn key(&self) -> [u8; 16] {
        self.key
    }

    /// Has the frames of nodes that are not attached here go over `socket`, which is bound, and takes theirs from it.
    pub fn uplink(&self, socket: UdpSocket, role: Role) -> io::Result<()> {
        self.switch().connect(Uplink::new(socket, self.key, role)?)
    }

    /// Says where the uplink finds `nid`, whatever its role would.
    pub fn place(&self, nid: Nid, place: impl Into<Place>) {
        self.switch().uplink().map(|uplink| uplink.places.write().unwrap().insert(nid, place.into()));
    }

    /// Where the uplink would send a frame for `nid`.
    pub fn address_of(&self, nid: Nid) -> Option<SocketAddr> {
        Some(self.switch().uplink()?.place(nid)?.address)
    }

    /// Forgets the address that was given or learned for `nid`, and this endpoint's connection to it.
    pub fn disconnect(&self, nid: Nid) {
        self.switch().uplink().map(|uplink| uplink.places.write().unwrap().remove(&nid));
        self.running.endpoint.forget(nid);
    }

    /// Sends `datagram` as it is over the uplink.
    pub fn notify(&self, to: SocketAddr, datagram: &[u8]) {
        self.switch().uplink().inspect(|uplink| uplink.udp.send(to, [datagram]));
    }

    /// Adds a port for `nid` and returns the node's end, a socket in the framing of QEMU's `-netdev stream`.
    /// The node can be attached again once closing that socket has given [`Event::Lost`].
    pub fn attach(&self, nid: Nid) -> io::Result<OwnedFd> {
        self.attach_as(nid, SocketType::STREAM)
    }

    /// As [`attach`](Self::attach), for a QEMU whose port is to be [lent](Self::lend).
    pub fn attach_to_lend(&self, nid: Nid) -> io::Result<OwnedFd> {
        self.attach_as(nid, SocketType::SEQPACKET)
    }

    fn attach_as(&self, nid: Nid, kind: SocketType) -> io::Result<OwnedFd> {
        let (ours, theirs) = socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
        socket::enlarge(&theirs)?;
        self.switch().plug(nid, ours)?;
        Ok(theirs)
    }

    /// Gives the sockets of `nids` for [`Port::borrow`], which spares their frames the way through this process; or
    /// none, if that cannot be done for all.
    pub fn lend(&self, nids: &[Nid]) -> Option<Vec<OwnedFd>> {
        self.switch().lend(nids)
    }

    /// Reads the ports of `nids` again. Until their borrower has let go, frames may take either way.
    pub fn recall(&self, nids: &[Nid]) {
        self.switch().set_lent(nids, false);
    }

    /// A handle that sends as its endpoint.
    pub fn sender(&self) -> Sender {
        Sender(self.running.endpoint.clone())
    }

    fn switch(&self) -> &Switch {
        &self.running.endpoint.switch
    }
}

/// A node's end of the network, for a node that is a Linux process. Dropping it closes the socket at once, with
/// whatever is still under way.
pub struct Port(Running);

impl Port {
    /// Speaks as `nid` on `socket`, which came from [`Network::attach`]. If the switch goes away, the event is
    /// `Lost(Nid::SERVICE)`.
    pub fn start(
        nid: Nid,
        key: [u8; 16],
        socket: OwnedFd,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> io::Result<Port> {
        let switch = Switch::new(LinkFaults::default())?;
        switch.plug(switch::PARENT, socket)?;
        Running::start(Endpoint::new(nid, key, switch, identity)?, on_event).map(Port)
    }

    /// Switches the frames of node `nid`, whose `socket` came from [`Network::lend`].
    pub fn borrow(&self, nid: Nid, socket: OwnedFd) -> io::Result<()> {
        self.0.endpoint.switch.borrow(nid, socket)
    }

    /// A handle that sends as this node.
    pub fn sender(&self) -> Sender {
        Sender(self.0.endpoint.clone())
    }
}

/// Sends system messages.
#[derive(Clone)]
pub struct Sender(Arc<Endpoint>);

impl Sender {
    /// Sends `bytes` after all earlier messages to that node on that channel, and never blocks. A message to a node
    /// that is neither attached nor known to the uplink is dropped.
    ///
    /// # Panics
    /// If `bytes` is longer than [`wire::MAX_MESSAGE`].
    pub fn send(&self, to: Nid, channel: Channel, bytes: Vec<u8>) {
        self.0.send(to, channel, bytes);
    }

    /// Undoes every [`Port::borrow`].
    pub fn give_back(&self) {
        self.0.switch.give_back();
    }

    /// As [`link::Link::probe`].
    pub fn probe(&self, nid: Nid) -> bool {
        self.0.probe(nid)
    }

    /// As [`link::Link::has_answered`].
    pub fn has_answered(&self, nid: Nid) -> bool {
        self.0.link.has_answered(nid)
    }

    /// As [`link::Link::hears`].
    pub fn hears(&self, nid: Nid) -> Option<bool> {
        self.0.hears(nid)
    }

    /// Drops the connection to `nid`, which is taken for dead, and the messages that it had begun.
    pub fn forget(&self, nid: Nid) {
        self.0.forget(nid);
    }

    /// Drops the connections to all but [`Nid::SERVICE`], and the messages that they had begun.
    pub fn forget_peers(&self) {
        self.0.forget_peers();
    }
}

/// An endpoint and its thread.
struct Running {
    endpoint: Arc<Endpoint>,
    thread: Option<JoinHandle<()>>,
}

impl Running {
    fn start(endpoint: Endpoint, on_event: impl Fn(Event) + Send + 'static) -> io::Result<Self> {
        let endpoint = Arc::new(endpoint);
        let served = endpoint.clone();
        let thread = thread::Builder::new().name("network".into()).spawn(move || served.serve(on_event))?;
        Ok(Running { endpoint, thread: Some(thread) })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.endpoint.switch.stop();
        // An event handler may be the one to drop its network.
        if let Some(thread) = self.thread.take().filter(|thread| thread.thread().id() != thread::current().id()) {
            _ = thread.join();
        }
    }
}
