//! Operations on names.

use crate::dispatch::{Outcome, Service};
use crate::handles::{Open, Origin, Owner, proc_path};
use crate::{attributes, streams, sys};
use rustix::event::PollFlags;
use rustix::fs::{self, Access, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::{self, Errno};
use rustix::pipe::{self, PipeFlags, SpliceFlags};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, atomic::Ordering};
use wire::io::{Answer, Change, Creation, Data, Kind, Location, MAX_SURVEY, PathOp, Status, Surveyed, data};

/// A [`Location`] whose directory has been looked up.
struct Place<'a> {
    directory: Option<Arc<Open>>,
    path: &'a [u8],
}

impl<'a> Place<'a> {
    fn new(service: &Service, owner: Owner, at: Location<'a>) -> io::Result<Self> {
        let directory = at.directory.map(|handle| service.handles.get(owner.node, handle)).transpose()?;
        Ok(Self { directory, path: at.path })
    }

    fn base(&self) -> BorrowedFd<'_> {
        self.directory.as_ref().map_or(CWD, |open| open.fd.as_fd())
    }

    /// A descriptor that only names the file.
    fn pin(&self, follow: bool) -> io::Result<OwnedFd> {
        let last = if follow { OFlags::empty() } else { OFlags::NOFOLLOW };
        fs::openat(self.base(), self.path, OFlags::PATH | OFlags::CLOEXEC | last, Mode::empty())
    }

    fn is_fifo(&self) -> bool {
        fs::statat(self.base(), self.path, AtFlags::empty()).is_ok_and(|stat| is_fifo(&stat))
    }

    /// Runs `create`, which makes this file with the mode that it is given, under the rank's mask.
    fn create<T>(&self, creation: Creation, create: impl FnOnce(Mode) -> io::Result<T>) -> io::Result<T> {
        let mode = Mode::from_raw_mode(creation.mode);
        let umask = Mode::from_raw_mode(creation.umask & 0o777);
        if sys::set_thread_umask(umask) {
            return create(mode);
        }
        // This process's own mask applies as well, so what it took is given back.
        let existed = fs::statat(self.base(), self.path, AtFlags::empty()).is_ok();
        let made = create(mode - umask)?;
        if !existed && let Ok(stat) = fs::statat(self.base(), self.path, AtFlags::empty()) {
            let wanted = Mode::from_raw_mode(stat.st_mode | (creation.mode & !creation.umask & 0o777));
            // A file system without permissions may refuse, and the file has been made all the same.
            let _ = fs::chmodat(self.base(), self.path, wanted, AtFlags::empty());
        }
        Ok(made)
    }
}

fn is_fifo(stat: &fs::Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::Fifo
}

fn following(follow: bool) -> AtFlags {
    if follow { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW }
}

/// Does `op`. `fifo` carries a half-finished open from one try to the next.
pub fn serve<'b>(
    service: &Arc<Service>,
    owner: Owner,
    at: Location,
    op: PathOp,
    fifo: &mut Option<OwnedFd>,
    buffer: &'b mut Vec<u8>,
) -> Outcome<'b> {
    let place = Place::new(service, owner, at)?;
    let (base, path) = (place.base(), place.path);
    match op {
        PathOp::Open { flags, creation } => return open(service, owner, &place, flags, creation, fifo),
        PathOp::Stat { follow } => {
            return Ok(Answer::Status(attributes::status(fs::statat(base, path, following(follow))?)));
        }
        PathOp::StatFs => return attributes::file_system(place.pin(true)?).map(Answer::FileSystem),
        PathOp::ReadLink => {
            *buffer = fs::readlinkat(base, path, Vec::new())?.into_bytes();
            return Ok(Answer::Data(data(buffer)));
        }
        PathOp::Access { mode, follow } => fs::accessat(base, path, Access::from_bits_retain(mode), following(follow)),
        PathOp::MakeDirectory(creation) => place.create(creation, |mode| fs::mkdirat(base, path, mode)),
        PathOp::MakeFifo(creation) => place.create(creation, |mode| fs::mknodat(base, path, FileType::Fifo, mode, 0)),
        PathOp::Symlink { target } => fs::symlinkat(&target[..], base, path),
        PathOp::Link { to, follow } => {
            let to = Place::new(service, owner, to)?;
            match &place.directory {
                Some(open) if path.is_empty() => {
                    fs::linkat(CWD, proc_path(&open.fd), to.base(), to.path, AtFlags::SYMLINK_FOLLOW)
                }
                _ if follow => fs::linkat(base, path, to.base(), to.path, AtFlags::SYMLINK_FOLLOW),
                _ => fs::linkat(base, path, to.base(), to.path, AtFlags::empty()),
            }
        }
        PathOp::Remove { directory } => {
            fs::unlinkat(base, path, if directory { AtFlags::REMOVEDIR } else { AtFlags::empty() })
        }
        PathOp::Rename { to, flags } => {
            let to = Place::new(service, owner, to)?;
            fs::renameat_with(base, path, to.base(), to.path, RenameFlags::from_bits_retain(flags))
        }
        PathOp::Change { change: what, follow } => change(service, owner, &place, what, follow),
    }
    .map(|()| Answer::Done)
}

/// Does `op` for a node that will keep the answer.
pub fn look_up<'b>(
    service: &Arc<Service>,
    owner: Owner,
    path: Data,
    op: PathOp,
    fifo: &mut Option<OwnedFd>,
    buffer: &'b mut Vec<u8>,
) -> Outcome<'b> {
    if !op.only_looks() {
        return Err(Errno::INVAL);
    }
    service.names.lease(owner.node);
    if let PathOp::Stat { follow } = op {
        return covered_status(service, CWD, path, follow).map(Answer::Status);
    }
    let mut answer = serve(service, owner, Location { directory: None, path }, op, fifo, buffer)?;
    if let Answer::Opened(opened) = &mut answer
        && matches!(opened.kind, Kind::Regular { .. } | Kind::Directory)
    {
        let open = service.handles.get(owner.node, opened.handle)?;
        open.lasting.store(true, Ordering::Relaxed);
        if !service.names.cover(open.inode.id) {
            opened.status = fs::fstat(&open.fd).map_or(opened.status, attributes::status);
        }
    }
    Ok(answer)
}

/// Describes the files in the directory `path`, for a node that will keep the answers.
pub fn survey<'b>(service: &Service, owner: Owner, path: &[u8], buffer: &'b mut Vec<u8>) -> Outcome<'b> {
    service.names.lease(owner.node);
    let directory = fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    for entry in fs::Dir::read_from(&directory)?.map_while(Result::ok).take(MAX_SURVEY) {
        let name = entry.file_name().to_bytes();
        if let Ok(status) = covered_status(service, directory.as_fd(), name, false)
            && FileType::from_raw_mode(status.stat.mode) != FileType::Symlink
        {
            Surveyed { name: data(name), status }.append_to(buffer);
        }
    }
    Ok(Answer::Data(data(buffer)))
}

/// `fstatat(2)`, after which any change to the file ends the leases on names.
fn covered_status(service: &Service, base: BorrowedFd, path: &[u8], follow: bool) -> io::Result<Status> {
    let look = || fs::statat(base, path, following(follow)).map(attributes::status);
    let status = look()?;
    if service.names.cover(status.stat.id()) { Ok(status) } else { look() }
}

/// Opens again the file behind `old`.
pub fn reopen(
    service: &Arc<Service>,
    owner: Owner,
    old: &Open,
    flags: u32,
    fifo: &mut Option<OwnedFd>,
) -> Outcome<'static> {
    let path = proc_path(&old.fd);
    let flags = flags & !(OFlags::NOFOLLOW | OFlags::CREATE).bits();
    open(service, owner, &Place { directory: None, path: path.as_bytes() }, flags, Creation::default(), fifo)
}

/// `openat(2)`, but that it fails with `EAGAIN` where that would wait for another process.
fn open(
    service: &Arc<Service>,
    owner: Owner,
    place: &Place,
    flags: u32,
    creation: Creation,
    fifo: &mut Option<OwnedFd>,
) -> Outcome<'static> {
    let asked = OFlags::from_bits_retain(flags);
    let waits = !asked.intersects(OFlags::NONBLOCK | OFlags::PATH);
    // iod's buffers are not aligned for O_DIRECT, and no signal is to come here.
    let flags = (asked - OFlags::DIRECT - OFlags::ASYNC) | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    let open = |mode| fs::openat(place.base(), place.path, flags, mode);

    let first_try = fifo.is_none();
    let opened = match fifo.take() {
        Some(fd) => Ok(fd),
        None if flags.contains(OFlags::CREATE) || flags.contains(OFlags::TMPFILE) => place.create(creation, open),
        None => open(Mode::empty()),
    };
    let fd = match opened {
        Err(Errno::NXIO) if waits && place.is_fifo() => return Err(Errno::AGAIN),
        other => other?,
    };
    let stat = fs::fstat(&fd)?;
    // It would be yod's, which takes all that is typed there for rank 0's input, so a reader would wait for ever.
    if is_controlling_terminal(&stat) && !flags.contains(OFlags::PATH) {
        return Err(Errno::NXIO);
    }
    if is_fifo(&stat) {
        if first_try {
            service.retry();
        }
        if waits && flags & OFlags::ACCMODE == OFlags::RDONLY && !has_had_writer(&fd)? {
            *fifo = Some(fd);
            return Err(Errno::AGAIN);
        }
    }

    let opened = service.adopt(owner, fd, Origin::Opened)?;
    if flags.contains(OFlags::TRUNC) {
        service.inodes.get(opened.status.stat.id()).changed(service, owner.node);
    }
    Ok(Answer::Opened(opened))
}

/// Whether this is the device `/dev/tty`.
fn is_controlling_terminal(stat: &fs::Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice && stat.st_rdev == fs::makedev(5, 0)
}

/// Whether a blocking open of this FIFO for reading would have returned by now.
fn has_had_writer(fifo: &OwnedFd) -> io::Result<bool> {
    // tee(2) takes nothing, and like read(2) it gives 0 only when there is neither data nor a writer.
    let (_reader, writer) = pipe::pipe_with(PipeFlags::CLOEXEC)?;
    Ok(pipe::tee(fifo, &writer, 1, SpliceFlags::NONBLOCK) != Ok(0) || streams::events(fifo).contains(PollFlags::HUP))
}

fn change(service: &Service, owner: Owner, place: &Place, change: Change, follow: bool) -> io::Result<()> {
    let pinned = place.pin(follow)?;
    let stat = attributes::status(fs::fstat(&pinned)?).stat;
    let (base, path) = (place.base(), place.path);
    match change {
        Change::Mode(_) if FileType::from_raw_mode(stat.mode) == FileType::Symlink => Err(Errno::OPNOTSUPP),
        Change::Mode(mode) => fs::chmodat(base, path, Mode::from_raw_mode(mode), AtFlags::empty()),
        Change::Owner(user, group) => {
            let (user, group) = attributes::owner(user, group);
            fs::chownat(base, path, user, group, following(follow))
        }
        Change::Times(accessed, modified) => {
            fs::utimensat(base, path, &attributes::timestamps(accessed, modified), following(follow))
        }
        Change::Size(len) => sys::truncate(&proc_path(&pinned), len),
    }?;
    service.inodes.get(stat.id()).changed(service, owner.node);
    Ok(())
}
