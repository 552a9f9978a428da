//! Ways to take an [`Answer`]. One of another kind, or longer than was asked, is `EIO`.

use crate::errno::Errno;
use alloc::vec::Vec;
use linux_raw_sys::general::PATH_MAX;
use wire::io::{Answer, StatFs, Status};

/// [`Answer::Done`].
pub fn done(answer: Answer) -> Result<(), Errno> {
    if answer == Answer::Done { Ok(()) } else { Err(Errno::IO) }
}

/// [`Answer::Number`], of at most `most`.
pub fn number(answer: Answer, most: u64) -> Result<u64, Errno> {
    match answer {
        Answer::Number(number) if number <= most => Ok(number),
        _ => Err(Errno::IO),
    }
}

/// [`Answer::Data`], of at most `most` bytes.
pub fn data(answer: Answer<'_>, most: usize) -> Result<&[u8], Errno> {
    match answer {
        Answer::Data(data) if data.len() <= most => Ok(data),
        _ => Err(Errno::IO),
    }
}

/// [`Answer::Data`] that is a path.
pub fn path(answer: Answer) -> Result<Vec<u8>, Errno> {
    data(answer, PATH_MAX as usize).map(Vec::from)
}

/// [`Answer::Status`].
pub fn status(answer: Answer) -> Result<Status, Errno> {
    if let Answer::Status(status) = answer { Ok(status) } else { Err(Errno::IO) }
}

/// [`Answer::FileSystem`].
pub fn file_system(answer: Answer) -> Result<StatFs, Errno> {
    if let Answer::FileSystem(system) = answer { Ok(system) } else { Err(Errno::IO) }
}
