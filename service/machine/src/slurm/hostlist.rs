//! Slurm's short ways to write a list: `n[01-03,7],gpu2` for hosts, and `4(x2),8` for a number on each.

use std::iter;

/// More hosts than any allocation has. It keeps a damaged variable from taking all memory.
const MAX_HOSTS: usize = 1 << 20;

/// The hosts that `text` names, in its order.
pub fn hosts(text: &str) -> Option<Vec<String>> {
    let mut within = false;
    let is_separator = |character| {
        within = (within || character == '[') && character != ']';
        character == ',' && !within
    };
    let mut hosts = Vec::new();
    for pattern in text.split(is_separator) {
        hosts.extend(expand(pattern, MAX_HOSTS - hosts.len())?);
    }
    Some(hosts)
}

/// The names that `pattern` stands for, unless they are more than `most`. Its last range counts fastest.
fn expand(pattern: &str, most: usize) -> Option<Vec<String>> {
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((text, after)) = rest.split_once('[') {
        let ranges;
        (ranges, rest) = after.split_once(']')?;
        let numbers = numbers(ranges, most / names.len())?;
        names = names.iter().flat_map(|name| numbers.iter().map(move |number| [name, text, number].concat())).collect();
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    let is_name = |name: &String| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b']');
    (names.len() <= most && names.iter().all(is_name)).then_some(names)
}

/// The numbers of `01-03,7`, each as wide as the first of its range.
fn numbers(ranges: &str, most: usize) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, first, last) = (first.len(), first.parse::<usize>().ok()?, last.parse::<usize>().ok()?);
        last.checked_sub(first).filter(|&others| others < most - numbers.len())?;
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

/// The number that `text` gives for each of `hosts` hosts.
pub fn counts(text: &str, hosts: usize) -> Option<Vec<u32>> {
    let mut counts = Vec::new();
    for group in text.split(',') {
        let (count, times) = group.strip_suffix(')').map_or(Some((group, "1")), |group| group.split_once("(x"))?;
        let times = times.parse().ok().filter(|&times| times <= hosts - counts.len())?;
        counts.extend(iter::repeat_n(count.parse::<u32>().ok()?, times));
    }
    (counts.len() == hosts).then_some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_hosts_expand_in_slurms_order() {
        for (text, expected) in [
            ("alone", "alone"),
            ("n[1-3]", "n1 n2 n3"),
            ("n[08-10,7],gpu-a,b.example", "n08 n09 n10 n7 gpu-a b.example"),
            ("n[9-10]", "n9 n10"),
            ("r[1-2]n[0,5]-ib,x", "r1n0-ib r1n5-ib r2n0-ib r2n5-ib x"),
        ] {
            assert_eq!(hosts(text).unwrap().join(" "), expected);
        }
        assert_eq!(hosts("nid[000000-099999]").unwrap()[99_999], "nid099999");
    }

    #[test]
    fn a_damaged_or_endless_list_is_refused() {
        for text in ["", "a,,b", "n[", "n]", "n[]", "n[3-1]", "n[a-b]", "a b", "n[0-99999999999]", "a[0-9999]b[0-9999]"]
        {
            assert_eq!(hosts(text), None, "{text}");
        }
    }

    #[test]
    fn counts_must_cover_the_hosts_exactly() {
        assert_eq!(counts("4(x2),8,1(x1)", 4), Some(vec![4, 4, 8, 1]));
        for text in ["", "4", "4(x3)", "4(x99999999999)", "4(2)", "4,x", "4,4,4"] {
            assert_eq!(counts(text, 2), None, "{text}");
        }
    }
}
