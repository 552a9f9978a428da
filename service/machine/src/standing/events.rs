//! The RAS log: a file of one JSON object a line, which outlasts the machine until the next boot.

use super::{Directory, Error};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::time::SystemTime;
use wire::{JobId, Nid};

const LOG: &str = "events.jsonl";
/// The last machine's log, which may say why this one had to be booted.
const PREVIOUS_LOG: &str = "events.previous.jsonl";

/// Raised when a field of an [`Entry`] is removed or changes its meaning.
const FORMAT: u32 = 1;

/// What an entry is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The machine began to boot.
    Boot,
    /// A node became ready.
    NodeUp,
    /// A node was marked down.
    NodeDown,
    /// A real node was not let in.
    NodeRefused,
    /// The daemon could not do something, and goes on.
    Trouble,
    /// A job was ended by the machine, or lost its yod.
    JobEnded,
    /// The machine stopped.
    Halt,
}

/// Something that happened to a machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The format's number.
    pub format: u32,
    /// When, in UTC, as RFC 3339 has it.
    pub time: String,
    /// What.
    pub kind: Kind,
    /// The node that it concerns.
    pub nid: Option<Nid>,
    /// The job that it concerns.
    pub job: Option<JobId>,
    /// What happened, in words.
    pub text: String,
    /// The last lines of the console of a node that went down.
    pub console: Vec<String>,
}

impl Entry {
    /// An entry for this moment.
    pub(super) fn new(kind: Kind, text: String) -> Self {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        Self { format: FORMAT, time, kind, nid: None, job: None, text, console: Vec::new() }
    }
}

/// The log of the machine that this process is.
pub(super) struct Log(File);

impl Log {
    /// Starts an empty log.
    pub fn create(directory: &Directory) -> Result<Self, Error> {
        _ = fs::rename(directory.file(LOG), directory.file(PREVIOUS_LOG));
        let opened = File::options().create(true).append(true).open(directory.file(LOG));
        opened.map(Self).map_err(|cause| directory.error(cause))
    }

    /// Adds `entry`. A full disk loses it, and does not stop the machine.
    pub fn add(&mut self, entry: &Entry) {
        _ = serde_json::to_string(entry).map(|line| self.0.write_all((line + "\n").as_bytes()));
    }
}

impl Directory {
    /// The log of the machine that is here, or was last, oldest first; or `None` if there has been none.
    pub fn events(&self) -> Result<Option<Vec<Entry>>, Error> {
        let text = match fs::read(self.file(LOG)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|cause| self.error(cause))?,
        };
        // The last line may be half written.
        let lines = text.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let read = |(number, line)| {
            serde_json::from_slice(line).ok().filter(|entry: &Entry| entry.format == FORMAT).ok_or_else(|| {
                let cause = format!("line {number} of {LOG} is damaged, or was written by a later version");
                self.error(std::io::Error::other(cause))
            })
        };
        (1..).zip(lines).map(read).collect::<Result<_, _>>().map(Some)
    }
}
