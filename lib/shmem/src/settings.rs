//! The environment's variables.

use crate::fault::fatal;
use std::env;

/// The version of the specification.
pub const VERSION: (i32, i32) = (1, 5);

/// `SHMEM_VENDOR_STRING`.
pub const VENDOR: &str = "Catamount";

/// What may give the heap's size. The first that is set counts.
const SIZE_VARIABLES: [&str; 3] = ["SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE", "XT_SYMMETRIC_HEAP_SIZE"];

const HELP: &str = "\
SHMEM_SYMMETRIC_SIZE  Each PE's symmetric heap, as in 512M or 1.5G. Unless it is set, the heap grows as it is used.
                      XT_SYMMETRIC_HEAP_SIZE is another name for it.
SHMEM_VERSION         If set, print the version at the start.
SHMEM_INFO            If set, print this text too.
SHMEM_DEBUG           If set, each PE says how it reaches the others, and an error raises SIGABRT.";

/// Whether `SHMEM_name` is set, or its older form.
pub fn is_set(name: &str) -> bool {
    ["SHMEM", "SMA"].into_iter().any(|prefix| env::var_os(format!("{prefix}_{name}")).is_some())
}

/// Prints what the user has asked to be told.
pub fn announce() {
    if is_set("VERSION") || is_set("INFO") {
        println!("{VENDOR} {}, OpenSHMEM {}.{}", env!("CARGO_PKG_VERSION"), VERSION.0, VERSION.1);
    }
    if is_set("INFO") {
        println!("{HELP}");
    }
}

/// The size that the user chose for the heap.
#[derive(Clone, Copy)]
pub struct HeapSize {
    pub bytes: usize,
    /// Which variable said so.
    pub variable: &'static str,
}

/// The heap's size, if the user chose one.
pub fn heap_size() -> Option<HeapSize> {
    let (variable, text) = SIZE_VARIABLES.into_iter().find_map(|name| Some((name, env::var_os(name)?)))?;
    match text.to_str().and_then(parse_size) {
        Some(bytes) => Some(HeapSize { bytes, variable }),
        None => fatal!("{variable} is {text:?}, but a size is a number and K, M, G or T, as in 512M"),
    }
}

/// A size as the specification has it: it is rounded up, and whatever follows the unit's letter is ignored.
fn parse_size(text: &str) -> Option<usize> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let shift = match unit.trim_start().chars().next().map(|letter| letter.to_ascii_uppercase()) {
        None | Some('B') => 0,
        Some(letter) => 10 * (1 + "KMGT".find(letter)?),
    };
    Some((number.parse::<f64>().ok()? * (1u64 << shift) as f64).ceil() as usize)
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_read_as_the_specification_says() {
        let sizes = [("0", 0), ("4096", 4096), ("20m", 20 << 20), ("3.1M", 3_250_586), (".5m", 1 << 19)];
        for (text, bytes) in sizes.into_iter().chain([("20kk", 20 << 10), ("2GiB", 2 << 30), ("1 T", 1 << 40)]) {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
        for text in ["", "M", "-1", "1.2.3", "12x", "1e9", "nan"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
