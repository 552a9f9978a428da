//! What `libsmartmap` did for the ranks, and what it had to do without.

use super::options::{Options, System};
use progress::Record;
use serde::Serialize;
use std::collections::BTreeMap;
use wire::Rank;
use wire::ending::RankEnd;
use wire::smartmap::{HeapReport, MpiReport, missing_from_heap, missing_from_mpi};

/// One rank's, as `-report` shows it.
#[derive(Debug, Serialize)]
pub struct Outcome {
    heap: Option<HeapReport>,
    mpi: Option<MpiReport>,
    /// Each thing that was not available, and why.
    pub unavailable: Vec<&'static str>,
}

/// The outcome for each rank that has ended, or for none if the library was turned off.
pub fn outcomes(options: &Options, record: &Record, pmi: &pmi::Server) -> BTreeMap<Rank, Outcome> {
    let outcome = |end: &RankEnd| {
        let (heap, mpi) = (end.usage.heap, pmi.smartmap(end.rank));
        let mut unavailable = Vec::new();
        if options.system() == System::Linux {
            unavailable.extend(missing_from_heap(heap.as_ref(), options.small_pages));
        }
        if record.finalised.contains_key(&end.rank) {
            unavailable.extend(missing_from_mpi(mpi.as_ref()));
        }
        (end.rank, Outcome { heap, mpi, unavailable })
    };
    record.ends.values().filter(|_| options.uses_smartmap()).map(outcome).collect()
}
