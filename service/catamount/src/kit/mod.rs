//! What programmers build against: the headers and libraries, and `oshcc`, which finds them.

mod compiler;
mod files;

pub(crate) use files::replace;

use clap::{Arg, ArgAction};
use compiler::Compiler;
use files::Places;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

const AFTER_HELP: &str = "\
All other words are the compiler's. These options take one dash or two.
The language is that of the sources, or of the name: oshc++, oshcxx or oshfort.
SHMEM_CC, SHMEM_CXX and SHMEM_FC name other compilers, such as mpicc.";

/// Its own options, for the help and the man page. clap cannot parse them out of a compiler's.
pub(crate) fn definition() -> clap::Command {
    let query = |name, help| Arg::new(name).long(name).help(help).action(ArgAction::SetTrue);
    let unpack = Arg::new("unpack").long("unpack").value_name("DIR").require_equals(true);
    clap::Command::new("oshcc")
        .about("Compiles and links C, C++ or Fortran against Catamount's OpenSHMEM and Portals")
        .override_usage("oshcc [compiler options] files...")
        .after_help(AFTER_HELP)
        .disable_help_flag(true)
        .arg(query("show", "Print the command rather than run it").alias("showme"))
        .arg(query("showme:compile", "Print the options for compiling"))
        .arg(query("showme:link", "Print the options for linking"))
        .arg(unpack.help("Write the headers, libraries and pkg-config files under DIR"))
}

/// Runs `oshcc` with this process's arguments.
pub fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let name = words.next().unwrap_or_default();
    match run(&name, words.collect()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("oshcc: {message}");
            ExitCode::FAILURE
        }
    }
}

fn run(name: &OsStr, mut words: Vec<OsString>) -> Result<(), String> {
    if words.is_empty() || words == ["--help"] || words == ["-help"] {
        print!("{}", definition().render_help().to_string().replace("      --", "  -"));
        return Ok(());
    }
    let unpack = |start: &[u8]| words.iter().find_map(|word| word.as_bytes().strip_prefix(start));
    if let Some(prefix) = unpack(b"--unpack=").or_else(|| unpack(b"-unpack=")) {
        let prefix = Path::new(OsStr::from_bytes(prefix));
        return files::install(prefix).map_err(|error| format!("cannot write under {prefix:?}: {error}"));
    }
    let places = Places::find().map_err(|error| format!("cannot unpack the headers and libraries: {error}"))?;
    let is_query = |word: &mut OsString| word.to_string_lossy().strip_prefix('-').is_some_and(is_query);
    let query = words.extract_if(.., is_query).last();
    let compiler = Compiler::choose(name, &words);
    let shown = match query.as_ref().map(|query| query.to_string_lossy()) {
        None => {
            let command = compiler.command(&places, &words);
            let error = Command::new(&command[0]).args(&command[1..]).exec();
            return Err(format!("cannot run {:?}: {error}; {} names another", command[0], compiler.variable));
        }
        Some(query) if query.ends_with(":compile") => compiler.compile_flags(&places),
        Some(query) if query.ends_with(":link") => compiler::link_flags(&places),
        Some(_) => compiler.command(&places, &words),
    };
    println!("{}", shown.iter().map(|word| quoted(&word.to_string_lossy())).collect::<Vec<_>>().join(" "));
    Ok(())
}

/// `word` as a shell reads it. Most need no quotes, and must have none: `$(oshcc --showme:link)` would keep them.
fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_+=,.:/@%".contains(c));
    shlex::try_quote(word).ok().filter(|_| !is_plain).map_or_else(|| word.to_owned(), Into::into)
}

/// Whether `option`, less its first dash, asks for words rather than a compilation.
fn is_query(option: &str) -> bool {
    ["show", "showme", "showme:compile", "showme:link"].contains(&option.trim_start_matches('-'))
}
