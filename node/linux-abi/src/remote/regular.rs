//! Reading and writing the host's regular files and devices.

use super::client::{DEPTH, PIECE};
use super::{ahead::ReadAhead, leases::Stamp, mapping::Mapping};
use super::{answer, opening::Opening, pipeline::Plan};
use crate::files::{Seek, Sink, Source, Transfer};
use crate::wait::Mutex;
use crate::{Task, errno::Errno};
use alloc::sync::Arc;
use wire::io::{Answer, Call, FileOp, MAX_DATA, Status, data};

/// The highest offset in a file.
const MAX_OFFSET: u64 = i64::MAX as u64;

/// The most of a program that one read takes from the cache, where it then stays while the file is open. It covers
/// the headers that loaders read.
const HEADERS: u64 = PIECE as u64;

/// The longest file of other software, such as a module, that is read through the cache.
const LONGEST_MODULE: u64 = 2 << 20;

/// A file whose contents the node's ranks share.
pub struct Text {
    mapping: Arc<Mapping>,
    /// The moment just before it was opened.
    opened: Stamp,
    is_program: bool,
}

impl Text {
    /// For the file behind `opening`, if it is a program, or a small file of software.
    pub fn new(
        opening: &Arc<Opening>,
        status: Status,
        opened: Stamp,
        is_program: bool,
        is_software: bool,
    ) -> Option<Self> {
        // A file that the host makes up as it is read has no length.
        let is_module = is_software && (1..=LONGEST_MODULE).contains(&status.stat.size);
        (status.settled && (is_program || is_module)).then(|| Self {
            mapping: Mapping::new(opening.clone(), status, is_program),
            opened,
            is_program,
        })
    }

    /// Whether a read up to `end` is for the cache. Unlike a program, a module may be something that the host appends to.
    fn serves(&self, task: &Task, end: u64) -> bool {
        if self.is_program { end <= HEADERS } else { self.opened.is_fresh(task.platform()) }
    }
}

/// A regular file, whose position the node keeps.
pub struct Regular {
    position: Mutex<u64>,
    ahead: Mutex<ReadAhead>,
    text: Option<Text>,
}

impl Regular {
    /// A file that has `size` bytes at present.
    pub fn new(size: u64, text: Option<Text>) -> Self {
        Self { position: Mutex::new(0), ahead: Mutex::new(ReadAhead::new(size)), text }
    }

    /// Its contents in the cache, if it is a program and is as it was when it was opened.
    pub fn program(&self, opening: &Opening) -> Option<&Arc<Mapping>> {
        self.text(opening).filter(|text| text.is_program).map(|text| &text.mapping)
    }

    fn text(&self, opening: &Opening) -> Option<&Text> {
        self.text.as_ref().filter(|text| opening.client.leases.holds(opening.file, text.opened))
    }

    /// Reads from `offset`, or else from the position.
    pub fn read(&self, task: &Task, opening: &Opening, sink: &mut Sink, offset: Option<u64>) -> Result<usize, Errno> {
        if let Some(offset) = offset {
            return self.read_at(task, opening, sink, offset);
        }
        let mut position = self.position.lock(task)?;
        let len = self.read_at(task, opening, sink, *position)?;
        *position += len as u64;
        Ok(len)
    }

    fn read_at(&self, task: &Task, opening: &Opening, sink: &mut Sink, offset: u64) -> Result<usize, Errno> {
        let end = offset.checked_add(sink.len() as u64).filter(|&end| end <= MAX_OFFSET).ok_or(Errno::INVAL)?;
        if sink.is_empty() {
            return Ok(0);
        }
        // Whatever goes wrong with a cache, the plain request below gives the right data or the right error.
        if let Some(text) = self.text(opening).filter(|text| text.serves(task, end))
            && let Ok(len) = text.mapping.read(task, sink, offset)
        {
            return Ok(len);
        }
        let (done, at_end) =
            self.ahead.try_lock().map_or((0, false), |mut ahead| ahead.read(task, opening, sink, offset));
        if at_end || done == sink.len() {
            return Ok(done);
        }
        match read(task, opening, sink, done, Some(offset + done as u64)) {
            Err(_) if done > 0 => Ok(done),
            more => Ok(done + more?),
        }
    }

    /// Writes as `how` says.
    pub fn write(&self, task: &Task, opening: &Opening, source: &Source, how: Transfer) -> Result<usize, Errno> {
        if how.offset.is_some() {
            return write(task, opening, source, how).map(|(len, _)| len);
        }
        let mut position = self.position.lock(task)?;
        let (len, end) = write(task, opening, source, Transfer { offset: Some(*position), ..how })?;
        if len > 0 {
            *position = end;
        }
        Ok(len)
    }

    /// `lseek(2)`.
    pub fn seek(&self, task: &Task, opening: &Opening, to: Seek) -> Result<u64, Errno> {
        let mut position = self.position.lock(task)?;
        *position = match to {
            Seek::Start(offset) => advance(0, offset)?,
            Seek::Current(distance) => advance(*position, distance)?,
            Seek::End(_) | Seek::Data(_) | Seek::Hole(_) => seek(task, opening, to)?,
        };
        Ok(*position)
    }
}

/// `position` plus `distance`, if that is a position.
pub fn advance(position: u64, distance: i64) -> Result<u64, Errno> {
    position.checked_add_signed(distance).filter(|&sum| sum <= MAX_OFFSET).ok_or(Errno::INVAL)
}

/// Has the host do `lseek(2)`.
pub fn seek(task: &Task, opening: &Opening, to: Seek) -> Result<u64, Errno> {
    opening.call(task, FileOp::Seek(to), |answer| answer::number(answer, MAX_OFFSET))
}

/// Fills `sink`, but for its first `skip` bytes, from `offset` or else from the host's position.
pub fn read(task: &Task, opening: &Opening, sink: &mut Sink, skip: usize, offset: Option<u64>) -> Result<usize, Errno> {
    let plan = Plan { piece: PIECE, depth: if offset.is_some() { DEPTH } else { 1 } };
    opening.client.pipeline(
        task,
        sink.len() - skip,
        plan,
        |span, permit| {
            let offset = offset.map(|offset| offset + span.start as u64);
            let call = Call::File(opening.handle, FileOp::Read { offset, len: span.len() as u32, lease: false });
            Ok(opening.client.start_read(task, call, span.len(), |_, bytes| Ok((bytes, permit))))
        },
        |done, (bytes, _permit)| sink.write(skip + done, &bytes).map(|()| bytes.len()),
    )
}

/// Writes as `how` says, where no offset means the host's position. Returns how many bytes, and where they end.
pub fn write(task: &Task, opening: &Opening, source: &Source, how: Transfer) -> Result<(usize, u64), Errno> {
    let plan = match how {
        // Other ranks' appends can fall between pieces, so these are as long as can be.
        Transfer { append: true, .. } | Transfer { offset: None, .. } => Plan { piece: MAX_DATA, depth: 1 },
        _ => Plan { piece: PIECE, depth: DEPTH },
    };
    let mut last_end = 0;
    let len = opening.client.pipeline(
        task,
        source.len(),
        plan,
        |span, permit| {
            let offset = how.offset.map(|offset| offset + span.start as u64);
            let call = Call::File(opening.handle, FileOp::Write { offset, append: how.append, data: data(&[]) });
            opening.client.start_write(task, call, (source, span.clone()), move |answer| {
                drop(permit);
                match answer {
                    Answer::Written { len, end } if len as usize <= span.len() && end <= MAX_OFFSET => Ok((len, end)),
                    _ => Err(Errno::IO),
                }
            })
        },
        |done, (len, end)| {
            if let Some(offset) = end.checked_sub(len.into()) {
                opening.client.cache.write_through(opening.file, offset, source, done..done + len as usize);
            }
            last_end = end;
            Ok(len as usize)
        },
    )?;
    Ok((len, last_end))
}
