//! Parsing options as they are written on the Cray XT, with clap, which knows only GNU's way.

use super::Options;
use super::values::parse_count;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Command, CommandFactory};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::str;

/// What word processors and web pages make of a hyphen.
const DASHES: [char; 5] = ['\u{2010}', '\u{2011}', '\u{2013}', '\u{2014}', '\u{2212}'];

/// The Cray XT's modes, with their ranks a node. `VN` may also be followed by that number.
pub const MODES: [(&str, u32); 4] = [("SN", 1), ("VN", 2), ("VN2", 2), ("VN4", 4)];

/// Options that ask `mpirun` for what yod always allows. Many projects' tests have them written in.
const ALWAYS_ALLOWED: [&str; 2] = ["oversubscribe", "allow-run-as-root"];

/// Other options of the MPIs' own launchers, with what does their work here.
const FOREIGN: [(&[&str], &str); 7] = [
    (&["x", "env", "genv"], "ranks get all of yod's environment, and -setenv NAME=VALUE adds to it"),
    (&["mca", "gmca"], "use -setenv OMPI_MCA_name=value"),
    (&["bind-to", "map-by", "rank-by", "npernode"], "yod binds ranks itself; -ppn and -d place them"),
    (
        &["host", "hosts", "hostfile", "machinefile"],
        "the hosts are those of a Slurm allocation, and -list chooses among them",
    ),
    (&["tag-output", "prepend-rank", "l"], "use -label"),
    (&["timeout"], "use -tlimit"),
    (&["wdir", "wd"], "ranks start in yod's directory"),
];

/// The option that `name`, which has no dash, stands for.
pub fn option_named<'a>(definition: &'a Command, name: &str) -> Option<&'a Arg> {
    let has_name =
        |arg: &&Arg| arg.get_long() == Some(name) || arg.get_all_aliases().is_some_and(|names| names.contains(&name));
    definition.get_arguments().find(has_name)
}

/// Turns the words into what clap parses: `--name=value` for each option, and `--` before the program.
pub fn rewrite(words: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>, String> {
    let definition = Options::command();
    let takes_value = |name: &str| option_named(&definition, name).is_some_and(|arg| arg.get_action().takes_values());
    let mut words = words.into_iter().peekable();
    let mut rewritten = Vec::new();
    while let Some(word) = words.next_if(|word| word.len() > 1 && word.as_bytes().starts_with(b"-")) {
        let bare = word.as_bytes().strip_prefix(b"--").unwrap_or(&word.as_bytes()[1..]);
        let mut option = OsString::from("--");
        match str::from_utf8(bare) {
            Ok("") => break,
            Ok(name) if ALWAYS_ALLOWED.contains(&name) => continue,
            Ok(name) if let Some((_, cure)) = FOREIGN.iter().find(|(names, _)| names.contains(&name)) => {
                return Err(format!("-{name} is another launcher's option; {cure}"));
            }
            Ok(name) if let Some((_, ranks)) = MODES.iter().find(|mode| mode.0 == name) => {
                option.push(format!("ppn={ranks}"));
            }
            Ok(mode) if mode.starts_with("VN") => {
                let ranks =
                    parse_count(&mode[2..]).map_err(|cause| format!("bad option -{mode}: after -VN, {cause}"))?;
                option.push(format!("ppn={ranks}"));
            }
            Ok(name) if takes_value(name) => {
                let value = words.next().ok_or_else(|| format!("-{name} needs a value"))?;
                option.extend([name.as_ref(), "=".as_ref(), value.as_os_str()]);
            }
            _ => option.push(OsStr::from_bytes(bare)),
        }
        rewritten.push(option);
    }
    if let Some(word) = words.peek().and_then(|word| word.to_str()).filter(|word| word.starts_with(DASHES)) {
        return Err(format!("'{word}' starts with a typographic dash; type -{}", word.trim_start_matches(DASHES)));
    }
    rewritten.push("--".into());
    rewritten.extend(words);
    Ok(rewritten)
}

/// Says in one line what clap found wrong, with options as they are documented.
pub fn explain(error: &clap::Error) -> String {
    let text = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => Some(text.as_str()),
        _ => None,
    };
    let option = |kind| Some(text(kind)?.strip_prefix('-')?.split([' ', '=']).next()?.to_owned());
    let name = option(ContextKind::InvalidArg).unwrap_or_default();
    match (error.kind(), std::error::Error::source(error)) {
        (ErrorKind::UnknownArgument, _) => match suggest(&name) {
            Some(similar) => format!("unknown option {name}; did you mean {similar}?"),
            None => format!("unknown option {name}; yod -help lists the options"),
        },
        (ErrorKind::TooManyValues, _) => format!("{name} takes no value"),
        (ErrorKind::InvalidValue, _) => format!("{name} needs a value"),
        (_, Some(cause)) => {
            format!("bad value '{}' for {name}: {cause}", text(ContextKind::InvalidValue).unwrap_or_default())
        }
        (kind, None) => kind.to_string(),
    }
}

/// What a user who typed `option`, which does not exist, may have meant.
fn suggest(option: &str) -> Option<String> {
    let (name, number) = option.split_at(option.find(|c: char| c.is_ascii_digit()).unwrap_or(option.len()));
    match name.to_ascii_uppercase().as_str() {
        "-VN" | "-NV" => Some(format!("-VN{number}")),
        "-SN" | "-NS" => Some("-SN".into()),
        "-SZ" | "-NP" | "-N" | "-D" | "-PPN" if !number.is_empty() => Some(format!("{name} {number}")),
        _ => nearest_name(option.trim_start_matches('-')).map(|name| format!("-{name}")),
    }
}

/// The option's name that is at most one slip in three letters from `typed`, or else one that starts with it.
pub fn nearest_name(typed: &str) -> Option<String> {
    let (definition, typed) = (Options::command(), typed.to_lowercase());
    let names_of = |arg: &Arg| {
        let names = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
        names.map(String::from).collect::<Vec<_>>()
    };
    let names: Vec<_> = definition.get_arguments().flat_map(names_of).collect();
    let slips = |name: &&String| strsim::damerau_levenshtein(&typed, &name.to_lowercase());
    let near = names.iter().filter(|name| slips(name) <= (name.len() + 1) / 3).min_by_key(slips);
    near.or_else(|| names.iter().find(|name| typed.len() > 2 && name.starts_with(&typed))).cloned()
}
