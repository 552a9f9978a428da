//! What our libraries add to PMI-1, whose messages are lines of `name=value` words.

use crate::{Nid, RankMap, Run};
use alloc::{format, string::String, vec::Vec};
use core::{fmt, str::FromStr};
use serde::{Deserialize, Serialize};

/// The most bytes in a key of the job's store, its terminator included.
pub const MAX_KEY: usize = 64;

/// Likewise for a value.
pub const MAX_VALUE: usize = 1024;

/// Likewise for the store's name.
pub const MAX_NAME: usize = 256;

/// The value of the first word `name=value` in `line`.
pub fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_ascii_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

/// Something that a rank does outside MPI, and that bears on how its job ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// It has entered a barrier, which every rank must.
    Barrier,
    /// It has started OpenSHMEM, so its peers depend on it.
    ShmemInit,
    /// They no longer do.
    ShmemFinalize,
    /// It has called `shmem_global_exit`, so the job ends with this status when the rank does.
    GlobalExit(i32),
    /// It has called `PMI_Abort` with this code.
    Abort(i32),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Barrier => f.write_str("barrier"),
            Self::ShmemInit => f.write_str("shmem_init"),
            Self::ShmemFinalize => f.write_str("shmem_finalize"),
            Self::GlobalExit(status) => write!(f, "exit:{status}"),
            Self::Abort(code) => write!(f, "abort:{code}"),
        }
    }
}

impl FromStr for Step {
    type Err = ();

    fn from_str(word: &str) -> Result<Self, ()> {
        match word.split_once(':').unwrap_or((word, "")) {
            ("barrier", "") => Ok(Self::Barrier),
            ("shmem_init", "") => Ok(Self::ShmemInit),
            ("shmem_finalize", "") => Ok(Self::ShmemFinalize),
            ("exit", status) => status.parse().map(Self::GlobalExit).map_err(drop),
            ("abort", code) => code.parse().map(Self::Abort).map_err(drop),
            _ => Err(()),
        }
    }
}

/// `map` as one word. Unlike `PMI_process_mapping`, it has the nodes' ids.
pub fn map_word(map: &RankMap) -> String {
    let word = |run: &Run| format!("{}:{}:{}:{}", run.first, run.nodes, run.ranks_a_node, run.program);
    map.runs().iter().map(word).collect::<Vec<_>>().join(",")
}

/// The inverse of [`map_word`].
pub fn parse_map(word: &str) -> Option<RankMap> {
    let run = |text: &str| {
        let mut numbers = text.split(':').map(str::parse);
        let mut next = || numbers.next()?.ok();
        Some(Run { first: Nid(next()?), nodes: next()?, ranks_a_node: next()?, program: next()? })
    };
    word.split(',').map(run).collect::<Option<Vec<_>>>()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::string::ToString;

    #[test]
    fn words_are_read_as_they_were_written() {
        for step in [Step::Barrier, Step::ShmemInit, Step::ShmemFinalize, Step::GlobalExit(0), Step::Abort(-3)] {
            assert_eq!(step.to_string().parse(), Ok(step));
        }
        let map = parse_map("7:2:4:0,0:1:2:1").unwrap();
        assert_eq!((map.size(), map_word(&map).as_str()), (10, "7:2:4:0,0:1:2:1"));
        assert_eq!((parse_map("7:2:4"), "exit".parse::<Step>()), (None, Err(())));
    }
}
