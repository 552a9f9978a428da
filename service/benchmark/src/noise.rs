//! Traces of a node's detours, and what they would cost a program on many such nodes.
//!
//! The program is bulk-synchronous: every core does a *grain* of work, and all wait for the last. A phase starts when
//! the ranks leave a barrier, so at a moment when none of a node's cores is in a detour. Trying such moments all
//! through the trace gives the distribution of one node's delay. Nodes are taken to be independent, so a phase on `N`
//! of them is delayed by the greatest of `N` draws, whose mean follows exactly from the distribution's order
//! statistics.

use serde::Serialize;

/// The grains that are projected, in nanoseconds.
const GRAINS: [u64; 2] = [1_000_000, 10_000_000];

const NODES: [u32; 11] = [1, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000, 100_000];

/// So many phases start within each grain of the trace, so that every detour falls into as many.
const STARTS_A_GRAIN: u64 = 8;

/// What a node's cores saw in one round. They all started together.
#[derive(Debug, Default, Serialize)]
pub struct Trace {
    pub cores: Vec<Core>,
}

/// What one core saw.
#[derive(Debug, Default, Serialize)]
pub struct Core {
    /// Its number on the node, when the run ended.
    pub cpu: i32,
    pub length_ns: u64,
    pub threshold_ns: u64,
    /// The start and the length of each, in order.
    pub detours_ns: Vec<(u64, u64)>,
    /// The work done in each quantum.
    pub quanta: Vec<u32>,
}

/// The slow-down of a program with one grain.
#[derive(Debug, Serialize)]
pub struct Projection {
    pub grain_ns: u64,
    /// The grains in the traces. More nodes than this would meet detours too rare for those to hold.
    pub resolved_nodes: u64,
    pub points: Vec<Point>,
}

/// The percentage of time that is added: by all rounds' traces together, and the least and most by one alone.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Point {
    pub nodes: u32,
    pub slowdown: f64,
    pub low: f64,
    pub high: f64,
}

impl Core {
    /// The figures of the noise benchmark, by name.
    pub fn figures(&self) -> [(&'static str, f64); 4] {
        let lengths = || self.detours_ns.iter().map(|&(_, length)| length);
        let work = self.quanta.iter().copied().map(f64::from).sum::<f64>() / self.quanta.len().max(1) as f64;
        [
            ("time_lost", 100.0 * lengths().sum::<u64>() as f64 / self.length_ns as f64),
            ("detour_rate", 1e9 * self.detours_ns.len() as f64 / self.length_ns as f64),
            ("longest_detour", lengths().max().unwrap_or(0) as f64 / 1e3),
            ("work_lost", 100.0 * (1.0 - work / self.best_quantum())),
        ]
    }

    pub fn best_quantum(&self) -> f64 {
        self.quanta.iter().copied().fold(1, u32::max).into()
    }
}

impl Trace {
    /// The cores' figures together: the longest detour of any, and the mean of the rest.
    pub fn figures(&self) -> [(&'static str, f64); 4] {
        let mut total = self.cores[0].figures().map(|(name, _)| (name, 0.0));
        for core in &self.cores {
            for ((name, total), (_, value)) in total.iter_mut().zip(core.figures()) {
                *total = if *name == "longest_detour" {
                    value.max(*total)
                } else {
                    *total + value / self.cores.len() as f64
                };
            }
        }
        total
    }

    /// How long all the cores were watched.
    fn length(&self) -> u64 {
        self.cores.iter().map(|core| core.length_ns).min().unwrap_or(0)
    }

    /// The delay of the node's slowest core, for phases that start all through the trace. They are in rising order.
    fn delays(&self, grain: u64) -> Vec<u64> {
        let cores = Vec::from_iter(self.cores.iter().map(|core| Timeline::new(core, self.length())));
        let starts = (0..self.length()).step_by((grain / STARTS_A_GRAIN) as usize);
        let slowest = |start| cores.iter().map(|core| core.delay(start, grain)).max().unwrap_or(0);
        let is_running = |&start: &u64| cores.iter().all(|core| core.is_running(start));
        let mut delays: Vec<_> = starts.clone().filter(is_running).map(slowest).collect();
        // Ranks that share a core never all run at once.
        if delays.is_empty() {
            delays = starts.map(slowest).collect();
        }
        delays.sort_unstable();
        delays
    }
}

/// One core's trace, repeated without end.
struct Timeline {
    detours: Vec<Detour>,
    /// The time lost and the work done in one repetition.
    lost: u64,
    work: u64,
}

struct Detour {
    start: u64,
    end: u64,
    lost_before: u64,
}

impl Timeline {
    fn new(core: &Core, length: u64) -> Self {
        let (mut detours, mut lost, mut last_end) = (Vec::new(), 0, 0);
        for &(start, span) in core.detours_ns.iter().take_while(|&&(start, _)| start < length) {
            let start = start.max(last_end);
            last_end = start.saturating_add(span).min(length);
            detours.push(Detour { start, end: last_end, lost_before: lost });
            lost += last_end - start;
        }
        Self { detours, lost, work: (length - lost).max(1) }
    }

    /// The last detour to start before `time`.
    fn latest(&self, time: u64) -> Option<&Detour> {
        self.detours[..self.detours.partition_point(|detour| detour.start < time)].last()
    }

    fn is_running(&self, time: u64) -> bool {
        self.latest(time).is_none_or(|detour| detour.end <= time)
    }

    /// How much longer than `grain` that much work takes, from `start` on.
    fn delay(&self, start: u64, grain: u64) -> u64 {
        let lost = self.latest(start).map_or(0, |detour| detour.lost_before + detour.end.min(start) - detour.start);
        let goal = start - lost + grain;
        let (repetitions, rest) = (goal / self.work, goal % self.work);
        let next = self.detours.partition_point(|detour| detour.start - detour.lost_before < rest);
        repetitions * self.lost + self.detours.get(next).map_or(self.lost, |detour| detour.lost_before) - lost
    }
}

/// The mean of the greatest of `draws` independent draws from `sorted`.
fn expected_greatest(sorted: &[u64], draws: u32) -> f64 {
    // The greatest climbs each step between neighbours, unless every draw lies below that step.
    let step = |(index, pair): (usize, &[u64])| {
        let all_below = ((index + 1) as f64 / sorted.len() as f64).powf(draws.into());
        (pair[1] - pair[0]) as f64 * (1.0 - all_below)
    };
    sorted.first().map_or(0.0, |&least| least as f64) + sorted.windows(2).enumerate().map(step).sum::<f64>()
}

/// A projection for each grain.
pub fn project(traces: &[Trace]) -> Vec<Projection> {
    let projection = |grain: u64| {
        let each = Vec::from_iter(traces.iter().map(|trace| trace.delays(grain)));
        let mut all = each.concat();
        all.sort_unstable();
        let point = |nodes| {
            let slowdown = |delays: &Vec<u64>| 100.0 * expected_greatest(delays, nodes) / grain as f64;
            let (together, alone) = (slowdown(&all), each.iter().map(slowdown));
            let (low, high) = (alone.clone().fold(together, f64::min), alone.fold(together, f64::max));
            Point { nodes, slowdown: together, low, high }
        };
        let resolved_nodes = traces.iter().map(Trace::length).sum::<u64>() / grain;
        Projection { grain_ns: grain, resolved_nodes, points: NODES.map(point).into() }
    };
    GRAINS.map(projection).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// A second in which a detour of `length` starts every `period`, from `first` on.
    fn ticking(first: u64, period: u64, length: u64) -> Core {
        let detours_ns = (first..1000 * MS).step_by(period as usize).map(|start| (start, length)).collect();
        Core { length_ns: 1000 * MS, detours_ns, ..Core::default() }
    }

    fn slowdowns(cores: Vec<Core>, grain: usize) -> Vec<f64> {
        project(&[Trace { cores }])[grain].points.iter().map(|point| point.slowdown).collect()
    }

    #[track_caller]
    fn assert_follows(slowdowns: &[f64], chance: f64, percent: f64) {
        for (nodes, got) in NODES.into_iter().zip(slowdowns) {
            let right = percent * (1.0 - (1.0 - chance).powf(nodes.into()));
            assert!((got - right).abs() < 1e-9, "{nodes} nodes: {got}, not {right}");
        }
    }

    #[test]
    fn a_periodic_detour_follows_the_closed_form() {
        // One phase in a hundred meets the detour, which adds a twentieth of the grain.
        let tick = |first| ticking(first, 100 * MS, 50_000);
        assert_follows(&slowdowns(vec![tick(10_000)], 0), 0.01, 5.0);
        assert_follows(&slowdowns(vec![tick(10_000)], 1), 0.1, 0.5);
        // Cores that are interrupted together cost no more than one. At different times, their chances add.
        assert_follows(&slowdowns(vec![tick(10_000), tick(10_000)], 0), 0.01, 5.0);
        assert_follows(&slowdowns(vec![tick(10_000), tick(50 * MS + 10_000)], 0), 0.02, 5.0);
    }

    #[test]
    fn one_node_loses_what_the_trace_lost_and_many_lose_its_worst() {
        let slowdowns = slowdowns(vec![ticking(300 * MS + 1, 1000 * MS, 200 * MS)], 0);
        assert_follows(&slowdowns, 1.0 / 800.0, 20_000.0);
        assert!((slowdowns[0] - 25.0).abs() < 1e-9, "800 ms of work took 1,000");
    }

    #[test]
    fn quiet_and_hopeless_traces_are_projected_too() {
        assert_eq!(slowdowns(vec![Core { length_ns: 5 * MS, ..Core::default() }], 1), [0.0; 11]);
        let sharing = vec![ticking(0, 8 * MS, 4 * MS + 1), ticking(4 * MS - 1, 8 * MS, 4 * MS + 2)];
        assert!(slowdowns(sharing, 0).iter().all(|&slowdown| (100.0..500.0).contains(&slowdown)));
        assert!(slowdowns(vec![ticking(0, 1000 * MS, 2000 * MS)], 0).iter().all(|slowdown| slowdown.is_finite()));
    }

    #[test]
    fn a_trace_gives_its_figures() {
        let quanta = vec![100, 100, 60, 100];
        let cores = vec![
            Core { quanta: quanta.clone(), ..ticking(0, 4 * MS, 10_000) },
            Core { quanta, ..ticking(0, 20 * MS, 150_000) },
        ];
        let figures = Trace { cores }.figures().map(|(_, value)| (value * 1e6).round() / 1e6);
        assert_eq!(figures, [0.5, 150.0, 150.0, 10.0]);
    }
}
