//! The parts of yod's message that say where ranks were, and what became of a core file.

use super::backtrace::Backtrace;
use super::signals;
use super::symbols::Symbols;
use crate::units::{count, size};
use progress::Record;
use rangemap::RangeSet;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use wire::Rank;
use wire::remains::{CoreFile, Crash, Stack};

/// The most places, and the most stretches of ranks in each, that a message lists.
const MAX_PLACES: usize = 5;
const MAX_STRETCHES: usize = 4;

/// What happened to a process that had `stack` bytes of stack, as in "was killed by SIGSEGV at address 0x8 in ...".
pub fn crash(crash: &Crash, stack: u64) -> String {
    let backtrace = Backtrace::unwind(&crash.trace, &mut Symbols::default());
    let innermost = &backtrace.frames()[0];
    let place = match backtrace.call_from_program() {
        None => innermost.to_string(),
        // How the C library sends a signal is of no interest.
        Some((called, caller)) if crash.address.is_none() => format!("{}, called from {caller}", called.name()),
        Some((called, caller)) if std::ptr::eq(called, innermost) => format!("{innermost}, called from {caller}"),
        Some((called, caller)) => format!("{innermost}, under {}, called from {caller}", called.name()),
    };
    let signal = signals::name(crash.signal);
    match (crash.overflow, crash.address) {
        (Some(Stack::First), _) => format!("overflowed its {} stack in {place}; raise it with -stack", size(stack)),
        (Some(Stack::Other), _) => format!("overflowed a thread's stack in {place}; raise -stack or OMP_STACKSIZE"),
        (None, Some(address)) => format!("was killed by {signal} at address {address:#x} in {place}"),
        (None, None) => format!("was killed by {signal} in {place}"),
    }
}

/// A clause about the job's core file, if it was to leave one. The message so far is about `failed`.
pub fn core_file(record: &Record, failed: Rank) -> String {
    let cores = record.ends.values().filter_map(|end| Some((end.rank, end.remains.core.as_ref()?)));
    let best = cores.min_by_key(|(rank, core)| match core {
        CoreFile::Written(_) | CoreFile::ByPattern(_) => (0, *rank != failed),
        CoreFile::Truncated(..) | CoreFile::Failed(_) => (1, *rank != failed),
    });
    let Some((rank, core)) = best else { return String::new() };
    let whose = if rank == failed { "its".into() } else { format!("rank {rank}'s") };
    match core {
        CoreFile::Written(path) => format!("; {whose} core file is {}", String::from_utf8_lossy(path)),
        CoreFile::Truncated(path, cause) => {
            format!("; {whose} core file, {}, is incomplete: {cause}", String::from_utf8_lossy(path))
        }
        CoreFile::ByPattern(pattern) => match pattern.strip_prefix('|').and_then(|line| line.split_whitespace().next())
        {
            Some(program) => format!("; this host handed {whose} core to {program}"),
            None => format!("; {whose} core file is where this host's core_pattern, '{pattern}', puts it"),
        },
        CoreFile::Failed(cause) => format!("; {whose} core file was not written: {cause}"),
    }
}

/// A clause about where the ranks were at the time limit, if any said.
///
/// Of many places it gives the commonest and then the rarest, since the rank that is elsewhere is usually the cause.
pub fn whereabouts(record: &Record) -> String {
    let (mut places, symbols) = (BTreeMap::<String, RangeSet<u32>>::new(), &mut Symbols::default());
    let mut finished: RangeSet<_> =
        record.ended.iter().filter(|(_, failed)| !**failed).map(|(ranks, _)| ranks.clone()).collect();
    for (&Rank(rank), end) in &record.ends {
        let backtrace = end.remains.whereabouts.as_ref().map(|trace| Backtrace::unwind(trace, symbols));
        let place = backtrace.map(|backtrace| match backtrace.call_from_program() {
            Some((called, caller)) => format!("in {}, called from {caller}", called.name()),
            None => format!("in {}", backtrace.frames()[0].name()),
        });
        if let Some(place) = place {
            places.entry(place).or_default().insert(rank..rank + 1);
            finished.remove(rank..rank + 1);
        }
    }
    let mut places =
        Vec::from_iter(places.into_iter().chain((!finished.is_empty()).then(|| ("finished".into(), finished))));
    places.sort_by_key(|(_, ranks)| (Reverse(total(ranks.iter())), ranks.first().map(|first| first.start)));
    let left_out = places.len().min(1)..places.len().min(1) + places.len().saturating_sub(MAX_PLACES);
    let elsewhere: u64 = places.drain(left_out).map(|(_, ranks)| total(ranks.iter())).sum();
    let mut clauses: Vec<_> = places.iter().map(|(place, ranks)| format!("{} {place}", list(ranks))).collect();
    clauses.extend((elsewhere > 0).then(|| format!("{} elsewhere, as -report shows", count(elsewhere, "rank"))));
    if clauses.is_empty() { String::new() } else { format!(", with {}", clauses.join("; ")) }
}

/// `rank 3`, or `ranks 0-2,5`.
fn list(ranks: &RangeSet<u32>) -> String {
    let stretch = |ranks: &Range<u32>| match ranks.len() {
        1 => ranks.start.to_string(),
        _ => format!("{}-{}", ranks.start, ranks.end - 1),
    };
    let shown = ranks.iter().take(MAX_STRETCHES).map(stretch).collect::<Vec<_>>().join(",");
    match (total(ranks.iter()), total(ranks.iter().skip(MAX_STRETCHES))) {
        (1, _) => format!("rank {shown}"),
        (_, 0) => format!("ranks {shown}"),
        (_, more) => format!("ranks {shown} and {more} more"),
    }
}

fn total<'a>(stretches: impl Iterator<Item = &'a Range<u32>>) -> u64 {
    stretches.map(|ranks| ranks.len() as u64).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use wire::ending::{Ending, RankEnd};
    use wire::remains::{Code, Position, Remains, Trace};

    /// A thread in a file that has gone.
    fn trace(file: &str) -> Trace {
        let code = Code { range: 0x1000..0x2000, offset: 0, path: format!("/gone/{file}").into_bytes().into() };
        Trace { position: Position { pc: 0x104c, sp: 0x9000, bp: 0 }, words: vec![], code: vec![code] }
    }

    fn record(remains: impl IntoIterator<Item = Remains>) -> Record {
        let end = |(rank, remains)| {
            let (ending, usage) = (Ending::Signaled { signal: 9 }, Default::default());
            (rank, RankEnd { rank, ending, usage, unimplemented: None, refused_bytes: None, remains })
        };
        Record { ends: (0..).map(Rank).zip(remains.into_iter().map(Box::new)).map(end).collect(), ..Record::default() }
    }

    #[test]
    fn a_crash_says_where_and_an_overflow_says_what_to_do() {
        let text = |overflow| {
            crash(&Crash { signal: 11, of_child: false, address: Some(8), overflow, trace: trace("a.out") }, 16 << 20)
        };
        assert_eq!(text(None), "was killed by SIGSEGV at address 0x8 in a.out+0x4c");
        assert_eq!(text(Some(Stack::First)), "overflowed its 16 MiB stack in a.out+0x4c; raise it with -stack");
    }

    #[test]
    fn of_many_places_the_commonest_and_the_rarest_are_named() {
        let at = |file: char| Remains { whereabouts: Some(trace(&file.to_string())), ..Remains::default() };
        assert_eq!(
            whereabouts(&record("aabbacadaeaaffg".chars().map(at))),
            ", with ranks 0-1,4,6,8 and 2 more in a; rank 5 in c; rank 7 in d; rank 9 in e; rank 14 in g; \
             4 ranks elsewhere, as -report shows"
        );
        assert_eq!(whereabouts(&record([Remains::default()])), "");
    }

    #[test]
    fn the_core_file_that_exists_is_the_one_named() {
        let text = |cores: Vec<CoreFile>| {
            core_file(
                &record(cores.into_iter().map(|core| Remains { core: Some(core), ..Remains::default() })),
                Rank(0),
            )
        };
        let (failed, written) = (CoreFile::Failed("no room".into()), CoreFile::Written(b"/a/core".to_vec().into()));
        assert_eq!(text(vec![failed.clone()]), "; its core file was not written: no room");
        assert_eq!(text(vec![failed, written]), "; rank 1's core file is /a/core");
        assert_eq!(
            text(vec![CoreFile::ByPattern("|/bin/apport %p".into())]),
            "; this host handed its core to /bin/apport"
        );
    }
}
