//! What follows from the figures: gains, the cores effectively used, projections, and reasons for doubt.

use crate::catalog::{Benchmark, Better, Measure, Subject, Variant};
use crate::noise;
use crate::results::{Baseline, Case, Figure, Gain, Results, Spread, Verdict};

const LARGE_PAGE: u64 = 2 << 20;

/// Fills in all that is worked out rather than measured.
pub fn complete(results: &mut Results) {
    for case in results.cases.iter_mut().filter(|case| !case.traces.is_empty()) {
        case.projections = noise::project(&case.traces);
    }
    results.gains = results.cases.iter().flat_map(|case| gains(results, case)).collect();
    Subject::ALL.into_iter().for_each(|subject| add_effective_cores(results, subject));
    results.notes = notes(results);
}

/// The launcher's case that `case` can fairly be compared with. Emulation against hardware would say nothing.
pub fn peer<'a>(results: &'a Results, case: &Case) -> Option<&'a Case> {
    let peer = results.case(case.benchmark, Subject::Launcher, case.variant.counterpart())?;
    (case.subject != Subject::Launcher && case.marks.emulated == peer.marks.emulated).then_some(peer)
}

/// How many times better the first of each pair is. Each round gives one ratio: the geometric mean over the pairs.
pub fn ratio(pairs: &[(&Figure, &Figure)]) -> Option<Spread> {
    let rounds = pairs.iter().map(|(ours, theirs)| ours.samples.len().min(theirs.samples.len())).min()?;
    let of_round = |round: usize| {
        let logarithm = |(ours, theirs): &(&Figure, &Figure)| {
            let sign = if ours.measure.better == Better::Higher { 1.0 } else { -1.0 };
            sign * (ours.samples[round] / theirs.samples[round]).ln()
        };
        pairs.iter().map(logarithm).sum::<f64>() / pairs.len() as f64
    };
    // A count of zero, as of detours, gives no ratio.
    let logarithms =
        Some(Vec::from_iter((0..rounds).map(of_round))).filter(|all| all.iter().all(|it| it.is_finite()))?;
    Spread::of(logarithms).map(|it| Spread { median: it.median.exp(), low: it.low.exp(), high: it.high.exp() })
}

fn gains(results: &Results, case: &Case) -> Vec<Gain> {
    let sibling = |variant| results.case(case.benchmark, case.subject, variant);
    let baselines = [
        (Baseline::Launcher, peer(results, case)),
        (Baseline::SmallPages, sibling(Variant::SmallPages).filter(|_| case.variant == Variant::Default)),
        (Baseline::Generic, sibling(Variant::Generic).filter(|_| case.variant == Variant::Accelerated)),
    ];
    let gain = |over, other: &Case, measure: &'static Measure| {
        let pairs = case.figures_of(measure).filter_map(|ours| Some((ours, other.figure(measure, ours.bytes)?)));
        let (spread, rounds) = (ratio(&Vec::from_iter(pairs))?, case.rounds.min(other.rounds));
        Some(Gain {
            benchmark: case.benchmark,
            measure: measure.name,
            subject: case.subject,
            variant: case.variant,
            over,
            spread,
            rounds,
            verdict: Verdict::of(spread, rounds),
            marks: case.marks | other.marks,
        })
    };
    let of_baseline = |(over, other)| {
        case.benchmark.measures().filter_map(move |measure| gain(over, Option::clone(&other)?, measure))
    };
    baselines.into_iter().flat_map(of_baseline).collect()
}

/// How many of a node's cores are as good as one that has the node to itself.
fn effective_cores(ranks_a_node: u32, seconds_alone: f64, seconds_together: f64) -> f64 {
    f64::from(ranks_a_node) * seconds_alone / seconds_together
}

fn add_effective_cores(results: &mut Results, subject: Subject) {
    // Only yod says how long the ranks themselves took.
    let time = Measure::named(if subject == Subject::Launcher { "job_time" } else { "program_time" });
    let times = |case: &Case| case.figure(time, None).map(|figure| figure.samples.clone()).unwrap_or_default();
    let Some((alone, marks)) = results.case(Benchmark::Cores, subject, Variant::Sn).map(|sn| (times(sn), sn.marks))
    else {
        return;
    };
    for case in results.cases.iter_mut().filter(|case| (case.benchmark, case.subject) == (Benchmark::Cores, subject)) {
        case.marks = case.marks | marks;
        for (&alone, together) in alone.iter().zip(times(case)) {
            let cores = effective_cores(case.layout.ranks_a_node, alone, together);
            case.add(Measure::named("effective_cores"), None, cores);
        }
    }
}

fn notes(results: &Results) -> Vec<String> {
    let mut notes = Vec::new();
    let any = |condition: &dyn Fn(&Case) -> bool| results.cases.iter().any(condition);
    if results.interrupted {
        notes.push("The run was interrupted, and these are the rounds that it had finished.".into());
    }
    if let Some(load) = results.host.load.filter(|&load| load > f64::from(results.host.cores) / 2.0)
        && results.site.is_this_host()
    {
        notes.push(format!("The host was busy at the start, with a load of {load}. Other work disturbs every figure."));
    }
    if any(&|case| case.rounds == 1) {
        notes.push("Some figures come from one round, and have no spread. Raise -time, or give -rounds.".into());
    }
    if results.site.is_this_host() && any(&|case| case.layout.nodes() > 1) {
        notes.push("The nodes share one host's memory, and no real network lies between them.".into());
    }
    for case in results.cases_of(Benchmark::Memory).filter(|case| case.variant == Variant::Default) {
        if case.node.page_size.is_some_and(|size| size < LARGE_PAGE) {
            notes.push(format!("{} did not get large pages; cnw doctor may say why.", results.label(case)));
        }
    }
    let differs = |case: &Case| {
        let processors =
            peer(results, case).and_then(|peer| peer.node.processor.as_ref().zip(case.node.processor.as_ref()));
        processors.is_some_and(|(theirs, ours)| theirs != ours)
    };
    if any(&differs) {
        notes.push(format!("{} ran on another kind of processor than Catamount did.", results.launcher_name));
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reports_times_for_cth_give_its_cores() {
        assert_eq!(format!("{:.2}", effective_cores(4, 8.385, 11.832)), "2.83");
        assert_eq!(format!("{:.2}", effective_cores(2, 8.385, 9.338)), "1.80");
        assert_eq!(effective_cores(4, 0.85, 1.0), 3.4);
    }

    fn figure(name: &str, samples: &[f64]) -> Figure {
        let spread = Spread::of(samples.into()).unwrap();
        Figure { measure: Measure::named(name), bytes: None, spread, samples: samples.into() }
    }

    fn rounded(spread: Option<Spread>) -> Option<[f64; 3]> {
        spread.map(|spread| [spread.low, spread.median, spread.high].map(|value| (value * 1e6).round() / 1e6))
    }

    #[test]
    fn a_verdict_takes_three_rounds_that_agree() {
        let verdict = |ratios: &[f64]| Verdict::of(Spread::of(ratios.into()).unwrap(), ratios.len() as u32);
        assert_eq!([verdict(&[1.1, 2.0, 3.0]), verdict(&[0.9, 0.5, 0.7])], [Verdict::Ahead, Verdict::Behind]);
        assert_eq!([verdict(&[2.0, 3.0]), verdict(&[2.0, 3.0, 0.9])], [Verdict::Unclear; 2]);
    }

    #[test]
    fn a_gain_pairs_rounds_and_knows_which_way_is_better() {
        let [ours, theirs] = [figure("barrier", &[1.0, 10.0, 2.0, 7.0]), figure("barrier", &[2.0, 30.0, 1.0])];
        assert_eq!(rounded(ratio(&[(&ours, &theirs)])), Some([0.5, 2.0, 3.0]));
        let [slow, middling, fast] = [1.0, 2.0, 16.0].map(|rate| figure("streaming", &[rate]));
        assert_eq!(rounded(ratio(&[(&middling, &slow), (&fast, &middling)])), Some([4.0; 3]));
        let [ours, theirs] = [figure("barrier", &[1.0, 4.0]), figure("barrier", &[4.0, 1.0])];
        assert_eq!(rounded(ratio(&[(&ours, &theirs)])), Some([0.25, 1.0, 4.0]));
        let [none, some] = [figure("detour_rate", &[0.0, 1.0]), figure("detour_rate", &[250.0, 250.0])];
        assert_eq!(ratio(&[(&none, &some)]), None);
        assert_eq!(ratio(&[]), None);
    }
}
