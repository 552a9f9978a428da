//! Numbers and names as the report writes them.

use crate::results::{Layout, Spread};

/// Three significant digits, or all of a whole part that has more.
pub fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    let decimals = if rounded == 0.0 { 0.0 } else { (2.0 - rounded.abs().log10().floor()).clamp(0.0, 9.0) };
    grouped(format!("{value:.*}", decimals as usize))
}

/// The same without zeros at the end of a fraction.
pub fn short(value: f64) -> String {
    let text = number(value);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

fn grouped(mut text: String) -> String {
    let whole = text.find('.').unwrap_or(text.len());
    (1..whole).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    text
}

/// The lowest and highest, if they differ.
pub fn range(spread: Spread) -> Option<String> {
    (spread.low < spread.high).then(|| format!("{}–{}", number(spread.low), number(spread.high)))
}

pub fn size(bytes: u64) -> String {
    let (shift, unit) =
        [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0).unwrap_or((0, "B"));
    format!("{} {unit}", short(bytes as f64 / (1u64 << shift) as f64))
}

pub fn count(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn layout(layout: Layout) -> String {
    format!("{} on {}", count(layout.ranks, "rank"), count(layout.nodes(), "node"))
}

/// `text` as it can stand in HTML or XML, between tags or in quotes.
pub fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.iter().fold(text.into(), |text: String, &(character, entity)| text.replace(character, entity))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_three_digits() {
        let numbers = [0.0, 0.000_123_4, 0.999_9, 2.834_7, 99.96, 123.4, 1_234.5, 100_000.0, 1_234_567.0].map(number);
        assert_eq!(numbers, ["0", "0.000123", "1.00", "2.83", "100", "123", "1,234", "100,000", "1,234,567"]);
        assert_eq!([0.1, 1.0, 10.0, 100.0, 1.5].map(short), ["0.1", "1", "10", "100", "1.5"]);
        assert_eq!([8, 4096, 3 << 19].map(size), ["8 B", "4 KiB", "1.5 MiB"]);
    }

    #[test]
    fn markup_becomes_text() {
        assert_eq!(escape("<a href=\"x\">&lt;'é"), "&lt;a href=&quot;x&quot;&gt;&amp;lt;&#39;é");
    }
}
