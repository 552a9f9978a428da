//! The text of the file that gives real nodes their ids. Both the daemon and the machine's owner write it.

use super::registry::{MAX_NODES, Mac};
use crate::Node;
use std::collections::{BTreeMap, BTreeSet};
use wire::Nid;

const HEAD: &str = "# nid, Ethernet address, cores, bytes of memory. Edit this only while the machine is halted.\n";

/// The nodes that `text` lists, or what is wrong with it.
pub fn parse(text: &str) -> Result<BTreeMap<Mac, Node>, String> {
    let (mut nodes, mut nids) = (BTreeMap::new(), BTreeSet::new());
    for (number, (entry, _)) in (1..).zip(lines(text)).filter(|(_, (entry, _))| !entry.is_empty()) {
        let (mac, node) = parse_entry(entry).ok_or_else(|| {
            format!("line {number} is not a nid below {MAX_NODES} and an Ethernet address, as in 7 52:54:00:12:34:56")
        })?;
        if nodes.insert(mac, node).is_some() || !nids.insert(node.nid) {
            return Err(format!("line {number} repeats a nid or an Ethernet address"));
        }
    }
    Ok(nodes)
}

/// `old` with just these `nodes`. Its order and its comments are kept, and new nodes follow in the order of their ids.
pub fn revise(old: Option<&str>, mut nodes: BTreeMap<Mac, Node>) -> String {
    let entry = |(mac, Node { nid, cores, memory }): (Mac, Node)| format!("{nid} {mac} {cores} {memory}");
    let mut text = String::new();
    for (was, comment) in lines(old.unwrap_or(HEAD)) {
        let now = parse_entry(was).and_then(|(mac, _)| nodes.remove_entry(&mac)).map(entry).unwrap_or_default();
        let line = format!("{now} {comment}");
        if was.is_empty() || !line.trim().is_empty() {
            text.extend([line.trim(), "\n"]);
        }
    }
    let mut new = Vec::from_iter(nodes);
    new.sort_by_key(|(_, node)| node.nid);
    text + &String::from_iter(new.into_iter().map(|node| entry(node) + "\n"))
}

/// Each line's entry and comment, whatever system's editor has saved them.
fn lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')).map(|line| {
        let (entry, comment) = line.split_at(line.find('#').unwrap_or(line.len()));
        (entry.trim_start_matches('\u{feff}').trim(), comment)
    })
}

/// Someone who lists nodes before they first join need not know their sizes.
fn parse_entry(entry: &str) -> Option<(Mac, Node)> {
    let (nid, mac, cores, memory) = match Vec::from_iter(entry.split_whitespace())[..] {
        [nid, mac] => (nid, mac, 0, 0),
        [nid, mac, cores, memory] => (nid, mac, cores.parse().ok()?, memory.parse().ok()?),
        _ => return None,
    };
    let bytes: Option<Vec<_>> = mac.split([':', '-']).map(|digits| u8::from_str_radix(digits, 16).ok()).collect();
    let nid = Nid(nid.parse().ok().filter(|&nid| nid < MAX_NODES)?);
    Some((Mac(bytes?.try_into().ok()?), Node { nid, cores, memory }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "# rack 1\n9 52:54:00:00:00:0a # slot 2\n\n7 52:54:00:00:00:0b 4 4096\n";

    #[test]
    fn any_editors_text_gives_the_same_nodes_and_line_numbers() {
        let nodes = parse(TEXT).unwrap();
        assert_eq!(Vec::from_iter(nodes.values().map(|node| (node.nid.0, node.cores))), [(9, 0), (7, 4)]);
        for end in ["\r", "\r\n", "\r\r\n"] {
            let text = format!("\u{feff}{}", TEXT.to_uppercase().replace(':', "-").replace('\n', end));
            assert_eq!(parse(&text).as_ref(), Ok(&nodes), "{text:?}");
            assert!(parse(&(text + "8 52:54:00")).unwrap_err().starts_with("line 5 is not"));
        }
    }

    #[test]
    fn the_owners_comments_outlast_the_daemons_changes() {
        let nodes = parse("9 52:54:00:00:00:0a 2 8192\n1 52:54:00:00:00:01\n0 52:54:00:00:00:02").unwrap();
        assert_eq!(
            revise(Some(TEXT), nodes.clone()),
            "# rack 1\n9 52:54:00:00:00:0a 2 8192 # slot 2\n\n0 52:54:00:00:00:02 0 0\n1 52:54:00:00:00:01 0 0\n"
        );
        assert_eq!(parse(&revise(None, nodes.clone())), Ok(nodes));
    }
}
