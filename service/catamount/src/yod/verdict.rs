//! The status and the one message that a failed job ends with.

use super::error::{Error, errno_text, plain, status};
use super::{denials, postmortem, signals};
use crate::units::{node_list, size};
use progress::{BOOT_LIMIT, Departure, Failure, Record};
use std::collections::BTreeMap;
use wire::ending::{Ending, RankEnd};
use wire::{Nid, Rank, RankMap};

/// Slurm's names for the nodes that are its hosts.
#[derive(Debug, Default)]
pub struct Names(pub BTreeMap<Nid, String>);

impl Names {
    /// `node 3`, or `node 3 on host n7`.
    pub fn node(&self, nid: Nid) -> String {
        self.0.get(&nid).map_or_else(|| format!("node {nid}"), |host| format!("node {nid} on host {host}"))
    }
}

/// How a job ends whose node `nid` went down.
pub fn node_failed(names: &Names, nid: Nid, cause: &str) -> Error {
    Error::launcher(format_args!("{} failed: {cause}", names.node(nid)))
}

/// Explains what went wrong first, if anything did. Ranks had `stack` bytes of stack.
pub fn explain(record: &Record, map: &RankMap, names: &Names, stack: u64) -> Option<Error> {
    let of_rank = |rank: &Rank, status: u8, what: &str| {
        let node = map.node_of(*rank).map(|node| format!(" ({})", names.node(node.nid))).unwrap_or_default();
        let was_told = record.passed_on.iter().any(|&signal| status == status::signaled(signal));
        let hints = if was_told { String::new() } else { denials::hints(record, Some(*rank)) };
        Error::new(status, format_args!("rank {rank}{node} {what}{hints}"))
    };
    Some(match record.failure.as_ref()? {
        Failure::Ended(rank) => {
            let (status, what) = ending(&record.ends[rank], record, stack);
            let error = of_rank(rank, status, &what);
            Error { message: error.message + &postmortem::core_file(record, *rank), ..error }
        }
        Failure::Aborted(rank, code) => {
            of_rank(rank, (*code as u8).max(status::FAILED), &format!("called MPI_Abort with code {code}"))
        }
        Failure::NotFinalised(rank) => of_rank(rank, status::FAILED, "exited without calling MPI_Finalize"),
        Failure::NotInitialised(rank) => {
            of_rank(rank, status::FAILED, "exited without calling MPI_Init, where other ranks wait for it")
        }
        Failure::Departed(_, Departure::GlobalExit(0)) => return None,
        Failure::Departed(rank, how) => {
            let (code, what) = departure(*how);
            of_rank(rank, (code as u8).max(status::FAILED), &what)
        }
        Failure::Mpi(cause) => Error::launcher(cause),
        Failure::Refused(nid, cause) => {
            Error::launcher(format_args!("{} cannot run the job: {cause}", names.node(*nid)))
        }
        Failure::Down(nid, cause) => node_failed(names, *nid, cause),
        Failure::Evicted(status, message) => Error::new(*status, message),
        Failure::Lost(nid) => Error::launcher(format_args!("{} stopped answering", lost(*nid, record, names))),
        Failure::NotBooted(nid) => Error::launcher(format_args!(
            "{} did not boot within {} seconds; -v shows {}",
            lost(*nid, record, names),
            BOOT_LIMIT.as_secs(),
            if record.lost.len() > 1 { "their consoles" } else { "its console" }
        )),
        Failure::TimeLimit(limit) => {
            let (limit, places) = (limit.as_secs_f64(), postmortem::whereabouts(record));
            let hints = denials::hints(record, None);
            let message = format!("the job reached its time limit of {limit} s{places}; raise it with -tlimit{hints}");
            Error::new(status::TIME_LIMIT, message)
        }
        Failure::Interrupted(signal) => {
            Error::new(status::signaled(*signal), format_args!("the job was ended by {}", signals::name(*signal)))
        }
        Failure::Output(libc::EPIPE) => {
            Error::new(status::signaled(libc::SIGPIPE as u8), "the job was ended because its output was closed")
        }
        Failure::Output(errno) => {
            Error::launcher(format_args!("cannot write the job's output: {}", errno_text(*errno)))
        }
    })
}

/// The node that was lost first, or all if there are more.
fn lost(first: Nid, record: &Record, names: &Names) -> String {
    if record.lost.len() > 1 { format!("nodes {}", node_list(record.lost.iter().copied())) } else { names.node(first) }
}

fn departure(how: Departure) -> (i32, String) {
    match how {
        Departure::BeforeBarrier => (0, "exited while other ranks wait for it at a barrier".into()),
        Departure::WithinShmem => (0, "exited without calling shmem_finalize".into()),
        Departure::GlobalExit(status) => (status, format!("called shmem_global_exit with status {status}")),
        Departure::Abort(code) => (code, format!("called PMI_Abort with code {code}")),
    }
}

fn ending(end: &RankEnd, record: &Record, stack: u64) -> (u8, String) {
    let crash = end.remains.crash.as_ref();
    match &end.ending {
        Ending::Exited(status) => {
            let child = crash.map(|crash| format!(", after a process of its own {}", postmortem::crash(crash, stack)));
            (*status, format!("exited with status {status}{}", child.unwrap_or_default()))
        }
        Ending::NotLoaded { errno, cause } => {
            let status = if *errno == libc::ENOENT { status::NOT_FOUND } else { status::CANNOT_LOAD };
            (status, format!("cannot start its program: {}", plain(cause)))
        }
        Ending::Signaled { signal } => {
            let name = signals::name(*signal);
            let what = match crash.filter(|crash| crash.signal == *signal) {
                _ if record.passed_on.contains(signal) => format!("was killed by {name}, which yod passed on"),
                Some(crash) => postmortem::crash(crash, stack),
                // On Linux, libsmartmap was not there to see it. But a rank that never held that much had stack left.
                None if i32::from(*signal) == libc::SIGSEGV && end.usage.peak_memory >= stack => {
                    format!("was killed by {name}; if it overflowed its {} stack, raise it with -stack", size(stack))
                }
                None => format!("was killed by {name}"),
            };
            (status::signaled(*signal), what)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wire::{Nid, Run};

    fn verdict(failure: Failure, end: Option<RankEnd>) -> (u8, String) {
        let map = RankMap::try_from(vec![Run { first: Nid(0), nodes: 2, ranks_a_node: 2, program: 0 }]).unwrap();
        let ends = end.into_iter().map(|end| (end.rank, end)).collect();
        let error =
            explain(&Record { failure: Some(failure), ends, ..Record::default() }, &map, &Names::default(), 16 << 20)
                .unwrap();
        (error.status, error.message)
    }

    fn end(ending: Ending) -> RankEnd {
        RankEnd {
            rank: Rank(3),
            ending,
            usage: Default::default(),
            unimplemented: None,
            refused_bytes: None,
            remains: Default::default(),
        }
    }

    #[test]
    fn what_was_denied_is_mentioned() {
        let end =
            RankEnd { unimplemented: Some("acct".into()), refused_bytes: Some(3 << 30), ..end(Ending::Exited(2)) };
        let (status, message) = verdict(Failure::Ended(Rank(3)), Some(end));
        assert!(status == 2 && message.contains("refused 3 GiB") && message.contains("called acct"), "{message}");
    }

    #[test]
    fn an_abort_never_reads_as_success() {
        assert_eq!([7, -1, 256, 0].map(|code| verdict(Failure::Aborted(Rank(0), code), None).0), [7, 255, 1, 1]);
    }
}
