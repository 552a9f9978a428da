//! Why yod ends with a status other than 0.

use std::fmt::Display;
use std::io;

/// The statuses that are yod's own. They are those of `timeout(1)` and the shell.
pub mod status {
    /// A rank left MPI early, or failed with a code that would read as success.
    pub const FAILED: u8 = 1;
    /// The time limit passed.
    pub const TIME_LIMIT: u8 = 124;
    /// A bad option, a job that does not fit, or a failure of a node or of yod.
    pub const LAUNCHER: u8 = 125;
    /// The program cannot be loaded.
    pub const CANNOT_LOAD: u8 = 126;
    /// The program, or a library that it needs, is not there.
    pub const NOT_FOUND: u8 = 127;

    /// The status of a job that `signal` ended.
    pub const fn signaled(signal: u8) -> u8 {
        128 | signal
    }
}

/// An exit status, and the one message that goes with it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    /// The status.
    pub status: u8,
    /// What happened, where, and what to do.
    pub message: String,
}

impl Error {
    /// An error with this status.
    pub fn new(status: u8, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    /// An error with status [`status::LAUNCHER`].
    pub fn launcher(message: impl Display) -> Self {
        Self::new(status::LAUNCHER, message)
    }
}

/// Turns a failure of something that yod does into an [`Error`].
pub trait Context<T> {
    /// The message is "cannot `action`", and the cause.
    fn cannot(self, action: impl Display) -> Result<T, Error>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T, Error> {
        self.map_err(|cause| Error::launcher(format_args!("cannot {action}: {}", plain(cause))))
    }
}

/// The text of `cause`, without the number that [`io::Error`] puts after it.
pub fn plain(cause: impl Display) -> String {
    let text = cause.to_string();
    text.rsplit_once(" (os error ").map_or(text.as_str(), |(words, _)| words).into()
}

/// The text for `errno`.
pub fn errno_text(errno: i32) -> String {
    plain(io::Error::from_raw_os_error(errno))
}
