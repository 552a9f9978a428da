//! The calls that a thread was in, from the little that its node sent.

use super::symbols::{FrameRule, Symbols};
use std::fmt;
use wire::remains::{Position, Trace};

const MAX_FRAMES: usize = 64;

/// A call through a bad pointer has pushed its return address, and done nothing else.
const JUST_CALLED: FrameRule = FrameRule { uses_bp: false, distance: 8, saved_bp: None };

/// One function's call.
#[derive(Debug, Clone)]
pub struct Frame {
    /// The name of its file, unless its code is in none.
    file: Option<String>,
    function: Option<String>,
    /// From the start of the function, or failing that of the file, or of memory.
    offset: u64,
}

impl Frame {
    fn is_in_program(&self) -> bool {
        self.file.as_ref().is_some_and(|file| !file.ends_with(".so") && !file.contains(".so."))
    }

    /// What it is in, without the exact place.
    pub fn name(&self) -> &str {
        self.function.as_ref().or(self.file.as_ref()).map_or("unknown code", String::as_str)
    }
}

/// `solve+0x4c (a.out)`, or `libm.so.6+0x104c` if no symbol covers it.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { file: Some(file), function: Some(function), offset } => write!(f, "{function}+{offset:#x} ({file})"),
            Self { file: Some(file), function: None, offset } => write!(f, "{file}+{offset:#x}"),
            Self { file: None, offset, .. } => write!(f, "code at {offset:#x}"),
        }
    }
}

/// Frames, the innermost first. There is at least that one.
#[derive(Debug)]
pub struct Backtrace(Vec<Frame>);

impl Backtrace {
    /// Follows `trace` as far as its words and the files' tables lead.
    pub fn unwind(trace: &Trace, symbols: &mut Symbols) -> Self {
        let (mut frames, mut next) = (Vec::new(), Some(trace.position));
        while let Some(position) = next.filter(|_| frames.len() < MAX_FRAMES) {
            // A return address may lie past the end of a function whose last call never returns.
            let back = u64::from(!frames.is_empty());
            let pc = position.pc.wrapping_sub(back);
            let (frame, rule) = match trace.code.iter().find(|code| code.range.contains(&pc)) {
                Some(code) => {
                    let in_file = code.offset.wrapping_add(pc - code.range.start);
                    let place = symbols.place(&code.path, in_file);
                    let (function, within) = place.function.unzip();
                    let file = code.path.rsplit(|&byte| byte == b'/').next().map(String::from_utf8_lossy);
                    let offset = within.unwrap_or(in_file).wrapping_add(back);
                    (Frame { file: file.map(String::from), function, offset }, place.frame)
                }
                None if frames.is_empty() => (Frame { file: None, function: None, offset: pc }, Some(JUST_CALLED)),
                None => break,
            };
            frames.push(frame);
            next = rule.and_then(|rule| caller(trace, position, rule));
        }
        Self(frames)
    }

    /// The frames, the innermost first.
    pub fn frames(&self) -> &[Frame] {
        &self.0
    }

    /// If the thread was in a library: the function that the program called, and where it did.
    ///
    /// Some programs, such as Python, are all in libraries. There it is the last call from one file into another.
    pub fn call_from_program(&self) -> Option<(&Frame, &Frame)> {
        let own = self.0.iter().position(Frame::is_in_program);
        let is_only_start = |&own: &usize| own > 0 && self.0[own - 1].name() == "__libc_start_main";
        let other = || self.0.iter().position(|frame| frame.file != self.0[0].file);
        let caller = own.filter(|own| !is_only_start(own)).or_else(other)?;
        Some((&self.0[caller.checked_sub(1)?], &self.0[caller]))
    }
}

fn caller(trace: &Trace, Position { sp, bp, .. }: Position, rule: FrameRule) -> Option<Position> {
    let end = if rule.uses_bp { bp } else { sp }.checked_add_signed(rule.distance).filter(|&end| end > sp)?;
    let word = |from_end: i64| {
        let distance = end.checked_add_signed(from_end)?.checked_sub(trace.position.sp)?;
        trace.words.iter().find(|(at, _)| u64::from(*at) == distance).map(|(_, word)| *word)
    };
    // A word that the node left out was no frame pointer. One below `sp` has been popped back into the register.
    let saved = rule.saved_bp.filter(|&at| end.wrapping_add_signed(at) >= sp);
    Some(Position { pc: word(-8)?, sp: end, bp: saved.map_or(bp, |at| word(at).unwrap_or(0)) })
}
