//! Text on the screen that the loader left: VGA's text mode, or under UEFI a frame buffer.
//!
//! Reading a screen's memory is very slow, so it does not scroll. After the last row it goes on at the first, and the
//! row after the newest is blank.

use crate::memory;
use board::loader;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use font8x8::legacy::BASIC_LEGACY as FONT;
use qk_abi::pct::Extent;

/// A character's pixels. Each row of the font is drawn twice.
const WIDTH: usize = 8;
const HEIGHT: usize = 16;

/// Light grey on black, in text mode.
const PLAIN: u8 = 7;

/// A screen, and where on it the next character goes.
pub struct Screen {
    memory: AtomicPtr<u8>,
    shape: loader::Screen,
    columns: usize,
    rows: usize,
    column: usize,
    row: usize,
}

impl Screen {
    /// Starts at the top. `None` if it is too small for text.
    pub fn new(shape: loader::Screen) -> Option<Self> {
        let (width, height) = if shape.is_text { (1, 1) } else { (WIDTH, HEIGHT) };
        let (columns, rows) = (shape.width as usize / width, shape.height as usize / height);
        if columns == 0 || rows < 2 {
            return None;
        }
        let memory =
            memory::device(Extent { start: shape.start, len: u64::from(shape.pitch) * u64::from(shape.height) });
        let screen = Self { memory: AtomicPtr::new(memory), shape, columns, rows, column: 0, row: 0 };
        // The loader clears a frame buffer when it sets its mode.
        (0..if shape.is_text { rows } else { 2 }).for_each(|row| screen.clear(row));
        Some(screen)
    }

    /// Shows a byte of text.
    pub fn put(&mut self, byte: u8) {
        if byte == b'\n' || self.column == self.columns {
            (self.column, self.row) = (0, (self.row + 1) % self.rows);
            self.clear((self.row + 1) % self.rows);
        }
        if byte != b'\n' {
            self.draw(self.column, self.row, if byte.is_ascii() { byte } else { b'?' });
            self.column += 1;
        }
    }

    fn clear(&self, row: usize) {
        (0..self.columns).for_each(|column| self.draw(column, row, b' '));
    }

    fn draw(&self, column: usize, row: usize, byte: u8) {
        if self.shape.is_text {
            return self.store(column, row, [byte, PLAIN, 0, 0]);
        }
        for (x, y) in (0..HEIGHT).flat_map(|y| (0..WIDTH).map(move |x| (x, y))) {
            // All ones are white in every layout of colours.
            let is_lit = FONT[usize::from(byte)][y / 2] >> x & 1 != 0;
            self.store(column * WIDTH + x, row * HEIGHT + y, [if is_lit { u8::MAX } else { 0 }; 4]);
        }
    }

    /// Sets a pixel, or in text mode a character.
    fn store(&self, x: usize, y: usize, bytes: [u8; 4]) {
        let depth = self.shape.depth as usize;
        let at = self.memory.load(Relaxed).wrapping_add(y * self.shape.pitch as usize + x * depth);
        // SAFETY: callers keep within the columns and rows, which `new` has mapped.
        unsafe {
            if depth == bytes.len() && at.cast::<u32>().is_aligned() {
                at.cast::<u32>().write_volatile(u32::from_le_bytes(bytes));
            } else {
                (0..depth).zip(bytes).for_each(|(offset, byte)| at.add(offset).write_volatile(byte));
            }
        }
    }
}
