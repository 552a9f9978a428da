//! The files of `/proc` that are about the whole node.

use super::{Generator, Listing, cpuinfo, directory, fixed, listing, process, text};
use crate::files::node::Node;
use crate::memory::Allocator;
use crate::time::SECOND;
use crate::{RELEASE, Task, errno::Errno};
use alloc::{format, string::String, sync::Arc, vec::Vec};

/// The routing table of a machine that has only loopback. UCX does not use TCP if it cannot read one.
const NO_ROUTES: &str = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\tWindow\tIRTT\n";

/// `/proc`.
pub fn proc(task: &Task, _: u32) -> Result<Listing, Errno> {
    const KERNEL: Node = directory![
        "hostname" => text(|task, _| Ok((task.platform().node().nid.hostname() + "\n").into()), 0),
        "osrelease" => text(|_, _| Ok(format!("{RELEASE}\n").into()), 0),
        "ostype" => fixed("Linux\n"),
        "random" => directory!["boot_id" => text(|task, _| Ok(uuid(task.job().namespace().boot_id).into()), 0)],
    ];
    let mut entries = listing([
        ("cpuinfo", text(cpuinfo::cpuinfo, 0)),
        ("meminfo", text(meminfo, 0)),
        ("mounts", text(mounts, 0)),
        ("net", directory!["route" => fixed(NO_ROUTES)]),
        ("stat", text(stat, 0)),
        (
            "sys",
            directory!["kernel" => KERNEL, "net" => directory!["core" => directory!["somaxconn" => fixed("4096\n")]]],
        ),
        ("uptime", text(uptime, 0)),
        ("version", text(|_, _| Ok(format!("Linux version {RELEASE}\n").into()), 0)),
        ("self", Node::Link(Generator::Made(|task, _| Ok(format!("{}", task.process().pid().0).into()), 0))),
        ("thread-self", Node::Link(Generator::Made(own_thread, 0))),
    ])?;
    entries.extend(process::numbered(task.job().processes().iter().map(|process| process.pid()), process::process));
    Ok(entries)
}

fn own_thread(task: &Task, _: u32) -> Result<Vec<u8>, Errno> {
    Ok(format!("{}/task/{}", task.process().pid().0, task.tid().0).into())
}

/// A line of version 4 UUID from `bytes`.
fn uuid(mut bytes: [u8; 16]) -> String {
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    let digits = format!("{:032x}", u128::from_be_bytes(bytes));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-") + "\n"
}

/// A line of `meminfo`.
fn kilobytes(name: &str, bytes: u64) -> String {
    format!("{:<15} {:8} kB\n", format!("{name}:"), bytes >> 10)
}

/// The ranks' shares and the job's pool.
fn grants(task: &Task) -> impl Iterator<Item = &Arc<Allocator>> {
    task.job().ranks().iter().map(|rank| rank.memory()).chain([task.job().pool()])
}

/// The memory that the job can still have.
fn free_memory(task: &Task) -> u64 {
    grants(task).map(|grant| grant.usage().free()).sum()
}

/// The memory of a NUMA node.
pub fn memory_of(task: &Task, domain: u8) -> u64 {
    let node = task.platform().node();
    let domain = node.topology.domains.get(usize::from(domain));
    domain.map_or(node.memory, |domain| domain.memory.iter().map(|range| range.len).sum())
}

/// A NUMA node's `meminfo`.
pub fn domain_meminfo(task: &Task, number: u8) -> String {
    let free = match task.platform().node().topology.domains.get(usize::from(number)) {
        Some(domain) => grants(task).map(|grant| grant.free_within(&domain.memory)).sum(),
        None => free_memory(task),
    };
    let lines = [("MemTotal", memory_of(task, number)), ("MemFree", free)];
    lines.map(|(name, bytes)| format!("Node {number} {}", kilobytes(name, bytes))).concat()
}

fn meminfo(task: &Task, _: u32) -> Result<Vec<u8>, Errno> {
    let lines = [
        ("MemTotal", task.platform().node().memory),
        ("MemFree", free_memory(task)),
        ("MemAvailable", free_memory(task)),
        ("Buffers", 0),
        ("Cached", 0),
        ("SwapTotal", 0),
        ("SwapFree", 0),
        ("Shmem", task.job().pool().usage().used),
    ];
    Ok(lines.map(|(name, bytes)| kilobytes(name, bytes)).concat().into())
}

/// `/proc/mounts`.
pub fn mounts(task: &Task, _: u32) -> Result<Vec<u8>, Errno> {
    let mut table = b"iod / iod rw 0 0\nproc /proc proc ro 0 0\nsysfs /sys sysfs ro 0 0\n".to_vec();
    for path in task.job().namespace().memory_mounts() {
        table.extend(b"tmpfs ");
        for &byte in path {
            match byte {
                b' ' | b'\t' | b'\n' | b'\\' => table.extend(format!("\\{byte:03o}").bytes()),
                _ => table.push(byte),
            }
        }
        table.extend(b" tmpfs rw 0 0\n");
    }
    Ok(table)
}

/// With no tick, nothing counts what the cores do, so their times are all 0.
fn stat(task: &Task, _: u32) -> Result<Vec<u8>, Errno> {
    const TIMES: &str = "0 0 0 0 0 0 0 0 0 0";
    let cores: String = (0..task.platform().node().cores).map(|core| format!("cpu{core} {TIMES}\n")).collect();
    Ok(format!("cpu  {TIMES}\n{cores}btime {}\n", task.platform().unix_origin() / SECOND).into())
}

fn uptime(task: &Task, _: u32) -> Result<Vec<u8>, Errno> {
    let hundredths = task.platform().now().0 / (SECOND / 100);
    Ok(format!("{}.{:02} 0.00\n", hundredths / 100, hundredths % 100).into())
}
