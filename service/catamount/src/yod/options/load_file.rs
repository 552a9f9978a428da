//! Load files, which name the programs of a job: `[yod] [-sz n] [-SN or -VNn] [-list l] program args` on each line.

use super::{Options, Subset, text, words};
use clap::{Args, Command, CommandFactory, FromArgMatches};
use std::path::Path;

/// The most programs of a job. Each has a node of its own at least, and its words go to every node.
const MAX_PROGRAMS: usize = 1024;

/// The subsets that the file at `path` names. Ranks a node and node ids that a line leaves out are `defaults`'.
pub fn read(path: &Path, defaults: &Subset) -> Result<Vec<Subset>, String> {
    parse(path, &text::read(path).map_err(|error| text::unreadable(path, error))?, defaults)
}

fn parse(path: &Path, bytes: &[u8], defaults: &Subset) -> Result<Vec<Subset>, String> {
    let lines = text::lines(path, bytes)?;
    if lines.is_empty() {
        return Err(format!("{} names no program", path.display()));
    }
    if let Some(line) = lines.get(MAX_PROGRAMS) {
        return Err(format!("{}: a job has at most {MAX_PROGRAMS} programs", line.origin));
    }
    let subset = |line: text::Line| {
        let subset = parse_line(&line.text).map_err(|cause| format!("{}: {cause}", line.origin))?;
        let ranks_a_node = subset.ranks_a_node.or(defaults.ranks_a_node);
        let list = subset.list.or_else(|| defaults.list.clone());
        Ok(Subset { ranks_a_node, list, origin: Some(line.origin), ..subset })
    };
    lines.into_iter().map(subset).collect()
}

fn parse_line(line: &[u8]) -> Result<Subset, String> {
    let mut given = text::words(line)?.into_iter().peekable();
    given.next_if(|word| word == "yod");
    let given = words::rewrite(given)?;
    let definition = Subset::augment_args(Command::new("yod")).no_binary_name(true).args_override_self(true);
    let of_the_job = Options::command();
    for option in given.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--") {
        let name = option[2..].split('=').next().unwrap_or_default();
        if words::option_named(&definition, name).is_none() && words::option_named(&of_the_job, name).is_some() {
            return Err(format!("-{name} is for the whole job, so it goes on yod's command line"));
        }
    }
    let subset = definition.try_get_matches_from(given).and_then(|matches| Subset::from_arg_matches(&matches));
    let subset = subset.map_err(|error| words::explain(&error))?;
    if subset.command.is_empty() { Err("it names no program".into()) } else { Ok(subset) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yod::options::Size;

    const CLEAN: &str = "# a job\nyod -sz 4 -VN2 './d\u{e9}j\u{e0} vu' a \"b c\" ''\n-list 7,2..3 sea # wet\n";

    fn subsets(bytes: impl AsRef<[u8]>) -> Result<Vec<Subset>, String> {
        parse(Path::new("job"), bytes.as_ref(), &Subset { ranks_a_node: Some(3), ..Subset::default() })
    }

    #[test]
    fn a_file_gives_the_same_job_however_it_was_saved() {
        let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(unit).collect();
        let texts = [
            CLEAN.into(),
            CLEAN.replace('\n', "\r\n"),
            CLEAN.replace('\n', "\r"),
            CLEAN.replace('\n', " \t\n\n\t"),
            CLEAN.replace(" -", "\t-"),
            CLEAN.replace(" -VN2", " \\\r\n  -VN2").replace("wet", "wet \\\n# dry"),
            CLEAN.trim_end().into(),
            format!("\u{feff}{CLEAN}\x1a"),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
        {
            let [first, second] = subsets(&bytes).unwrap().try_into().unwrap();
            assert_eq!((first.size, first.ranks_a_node, first.list), (Some(Size::Ranks(4)), Some(2), None));
            assert_eq!(first.command, ["./d\u{e9}j\u{e0} vu", "a", "b c", ""]);
            assert_eq!((second.size, second.ranks_a_node, second.list), (None, Some(3), "7,2-3".parse().ok()));
            assert_eq!(second.command, ["sea"]);
        }
    }

    #[test]
    fn a_mistake_names_file_line_and_cause() {
        for (text, message) in [
            ("# none\n", "job names no program"),
            ("a\r\n\r\n-sz 2\r\n", "job:3: it names no program"),
            ("a \\\n b\n-sz two a", "job:3: bad value 'two' for -sz"),
            ("-lsit 1 a", "job:1: unknown option -lsit; did you mean -list?"),
            ("-heap 1G a", "job:1: -heap is for the whole job"),
            ("-help", "job:1: -help is for the whole job"),
            ("a 'b", "job:1: a quote is not closed"),
            ("a\u{a0}b", "job:1: 'a\u{a0}b' holds a no-break space"),
            ("\x7fELF\0", "job: it is not a text file"),
            (&"a\n".repeat(2000), "job:1025: a job has at most 1024 programs"),
        ] {
            let found = subsets(text).unwrap_err();
            assert!(found.starts_with(message), "{found}");
        }
    }
}
