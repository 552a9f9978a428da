//! Which plots the results make.

use super::axis::Axis;
use super::plot::{BLUE, Bar, Body, Form, GREEN, GREY, ORANGE, PURPLE, Pen, Plot, SKY, Series, VERMILION};
use super::text::{self, number, short};
use crate::catalog::{Benchmark, Better, Measure, Subject, Variant};
use crate::noise::{Core, Projection};
use crate::results::{Baseline, Case, Gain, Marks, Results, Spread, Verdict};

const CIRCLE: u32 = u32::MAX;

/// A trace is drawn for a node's noisiest cores, in these colours, and for at most so many quanta.
const CORE_COLOURS: [plotters::style::RGBColor; 4] = [BLUE, ORANGE, GREEN, PURPLE];
const SHOWN_QUANTA: usize = 400;

fn pen(case: &Case) -> Pen {
    let (colour, corners) = match (case.subject, case.variant) {
        (Subject::Launcher, _) => (VERMILION, 4),
        (Subject::Linux, Variant::SmallPages | Variant::Generic) => (SKY, CIRCLE),
        (Subject::Linux, Variant::Accelerated) => (PURPLE, CIRCLE),
        (Subject::Linux, _) => (BLUE, CIRCLE),
        (Subject::Qk, Variant::SmallPages | Variant::Accelerated) => (ORANGE, 3),
        (Subject::Qk, _) => (GREEN, 3),
    };
    Pen { colour, corners, is_faint: case.marks.words().is_some() }
}

fn key(subject: Subject) -> &'static str {
    ["linux", "qk", "launcher"][subject as usize]
}

fn ends(series: &[Series]) -> impl Iterator<Item = f64> {
    series.iter().flat_map(|series| &series.points).flat_map(|(_, spread)| [spread.low, spread.high])
}

/// What a baseline is called.
pub fn baseline(results: &Results, over: Baseline) -> &str {
    match over {
        Baseline::Launcher => &results.launcher_name,
        Baseline::SmallPages => "small pages",
        Baseline::Generic => "generic Portals",
    }
}

/// The gains over one baseline: a plot for each system, and for each way of placing ranks that it has.
pub fn gains(results: &Results, over: Baseline) -> Vec<Plot> {
    let way = |gain: &Gain| (gain.subject, Some(gain.variant).filter(|variant| variant.name().is_some()));
    let mut groups: Vec<Vec<&Gain>> = Vec::new();
    for gain in results.gains.iter().filter(|gain| gain.over == over) {
        match groups.iter_mut().find(|group| way(group[0]) == way(gain)) {
            Some(group) => group.push(gain),
            None => groups.push(vec![gain]),
        }
    }
    let bar = |gain: &&Gain| {
        let colour = match gain.verdict {
            Verdict::Ahead => BLUE,
            Verdict::Behind => VERMILION,
            Verdict::Unclear => GREY,
        };
        let pen = Pen { colour, corners: CIRCLE, is_faint: colour == GREY || gain.marks.words().is_some() };
        Bar {
            label: Measure::named(gain.measure).title.into(),
            pen,
            spread: gain.spread,
            value: number(gain.spread.median) + "×",
        }
    };
    let plot = |group: Vec<&Gain>| {
        let (subject, variant) = way(group[0]);
        let (system, other) = (results.name(subject), baseline(results, over));
        let marks = group.iter().fold(Marks::default(), |marks, gain| marks | gain.marks);
        let ranks =
            results.case(group[0].benchmark, subject, group[0].variant).map_or(0, |case| case.layout.ranks_a_node);
        let usual = format!("{} a node; median and range of the rounds", text::count(ranks, "rank"));
        let (name, title, subtitle) = match (over, variant.and_then(Variant::name)) {
            (Baseline::SmallPages, _) => ("-pages".into(), "Large pages against small".into(), system),
            (Baseline::Generic, _) => ("-accelerated".into(), "Accelerated Portals against generic".into(), system),
            (_, None) => (String::new(), format!("{system} against {other}"), &*usual),
            (_, Some(way)) => {
                (format!("-launcher-{:?}", group[0].variant).to_lowercase(), format!("{system} against {other}"), way)
            }
        };
        let values = group.iter().flat_map(|gain| [gain.spread.low, gain.spread.high]);
        let axis = Axis::ratios(&format!("Times better than {other}"), values);
        let body = Body::Bars { axis, bars: group.iter().map(bar).collect(), has_short_labels: true };
        Plot { name: format!("gain-{}{name}", key(subject)), title, subtitle: marks.after(subtitle), body }
    };
    groups.into_iter().map(plot).collect()
}

/// A plot for each measure that these cases have. Each plot's name ends with `suffix`.
pub fn measures(results: &Results, benchmark: Benchmark, cases: &[&Case], suffix: &str) -> Vec<Plot> {
    let plot = |measure: &'static Measure| {
        let cases = Vec::from_iter(cases.iter().copied().filter(|case| case.figures_of(measure).next().is_some()));
        let first = cases.first()?;
        let label = |case: &Case| case.marks.after(&results.label(case));
        let body = if first.figure(measure, None).is_some() {
            let bar = |case: &&Case| {
                let spread = case.figure(measure, None)?.spread;
                Some(Bar { label: label(case), pen: pen(case), spread, value: number(spread.median) })
            };
            let bars = Vec::from_iter(cases.iter().filter_map(bar));
            let solid = bars.iter().filter(|bar| !bar.pen.is_faint).map(|bar| bar.spread.median);
            let values = bars.iter().flat_map(|bar| [bar.spread.low, bar.spread.high]);
            let axis = Axis::lengths(measure.unit, values, solid.fold(f64::INFINITY, f64::min));
            Body::Bars { axis, bars, has_short_labels: false }
        } else {
            let points = |case: &Case| {
                Vec::from_iter(case.figures_of(measure).filter_map(|it| Some((it.bytes? as f64, it.spread))))
            };
            let series = Vec::from_iter(cases.iter().map(|case| Series {
                label: label(case),
                pen: pen(case),
                points: points(case),
            }));
            let x = Axis::sizes("Message size", series.first()?.points.iter().map(|&(bytes, _)| bytes));
            let y = Axis::decades(measure.unit, ends(&series));
            Body::Series { x, y, form: Form::Curve, series }
        };
        let place = if benchmark == Benchmark::Cores {
            text::count(first.layout.ranks, "rank")
        } else {
            text::layout(first.layout)
        };
        let better = if measure.better == Better::Higher { "higher" } else { "lower" };
        let name = format!("{}-{}{suffix}", benchmark.name(), measure.name);
        Some(Plot { name, title: measure.title.into(), subtitle: format!("{place}; {better} is better"), body })
    };
    benchmark.measures().filter_map(plot).collect()
}

/// A plot for each grain.
pub fn projections(results: &Results) -> Vec<Plot> {
    let Some(first) = results.cases_of(Benchmark::Noise).next() else { return Vec::new() };
    let plot = |(index, grain): (usize, &Projection)| {
        let series = |case: &Case| {
            let points = case.projections.get(index)?.points.iter();
            let points = points.map(|it| (it.nodes.into(), Spread { median: it.slowdown, low: it.low, high: it.high }));
            Some(Series { label: case.marks.after(&results.label(case)), pen: pen(case), points: points.collect() })
        };
        let series = Vec::from_iter(results.cases_of(Benchmark::Noise).filter_map(series));
        let x = Axis::decades(
            &format!("Nodes of {}", text::count(first.layout.ranks, "core")),
            grain.points.iter().map(|it| it.nodes.into()),
        );
        let y = Axis::decades("Time added, %", ends(&series));
        let milliseconds = short(grain.grain_ns as f64 / 1e6);
        Plot {
            name: format!("noise-projection-{milliseconds}ms"),
            title: format!("Projection: a barrier after each {milliseconds} ms of work"),
            subtitle: "Worked out from one node's trace, and not measured".into(),
            body: Body::Series { x, y, form: Form::Curve, series },
        }
    };
    first.projections.iter().enumerate().map(plot).collect()
}

/// The noisiest cores of the round whose loss is the median, with their ranks.
fn typical_cores(case: &Case) -> Vec<(usize, &Core)> {
    let mut traces = Vec::from_iter(&case.traces);
    traces.sort_by(|one, other| one.figures()[0].1.total_cmp(&other.figures()[0].1));
    let mut cores =
        Vec::from_iter(traces.get(traces.len() / 2).iter().flat_map(|trace| trace.cores.iter().enumerate()));
    cores.sort_by(|(_, one), (_, other)| other.figures()[0].1.total_cmp(&one.figures()[0].1));
    cores.truncate(CORE_COLOURS.len());
    cores.sort_by_key(|&(rank, _)| rank);
    cores
}

/// Each subject's detours, and then each one's quanta. Like plots have like axes.
pub fn traces(results: &Results) -> [Vec<Plot>; 2] {
    type Points = fn(&Core) -> Vec<(f64, f64)>;
    let detours: Points =
        |core| core.detours_ns.iter().map(|&(start, length)| (start as f64 / 1e6, length as f64 / 1e3)).collect();
    let quanta: Points = |core| {
        let (best, shown) = (core.best_quantum(), core.quanta.iter().take(SHOWN_QUANTA));
        shown.enumerate().map(|(index, &work)| (index as f64, 100.0 * f64::from(work) / best)).collect()
    };
    [("detours", "Selfish detours", Form::Dots, detours), ("ftq", "Fixed time quantum", Form::Line, quanta)].map(
        |(name, title, form, points)| {
            let series = |((rank, core), colour): ((usize, &Core), _)| Series {
                label: format!("Rank {rank}, on core {}", core.cpu),
                pen: Pen { colour, corners: CIRCLE, is_faint: false },
                points: points(core).into_iter().map(|(x, y)| (x, Spread::exactly(y))).collect(),
            };
            let of_case = |case| (case, Vec::from_iter(typical_cores(case).into_iter().zip(CORE_COLOURS).map(series)));
            let cases = Vec::from_iter(results.cases_of(Benchmark::Noise).map(of_case));
            let all = || cases.iter().flat_map(|(_, series)| series).flat_map(|series| &series.points);
            let x = Axis::linear("Time, ms", all().map(|&(time, _)| time));
            let y = match form {
                Form::Dots => Axis::decades("Length, µs", all().map(|(_, length)| length.median.max(1.0))),
                _ => Axis::linear("Work, % of the best quantum", [100.0].into_iter()),
            };
            let plot = |(case, series): (&Case, _)| Plot {
                name: format!("noise-{name}-{}", key(case.subject)),
                title: title.into(),
                subtitle: case.marks.after(&results.label(case)),
                body: Body::Series { x: x.clone(), y: y.clone(), form, series },
            };
            cases.into_iter().map(plot).collect()
        },
    )
}
