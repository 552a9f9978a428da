//! Making the compiler's command.

use super::files::Places;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The options that stop a compiler before it links.
const NO_LINK: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

/// The compiler of one language.
#[derive(Debug)]
pub struct Compiler {
    program: &'static str,
    /// The variable that names another.
    pub variable: &'static str,
    flags: &'static [&'static str],
    /// The names of `oshcc` that choose it.
    names: &'static [&'static str],
    /// The endings of its sources.
    extensions: &'static [&'static str],
}

const C: Compiler = Compiler { program: "cc", variable: "SHMEM_CC", flags: &[], names: &[], extensions: &[] };

const OTHERS: [Compiler; 2] = [
    Compiler {
        program: "gfortran",
        variable: "SHMEM_FC",
        // `shpalloc` takes such a pointer.
        flags: &["-fcray-pointer"],
        names: &["oshfort"],
        extensions: &["f", "F", "for", "f90", "F90", "f95", "F95", "f03", "F03", "f08", "F08"],
    },
    Compiler {
        program: "c++",
        variable: "SHMEM_CXX",
        flags: &[],
        names: &["oshc++", "oshcxx"],
        extensions: &["cc", "cpp", "cxx", "c++", "C"],
    },
];

impl Compiler {
    /// The one for the `name` that we were run by, less a package's suffix, or else for the sources among `words`.
    pub fn choose(name: &OsStr, words: &[OsString]) -> &'static Self {
        let is_among = |part: Option<&OsStr>, list: &[&str]| part.is_some_and(|part| list.iter().any(|it| *it == part));
        let is_named = |compiler: &&Self| is_among(Path::new(name).file_stem(), compiler.names);
        let has_source =
            |compiler: &&Self| operands(words).any(|word| is_among(Path::new(word).extension(), compiler.extensions));
        OTHERS.iter().find(is_named).or_else(|| OTHERS.iter().find(has_source)).unwrap_or(&C)
    }

    /// What compiling needs.
    pub fn compile_flags(&self, places: &Places) -> Vec<OsString> {
        self.flags.iter().map(OsString::from).chain([joined("-I", &places.headers)]).collect()
    }

    /// The whole command, program first.
    pub fn command(&self, places: &Places, words: &[OsString]) -> Vec<OsString> {
        let chosen = std::env::var(self.variable).ok().and_then(|text| shlex::split(&text));
        let program = chosen.filter(|words| !words.is_empty()).unwrap_or_else(|| vec![self.program.into()]);
        let mut command: Vec<OsString> = program.into_iter().map(OsString::from).collect();
        command.extend(self.compile_flags(places));
        command.extend_from_slice(words);
        // With libraries and no files, `-v` would try to link.
        let has_input = words.is_empty() || operands(words).next().is_some();
        if has_input && !words.iter().any(|word| NO_LINK.iter().any(|option| word == option)) {
            command.extend(link_flags(places));
        }
        command
    }
}

/// What linking needs.
pub fn link_flags(places: &Places) -> Vec<OsString> {
    let directory = &places.libraries;
    let mut flags = vec![joined("-L", directory)];
    // Build systems know only the first form, in which a comma would split the path.
    match directory.as_os_str().as_bytes().contains(&b',') {
        false => flags.push(joined("-Wl,-rpath,", directory)),
        true => flags.extend(["-Xlinker".into(), joined("-rpath=", directory)]),
    }
    flags.extend(["-lshmem", "-lportals"].map(OsString::from));
    flags
}

/// The words that are not options. A lone dash is standard input.
fn operands(words: &[OsString]) -> impl Iterator<Item = &OsString> {
    words.iter().filter(|word| !word.as_bytes().starts_with(b"-") || *word == "-")
}

fn joined(option: &str, path: &Path) -> OsString {
    [option.as_ref(), path.as_os_str()].into_iter().collect()
}
