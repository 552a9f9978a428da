//! A plot's axis: what it spans, and where its ticks are.

use super::text::{short, size};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use std::ops::Range;

/// More would crowd their labels.
const MOST_TICKS: usize = 7;

const MOST_LINEAR_RATIO: f64 = 40.0;

#[derive(Debug, Clone)]
pub struct Axis {
    pub title: String,
    range: Range<f64>,
    is_logarithmic: bool,
    /// Where bars start.
    pub origin: f64,
    ticks: Vec<(f64, String)>,
}

/// The least and the greatest of the values that are above zero.
fn extremes(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let values = values.filter(|&value| value > 0.0).map(|value| (value, value));
    values.reduce(|(low, high), (value, _)| (low.min(value), high.max(value))).unwrap_or((1.0, 1.0))
}

impl Axis {
    fn new(title: &str, is_logarithmic: bool, ticks: impl Iterator<Item = f64>, label: fn(f64) -> String) -> Self {
        let ticks = Vec::from_iter(ticks.map(|tick| (tick, label(tick))));
        let (origin, end) = (ticks[0].0, ticks[ticks.len() - 1].0);
        Self { title: title.into(), range: origin..end, is_logarithmic, origin, ticks }
    }

    /// From zero to a round number.
    pub fn linear(title: &str, values: impl Iterator<Item = f64>) -> Self {
        let high = extremes(values).1;
        let power = 10f64.powf((high / 5.0).log10().floor());
        let step = [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|step| high <= 5.0 * step);
        let step = step.unwrap_or(10.0 * power);
        Self::new(title, false, (0..=(high / step).ceil() as u32).map(|index| f64::from(index) * step), short)
    }

    /// Over whole powers of ten.
    pub fn decades(title: &str, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = extremes(values);
        let first = (low.log10() + 1e-9).floor() as i32;
        let span = ((high.log10() - 1e-9).ceil() as i32 - first).max(1) as usize;
        let step = span.div_ceil(MOST_TICKS);
        Self::new(title, true, (0..=span.div_ceil(step)).map(|index| 10f64.powi(first + (index * step) as i32)), short)
    }

    /// For bars: linear, unless that would hide one of length `shortest`.
    pub fn lengths(unit: &str, values: impl Iterator<Item = f64>, shortest: f64) -> Self {
        let (low, high) = extremes(values);
        if high < MOST_LINEAR_RATIO * shortest || shortest == 0.0 {
            Self::linear(unit, [high].into_iter())
        } else {
            Self::decades(&format!("{unit}, on a logarithmic scale"), [low / 2.0, high].into_iter())
        }
    }

    /// Over whole powers of two, with 1 inside.
    pub fn ratios(title: &str, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = extremes(values.chain([0.9, 1.1]));
        let step = ((high / low).log2() / (MOST_TICKS - 2) as f64).ceil();
        let powers = (low.log2() / step).floor() as i32..=(high.log2() / step).ceil() as i32;
        let label = |ratio: f64| if ratio < 1.0 { format!("1/{}", short(1.0 / ratio)) } else { short(ratio) + "×" };
        Self { origin: 1.0, ..Self::new(title, true, powers.map(|power| (f64::from(power) * step).exp2()), label) }
    }

    /// With a tick at each of these sizes, which are in order.
    pub fn sizes(title: &str, sizes: impl Iterator<Item = f64>) -> Self {
        let axis = Self::new(title, true, sizes, |bytes| size(bytes as u64));
        Self { range: axis.range.start / 1.5..axis.range.end * 1.5, ..axis }
    }

    /// For rows, which are labelled otherwise. The first is at the top.
    pub fn rows(count: usize) -> Self {
        Self { title: String::new(), range: count as f64..0.0, is_logarithmic: false, origin: 0.0, ticks: Vec::new() }
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let scale = |value: f64| if self.is_logarithmic { value.ln() } else { value };
        let fraction = (scale(*value) - scale(self.range.start)) / (scale(self.range.end) - scale(self.range.start));
        first + (fraction.clamp(0.0, 1.0) * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks.iter().map(|&(tick, _)| tick).filter(|_| !hint.weight().allow_light_points()).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|(tick, _)| tick == value).map(|(_, label)| label.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> String {
        Vec::from_iter(axis.ticks.into_iter().map(|(_, label)| label)).join(" ")
    }

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        assert_eq!(labels(Axis::linear("", [3.0, 17.0].into_iter())), "0 5 10 15 20");
        assert_eq!(labels(Axis::decades("", [0.0, 0.3, 1000.0].into_iter())), "0.1 1 10 100 1,000");
        assert_eq!(labels(Axis::lengths("", [0.1, 900.0].into_iter(), 0.1)), "0.01 0.1 1 10 100 1,000");
        assert_eq!(labels(Axis::ratios("", [3.0].into_iter())), "1/2 1× 2× 4×");
        assert_eq!(labels(Axis::linear("", [0.0].into_iter())), "0 0.2 0.4 0.6 0.8 1");
        assert_eq!(labels(Axis::decades("", [].into_iter())), "1 10");
    }
}
