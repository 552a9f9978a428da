//! The one thread of a server. It reads the ranks' PMI-1 sockets, and runs the exchange for them and for libpmix.

use crate::exchange::{Answer, Errand, Exchange, Meeting, Output, Peer, Question};
use crate::pmi1::{self, Need};
use crate::{Event, pmix};
use rustix::event::{EventfdFlags, epoll, eventfd};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use wire::Rank;

/// What epoll reports for the mailbox. For a socket it reports the rank.
const MAIL: u64 = u64::MAX;

/// What to do with an answer, on the server's thread.
pub type Sequel = Box<dyn FnOnce(Answer) + Send>;

/// What other threads want of the exchange.
pub enum Input {
    Ask(Question, Option<Sequel>),
    Meet(Meeting, Vec<u8>, Sequel),
    Fetch(Rank, Sequel),
    Supply(Errand, Answer),
    Receive(Peer, Vec<u8>),
    Stop,
}

/// How they say so. It never waits.
#[derive(Clone)]
pub struct Mailbox {
    sender: Sender<Input>,
    bell: Arc<OwnedFd>,
}

impl Mailbox {
    /// A mailbox, and its other end for [`Service::inputs`].
    pub fn new() -> io::Result<(Self, Receiver<Input>)> {
        let (sender, inputs) = mpsc::channel();
        Ok((Self { sender, bell: Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?) }, inputs))
    }

    /// Once the server has gone, nothing that a rank does matters.
    pub fn post(&self, input: Input) {
        _ = self.sender.send(input);
        _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    /// Tells yod of `event`, for which nobody waits.
    pub fn tell(&self, event: Event) {
        self.post(Input::Ask(Question::Tell(event), None));
    }
}

/// Who waits for the exchange.
pub enum Waiter {
    /// A client of PMI-1, for this reply.
    Rank(Rank, pmi1::Wording),
    /// All of them, at their barrier.
    Barrier,
    /// libpmix.
    Other(Sequel),
}

/// Where a server's outputs go.
pub struct Outlets {
    pub send: Box<dyn Fn(Peer, Vec<u8>) + Send>,
    pub on_event: Box<dyn Fn(Event) + Send>,
}

/// All that the thread owns.
pub struct Service {
    pub exchange: Exchange<Waiter>,
    pub pmi1: pmi1::Server,
    /// Unless libpmix is not in use.
    pub pmix: Option<pmix::Store>,
    pub mailbox: Mailbox,
    pub inputs: Receiver<Input>,
    pub outlets: Outlets,
}

/// The thread. Dropping it ends it.
pub struct Running {
    pub mailbox: Mailbox,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.mailbox.post(Input::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

impl Service {
    /// Starts the thread.
    pub fn start(self) -> io::Result<Running> {
        epoll::add(self.pmi1.poller(), &self.mailbox.bell, epoll::EventData::new_u64(MAIL), epoll::EventFlags::IN)?;
        let mailbox = self.mailbox.clone();
        Ok(Running { mailbox, thread: Some(thread::Builder::new().name("pmi".into()).spawn(|| self.run())?) })
    }

    fn run(mut self) {
        let mut space = [MaybeUninit::uninit(); 64];
        loop {
            let wait = || epoll::wait(self.pmi1.poller(), &mut space, None).map(|(ready, _)| ready.to_vec());
            let ready = match rustix::io::retry_on_intr(wait) {
                Ok(ready) => ready,
                Err(error) => {
                    let event = Event::Failed(format!("the PMI server cannot wait: {error}"));
                    self.exchange.ask(Question::Tell(event), None);
                    return self.work();
                }
            };
            for event in ready {
                match event.data.u64() {
                    MAIL if self.read_mail() => {}
                    MAIL => return,
                    rank => self.read_socket(Rank(rank as u32)),
                }
            }
            self.work();
        }
    }

    /// Returns whether to go on.
    fn read_mail(&mut self) -> bool {
        _ = rustix::io::read(&self.mailbox.bell, &mut [0; 8]);
        for input in self.inputs.try_iter() {
            match input {
                Input::Ask(question, sequel) => self.exchange.ask(question, sequel.map(Waiter::Other)),
                Input::Meet(meeting, data, sequel) => self.exchange.meet(meeting, data, Waiter::Other(sequel)),
                Input::Fetch(rank, sequel) => self.exchange.fetch(rank, Waiter::Other(sequel)),
                Input::Supply(errand, data) => self.exchange.supply(errand, data),
                Input::Receive(from, piece) => self.exchange.receive(from, &piece),
                Input::Stop => return false,
            }
        }
        true
    }

    fn read_socket(&mut self, rank: Rank) {
        for need in self.pmi1.read(rank) {
            match need {
                Need::Reply(reply) => self.pmi1.send(rank, reply),
                Need::Ask(question, wording) => self.exchange.ask(question, wording.map(|w| Waiter::Rank(rank, w))),
                Need::Barrier(puts) => self.exchange.meet(Meeting::Barrier, puts, Waiter::Barrier),
            }
        }
    }

    fn work(&mut self) {
        while let Some(output) = self.exchange.output() {
            match output {
                Output::Send(to, piece) => (self.outlets.send)(to, piece),
                Output::Tell(event) => (self.outlets.on_event)(event),
                Output::Done(Waiter::Rank(rank, wording), answer) => self.pmi1.send(rank, wording.of(answer)),
                Output::Done(Waiter::Barrier, puts) => self.pmi1.leave_barrier(&puts.unwrap_or_default()),
                Output::Done(Waiter::Other(sequel), answer) => sequel(answer),
                Output::Wanted(rank, errand) => {
                    let mailbox = self.mailbox.clone();
                    let sequel = Box::new(move |data| mailbox.post(Input::Supply(errand, data)));
                    match &self.pmix {
                        Some(store) => store.find(rank, sequel),
                        None => sequel(None),
                    }
                }
            }
        }
    }
}
