//! Finding out what there is to measure with, and listing the cases.

use crate::catalog::{Benchmark, Subject, Variant};
use crate::job::{Jobs, Task};
use crate::programs::{Compiler, NO_MPI};
use crate::progress::Progress;
use crate::results::{Case, Kind, Layout, Marks, Results};

/// The ranks of the user's program, as in the original's report.
const PROGRAM_RANKS: u32 = 4;

/// The bytes of one array. A rank's three are then several times its share of any processor's caches.
const ROOM: u64 = 64 << 20;
const LEAST_ROOM: u64 = 1 << 20;

/// Runs are sized so that this many rounds measure for all of the time, were there nothing else to do.
const ROUNDS_IN_THE_TIME: f64 = 12.0;
const SECONDS_A_RUN: (f64, f64) = (0.02, 10.0);

/// The nodes that jobs can have.
#[derive(Clone, Copy)]
struct Shape {
    nodes: u32,
    ranks_a_node: u32,
}

struct Planner<'a> {
    jobs: &'a Jobs<'a>,
    progress: &'a Progress,
    results: &'a mut Results,
    /// Those that work.
    subjects: Vec<(Subject, Marks)>,
    room: u64,
    cases: Vec<Case>,
}

/// Tries each subject, builds the programs, and lists what can run. What cannot goes into `results`.
pub fn make(jobs: &Jobs<'_>, progress: &Progress, results: &mut Results) -> Result<Vec<Task>, String> {
    let compiler = Compiler::find(jobs)?;
    let mut planner = Planner { jobs, progress, results, subjects: Vec::new(), room: ROOM, cases: Vec::new() };
    let Some(shape) = planner.survey() else {
        return if jobs.runner.signal().is_some() { Ok(Vec::new()) } else { Err("no nodes can run a job".into()) };
    };
    let named = &jobs.request.benchmarks;
    let benchmarks = if named.is_empty() { &Benchmark::BUILT_IN[..] } else { named };
    if benchmarks != [Benchmark::Cores] {
        progress.step("compiling the programs", None);
        planner.results.compiler = compiler.as_ref().map(Compiler::describe);
        if compiler.as_ref().is_some_and(|compiler| !compiler.has_mpi) {
            planner.problem(Kind::Skipped, "jobs of several ranks", NO_MPI.into());
        }
    }
    benchmarks.iter().for_each(|&benchmark| planner.add_benchmark(benchmark, shape, compiler.as_ref()));

    let Planner { cases, room, .. } = planner;
    let weights: f64 = cases.iter().map(|case| case.benchmark.weight()).sum();
    let unit = jobs.request.time.as_secs_f64() / ROUNDS_IN_THE_TIME / weights.max(1.0);
    let seconds = |case: &Case| (unit * case.benchmark.weight()).clamp(SECONDS_A_RUN.0, SECONDS_A_RUN.1);
    Ok(cases.into_iter().map(|case| Task { seconds: seconds(&case), case, room, is_dropped: false }).collect())
}

impl Planner<'_> {
    fn problem(&mut self, kind: Kind, what: &str, cause: String) {
        if self.jobs.runner.signal().is_none() {
            self.results.problems.push(self.progress.problem(kind, what, cause));
        }
    }

    /// Finds the subjects that work, and the nodes that they have.
    fn survey(&mut self) -> Option<Shape> {
        let (request, mut found) = (self.jobs.request, None);
        for system in request.system.map_or(vec![Subject::Linux, Subject::Qk], |system| vec![system]) {
            let name = self.results.name(system).to_owned();
            self.progress.step(&format!("trying {name}"), None);
            match self.try_system(system, found) {
                Ok(shape) => found = Some(shape),
                Err(cause) => {
                    self.problem(if request.system.is_some() { Kind::Failed } else { Kind::Skipped }, &name, cause)
                }
            }
        }
        let shape = found?;
        if request.launcher.is_some() {
            let name = self.results.launcher_name.clone();
            self.progress.step(&format!("trying {name}"), None);
            match self.jobs.try_out(Subject::Launcher, Layout { ranks: 1, ranks_a_node: 1 }) {
                Ok(_) => self.subjects.push((Subject::Launcher, Marks::default())),
                Err(cause) => self.problem(Kind::Failed, &name, cause),
            }
        }
        Some(shape)
    }

    fn try_system(&mut self, system: Subject, known: Option<Shape>) -> Result<Shape, String> {
        let shape = known.map_or_else(|| self.shape(system), Ok)?;
        let report = self.jobs.try_out(system, shape.one_node())?.ok_or("yod wrote no report")?;
        // A rank has three arrays, and the node needs room for MPI and for itself.
        let share = report.memory().map_or(ROOM, |memory| memory / u64::from(shape.ranks_a_node) / 8);
        self.room = self.room.min(1 << share.max(LEAST_ROOM).ilog2());
        self.subjects.push((system, Marks { emulated: report.marks().emulated, oversubscribed: false }));
        Ok(shape)
    }

    fn shape(&self, system: Subject) -> Result<Shape, String> {
        let (request, nodes) = (self.jobs.request, self.jobs.placement(system, None)?);
        let mut ranks_a_node = nodes.iter().copied().max().ok_or("yod placed no rank")?;
        if self.jobs.context.site.is_this_host() {
            // MPIs' launchers refuse to put ranks on a core's other threads.
            ranks_a_node = ranks_a_node.min(self.results.host.whole_cores);
        }
        // The size of the user's program says nothing about a node's.
        let ranks_a_node = request.ranks.filter(|_| request.benchmarks != [Benchmark::Cores]).unwrap_or(ranks_a_node);
        Ok(Shape { nodes: nodes.iter().filter(|&&ranks| ranks >= ranks_a_node).count().max(1) as u32, ranks_a_node })
    }

    fn add_benchmark(&mut self, benchmark: Benchmark, shape: Shape, compiler: Option<&Compiler>) {
        let is_here = self.jobs.context.site.is_this_host();
        let whole = if is_here {
            shape.one_node()
        } else {
            Layout { ranks: shape.nodes * shape.ranks_a_node, ..shape.one_node() }
        };
        match benchmark {
            Benchmark::Cores => return self.add_cores(),
            Benchmark::Launch => self.add(benchmark, &[Variant::Bare], whole),
            _ => {}
        }
        let needs_mpi = matches!(benchmark, Benchmark::Network | Benchmark::Launch);
        let what = if benchmark == Benchmark::Launch { "launch with MPI" } else { benchmark.name() };
        let Some(compiler) = compiler.filter(|compiler| compiler.has_mpi || !needs_mpi) else {
            let is_named = benchmark != Benchmark::Launch && !self.jobs.request.benchmarks.is_empty();
            return self.problem(if is_named { Kind::Failed } else { Kind::Skipped }, what, NO_MPI.into());
        };
        if let Err(cause) = compiler.build(benchmark, self.jobs) {
            return self.problem(Kind::Failed, what, cause);
        }
        let alone = Layout { ranks: 1, ranks_a_node: 1 };
        let (node, whole) = if compiler.has_mpi { (shape.one_node(), whole) } else { (alone, alone) };
        match benchmark {
            Benchmark::Noise => self.add(benchmark, &[Variant::Default], node),
            Benchmark::Memory => self.add(benchmark, &[Variant::Default, Variant::SmallPages], node),
            Benchmark::Network => {
                if node.ranks > 1 {
                    self.add(benchmark, &[Variant::Default], node);
                } else {
                    self.problem(
                        Kind::Skipped,
                        "network within a node",
                        "it takes two ranks a node; give -sz 2".into(),
                    );
                }
                let between = Layout { ranks: if is_here { 2 } else { shape.nodes.max(2) }, ranks_a_node: 1 };
                if self.fits("network between nodes", between) {
                    self.add(benchmark, &[Variant::Between, Variant::Generic, Variant::Accelerated], between);
                }
            }
            _ => self.add(benchmark, &[Variant::Default], whole),
        }
    }

    fn add_cores(&mut self) {
        let ranks = self.jobs.request.ranks.unwrap_or(PROGRAM_RANKS);
        for (variant, ranks_a_node) in [(Variant::Sn, 1), (Variant::Vn2, 2), (Variant::Vn4, 4)] {
            let (layout, what) =
                (Layout { ranks, ranks_a_node }, format!("cores at {}", variant.name().unwrap_or_default()));
            if ranks < ranks_a_node {
                self.problem(Kind::Skipped, &what, format!("it takes {ranks_a_node} ranks, and -sz is {ranks}"));
            } else if self.fits(&what, layout) {
                self.add(Benchmark::Cores, &[variant], layout);
            }
        }
    }

    /// Whether there are the nodes for `layout`. If not, `what` is skipped.
    fn fits(&mut self, what: &str, layout: Layout) -> bool {
        let placed = self.jobs.placement(self.subjects[0].0, Some(layout));
        placed.map_err(|cause| self.problem(Kind::Skipped, what, cause)).is_ok()
    }

    /// Adds a case for each subject and each of `variants` that it has.
    fn add(&mut self, benchmark: Benchmark, variants: &[Variant], layout: Layout) {
        let (context, launcher) = (self.jobs.context, &self.jobs.request.launcher);
        let is_here = context.site.is_this_host();
        for (subject, mut marks) in self.subjects.clone() {
            let has = |variant: &&Variant| match subject {
                Subject::Linux => true,
                Subject::Qk => **variant != Variant::Between,
                Subject::Launcher => variant.yod_options().is_empty(),
            };
            if subject == Subject::Launcher && layout.nodes() > 1 {
                // On one host it has no nodes. Elsewhere it fills them, unless it is told otherwise.
                if is_here {
                    continue;
                }
                let is_sparse = matches!(benchmark, Benchmark::Network | Benchmark::Cores);
                if is_sparse && !launcher.as_ref().is_some_and(crate::Launcher::can_place) {
                    let what = format!(
                        "{} under {} at {} a node",
                        benchmark.name(),
                        self.results.launcher_name,
                        layout.ranks_a_node
                    );
                    self.problem(Kind::Skipped, &what, "place its ranks with {nodes} or {ppn}".into());
                    continue;
                }
            }
            marks.oversubscribed = is_here && layout.ranks > context.cores;
            self.cases.extend(
                variants.iter().filter(has).map(|&variant| Case::new(benchmark, subject, variant, layout, marks)),
            );
        }
    }
}

impl Shape {
    fn one_node(self) -> Layout {
        Layout { ranks: self.ranks_a_node, ranks_a_node: self.ranks_a_node }
    }
}
