//! Which paths the node serves, and finding what a path names.

use super::generated::{self, Generator};
use super::node::{Handle, Node};
use super::spot::Spot;
use super::tmpfs::Tree;
use super::{At, Description, device::Device, path, unix};
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use linux_raw_sys::general::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, NAME_MAX, PATH_MAX};

/// The most symbolic links in one path, as on Linux.
const MAX_LINKS: u32 = 40;

/// The longest that a path may grow, as directories and links are put into it.
const MAX_EXPANDED: usize = 2 * PATH_MAX as usize;

/// The files and names that a job has on this node.
pub struct Namespace {
    /// By tidy absolute path.
    mounts: Vec<(Vec<u8>, Node)>,
    pub(super) tree: Tree,
    pub(super) sockets: unix::Names,
    /// The same on all of the job's nodes. They share the service host's loopback interface, and UCX uses that only
    /// between processes whose ids agree.
    pub(super) boot_id: [u8; 16],
}

impl Namespace {
    /// What `job` starts with.
    pub fn new(job: &wire::job::Job) -> Self {
        let tree = Tree::default();
        let shm = tree.new_root(job, 0o1777);
        let link = |target| Node::Link(Generator::Fixed(target));
        let fixed = [
            ("/proc", generated::PROC),
            ("/sys", generated::SYS),
            ("/dev/shm", Node::Memory(shm.clone())),
            ("/dev/fd", link("/proc/self/fd")),
            ("/dev/stdin", link("/proc/self/fd/0")),
            ("/dev/stdout", link("/proc/self/fd/1")),
            ("/dev/stderr", link("/proc/self/fd/2")),
            ("/etc/mtab", link("/proc/self/mounts")),
        ];
        let devices = Device::ALL.map(|device| (device.path(), Node::Device(device)));
        let mut mounts: Vec<_> = fixed.into_iter().chain(devices).map(|(path, node)| (path.into(), node)).collect();
        let scratch = path::tidy(&job.scratch);
        match scratch.strip_prefix(b"/dev/shm/") {
            Some(inside) => tree.make_path(&shm, job, inside),
            None => mounts.push((scratch, Node::Memory(tree.new_root(job, 0o700)))),
        }
        let boot_id = (u128::from(job.id.0) << u64::BITS | u128::from(job.unix_time)).to_le_bytes();
        Self { mounts, tree, sockets: unix::Names::default(), boot_id }
    }

    /// The paths at which the memory file system is mounted.
    pub(super) fn memory_mounts(&self) -> impl Iterator<Item = &[u8]> {
        self.mounts.iter().filter(|(_, node)| node.inode().is_some()).map(|(path, _)| &path[..])
    }
}

/// What a path names.
pub enum Place {
    /// Something that the host must find.
    Host(HostPath),
    /// A name on the node.
    Node(Spot),
    /// An open file: a descriptor with an empty path, or an entry of `/proc/PID/fd`.
    Open(Arc<Description>),
}

/// A path for the host.
pub struct HostPath {
    /// A directory of the host's, and the path from there.
    relative: Option<(Arc<Description>, Vec<u8>)>,
    absolute: Vec<u8>,
}

impl HostPath {
    /// The path, for a [`FileSystem`](super::FileSystem).
    pub fn at(&self) -> At<'_> {
        match &self.relative {
            Some((directory, path)) => At { directory: Some(&**directory.file()), path },
            None => At { directory: None, path: &self.absolute },
        }
    }

    /// Where it leads if it has no symbolic link.
    pub fn name(&self) -> Vec<u8> {
        path::tidy(&self.absolute)
    }
}

/// How a walk on the node ends.
enum Walked {
    Arrived(Place),
    /// It goes on at this absolute path, after a symbolic link.
    Linked(Vec<u8>),
    /// It goes on at this absolute path, after `..`.
    Climbed(Vec<u8>),
}

/// Finds `path` from `directory`, under the `AT_EMPTY_PATH` and `AT_SYMLINK_NOFOLLOW` of `flags`.
pub fn resolve(task: &Task, directory: i32, path: &[u8], flags: u32) -> Result<Place, Errno> {
    let follow = flags & AT_SYMLINK_NOFOLLOW == 0;
    let mut relative = None;
    let mut walked = match path {
        [] if flags & AT_EMPTY_PATH == 0 => return Err(Errno::NOENT),
        [] if directory != AT_FDCWD => return task.files().get_any(directory).map(Place::Open),
        [b'/', ..] => Walked::Climbed(path.to_vec()),
        _ if directory == AT_FDCWD => {
            let directory = task.files().directory();
            relative = directory.host.map(|host| (host, if path.is_empty() { b"." } else { path }.to_vec()));
            Walked::Climbed(path::join(&directory.path, path))
        }
        _ => {
            let directory = task.files().get_any(directory)?;
            if let Some(handle) = directory.downcast::<Handle>() {
                walk(task, handle.node().clone(), directory.name(), path, follow)?
            } else if directory.name().starts_with(b"/") {
                let absolute = path::join(directory.name(), path);
                relative = Some((directory, path.to_vec()));
                Walked::Climbed(absolute)
            } else {
                return Err(Errno::NOTDIR);
            }
        }
    };
    let mounts = &task.job().namespace().mounts;
    let mut links = 0;
    loop {
        links += u32::from(matches!(walked, Walked::Linked(_)));
        let absolute = match walked {
            Walked::Arrived(place) => return Ok(place),
            Walked::Linked(_) if links > MAX_LINKS => return Err(Errno::LOOP),
            Walked::Linked(absolute) | Walked::Climbed(absolute) => absolute,
        };
        if absolute.len() > MAX_EXPANDED {
            return Err(Errno::NAMETOOLONG);
        }
        let mounted = |here: &[u8]| mounts.iter().find(|(path, _)| path == here);
        let Some(((here, root), rest)) = path::find_mount(&absolute, mounted) else {
            return Ok(Place::Host(HostPath { relative, absolute }));
        };
        relative = None;
        walked = walk(task, root.clone(), here, rest, follow)?;
    }
}

/// Follows `rest` from `node`, which is at the tidy path `here`.
fn walk(task: &Task, node: Node, here: &[u8], mut rest: &[u8], follow: bool) -> Result<Walked, Errno> {
    let mut spot = Spot { node: Some(node), parent: None, path: here.to_vec(), wants_directory: false };
    loop {
        if let Some(node) = spot.node.as_ref().filter(|node| node.is_link() && (follow || !rest.is_empty())) {
            if let (Node::Descriptor(description), []) = (node, rest) {
                return Ok(Walked::Arrived(Place::Open(description.clone())));
            }
            return Ok(Walked::Linked([&path::join(path::parent(&spot.path), &node.target(task)?), rest].concat()));
        }
        if !rest.is_empty() && spot.node.as_ref().is_some_and(|node| !node.is_directory()) {
            return Err(Errno::NOTDIR);
        }
        let Some((name, after)) = path::first_name(rest) else {
            return Ok(Walked::Arrived(Place::Node(Spot { wants_directory: !rest.is_empty(), ..spot })));
        };
        let directory = spot.node()?;
        (spot.parent, spot.node) = match name {
            b"." => (None, Some(directory.clone())),
            b".." => return Ok(Walked::Climbed([path::parent(&spot.path), b"/.", after].concat())),
            _ if name.len() > NAME_MAX as usize || spot.path.len() > MAX_EXPANDED => return Err(Errno::NAMETOOLONG),
            _ => (directory.inode().cloned(), directory.child(task, name)?),
        };
        path::step(&mut spot.path, name);
        rest = after;
    }
}
