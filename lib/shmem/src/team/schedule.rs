//! The order in which a team's members exchange short values so that each ends with all of them combined.
//!
//! The members on a node form a binomial tree under the first. Those leaders, and only they, use the network, in
//! recursive doubling. On a single node every member is a leader, which halves the number of steps.

/// One thing that a member does. It has several lines to receive in, and uses each at most once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Send its value to this line of that member.
    Send { to: u32, line: u32 },
    /// Combine what comes in this line with its value. Both sides of an exchange put the same one first.
    Merge { line: u32, theirs_first: bool },
    /// Take what comes in this line as the result.
    Take { line: u32 },
}

/// The line for results, and on a leader that takes none, for the value of one that is beyond a power of two.
const SPARE: u32 = 0;

/// The steps of member `me` of `size`, and how many lines each member needs. `firsts` has each node's first member.
pub fn plan(size: u32, me: u32, firsts: Vec<u32>) -> (Vec<Step>, u32) {
    let leaders = if firsts.len() == 1 { (0..size).collect() } else { firsts };
    let followed = |group: usize| leaders.get(group + 1).unwrap_or(&size) - leaders[group];
    let height = (0..leaders.len()).map(followed).max().unwrap_or(1).next_power_of_two().ilog2();
    let rounds = leaders.len().ilog2();
    let group = leaders.partition_point(|&first| first <= me) - 1;
    let (local, core) = (me - leaders[group], 1 << rounds);

    let levels = (0..height.min(local.trailing_zeros())).filter(|level| local + (1 << level) < followed(group));
    let mut steps: Vec<_> = levels.clone().map(|level| Step::Merge { line: 1 + level, theirs_first: false }).collect();
    if local != 0 {
        let level = local.trailing_zeros();
        steps.extend([Step::Send { to: me - (1 << level), line: 1 + level }, Step::Take { line: SPARE }]);
    } else if group >= core {
        steps.extend([Step::Send { to: leaders[group - core], line: SPARE }, Step::Take { line: SPARE }]);
    } else {
        let extra = leaders.get(group + core);
        steps.extend(extra.map(|_| Step::Merge { line: SPARE, theirs_first: false }));
        for round in 0..rounds {
            let (partner, line) = (group ^ (1 << round), 1 + height + round);
            steps.extend([
                Step::Send { to: leaders[partner], line },
                Step::Merge { line, theirs_first: partner < group },
            ]);
        }
        steps.extend(extra.map(|&to| Step::Send { to, line: SPARE }));
    }
    steps.extend(levels.rev().map(|level| Step::Send { to: me + (1 << level), line: SPARE }));
    (steps, 1 + height + rounds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::{HashMap, VecDeque};

    /// Runs the members in turn, with lists as values, and returns what each ends with.
    fn simulate(size: u32, firsts: &[u32]) -> Vec<Vec<u32>> {
        let (plans, lines): (Vec<_>, Vec<_>) = (0..size).map(|me| plan(size, me, firsts.to_vec())).unzip();
        assert!(lines.iter().all(|&count| count == lines[0]));
        let mut plans: Vec<VecDeque<Step>> = plans.into_iter().map(Into::into).collect();
        let (mut values, mut sent): (Vec<_>, _) = ((0..size).map(|me| vec![me]).collect(), HashMap::new());
        for me in (0..size).cycle().take(64 * size as usize) {
            let (steps, value) = (&mut plans[me as usize], &mut values[me as usize]);
            match steps.front() {
                Some(&Step::Send { to, line }) => {
                    assert!(line < lines[0] && sent.insert((to, line), value.clone()).is_none());
                    let node = |member| firsts.partition_point(|&first| first <= member);
                    assert!(node(me) == node(to) || (firsts.contains(&me) && firsts.contains(&to)));
                }
                Some(&(Step::Merge { line, .. } | Step::Take { line })) if !sent.contains_key(&(me, line)) => continue,
                Some(&Step::Merge { line, theirs_first: false }) => value.extend(&sent[&(me, line)]),
                Some(&Step::Merge { line, theirs_first: true }) => *value = [&sent[&(me, line)][..], value].concat(),
                Some(&Step::Take { line }) => value.clone_from(&sent[&(me, line)]),
                None => {}
            }
            steps.pop_front();
        }
        assert!(plans.iter().all(VecDeque::is_empty));
        values
    }

    #[test]
    fn every_member_gets_every_value_once_and_in_the_same_order() {
        for (size, each, lead) in
            (1..=23).flat_map(|size| [(1, 1), (2, 2), (3, 1), (7, 5), (9, 64)].map(|n| (size, n.0, n.1)))
        {
            let firsts: Vec<u32> = [0].into_iter().chain((lead..size).step_by(each)).collect();
            let mut values = simulate(size, &firsts);
            assert!(values.iter().all(|value| *value == values[0]), "{size} members, {firsts:?}");
            values[0].sort_unstable();
            assert!(values[0].iter().copied().eq(0..size), "{size} members, {firsts:?}");
        }
    }
}
