//! Ending the PE, and with it the job, with a message. OpenSHMEM has no other way to report most errors.

use std::fmt;
use std::io::Write;

/// Says what is wrong, and ends the process.
macro_rules! fatal {
    ($($message:tt)*) => {
        $crate::fault::die(format_args!($($message)*))
    };
}
pub(crate) use fatal;

/// Writes one line to standard error, in one piece.
pub fn say(message: fmt::Arguments) {
    let line = format!("libshmem: PE {}: {message}\n", launcher::rank().map_or(0, |rank| rank.0));
    _ = std::io::stderr().write_all(line.as_bytes());
}

/// See [`fatal`].
#[cold]
pub fn die(message: fmt::Arguments) -> ! {
    say(message);
    if crate::settings::is_set("DEBUG") {
        std::process::abort();
    }
    leave(1)
}

/// Ends the process without its exit handlers, which might wait for other PEs.
pub fn leave(status: i32) -> ! {
    flush_output();
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Writes out what C's streams hold.
pub fn flush_output() {
    // SAFETY: null means every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// A number of bytes, as people read it.
pub struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
        let (shift, unit) = units.into_iter().find(|(shift, _)| self.0 >> shift != 0).unwrap_or((0, "bytes"));
        write!(f, "{} {unit}", (self.0 as f64 / (1u64 << shift) as f64 * 10.0).round() / 10.0)
    }
}
