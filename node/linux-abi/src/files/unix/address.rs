//! The names of Unix sockets.

use super::Port;
use crate::files::namespace::{Place, resolve};
use crate::files::tmpfs::Body;
use crate::files::{metadata, open::creation};
use crate::{Task, errno::Errno};
use alloc::sync::{Arc, Weak};
use alloc::{collections::BTreeMap, format, vec::Vec};
use linux_raw_sys::general::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, W_OK};
use linux_raw_sys::net::{AF_UNIX, sockaddr_un};

/// How every address starts, and the whole address of a socket that has no name.
pub const UNNAMED: &[u8] = &(AF_UNIX as u16).to_ne_bytes();

/// The abstract names that are bound on the node.
#[derive(Default)]
pub struct Names(spin::Mutex<BTreeMap<Vec<u8>, Weak<Port>>>);

#[derive(Debug, PartialEq, Eq)]
enum Address<'a> {
    Unnamed,
    /// With its leading zero.
    Abstract(&'a [u8]),
    Path(&'a [u8]),
}

fn parse(address: &[u8]) -> Result<Address<'_>, Errno> {
    let name = address.strip_prefix(UNNAMED).filter(|_| address.len() <= size_of::<sockaddr_un>());
    Ok(match name.ok_or(Errno::INVAL)? {
        [] => Address::Unnamed,
        name @ [0, ..] => Address::Abstract(name),
        name => Address::Path(name.split(|&byte| byte == 0).next().unwrap_or(name)),
    })
}

/// Makes `address` lead to `port`, and returns it as `getsockname` gives it. With no name, it makes one up.
pub fn bind(task: &Task, address: &[u8], port: &Arc<Port>) -> Result<Vec<u8>, Errno> {
    let claim = |name: &[u8]| {
        let mut names = task.job().namespace().sockets.0.lock();
        names.retain(|_, port| port.upgrade().is_some_and(|port| !port.inbox().closed));
        if names.contains_key(name) {
            return Err(Errno::ADDRINUSE);
        }
        names.insert(name.to_vec(), Arc::downgrade(port));
        Ok([UNNAMED, name].concat())
    };
    match parse(address)? {
        Address::Unnamed => loop {
            if let Ok(address) = claim(format!("\0{:05x}", metadata::unique_number() % (1 << 20)).as_bytes()) {
                return Ok(address);
            }
        },
        Address::Abstract(name) => claim(name),
        Address::Path(path) => {
            // A name on the host could not lead back to the node.
            let Place::Node(spot) = resolve(task, AT_FDCWD, path, AT_SYMLINK_NOFOLLOW)? else {
                return Err(Errno::OPNOTSUPP);
            };
            match spot.create(task, Body::Socket(Arc::downgrade(port)), creation(task, 0o777)) {
                Ok(_) => Ok([UNNAMED, path, b"\0"].concat()),
                Err(Errno::EXIST) => Err(Errno::ADDRINUSE),
                Err(errno) => Err(errno),
            }
        }
    }
}

/// The socket that `address` leads to. None of the host's can be reached.
pub fn find(task: &Task, address: &[u8]) -> Result<Arc<Port>, Errno> {
    let port = match parse(address)? {
        Address::Unnamed => return Err(Errno::INVAL),
        Address::Abstract(name) => task.job().namespace().sockets.0.lock().get(name).and_then(Weak::upgrade),
        Address::Path(path) => {
            let Place::Node(spot) = resolve(task, AT_FDCWD, path, 0)? else { return Err(Errno::NOENT) };
            metadata::check_access(task, &spot.stat(task)?, W_OK)?;
            match spot.node()?.inode().map(|inode| inode.body()) {
                Some(Body::Socket(port)) => port.upgrade(),
                _ => None,
            }
        }
    };
    port.filter(|port| !port.inbox().closed).ok_or(Errno::CONNREFUSED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_ends_at_a_zero_and_an_abstract_name_does_not() {
        assert_eq!(parse(b"\x01\0"), Ok(Address::Unnamed));
        assert_eq!(parse(b"\x01\0/a\0junk"), Ok(Address::Path(b"/a")));
        assert_eq!(parse(b"\x01\0\0a\0b"), Ok(Address::Abstract(b"\0a\0b")));
        assert_eq!(parse(b"\x02\0/a"), Err(Errno::INVAL));
        assert_eq!(parse(b"\x01"), Err(Errno::INVAL));
    }
}
