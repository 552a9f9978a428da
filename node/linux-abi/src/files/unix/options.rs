//! The options of a Unix socket.

use super::{UnixSocket, port::CAPACITY};
use crate::files::ready::Blocking;
use crate::time::Timeval;
use crate::{Task, errno::Errno};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use linux_raw_sys::net as linux;
use zerocopy::{FromBytes, IntoBytes};

/// What a program has set.
#[derive(Default)]
pub struct Options {
    /// In nanoseconds, or 0 for none.
    receive_timeout: AtomicU64,
    send_timeout: AtomicU64,
    /// These two mean nothing to a Unix socket, but programs set them on every socket.
    reuse_address: AtomicBool,
    keep_alive: AtomicBool,
}

impl Options {
    /// How long a receive or an accept may wait.
    pub fn receiving(&self, task: &Task, nonblocking: bool) -> Blocking {
        blocking(task, nonblocking, self.receive_timeout.load(Relaxed))
    }

    /// How long a send or a connect may wait.
    pub fn sending(&self, task: &Task, nonblocking: bool) -> Blocking {
        blocking(task, nonblocking, self.send_timeout.load(Relaxed))
    }

    /// `setsockopt(2)`. A buffer's size is a wish, and `getsockopt` tells what it really is.
    pub fn set(&self, level: u32, name: u32, value: &[u8]) -> Result<(), Errno> {
        let on = || i32::read_from_prefix(value).map(|(on, _)| on != 0).map_err(|_| Errno::INVAL);
        let time =
            || Timeval::read_from_prefix(value).map_err(|_| Errno::INVAL)?.0.nanoseconds().map_err(|_| Errno::DOM);
        match name {
            _ if level != linux::SOL_SOCKET => return Err(Errno::OPNOTSUPP),
            linux::SO_RCVTIMEO_OLD | linux::SO_RCVTIMEO_NEW => self.receive_timeout.store(time()?, Relaxed),
            linux::SO_SNDTIMEO_OLD | linux::SO_SNDTIMEO_NEW => self.send_timeout.store(time()?, Relaxed),
            linux::SO_REUSEADDR => self.reuse_address.store(on()?, Relaxed),
            linux::SO_KEEPALIVE => self.keep_alive.store(on()?, Relaxed),
            linux::SO_SNDBUF | linux::SO_RCVBUF => _ = on()?,
            _ => return Err(Errno::NOPROTOOPT),
        }
        Ok(())
    }
}

fn blocking(task: &Task, nonblocking: bool, timeout: u64) -> Blocking {
    if nonblocking || timeout == 0 { Blocking::unless(nonblocking) } else { Blocking::Until(task.deadline_in(timeout)) }
}

/// `getsockopt(2)`.
pub fn get(socket: &UnixSocket, task: &Task, level: u32, name: u32) -> Result<Vec<u8>, Errno> {
    let options = &socket.options;
    let time = |timeout: &AtomicU64| Ok(Timeval::from_nanoseconds(timeout.load(Relaxed)).as_bytes().to_vec());
    let number: u32 = match name {
        _ if level != linux::SOL_SOCKET => return Err(Errno::OPNOTSUPP),
        linux::SO_RCVTIMEO_OLD | linux::SO_RCVTIMEO_NEW => return time(&options.receive_timeout),
        linux::SO_SNDTIMEO_OLD | linux::SO_SNDTIMEO_NEW => return time(&options.send_timeout),
        linux::SO_PEERCRED => {
            let user = &task.job().description().user;
            return Ok([socket.peer()?.creator.0, user.uid, user.gid].as_bytes().to_vec());
        }
        linux::SO_TYPE => socket.port.kind,
        linux::SO_DOMAIN => linux::AF_UNIX,
        linux::SO_PROTOCOL | linux::SO_ERROR => 0,
        linux::SO_SNDBUF | linux::SO_RCVBUF => CAPACITY as u32,
        linux::SO_ACCEPTCONN => socket.state.lock().listening.into(),
        linux::SO_REUSEADDR => options.reuse_address.load(Relaxed).into(),
        linux::SO_KEEPALIVE => options.keep_alive.load(Relaxed).into(),
        _ => return Err(Errno::NOPROTOOPT),
    };
    Ok(number.as_bytes().to_vec())
}
