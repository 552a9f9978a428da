//! Forwards frames between sockets, to and from one endpoint in this process, and over an uplink to other hosts.

use super::alarm::{self, Alarm};
use super::socket::{self, Backlog, Closed, PREFIX, Reader};
use super::uplink::Uplink;
use link::faults::{LinkFaults, Saboteur};
use link::frame;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, RwLock};
use wire::Nid;

/// The port, if there is one, that takes the frames of all nodes without a port of their own.
pub const PARENT: Nid = Nid::SERVICE;
/// What epoll calls the alarm and the uplink. It calls a port by its node's id.
const ALARM: u64 = u64::MAX;
const UPLINK: u64 = u64::MAX - 1;
const EVENTS_AT_ONCE: usize = 64;

/// The endpoint in this process. It is called on the switch's thread only.
pub trait Local {
    fn nid(&self) -> Nid;
    /// A frame for it has come.
    fn frame(&self, frame: &[u8]);
    /// The alarm has rung.
    fn alarm(&self);
    /// A port has closed, and is gone from the switch.
    fn unplugged(&self, nid: Nid);
}

struct Port {
    nid: Nid,
    socket: OwnedFd,
    reader: Mutex<Reader>,
    backlog: Mutex<Backlog>,
    /// Whether another switch reads the socket for now. It changes under the lock on the backlog.
    is_lent: AtomicBool,
    /// Whether the socket is another switch's.
    is_borrowed: bool,
}

pub struct Switch {
    pub alarm: Alarm,
    epoll: OwnedFd,
    ports: RwLock<BTreeMap<Nid, Arc<Port>>>,
    uplink: OnceLock<Uplink>,
    saboteur: Option<Mutex<Saboteur>>,
    stopped: AtomicBool,
}

impl Switch {
    pub fn new(faults: LinkFaults) -> io::Result<Switch> {
        let (alarm, epoll) = (Alarm::new()?, epoll::create(epoll::CreateFlags::CLOEXEC)?);
        epoll::add(&epoll, &alarm, EventData::new_u64(ALARM), EventFlags::IN)?;
        let saboteur = Saboteur::new(faults, super::socket::PREFIX).map(Mutex::new);
        let (ports, uplink) = Default::default();
        Ok(Switch { alarm, epoll, ports, uplink, saboteur, stopped: AtomicBool::new(false) })
    }

    /// Makes `socket` the port of `nid`.
    pub fn plug(&self, nid: Nid, socket: OwnedFd) -> io::Result<()> {
        self.add(nid, socket, false)
    }

    /// Leaves the reading of the ports of `nids` to whoever gets these copies of their sockets, if all can be shared.
    pub fn lend(&self, nids: &[Nid]) -> Option<Vec<OwnedFd>> {
        let can_be_shared = |port: &Arc<Port>| self.saboteur.is_none() && port.backlog.lock().unwrap().is_of_packets;
        let copy = |&nid| self.port(nid).filter(can_be_shared)?.socket.try_clone().ok();
        nids.iter().map(copy).collect::<Option<_>>().inspect(|_| self.set_lent(nids, true))
    }

    /// Says who reads the ports of `nids`.
    pub fn set_lent(&self, nids: &[Nid], is_lent: bool) {
        for port in nids.iter().filter_map(|&nid| self.port(nid)) {
            let backlog = port.backlog.lock().unwrap();
            port.is_lent.store(is_lent, SeqCst);
            self.watch(&port, &backlog);
        }
    }

    /// Makes `socket`, which another switch has lent, the port of `nid`.
    pub fn borrow(&self, nid: Nid, socket: OwnedFd) -> io::Result<()> {
        self.add(nid, socket, true)
    }

    /// Lets go of the borrowed ports.
    pub fn give_back(&self) {
        for (_, port) in self.ports.write().unwrap().extract_if(.., |_, port| port.is_borrowed) {
            _ = epoll::delete(&self.epoll, &port.socket);
        }
    }

    fn add(&self, nid: Nid, socket: OwnedFd, is_borrowed: bool) -> io::Result<()> {
        let mut ports = self.ports.write().unwrap();
        if ports.contains_key(&nid) {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, format!("node {nid} is already on the network")));
        }
        socket::enlarge(&socket)?;
        let (reader, backlog) = (Mutex::new(Reader::new()), Mutex::new(Backlog::new(&socket)?));
        epoll::add(&self.epoll, &socket, EventData::new_u64(nid.0.into()), EventFlags::IN)?;
        ports
            .insert(nid, Arc::new(Port { nid, socket, reader, backlog, is_lent: AtomicBool::new(false), is_borrowed }));
        Ok(())
    }

    /// Has `uplink` take the frames of the nodes that have no port.
    pub fn connect(&self, uplink: Uplink) -> io::Result<()> {
        // Until it is in its place, the switch's thread finds nothing to read, and looks again.
        epoll::add(&self.epoll, &uplink.udp, EventData::new_u64(UPLINK), EventFlags::IN)?;
        self.uplink.set(uplink).map_err(|_| io::Error::new(io::ErrorKind::AlreadyExists, "the switch has an uplink"))
    }

    pub fn uplink(&self) -> Option<&Uplink> {
        self.uplink.get()
    }

    pub fn reaches(&self, nid: Nid) -> bool {
        self.port(nid).is_some() || self.uplink().is_some_and(|uplink| uplink.place(nid).is_some())
    }

    fn port(&self, nid: Nid) -> Option<Arc<Port>> {
        let ports = self.ports.read().unwrap();
        ports.get(&nid).or_else(|| ports.get(&PARENT)).cloned()
    }

    /// Sends records of the local endpoint's.
    pub fn send(&self, records: &[u8]) {
        runs(records).for_each(|(to, run)| self.sabotage(to, run, |records| self.write(to, records)));
    }

    /// Makes [`serve`](Self::serve) close all ports and return.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        self.alarm.ring_by(alarm::now());
    }

    /// The switch's thread.
    pub fn serve(&self, local: &impl Local) {
        let mut events = Vec::with_capacity(EVENTS_AT_ONCE);
        while !self.stopped.load(SeqCst) {
            events.clear();
            match epoll::wait(&self.epoll, spare_capacity(&mut events), None) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => panic!("the switch cannot wait for its sockets: {error}"),
            }
            // The alarm comes last, so that nothing times out whose answer is already here.
            events.sort_by_key(|event| event.data.u64() == ALARM);
            for event in &events {
                if event.data.u64() == ALARM {
                    self.ring(local);
                } else if event.data.u64() == UPLINK {
                    self.attend_uplink(local);
                } else if let Some(port) = self.port(Nid(event.data.u64() as u32)) {
                    self.attend(&port, event.flags, local);
                }
            }
        }
        self.ports.write().unwrap().clear();
    }

    fn ring(&self, local: &impl Local) {
        self.alarm.reset();
        for (to, record) in self.with_saboteur(|saboteur| saboteur.release(alarm::now())).unwrap_or_default() {
            self.hand_over(to, &record, local);
        }
        local.alarm();
    }

    fn attend(&self, port: &Port, ready: EventFlags, local: &impl Local) {
        if ready.contains(EventFlags::OUT) {
            self.with_backlog(port, |backlog| backlog.flush(port.socket.as_fd()));
        }
        if ready != EventFlags::OUT
            && let Err(Closed) = port.reader.lock().unwrap().read(port.socket.as_fd(), |read| self.forward(read, local))
        {
            // Closing would not do that while a child, between fork and exec, has a copy of the descriptor.
            _ = epoll::delete(&self.epoll, &port.socket);
            self.ports.write().unwrap().remove(&port.nid);
            // It is for the lender to say what has become of the node.
            if !port.is_borrowed {
                local.unplugged(port.nid);
            }
        }
    }

    fn attend_uplink(&self, local: &impl Local) {
        if let Some(uplink) = self.uplink() {
            let records = uplink.receive(|nid| nid == local.nid() || self.port(nid).is_some());
            runs(&records).for_each(|(to, run)| self.hand_over(to, run, local));
        }
    }

    /// Forwards whole `records`.
    fn forward(&self, records: &[u8], local: &impl Local) {
        runs(records).for_each(|(to, run)| self.sabotage(to, run, |records| self.hand_over(to, records, local)));
    }

    /// Gives `pass` what the faults make of `records`.
    fn sabotage(&self, to: Nid, records: &[u8], pass: impl FnOnce(&[u8])) {
        let passing = self.with_saboteur(|saboteur| {
            socket::records(records).flat_map(|record| saboteur.pass(to, record, alarm::now())).collect::<Vec<_>>()
        });
        match passing {
            Some(passing) => pass(&passing.concat()),
            None => pass(records),
        }
    }

    fn with_saboteur<T>(&self, action: impl FnOnce(&mut Saboteur) -> T) -> Option<T> {
        let mut saboteur = self.saboteur.as_ref()?.lock().unwrap();
        let result = action(&mut saboteur);
        if let Some(deadline) = saboteur.deadline() {
            self.alarm.ring_by(deadline);
        }
        Some(result)
    }

    fn hand_over(&self, to: Nid, records: &[u8], local: &impl Local) {
        if to == local.nid() {
            socket::records(records).for_each(|record| local.frame(&record[PREFIX..]));
        } else {
            self.write(to, records);
        }
    }

    fn write(&self, to: Nid, records: &[u8]) {
        if let Some(port) = self.port(to) {
            self.with_backlog(&port, |backlog| backlog.write(port.socket.as_fd(), records));
        } else if let Some(uplink) = self.uplink() {
            uplink.send(to, records);
        }
    }

    /// Runs `action`, and has epoll watch for room in the socket exactly while there is a backlog.
    fn with_backlog(&self, port: &Port, action: impl FnOnce(&mut Backlog)) {
        let mut backlog = port.backlog.lock().unwrap();
        let was_empty = backlog.is_empty();
        action(&mut backlog);
        if backlog.is_empty() != was_empty {
            self.watch(port, &backlog);
        }
    }

    fn watch(&self, port: &Port, backlog: &Backlog) {
        let mut interest = EventFlags::empty();
        interest.set(EventFlags::IN, !port.is_lent.load(SeqCst));
        interest.set(EventFlags::OUT, !backlog.is_empty());
        // It fails only for a port that has just closed.
        _ = epoll::modify(&self.epoll, &port.socket, EventData::new_u64(port.nid.0.into()), interest);
    }
}

/// Each run of `records` that is for one node, and so takes one system call.
fn runs(mut records: &[u8]) -> impl Iterator<Item = (Nid, &[u8])> {
    let destination = |record: &[u8]| frame::destination(&record[PREFIX..]);
    let runs = std::iter::from_fn(move || {
        let to = destination(socket::records(records).next()?);
        let len = socket::records(records).take_while(|record| destination(record) == to).map(<[u8]>::len).sum();
        Some(to.zip(records.split_off(..len)))
    });
    runs.flatten()
}
