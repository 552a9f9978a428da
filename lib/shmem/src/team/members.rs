//! Which PEs a team or an active set has.

use crate::Pe;
use std::ffi::c_int;
use wire::{Rank, RankMap};

/// PEs that are evenly spaced in the job. Every team is, since each is a strided part of another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Members {
    start: i64,
    stride: i64,
    pub size: u32,
}

impl Members {
    /// Consecutive PEs.
    pub fn run(start: u32, size: u32) -> Self {
        Self { start: start.into(), stride: 1, size }
    }

    /// The member with this index, which is below the size.
    #[inline]
    pub fn pe(self, index: u32) -> Pe {
        Pe((self.start + i64::from(index) * self.stride) as u32)
    }

    /// The member that the program calls `number`, if there is one.
    #[inline]
    pub fn get(self, number: c_int) -> Option<Pe> {
        ((number as u32) < self.size).then(|| self.pe(number as u32))
    }

    /// The index of `pe`, if it is a member.
    pub fn index(self, pe: Pe) -> Option<u32> {
        let distance = i64::from(pe.0) - self.start;
        u32::try_from(distance / self.stride).ok().filter(|&index| index < self.size && distance % self.stride == 0)
    }

    /// `size` of the members, from index `start` in steps of `stride`, if there are such.
    pub fn part(self, start: c_int, stride: c_int, size: c_int) -> Option<Self> {
        let stride = if size == 1 { 1 } else { i64::from(stride) };
        let last = c_int::try_from(i64::from(start) + stride * (i64::from(size) - 1)).ok()?;
        let first = self.get(last).and(self.get(start)).filter(|_| size > 0 && stride != 0)?;
        Some(Self {
            start: first.0.into(),
            stride: if size == 1 { 1 } else { stride * self.stride },
            size: size as u32,
        })
    }

    /// The index of the first member on each node that has any.
    pub fn firsts_on_nodes(self, map: &RankMap) -> Vec<u32> {
        let next = |&index: &u32| {
            let (pe, step) = (self.pe(index).0, self.stride.unsigned_abs() as u32);
            let node = map.node_of(Rank(pe))?;
            let beyond = if self.stride > 0 { node.first.0 + node.count - 1 - pe } else { pe - node.first.0 };
            Some(index + 1 + beyond / step).filter(|&next| next < self.size)
        };
        std::iter::successors(Some(0), next).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wire::{Nid, Run};

    #[test]
    fn a_part_of_a_part_is_numbered_both_ways() {
        let members = Members::run(0, 20).part(19, -2, 10).unwrap().part(1, 3, 3).unwrap();
        assert_eq!([0, 1, 2].map(|index| members.pe(index).0), [17, 11, 5]);
        assert_eq!([17, 5, 12, 23].map(|pe| members.index(Pe(pe))), [Some(0), Some(2), None, None]);
        for (start, stride, size) in [(0, 1, 4), (-1, 1, 2), (3, -1, 2), (0, 0, 2), (1, 1, 0), (0, c_int::MAX, 3)] {
            assert_eq!(members.part(start, stride, size), None, "{start}, {stride}, {size}");
        }
        assert_eq!(members.part(2, 0, 1), Some(Members::run(5, 1)));
    }

    #[test]
    fn members_are_grouped_by_node() {
        let map = RankMap::try_from(vec![Run { first: Nid(0), nodes: 3, ranks_a_node: 4, program: 0 }]).unwrap();
        let firsts = |start, stride, size| Members::run(0, 12).part(start, stride, size).unwrap().firsts_on_nodes(&map);
        assert_eq!(firsts(0, 1, 12), [0, 4, 8]);
        assert_eq!(firsts(0, 3, 4), [0, 2, 3]);
        assert_eq!(firsts(9, -1, 7), [0, 2, 6]);
        assert_eq!(firsts(5, 1, 2), [0]);
    }
}
