//! Sizes and times, as users write and read them.

use std::time::Duration;

/// The largest size: all that a rank's address space could hold many times over, and far from overflowing a sum.
const MAX_SIZE: u64 = 1 << 46;

/// The longest time.
const MAX_SECONDS: f64 = 366.0 * 24.0 * 3600.0;

/// Parses `4096`, `64k`, `1.5G`, `16MiB` and the like. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return Err("a size is a number and K, M or G, as in 512M"),
    };
    let bytes = decimal(number.trim()).ok_or("a size is a number and K, M or G, as in 512M")? * (1u64 << shift) as f64;
    match bytes as u64 {
        0 => Err("a size must be more than 0"),
        bytes @ ..=MAX_SIZE => Ok(bytes),
        _ => Err("a size is at most 64T"),
    }
}

/// Parses `[[H:]M:]S`.
pub fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let fields: Option<Vec<_>> = text.split(':').map(decimal).collect();
    let fields = fields.filter(|fields| fields.len() <= 3).ok_or("a time is seconds or [[H:]M:]S, as in 1:30:00")?;
    match fields.iter().fold(0.0, |sum, field| sum * 60.0 + field) {
        0.0 => Err("a time must be more than 0"),
        seconds @ ..=MAX_SECONDS => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("a time is at most a year"),
    }
}

/// A number with no sign, exponent or name.
fn decimal(text: &str) -> Option<f64> {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.').then(|| text.parse().ok())?
}

/// `bytes` in the largest unit that it fills, to one decimal place at most.
pub fn size(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{} {unit}", (bytes as f64 / (1u64 << shift) as f64 * 10.0).round() / 10.0),
        None => count(bytes, "byte"),
    }
}

/// `1 core`, `2 cores`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// Node ids as `-list` takes them: `0..3,7`.
pub fn node_list(nids: impl Iterator<Item = wire::Nid>) -> String {
    let nids: Vec<_> = nids.collect();
    let range = |stretch: &[wire::Nid]| match stretch {
        [first, .., last] => format!("{first}..{last}"),
        _ => stretch[0].to_string(),
    };
    Vec::from_iter(nids.chunk_by(|one, next| one.0 + 1 == next.0).map(range)).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_every_spelling_of_a_unit() {
        for text in ["1536M", "1536m", "1536MB", "1536mib", "1536 MiB", "1.5G", "1572864k", "1610612736"] {
            assert_eq!(parse_size(text), Ok(1536 << 20), "{text}");
        }
        for text in ["", "M", "0", "-1G", "1e3", "inf", "1Q", "1.2.3M", "65T", "99999999999999999999999G"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
        assert_eq!([1, 1023, 16 << 20, 1536 << 20].map(size), ["1 byte", "1023 bytes", "16 MiB", "1.5 GiB"]);
    }

    #[test]
    fn times_are_seconds_or_clock_fields() {
        let seconds = ["90", "1:30", "2:00:01", "0.5"].map(|text| parse_time(text).unwrap().as_secs_f64());
        assert_eq!(seconds, [90.0, 90.0, 7201.0, 0.5]);
        for text in ["", "0", "0:00", ":5", "1:2:3:4", "-1", "5s", "99999999999999999999"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }
}
