//! What was measured.
//!
//! These types are the format of the JSON. Within one [`FORMAT`], fields are only ever added.

use crate::catalog::{Benchmark, Measure, Subject, Variant};
use crate::host::Host;
use crate::noise::{Projection, Trace};
use crate::output::GENERATOR;
use crate::{Context, Request, Site};
use serde::Serialize;
use std::ffi::OsStr;
use std::ops::BitOr;
use std::time::SystemTime;

/// Raised when a field is removed or changes its meaning.
const FORMAT: u32 = 1;

/// All that is known.
#[derive(Debug, Serialize)]
pub struct Results {
    generator: &'static str,
    format: u32,
    pub version: &'static str,
    pub command: String,
    pub started: String,
    pub elapsed_seconds: f64,
    pub interrupted: bool,
    pub site: Site,
    pub host: Host,
    pub launcher: Option<String>,
    /// What the launcher is called in tables and plots.
    #[serde(skip)]
    pub launcher_name: String,
    pub compiler: Option<String>,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    pub gains: Vec<Gain>,
    pub cases: Vec<Case>,
}

/// Something that was not measured.
#[derive(Debug, Serialize)]
pub struct Problem {
    pub kind: Kind,
    pub what: String,
    pub cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It cannot be done here, and was not asked for by name.
    Skipped,
    Failed,
    /// A program found a wrong result.
    Wrong,
}

/// A benchmark as one subject runs it in one way.
#[derive(Debug, Serialize)]
pub struct Case {
    pub benchmark: Benchmark,
    pub subject: Subject,
    pub variant: Variant,
    #[serde(flatten)]
    pub layout: Layout,
    #[serde(flatten)]
    pub marks: Marks,
    pub command: String,
    #[serde(flatten)]
    pub node: Node,
    pub rounds: u32,
    pub figures: Vec<Figure>,
    pub projections: Vec<Projection>,
    pub traces: Vec<Trace>,
}

/// How a job's ranks are placed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Layout {
    pub ranks: u32,
    pub ranks_a_node: u32,
}

/// Why timings say little about hardware.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Marks {
    pub emulated: bool,
    pub oversubscribed: bool,
}

/// What rank 0 ran on.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Node {
    pub processor: Option<String>,
    pub kernel: Option<String>,
    pub mpi: Option<String>,
    pub accel: Option<String>,
    pub page_size: Option<u64>,
}

/// One measure at one size, with a sample from each round.
#[derive(Debug, Serialize)]
pub struct Figure {
    #[serde(flatten)]
    pub measure: &'static Measure,
    pub bytes: Option<u64>,
    #[serde(flatten)]
    pub spread: Spread,
    pub samples: Vec<f64>,
}

/// The middle and the extremes of some samples.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

/// How many times better one case is than another, at all the sizes of a measure.
#[derive(Debug, Serialize)]
pub struct Gain {
    pub benchmark: Benchmark,
    pub measure: &'static str,
    pub subject: Subject,
    pub variant: Variant,
    pub over: Baseline,
    #[serde(flatten)]
    pub spread: Spread,
    pub rounds: u32,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub marks: Marks,
}

/// What the rounds agree on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ahead,
    Behind,
    Unclear,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Baseline {
    Launcher,
    SmallPages,
    Generic,
}

impl Results {
    pub fn new(request: &Request, context: &Context) -> Self {
        let words = ["cnw".into()].into_iter().chain(std::env::args_os().skip(1));
        Self {
            generator: GENERATOR,
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION"),
            command: command_line(words),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            elapsed_seconds: 0.0,
            interrupted: false,
            site: context.site,
            host: Host::describe(context),
            launcher: request.launcher.as_ref().map(|launcher| command_line(launcher.words())),
            launcher_name: request.launcher.as_ref().map(crate::Launcher::name).unwrap_or_default(),
            compiler: None,
            problems: Vec::new(),
            notes: Vec::new(),
            gains: Vec::new(),
            cases: Vec::new(),
        }
    }

    pub fn failures(&self) -> usize {
        self.problems.iter().filter(|problem| problem.kind != Kind::Skipped).count()
    }

    pub fn cases_of(&self, benchmark: Benchmark) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(move |case| case.benchmark == benchmark)
    }

    pub fn case(&self, benchmark: Benchmark, subject: Subject, variant: Variant) -> Option<&Case> {
        self.cases_of(benchmark).find(|case| (case.subject, case.variant) == (subject, variant))
    }

    pub fn name(&self, subject: Subject) -> &str {
        match subject {
            Subject::Linux => "Catamount on Linux",
            Subject::Qk => "Catamount on qk",
            Subject::Launcher => &self.launcher_name,
        }
    }

    /// What sets `case` apart from the others of its benchmark.
    pub fn label(&self, case: &Case) -> String {
        let name = self.name(case.subject);
        case.variant.name().map_or_else(|| name.into(), |variant| format!("{name}, {variant}"))
    }
}

impl Problem {
    pub fn headline(&self) -> String {
        let verb = match self.kind {
            Kind::Skipped => "was skipped",
            Kind::Failed => "failed",
            Kind::Wrong => "gave a wrong result",
        };
        format!("{} {verb}", self.what)
    }
}

impl Case {
    pub fn new(benchmark: Benchmark, subject: Subject, variant: Variant, layout: Layout, marks: Marks) -> Self {
        let (command, node, figures, projections, traces) = Default::default();
        Self { benchmark, subject, variant, layout, marks, command, node, rounds: 0, figures, projections, traces }
    }

    pub fn add(&mut self, measure: &'static Measure, bytes: Option<u64>, sample: f64) {
        let is_it = |figure: &Figure| figure.measure == measure && figure.bytes == bytes;
        let index = self.figures.iter().position(is_it).unwrap_or_else(|| {
            self.figures.push(Figure { measure, bytes, spread: Spread::exactly(sample), samples: Vec::new() });
            self.figures.len() - 1
        });
        let figure = &mut self.figures[index];
        figure.samples.push(sample);
        figure.spread = Spread::of(figure.samples.clone()).expect("there is a sample");
    }

    pub fn figures_of(&self, measure: &Measure) -> impl Iterator<Item = &Figure> {
        self.figures.iter().filter(move |figure| figure.measure == measure)
    }

    pub fn figure(&self, measure: &Measure, bytes: Option<u64>) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.measure == measure && figure.bytes == bytes)
    }
}

impl Verdict {
    /// Fewer rounds agree by chance too often.
    pub const LEAST_ROUNDS: u32 = 3;

    pub fn of(gain: Spread, rounds: u32) -> Self {
        match () {
            () if rounds < Self::LEAST_ROUNDS => Self::Unclear,
            () if gain.low > 1.0 => Self::Ahead,
            () if gain.high < 1.0 => Self::Behind,
            () => Self::Unclear,
        }
    }
}

impl Layout {
    pub fn nodes(self) -> u32 {
        self.ranks.div_ceil(self.ranks_a_node)
    }
}

impl Marks {
    pub fn words(self) -> Option<&'static str> {
        match (self.emulated, self.oversubscribed) {
            (false, false) => None,
            (true, false) => Some("emulated"),
            (false, true) => Some("oversubscribed"),
            (true, true) => Some("emulated, oversubscribed"),
        }
    }

    /// `text`, followed by the marks if there are any.
    pub fn after(self, text: &str) -> String {
        self.words().map_or_else(|| text.into(), |words| format!("{text} ({words})"))
    }
}

impl BitOr for Marks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { emulated: self.emulated || other.emulated, oversubscribed: self.oversubscribed || other.oversubscribed }
    }
}

impl Spread {
    pub fn exactly(value: f64) -> Self {
        Self { median: value, low: value, high: value }
    }

    pub fn of(mut samples: Vec<f64>) -> Option<Self> {
        samples.sort_by(f64::total_cmp);
        let (&low, &high, count) = (samples.first()?, samples.last()?, samples.len());
        Some(Self { median: samples[(count - 1) / 2].midpoint(samples[count / 2]), low, high })
    }
}

/// The words as they would be typed to a shell.
pub fn command_line(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let quote = |word: &OsStr| {
        let word = printable(&word.to_string_lossy());
        shlex::try_quote(&word).map_or_else(|_| word.clone(), Into::into)
    };
    Vec::from_iter(words.into_iter().map(|word| quote(word.as_ref()))).join(" ")
}

/// `text` with spaces for the characters that would steer a terminal, or that XML forbids.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
