//! What a run of yod left behind.

use std::path::{Path, PathBuf};
use std::{fmt, fs};
use tempfile::TempDir;

/// Where yod is told to write its report, within [`Outcome::root`].
pub(super) const REPORT: &str = "report.json";

/// The directory that yod runs in, within [`Outcome::root`].
pub(super) const WORK: &str = "work";

/// A finished run. Its directory lasts as long as it does.
pub struct Outcome {
    /// The exit status, as a shell gives it.
    pub status: i32,
    /// Standard output, with whatever is not UTF-8 replaced.
    pub stdout: String,
    /// Standard output as it was written.
    pub stdout_bytes: Vec<u8>,
    /// Standard error.
    pub stderr: String,
    pub(super) command: String,
    pub(super) root: TempDir,
}

impl Outcome {
    /// The path of `name` in the directory that the job ran in.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(WORK).join(name)
    }

    /// The lines of standard output, sorted, since ranks write in any order.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }

    /// What `-report` wrote.
    #[track_caller]
    pub fn report(&self) -> serde_json::Value {
        let text = fs::read(self.root.path().join(REPORT)).unwrap_or_else(|error| panic!("no report: {error}\n{self}"));
        serde_json::from_slice(&text).unwrap()
    }

    /// Checks that the status is 0.
    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        assert_eq!(self.status, 0, "{self}");
        self
    }

    /// Checks the status, and that yod gave exactly one message beside any notes, which holds each of `phrases`.
    #[track_caller]
    pub fn assert_failure(&self, status: i32, phrases: &[&str]) -> &Self {
        assert_eq!(self.status, status, "{self}");
        let messages: Vec<_> =
            self.stderr.lines().filter(|line| line.starts_with("yod: ") && !line.starts_with("yod: note: ")).collect();
        assert_eq!(messages.len(), 1, "expected one message from yod\n{self}");
        for phrase in phrases {
            assert!(messages[0].contains(phrase), "the message lacks {phrase:?}\n{self}");
        }
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn tail(text: &str) -> &str {
            let start = (text.len().saturating_sub(8 << 10)..).find(|&at| text.is_char_boundary(at));
            &text[start.unwrap_or(0)..]
        }
        let Self { command, status, stdout, stderr, .. } = self;
        write!(f, "{command}\nstatus {status}\n--- stdout\n{}\n--- stderr\n{}", tail(stdout), tail(stderr))
    }
}
