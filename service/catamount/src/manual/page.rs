//! A command's man page.

use super::{Parameter, Tool};
use roff::{Inline, Roff, bold, italic, line_break, roman};

/// The page of `tool`, which refers to those of `others`.
pub fn render<'a>(tool: &Tool, others: impl Iterator<Item = &'a str>) -> String {
    let mut page = Roff::new();
    let source = concat!("Catamount ", env!("CARGO_PKG_VERSION"));
    page.control("TH", [&tool.name.to_uppercase(), "1", "\"\"", source, "Catamount Manual"]);
    // A word that was broken at a line's end would read as another option.
    page.control("nh", []).control("ad", ["l"]);
    page.control("SH", ["NAME"]).text([roman(format!("{} - {}", tool.name, tool.about.trim_end_matches('.')))]);
    page.control("SH", ["SYNOPSIS"]).text(usage(tool));
    if tool.subcommands.is_empty() {
        page.control("SH", ["OPTIONS"]);
        parameters(&mut page, tool);
    } else {
        page.control("SH", ["COMMANDS"]);
    }
    for command in &tool.subcommands {
        page.control("SS", [command.name.as_str()]).text(usage(command));
        page.control("PP", []).text([roman(format!("{}.", command.about.trim_end_matches('.')))]);
        parameters(&mut page, command);
        notes(&mut page, command);
    }
    page.control("SH", ["NOTES"]);
    notes(&mut page, tool);
    let references = others.flat_map(|name| [bold(name), roman("(1), ")]);
    page.control("SH", ["SEE ALSO"])
        .text(Vec::from_iter(references.chain([roman("and the manual in share/doc/catamount")])));
    page.to_roff()
}

fn usage(tool: &Tool) -> Vec<Inline> {
    tool.usage.iter().flat_map(|line| [line_break(), bold(line)]).skip(1).collect()
}

fn parameters(page: &mut Roff, tool: &Tool) {
    let is_shown = |parameter: &&Parameter| parameter.names != ["-help"];
    for Parameter { names, value, joint, help, choices } in tool.operands.iter().chain(&tool.options).filter(is_shown) {
        let mut heading = Vec::from_iter(names.iter().flat_map(|name| [roman(", "), bold(name)]).skip(1));
        let gap = if names.is_empty() { "" } else { *joint };
        heading.extend(value.iter().flat_map(|value| [roman(gap), italic(value)]));
        let choices = choices.iter().flat_map(|choice| [line_break(), roman(choice)]);
        page.control("TP", []).text(heading).text(Vec::from_iter([roman(help)].into_iter().chain(choices)));
    }
}

/// A paragraph with an indented line is a table, and keeps its lines. So does one of examples.
fn notes(page: &mut Roff, tool: &Tool) {
    for paragraph in tool.notes.split("\n\n").filter(|paragraph| !paragraph.is_empty()) {
        page.control("PP", []);
        if paragraph.contains("\n ") || paragraph.starts_with("Example:") {
            page.control("nf", []).text([roman(paragraph)]).control("fi", []);
        } else {
            page.text([roman(paragraph)]);
        }
    }
}
