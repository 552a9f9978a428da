//! The system calls on descriptors, paths and sockets.

mod attributes;
mod descriptors;
mod io;
mod names;
mod sockets;

use super::namespace::{Place, resolve};
use super::{epoll, eventfd, pipe, poll, signalfd, timerfd};
use crate::syscall::Call;
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use linux_raw_sys::general::{
    AT_FDCWD as CWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW, O_CREAT, O_TRUNC, O_WRONLY, POSIX_FADV_WILLNEED,
};

/// The address of a path.
type Path = UserPtr<u8>;

/// What `path` names, from `directory`.
fn find(task: &Task, directory: i32, path: Path, flags: u32) -> Result<Place, Errno> {
    resolve(task, directory, &path.read_path(task)?, flags)
}

fn check_flags(flags: u32, known: u32) -> Result<(), Errno> {
    if flags & !known == 0 { Ok(()) } else { Err(Errno::INVAL) }
}

/// The calls on descriptors, paths and sockets. An old call that a newer one includes is written in terms of that.
pub const CALLS: &[Call] = crate::calls![
    read => io::read,
    write => io::write,
    pread64 => io::pread,
    pwrite64 => io::pwrite,
    readv => io::readv,
    writev => io::writev,
    preadv => io::preadv,
    pwritev => io::pwritev,
    preadv2 => io::preadv2,
    pwritev2 => io::pwritev2,
    sendfile[keeps] => io::sendfile,
    copy_file_range[keeps] => io::copy_file_range,
    splice[keeps] => io::splice,
    lseek => io::lseek,
    getdents64 => io::getdents64,
    fallocate => io::fallocate,
    fsync => io::fsync,
    fdatasync => io::fdatasync,
    sync_file_range => io::fdatasync,
    fadvise64 => io::fadvise,
    readahead => |task: &Task, fd| io::fadvise(task, fd, 0, 0, POSIX_FADV_WILLNEED),

    close => descriptors::close,
    close_range => descriptors::close_range,
    dup[keeps] => descriptors::dup,
    dup2[keeps] => descriptors::dup2,
    dup3[keeps] => descriptors::dup3,
    fcntl => descriptors::fcntl,
    flock => descriptors::flock,
    ioctl => descriptors::ioctl,
    memfd_create[keeps] => descriptors::memfd_create,

    openat[keeps] => names::openat,
    open[keeps] => |task: &Task, path, flags, mode| names::openat(task, CWD, path, flags, mode),
    creat[keeps] => |task: &Task, path, mode| names::openat(task, CWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode),
    mkdirat[keeps] => names::mkdirat,
    mkdir[keeps] => |task: &Task, path, mode| names::mkdirat(task, CWD, path, mode),
    mknodat[keeps] => names::mknodat,
    mknod[keeps] => |task: &Task, path, mode| names::mknodat(task, CWD, path, mode),
    symlinkat[keeps] => names::symlinkat,
    symlink[keeps] => |task: &Task, target, path| names::symlinkat(task, target, CWD, path),
    readlinkat => names::readlinkat,
    readlink => |task: &Task, path, buffer, len| names::readlinkat(task, CWD, path, buffer, len),
    linkat[keeps] => names::linkat,
    link[keeps] => |task: &Task, from, to| names::linkat(task, CWD, from, CWD, to, 0),
    unlinkat => names::unlinkat,
    unlink => |task: &Task, path| names::unlinkat(task, CWD, path, 0),
    rmdir => |task: &Task, path| names::unlinkat(task, CWD, path, AT_REMOVEDIR),
    renameat2[keeps] => names::renameat2,
    renameat[keeps] => |task: &Task, old, from, new, to| names::renameat2(task, old, from, new, to, 0),
    rename[keeps] => |task: &Task, from, to| names::renameat2(task, CWD, from, CWD, to, 0),
    getcwd => names::getcwd,
    chdir[keeps] => names::chdir,
    fchdir[keeps] => names::fchdir,
    umask => names::umask,

    newfstatat => attributes::fstatat,
    stat => |task: &Task, path, stat| attributes::fstatat(task, CWD, path, stat, 0),
    lstat => |task: &Task, path, stat| attributes::fstatat(task, CWD, path, stat, AT_SYMLINK_NOFOLLOW),
    fstat => attributes::fstat,
    statx => attributes::statx,
    statfs => attributes::statfs,
    fstatfs => attributes::fstatfs,
    faccessat2 => attributes::faccessat2,
    faccessat => |task: &Task, directory, path, mode| attributes::faccessat2(task, directory, path, mode, 0),
    access => |task: &Task, path, mode| attributes::faccessat2(task, CWD, path, mode, 0),
    fchmodat => attributes::fchmodat,
    chmod => |task: &Task, path, mode| attributes::fchmodat(task, CWD, path, mode),
    fchmod => attributes::fchmod,
    fchownat => attributes::fchownat,
    chown => |task: &Task, path, uid, gid| attributes::fchownat(task, CWD, path, uid, gid, 0),
    lchown => |task: &Task, path, uid, gid| attributes::fchownat(task, CWD, path, uid, gid, AT_SYMLINK_NOFOLLOW),
    fchown => attributes::fchown,
    truncate => attributes::truncate,
    ftruncate => attributes::ftruncate,
    utimensat => attributes::utimensat,
    futimesat => attributes::futimesat,
    utimes => |task: &Task, path, times| attributes::futimesat(task, CWD, path, times),
    utime => attributes::utime,
    getxattr => attributes::extended,
    lgetxattr => attributes::extended,
    fgetxattr => attributes::extended,
    setxattr => attributes::extended,
    lsetxattr => attributes::extended,
    fsetxattr => attributes::extended,
    listxattr => attributes::extended,
    llistxattr => attributes::extended,
    flistxattr => attributes::extended,
    removexattr => attributes::extended,
    lremovexattr => attributes::extended,
    fremovexattr => attributes::extended,

    pipe2[keeps] => pipe::pipe2,
    pipe[keeps] => |task: &Task, fds| pipe::pipe2(task, fds, 0),
    eventfd2[keeps] => eventfd::eventfd2,
    eventfd[keeps] => |task: &Task, count| eventfd::eventfd2(task, count, 0),
    signalfd4[keeps] => signalfd::signalfd4,
    signalfd[keeps] => |task: &Task, fd, mask, size| signalfd::signalfd4(task, fd, mask, size, 0),
    timerfd_create[keeps] => timerfd::create,
    timerfd_settime => timerfd::set,
    timerfd_gettime => timerfd::get,
    poll => poll::poll,
    ppoll => poll::ppoll,
    select => poll::select,
    pselect6 => poll::pselect6,
    epoll_create[keeps] => epoll::create,
    epoll_create1[keeps] => epoll::create1,
    epoll_ctl => epoll::control,
    epoll_wait => epoll::wait,
    epoll_pwait => epoll::pwait,
    epoll_pwait2 => epoll::pwait2,

    socket[keeps] => sockets::socket,
    socketpair[keeps] => sockets::socketpair,
    bind[keeps] => sockets::bind,
    connect[keeps] => sockets::connect,
    listen => sockets::listen,
    accept4[keeps] => sockets::accept4,
    accept[keeps] => |task: &Task, fd, address, len| sockets::accept4(task, fd, address, len, 0),
    shutdown => sockets::shutdown,
    getsockname => sockets::getsockname,
    getpeername => sockets::getpeername,
    getsockopt => sockets::getsockopt,
    setsockopt => sockets::setsockopt,
    sendto => sockets::sendto,
    sendmsg => sockets::sendmsg,
    sendmmsg => sockets::sendmmsg,
    recvfrom => sockets::recvfrom,
    recvmsg => sockets::recvmsg,
];
