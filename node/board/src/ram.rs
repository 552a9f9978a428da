//! Dividing memory between QK's heap and the jobs, around whatever the firmware and the loader have put in it.

use crate::extent;
use alloc::vec::Vec;
use core::ops::Range;
use qk_abi::layout::{LARGE_PAGE, PAGE};
use qk_abi::pct::{Extent, Phys};
use rangemap::RangeSet;

const MIB: u64 = 1 << 20;

/// The heap lies below this, where any device can reach it.
const LOW: u64 = 1 << 32;

/// Where a core can start: above the BIOS's own data, and below the screen's memory.
const REAL_MODE: Range<u64> = 0x8000..0xa_0000;

/// Who gets what.
#[derive(Debug, PartialEq, Eq)]
pub struct Division {
    /// QK's heap, in order.
    pub heap: Vec<Extent>,
    /// What jobs may have, in whole large pages.
    pub grantable: Vec<Extent>,
    /// All memory in bytes, with the firmware's reservations in the large pages that usable memory touches.
    pub total: u64,
}

fn span(extent: Extent) -> Range<u64> {
    extent.start.0..extent.end().0
}

fn set(ranges: impl Iterator<Item = Range<u64>>) -> RangeSet<u64> {
    ranges.filter(|range| !range.is_empty()).collect()
}

fn extents(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Extent> {
    let ranges = ranges.into_iter().filter(|range| !range.is_empty());
    ranges.map(|range| extent(range.start, range.end - range.start)).collect()
}

fn inward(range: Range<u64>, unit: u64) -> Range<u64> {
    range.start.next_multiple_of(unit)..range.end - range.end % unit
}

fn outward(range: Range<u64>, unit: u64) -> Range<u64> {
    range.start - range.start % unit..range.end.next_multiple_of(unit)
}

fn without(mut set: RangeSet<u64>, ranges: impl IntoIterator<Item = Range<u64>>) -> RangeSet<u64> {
    ranges.into_iter().filter(|range| !range.is_empty()).for_each(|range| set.remove(range));
    set
}

/// The whole pages that a map calls usable and nothing else, in order. Firmware's maps may overlap, in any order.
pub fn usable(map: impl Iterator<Item = (Extent, bool)> + Clone) -> Vec<Extent> {
    let those = |usable| map.clone().filter(move |entry| entry.1 == usable).map(|entry| span(entry.0));
    extents(without(set(those(true)), those(false)).into_iter().map(|range| inward(range, PAGE)))
}

/// Keeps as much of the bottom of `ram` as gives the heap all that there would be between `image_end` and `kept`, were
/// there no holes and no `module`. `None` if there is not that much.
pub fn divide(ram: &[Extent], image_end: Phys, module: Extent, kept: u64) -> Option<Division> {
    let all = set(ram.iter().copied().map(span));
    let free = without(all.clone(), [0..image_end.0, outward(span(module), PAGE), LOW..u64::MAX]);
    let mut wanted = kept.checked_sub(image_end.0)?;
    let enough = |range: &Range<u64>| {
        let len = wanted.min(range.end - range.start);
        wanted -= len;
        (wanted == 0).then_some(range.start + len)
    };
    let boundary = free.iter().find_map(enough)?.next_multiple_of(LARGE_PAGE);
    let touched = set(all.iter().filter(|range| range.end > MIB).map(|range| outward(range.clone(), LARGE_PAGE)));
    Some(Division {
        heap: extents(free.iter().map(|range| range.start..range.end.min(boundary))),
        grantable: extents(all.iter().map(|range| inward(range.start.max(boundary)..range.end, LARGE_PAGE))),
        total: touched.iter().map(|range| range.end - range.start).sum(),
    })
}

/// A page that a core can start in.
pub fn real_mode_page(ram: &[Extent], module: Extent) -> Option<Phys> {
    let taken = [0..REAL_MODE.start, outward(span(module), PAGE), REAL_MODE.end..u64::MAX];
    without(set(ram.iter().copied().map(span)), taken).first().map(|range| Phys(range.start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mib(ranges: &[(u64, u64)]) -> Vec<Extent> {
        extents(ranges.iter().map(|(start, end)| start * MIB..end * MIB))
    }

    #[test]
    fn a_reservation_wins_over_usable_memory_and_neighbours_merge() {
        let map = [(0x5000, 0x3000, true), (0x2800, 0x10, false), (0, 0x5000, true), (0x9000, 0, true)];
        let map = map.into_iter().map(|(start, len, usable)| (extent(start, len), usable));
        assert_eq!(usable(map), [extent(0, 0x2000), extent(0x3000, 0x5000)]);
    }

    #[test]
    fn the_heap_makes_up_for_holes_and_for_the_module() {
        let plain = divide(&mib(&[(1, 64)]), Phys(3 * MIB), extent(62 * MIB, MIB), 14 * MIB).unwrap();
        assert_eq!(plain, Division { heap: mib(&[(3, 14)]), grantable: mib(&[(14, 64)]), total: 64 * MIB });

        let ram = mib(&[(1, 8), (9, 33), (35, 61), (4096, 4200)]);
        let holed = divide(&ram, Phys(3 * MIB), extent(4 * MIB, 2 * MIB - 1), 14 * MIB).unwrap();
        assert_eq!(holed.heap, mib(&[(3, 4), (6, 8), (9, 18)]));
        assert_eq!(holed.grantable, mib(&[(18, 32), (36, 60), (4096, 4200)]));
        assert_eq!(holed.total, (62 + 104) * MIB);
        assert_eq!(divide(&ram, Phys(3 * MIB), Extent::default(), 60 * MIB), None);
    }

    #[test]
    fn cores_start_in_a_low_page_that_is_free() {
        let ram = [extent(0, 0x8000), extent(0x1_0000, 0x2000), extent(MIB, MIB)];
        assert_eq!(real_mode_page(&ram, extent(0x1_0000, 1)), Some(Phys(0x1_1000)));
        assert_eq!(real_mode_page(&ram, extent(0x1_0000, 0x1001)), None);
    }
}
