//! What runs on nodes. It is built into this program, so an installed copy needs no checkout.

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, iter};
use tempfile::NamedTempFile;

macro_rules! built {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/node/", $name))
    };
}

/// What a qk node boots.
pub const QK: machine::Image = machine::Image { kernel: built!("qk.elf"), pct: built!("pct.elf") };

/// The name of the library that is preloaded into ranks.
pub const SMARTMAP: &str = "libsmartmap.so";

/// The libraries that ranks load, by name.
pub static LIBRARIES: [(&str, &[u8]); 4] = [
    ("libportals.so", built!("libportals.so")),
    ("libcatamount-fi.so", built!("libcatamount-fi.so")),
    ("libshmem.so", built!("libshmem.so")),
    (SMARTMAP, built!("libsmartmap.so")),
];

/// The headers of those libraries, by their paths under `include`.
pub static HEADERS: &[(&str, &[u8])] = &include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// Makes sure that the ranks' libraries are in a private directory named by their hash, and returns it.
pub fn unpack_libraries() -> io::Result<PathBuf> {
    unpack_anywhere(env!("CATAMOUNT_LIBRARIES_HASH"), &LIBRARIES)
}

/// Likewise for the headers.
pub fn unpack_headers() -> io::Result<PathBuf> {
    unpack_anywhere(concat!(env!("CATAMOUNT_LIBRARIES_HASH"), "/include"), HEADERS)
}

fn unpack_anywhere(name: &str, files: &[(&str, &[u8])]) -> io::Result<PathBuf> {
    let mut problems = Vec::new();
    for home in homes() {
        match unpack(&home, name, files) {
            Ok(directory) => return Ok(directory),
            Err(error) => problems.push(format!("{}: {error}", home.display())),
        }
    }
    Err(io::Error::other(format!("{}; set XDG_CACHE_HOME to a directory of your own", problems.join("; "))))
}

/// The one directory of the host that users keep files in and a qk node has its own of.
pub const NODES_OWN: &str = "/dev/shm";

/// Where this user's directory might be, best first.
fn homes() -> impl Iterator<Item = PathBuf> {
    let variable =
        |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute() && !path.starts_with(NODES_OWN));
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    // Under `sudo`, the home may be another user's, who could not remove what we left.
    let is_mine = |path: &PathBuf| {
        path.ancestors().find_map(|path| path.metadata().ok()).is_some_and(|found| found.uid() == geteuid().as_raw())
    };
    let own = cache.into_iter().filter(is_mine).map(|cache| cache.join("catamount"));
    let shared = iter::once(variable("TMPDIR")).flatten().chain(["/tmp", "/var/tmp"].map(PathBuf::from));
    own.chain(shared.map(|shared| shared.join(format!("catamount-{}", geteuid().as_raw()))))
}

/// Each file appears whole or not at all, so any number of yods can do this at once.
fn unpack(home: &Path, hash: &str, files: &[(&str, &[u8])]) -> io::Result<PathBuf> {
    if home.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD cannot hold a path with a space or a colon"));
    }
    let create = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
    create(home)?;
    let found = home.symlink_metadata()?;
    if !found.is_dir() || found.uid() != geteuid().as_raw() || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("others could change what is in it"));
    }
    if statvfs(home)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("its file system is mounted noexec"));
    }
    let directory = home.join(hash);
    create(&directory)?;
    for (name, contents) in files {
        let path = directory.join(name);
        // A cleaner of old files, or a crash of the host, can leave some missing or short.
        if !fs::metadata(&path).is_ok_and(|file| file.len() == contents.len() as u64) {
            create(path.parent().unwrap_or(&directory))?;
            let mut draft = NamedTempFile::new_in(&directory)?;
            draft.write_all(contents)?;
            draft.persist(path)?;
        }
    }
    Ok(directory)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;
    use std::thread;

    #[test]
    fn racing_unpackers_all_see_whole_files_and_damage_is_mended() {
        let (root, contents) = (tempfile::tempdir().unwrap(), vec![7; 1 << 20]);
        let check = || {
            let file = unpack(&root.path().join("a/b"), "hash", &[("lib", &contents)]).unwrap().join("lib");
            assert!(fs::read(&file).unwrap() == contents);
            file
        };
        thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(check)));
        fs::write(check(), "short").unwrap();
        assert_eq!(check().parent().unwrap().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_directory_that_others_can_change_is_not_used() {
        let root = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(root.path(), root.path().join("link")).unwrap();
        assert!(unpack(&root.path().join("link"), "hash", &[]).is_err());
        fs::set_permissions(root.path(), fs::Permissions::from_mode(0o777)).unwrap();
        assert!(unpack(root.path(), "hash", &[]).is_err());
    }
}
