//! Telling whether two cores' time-stamp counters agree. Every clock on a node assumes that they do.

/// One exchange: a core reads its counter, has the booting core read its own, and reads again.
#[derive(Debug, Clone, Copy)]
pub struct Exchange {
    /// The first reading.
    pub before: u64,
    /// The booting core's.
    pub theirs: u64,
    /// The last.
    pub after: u64,
}

/// What to add to the counter, wrapping, if some of `exchanges` saw time go backwards between the two cores.
pub fn correction(exchanges: impl Iterator<Item = Exchange>) -> Option<u64> {
    let narrow = |(least, most): (i64, i64), Exchange { before, theirs, after }| {
        (least.max(theirs.wrapping_sub(after) as i64), most.min(theirs.wrapping_sub(before) as i64))
    };
    let (least, most) = exchanges.fold((i64::MIN, i64::MAX), narrow);
    (least > 0 || most < 0).then(|| least.midpoint(most) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_difference_that_can_be_seen_is_corrected_and_the_quickest_exchange_decides() {
        let behind = |by: i64| {
            let exchange = |(at, there, back): (u64, u64, u64)| Exchange {
                before: at,
                theirs: (at + there).wrapping_add_signed(by),
                after: at + there + back,
            };
            correction([(5, 9000, 100), (20_000, 100, 7000), (40_000, 300, 300)].map(exchange).into_iter())
        };
        assert_eq!([0, 100, -100].map(behind), [None; 3]);
        for by in [101, -101, 1 << 50, -(1 << 50)] {
            assert_eq!(behind(by), Some(by as u64));
        }
    }
}
