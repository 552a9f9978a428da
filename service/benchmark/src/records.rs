//! Reading what the programs print. `programs/bench.h` writes it.

use crate::catalog::{Benchmark, Measure};
use crate::noise::{Core, Trace};
use crate::results::{Kind, Node, printable};
use std::str::FromStr;

/// What starts a record. A launcher may put a label before it, and print lines of its own.
const MARKER: &str = "@bench ";

/// What one run said.
#[derive(Debug, Default)]
pub struct Records {
    pub figures: Vec<(&'static Measure, Option<u64>, f64)>,
    pub trace: Trace,
    pub node: Node,
    /// How many host names the ranks have.
    pub hosts: Option<u32>,
    pub emulated: bool,
}

fn records(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let records = text.lines().filter_map(|line| Some(line.split_once(MARKER)?.1.trim_end()));
    records.map(|record| record.split_once(' ').unwrap_or((record, "")))
}

/// Why a program gave up, if it said so on its standard error.
pub fn complaint(stderr: &str) -> Option<(Kind, String)> {
    let said = |wanted| records(stderr).find(|&(kind, _)| kind == wanted).map(|(_, text)| printable(text));
    said("wrong").map(|text| (Kind::Wrong, text)).or_else(|| Some((Kind::Failed, said("error")?)))
}

impl Records {
    pub fn read(benchmark: Benchmark, stdout: &str) -> Result<Self, String> {
        let mut read = Self::default();
        for (kind, rest) in records(stdout) {
            if kind == "done" {
                return Ok(read);
            }
            let damaged = || format!("its output is damaged at: {}", printable(&format!("{kind} {rest}")));
            read.take(benchmark, kind, rest).ok_or_else(damaged)?;
        }
        Err("it returned 0, but its results are missing or cut short".into())
    }

    fn take(&mut self, benchmark: Benchmark, kind: &str, rest: &str) -> Option<()> {
        fn next<'a, T: FromStr>(words: &mut impl Iterator<Item = &'a str>) -> Option<T> {
            words.next()?.parse().ok()
        }
        let words = &mut rest.split_whitespace();
        let text = || Some(printable(&Vec::from_iter(rest.split_whitespace()).join(" ")));
        match kind {
            "figure" => {
                let name = words.next()?;
                let measure = benchmark.measures().find(|measure| measure.name == name)?;
                let (bytes, value): (u64, f64) = (next(words)?, next(words)?);
                (value.is_normal() && value > 0.0).then_some(())?;
                self.figures.push((measure, (bytes > 0).then_some(bytes), value));
            }
            "core" => {
                let (cpu, length_ns, threshold_ns) = (next(words)?, next(words).filter(|&ns| ns > 0)?, next(words)?);
                self.trace.cores.push(Core { cpu, length_ns, threshold_ns, ..Core::default() });
            }
            "detour" => self.trace.cores.last_mut()?.detours_ns.push((next(words)?, next(words)?)),
            "quantum" => self.trace.cores.last_mut()?.quanta.push(next(words)?),
            "processor" => self.node.processor = text(),
            "kernel" => self.node.kernel = text(),
            "mpi" => self.node.mpi = text(),
            "hosts" => self.hosts = Some(next(words)?),
            "emulated" => self.emulated = true,
            _ => return None,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_found_among_a_launchers_words() {
        let text =
            "a banner\n[1,0]<stdout>:@bench figure bcast 64 1.5\r\n0: @bench figure barrier 0 2e-1\n@bench done\n";
        let figures = Records::read(Benchmark::Network, text).unwrap().figures;
        assert_eq!(figures, [(Measure::named("bcast"), Some(64), 1.5), (Measure::named("barrier"), None, 0.2)]);
    }

    #[test]
    fn damaged_or_unfinished_output_is_refused() {
        for line in
            ["figure bcast 8", "figure bcast 8 inf", "figure bcast 8 -1", "figure triad 0 1", "detour 1 2", "fig"]
        {
            assert!(Records::read(Benchmark::Network, &format!("@bench {line}\n@bench done\n")).is_err(), "{line}");
        }
        assert!(Records::read(Benchmark::Network, "@bench figure bcast 8 1\n").is_err());
    }
}
