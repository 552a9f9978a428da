//! Giving each subset its nodes.

use super::{Span, Wish};
use crate::units::count;
use crate::yod::options::{NodeList, Size, Subset};
use std::cmp::Reverse;
use std::ops::Range;
use wire::{Nid, Run};

/// Puts the subsets on the `offered` nodes, and returns the runs in rank order.
///
/// Subsets take the lowest ids in turn. Should that fail, the widest go first and take the largest nodes.
pub fn place(wish: Wish<'_>, offered: &[Span]) -> Result<Vec<Run>, String> {
    for subset in wish.subsets {
        if let Some(nid) = subset.list.as_ref().and_then(|list| first_missing(list, offered)) {
            return Err(subset.blame(format_args!("node {nid}, which -list names, is not available")));
        }
    }
    let mut turns: Vec<_> = (0..).zip(wish.subsets).collect();
    take_turns(wish, &mut turns, offered.into()).or_else(|misfit| {
        let mut largest_first = offered.to_vec();
        largest_first.sort_by_key(|span| Reverse(span.cores));
        turns.sort_by_key(|(_, subset)| Reverse(subset.ranks_a_node.unwrap_or(u32::MAX).min(ranks_of(subset))));
        take_turns(wish, &mut turns, largest_first).map_err(|_| misfit)
    })
}

/// The most ranks that `subset` may have.
fn ranks_of(subset: &Subset) -> u32 {
    match subset.size {
        None => 1,
        Some(Size::Ranks(ranks)) => ranks,
        Some(Size::All) => u32::MAX,
    }
}

/// A subset that names its nodes chooses before the others, and one that wants all that there are after them.
fn take_turns(wish: Wish<'_>, turns: &mut [(u32, &Subset)], mut free: Vec<Span>) -> Result<Vec<Run>, String> {
    turns.sort_by_key(|(_, subset)| (subset.list.is_none(), subset.size == Some(Size::All)));
    let mut runs = Vec::new();
    for &mut (program, subset) in turns {
        let candidates: Vec<_> = match &subset.list {
            Some(list) => list.ranges().iter().flat_map(|ids| within(&free, ids.clone())).collect(),
            None => free.clone(),
        };
        for run in fill(wish, subset, program, &candidates)? {
            let (before, after) = (0..run.first.0, run.first.0 + run.nodes..u32::MAX);
            free = free.iter().flat_map(|&span| [cut(span, &before), cut(span, &after)]).flatten().collect();
            runs.push(run);
        }
    }
    runs.sort_by_key(|run| run.program);
    Ok(runs)
}

/// Fills `candidates` in order. Only the last node holds fewer ranks than were asked for; one that is too small is
/// passed over.
fn fill(wish: Wish<'_>, subset: &Subset, program: u32, candidates: &[Span]) -> Result<Vec<Run>, String> {
    let mut runs: Vec<Run> = Vec::new();
    let mut add = |first: u32, nodes, ranks_a_node| match runs.last_mut() {
        Some(last) if last.first.0 + last.nodes == first && last.ranks_a_node == ranks_a_node => last.nodes += nodes,
        _ => runs.push(Run { first: Nid(first), nodes, ranks_a_node, program }),
    };
    let takes_all = subset.size == Some(Size::All);
    let mut left = ranks_of(subset);
    for span in candidates {
        let fits = span.cores.saturating_sub(wish.spare_cores) / wish.depth;
        let each = subset.ranks_a_node.unwrap_or(fits).min(left);
        if each == 0 || each > fits {
            continue;
        }
        let full = (left / each).min(span.count);
        add(span.first.0, full, each);
        left -= full * each;
        if left > 0 && full < span.count {
            add(span.first.0 + full, 1, std::mem::take(&mut left));
        }
    }
    if left == 0 || takes_all && !runs.is_empty() {
        return Ok(runs);
    }
    let wanted = if takes_all { 1 } else { ranks_of(subset) };
    let lack = if candidates.is_empty() {
        format!("no node is left for {}", count(wanted, "rank"))
    } else {
        let each = subset.ranks_a_node.map(|each| format!(" at {each} a node")).unwrap_or_default();
        let (held, cores) = (count(ranks_of(subset) - left, "rank"), count(wish.depth, "core"));
        format!("nodes {} hold {held} of {cores}{each}, not {wanted}", describe(candidates))
    };
    Err(subset.blame(format_args!("the job does not fit: {lack}")))
}

/// The part of `span` whose ids are among `ids`.
fn cut(span: Span, ids: &Range<u32>) -> Option<Span> {
    let (first, end) = (span.first.0.max(ids.start), span.end().min(ids.end));
    (first < end).then(|| Span { first: Nid(first), count: end - first, ..span })
}

fn within(spans: &[Span], ids: Range<u32>) -> impl Iterator<Item = Span> {
    spans.iter().filter_map(move |&span| cut(span, &ids))
}

fn first_missing(list: &NodeList, offered: &[Span]) -> Option<u32> {
    list.ranges().iter().find_map(|ids| {
        let follow = |next, span: Span| if span.first.0 == next { span.end() } else { next };
        Some(within(offered, ids.clone()).fold(ids.start, follow)).filter(|&next| next < ids.end)
    })
}

/// Ids and sizes, as in `0..2,7 (3x4,1x2)`.
fn describe(spans: &[Span]) -> String {
    let ids = spans.chunk_by(|one, next| one.end() == next.first.0).map(|stretch| {
        let (first, last) = (stretch[0].first.0, stretch[stretch.len() - 1].end() - 1);
        if first == last { first.to_string() } else { format!("{first}..{last}") }
    });
    let sizes = spans.chunk_by(|one, next| one.cores == next.cores);
    let sizes = sizes.map(|alike| format!("{}x{}", alike.iter().map(|span| span.count).sum::<u32>(), alike[0].cores));
    format!("{} ({})", Vec::from_iter(ids).join(","), Vec::from_iter(sizes).join(","))
}
