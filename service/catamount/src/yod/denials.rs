//! What the nodes denied the ranks before the job failed, since that is often the true cause.

use crate::units::size;
use progress::Record;
use wire::Rank;
use wire::ending::RankEnd;

/// Clauses for the end of a message. If that is about a rank, they are too, unless it was only a peer that was denied:
/// a rank often leaves it to another to call `MPI_Abort`.
pub fn hints(record: &Record, about: Option<Rank>) -> String {
    let clause = |denial: fn(&RankEnd) -> Option<String>| {
        let own = about.and_then(|rank| denial(record.ends.get(&rank)?)).map(|what| format!("; earlier it {what}"));
        let of_peer = |end: &RankEnd| denial(end).map(|what| format!("; earlier rank {} {what}", end.rank));
        own.or_else(|| record.ends.values().find_map(of_peer)).unwrap_or_default()
    };
    clause(memory) + &clause(call)
}

fn memory(end: &RankEnd) -> Option<String> {
    // On a Linux node nothing else refuses.
    let option = if end.usage.reached_heap_limit || end.usage.heap.is_some() { "-heap" } else { "-mem" };
    Some(format!("was refused {} of memory, so raise {option}", size(end.refused_bytes?)))
}

fn call(end: &RankEnd) -> Option<String> {
    Some(format!("called {}, which qk does not implement", end.unimplemented.as_ref()?))
}
