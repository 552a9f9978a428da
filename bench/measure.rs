//! Building and running programs, and turning runs into figures.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

/// No run takes this many seconds unless it hangs.
const LIMIT: &str = "1200";

/// The directory that programs are built and run in.
pub fn scratch() -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench");
    fs::create_dir_all(&directory).unwrap();
    directory
}

/// The path of `name` in the checkout.
pub fn source(name: &str) -> String {
    format!("{}/../../{name}", env!("CARGO_MANIFEST_DIR"))
}

/// `program` with the space-separated `words`, in [`scratch`] and under a time limit.
pub fn command(program: impl AsRef<OsStr>, words: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5", LIMIT]).arg(program).args(words.split_whitespace());
    // Cargo's search path would slow the start of every dynamic program.
    command
        .current_dir(scratch())
        .env_remove("LD_LIBRARY_PATH")
        .env("YOD_CONFIG", "/dev/null")
        .env("CNW_MACHINE", "/dev/null")
        .stdin(Stdio::null());
    command
}

/// Runs a command that must succeed, and returns its output.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout
}

/// The seconds that a command takes, which must succeed.
pub fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    output(command);
    start.elapsed().as_secs_f64()
}

/// Compiles `file` of the checkout, with more `arguments`, to `name`.
pub fn compile(compiler: &str, file: &str, arguments: &[&str], name: &str) -> PathBuf {
    let program = scratch().join(name);
    let mut compiler = command(compiler, "-O2 -Wall -Wextra -Werror -o");
    output(compiler.arg(&program).arg(source(file)).args(arguments));
    program
}

/// The number that follows `label` in `text`.
pub fn number_after(text: &str, label: &str) -> f64 {
    let number = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    number.unwrap_or_else(|| panic!("no number after {label:?} in:\n{text}"))
}

/// Measures each of `cases` in turn, `rounds` times over, and returns for each the median of each of its figures.
pub fn medians<T>(rounds: usize, cases: &[T], mut measure: impl FnMut(&T) -> Vec<f64>) -> Vec<Vec<f64>> {
    let rounds = env::var("BENCH_ROUNDS").map_or(rounds, |text| text.parse().expect("BENCH_ROUNDS is a count"));
    let mut runs = vec![Vec::new(); cases.len()];
    for round in 0..rounds {
        // A different case goes first each time, so that none always follows the same one.
        for case in (0..cases.len()).map(|index| (index + round) % cases.len()) {
            runs[case].push(measure(&cases[case]));
        }
    }
    let median = |runs: &[Vec<f64>], figure: usize| {
        let mut values: Vec<f64> = runs.iter().map(|run| run[figure]).collect();
        values.sort_by(f64::total_cmp);
        values[(rounds - 1) / 2].midpoint(values[rounds / 2])
    };
    runs.iter().map(|runs| (0..runs[0].len()).map(|figure| median(runs, figure)).collect()).collect()
}

/// As [`medians`], for one figure a case.
pub fn median<T, const N: usize>(rounds: usize, cases: [T; N], mut measure: impl FnMut(&T) -> f64) -> [f64; N] {
    let medians = medians(rounds, &cases, |case| vec![measure(case)]);
    std::array::from_fn(|case| medians[case][0])
}

/// The geometric mean.
pub fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value.ln(), count + 1.0));
    f64::exp(sum / count)
}

/// What a figure should be.
pub enum Target {
    /// This or more.
    AtLeast(f64),
    /// This or less.
    AtMost(f64),
}

/// Prints a figure, whether it meets its target, and what it was worked out from.
pub fn show(name: &str, value: f64, target: Target, detail: &str) {
    let (is_met, target) = match target {
        Target::AtLeast(least) => (value >= least, format!(">= {least}")),
        Target::AtMost(most) => (value <= most, format!("<= {most}")),
    };
    println!("{name:<58} {value:>9.3}  {target:<8} {:<6} {detail}", if is_met { "met" } else { "MISSED" });
}
