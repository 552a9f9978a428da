//! The job's own temporary directories.

use super::error::{Context, Error};
use super::options::System;
use rustix::fs::{Access, access};
use rustix::process::geteuid;
use std::fs::{DirBuilder, Metadata};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};

/// Where a job's temporary files go. Dropping it removes those that are on this host.
#[derive(Debug)]
pub struct Scratch {
    /// The ranks' `TMPDIR`.
    pub files: PathBuf,
    /// For files that MPI maps into several ranks, which must not be on a disk or a network.
    pub shared_memory: PathBuf,
    system: System,
}

impl Scratch {
    /// Names the directories after `token`, a random number, without making them.
    pub fn new(system: System, token: u64) -> Self {
        let first_writable = |places: &[&Path]| {
            let is_writable = |place: &PathBuf| place.is_dir() && access(place, Access::WRITE_OK).is_ok();
            let mut places = places.iter().filter_map(|place| path::absolute(place).ok());
            places.find(is_writable).unwrap_or_else(|| "/tmp".into())
        };
        let name = Self::name(token);
        let (files, shared_memory) = match system {
            // A qk node serves this path from its own memory.
            System::Qk => (Path::new("/tmp").join(&name), Path::new("/tmp").join(&name)),
            System::Linux => {
                let files = first_writable(&[&std::env::temp_dir()]);
                (files.join(&name), first_writable(&[Path::new("/dev/shm"), &files]).join(&name))
            }
        };
        Self { files, shared_memory, system }
    }

    /// The name of the job with `token`, which is also that of each directory.
    pub fn name(token: u64) -> String {
        format!("catamount-job-{token:016x}")
    }

    /// Those of the directories that are on this host.
    pub fn on_host(&self) -> Vec<PathBuf> {
        let mut directories = match self.system {
            System::Qk => vec![],
            System::Linux => vec![self.files.clone(), self.shared_memory.clone()],
        };
        directories.dedup();
        directories
    }

    /// Makes the directories. The nodes must know of them first, since they remove them if yod is killed.
    pub fn create(&self) -> Result<(), Error> {
        // Hosts whose TMPDIR is on one file system share the directory, as nodes on one host do.
        let is_ours =
            |found: Metadata| found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0;
        let create = |path: &PathBuf| match DirBuilder::new().mode(0o700).create(path) {
            Err(_) if path.symlink_metadata().is_ok_and(is_ours) => Ok(()),
            made => made.cannot(format!("make {path:?}")),
        };
        self.on_host().iter().try_for_each(create)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.on_host().iter().for_each(|directory| machine::remove_scratch(directory.as_os_str().as_encoded_bytes()));
    }
}
