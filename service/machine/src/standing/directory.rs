//! The private directory through which a standing machine is found.
//!
//! The daemon holds a lock on the directory itself, so the files that a killed one leaves mean nothing. All of them are
//! reached through the descriptor that was checked, which also keeps a socket's address short.

use super::{Error, Version};
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{self, Path, PathBuf};
use std::{env, process};

/// The variable that names the directory.
pub const VARIABLE: &str = "CNW_MACHINE";

const SOCKET: &str = "socket";
const RECORD: &str = "machine.json";

/// Raised when a field of the [`Record`] is removed or changes its meaning.
const FORMAT: u32 = 1;

/// What a machine stores about itself.
#[derive(Debug, Serialize, Deserialize)]
struct Record {
    format: u32,
    #[serde(flatten)]
    version: Version,
    pid: u32,
}

/// A directory that only this user can change.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    handle: File,
}

impl Directory {
    /// Where this user's machine is, if there is one.
    pub fn path_from_environment() -> PathBuf {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        // After `su`, the variable may still name another user's.
        let is_mine = |path: &PathBuf| path.metadata().is_ok_and(|found| found.uid() == geteuid().as_raw());
        let path = variable(VARIABLE)
            .or_else(|| Some(variable("XDG_RUNTIME_DIR").filter(is_mine)?.join("catamount-machine")))
            .unwrap_or_else(|| format!("/tmp/catamount-machine-{}", geteuid().as_raw()).into());
        path::absolute(&path).unwrap_or(path)
    }

    /// Opens the directory at `path`, and first makes it if need be.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
        made.map_err(|cause| Error::Directory(path.into(), cause))?;
        Self::open(path)
    }

    /// Opens the directory at `path`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let opened = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(path);
        let handle = opened.map_err(|cause| Error::Directory(path.into(), cause))?;
        let found = handle.metadata()?;
        if found.uid() != geteuid().as_raw() {
            return Err(Error::NotPrivate(path.into(), "belongs to another user"));
        }
        if found.mode() & 0o022 != 0 {
            return Err(Error::NotPrivate(path.into(), "can be written by others"));
        }
        Ok(Self { path: path.into(), handle })
    }

    /// Connects to the machine that is up at `path`, if one is.
    pub(super) fn connect(path: &Path) -> Result<Option<(Self, UnixStream)>, Error> {
        // Whoever does not use a machine is not troubled about its directory.
        if path.join(SOCKET).symlink_metadata().is_err() {
            return Ok(None);
        }
        let directory = Self::open(path)?;
        match UnixStream::connect(directory.file(SOCKET)) {
            Ok(stream) => Ok(Some((directory, stream))),
            Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) => Ok(None),
            Err(error) => Err(directory.error(error)),
        }
    }

    /// Takes the directory for a machine, for as long as this descriptor or a child's copy of it is open.
    pub(super) fn lock(&self) -> Result<(), Error> {
        self.handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::AlreadyUp(self.path.clone()),
            TryLockError::Error(cause) => self.error(cause),
        })
    }

    /// Records this process as the machine, and opens the socket that makes it known. It must hold the lock.
    pub(super) fn publish(&self, version: &Version) -> Result<UnixListener, Error> {
        self.withdraw();
        let record = Record { format: FORMAT, version: version.clone(), pid: process::id() };
        let text = serde_json::to_string(&record).map_err(io::Error::other)? + "\n";
        let listener = fs::write(self.file(RECORD), text).and_then(|()| UnixListener::bind(self.file(SOCKET)));
        listener.map_err(|cause| self.error(cause))
    }

    /// Removes what [`Directory::publish`] made.
    pub(super) fn withdraw(&self) {
        for name in [SOCKET, RECORD] {
            _ = fs::remove_file(self.file(name));
        }
    }

    /// Whether clients can still find the socket.
    pub(super) fn is_published(&self) -> bool {
        self.file(SOCKET).try_exists().unwrap_or(true)
    }

    /// Checks that the machine was booted by the same program as this one.
    pub(super) fn check_version(&self, own: &Version) -> Result<(), Error> {
        let text = fs::read(self.file(RECORD)).map_err(|cause| self.error(cause))?;
        let machine = match serde_json::from_slice::<Record>(&text) {
            Ok(Record { format: FORMAT, version, .. }) if version == *own => return Ok(()),
            Ok(Record { format: FORMAT, version, .. }) => version.to_string(),
            _ => "of an unknown version".into(),
        };
        Err(Error::Version { machine, own: own.clone() })
    }

    /// The path by which this process reaches the file `name`.
    pub(super) fn file(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.handle.as_raw_fd()).into()
    }

    pub(super) fn error(&self, cause: io::Error) -> Error {
        Error::Directory(self.path.clone(), cause)
    }
}
