//! What bash, zsh and fish need to complete a command's words.

use super::{Parameter, Tool, Values};

/// For bash. After a program, its own completion is left to bash's default, which is files.
pub fn bash(tool: &Tool) -> String {
    let name = &tool.name;
    let body = if tool.subcommands.is_empty() {
        bash_body(tool)
    } else {
        let names = join(tool.subcommands.iter().map(|command| command.name.clone()), " ");
        let arms = tool.subcommands.iter().map(|command| format!("{})\n{};;\n", command.name, bash_body(command)));
        let first = format!("if ((COMP_CWORD == 1)); then kind=(-W '{names}'); else\n");
        format!("{first}case ${{COMP_WORDS[1]}} in\n{}esac\nfi\n", join(arms, ""))
    };
    format!(
        "_{name}() {{\nlocal word=$2 before=$3 kind=()\n{body}\
         ((${{#kind[@]}})) && mapfile -t COMPREPLY < <(compgen \"${{kind[@]}}\" -- \"$word\")\n}}\n\
         complete -o filenames -F _{name} {name}\n"
    )
}

/// Sets `kind` to what `compgen` is to offer.
fn bash_body(tool: &Tool) -> String {
    let kind = |parameter: &Parameter| match parameter.values() {
        Values::Words(words) => format!("-W '{}'", words.join(" ")),
        Values::Files => "-f".into(),
        Values::Directories => "-d".into(),
        Values::Unknown => String::new(),
    };
    let with_values = || tool.options.iter().filter(|option| option.value.is_some());
    let arms =
        join(with_values().map(|option| format!("{}) kind=({}) ;;\n", option.names.join("|"), kind(option))), "");
    let names = join(tool.options.iter().map(|option| option.names.join(" ")), " ");
    let operand = if tool.runs_program { "-f -c".into() } else { tool.operands.first().map(kind).unwrap_or_default() };
    let own = format!(
        "case ${{before/#--/-}} in\n{arms}*) if [[ $word == -* ]]; then kind=(-W '{names}'); else kind=({operand}); fi ;;\nesac\n"
    );
    if !tool.runs_program {
        return own;
    }
    let skipped = join(with_values().map(|option| option.names.join("|")), "|");
    format!(
        "local at\nfor ((at = 1; at < COMP_CWORD; at++)); do\ncase ${{COMP_WORDS[at]/#--/-}} in\n\
         {skipped}) ((at++)) ;;\n-*) ;;\n*) kind=(-f) ;;\nesac\ndone\n((${{#kind[@]}})) || {own}"
    )
}

/// For zsh.
pub fn zsh(tool: &Tool) -> String {
    let head = format!("#compdef {}\n", tool.name);
    if tool.subcommands.is_empty() {
        return head + &zsh_body(tool);
    }
    let commands = tool.subcommands.iter().map(|command| quoted(&format!("{}:{}", command.name, command.about)));
    let arms = tool.subcommands.iter().map(|command| format!("{}) {};;\n", command.name, zsh_body(command)));
    format!(
        "{head}local -a commands=({})\nif ((CURRENT == 2)); then _describe command commands; return; fi\n\
         shift words\n((CURRENT--))\ncase $words[1] in\n{}esac\n",
        join(commands, "\n"),
        join(arms, "")
    )
}

fn zsh_body(tool: &Tool) -> String {
    let value = |parameter: &Parameter| {
        let action = match parameter.values() {
            Values::Words(words) => format!("({})", words.join(" ")),
            Values::Files => "_files".into(),
            Values::Directories => "_files -/".into(),
            Values::Unknown => " ".into(),
        };
        parameter.value.as_ref().map_or_else(String::new, |name| format!(":{}:{action}", name.replace(':', "\\:")))
    };
    let options = tool.options.iter().flat_map(|option| {
        let help = option.help.replace('[', "\\[").replace(']', "\\]");
        option.names.iter().map(move |name| format!("*{name}[{help}]{}", value(option)))
    });
    let (flags, operands) = match tool.runs_program {
        true => ("-A '-*'", Some("*:::program:_normal".into())),
        false => ("", tool.operands.first().map(|operand| format!("*{}", value(operand)))),
    };
    format!("_arguments {flags} {}\n", join(options.chain(operands).map(|spec| quoted(&spec)), " \\\n"))
}

/// For fish.
pub fn fish(tool: &Tool) -> String {
    let mut lines = fish_options(tool, "");
    for command in &tool.subcommands {
        lines.push(format!("-n __fish_use_subcommand -f -a {} -d {}", command.name, quoted(&command.about)));
        lines.extend(fish_options(command, &format!("-n '__fish_seen_subcommand_from {}' ", command.name)));
    }
    join(lines.iter().map(|line| format!("complete -c {} {line}\n", tool.name)), "")
}

fn fish_options(tool: &Tool, condition: &str) -> Vec<String> {
    let line = |option: &Parameter| {
        let names = join(option.names.iter().map(|name| format!("-o {}", &name[1..])), " ");
        let value = match option.values() {
            _ if option.value.is_none() => String::new(),
            Values::Words(words) => format!("-x -a '{}' ", words.join(" ")),
            Values::Files => "-r -F ".into(),
            Values::Directories => "-x -a '(__fish_complete_directories)' ".into(),
            Values::Unknown => "-x ".into(),
        };
        format!("{condition}{names} {value}-d {}", quoted(&option.help))
    };
    tool.options.iter().map(line).collect()
}

/// One word for any of the three shells.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "'\\''"))
}

fn join(parts: impl Iterator<Item = String>, between: &str) -> String {
    Vec::from_iter(parts).join(between)
}
