//! Removing what a job's ranks left in the host's file systems.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};
use wire::smartmap::{SEGMENT_DIRECTORY, SEGMENT_PREFIX};

/// Removes a job's scratch directory, and the shared memory of MPICH's that `libsmartmap` has noted there.
pub fn remove_scratch(root: &[u8]) {
    let root = Path::new(OsStr::from_bytes(root));
    let names = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.file_name());
    for name in names.filter(|name| name.as_bytes().starts_with(SEGMENT_PREFIX.as_bytes())) {
        _ = fs::remove_file(Path::new(SEGMENT_DIRECTORY).join(name));
    }
    remove_tree(root);
}

/// Removes a tree, even if ranks left directories in it that their owner may not read or write.
fn remove_tree(root: &Path) {
    if fs::remove_dir_all(root).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        let mut directories = vec![root.to_owned()];
        while let Some(directory) = directories.pop() {
            _ = fs::set_permissions(&directory, fs::Permissions::from_mode(0o700));
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            directories.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
            );
        }
        _ = fs::remove_dir_all(root);
    }
}

/// Removes the files of one directory whose paths start with `prefix`.
pub fn remove_files(prefix: &[u8]) {
    let directory = Path::new(OsStr::from_bytes(prefix)).parent().and_then(|directory| fs::read_dir(directory).ok());
    let paths = directory.into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.as_os_str().as_bytes().starts_with(prefix)).for_each(|path| _ = fs::remove_file(path));
}
