//! `/sys`: the node as one package and one memory node, with a thread to each core.

use super::{Generator, Listing, caches, directory, fixed, listing, machine, text};
use crate::files::node::Node;
use crate::{Task, errno::Errno};
use alloc::{format, string::String, vec::Vec};
use core::ops::Range;

/// The cores in each group of digits of a mask.
const GROUP: u32 = 32;

/// `/sys`.
pub fn sys(_: &Task, _: u32) -> Result<Listing, Errno> {
    const SYSTEM: Node = directory![
        "cpu" => Node::Directory(cpus, 0),
        "node" => directory![
            "online" => fixed("0\n"),
            "possible" => fixed("0\n"),
            "has_cpu" => fixed("0\n"),
            "has_memory" => fixed("0\n"),
            "node0" => Node::Directory(memory_node, 0),
        ],
    ];
    // UCX takes its interfaces from the links here.
    const LINKS: Node = Node::Directory(|task, _| each_interface(task, interface_link), 0);
    const VIRTUAL: Node = directory!["net" => Node::Directory(|task, _| each_interface(task, |_| directory![]), 0)];
    listing([("class", directory!["net" => LINKS]), ("devices", directory!["system" => SYSTEM, "virtual" => VIRTUAL])])
}

/// Sockets are forwarded, so the interfaces are the service host's: loopback, and any by which the job's other hosts
/// reach it.
fn interfaces(task: &Task) -> impl Iterator<Item = &str> {
    ["lo"].into_iter().chain(task.job().interface().filter(|&name| name != "lo"))
}

fn each_interface(task: &Task, node: fn(u32) -> Node) -> Result<Listing, Errno> {
    Ok(interfaces(task).zip(0..).map(|(name, index)| (String::from(name).into(), node(index))).collect())
}

fn interface_link(index: u32) -> Node {
    let target = |task: &Task, index: u32| {
        let name = interfaces(task).nth(index as usize).ok_or(Errno::NOENT)?;
        Ok(format!("../../devices/virtual/net/{name}").into())
    };
    Node::Link(Generator::Made(target, index))
}

fn all_cores(task: &Task) -> Range<u32> {
    0..task.platform().node().cores
}

fn cpus(task: &Task, _: u32) -> Result<Listing, Errno> {
    let mut entries = listing([
        ("online", text(all_as_list, 0)),
        ("possible", text(all_as_list, 0)),
        ("present", text(all_as_list, 0)),
        ("offline", fixed("\n")),
        ("kernel_max", text(|task, _| line(format!("{}", all_cores(task).end - 1)), 0)),
    ])?;
    entries.extend(all_cores(task).map(|core| (format!("cpu{core}").into(), Node::Directory(cpu, core))));
    Ok(entries)
}

fn cpu(_: &Task, core: u32) -> Result<Listing, Errno> {
    let topology = directory![core = core;
        "core_id" => text(one_as_list, core),
        "core_cpus" => text(one_as_mask, core),
        "core_cpus_list" => text(one_as_list, core),
        "thread_siblings" => text(one_as_mask, core),
        "thread_siblings_list" => text(one_as_list, core),
        "physical_package_id" => fixed("0\n"),
        "package_cpus" => text(all_as_mask, 0),
        "package_cpus_list" => text(all_as_list, 0),
        "core_siblings" => text(all_as_mask, 0),
        "core_siblings_list" => text(all_as_list, 0),
    ];
    listing([
        ("cache", Node::Directory(caches::of_core, core)),
        ("online", fixed("1\n")),
        ("node0", Node::Link(Generator::Fixed("../../node/node0"))),
        ("topology", topology),
    ])
}

fn memory_node(_: &Task, _: u32) -> Result<Listing, Errno> {
    listing([
        ("cpumap", text(all_as_mask, 0)),
        ("cpulist", text(all_as_list, 0)),
        ("distance", fixed("10\n")),
        ("meminfo", text(|task, _| Ok(machine::memory_lines(task, "Node 0 ").into()), 0)),
    ])
}

/// A file of one line.
pub fn line(text: String) -> Result<Vec<u8>, Errno> {
    Ok((text + "\n").into())
}

/// A file that lists every core.
pub fn all_as_list(task: &Task, _: u32) -> Result<Vec<u8>, Errno> {
    line(list(&Vec::from_iter(all_cores(task))))
}

/// A file with the mask of every core.
pub fn all_as_mask(task: &Task, _: u32) -> Result<Vec<u8>, Errno> {
    line(mask(&Vec::from_iter(all_cores(task)), all_cores(task).end))
}

/// A file that lists `core`.
pub fn one_as_list(_: &Task, core: u32) -> Result<Vec<u8>, Errno> {
    line(list(&[core]))
}

/// A file with the mask of `core`.
pub fn one_as_mask(task: &Task, core: u32) -> Result<Vec<u8>, Errno> {
    line(mask(&[core], all_cores(task).end))
}

/// The ascending `cores`, in cpuset(7)'s list format.
pub fn list(cores: &[u32]) -> String {
    let write =
        |run: &[u32]| if let [first, .., last] = run { format!("{first}-{last}") } else { format!("{}", run[0]) };
    cores.chunk_by(|core, next| core + 1 == *next).map(write).collect::<Vec<_>>().join(",")
}

/// `cores`, of a node that has `total`, in cpuset(7)'s mask format.
pub fn mask(cores: &[u32], total: u32) -> String {
    let group = |first: u32| {
        let bits = (0..GROUP).filter(|bit| cores.contains(&(first + bit))).fold(0u32, |bits, bit| bits | 1 << bit);
        format!("{bits:0digits$x}", digits = (total - first).min(GROUP).div_ceil(4) as usize)
    };
    (0..total).step_by(GROUP as usize).rev().map(group).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_of_cores_are_written_as_linux_writes_them() {
        assert_eq!([list(&[3]), list(&[0, 1, 2, 4, 6, 7])], ["3", "0-2,4,6-7"]);
        assert_eq!([mask(&[0, 1, 2], 3), mask(&[1], 8), mask(&[30, 31, 32, 33], 40)], ["7", "02", "03,c0000000"]);
    }
}
