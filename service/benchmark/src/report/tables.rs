//! Which tables the results make.

use super::text::{self, number, range, size};
use crate::catalog::{Benchmark, Measure, Subject, Variant};
use crate::compare::{peer, ratio};
use crate::results::{Case, Marks, Results, Spread, Verdict};

/// Rows of a label and a unit, and then a cell under each heading.
#[derive(Debug)]
pub struct Table {
    pub headings: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Debug)]
pub struct Row {
    pub label: String,
    pub unit: &'static str,
    pub cells: Vec<Option<Cell>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Cell {
    pub spread: Spread,
    pub marks: Marks,
    /// A gain has one.
    pub verdict: Option<Verdict>,
}

/// What the short table holds: a measure, its size, and how it was run.
const SUMMARY: [(&str, Option<u64>, Variant); 24] = [
    ("time_lost", None, Variant::Default),
    ("triad", None, Variant::Default),
    ("random_access", None, Variant::Default),
    ("random_access", None, Variant::SmallPages),
    ("pingpong", Some(8), Variant::Default),
    ("streaming", Some(256 << 10), Variant::Default),
    ("barrier", None, Variant::Default),
    ("allreduce", Some(8), Variant::Default),
    ("allreduce", Some(256 << 10), Variant::Default),
    ("alltoall", Some(32 << 10), Variant::Default),
    ("pingpong", Some(8), Variant::Between),
    ("pingpong", Some(8), Variant::Generic),
    ("pingpong", Some(8), Variant::Accelerated),
    ("own_write", None, Variant::Default),
    ("shared_write", None, Variant::Default),
    ("create", None, Variant::Default),
    ("launch_mpi", None, Variant::Default),
    ("launch_bare", None, Variant::Bare),
    ("program_time", None, Variant::Sn),
    ("program_time", None, Variant::Vn2),
    ("program_time", None, Variant::Vn4),
    ("job_time", None, Variant::Vn4),
    ("effective_cores", None, Variant::Vn2),
    ("effective_cores", None, Variant::Vn4),
];

fn cell(case: &Case, measure: &Measure, bytes: Option<u64>) -> Option<Cell> {
    Some(Cell { spread: case.figure(measure, bytes)?.spread, marks: case.marks, verdict: None })
}

fn gain(results: &Results, case: &Case, measure: &Measure, bytes: Option<u64>) -> Option<Cell> {
    let peer = peer(results, case)?;
    let spread = ratio(&[(case.figure(measure, bytes)?, peer.figure(measure, bytes)?)])?;
    Some(Cell {
        spread,
        marks: case.marks | peer.marks,
        verdict: Some(Verdict::of(spread, case.rounds.min(peer.rounds))),
    })
}

fn label(measure: &Measure, bytes: Option<u64>, variant: Option<&str>) -> String {
    let parts = [Some(measure.title.into()), bytes.map(size), variant.map(Into::into)];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// The projected slow-down on the most nodes, at the finest grain.
fn projected(results: &Results) -> Option<Row> {
    let last = |case: &Case| Some((case.projections.first()?.grain_ns, *case.projections.first()?.points.last()?));
    let cell = |subject| {
        let case = results.case(Benchmark::Noise, subject, Variant::Default)?;
        let point = last(case)?.1;
        Some(Cell {
            spread: Spread { median: point.slowdown, low: point.low, high: point.high },
            marks: case.marks,
            verdict: None,
        })
    };
    let (grain, point) = results.cases_of(Benchmark::Noise).find_map(last)?;
    let label = format!("Projected loss, {} nodes, {} ms grain", number(point.nodes.into()), grain / 1_000_000);
    Some(Row { label, unit: "%", cells: Subject::ALL.map(cell).into_iter().chain([None, None]).collect() })
}

impl Table {
    /// A few figures of each benchmark: a column for each subject, and one for each system's gain.
    pub fn summary(results: &Results) -> Self {
        let row = |(name, bytes, variant): (&str, _, Variant)| {
            let measure = Measure::named(name);
            let case = |subject| results.case(measure.benchmark, subject, variant);
            let cells = Subject::ALL.map(|subject| cell(case(subject)?, measure, bytes));
            let gains = [Subject::Linux, Subject::Qk].map(|subject| gain(results, case(subject)?, measure, bytes));
            Row {
                label: label(measure, bytes, variant.name()),
                unit: measure.unit,
                cells: cells.into_iter().chain(gains).collect(),
            }
        };
        let mut rows = Vec::from(SUMMARY.map(row));
        rows.splice(1..1, projected(results));
        let headings =
            ["On Linux", "On qk", &results.launcher_name, "Gain on Linux", "Gain on qk"].map(Into::into).into();
        Self { headings, rows }.without_gaps()
    }

    /// Every figure of these cases.
    pub fn all(results: &Results, benchmark: Benchmark, cases: &[&Case]) -> Self {
        let rows_of = |measure: &'static Measure| {
            let mut sizes = Vec::from_iter(cases.iter().flat_map(|case| case.figures_of(measure)).map(|it| it.bytes));
            sizes.sort_unstable();
            sizes.dedup();
            sizes.into_iter().map(move |bytes| {
                let cells = cases.iter().map(|case| cell(case, measure, bytes)).collect();
                Row { label: label(measure, bytes, None), unit: measure.unit, cells }
            })
        };
        let heading = |case: &&Case| format!("{}; {}", results.label(case), text::count(case.rounds, "round"));
        Self { headings: cases.iter().map(heading).collect(), rows: benchmark.measures().flat_map(rows_of).collect() }
    }

    /// The noise of each rank's core.
    pub fn cores(results: &Results) -> Self {
        let cases = Vec::from_iter(results.cases_of(Benchmark::Noise));
        let row = |rank: usize, (index, measure): (usize, &'static Measure)| {
            let cell = |case: &&Case| {
                let samples = case.traces.iter().filter_map(|trace| Some(trace.cores.get(rank)?.figures()[index].1));
                Some(Cell { spread: Spread::of(samples.collect())?, marks: case.marks, verdict: None })
            };
            Row {
                label: format!("Rank {rank}: {}", measure.title),
                unit: measure.unit,
                cells: cases.iter().map(cell).collect(),
            }
        };
        let ranks = cases.first().map_or(0, |case| case.layout.ranks as usize);
        let rows = (0..ranks).flat_map(|rank| Benchmark::Noise.measures().enumerate().map(move |it| row(rank, it)));
        Self { headings: cases.iter().map(|case| results.label(case)).collect(), rows: rows.collect() }
    }

    /// With the gains on the left, where a narrow screen shows them.
    pub fn with_gains_first(mut self) -> Self {
        let is_gain = |row: &Row, column: usize| row.cells[column].is_some_and(|cell| cell.verdict.is_some());
        let gains = (0..self.headings.len()).filter(|&column| self.rows.iter().any(|row| is_gain(row, column))).count();
        self.headings.rotate_right(gains);
        self.rows.iter_mut().for_each(|row| row.cells.rotate_right(gains));
        self
    }

    fn without_gaps(mut self) -> Self {
        self.rows.retain(|row| row.cells.iter().any(Option::is_some));
        for column in (0..self.headings.len()).rev() {
            if self.rows.iter().all(|row| row.cells[column].is_none()) {
                self.headings.remove(column);
                self.rows.iter_mut().for_each(|row| _ = row.cells.remove(column));
            }
        }
        self
    }

    /// For a terminal, where only gains have room for their spread.
    pub fn text(&self) -> String {
        let cells = || self.rows.iter().flat_map(|row| row.cells.iter().flatten());
        let letters = |marks: Marks| {
            String::from_iter(
                [(marks.emulated, 'e'), (marks.oversubscribed, 'o')].iter().filter(|it| it.0).map(|it| it.1),
            )
        };
        let cell = |cell: &Option<Cell>| {
            let Some(Cell { spread, marks, verdict }) = *cell else { return "-   ".into() };
            let spread_shown =
                range(spread).filter(|_| verdict.is_some()).map(|range| format!(" ({range})")).unwrap_or_default();
            format!(
                "{}{}{spread_shown} {:<2}",
                number(spread.median),
                if verdict.is_some() { "x" } else { "" },
                letters(marks)
            )
        };
        let headings =
            [String::new(), String::new()].into_iter().chain(self.headings.iter().map(|it| format!("{it}   ")));
        let row = |row: &Row| {
            Vec::from_iter([row.label.clone(), row.unit.into()].into_iter().chain(row.cells.iter().map(cell)))
        };
        let lines = Vec::from_iter([headings.collect()].into_iter().chain(self.rows.iter().map(row)));
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        let pad = |(column, text): (usize, &String)| match column {
            0 | 1 => format!("{text:<0$}", width(column)),
            _ => format!("{text:>0$}", width(column)),
        };
        let line = |line: &Vec<String>| {
            Vec::from_iter(line.iter().enumerate().map(pad)).join(" ").trim_end().to_owned() + "\n"
        };
        let keys = [
            (cells().any(|cell| cell.marks.emulated), "e: emulated, and no guide to hardware.\n"),
            (cells().any(|cell| cell.marks.oversubscribed), "o: oversubscribed, with too few cores.\n"),
            (
                cells().any(|cell| cell.verdict.is_some()),
                "A gain above 1 favours Catamount. It is the median of the rounds, with their range.\n",
            ),
        ];
        lines.iter().map(line).chain(keys.iter().filter(|key| key.0).map(|key| key.1.into())).collect()
    }
}
