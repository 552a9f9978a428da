//! The sizes of a machine's nodes.

use std::fmt;
use std::str::FromStr;
use wire::Nid;

/// Consecutive nodes of one size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Group {
    /// How many nodes.
    pub count: u32,
    /// How many cores each has.
    pub cores: u32,
}

/// A machine's nodes in the order of their ids, written as `2x4,1x2`. No group is empty, and every node has an id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shape(Vec<Group>);

/// Why there is no such shape.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShapeError {
    /// A group is not two positive numbers.
    #[error("'{0}' is not COUNTxCORES, as in 2x4,1x2")]
    Group(String),
    /// There are more nodes than ids.
    #[error("a machine has at most {} nodes", Nid::SERVICE)]
    TooMany,
}

impl Shape {
    /// The shape of these groups, less those that hold no node or no core.
    pub fn new(groups: impl IntoIterator<Item = Group>) -> Result<Self, ShapeError> {
        let groups: Vec<_> = groups.into_iter().filter(|group| group.count > 0 && group.cores > 0).collect();
        let nodes: u64 = groups.iter().map(|group| u64::from(group.count)).sum();
        if nodes > u64::from(Nid::SERVICE.0) { Err(ShapeError::TooMany) } else { Ok(Self(groups)) }
    }

    /// Whether `other` has the same nodes, however they are grouped.
    pub fn is_like(&self, other: &Self) -> bool {
        let cores = |group: &Group| std::iter::repeat_n(group.cores, group.count as usize);
        self.0.iter().flat_map(cores).eq(other.0.iter().flat_map(cores))
    }

    /// Each group, with the id of its first node.
    pub fn groups(&self) -> impl Iterator<Item = (Nid, Group)> {
        self.0.iter().scan(0, |next, &group| {
            let first = Nid(*next);
            *next += group.count;
            Some((first, group))
        })
    }

    /// How many cores node `nid` has, if there is such a node.
    pub fn cores_of(&self, nid: Nid) -> Option<u32> {
        self.groups().find(|(first, group)| nid.0 < first.0 + group.count).map(|(_, group)| group.cores)
    }
}

impl FromStr for Shape {
    type Err = ShapeError;

    fn from_str(text: &str) -> Result<Self, ShapeError> {
        let positive = |number: &str| number.trim().parse().ok().filter(|&number| number > 0);
        let group = |text: &str| {
            let (count, cores) = text.split_once(['x', 'X'])?;
            Some(Group { count: positive(count)?, cores: positive(cores)? })
        };
        let groups = text.split(',').map(|text| group(text).ok_or_else(|| ShapeError::Group(text.into())));
        Self::new(groups.collect::<Result<Vec<_>, _>>()?)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups: Vec<_> = self.0.iter().map(|group| format!("{}x{}", group.count, group.cores)).collect();
        f.write_str(&groups.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_are_numbered_through_the_groups() {
        let shape: Shape = "2x4, 1X2".parse().unwrap();
        assert_eq!(shape.to_string(), "2x4,1x2");
        assert_eq!([0, 1, 2, 3].map(|nid| shape.cores_of(Nid(nid))), [Some(4), Some(4), Some(2), None]);
    }

    #[test]
    fn a_bad_group_is_named() {
        for bad in ["", "4", "0x4", "2x0", "2x", "-1x2", "1x2x3", "99999999999x1"] {
            assert_eq!(format!("1x1,{bad}").parse::<Shape>(), Err(ShapeError::Group(bad.into())));
        }
        assert_eq!("4000000000x1,4000000000x1".parse::<Shape>(), Err(ShapeError::TooMany));
    }
}
