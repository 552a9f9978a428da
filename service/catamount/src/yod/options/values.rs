//! The values that options take.

use super::Size;
use crate::units::parse_size;
use clap::ValueEnum;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;
use wire::job::Variable;
use wire::{Nid, RankMap};

/// The least that the C library can start on.
const MIN_STACK: u64 = 64 << 10;

/// Node ids, as in `0..3,7`, in the order given. None comes twice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeList(Vec<Range<u32>>);

impl NodeList {
    /// Its stretches of consecutive ids.
    pub fn ranges(&self) -> &[Range<u32>] {
        &self.0
    }

    /// How many ids it has.
    pub fn count(&self) -> u32 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }
}

impl FromStr for NodeList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = |digits: &str| match digits.trim() {
            digits if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                Err("give node ids and ranges, as in 0..3,7".to_owned())
            }
            digits => (digits.parse().ok().filter(|&id| id < Nid::SERVICE.0))
                .ok_or_else(|| format!("the highest node id is {}", Nid::SERVICE.0 - 1)),
        };
        let range = |item: &str| {
            let (first, last) = item.split_once("..").or_else(|| item.split_once('-')).unwrap_or((item, item));
            let (first, last) = (id(first)?, id(last)?);
            if first > last { Err(format!("{item} runs backwards")) } else { Ok(first..last + 1) }
        };
        let ranges = text.split(',').map(range).collect::<Result<Vec<_>, _>>()?;
        let mut sorted = ranges.clone();
        sorted.sort_by_key(|range| range.start);
        match sorted.windows(2).find(|pair| pair[0].end > pair[1].start) {
            Some(pair) => Err(format!("node {} is named twice", pair[1].start)),
            None => Ok(Self(ranges)),
        }
    }
}

/// A number of ranks or cores.
pub fn parse_count(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| (1..=RankMap::MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("give a whole number from 1 to {}", RankMap::MAX_RANKS))
}

/// The value of `-sz`.
pub fn parse_ranks(text: &str) -> Result<Size, String> {
    if text == "all" { Ok(Size::All) } else { parse_count(text).map(Size::Ranks).map_err(|cause| cause + ", or all") }
}

/// One of the names of `T`, in either case.
pub fn parse_choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text, true).map_err(|_| {
        let names = T::value_variants().iter().filter_map(|value| Some(value.to_possible_value()?.get_name().into()));
        format!("it must be {}", names.collect::<Vec<String>>().join(" or "))
    })
}

/// The value of `-mem`.
pub fn parse_memory(text: &str) -> Result<u64, String> {
    size_from(qk_abi::boot::MIN_MEMORY, text)
}

/// The value of `-stack`.
pub fn parse_stack(text: &str) -> Result<u64, String> {
    size_from(MIN_STACK, text)
}

fn size_from(least: u64, text: &str) -> Result<u64, String> {
    let size = parse_size(text)?;
    if size < least { Err(format!("it must be at least {}", crate::units::size(least))) } else { Ok(size) }
}

/// The value of `-setenv`.
pub fn parse_variable(text: OsString) -> Result<Variable, &'static str> {
    let bytes = text.as_bytes();
    let equals = bytes.iter().position(|&byte| byte == b'=').filter(|&at| at > 0).ok_or("give NAME=VALUE")?;
    Ok(Variable::text(&bytes[..equals], &bytes[equals + 1..]))
}
