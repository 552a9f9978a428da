//! What a machine of real nodes keeps from one boot to the next: its key, its address, and its nodes' ids.

use super::{Directory, Error, node_file};
use crate::{Node, host};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddrV4;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};
use std::{env, fmt, process};

/// The variable that names the directory.
pub const VARIABLE: &str = "CNW_STATE";

/// Ids end here. The daemon keeps a connection to each node, and tells each of every job.
pub const MAX_NODES: u32 = 16_384;

const KEY: &str = "key";
const ADDRESS: &str = "address";
const NODES: &str = "nodes";

/// An Ethernet address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mac(pub [u8; 6]);

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

/// A private directory that outlasts the host's boot.
#[derive(Debug)]
pub struct Registry {
    path: PathBuf,
    directory: Directory,
}

impl Registry {
    /// Opens this user's, and first makes it if need be.
    pub fn from_environment() -> Result<Self, Error> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let base = || variable("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")));
        let path = variable(VARIABLE).or_else(|| Some(base()?.join("catamount")));
        let path = path.ok_or_else(|| Error::Refused(format!("there is no home for the key; set {VARIABLE}")))?;
        Self::open(&path::absolute(path)?)
    }

    fn open(path: &Path) -> Result<Self, Error> {
        match Directory::create(path) {
            Ok(directory) => Ok(Self { path: path.into(), directory }),
            Err(Error::NotPrivate(_, why)) => {
                Err(Error::Refused(format!("the key's directory {path:?} {why}; set {VARIABLE} to a private one")))
            }
            Err(Error::Directory(_, cause)) => Err(Error::State(path.into(), cause)),
            Err(other) => Err(other),
        }
    }

    /// Takes it for one machine, for as long as it is open.
    pub(super) fn lock(&self) -> Result<(), Error> {
        self.directory.lock().map_err(|error| match error {
            Error::AlreadyUp(path) => Error::Refused(format!(
                "another machine already listens with the key in {path:?}; set {VARIABLE} to another directory"
            )),
            other => other,
        })
    }

    /// The machine's key. The first call makes it.
    pub fn key(&self) -> Result<[u8; 16], Error> {
        self.read_key().map_err(|cause| self.error(KEY, cause))
    }

    fn read_key(&self) -> io::Result<[u8; 16]> {
        let path = self.directory.file(KEY);
        if !path.try_exists()? {
            let draft = self.draft(&format!("{:032x}\n", u128::from_be_bytes(host::random()?)))?;
            // Of two that make a key at once, both must get the same.
            let linked = fs::hard_link(&draft, &path);
            fs::remove_file(draft)?;
            linked.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
        }
        let (mut file, mut text) = (File::open(path)?, String::new());
        if file.metadata()?.mode() & 0o077 != 0 {
            return Err(io::Error::other("others have access to it; run chmod 600 on it, or remove it for a new key"));
        }
        file.read_to_string(&mut text)?;
        let key = u128::from_str_radix(text.trim(), 16).ok().filter(|_| text.trim().len() == 32);
        key.map(u128::to_be_bytes).ok_or_else(|| io::Error::other("it does not hold 32 hexadecimal digits"))
    }

    /// Where the machine last listened, if it ever has.
    pub fn address(&self) -> Result<Option<SocketAddrV4>, Error> {
        let parse = |text: String| text.trim().parse().map_err(|cause| self.error(ADDRESS, io::Error::other(cause)));
        self.read(ADDRESS)?.map(parse).transpose()
    }

    pub(super) fn set_address(&self, address: SocketAddrV4) -> Result<(), Error> {
        self.write(ADDRESS, &format!("{address}\n"))
    }

    /// The nodes that have ever joined, as they were then.
    pub(super) fn nodes(&self) -> Result<BTreeMap<Mac, Node>, Error> {
        let text = self.read(NODES)?.unwrap_or_default();
        node_file::parse(&text).map_err(|cause| self.error(NODES, io::Error::other(cause)))
    }

    pub(super) fn set_nodes(&self, nodes: impl Iterator<Item = (Mac, Node)>) -> Result<(), Error> {
        self.write(NODES, &node_file::revise(self.read(NODES)?.as_deref(), nodes.collect()))
    }

    fn read(&self, name: &str) -> Result<Option<String>, Error> {
        match fs::read_to_string(self.directory.file(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|cause| self.error(name, cause)),
        }
    }

    fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        let written = self.draft(text).and_then(|draft| fs::rename(draft, self.directory.file(name)));
        written.map_err(|cause| self.error(name, cause))
    }

    /// A private file that holds `text`, and would after a power cut.
    fn draft(&self, text: &str) -> io::Result<PathBuf> {
        let path = self.directory.file(&format!("draft.{}", process::id()));
        _ = fs::remove_file(&path);
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        file.write_all(text.as_bytes()).and_then(|()| file.sync_data()).inspect_err(|_| _ = fs::remove_file(&path))?;
        Ok(path)
    }

    fn error(&self, name: &str, cause: io::Error) -> Error {
        Error::State(self.path.join(name), cause)
    }
}
