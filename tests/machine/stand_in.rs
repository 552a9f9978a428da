//! A stand-in for a real node, on loopback. It joins, answers probes and gives up jobs, but runs none.

use crate::support::Machine;
use machine::network::{Channel, Event, LinkFaults, Network, Role, Sender};
use std::net::{SocketAddr, UdpSocket};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use wire::Nid;
use wire::control::{Message, NodeInfo};
use wire::join::{Identity, Member, Step};

const LIMIT: Duration = Duration::from_secs(60);

/// A time at which any deadline of a new node's has passed.
const LATER: u64 = 1 << 40;

/// One boot of a node. Its clock stands still, so it sends only what a test has it send, and its answers.
pub struct Caller {
    pub socket: UdpSocket,
    pub member: Arc<Mutex<Member>>,
    machine: SocketAddr,
    now: u64,
    /// All that it has sent while it called.
    pub recording: Vec<Vec<u8>>,
}

/// A node that has been admitted. Dropping it is like pulling its plug.
pub struct StandIn {
    pub nid: Nid,
    pub caller: Caller,
    pub network: Network,
    steps: Receiver<Step>,
    letters: Receiver<(Nid, Vec<u8>)>,
}

/// The key that `cnw image` would use.
pub fn key(machine: &Machine) -> [u8; 16] {
    let text = std::fs::read_to_string(machine.state().join("key")).unwrap();
    u128::from_str_radix(text.trim(), 16).unwrap().to_be_bytes()
}

/// Where `machine` listens.
pub fn address(machine: &Machine) -> SocketAddr {
    machine.status()["listen"].as_str().unwrap().parse().unwrap()
}

/// A new boot of the node whose Ethernet address ends in `number`.
pub fn identity(number: u16) -> Identity {
    let ([high, low], boot) = (number.to_be_bytes(), u64::from_ne_bytes(machine::host::random().unwrap()));
    let build = catamount::version().for_nodes();
    Identity { mac: [2, 0, 0, 0, high, low], boot, nid: None, build, cores: 4, memory: 1 << 30 }
}

impl Caller {
    pub fn new(machine: &Machine, identity: Identity) -> Self {
        Self::at(address(machine), key(machine), identity)
    }

    pub fn at(machine: SocketAddr, key: [u8; 16], identity: Identity) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(LIMIT)).unwrap();
        Self { socket, member: Arc::new(Mutex::new(Member::new(key, identity))), machine, now: 0, recording: vec![] }
    }

    /// Lets its deadline pass.
    pub fn tick(&mut self) {
        self.now += LATER;
        let datagram = self.member.lock().unwrap().tick(self.now).unwrap();
        self.send(datagram);
    }

    pub fn send(&mut self, datagram: Vec<u8>) {
        self.socket.send_to(&datagram, self.machine).unwrap();
        self.recording.push(datagram);
    }

    /// Answers challenges until the machine has decided.
    pub fn verdict(&mut self) -> Step {
        loop {
            let mut datagram = [0; 2048];
            let len = self.socket.recv(&mut datagram).expect("an answer from the machine");
            let step = self.member.lock().unwrap().receive(0, &datagram[..len]);
            match step {
                Some(Step::Send(datagram)) => self.send(datagram),
                Some(verdict) => return verdict,
                None => {}
            }
        }
    }

    #[track_caller]
    pub fn assert_refused(&mut self, phrase: &str) {
        self.tick();
        let verdict = self.verdict();
        assert!(matches!(&verdict, Step::Refused(cause) if cause.contains(phrase)), "{verdict:?}");
    }

    /// Calls, and says that it is ready.
    pub fn join(mut self) -> StandIn {
        self.tick();
        self.enter()
    }

    /// As [`Caller::join`], when it has already called.
    pub fn enter(mut self) -> StandIn {
        let verdict = self.verdict();
        let Step::Admitted { nid, key } = verdict else { panic!("{verdict:?}") };
        let info = NodeInfo { cores: 4, free_bytes: 1 << 29 };
        let (sender, (letter, letters)) = (Arc::new(OnceLock::<Sender>::new()), mpsc::channel());
        let answerer = Arc::clone(&sender);
        let on_event = move |event| match event {
            Event::Message { from, channel: Channel::Io, bytes } => _ = letter.send((from, bytes)),
            Event::Message { from, bytes, .. } if matches!(wire::decode(&bytes), Ok(Message::Release(_))) => {
                answerer.wait().send(from, Channel::Control, wire::encode(&Message::Idle(info)));
            }
            _ => {}
        };
        let network = Network::start_as(nid, key, LinkFaults::default(), on_event).unwrap();
        _ = sender.set(network.sender());

        let (member, socket, (step, steps)) = (self.member.clone(), self.socket.try_clone().unwrap(), mpsc::channel());
        let on_notice = move |source, datagram: &[u8]| match member.lock().unwrap().receive(0, datagram) {
            Some(Step::Send(answer)) => _ = socket.send_to(&answer, source),
            other => other.into_iter().for_each(|other| _ = step.send(other)),
        };
        network.uplink(self.socket.try_clone().unwrap(), Role::Hub(Box::new(on_notice))).unwrap();
        network.place(Nid::SERVICE, self.machine);
        network.sender().send(Nid::SERVICE, Channel::Control, wire::encode(&Message::Ready(info)));
        StandIn { nid, caller: self, network, steps, letters }
    }
}

impl StandIn {
    /// What it is next told to do, other than to answer.
    pub fn step(&self) -> Step {
        self.steps.recv_timeout(LIMIT).expect("a notice from the machine")
    }

    #[track_caller]
    pub fn assert_reset(&self, phrase: &str) {
        let step = self.step();
        assert!(matches!(&step, Step::Reset(cause) if cause.contains(phrase)), "{step:?}");
    }

    /// The next message from another node.
    pub fn letter(&self) -> (Nid, Vec<u8>) {
        self.letters.recv_timeout(LIMIT).expect("a message")
    }

    pub fn print(&mut self, text: &str) {
        let datagram = self.caller.member.lock().unwrap().console(text.as_bytes()).unwrap();
        self.caller.send(datagram);
    }
}
