//! A link and its mailboxes, on a switch in the same process.

use super::socket;
use super::switch::{Local, Switch};
use super::{Event, alarm};
use engine::{Letter, Mailbox};
use link::frame::{self, Address};
use link::{Channel, Config, Fragment, Full, Host, Link, Nanos};
use rustix::rand::{GetRandomFlags, getrandom};
use std::cell::RefCell;
use std::sync::Mutex;
use std::{io, mem};
use wire::Nid;

/// Room for this many of the longest letters. Whole ones leave at once, so only those under way need it.
const MAILBOX_LETTERS: usize = 128;

/// Frames are gathered until they fill this many bytes, since short ones are not worth a system call each.
const BATCH: usize = 32 << 10;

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
    /// An endpoint whose link has the usual limits, but for what `adjust` changes.
    pub fn new(nid: Nid, key: [u8; 16], switch: Switch, adjust: impl FnOnce(Config) -> Config) -> io::Result<Endpoint> {
        let mut nonce = [0; size_of::<u64>()];
        rustix::io::retry_on_intr(|| getrandom(&mut nonce, GetRandomFlags::empty()))?;
        let link = Link::new(adjust(Config::new(nid, key, u64::from_ne_bytes(nonce), frame::MAX_DATAGRAM)));
        let mailboxes = [Channel::Control, Channel::Io].map(|channel| (channel, Mailbox::new(MAILBOX_LETTERS)));
        Ok(Endpoint { switch, nid, link, turn: Mutex::new(()), inbox: Mutex::new(Inbox { mailboxes, events: vec![] }) })
    }

    pub fn send(&self, to: Nid, channel: Channel, bytes: Vec<u8>) {
        let letter = Letter::new(bytes).expect("a system message is at most wire::MAX_MESSAGE long");
        self.link.send(&self.host(), to, channel, letter);
        // Asking afterwards covers a port that closes meanwhile, whose next node must not get this message.
        if !self.switch.reaches(to) {
            self.forget(to);
        }
    }

    pub fn probe(&self, nid: Nid) -> bool {
        self.link.probe(&self.host(), nid)
    }

    /// Drops the connection to `nid`, and the messages that it had begun.
    pub fn forget(&self, nid: Nid) {
        let _turn = self.turn.lock().unwrap();
        self.link.forget(&self.host(), nid);
        self.inbox.lock().unwrap().mailboxes.iter_mut().for_each(|(_, mailbox)| mailbox.peer_lost(nid));
    }

    pub fn hears(&self, peer: Nid) -> Option<bool> {
        if self.switch.reaches(peer) { self.link.hears(&self.host(), peer) } else { Some(false) }
    }

    pub fn forget_peers(&self) {
        let _turn = self.turn.lock().unwrap();
        self.link.forget_all_but(&self.host(), Nid::SERVICE);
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

    fn host(&self) -> Call<'_> {
        Call { endpoint: self, outbox: RefCell::default() }
    }
}

/// An endpoint as the link sees it during one call. What the link has sent leaves when this is dropped, at the latest.
struct Call<'a> {
    endpoint: &'a Endpoint,
    outbox: RefCell<Vec<u8>>,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.endpoint.switch.send(self.outbox.get_mut());
    }
}

impl Host for Call<'_> {
    fn now(&self) -> Nanos {
        alarm::now()
    }

    fn transmit(&self, to: Nid, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        let mut outbox = self.outbox.borrow_mut();
        let frame = socket::add_record(&mut outbox, frame::HEADERS + len);
        fill(frame::wrap(frame, Address::of(self.endpoint.nid), Address::of(to)));
        if outbox.len() >= BATCH {
            self.endpoint.switch.send(&outbox);
            outbox.clear();
        }
        Ok(())
    }

    fn deliver(&self, piece: Fragment<'_>) -> Result<(), Full> {
        let Inbox { mailboxes, events } = &mut *self.endpoint.inbox.lock().unwrap();
        // No rank lives here, so the application's traffic has no taker.
        if let Some(&mut (channel, ref mut mailbox)) = mailboxes.iter_mut().find(|(its, _)| *its == piece.channel) {
            mailbox.accept(piece)?;
            events.extend(mailbox.take().map(|(from, bytes)| Event::Message { from, channel, bytes }));
        }
        Ok(())
    }

    fn lost(&self, peer: Nid) {
        let mut inbox = self.endpoint.inbox.lock().unwrap();
        inbox.mailboxes.iter_mut().for_each(|(_, mailbox)| mailbox.peer_lost(peer));
        inbox.events.push(Event::Lost(peer));
    }

    fn wake_at(&self, deadline: Nanos) {
        self.endpoint.switch.alarm.ring_by(deadline);
    }
}

/// An endpoint as its own thread sees it.
struct Served<'a, F> {
    endpoint: &'a Endpoint,
    on_event: F,
}

impl<F: Fn(Event)> Served<'_, F> {
    /// Drives the link, and then, holding no lock, reports what came of it.
    fn drive(&self, action: impl FnOnce(&Link, &Call<'_>)) {
        let endpoint = self.endpoint;
        let events = {
            let _turn = endpoint.turn.lock().unwrap();
            let host = endpoint.host();
            action(&endpoint.link, &host);
            let mut inbox = endpoint.inbox.lock().unwrap();
            for (channel, mailbox) in &mut inbox.mailboxes {
                if mailbox.reopens() {
                    endpoint.link.resume(&host, *channel);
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
        self.drive(|link, host| link.tick(host));
    }

    fn unplugged(&self, nid: Nid) {
        self.drive(|link, host| {
            link.forget(host, nid);
            host.lost(nid);
        });
    }
}
