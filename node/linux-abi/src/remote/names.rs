//! Look-ups of installed software, answered on the node when they are repeated.
//!
//! Every rank's loader and interpreter asks about the same few hundred names. iod ends the answers when any rank
//! changes a name or one of those files. What other processes of the host do is seen within [`LIFETIME`], and that is
//! why only names that look like software are kept: a program may well be waiting for any other to appear.

use super::client::{Client, PIECE, Pending};
use super::leases::Stamp;
use super::{answer, opening::Opening};
use crate::files::At;
use crate::{Task, errno::Errno};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{sync::Arc, vec::Vec};
use relay::LIFETIME;
use wire::io::{Answer, Call, Kind, Opened, PathOp, Status, Surveyed, data};

/// The heap that answers may take.
const CAPACITY: usize = 512 << 10;

/// What an answer takes of the heap, beside its path.
const ENTRY_COST: usize = 400;

/// After so many questions in a row about the files of one directory, all of them are asked about at once. A search
/// for plug-ins goes like that.
const STREAK: u32 = 4;

/// Where systems keep their software and its settings.
const SYSTEM_DIRECTORIES: [&[u8]; 6] = [b"/usr/", b"/lib/", b"/lib64/", b"/bin/", b"/sbin/", b"/etc/"];

/// What marks software elsewhere.
const MARKS: [&[u8]; 3] = [b"/lib/", b"/lib64/", b".so."];

/// The endings of libraries and modules.
const ENDINGS: [&[u8]; 3] = [b".so", b".py", b".pyc"];

/// Whether look-ups of `at` may be kept.
pub fn is_software(at: At) -> bool {
    let contains = |mark: &&[u8]| at.path.windows(mark.len()).any(|window| window == *mark);
    // Systems keep changing data in /var/lib.
    at.directory.is_none()
        && !at.path.starts_with(b"/var/lib/")
        && (SYSTEM_DIRECTORIES.iter().any(|directory| at.path.starts_with(directory))
            || ENDINGS.iter().any(|ending| at.path.ends_with(ending))
            || MARKS.iter().any(contains))
}

fn is_library(path: &[u8]) -> bool {
    path.ends_with(b".so") || path.windows(4).any(|window| window == b".so.")
}

/// The answer to a look-up.
#[derive(Clone)]
pub enum Found {
    /// Access is allowed.
    Allowed,
    /// A file's attributes.
    Status(Status),
    /// A link's target.
    Target(Vec<u8>),
    /// An opening for reading, which all the node's ranks can use, since the node keeps the positions.
    Shared(Arc<Opening>, Opened),
    /// A file of another kind, which is the asker's alone.
    Private(Arc<super::HostFile>),
}

impl Found {
    /// An answer that opens nothing.
    pub fn new(answer: Answer) -> Result<Self, Errno> {
        match answer {
            Answer::Done => Ok(Self::Allowed),
            Answer::Status(status) => Ok(Self::Status(status)),
            other => answer::path(other).map(Self::Target),
        }
    }
}

/// The answers that a node has.
#[derive(Default)]
pub struct Names(spin::Mutex<Table>);

#[derive(Default)]
struct Table {
    /// By the encoded question.
    answers: BTreeMap<Vec<u8>, Result<Found, Errno>>,
    bytes: usize,
    /// The moment before the oldest was asked for.
    oldest: Option<Stamp>,
    /// The directory of the latest files whose attributes had to be asked for, and how many there were.
    streak: (Vec<u8>, u32),
    /// The directories in which a library was looked for in vain.
    searched: BTreeSet<Vec<u8>>,
}

impl Table {
    fn note_search(&mut self, library: &[u8]) {
        let directory = crate::files::path::parent(library);
        if self.searched.insert(directory.to_vec()) {
            self.bytes += ENTRY_COST + directory.len();
        }
    }

    /// Notes that `op` on `path` must be asked, and gives the directory if it is time to survey that.
    fn note_miss<'a>(&mut self, path: &'a [u8], op: &PathOp) -> Option<&'a [u8]> {
        let directory = &path[..path.iter().rposition(|&byte| byte == b'/')? + 1];
        match op {
            PathOp::Stat { .. } if self.streak.0 == directory => self.streak.1 = self.streak.1.saturating_add(1),
            PathOp::Stat { .. } => self.streak = (directory.to_vec(), 1),
            _ => self.streak.1 = 0,
        }
        (self.streak.1 == STREAK).then_some(directory)
    }
}

impl Names {
    /// Whether a library was looked for in the directory `path`. The dynamic linker asks next whether that exists.
    pub fn was_searched(&self, path: &[u8]) -> bool {
        self.0.lock().searched.contains(path)
    }

    /// Does `op`, which changes nothing, on the absolute `path`. The answer was true after `stamp`.
    pub fn look_up(
        &self,
        client: &Arc<Client>,
        task: &Task,
        path: &[u8],
        op: PathOp,
        stamp: Stamp,
    ) -> Result<Found, Errno> {
        let call = Call::LookUp(data(path), op.clone());
        let question = wire::encode(&call);
        if let Some(answer) = self.with_table(client, |table| table.answers.get(&question).cloned()) {
            return answer;
        }
        let pending = ask(client, task, call, stamp);
        if let Some(directory) = self.with_table(client, |table| table.note_miss(path, &op)) {
            // If it fails, each file is asked about in turn.
            _ = self.survey(client, task, directory, op, stamp);
        }
        let answer = pending.wait_or_cancel(client, task);
        self.keep(client, question, &answer, stamp.backdated(pending.age()));
        if client.tree.is_some() && matches!(answer, Err(Errno::NOENT)) && is_library(path) {
            self.with_table(client, |table| table.note_search(path));
        }
        answer
    }

    /// Learns what `op` would say of each file in `directory`, which ends with a slash.
    fn survey(
        &self,
        client: &Arc<Client>,
        task: &Task,
        directory: &[u8],
        op: PathOp,
        stamp: Stamp,
    ) -> Result<(), Errno> {
        let permit = client.reserve(task, PIECE)?;
        let pending = client.start_shared(task, Call::Survey(data(directory)), |_, answer| {
            Ok((answer::data(answer, PIECE)?.to_vec(), permit))
        });
        let (records, _permit) = pending.wait(task)?;
        for Surveyed { name, status } in Surveyed::all_in(&records) {
            let question = wire::encode(&Call::LookUp(data(&[directory, name].concat()), op.clone()));
            self.keep(client, question, &Ok(Found::Status(status)), stamp.backdated(pending.age()));
        }
        Ok(())
    }

    /// Keeps `answer`, if it will still be true.
    fn keep(&self, client: &Client, question: Vec<u8>, answer: &Result<Found, Errno>, stamp: Stamp) {
        let target_len = match answer {
            Ok(Found::Status(status) | Found::Shared(_, Opened { status, .. })) if status.settled => 0,
            Ok(Found::Target(target)) => target.len(),
            Ok(Found::Allowed) | Err(Errno::NOENT | Errno::NOTDIR | Errno::INVAL) => 0,
            _ => return,
        };
        self.with_table(client, |table| {
            if client.leases.names_hold(stamp) && !client.platform.heap_is_low() {
                table.bytes += ENTRY_COST + question.len() + target_len;
                table.oldest = table.oldest.into_iter().chain([stamp]).max_by_key(|it| it.age(&*client.platform));
                table.answers.entry(question).or_insert_with(|| answer.clone());
            }
        });
    }

    /// Runs `work` on the table, emptied first if it is old or full.
    fn with_table<T>(&self, client: &Client, work: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = self.0.lock();
        let ended = |oldest: Stamp| !client.leases.names_hold(oldest) || oldest.age(&*client.platform) > LIFETIME;
        let old = (table.bytes > CAPACITY || table.oldest.is_some_and(ended)).then(|| core::mem::take(&mut *table));
        let result = work(&mut table);
        // Closing the old openings sends messages, which need not hold up the other cores.
        drop(table);
        drop(old);
        result
    }
}

fn ask(client: &Arc<Client>, task: &Task, call: Call, stamp: Stamp) -> Pending<Found> {
    let rank = task.rank().id();
    client.start_shared(task, call, move |client, answer| match answer {
        Answer::Opened(opened @ Opened { kind: Kind::Regular { .. } | Kind::Directory, .. }) => {
            Ok(Found::Shared(Opening::new(client, rank, &opened), opened))
        }
        Answer::Opened(opened) => Ok(Found::Private(super::HostFile::new(client, rank, opened, stamp))),
        other => Found::new(other),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_software_is_kept() {
        let kept = |path: &str| is_software(At { directory: None, path: path.as_bytes() });
        for path in ["/etc/ld.so.cache", "/opt/mpi/lib/openmpi", "/home/a/libm.so.6", "/home/a/solver.py"] {
            assert!(kept(path), "{path}");
        }
        for path in ["/home/a/STOP", "/scratch/library/out.sol", "/var/lib/jobs/done", "/usrdata/input"] {
            assert!(!kept(path), "{path}");
        }
    }
}
