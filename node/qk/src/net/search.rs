//! How a real node comes to have a network: it starts every NIC, and joins its machine through one that gets an address.
//!
//! The booting core does this before there is a PCT. It keeps trying, and says on the console what is in the way.

use super::nic::{Adapter, Card, Fault, Line, Nic, Plan};
use super::{BUDGET, nonce, uplink};
use crate::boot::Hardware;
use crate::clock::{self, Instant};
use crate::console::say;
use crate::{cpu, memory, pci, sched};
use alloc::{format, string::String, vec::Vec};
use core::net::SocketAddrV4;
use core::ops::RangeInclusive;
use inet::{Lease, News, Obstacle, Station};
use link::frame::ETHERNET_HEADER;
use qk_abi::boot::{CommandLine, Settings};
use wire::join::Identity;
use wire::{Core, Nid};

const MAX_NICS: usize = 8;
const USUAL_MTU: u16 = 1500;
/// From the least that IPv4 hosts take to the most that switches carry.
const MTUS: RangeInclusive<u16> = 576..=9216;

// In nanoseconds.
/// How often the NICs are looked at, since getting a link raises no interrupt.
const LOOK: u64 = 100_000_000;
/// How long a step may take before the console says so, and a call to the machine before another NIC has its turn.
const PATIENCE: u64 = 5_000_000_000;

/// A node that has been admitted.
pub struct Joined {
    pub card: Card,
    pub line: Line,
    pub station: Station,
    pub mtu: u16,
    pub nid: Nid,
    /// The link's key.
    pub key: [u8; 16],
}

/// A NIC that may lead to the machine.
struct Port {
    name: String,
    adapter: Adapter,
    card: Card,
    station: Station,
    /// What its buffers were made for, once it has its turn to call the machine.
    mtu: Option<u16>,
    /// The last lease that the console has shown.
    lease: Option<Lease>,
    /// What is in the way, if it has a link, and when the console is to say so.
    obstacle: Option<Obstacle>,
    complain_at: Option<Instant>,
}

/// Returns once the node has joined.
pub fn join(settings: &Settings, line: &CommandLine, hardware: &Hardware) -> Joined {
    let Some(machine) = line.machine else { give_up("the command line names no machine; add machine=ADDRESS:PORT") };
    let mut ports = Vec::new();
    // Even a NIC that is not used is stopped by being found.
    for function in pci::ethernet(&hardware.pci) {
        let room = (ports.len() < MAX_NICS).then_some(()).ok_or("there are too many NICs");
        let (vendor, device) = function.id();
        match room.and_then(|()| Port::open(&function, settings, line, machine)) {
            Ok(port) => ports.push(port),
            Err(fault) => say!("net: {function} ({vendor:04x}:{device:04x}) is not used: {fault}"),
        }
    }
    let mut turn_ends = Instant(0);
    while !ports.is_empty() {
        // Read first, so that a port has said what is in its way before it loses its turn.
        let now = clock::now();
        if let Some((nid, key)) = ports.iter_mut().find_map(Port::poll) {
            let Port { name, adapter, card, station, mtu, .. } = ports.swap_remove(0);
            let mtu = mtu.expect("only the first port calls");
            say!("net: joined {machine} as node {nid}, through {name} with MTU {mtu}");
            return Joined { card, line: adapter.line, station, mtu, nid, key };
        }
        let next = ports.iter().position(|port| port.is_ready() && port.mtu.is_none());
        if let Some(next) = next.filter(|_| turn_ends <= now) {
            ports.rotate_left(next);
            // Backwards, so that the last caller's buffers are free before the next one's are made.
            let places = ports.into_iter().enumerate().rev();
            ports = places.filter_map(|(place, port)| port.with_turn(place == 0, line)).collect();
            ports.reverse();
            turn_ends = clock::after(PATIENCE);
        }
        let due = ports.iter().filter(|port| port.obstacle.is_some()).map(|port| Instant(port.station.deadline()));
        sched::await_nic(due.fold(clock::after(LOOK), Instant::min));
    }
    give_up("there is no usable NIC; QK drives virtio-net and Intel's 82574")
}

fn give_up(cause: &str) -> ! {
    say!("net: cannot join: {cause}");
    loop {
        sched::await_nic(clock::after(PATIENCE));
    }
}

/// The buffers for a NIC that calls the machine with this MTU, or for one that does not call.
fn plan(mtu: Option<u16>) -> Plan {
    let frame = |mtu: u16| ETHERNET_HEADER + usize::from(mtu.max(USUAL_MTU));
    mtu.map_or(Plan::small(frame(USUAL_MTU)), |mtu| Plan::full(frame(mtu)))
}

impl Port {
    fn open(
        function: &pci::Function,
        settings: &Settings,
        line: &CommandLine,
        machine: SocketAddrV4,
    ) -> Result<Port, Fault> {
        let adapter = Adapter::on_pci(function)?;
        let card = adapter.start(plan(None))?;
        let mac = card.state().mac.filter(|mac| mac[0] & 1 == 0 && *mac != [0; 6]).ok_or("it has no address")?;
        let name = format!("{} {function}", adapter.driver);
        say!("net: {name} is {}", mac.map(|byte| format!("{byte:02x}")).join(":"));
        if line.nic.is_some_and(|wanted| wanted != mac) {
            return Err("nic= names another");
        }
        adapter.line.steer(Core(0));
        let (cores, memory) = (cpu::all().len() as u32, memory::node().total);
        let identity = Identity { mac, boot: nonce(), nid: line.nid, build: settings.build, cores, memory };
        let station = Station::new(settings.key, identity, machine, line.ip);
        let complain_at = Some(clock::after(PATIENCE));
        Ok(Port { name, adapter, card, station, mtu: None, lease: None, obstacle: None, complain_at })
    }

    /// Whether it has a link and an address, and knows where to look for the machine.
    fn is_ready(&self) -> bool {
        matches!(self.obstacle, Some(Obstacle::NoNeighbour(_) | Obstacle::NoAnswer(_)))
    }

    /// Gives it the turn to call the machine, or takes that away, with buffers to match.
    fn with_turn(mut self, has_turn: bool, line: &CommandLine) -> Option<Port> {
        if has_turn == self.mtu.is_some() {
            return Some(self);
        }
        let state = self.card.state();
        let told = line.mtu.or(self.lease.and_then(|lease| lease.mtu)).or(state.knows_mtu.then_some(state.max_mtu));
        let mtu = has_turn.then(|| told.unwrap_or(USUAL_MTU).min(state.max_mtu).clamp(*MTUS.start(), *MTUS.end()));
        self.station.call(has_turn);
        drop(self.card);
        let card = self.adapter.start(plan(mtu)).inspect_err(|fault| say!("net: {} is not used: {fault}", self.name));
        Some(Port { card: card.ok()?, mtu, ..self })
    }

    /// Takes what has come and does what is due. Returns the node's id and the link's key once it is admitted.
    fn poll(&mut self) -> Option<(Nid, [u8; 16])> {
        let Port { name, card, station, complain_at, .. } = self;
        let mut out = uplink::sender(card, plan(self.mtu).max_frame);
        let mut admission = None;
        card.acknowledge();
        card.receive(BUDGET, true, |frame| match station.receive(clock::now().0, frame, &mut out) {
            Some(News::Admitted(nid, key)) => admission = Some((nid, key)),
            Some(News::Refused(cause)) => {
                say!("net: {name}: the machine refuses this node: {cause}");
                *complain_at = None;
            }
            Some(News::Reset(cause)) => uplink::restart(&cause),
            _ => {}
        });
        let has_link = card.state().has_link;
        if has_link && admission.is_none() {
            station.tick(clock::now().0, &mut out);
        }
        drop(out);
        self.report(has_link);
        admission
    }

    fn report(&mut self, has_link: bool) {
        let (name, now, lease) = (&self.name, clock::now(), self.station.lease());
        if let Some(Lease { ip, .. }) = lease.filter(|_| lease != self.lease) {
            say!("net: {name} has {ip}");
        }
        self.lease = lease;
        let obstacle = has_link.then(|| self.station.obstacle());
        if obstacle != self.obstacle {
            (self.obstacle, self.complain_at) = (obstacle, Some(clock::after(PATIENCE)));
        }
        // Only the port that calls can have heard from the machine.
        let is_waiting = self.mtu.is_none() && self.is_ready();
        if !is_waiting && self.complain_at.take_if(|time| *time <= now).is_some() {
            match obstacle {
                Some(obstacle) => say!("net: {name}: {obstacle}"),
                None => say!("net: {name}: no link; check the cable"),
            }
        }
    }
}
