//! MPICH's temporary files in `/dev/shm`, which it has no setting to move, and leaves behind if it is killed.
//!
//! Before one is made, an empty file of the same name is put in the job's scratch directory, and whoever removes that
//! directory removes both. The file itself stays where MPICH wants it, as a rank without this library must find it too.

use crate::symbols;
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs;
use std::io::{Error, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use wire::smartmap::{SCRATCH_VARIABLE, SEGMENT_DIRECTORY, SEGMENT_PREFIX};

/// The letters at the end of a template that `mkstemp` chooses.
const CHOSEN: usize = "XXXXXX".len();

/// The note for `path`, if that is one of MPICH's files and the job has a place for notes.
fn note_for(path: &CStr) -> Option<PathBuf> {
    let path = Path::new(OsStr::from_bytes(path.to_bytes()));
    let name = path.strip_prefix(SEGMENT_DIRECTORY).ok().filter(|name| name.components().count() == 1)?;
    let is_mpichs = name.as_os_str().as_bytes().starts_with(SEGMENT_PREFIX.as_bytes());
    Some(PathBuf::from(is_mpichs.then(|| std::env::var_os(SCRATCH_VARIABLE))??).join(name))
}

/// Calls `next`, a form of `mkstemp`. For one of MPICH's files, the name is chosen by making the note.
unsafe fn make_temporary(next: &CStr, template: *mut c_char) -> c_int {
    let Some(next) = symbols::next(next) else { return -1 };
    // SAFETY: that is the function's type. The template is a C string, which ends in as many Xs as the note's did.
    unsafe {
        let next = symbols::function::<unsafe extern "C" fn(*mut c_char) -> c_int>(next);
        let Some(pattern) = note_for(CStr::from_ptr(template)) else { return next(template) };
        loop {
            let mut note = [pattern.as_os_str().as_bytes(), b"\0"].concat();
            match next(note.as_mut_ptr().cast()) {
                -1 => return next(template),
                descriptor => libc::close(descriptor),
            };
            note.pop();
            let chosen = &note[note.len() - CHOSEN..];
            template.add(libc::strlen(template) - CHOSEN).copy_from(chosen.as_ptr().cast(), CHOSEN);
            let file = libc::open(template, libc::O_RDWR | libc::O_CREAT | libc::O_EXCL, 0o600);
            if file != -1 || Error::last_os_error().kind() != ErrorKind::AlreadyExists {
                return file;
            }
            // That one is another job's.
            _ = fs::remove_file(OsStr::from_bytes(&note));
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mkstemp(template: *mut c_char) -> c_int {
    // SAFETY: the caller passes a template.
    unsafe { make_temporary(c"mkstemp", template) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mkstemp64(template: *mut c_char) -> c_int {
    // SAFETY: the caller passes a template.
    unsafe { make_temporary(c"mkstemp64", template) }
}
