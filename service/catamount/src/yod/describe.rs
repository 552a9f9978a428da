//! Making the description of the job that goes to every node.

use super::environment::Environment;
use super::error::{Context, Error};
use super::options::{Options, Subset, System};
use super::program::{self, Programs};
use super::services::Brief;
use crate::image::NODES_OWN;
use crate::units;
use rustix::fs::Mode;
use rustix::process::{self, Resource};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use wire::Bytes;
use wire::job::{self, Debugging, Job, Resources, User};

/// The least stack that a rank gets by default.
const LEAST_STACK: u64 = 16 << 20;

/// What stands for `ulimit -s unlimited` on qk, which backs a whole stack at once, unless nodes are small.
const UNLIMITED_STACK: u64 = 256 << 20;

/// What each rank gets.
pub fn resources(options: &Options) -> Resources {
    let limit = process::getrlimit(Resource::Stack);
    let stack = options.stack.unwrap_or(match (options.system(), limit.current) {
        (System::Qk, Some(soft)) => soft.max(LEAST_STACK),
        (System::Qk, None) => options.memory.map_or(u64::MAX, |memory| memory / 32).clamp(LEAST_STACK, UNLIMITED_STACK),
        (System::Linux, soft) => soft.unwrap_or(u64::MAX).max(LEAST_STACK).min(limit.maximum.unwrap_or(u64::MAX)),
    });
    let image = if options.system() == System::Qk { program::largest_image(&options.subsets) } else { 0 };
    Resources { cores: options.depth.unwrap_or(1), heap: options.heap, stack, image, small_pages: options.small_pages }
}

/// Who runs yod. Reading the mask changes it for a moment, so call this before there are other threads.
pub fn user() -> Result<User, Error> {
    let umask = process::umask(Mode::empty());
    process::umask(umask);
    let groups = process::getgroups().cannot("list the user's groups")?.iter().map(|group| group.as_raw()).collect();
    Ok(User { uid: process::geteuid().as_raw(), gid: process::getegid().as_raw(), groups, umask: umask.bits() })
}

/// What a [`Job`] is made from.
pub struct Parts<'a> {
    /// What the user asked for.
    pub options: &'a Options,
    /// The job's nodes.
    pub machine: &'a dyn machine::Partition,
    /// Which rank runs where, and what else every host is told.
    pub brief: &'a Brief,
    /// What they run.
    pub programs: &'a Programs<'a>,
    /// Their environment.
    pub environment: Environment,
    /// Whom they run as.
    pub user: &'a User,
    /// Their scratch directory.
    pub scratch: &'a Path,
}

impl Parts<'_> {
    /// The job, which is known to fit in a message.
    pub fn into_job(self) -> Result<Job, Error> {
        let directory = self.directory()?;
        let program = |(subset, path): (&Subset, &Path)| {
            job::Program::new(bytes(path), subset.command.iter().map(|word| word.as_bytes()))
        };
        let job = Job {
            id: self.machine.job(),
            token: self.brief.token,
            map: self.brief.map.clone(),
            programs: self.programs.iter().map(program).collect(),
            environment: self.environment.into_variables(),
            directory: bytes(directory),
            scratch: bytes(self.scratch),
            user: self.user.clone(),
            resources: resources(self.options),
            portals: self.options.portals.unwrap_or_default(),
            crowded: super::portals::crowded()?,
            network: None,
            debugging: Debugging {
                strace: self.options.strace,
                core_limit: process::getrlimit(Resource::Core).current.unwrap_or(u64::MAX),
            },
            oversight: super::oversight::of(self.options, self.machine)?,
            iod: self.machine.launcher(),
            own_iod: false,
            unix_time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
        };
        check_size(job.footprint()).map(|()| job)
    }

    /// The current directory, if the ranks can find it and the programs by their paths.
    fn directory(&self) -> Result<PathBuf, Error> {
        let directory = current_directory()?;
        directory.join(".").metadata().cannot(format_args!("start the ranks in {directory:?}"))?;
        let is_hidden = |path: &&Path| self.options.system() == System::Qk && path.starts_with(NODES_OWN);
        if let Some(path) = self.programs.iter().map(|(_, path)| path).chain([&*directory]).find(is_hidden) {
            return Err(Error::launcher(format_args!("qk nodes have their own {NODES_OWN}, and cannot see {path:?}")));
        }
        Ok(directory)
    }
}

/// Where the ranks are to start.
pub fn current_directory() -> Result<PathBuf, Error> {
    std::env::current_dir().cannot("find the current directory")
}

/// Checks that a description of `len` bytes fits in a message.
pub fn check_size(len: usize) -> Result<(), Error> {
    if len <= wire::MAX_MESSAGE {
        return Ok(());
    }
    let [len, most] = [len, wire::MAX_MESSAGE].map(|bytes| units::size(bytes as u64));
    Err(Error::launcher(format_args!("the arguments and environment take {len}; the limit is {most}")))
}

/// A path, as messages hold it.
pub fn bytes(text: impl AsRef<OsStr>) -> Bytes {
    Bytes::from(text.as_ref().as_bytes())
}
