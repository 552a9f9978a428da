//! The directory that the results go to. It may hold the user's own files, which are never touched.

use crate::process::plain;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use tempfile::{Builder, TempDir};

pub const JSON: &str = "results.json";
pub const PAGE: &str = "report.html";
const PLOTS: &str = "plots";

/// Each file has this, in quotes, within its first [`SIGNED_BYTES`]. Only such a file is replaced.
pub const GENERATOR: &str = "cnw bench";
const SIGNED_BYTES: u64 = 128;

/// The directory, and the temporary ones of this run, which go when this is dropped.
pub struct Output {
    directory: PathBuf,
    scratch: TempDir,
    files: TempDir,
}

impl Output {
    /// Makes the directories, or says at once why the results could not be written later.
    pub fn open(directory: &Path, files: Option<&Path>) -> Result<Self, String> {
        fs::create_dir_all(directory).map_err(cannot("make the directory", directory))?;
        [JSON, PAGE].into_iter().try_for_each(|name| check_free(&directory.join(name)))?;
        let plots = directory.join(PLOTS);
        if plots.symlink_metadata().is_ok() && !plots.is_dir() {
            return Err(in_the_way(&plots));
        }
        // Not under /tmp: the nodes may be other hosts, and must see the programs.
        let temporary = |within: &Path| {
            let made =
                path::absolute(within).and_then(|within| Builder::new().prefix(".cnw-bench-").tempdir_in(within));
            made.map_err(cannot("write in", within))
        };
        Ok(Self {
            directory: directory.into(),
            scratch: temporary(directory)?,
            files: temporary(files.unwrap_or(directory))?,
        })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn files(&self) -> &Path {
        self.files.path()
    }

    /// Writes a file whole or not at all, and returns its path.
    pub fn write(&self, name: impl AsRef<Path>, text: &str) -> Result<PathBuf, String> {
        let path = self.directory.join(name);
        check_free(&path)?;
        let attempt = || -> io::Result<()> {
            let beside = path.parent().unwrap_or(&self.directory);
            let mut file = Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(beside)?;
            file.write_all(text.as_bytes())?;
            Ok(file.persist(&path).map(drop)?)
        };
        attempt().map_err(cannot("write", &path))?;
        Ok(path)
    }

    /// Replaces an earlier run's plots with these names and SVG. A name that the user has taken is passed over.
    pub fn write_plots(&self, plots: &[(String, String)]) -> Result<(), String> {
        let directory = self.directory.join(PLOTS);
        fs::create_dir_all(&directory).map_err(cannot("make the directory", &directory))?;
        for entry in fs::read_dir(&directory).map_err(cannot("read", &directory))?.flatten() {
            // A plot that the user has given another name is the user's.
            let path = entry.path();
            let signature = |stem: &OsStr| format!("data-plot=\"{}\"", stem.display());
            if path.extension().is_some_and(|it| it == "svg")
                && path.file_stem().is_some_and(|stem| is_ours(&path, &signature(stem)))
            {
                fs::remove_file(&path).map_err(cannot("remove", &path))?;
            }
        }
        let files = plots.iter().map(|(name, svg)| (Path::new(PLOTS).join(format!("{name}.svg")), svg));
        let mut free = files.filter(|(name, _)| self.directory.join(name).symlink_metadata().is_err());
        free.try_for_each(|(name, svg)| self.write(name, svg).map(drop))
    }
}

/// Whether `path` is a plain file that starts with our name and `more`.
fn is_ours(path: &Path, more: &str) -> bool {
    let mut start = Vec::new();
    let is_read = path.symlink_metadata().is_ok_and(|it| it.is_file())
        && File::open(path).and_then(|file| file.take(SIGNED_BYTES).read_to_end(&mut start)).is_ok();
    let start = String::from_utf8_lossy(&start);
    is_read && ["generator", &format!("\"{GENERATOR}\""), more].iter().all(|part| start.contains(part))
}

fn check_free(path: &Path) -> Result<(), String> {
    if path.symlink_metadata().is_err() || is_ours(path, "") { Ok(()) } else { Err(in_the_way(path)) }
}

fn in_the_way(path: &Path) -> String {
    format!("{path:?} was not written by cnw bench; move it, or name another directory with -out")
}

fn cannot(what: &str, path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot {what} {path:?}: {}", plain(&error))
}
