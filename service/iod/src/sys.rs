//! The system calls that rustix lacks, or that must take a node's bytes as they are. All of iod's `unsafe` is here.

use crate::sockets::PlainOption;
use rustix::fs::Mode;
use rustix::io::{self, Errno};
use rustix::thread::UnshareFlags;
use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::ptr;
use wire::io::ioctl::{self, IFREQ, MAX_INTERFACES, Shape};
use wire::io::{Lock, LockKind, LockOwner};

/// The result of a libc function that fails with -1.
fn checked(result: impl TryInto<usize>) -> io::Result<usize> {
    result.try_into().map_err(|_| Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO))
}

/// Keeps signals from the calling thread, so that no call is interrupted and `SIGXFSZ` becomes `EFBIG`.
pub fn block_signals() {
    let mut all = MaybeUninit::uninit();
    // SAFETY: sigfillset initialises the set before pthread_sigmask reads it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), ptr::null_mut());
    }
}

/// Sets a file creation mask for the calling thread alone. A container may forbid that, and then this gives false.
pub fn set_thread_umask(umask: Mode) -> bool {
    thread_local! {
        // SAFETY: only unsharing the descriptor table is unsound, and this unshares the directories and the mask.
        static UNSHARED: bool = unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS) }.is_ok();
    }
    UNSHARED.with(|&unshared| unshared.then(|| rustix::process::umask(umask)).is_some())
}

/// `close(2)`, with its error.
pub fn close(fd: OwnedFd) -> io::Result<()> {
    // SAFETY: the descriptor was ours, and is not used again.
    checked(unsafe { libc::close(fd.into_raw_fd()) }).map(drop)
}

/// `truncate(2)`.
pub fn truncate(path: &str, len: u64) -> io::Result<()> {
    let path = CString::new(path).map_err(|_| Errno::INVAL)?;
    // SAFETY: the path is terminated.
    checked(unsafe { libc::truncate(path.as_ptr(), len as i64) }).map(drop)
}

/// `getdents64(2)`.
pub fn getdents(fd: &OwnedFd, buffer: &mut [u8]) -> io::Result<usize> {
    // SAFETY: the kernel writes at most the length that it is given.
    checked(unsafe { libc::syscall(libc::SYS_getdents64, fd.as_raw_fd(), buffer.as_mut_ptr(), buffer.len()) })
}

fn lock_call(fd: &OwnedFd, command: i32, lock: &Lock) -> io::Result<libc::flock> {
    let (&start, &end) = (lock.range.start(), lock.range.end());
    if start > end || end > Lock::END {
        return Err(Errno::INVAL);
    }
    let l_type = match lock.kind {
        LockKind::Unlock => libc::F_UNLCK,
        LockKind::Shared => libc::F_RDLCK,
        LockKind::Exclusive => libc::F_WRLCK,
    } as i16;
    let l_len = if end == Lock::END { 0 } else { (end - start + 1) as i64 };
    let mut raw = libc::flock { l_type, l_whence: libc::SEEK_SET as i16, l_start: start as i64, l_len, l_pid: 0 };
    // SAFETY: both commands that come here take a struct flock.
    checked(unsafe { libc::fcntl(fd.as_raw_fd(), command, &raw mut raw) })?;
    Ok(raw)
}

/// `F_OFD_SETLK`.
pub fn set_lock(fd: &OwnedFd, lock: &Lock) -> io::Result<()> {
    lock_call(fd, libc::F_OFD_SETLK, lock).map(drop)
}

/// `F_OFD_GETLK`.
pub fn get_lock(fd: &OwnedFd, lock: &Lock) -> io::Result<Option<Lock>> {
    let found = lock_call(fd, libc::F_OFD_GETLK, lock)?;
    let kind = match found.l_type.into() {
        libc::F_RDLCK => LockKind::Shared,
        libc::F_WRLCK => LockKind::Exclusive,
        _ => return Ok(None),
    };
    let start = found.l_start as u64;
    let end = if found.l_len == 0 { Lock::END } else { start + found.l_len as u64 - 1 };
    let owner = u32::try_from(found.l_pid).map_or(LockOwner::Opening, LockOwner::Process);
    Ok(Some(Lock { owner, kind, range: start..=end }))
}

/// `ioctl(2)`, for the requests whose shape is known. It gives what the call wrote.
pub fn ioctl(fd: &OwnedFd, request: u32, given: &[u8]) -> io::Result<Vec<u8>> {
    let (fd, shape) = (fd.as_raw_fd(), ioctl::shape(request).ok_or(Errno::NOTTY)?);
    match shape {
        Shape::Number => {
            let number = u64::from_le_bytes(given.try_into().map_err(|_| Errno::INVAL)?);
            // SAFETY: this request takes a number, not an address.
            checked(unsafe { libc::ioctl(fd, request.into(), number) })?;
            Ok(Vec::new())
        }
        Shape::Structure { input, .. } if given.len() != input => Err(Errno::INVAL),
        Shape::Structure { input, output } => {
            let mut structure = given.to_vec();
            structure.resize(input.max(output), 0);
            // SAFETY: this request touches one flat structure, of the size that its shape gives.
            checked(unsafe { libc::ioctl(fd, request.into(), structure.as_mut_ptr()) })?;
            structure.truncate(output);
            Ok(structure)
        }
        Shape::Interfaces => {
            let mut array = vec![0u8; MAX_INTERFACES * IFREQ];
            let ifc_ifcu = libc::__c_anonymous_ifc_ifcu { ifcu_buf: array.as_mut_ptr().cast() };
            let mut list = libc::ifconf { ifc_len: array.len() as i32, ifc_ifcu };
            // SAFETY: the request takes a struct ifconf, and this one describes `array`.
            checked(unsafe { libc::ioctl(fd, request.into(), &raw mut list) })?;
            array.truncate(list.ifc_len as usize);
            Ok(array)
        }
    }
}

/// Runs `call` with room for an address and its length, and gives its result and that address.
fn with_address(call: impl FnOnce(*mut libc::sockaddr, &mut u32) -> isize) -> io::Result<(usize, Vec<u8>)> {
    let mut address = vec![0u8; size_of::<libc::sockaddr_storage>()];
    let mut len = address.len() as u32;
    let result = checked(call(address.as_mut_ptr().cast(), &mut len))?;
    address.truncate(len as usize);
    Ok((result, address))
}

/// `recvfrom(2)`, without waiting.
pub fn receive(fd: &OwnedFd, buffer: &mut [u8], flags: i32) -> io::Result<(usize, Vec<u8>)> {
    let (start, len, flags) = (buffer.as_mut_ptr().cast(), buffer.len(), flags | libc::MSG_DONTWAIT);
    // SAFETY: each pointer comes with the length of its buffer.
    with_address(|from, from_len| unsafe { libc::recvfrom(fd.as_raw_fd(), start, len, flags, from, from_len) })
}

/// `sendto(2)`, without waiting or raising a signal.
pub fn send(fd: &OwnedFd, bytes: &[u8], flags: i32, to: Option<&[u8]>) -> io::Result<usize> {
    let (to, to_len) = to.map_or((ptr::null(), 0), |to| (to.as_ptr().cast(), to.len() as u32));
    let flags = flags | libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    // SAFETY: each pointer comes with the length of its buffer.
    checked(unsafe { libc::sendto(fd.as_raw_fd(), bytes.as_ptr().cast(), bytes.len(), flags, to, to_len) })
}

/// `accept4(2)`: a non-blocking connection, and its peer's address.
pub fn accept(fd: &OwnedFd) -> io::Result<(OwnedFd, Vec<u8>)> {
    let flags = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the pointer comes with the length of its buffer.
    let (new, peer) = with_address(|peer, len| unsafe { libc::accept4(fd.as_raw_fd(), peer, len, flags) } as isize)?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok((unsafe { OwnedFd::from_raw_fd(new as i32) }, peer))
}

/// `getpeername(2)` or `getsockname(2)`.
pub fn address(fd: &OwnedFd, peer: bool) -> io::Result<Vec<u8>> {
    let call = if peer { libc::getpeername } else { libc::getsockname };
    // SAFETY: the pointer comes with the length of its buffer.
    Ok(with_address(|address, len| unsafe { call(fd.as_raw_fd(), address, len) } as isize)?.1)
}

/// `bind(2)`.
pub fn bind(fd: &OwnedFd, address: &[u8]) -> io::Result<()> {
    // SAFETY: the pointer comes with the length of its buffer.
    checked(unsafe { libc::bind(fd.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) }).map(drop)
}

/// `connect(2)`.
pub fn connect(fd: &OwnedFd, address: &[u8]) -> io::Result<()> {
    // SAFETY: the pointer comes with the length of its buffer.
    checked(unsafe { libc::connect(fd.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) }).map(drop)
}

/// `getsockopt(2)`, into at most `len` bytes.
pub fn option(fd: &OwnedFd, option: PlainOption, mut len: u32) -> io::Result<Vec<u8>> {
    let (level, name) = option.parts();
    let mut value = vec![0u8; len as usize];
    // SAFETY: the pointer comes with the length of its buffer, and the value holds no further pointer.
    checked(unsafe { libc::getsockopt(fd.as_raw_fd(), level, name, value.as_mut_ptr().cast(), &raw mut len) })?;
    value.truncate(len as usize);
    Ok(value)
}

/// `setsockopt(2)`.
pub fn set_option(fd: &OwnedFd, option: PlainOption, value: &[u8]) -> io::Result<()> {
    let (level, name) = option.parts();
    // SAFETY: the pointer comes with the length of its buffer, and the value holds no further pointer.
    checked(unsafe { libc::setsockopt(fd.as_raw_fd(), level, name, value.as_ptr().cast(), value.len() as u32) })
        .map(drop)
}
