//! The man pages and the shells' completions, made from the commands' own definitions.
//!
//! clap's generators write every long option with two dashes and know nothing of options that end at a program, so these
//! are ours.

mod completions;
mod page;

use crate::kit::replace;
use clap::builder::PossibleValue;
use clap::{Arg, Command};
use std::io;
use std::path::Path;

/// A command, or one of its subcommands.
struct Tool {
    name: String,
    /// One sentence.
    about: String,
    usage: Vec<String>,
    /// What its help says after the options.
    notes: String,
    options: Vec<Parameter>,
    operands: Vec<Parameter>,
    subcommands: Vec<Tool>,
    /// Whether the first word that is no option is a program, with its own arguments after it.
    runs_program: bool,
}

/// An option or an operand.
struct Parameter {
    /// Each spelling, with its dash. An operand has none.
    names: Vec<String>,
    /// What stands for its value.
    value: Option<String>,
    /// What joins an option to that.
    joint: &'static str,
    help: String,
    /// A line for each value that needs explaining.
    choices: Vec<String>,
}

/// What a value can be completed to.
enum Values<'a> {
    Words(Vec<&'a str>),
    Files,
    Directories,
    Unknown,
}

impl Tool {
    fn of(definition: &Command) -> Self {
        let shown = || definition.get_arguments().filter(|arg| !arg.is_hide_set());
        let subcommands = definition.get_subcommands().filter(|sub| !sub.is_hide_set() && sub.get_name() != "help");
        let usage = definition.clone().render_usage().to_string().replace(" --", " -").replace("[--]", "--");
        Self {
            name: definition.get_name().into(),
            about: text(definition.get_about()),
            usage: usage.trim_start_matches("Usage:").lines().map(|line| line.trim().into()).collect(),
            notes: text(definition.get_after_long_help().or(definition.get_after_help())),
            options: shown().filter(|arg| !arg.is_positional()).map(Parameter::of).collect(),
            operands: shown().filter(|arg| arg.is_positional()).map(Parameter::of).collect(),
            subcommands: subcommands.map(Self::of).collect(),
            runs_program: false,
        }
    }

    fn built(mut definition: Command) -> Self {
        definition.build();
        Self::of(&definition)
    }
}

impl Parameter {
    fn of(arg: &Arg) -> Self {
        let names = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
        let value = arg.get_value_names().map_or_else(|| arg.get_id().as_str().to_uppercase(), |names| names.join(" "));
        let takes_value = arg.get_action().takes_values();
        let default = arg.get_default_values().first().filter(|_| takes_value);
        let default = default.map_or_else(String::new, |value| format!(" [default: {}]", value.display()));
        let explained = |choice: &PossibleValue| Some(format!("{}: {}", choice.get_name(), choice.get_help()?));
        Self {
            names: names.map(|name| format!("-{name}")).collect(),
            value: takes_value.then_some(value),
            joint: if arg.is_require_equals_set() { "=" } else { " " },
            help: text(arg.get_help()) + &default,
            choices: arg.get_possible_values().iter().filter_map(explained).collect(),
        }
    }

    /// A value's name says what it is: `FILE`, `DIR`, or its choices with bars between them.
    fn values(&self) -> Values<'_> {
        match self.value.as_deref().unwrap_or_default() {
            "FILE" => Values::Files,
            "DIR" => Values::Directories,
            choices if choices.contains('|') => Values::Words(choices.split('|').collect()),
            _ => Values::Unknown,
        }
    }
}

fn text(styled: Option<&clap::builder::StyledStr>) -> String {
    styled.map(ToString::to_string).unwrap_or_default()
}

fn yod() -> Tool {
    let mut yod = Tool::built(crate::yod::options::definition());
    let mode = |(name, ranks): (&str, u32)| Parameter {
        names: vec![format!("-{name}")],
        value: None,
        joint: "",
        help: format!("The same as -ppn {ranks}"),
        choices: Vec::new(),
    };
    let after = yod.options.iter().position(|option| option.names[0] == "-ppn").map_or(0, |at| at + 1);
    yod.options.splice(after..after, crate::yod::options::MODES.map(mode));
    Tool { runs_program: true, ..yod }
}

/// Each file, by its path under a prefix's `share`.
fn files() -> Vec<(String, String)> {
    let tools = [yod(), Tool::built(crate::cnw::definition()), Tool::built(crate::kit::definition())];
    let mut files = vec![("man/man1/oshrun.1".to_owned(), ".so man1/yod.1\n".to_owned())];
    for tool in &tools {
        let others = tools.iter().map(|other| other.name.as_str()).filter(|&name| name != tool.name);
        files.push((format!("man/man1/{}.1", tool.name), page::render(tool, others)));
    }
    // oshcc's options are the compiler's.
    for tool in &tools[..2] {
        files.extend([
            (format!("bash-completion/completions/{}", tool.name), completions::bash(tool)),
            (format!("zsh/site-functions/_{}", tool.name), completions::zsh(tool)),
            (format!("fish/vendor_completions.d/{}.fish", tool.name), completions::fish(tool)),
        ]);
    }
    files
}

/// Writes them under `prefix`, where man and the shells look.
pub fn install(prefix: &Path) -> io::Result<()> {
    files().into_iter().try_for_each(|(name, text)| replace(&prefix.join("share").join(name), text.as_bytes()))
}
