//! The root of the job's tree ([`relay`]): what is served once for many nodes.
//!
//! Whatever is not plainly the same for all is declined, and each node then asks for itself.

use crate::dispatch::{Outcome, Service};
use crate::handles::Owner;
use crate::{files, leases::PATIENCE, lock, paths};
use relay::{Demand, Message, Source};
use rustix::fs::{self, FileType};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use wire::io::{Answer, Block, Call, ErrorNumber, FileId, FileOp, Handle, Kind, Opened, PathOp};
use wire::{Nid, RankMap};

/// The most shared openings. They last as long as the job, and may take a quarter of this process's descriptors.
const MAX_OPENINGS: u64 = 8192;

/// iod's end of the tree.
pub struct Tree {
    state: Mutex<State>,
    /// Notified when nodes confirm that they have forgotten.
    confirmed: Condvar,
    openings: Mutex<HashMap<Opening, Handle>>,
}

/// What makes two shared openings the same: their path, flags and file.
type Opening = (Vec<u8>, u32, FileId);

struct State {
    source: Source,
    /// Whether a batch is being served, whose replies are to leave together.
    is_serving: bool,
    has_stopped: bool,
}

impl Tree {
    /// The root for the nodes of `map`.
    pub fn new(map: RankMap) -> Self {
        let state = Mutex::new(State { source: Source::new(map), is_serving: false, has_stopped: false });
        Self { state, confirmed: Condvar::new(), openings: Mutex::default() }
    }

    /// Takes a message from a node at the top of the tree. It never blocks.
    pub fn deliver(&self, service: &Arc<Service>, from: Nid, message: Message) {
        let confirms = matches!(message, Message::Forgotten(_) | Message::Goodbye);
        let mut state = lock(&self.state);
        let demands = state.source.receive(from, message);
        state.is_serving = true;
        drop(state);
        for demand in demands {
            let shared = service.clone();
            match demand {
                Demand::Letter(origin, request) => service.take_request(origin, request),
                Demand::Fetch(ticket, block, through) => service.workers.run(None, move || {
                    let data = fetch(&shared, block, through).unwrap_or_default();
                    let mut message = Message::Block(ticket).encode(data.len());
                    message.extend_from_slice(&data);
                    shared.send(from, message);
                }),
                Demand::Ask(ticket, question) => service.workers.run(None, move || {
                    shared.send(from, Message::Answer(ticket, shared.tree.answer(&shared, &question)).encode(0));
                }),
            }
        }
        let mut state = lock(&self.state);
        state.is_serving = false;
        state.source.flush(sender(service));
        if confirms {
            self.confirmed.notify_all();
        }
    }

    /// Sends `notice` down the tree to `node`.
    pub fn post(&self, service: &Service, node: Nid, notice: Vec<u8>) {
        let mut state = lock(&self.state);
        if state.source.is_at_top(node) {
            return service.send(node, notice);
        }
        state.source.post(node, &notice);
        if !state.is_serving {
            state.source.flush(sender(service));
        }
    }

    /// Has all nodes forget their answers, and `file`. It waits until they have, since a rank that hears of the change
    /// from its maker may ask before the tree's word has come down. If some are silent, their answers run out.
    pub fn revoke(&self, service: &Service, file: Option<FileId>) {
        let mut state = lock(&self.state);
        let round = state.source.forget(file, sender(service));
        let waits = |state: &mut State| !state.has_stopped && !state.source.is_forgotten(round);
        drop(self.confirmed.wait_timeout_while(state, PATIENCE, waits));
    }

    /// Ends all waiting.
    pub fn stop(&self) {
        lock(&self.state).has_stopped = true;
        self.confirmed.notify_all();
    }

    fn answer(&self, service: &Arc<Service>, question: &[u8]) -> Option<relay::Answer> {
        let mut buffer = Vec::new();
        let outcome = match wire::decode(question).ok()? {
            Call::Inherit(number) => Ok(Answer::Opened(service.handles.typical_bequest(number)?)),
            Call::LookUp(path, op @ PathOp::Open { flags, .. }) => self.open(service, path, flags, op, &mut buffer)?,
            Call::LookUp(path, op) => paths::look_up(service, Owner::TREE, path, op, &mut None, &mut buffer),
            Call::Survey(path) => paths::survey(service, Owner::TREE, path, &mut buffer),
            Call::File(handle, op @ (FileOp::Path | FileOp::List { .. })) if handle.is_shared() => {
                service.names.lease(Owner::TREE.node);
                files::serve(service, Owner::TREE.node, &*service.handles.find(handle)?, op, &mut buffer)
            }
            Call::Digest { first, blocks, through } => files::digest(&*service.handles.find(through)?, first, blocks),
            _ => return None,
        };
        let lasts = match &outcome {
            Ok(Answer::Opened(Opened { handle, .. })) if !handle.is_shared() => true,
            Ok(Answer::Status(status) | Answer::Opened(Opened { status, .. })) => status.settled,
            Ok(_) | Err(Errno::NOENT | Errno::NOTDIR | Errno::INVAL) => true,
            Err(_) => return None,
        };
        let outcome = outcome.map_err(|errno| ErrorNumber(errno.raw_os_error() as u16));
        Some(relay::Answer { lasts, age: 0, bytes: wire::encode(&outcome).into() })
    }

    /// Opens a regular file or a directory for all nodes. Opening anything else has effects of its own.
    fn open<'b>(
        &self,
        service: &Arc<Service>,
        path: wire::io::Data,
        flags: u32,
        op: PathOp,
        buffer: &'b mut Vec<u8>,
    ) -> Option<Outcome<'b>> {
        let is_special = |stat: fs::Stat| {
            !matches!(FileType::from_raw_mode(stat.st_mode), FileType::RegularFile | FileType::Directory)
        };
        if fs::stat(&path[..]).is_ok_and(is_special) {
            return None;
        }
        let mut opened = match paths::look_up(service, Owner::TREE, path, op, &mut None, buffer) {
            Ok(Answer::Opened(opened)) => opened,
            other => return Some(other),
        };
        let most = getrlimit(Resource::Nofile).current.map_or(MAX_OPENINGS, |limit| MAX_OPENINGS.min(limit / 4));
        let (key, new) = ((path.to_vec(), flags, opened.status.stat.id()), opened.handle);
        let mut openings = lock(&self.openings);
        let may_stay = matches!(opened.kind, Kind::Regular { .. } | Kind::Directory) && (openings.len() as u64) < most;
        let kept = if may_stay { Some(*openings.entry(key).or_insert(new)) } else { openings.get(&key).copied() };
        drop(openings);
        if kept != Some(new) {
            service.close(service.handles.remove(Owner::TREE.node, new).ok()?);
        }
        opened.handle = kept?;
        Some(Ok(Answer::Opened(opened)))
    }
}

fn sender(service: &Service) -> impl FnMut(Nid, Message) {
    |to, message| service.send(to, message.encode(0))
}

fn fetch(service: &Service, block: Block, through: Handle) -> Option<Vec<u8>> {
    let mut buffer = Vec::new();
    files::fetch(service, &*service.handles.find(through)?, block, &mut buffer).ok()?;
    Some(buffer)
}
