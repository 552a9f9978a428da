//! The manual's page of system calls says what the dispatch table has.

use linux_abi::syscall::{self, Sysno};
use std::collections::BTreeSet;

const PAGE: &str = include_str!("../../../docs/system-calls.md");

/// The names in the second column of the table under `heading`.
fn listed(heading: &str) -> Vec<&'static str> {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let cells = section.lines().filter_map(|line| line.split('|').nth(2));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

fn implemented() -> BTreeSet<&'static str> {
    syscall::implemented().map(|call| call.number.name()).collect()
}

#[test]
fn the_page_lists_each_implemented_call_once() {
    let names = listed("Implemented calls");
    let (page, table) = (BTreeSet::from_iter(names.iter().copied()), implemented());
    assert_eq!(Vec::from_iter(page.symmetric_difference(&table)), [&""; 0], "in only one of the page and the table");
    assert_eq!(names.len(), page.len(), "a call is listed twice");
}

#[test]
fn what_the_page_says_is_missing_is() {
    let names = listed("Calls that are not implemented");
    assert!(!names.is_empty());
    for name in names {
        assert!(name.parse::<Sysno>().is_ok() && !implemented().contains(name), "{name}");
    }
}
