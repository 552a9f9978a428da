//! What this host can give to nodes.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::{env, fs, io, thread};

/// How many cores this process may keep busy, given its CPU set and its control group's quota.
pub fn cores() -> u32 {
    thread::available_parallelism().map_or(1, NonZero::get) as u32
}

/// The bytes of memory and swap that the host has.
pub fn total_memory() -> u64 {
    let info = rustix::system::sysinfo();
    (info.totalram + info.totalswap) * u64::from(info.mem_unit)
}

/// The bytes of memory that this process's children could use without swapping, or being killed for it.
pub fn available_memory() -> u64 {
    let available = fs::read_to_string("/proc/meminfo").ok().and_then(|text| {
        let kib = text.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
        kib.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    });
    available.map_or_else(total_memory, |kib| kib << 10).min(control_group_limit().unwrap_or(u64::MAX))
}

/// The lowest limit on memory among this process's control group and those above it.
fn control_group_limit() -> Option<u64> {
    let lowest = |line: &str| {
        let (root, file, group) = match line.split_once(':')?.1.split_once(':')? {
            ("", group) => ("/sys/fs/cgroup", "memory.max", group),
            ("memory", group) => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => return None,
        };
        let limit = |group: &Path| fs::read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit).min()
    };
    fs::read_to_string("/proc/self/cgroup").ok()?.lines().filter_map(lowest).min()
}

/// Whether virtual machines can run on the processor itself.
///
/// That `/dev/kvm` opens is not enough: some hosts offer one that runs only kernels built for it.
pub fn has_kvm() -> bool {
    has_virtualisation() && fs::File::options().read(true).write(true).open("/dev/kvm").is_ok()
}

/// Whether the processor can run virtual machines.
pub fn has_virtualisation() -> bool {
    let offers = |line: &str| line.split_whitespace().any(|flag| flag == "vmx" || flag == "svm");
    let flags = || {
        // Only the first processor's lines are read, since Linux takes long to describe many.
        let lines = io::BufRead::lines(io::BufReader::new(fs::File::open("/proc/cpuinfo").ok()?));
        lines.map_while(Result::ok).find(|line| line.starts_with("flags"))
    };
    flags().is_some_and(|line| offers(&line))
}

/// The paths that a program called `name` would have in each directory of `PATH`.
pub fn on_path(name: &Path) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    env::split_paths(&path).map(|directory| directory.join(name)).collect()
}

/// Whether `path` is a file that this user may execute.
pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Bytes from the system's random number generator.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    const { assert!(N <= 256, "only requests up to 256 bytes are never cut short") };
    let mut bytes = [0; N];
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes[..], rustix::rand::GetRandomFlags::empty()))?;
    Ok(bytes)
}
