//! Operations on a name that the node serves.

use super::generated::Text;
use super::node::{Handle, Node};
use super::tmpfs::{Body, Inode, Name};
use super::{Creation, File, OpenFlags, Stat, metadata, path};
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use linux_raw_sys::general::{W_OK, X_OK};

/// A name on the node. Its directory exists, though its file may not.
pub struct Spot {
    /// The file.
    pub node: Option<Node>,
    /// The directory, if names can be added to it and this one removed.
    pub parent: Option<Arc<Inode>>,
    /// The tidy absolute path.
    pub path: Vec<u8>,
    /// Whether it was written with a slash at the end.
    pub wants_directory: bool,
}

impl Spot {
    /// The file.
    pub fn node(&self) -> Result<&Node, Errno> {
        self.node.as_ref().ok_or(Errno::NOENT)
    }

    /// `lstat(2)`.
    pub fn stat(&self, task: &Task) -> Result<Stat, Errno> {
        Ok(self.node()?.stat(task, &self.path))
    }

    /// The name, if the task may change its directory.
    pub fn name(&self, task: &Task) -> Result<Name<'_>, Errno> {
        let is_mount = self.node.as_ref().is_some_and(|node| node.inode().is_some());
        let directory = self.parent.as_ref().ok_or(if is_mount { Errno::BUSY } else { Errno::ACCESS })?;
        metadata::check_access(task, &directory.stat(), W_OK | X_OK)?;
        Ok(Name { directory, name: &self.path[path::parent(&self.path).len() + 1..] })
    }

    /// Makes a file here.
    pub fn create(&self, task: &Task, body: Body, creation: Creation) -> Result<Arc<Inode>, Errno> {
        let inode = Inode::create(task, body, creation);
        self.link(task, &inode)?;
        Ok(inode)
    }

    /// Gives `inode` this name.
    pub fn link(&self, task: &Task, inode: &Arc<Inode>) -> Result<(), Errno> {
        if self.node.is_some() {
            return Err(Errno::EXIST);
        }
        if self.wants_directory && !inode.is_directory() {
            return Err(Errno::NOENT);
        }
        task.job().namespace().tree.insert(task, self.name(task)?, inode)
    }

    /// `open(2)`. `None` if another thread has made the file since the name was looked up.
    pub fn open(&self, task: &Task, flags: OpenFlags, creation: Creation) -> Result<Option<Arc<dyn File>>, Errno> {
        let exclusive = flags.contains(OpenFlags::CREAT | OpenFlags::EXCL);
        if self.node.is_none() && flags.contains(OpenFlags::CREAT) {
            return match self.create(task, Body::regular(task), creation) {
                Err(_) if self.wants_directory => Err(Errno::ISDIR),
                Err(Errno::EXIST) if !exclusive => Ok(None),
                made => made?.open(task, flags - OpenFlags::TRUNC).map(Some),
            };
        }
        let node = self.node()?;
        if exclusive {
            return Err(Errno::EXIST);
        }
        if flags.contains(OpenFlags::DIRECTORY) && !node.is_directory() {
            return Err(Errno::NOTDIR);
        }
        if flags.contains(OpenFlags::PATH) {
            return Ok(Some(Arc::new(Handle::new(node.clone(), &self.path))));
        }
        if flags.contains(OpenFlags::TMPFILE) {
            metadata::check_access(task, &node.inode().ok_or(Errno::OPNOTSUPP)?.stat(), W_OK | X_OK)?;
            return Inode::create(task, Body::regular(task), creation).open(task, flags).map(Some);
        }
        let writes = flags.access() & W_OK != 0;
        if node.is_directory() && (writes || flags.contains(OpenFlags::CREAT)) {
            return Err(Errno::ISDIR);
        }
        metadata::check_access(task, &self.stat(task)?, flags.access())?;
        Ok(Some(match node {
            _ if node.is_link() => return Err(Errno::LOOP),
            Node::Memory(inode) if !inode.is_directory() => inode.open(task, flags)?,
            Node::Device(device) => Arc::new(*device),
            Node::Text(_) if writes => return Err(Errno::ACCESS),
            Node::Text(generator) => Arc::new(Text::new(*generator, self.stat(task)?, node.stat_fs(task, &self.path))),
            _ => Arc::new(Handle::new(node.clone(), &self.path)),
        }))
    }
}
