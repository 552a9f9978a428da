//! Watching processes that are not our children.

use rustix::process::Pid;
use std::fs;

/// The state of a process, as `ps` shows it, and its parent. `None` if there is no such process.
fn stat(pid: Pid) -> Option<(char, Option<Pid>)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, Pid::from_raw(fields.next()?.parse().ok()?)))
}

/// Whether the process has yet to end. Whoever inherits an orphan may be slow to reap it, so a zombie has ended.
pub fn is_alive(pid: Pid) -> bool {
    stat(pid).is_some_and(|(state, _)| state != 'Z')
}

/// Whether a signal has stopped the process.
pub fn is_stopped(pid: Pid) -> bool {
    stat(pid).is_some_and(|(state, _)| state == 'T')
}

/// The children of `parent`, oldest first unless ids have wrapped around.
pub fn children(parent: Pid) -> Vec<Pid> {
    let pid = |entry: fs::DirEntry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
    let all = fs::read_dir("/proc").unwrap().flatten().filter_map(pid);
    all.filter(|&pid| stat(pid).is_some_and(|(_, of)| of == Some(parent))).collect()
}
