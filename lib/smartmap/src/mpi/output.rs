//! Keeping what a rank has printed from being lost in the C library's buffer when the job fails.

use std::mem::MaybeUninit;

// The C library's standard streams last as long as the process, even once they are closed.
unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// Writes out what `stdout` holds.
pub fn flush() {
    // SAFETY: it is a stream.
    unsafe { libc::fflush(stdout) };
}

/// Has `stdout` write each line as it is finished, as under Open MPI's launcher, which makes it a terminal.
///
/// It stays as it is if it no longer leads to a pipe, or the program has chosen no buffer or a large one.
pub fn write_by_lines() {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: it is a stream, and `fstat` fills in the status if it succeeds. The new buffer lasts for ever, and glibc
    // takes one at any time, after writing out the old.
    unsafe {
        // A stream that has not been used has no buffer yet, and one that is to have none has a byte.
        let len = __fbufsize(stdout);
        if len != 1
            && len <= libc::BUFSIZ as usize
            && libc::fstat(libc::fileno(stdout), status.as_mut_ptr()) == 0
            && status.assume_init().st_mode & libc::S_IFMT == libc::S_IFIFO
        {
            // `putc` would go on filling a buffer that has been used, without looking for the ends of lines.
            let buffer = vec![0; libc::BUFSIZ as usize].leak();
            libc::setvbuf(stdout, buffer.as_mut_ptr(), libc::_IOLBF, buffer.len());
        }
    }
}
