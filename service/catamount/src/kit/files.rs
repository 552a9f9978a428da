//! Where the headers and libraries are, and putting them under a prefix.

use crate::image::{self, HEADERS, LIBRARIES};
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Each package's file, what it is, and its libraries.
const PACKAGES: [(&str, &str, &str); 3] = [
    ("portals4", "Portals 4 and PMI-1", "-lportals"),
    ("portals", "Portals 4 and PMI-1", "-lportals"),
    ("shmem", "OpenSHMEM", "-lshmem"),
];

/// The directories that a compiler needs.
#[derive(Debug)]
pub struct Places {
    /// Of the headers.
    pub headers: PathBuf,
    /// Of the libraries.
    pub libraries: PathBuf,
}

impl Places {
    /// Those that were installed with this program, or else private ones.
    pub fn find() -> io::Result<Self> {
        let program = std::env::current_exe()?;
        if let Some(installed) = program.ancestors().nth(2).map(Self::under).filter(Self::are_ours) {
            return Ok(installed);
        }
        Ok(Self { headers: image::unpack_headers()?, libraries: image::unpack_libraries()? })
    }

    fn under(prefix: &Path) -> Self {
        Self { headers: prefix.join("include"), libraries: prefix.join("lib") }
    }

    /// Each file, and what it should hold.
    fn files(&self) -> impl Iterator<Item = (PathBuf, &'static [u8])> {
        let headers = HEADERS.iter().map(|&(name, contents)| (self.headers.join(name), contents));
        headers.chain(LIBRARIES.iter().map(|&(name, contents)| (self.libraries.join(name), contents)))
    }

    /// Another version, or another OpenSHMEM, may be installed there.
    fn are_ours(&self) -> bool {
        self.files().all(|(path, contents)| fs::read(path).is_ok_and(|found| found == contents))
    }
}

/// Writes `include/` and `lib/` under `prefix`. They may be moved afterwards.
pub fn install(prefix: &Path) -> io::Result<()> {
    let places = Places::under(prefix);
    places.files().try_for_each(|(path, contents)| replace(&path, contents))?;
    for (name, description, libraries) in PACKAGES {
        let text = format!(
            "prefix=${{pcfiledir}}/../..\nincludedir=${{prefix}}/include\nlibdir=${{prefix}}/lib\n\n\
             Name: {name}\nDescription: Catamount's {description}\nVersion: {}\n\
             Cflags: -I${{includedir}}\nLibs: -L${{libdir}} -Wl,-rpath,${{libdir}} {libraries}\n",
            env!("CARGO_PKG_VERSION")
        );
        replace(&places.libraries.join(format!("pkgconfig/{name}.pc")), text.as_bytes())?;
    }
    // For makefiles that say `-lpmi`. Another PMI library keeps its name.
    match symlink("libportals.so", places.libraries.join("libpmi.so")) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}

/// Writes a file that all may read, and its directories. In one step, since a running job may have the old file mapped.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
    let mut draft = NamedTempFile::new_in(directory)?;
    draft.write_all(contents)?;
    draft.persist(path)?.set_permissions(Permissions::from_mode(0o644))
}
