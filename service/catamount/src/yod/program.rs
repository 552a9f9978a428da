//! Finding the programs, and checking once on the host what would otherwise fail on every rank.

use super::environment::Environment;
use super::error::{Error, plain, status};
use super::options::Subset;
use super::signals;
use machine::host;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::read::{ReadCache, ReadRef};
use object::{LittleEndian, pod};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

/// How much of a file Linux looks at for its `#!` line.
const HEAD: u64 = 256;

/// How many scripts Linux follows to an interpreter.
const MAX_SCRIPTS: u32 = 4;

/// How many programs have their libraries checked, each by a process of its own.
const MAX_CHECKS: usize = 64;

/// The program of each subset.
#[derive(Debug)]
pub struct Programs<'a>(Vec<(&'a Subset, Program)>);

impl<'a> Programs<'a> {
    /// Finds them all.
    pub fn find(subsets: &'a [Subset]) -> Result<Self, Error> {
        let find = |subset: &'a Subset| match Program::find(&subset.command[0]) {
            Ok(program) => Ok((subset, program)),
            Err(error) => Err(Error::new(error.status, subset.blame(error.message))),
        };
        subsets.iter().map(find).collect::<Result<_, _>>().map(Self)
    }

    /// Each subset, with its program's absolute path.
    pub fn iter(&self) -> impl Iterator<Item = (&Subset, &Path)> {
        self.0.iter().map(|(subset, program)| (*subset, &*program.path))
    }

    /// Whether any of them was linked against one of our libraries.
    pub fn need_our_libraries(&self) -> bool {
        self.0.iter().flat_map(|(_, program)| &program.dynamic).any(|(file, _)| super::needed::names_our_library(file))
    }

    /// Starts asking the dynamic loader whether it finds every library under `environment`. It runs none of their code.
    pub fn check_libraries(&self, environment: &Environment) -> LibraryCheck<'_> {
        let mut seen = BTreeSet::new();
        let distinct = self.0.iter().filter(|(_, program)| seen.insert(&program.path)).take(MAX_CHECKS);
        let started =
            distinct.filter_map(|(subset, program)| Some((*subset, &*program.path, program.list(environment)?)));
        LibraryCheck(started.collect())
    }
}

impl Display for Programs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [(_, only)] => only.path.display().fmt(f),
            several => write!(f, "{} programs", several.len()),
        }
    }
}

/// The most bytes that any of the programs loads from its file. One that cannot be run is for [`Programs::find`] to name.
pub fn largest_image(subsets: &[Subset]) -> u64 {
    let image = |name: &OsString| {
        let file = &ReadCache::new(File::open(Program::find(name).ok()?.path).ok()?);
        let segments = FileHeader64::parse(file).ok()?.program_headers(LittleEndian, file).ok()?.iter();
        let loaded = segments.filter(|segment| segment.p_type(LittleEndian) == elf::PT_LOAD);
        Some(loaded.map(|segment| segment.p_filesz(LittleEndian)).fold(0, u64::saturating_add))
    };
    subsets.iter().filter_map(|subset| image(&subset.command[0])).max().unwrap_or(0)
}

/// A program that this user may execute, and that is a whole x86-64 ELF file or a script for one.
#[derive(Debug)]
struct Program {
    /// Its absolute path.
    path: PathBuf,
    /// The ELF file that runs, and the dynamic loader that it names, if it names one.
    dynamic: Option<(PathBuf, PathBuf)>,
}

impl Program {
    /// Looks for `name` in the current directory and then, unless it has a slash, on `PATH`.
    fn find(name: &OsStr) -> Result<Self, Error> {
        let (name, searched) = (Path::new(name), !name.as_bytes().contains(&b'/'));
        let mut places = vec![name.to_owned()];
        if searched {
            places.extend(host::on_path(name));
        }
        let found = places.iter().find(|path| host::is_executable(path));
        let Some(path) = found.or_else(|| places.iter().find(|path| path.exists() && !name.as_os_str().is_empty()))
        else {
            return Err(match name.metadata() {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => unloadable(name, plain(error)),
                _ if searched => missing(format_args!("'{}' was not found here or on PATH", name.display())),
                _ => missing(format_args!("'{}' was not found", name.display())),
            });
        };
        let dynamic = inspect(path, MAX_SCRIPTS)?;
        Ok(Self { path: path::absolute(path).map_err(|error| unloadable(path, plain(error)))?, dynamic })
    }

    /// Starts its dynamic loader on a list of its libraries.
    fn list(&self, environment: &Environment) -> Option<Child> {
        let (file, loader) = self.dynamic.as_ref()?;
        // Only these loaders are known to list rather than run. `$ORIGIN` needs the path that has no links.
        let file = loader.file_name()?.as_bytes().starts_with(b"ld-linux").then(|| file.canonicalize())?.ok()?;
        let mut list = Command::new(loader);
        list.arg("--list").arg(file).env_clear().envs(environment.texts());
        list.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().ok()
    }
}

/// Checks of programs' libraries that are under way. Where none can be made, the ranks will say what is wrong.
#[derive(Debug)]
#[must_use]
pub struct LibraryCheck<'a>(Vec<(&'a Subset, &'a Path, Child)>);

impl LibraryCheck<'_> {
    /// Waits for the answers.
    pub fn finish(self) -> Result<(), Error> {
        self.0.into_iter().try_for_each(|(subset, program, loader)| {
            let output = await_loader(loader);
            match output.and_then(|output| String::from_utf8_lossy(&output.stderr).lines().find_map(loader_complaint)) {
                Some(cause) => Err(missing(subset.blame(format_args!("cannot run {}: {cause}", program.display())))),
                None => Ok(()),
            }
        })
    }
}

/// What the loader said. It may hang on a file system that does, so a signal ends the wait.
fn await_loader(mut loader: Child) -> Option<Output> {
    const SIGNAL_POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
    while poll(&mut [PollFd::new(loader.stderr.as_ref()?, PollFlags::IN)], Some(&SIGNAL_POLL)) == Ok(0) {
        if signals::first().is_some() {
            _ = loader.kill();
            return None;
        }
    }
    loader.wait_with_output().ok()
}

/// What is wrong, if `line` is one of the loader's fatal complaints.
fn loader_complaint(line: &str) -> Option<String> {
    if let Some((_, cause)) = line.split_once("error while loading shared libraries: ") {
        return Some(match cause.strip_suffix(": cannot open shared object file: No such file or directory") {
            Some(library) => format!("its library {library} was not found; install it, or add to LD_LIBRARY_PATH"),
            None => cause.into(),
        });
    }
    let (_, cause) = line.split_once(": ")?;
    (cause.contains(": version `") && cause.contains("not found")).then(|| cause.into())
}

/// Follows up to `scripts` `#!` lines to an ELF file, and returns it and its dynamic loader if it has one.
fn inspect(path: &Path, scripts: u32) -> Result<Option<(PathBuf, PathBuf)>, Error> {
    if !path.is_file() {
        return Err(unloadable(path, if path.is_dir() { "it is a directory" } else { "it is not a regular file" }));
    }
    if !host::is_executable(path) {
        return Err(unloadable(path, "it is not executable (permission denied)"));
    }
    let mut head = Vec::new();
    let file = File::open(path).and_then(|file| (&file).take(HEAD).read_to_end(&mut head).map(|_| file));
    let file = file.map_err(|error| unloadable(path, plain(error)))?;
    let needs = |what: &str, needed: PathBuf| match needed.exists() {
        true => Ok(needed),
        false => Err(missing(format_args!("cannot run {}: its {what} {needed:?} was not found", path.display()))),
    };
    if let Some(line) = head.strip_prefix(b"#!") {
        let line = line.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let word = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty());
        let word = word.ok_or_else(|| unloadable(path, "its #! line names no interpreter"))?;
        let scripts = scripts.checked_sub(1).ok_or_else(|| unloadable(path, "too many scripts lead to it"))?;
        return inspect(&needs("interpreter", OsStr::from_bytes(word).into())?, scripts);
    }
    let loader = check_elf(&head, file).map_err(|cause| unloadable(path, cause))?;
    loader.map(|loader| Ok((path.into(), needs("dynamic loader", loader)?))).transpose()
}

/// Checks that `file`, which starts with `head`, is a whole x86-64 program, and returns its dynamic loader.
fn check_elf(head: &[u8], file: File) -> Result<Option<PathBuf>, &'static str> {
    const TRUNCATED: &str = "it is truncated";
    if !head.starts_with(&elf::ELFMAG) {
        return Err("it is neither an x86-64 ELF program nor a script that starts with #!");
    }
    let (header, _) = pod::from_bytes::<FileHeader64<LittleEndian>>(head).map_err(|()| TRUNCATED)?;
    if !header.is_class_64() || !header.is_little_endian() || header.e_machine(LittleEndian) != elf::EM_X86_64 {
        return Err("it is not an x86-64 program");
    }
    if ![elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(LittleEndian)) || header.e_entry(LittleEndian) == 0 {
        return Err("it is an object file or a library, not a program");
    }
    let file = &ReadCache::new(file);
    let len = file.len().map_err(|()| "it cannot be read")?;
    let mut loader = None;
    for segment in header.program_headers(LittleEndian, file).map_err(|_| "it is truncated or damaged")? {
        let (start, bytes) = segment.file_range(LittleEndian);
        if segment.p_type(LittleEndian) == elf::PT_LOAD && bytes > 0 && start.saturating_add(bytes) > len {
            return Err(TRUNCATED);
        }
        loader = loader.or(segment.interpreter(LittleEndian, file).map_err(|_| TRUNCATED)?);
    }
    Ok(loader.map(|loader| OsStr::from_bytes(loader).into()))
}

fn missing(message: impl Display) -> Error {
    Error::new(status::NOT_FOUND, message)
}

fn unloadable(path: &Path, cause: impl Display) -> Error {
    Error::new(status::CANNOT_LOAD, format_args!("cannot run {}: {cause}", path.display()))
}
