//! Paths as bytes. Nothing here looks at a file system.

use alloc::vec::Vec;

/// Splits off the first name of `path`. What is left is empty or starts with a slash.
pub fn first_name(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let path = &path[path.iter().position(|&byte| byte != b'/')?..];
    Some(path.split_at(path.iter().position(|&byte| byte == b'/').unwrap_or(path.len())))
}

/// `path` as seen from the absolute path `directory`.
pub fn join(directory: &[u8], path: &[u8]) -> Vec<u8> {
    match (path, directory) {
        ([b'/', ..], _) => path.to_vec(),
        (_, [.., b'/']) => [directory, path].concat(),
        _ => [directory, b"/", path].concat(),
    }
}

/// The absolute `path` without its last name.
pub fn parent(path: &[u8]) -> &[u8] {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(0) | None => b"/",
        Some(slash) => &path[..slash],
    }
}

/// Goes from the tidy path `here` to its entry `name`.
pub fn step(here: &mut Vec<u8>, name: &[u8]) {
    match name {
        b"." => {}
        b".." => here.truncate(parent(here).len()),
        _ => {
            if here.len() > 1 {
                here.push(b'/');
            }
            here.extend_from_slice(name);
        }
    }
}

/// The absolute `path` without `.`, `..` and needless slashes: where it leads if it has no symbolic link.
pub fn tidy(path: &[u8]) -> Vec<u8> {
    let mut here = b"/".to_vec();
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()).for_each(|name| step(&mut here, name));
    here
}

/// A number for `path`, which is unlikely to be another's. It is FNV-1a.
pub fn hash(path: &[u8]) -> u64 {
    path.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Follows the absolute `path` until `mounted` knows the tidy path so far. Gives its answer, and the rest of `path`.
pub fn find_mount<T>(mut path: &[u8], mounted: impl Fn(&[u8]) -> Option<T>) -> Option<(T, &[u8])> {
    let mut here = b"/".to_vec();
    loop {
        let name;
        (name, path) = first_name(path)?;
        step(&mut here, name);
        if let Some(mount) = mounted(&here) {
            return Some((mount, path));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(path: &str) -> Option<(&'static str, &str)> {
        let mounted = |here: &[u8]| ["/proc", "/dev/shm", "/tmp/job"].into_iter().find(|name| name.as_bytes() == here);
        find_mount(path.as_bytes(), mounted).map(|(mount, rest)| (mount, str::from_utf8(rest).unwrap()))
    }

    #[test]
    fn a_mount_is_found_however_its_path_is_spelt() {
        assert_eq!(route("/proc"), Some(("/proc", "")));
        assert_eq!(route("//dev/./shm//a/"), Some(("/dev/shm", "//a/")));
        assert_eq!(route("/../usr/../proc/self"), Some(("/proc", "/self")));
        assert_eq!(route("/tmp/job/../other"), Some(("/tmp/job", "/../other")));
    }

    #[test]
    fn a_similar_name_is_not_a_mount() {
        for path in ["/", "/process", "/dev", "/dev/shmem", "/home/proc", "/tmp/job2/a", "/tmp/.../job"] {
            assert_eq!(route(path), None, "{path}");
        }
    }

    #[test]
    fn paths_are_joined_and_tidied_as_bytes() {
        assert_eq!(join(b"/", b"a"), b"/a");
        assert_eq!(join(b"/a", b"../\xff"), b"/a/../\xff");
        assert_eq!(join(b"/a", b"/b"), b"/b");
        assert_eq!(tidy(b"/a/./b//../\xff/"), b"/a/\xff");
        assert_eq!(tidy(b"/a/../.."), b"/");
        assert_eq!(parent(b"/a"), b"/");
    }
}
