//! Measuring what a node with no job still holds of the host's memory.

use crate::children;
use rustix::process::Pid;
use std::fs;
use std::os::unix::fs::MetadataExt;

/// The unit of `st_blocks`.
const BLOCK: u64 = 512;

/// The bytes in the PCT's children, and in the nameless files that it has open, such as a shared heap.
pub(crate) fn bytes() -> u64 {
    let descriptors = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let files = descriptors.filter_map(|entry| fs::metadata(entry.path()).ok());
    let nameless = files.filter(|file| file.is_file() && file.nlink() == 0).map(|file| file.blocks() * BLOCK);
    nameless.chain(children::living().into_iter().filter_map(resident_bytes)).sum()
}

fn resident_bytes(process: Pid) -> Option<u64> {
    let pages: u64 = fs::read_to_string(format!("/proc/{process}/statm")).ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}
