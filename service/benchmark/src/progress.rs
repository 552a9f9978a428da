//! Saying how far the run is, on standard error: a bar on a terminal, and else a line a step.

use crate::results::{Kind, Problem};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::io::{self, Write};
use std::time::Instant;

const STEPS: u64 = 100;

/// The bar has no timer, whose thread would be noise in what is measured. It goes when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    start: Instant,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("cnw: [{bar:24}] {percent:>2}% {elapsed:>3}  {wide_msg}");
        let style = style.expect("the template is well formed").progress_chars("=> ");
        let bar = ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, start: Instant::now() }
    }

    /// The seconds since the run began.
    pub fn elapsed(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }

    /// Says what begins now, and which fraction of all is done.
    pub fn step(&self, what: &str, done: Option<f64>) {
        let percent = ((done.unwrap_or(0.0) * STEPS as f64) as u64).clamp(self.bar.position(), STEPS - 1);
        self.bar.set_position(percent);
        self.bar.set_message(what.to_owned());
        if self.bar.is_hidden() {
            self.say(&format!("{percent:>2}% {:>4.0} s  {what}", self.elapsed()));
        }
    }

    /// Writes a line that stays. If standard error fails, there is nowhere to say so.
    pub fn say(&self, text: &str) {
        let line = format!("cnw: {}\n", text.replace('\n', "\n    "));
        self.bar.suspend(|| _ = io::stderr().write_all(line.as_bytes()));
    }

    /// Tells of a problem at once, and returns it for the results.
    pub fn problem(&self, kind: Kind, what: &str, cause: String) -> Problem {
        let problem = Problem { kind, what: what.into(), cause };
        self.say(&format!("{}: {}", problem.headline(), problem.cause));
        problem
    }
}
