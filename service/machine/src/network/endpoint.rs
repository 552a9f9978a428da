//! A link and its mailboxes, on a switch in the same process.

use super::socket::{self, PREFIX};
use super::switch::{Local, Switch};
use super::{Event, alarm};
use engine::{Letter, Mailbox};
use link::frame::{self, Address};
use link::{Channel, Config, Fragment, Full, Host, Link, Nanos};
use rustix::rand::{GetRandomFlags, getrandom};
use std::sync::Mutex;
use std::{io, mem};
use wire::Nid;

/// Room for this many of the longest letters. Whole ones leave at once, so only those under way need it.
const MAILBOX_LETTERS: usize = 128;

/// What has arrived, or is arriving.
struct Inbox {
    mailboxes: [(Channel, Mailbox); 2],
    events: Vec<Event>,
}

pub struct Endpoint {
    pub switch: Switch,
    nid: Nid,
    pub link: Link,
    /// Held for the link's calls that must come one at a time.
    turn: Mutex<()>,
    inbox: Mutex<Inbox>,
}

impl Endpoint {
    pub fn new(nid: Nid, key: [u8; 16], switch: Switch) -> io::Result<Endpoint> {
        let mut nonce = [0; size_of::<u64>()];
        rustix::io::retry_on_intr(|| getrandom(&mut nonce, GetRandomFlags::empty()))?;
        let link = Link::new(Config::new(nid, key, u64::from_ne_bytes(nonce), frame::MAX_DATAGRAM));
        let mailboxes = [Channel::Control, Channel::Io].map(|channel| (channel, Mailbox::new(MAILBOX_LETTERS)));
        Ok(Endpoint { switch, nid, link, turn: Mutex::new(()), inbox: Mutex::new(Inbox { mailboxes, events: vec![] }) })
    }

    pub fn send(&self, to: Nid, channel: Channel, bytes: Vec<u8>) {
        let letter = Letter::new(bytes).expect("a system message is at most wire::MAX_MESSAGE long");
        self.link.send(self, to, channel, letter);
        // Asking afterwards covers a port that closes meanwhile, whose next node must not get this message.
        if !self.switch.reaches(to) {
            let _turn = self.turn.lock().unwrap();
            self.link.forget(self, to);
        }
    }

    pub fn forget_peers(&self) {
        let _turn = self.turn.lock().unwrap();
        self.link.forget_all_but(self, Nid::SERVICE);
        self.inbox
            .lock()
            .unwrap()
            .mailboxes
            .iter_mut()
            .for_each(|(_, mailbox)| *mailbox = Mailbox::new(MAILBOX_LETTERS));
    }

    /// The network's thread.
    pub fn serve(&self, on_event: impl Fn(Event)) {
        self.switch.serve(&Served { endpoint: self, on_event });
    }
}

impl Host for Endpoint {
    fn now(&self) -> Nanos {
        alarm::now()
    }

    fn transmit(&self, to: Nid, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        let mut record = socket::blank_record(frame::HEADERS + len);
        fill(frame::wrap(&mut record[PREFIX..], Address::of(self.nid), Address::of(to)));
        self.switch.send(to, &record);
        Ok(())
    }

    fn deliver(&self, piece: Fragment<'_>) -> Result<(), Full> {
        let Inbox { mailboxes, events } = &mut *self.inbox.lock().unwrap();
        // No rank lives here, so the application's traffic has no taker.
        if let Some(&mut (channel, ref mut mailbox)) = mailboxes.iter_mut().find(|(its, _)| *its == piece.channel) {
            mailbox.accept(piece)?;
            events.extend(mailbox.take().map(|(from, bytes)| Event::Message { from, channel, bytes }));
        }
        Ok(())
    }

    fn lost(&self, peer: Nid) {
        let mut inbox = self.inbox.lock().unwrap();
        inbox.mailboxes.iter_mut().for_each(|(_, mailbox)| mailbox.peer_lost(peer));
        inbox.events.push(Event::Lost(peer));
    }

    fn wake_at(&self, deadline: Nanos) {
        self.switch.alarm.ring_by(deadline);
    }
}

/// An endpoint as its own thread sees it.
struct Served<'a, F> {
    endpoint: &'a Endpoint,
    on_event: F,
}

impl<F: Fn(Event)> Served<'_, F> {
    /// Drives the link, and then, holding no lock, reports what came of it.
    fn drive(&self, action: impl FnOnce(&Link, &Endpoint)) {
        let endpoint = self.endpoint;
        let events = {
            let _turn = endpoint.turn.lock().unwrap();
            action(&endpoint.link, endpoint);
            let mut inbox = endpoint.inbox.lock().unwrap();
            for (channel, mailbox) in &mut inbox.mailboxes {
                if mailbox.reopens() {
                    endpoint.link.resume(endpoint, *channel);
                }
            }
            mem::take(&mut inbox.events)
        };
        events.into_iter().for_each(&self.on_event);
    }
}

impl<F: Fn(Event)> Local for Served<'_, F> {
    fn nid(&self) -> Nid {
        self.endpoint.nid
    }

    fn frame(&self, frame: &[u8]) {
        if let Some(datagram) = frame::datagram(frame) {
            self.drive(|link, host| link.receive(host, datagram));
        }
    }

    fn alarm(&self) {
        self.drive(Link::tick);
    }

    fn unplugged(&self, nid: Nid) {
        self.drive(|link, host| {
            link.forget(host, nid);
            host.lost(nid);
        });
    }
}
