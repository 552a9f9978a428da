//! Reading a small text file, however it was saved, as lines of words.

use crate::units::size;
use crate::yod::error::plain;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

/// The longest file. A job's arguments cannot be half as long.
const MAX_BYTES: u64 = 4 << 20;

/// What DOS's programs put at the end of a file.
const END_MARK: &[u8] = b"\x1a";

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What comes along when a command is copied from a document, and looks like what it is not.
const LOOK_ALIKES: [(&str, &str); 4] = [
    ("\u{a0}", "a no-break space"),
    ("\u{200b}", "a zero-width space"),
    ("\u{201c}", "a typographic quote"),
    ("\u{2018}", "a typographic quote"),
];

/// A line that is neither blank nor a comment, joined with those that it continues on.
#[derive(Debug)]
pub struct Line {
    /// The file and the line's number, as in `xt.conf:3`.
    pub origin: String,
    /// Its bytes, without the space around them. Paths need not be UTF-8, so neither need these.
    pub text: Vec<u8>,
}

/// The file's bytes, or one more than a file may have.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The message for a file that could not be read.
pub fn unreadable(path: &Path, error: io::Error) -> String {
    format!("cannot read {}: {}", path.display(), plain(error))
}

/// The lines of the file at `path`, which holds `bytes`.
pub fn lines(path: &Path, bytes: &[u8]) -> Result<Vec<Line>, String> {
    let text = decode(bytes).map_err(|cause| format!("{}: {cause}", path.display()))?;
    let text = text.strip_suffix(END_MARK).unwrap_or(&text);
    // Line ends are LF, with any CRs before it; or, in a file that has none, CR.
    let line_end = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    let (mut lines, mut continues) = (Vec::<Line>::new(), false);
    for (number, line) in (1..).zip(text.split(|&byte| byte == line_end)) {
        // Files that were joined with `cat` have a mark on a later line.
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii_end();
        let is_comment = line.trim_ascii_start().starts_with(b"#");
        let is_continued = !is_comment && ends_with_escape(line);
        let line = &line[..line.len() - usize::from(is_continued)];
        match lines.last_mut().filter(|_| continues) {
            Some(last) => last.text.extend(line),
            None => lines.push(Line { origin: format!("{}:{number}", path.display()), text: line.into() }),
        }
        continues = is_continued;
    }
    lines.iter_mut().for_each(|line| line.text = line.text.trim_ascii().into());
    lines.retain(|line| line.text.first().is_some_and(|&first| first != b'#'));
    Ok(lines)
}

/// Whether `line` ends with a backslash that is neither escaped itself nor in a comment.
fn ends_with_escape(line: &[u8]) -> bool {
    line.ends_with(b"\\") && shlex::bytes::split(line).is_none()
}

/// Turns UTF-16, which Notepad and PowerShell write, into UTF-8, and leaves any other text as it is.
fn decode(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let from_utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units).into_bytes()
    };
    let text = match bytes {
        _ if bytes.len() as u64 > MAX_BYTES => return Err(format!("it is longer than {}", size(MAX_BYTES))),
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        _ => bytes.into(),
    };
    if text.contains(&0) { Err("it is not a text file; save it as UTF-8".into()) } else { Ok(text) }
}

/// Splits `text` as a shell would, without expanding anything. A word that starts with `#` starts a comment.
pub fn words(text: &[u8]) -> Result<Vec<OsString>, String> {
    let words = shlex::bytes::split(text).ok_or("a quote is not closed")?;
    // Within real quotes they are meant.
    if !text.iter().any(|byte| b"'\"".contains(byte)) {
        for (sign, name) in LOOK_ALIKES {
            let has_sign = |word: &&Vec<u8>| word.windows(sign.len()).any(|bytes| bytes == sign.as_bytes());
            if let Some(word) = words.iter().find(has_sign).map(|word| String::from_utf8_lossy(word)) {
                return Err(format!("'{word}' holds {name}; type it again, or put it in quotes if that is meant"));
            }
        }
    }
    Ok(words.into_iter().map(OsString::from_vec).collect())
}
