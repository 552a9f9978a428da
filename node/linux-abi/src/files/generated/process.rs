//! `/proc/PID`. Each function takes the id of a process, or of one of its threads.

use super::machine::mounts;
use super::{Generator, Listing, listing, text, topology};
use crate::files::node::Node;
use crate::platform::Access;
use crate::process::{Pid, Process, ThreadInfo};
use crate::time::TICK;
use crate::{Task, errno::Errno};
use alloc::{format, string::String, sync::Arc, vec::Vec};
use qk_abi::layout::PAGE;
use wire::Core;

/// Where a mapping's name starts in its line, as on Linux.
const NAME_COLUMN: usize = 73;

fn find(task: &Task, id: u32) -> Result<Arc<Process>, Errno> {
    task.job().process(Pid(id)).ok_or(Errno::SRCH)
}

/// An entry for each of `ids`, which `list` describes.
pub fn numbered(ids: impl Iterator<Item = Pid>, list: fn(&Task, u32) -> Result<Listing, Errno>) -> Listing {
    ids.map(|Pid(id)| (format!("{id}").into(), Node::Directory(list, id))).collect()
}

/// `/proc/PID`.
pub fn process(task: &Task, pid: u32) -> Result<Listing, Errno> {
    let mut entries = thread(task, pid)?;
    entries.push(("task".into(), Node::Directory(threads, pid)));
    Ok(entries)
}

fn threads(task: &Task, pid: u32) -> Result<Listing, Errno> {
    Ok(numbered(find(task, pid)?.threads().iter().map(|thread| thread.tid), thread))
}

fn thread(_: &Task, id: u32) -> Result<Listing, Errno> {
    let link = |target| Node::Link(Generator::Made(target, id));
    listing([
        ("cmdline", text(|task, id| find(task, id)?.command_line(task), id)),
        ("comm", text(|task, id| Ok([&Snapshot::take(task, id)?.name()[..], b"\n"].concat()), id)),
        ("cwd", link(|task, id| Ok(find(task, id)?.files().directory().path.to_vec()))),
        ("environ", text(|task, id| find(task, id)?.environment(task), id)),
        ("exe", link(|task, id| Ok(find(task, id)?.executable()))),
        ("fd", Node::Directory(descriptors, id)),
        ("maps", text(maps, id)),
        ("mounts", text(mounts, id)),
        ("root", Node::Link(Generator::Fixed("/"))),
        ("stat", text(stat, id)),
        ("statm", text(statm, id)),
        ("status", text(status, id)),
    ])
}

fn descriptors(task: &Task, id: u32) -> Result<Listing, Errno> {
    let entry = |(fd, description)| (format!("{fd}").into(), Node::Descriptor(description));
    Ok(find(task, id)?.files().descriptors().into_iter().map(entry).collect())
}

fn maps(task: &Task, id: u32) -> Result<Vec<u8>, Errno> {
    let mut text = Vec::new();
    for mapping in find(task, id)?.mappings(task)? {
        if task.platform().heap_is_low() {
            return Err(Errno::NOMEM);
        }
        let letters = [(Access::READ, 'r'), (Access::WRITE, 'w'), (Access::EXECUTE, 'x')];
        let access =
            String::from_iter(letters.map(|(bit, letter)| if mapping.access.contains(bit) { letter } else { '-' }));
        let (range, sharing) = (mapping.range, if mapping.shared { 's' } else { 'p' });
        let head = format!("{:08x}-{:08x} {access}{sharing} {:08x} 00:00 0 ", range.start, range.end, mapping.offset);
        let line = NAME_COLUMN.max(head.len()) + mapping.name.as_ref().map_or(0, |name| name.len()) + 1;
        text.try_reserve(line).map_err(|_| Errno::NOMEM)?;
        match mapping.name {
            Some(name) => text.extend(format!("{head:NAME_COLUMN$}").bytes().chain(name.iter().copied())),
            None => text.extend(head.bytes()),
        }
        text.push(b'\n');
    }
    Ok(text)
}

/// A process at one moment.
struct Snapshot {
    process: Arc<Process>,
    threads: usize,
    /// The thread that was asked for, or else the oldest. `None` once the process has ended.
    thread: Option<ThreadInfo>,
    /// Bytes of address space.
    mapped: u64,
    /// Bytes that have frames.
    resident: u64,
    /// Bytes of those that no other process shares.
    owned: u64,
}

impl Snapshot {
    fn take(task: &Task, id: u32) -> Result<Self, Errno> {
        let process = find(task, id)?;
        let threads = process.threads();
        let thread = threads.iter().find(|thread| thread.tid == Pid(id)).or(threads.first()).cloned();
        let mut snapshot = Self { process, threads: threads.len(), thread, mapped: 0, resident: 0, owned: 0 };
        for mapping in snapshot.process.mappings(task)? {
            let len = mapping.range.end - mapping.range.start;
            snapshot.mapped += len;
            snapshot.resident += if mapping.access.is_empty() { mapping.owned } else { len };
            snapshot.owned += mapping.owned;
        }
        Ok(snapshot)
    }

    fn name(&self) -> Vec<u8> {
        self.thread.as_ref().map_or(Vec::new(), |thread| thread.name.clone())
    }

    /// A thread that waits is not told from one that runs.
    fn state(&self) -> &'static str {
        if self.thread.is_some() { "R (running)" } else { "Z (zombie)" }
    }

    fn allowed_cores(&self, task: &Task) -> Vec<u32> {
        let allowed = |core: &u32| self.thread.as_ref().is_some_and(|thread| thread.affinity.contains(Core(*core)));
        (0..task.platform().node().cores).filter(allowed).collect()
    }
}

fn stat(task: &Task, id: u32) -> Result<Vec<u8>, Errno> {
    /// The number of the first field that is an unsigned number, and of the last, as proc(5) counts them.
    const FIRST: usize = 4;
    const LAST: usize = 52;

    let now = Snapshot::take(task, id)?;
    let process = &now.process;
    let own_time = now.thread.as_ref().filter(|thread| thread.tid != process.pid()).map(|thread| thread.cpu_time);
    let mut fields = [0; LAST + 1];
    for (field, value) in [
        (4, process.parent().0.into()),
        (5, process.group().0.into()),
        (6, process.session().0.into()),
        (14, own_time.unwrap_or_else(|| process.cpu_time()) / TICK),
        (18, 20),
        (20, now.threads as u64),
        // UCX takes a starting time of 0 for a failure.
        (22, (process.started().0 / TICK).max(1)),
        (23, now.mapped),
        (24, now.resident / PAGE),
        (39, now.allowed_cores(task).first().map_or(0, |&core| core.into())),
    ] {
        fields[field] = value;
    }
    let numbers: String = fields[FIRST..].iter().map(|value| format!(" {value}")).collect();
    Ok([format!("{id} (").into(), now.name(), format!(") {}{numbers}\n", &now.state()[..1]).into()].concat())
}

fn statm(task: &Task, id: u32) -> Result<Vec<u8>, Errno> {
    let now = Snapshot::take(task, id)?;
    let [mapped, resident, owned] = [now.mapped, now.resident, now.owned].map(|bytes| bytes / PAGE);
    Ok(format!("{mapped} {resident} {} 0 0 {owned} 0\n", resident.saturating_sub(owned)).into())
}

fn status(task: &Task, id: u32) -> Result<Vec<u8>, Errno> {
    let now = Snapshot::take(task, id)?;
    let wire::job::User { uid, gid, .. } = task.job().description().user;
    let (cores, domains) = (now.allowed_cores(task), topology::domains_where(task, |_| true));
    let peak = now.process.rank().memory().usage().peak.max(now.resident);
    let sizes = [("VmPeak", now.mapped.max(peak)), ("VmSize", now.mapped), ("VmHWM", peak), ("VmRSS", now.resident)];
    let lines = [
        format!("\nUmask:\t{:04o}\nState:\t{}\n", now.process.files().umask(), now.state()),
        format!("Tgid:\t{}\nPid:\t{id}\nPPid:\t{}\nTracerPid:\t0\n", now.process.pid().0, now.process.parent().0),
        format!("Uid:{}\nGid:{}\n", format!("\t{uid}").repeat(4), format!("\t{gid}").repeat(4)),
        sizes.map(|(name, bytes)| format!("{name}:\t{:8} kB\n", bytes >> 10)).concat(),
        format!("Threads:\t{}\n", now.threads),
        format!("Cpus_allowed:\t{}\n", topology::mask(&cores, task.platform().node().cores)),
        format!("Cpus_allowed_list:\t{}\n", topology::list(&cores)),
        format!("Mems_allowed:\t{}\n", topology::mask(&domains, domains.len() as u32)),
        format!("Mems_allowed_list:\t{}\n", topology::list(&domains)),
    ];
    Ok([b"Name:\t".into(), now.name(), lines.concat().into()].concat())
}
