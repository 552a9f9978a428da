//! What a rank that crashed left behind: the testimony that `libsmartmap` wrote, and Linux's core file.

use crate::ptrace;
use inspect::stack;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};
use rustix::process::{self, Pid};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};
use wire::Rank;
use wire::job::Job;
use wire::remains::{CRASHES, CoreFile, Crash, Remains, Stack, Testimony};

/// How far a file's time may lag behind the clock.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

/// Where to look for what one rank leaves.
#[derive(Debug)]
pub(crate) struct Scene {
    /// The value of [`wire::remains::WITNESS_VARIABLE`].
    pub testimony: PathBuf,
    may_leave_core: bool,
    directory: PathBuf,
    started: SystemTime,
}

impl Scene {
    pub fn new(job: &Job, rank: Rank) -> Self {
        let path = |bytes| Path::new(OsStr::from_bytes(bytes));
        let may_leave_core = job.debugging.core_limit > 0;
        let testimony = path(&job.scratch).join(format!(".crash.{rank}"));
        Self { testimony, may_leave_core, directory: path(&job.directory).into(), started: SystemTime::now() }
    }

    /// What is there once the rank's first process, `leader`, has ended with `status`.
    pub fn examine(&self, leader: Pid, status: ExitStatus) -> Remains {
        if status.success() {
            return Remains::default();
        }
        let file = fs::read(&self.testimony).unwrap_or_default();
        let is_true = |it: &Testimony| it.pid != leader.as_raw_pid() || status.signal() == Some(it.signal.into());
        let testimony = Testimony::split(&file).filter(|(it, _)| CRASHES.contains(&it.signal) && is_true(it));
        let crash = testimony.and_then(|(testimony, rest)| crash(testimony, rest, leader));
        let core = match (status.signal().filter(|&signal| CRASHES.contains(&(signal as u8))), testimony) {
            _ if !self.may_leave_core => None,
            (Some(_), _) if !status.core_dumped() => {
                Some(CoreFile::Failed(format!("Linux could not write it as '{}'", pattern())))
            }
            (Some(signal), _) => self.find_core(leader.as_raw_pid(), signal).or(Some(CoreFile::ByPattern(pattern()))),
            // Only its parent is told whether a child left one.
            (None, Some((child, _))) => self.find_core(child.pid, child.signal.into()),
            (None, None) => None,
        };
        Remains { crash, whereabouts: None, core }
    }

    /// The core file of process `pid`, if its name can be worked out and it is there.
    fn find_core(&self, pid: i32, signal: i32) -> Option<CoreFile> {
        let uses_pid = fs::read("/proc/sys/kernel/core_uses_pid").is_ok_and(|flag| !flag.starts_with(b"0"));
        let path = self.directory.join(core_name(&pattern(), uses_pid, pid, signal)?);
        let file = File::open(path.is_file().then_some(&path)?).ok()?;
        let len =
            file.metadata().ok().filter(|it| it.modified().is_ok_and(|at| at + CLOCK_SLACK >= self.started))?.len();
        let path = path.as_os_str().as_bytes().to_vec().into();
        // Linux reports a core that it gave up on like any other.
        Some(match promised_len(file) {
            Some(promised) if promised <= len => CoreFile::Written(path),
            _ => CoreFile::Truncated(path, "ulimit -c, the disk or the job's end cut it short".into()),
        })
    }
}

/// How long the headers of a core file say that it is.
fn promised_len(file: File) -> Option<u64> {
    let file = &ReadCache::new(file);
    let segments = FileHeader64::parse(file).ok()?.program_headers(LittleEndian, file).ok()?;
    let ranges = segments.iter().map(|segment| segment.file_range(LittleEndian));
    ranges.filter(|&(_, len)| len > 0).map(|(start, len)| start.saturating_add(len)).max()
}

fn crash(testimony: Testimony, rest: &[u8], leader: Pid) -> Option<Crash> {
    let Testimony { pid, is_first_thread, signal, address, position, stack_start, stack_len } = testimony;
    let (stack, maps) = rest.split_at_checked(stack_len as usize)?;
    let memory = inspect::copied(stack_start, stack);
    let overflowed = |address| i32::from(signal) == libc::SIGSEGV && stack::has_overflowed(address, position, &memory);
    let overflow = address.is_some_and(overflowed).then_some(if is_first_thread { Stack::First } else { Stack::Other });
    let trace = stack::trace(position, ptrace::code(maps), &memory);
    Some(Crash { signal, of_child: pid != leader.as_raw_pid(), address, overflow, trace })
}

fn pattern() -> String {
    fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap_or_default().trim_end_matches('\n').into()
}

/// The path that `pattern` gives, as core(5) describes it, unless it names a program or needs what is not known here.
fn core_name(pattern: &str, uses_pid: bool, pid: i32, signal: i32) -> Option<String> {
    let (mut name, mut letters) = (String::new(), pattern.chars());
    while let Some(letter) = letters.next() {
        name += &match letter {
            '|' | '@' if name.is_empty() => return None,
            '%' => match letters.next()? {
                'p' | 'P' => pid.to_string(),
                's' => signal.to_string(),
                'u' => process::getuid().as_raw().to_string(),
                'h' => rustix::system::uname().nodename().to_str().ok()?.into(),
                '%' => "%".into(),
                _ => return None,
            },
            _ => letter.into(),
        };
    }
    Some(if uses_pid && !pattern.contains("%p") { format!("{name}.{pid}") } else { name })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_file_is_named_only_when_its_pattern_is_understood() {
        let name = |pattern, uses_pid| core_name(pattern, uses_pid, 70, 11);
        assert_eq!([name("core", false), name("core", true)], ["core", "core.70"].map(|name| Some(name.into())));
        assert_eq!(name("/var/crash/%p-%s%%", true).as_deref(), Some("/var/crash/70-11%"));
        assert_eq!([name("|/usr/lib/systemd/systemd-coredump %P", false), name("core.%t", false)], [None, None]);
    }
}
