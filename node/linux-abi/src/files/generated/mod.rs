//! `/proc` and `/sys`. They describe this node, never the host, and take no memory until they are read.

mod caches;
mod cpuinfo;
mod machine;
mod process;
mod topology;

use super::node::Node;
use super::{File, Seek, Sink, Stat, StatFs, Transfer, metadata};
use crate::wait::Mutex;
use crate::{Task, errno::Errno};
use alloc::{borrow::Cow, vec::Vec};

/// `/proc`.
pub const PROC: Node = Node::Directory(machine::proc, 0);

/// `/sys`.
pub const SYS: Node = Node::Directory(topology::sys, 0);

/// The entries of a directory.
pub type Listing = Vec<(Cow<'static, str>, Node)>;

/// Makes a file's text, or a link's target.
#[derive(Clone, Copy)]
pub enum Generator {
    /// It is always this.
    Fixed(&'static str),
    /// This function makes it, for the process, thread or core with this number.
    Made(fn(&Task, u32) -> Result<Vec<u8>, Errno>, u32),
}

impl Generator {
    /// The text as it is now.
    pub fn generate(self, task: &Task) -> Result<Vec<u8>, Errno> {
        match self {
            Self::Fixed(text) => Ok(text.into()),
            Self::Made(make, key) => make(task, key),
        }
    }
}

fn listing<const N: usize>(entries: [(&'static str, Node); N]) -> Result<Listing, Errno> {
    Ok(entries.into_iter().map(|(name, node)| (name.into(), node)).collect())
}

fn fixed(text: &'static str) -> Node {
    Node::Text(Generator::Fixed(text))
}

fn text(make: fn(&Task, u32) -> Result<Vec<u8>, Errno>, key: u32) -> Node {
    Node::Text(Generator::Made(make, key))
}

/// A directory with these entries, which may use the `key` that it was given.
macro_rules! directory {
    ($key:ident = $value:expr; $($name:literal => $node:expr),* $(,)?) => {
        Node::Directory(|_, $key| $crate::files::generated::listing([$(($name, $node)),*]), $value)
    };
    ($($name:literal => $node:expr),* $(,)?) => { directory![_key = 0; $($name => $node),*] };
}
use directory;

/// An open file. Its text is made whenever it is read from the start, so that the rest agrees with that.
pub struct Text {
    generator: Generator,
    stat: Stat,
    stat_fs: StatFs,
    reading: Mutex<Reading>,
}

#[derive(Default)]
struct Reading {
    position: u64,
    text: Option<Vec<u8>>,
}

impl Text {
    /// Opens the file that `generator` makes.
    pub fn new(generator: Generator, stat: Stat, stat_fs: StatFs) -> Self {
        Self { generator, stat, stat_fs, reading: Mutex::default() }
    }
}

impl File for Text {
    fn stat(&self, _: &Task) -> Result<Stat, Errno> {
        Ok(self.stat)
    }

    fn stat_fs(&self, _: &Task) -> Result<StatFs, Errno> {
        Ok(self.stat_fs)
    }

    fn read(&self, task: &Task, sink: &mut Sink, how: Transfer) -> Result<usize, Errno> {
        let Reading { position, text } = &mut *self.reading.lock(task)?;
        let offset = how.offset.unwrap_or(*position);
        let text = match text {
            Some(text) if offset > 0 => text,
            _ if task.platform().heap_is_low() => return Err(Errno::NOMEM),
            _ => text.insert(self.generator.generate(task)?),
        };
        let rest = text.get(offset as usize..).unwrap_or_default();
        let len = rest.len().min(sink.len());
        sink.write(0, &rest[..len])?;
        if how.offset.is_none() {
            *position += len as u64;
        }
        Ok(len)
    }

    fn seek(&self, task: &Task, to: Seek) -> Result<u64, Errno> {
        let position = &mut self.reading.lock(task)?.position;
        *position = metadata::seek(*position, 0, to)?;
        Ok(*position)
    }
}
