//! The simulated service side: yod's real job logic and iod's real end of the relay, over a stand-in for the files.

use crate::calendar::Event;
use crate::network::{Arrival, Line, Network, Port};
use crate::program::{self, Program};
use crate::{YOD, memory};
use link::Channel;
use progress::{Action, Progress, Readiness, Record};
use relay::{Demand, Source};
use std::collections::BTreeSet;
use std::time::Duration;
use wire::io::{Answer, Call, Notice, Reply, Request, StreamOp};
use wire::job::Job;
use wire::{Nid, Rank};

/// Room in each mailbox, in letters of the greatest length, as in yod.
const LETTERS: usize = 128;

/// The length of the answer to a look-up.
const ANSWER: usize = 128;

/// What the service side has seen and done.
#[derive(Debug, Default)]
pub struct Tally {
    /// Messages of the job's logic, and of the relay's, in both directions.
    pub control_messages: u64,
    pub io_messages: u64,
    pub program_bytes: u64,
    /// The ranks whose lines have come, and how many lines came again or were wrong.
    pub written: BTreeSet<Rank>,
    pub wrong_lines: u64,
}

pub struct Service {
    port: Port,
    progress: Progress,
    source: Source,
    tally: Tally,
}

impl Service {
    pub fn new(job: Job, network: &Network) -> Self {
        let (port, source) = (Port::new(network, YOD, LETTERS), Source::new(job.map.clone()));
        let progress = Progress::new(job, Readiness::Mustered, None, Duration::ZERO);
        Line { port: &port, network }.sleep(progress.deadline());
        Self { port, progress, source, tally: Tally::default() }
    }

    /// When the job ended, if it has.
    pub fn ended_at(&self, network: &Network) -> Option<Duration> {
        self.progress.is_done().then(|| Line { port: &self.port, network }.time())
    }

    pub fn into_results(self) -> (Record, Tally) {
        (self.progress.into_record(), self.tally)
    }

    pub fn handle(&mut self, event: &Event<'_>, network: &Network, program: &Program) {
        let Self { port, progress, source, tally } = self;
        let line = Line { port, network };
        line.serve(event, |arrival| match *arrival {
            Arrival::Letter { from, channel: Channel::Control, ref bytes, .. } => {
                tally.control_messages += 1;
                let message = wire::decode(bytes).expect("all stations are of one version");
                drive(progress, progress::Event::Message(from, message), line, tally);
            }
            Arrival::Letter { from, ref bytes, ballast, .. } => {
                let (message, _) = program.decode(bytes, ballast).expect("only relays speak on this channel");
                serve(source, from, message, line, program, tally);
            }
            Arrival::Lost(nid) => drive(progress, progress::Event::Lost(nid), line, tally),
        });
        if progress.deadline().is_some_and(|deadline| deadline <= line.time()) {
            drive(progress, progress::Event::Tick, line, tally);
        }
        line.sleep(progress.deadline());
    }
}

/// Does as yod's driver does.
fn drive(progress: &mut Progress, event: progress::Event, line: Line<'_>, tally: &mut Tally) {
    let mut answers = Vec::new();
    for action in progress.handle(event, line.time()) {
        match action {
            Action::Send(to, message) => {
                tally.control_messages += 1;
                line.send(to, Channel::Control, wire::encode(&message), 0);
            }
            Action::Listen(nid) => answers.push(progress::Event::Heard(nid, line.hears(nid))),
            Action::Forget(nid) => line.forget(nid),
            Action::Drain => answers.push(progress::Event::Drained),
            Action::Release(_) | Action::Suspend => {}
        }
    }
    answers.into_iter().for_each(|event| drive(progress, event, line, tally));
}

/// Does as iod does, with files that answer at once.
fn serve(
    source: &mut Source,
    from: Nid,
    message: relay::Message,
    line: Line<'_>,
    program: &Program,
    tally: &mut Tally,
) {
    let mut messages = 1;
    let mut send = |to, message, data| {
        messages += 1;
        program::send(line, to, &message, data);
    };
    for demand in source.receive(from, message) {
        match demand {
            Demand::Fetch(ticket, block, _) => {
                tally.program_bytes += block.span().map_or(0, |(_, len)| len);
                send(from, relay::Message::Block(ticket), program.read(&block));
            }
            Demand::Ask(ticket, _) => {
                let answer = relay::Answer { lasts: true, age: 0, bytes: vec![0; ANSWER].into() };
                send(from, relay::Message::Answer(ticket, Some(answer)), None);
            }
            Demand::Letter(node, letter) => match write(&letter, tally) {
                Some(reply) => source.post(node, &reply),
                None => tally.wrong_lines += 1,
            },
        }
    }
    source.flush(|to, message| send(to, message, None));
    tally.io_messages += messages;
}

/// The reply to `letter`, if that is a rank's first write of its own line.
fn write(letter: &[u8], tally: &mut Tally) -> Option<Vec<u8>> {
    let Request { rank, tag, call } = wire::decode(letter).ok()?;
    let Call::Stream(handle, StreamOp::Send { data, .. }) = call else { return None };
    let is_right = **data == *program::line(rank).as_bytes() && memory::apart(|| tally.written.insert(rank));
    let reply = Reply { tag: tag?, outcome: Ok(Answer::Number(data.len() as u64)) };
    is_right.then(|| wire::encode(&Notice::Stream { handle, events: 0, reply: Some(reply), arrival: None }))
}
