//! `/sys`: the node's packages, cores and NUMA nodes.

use super::{Generator, Listing, caches, directory, fixed, listing, machine, text};
use crate::files::node::Node;
use crate::{Task, errno::Errno};
use alloc::{format, string::String, vec::Vec};
use core::ops::Range;
use qk_abi::topology::{Place, Topology};
use wire::Core;

/// The cores in each group of digits of a mask.
const GROUP: u32 = 32;

/// Something that cores may share. A key for [`as_list`] and [`as_mask`] is one of these, and its number.
#[derive(Clone, Copy)]
pub enum Shared {
    Core,
    Cache,
    Package,
    Domain,
}

impl Shared {
    const ALL: [Self; 4] = [Self::Core, Self::Cache, Self::Package, Self::Domain];

    /// The number of the one that `core` has.
    pub fn of(self, task: &Task, core: u32) -> u8 {
        let Place { core, cache, package, domain, .. } = topology(task).place(Core(core));
        [core, cache, package, domain][self as usize]
    }

    /// The cores that have the one with this `number`.
    pub fn cores(self, task: &Task, number: u8) -> impl Iterator<Item = u32> {
        all_cores(task).filter(move |&core| self.of(task, core) == number)
    }

    fn key(self, number: u8) -> u32 {
        u32::from_le_bytes([self as u8, number, 0, 0])
    }

    /// The key for the cores that share this with `core`.
    pub fn with(self, task: &Task, core: u32) -> u32 {
        self.key(self.of(task, core))
    }
}

/// `/sys`.
pub fn sys(_: &Task, _: u32) -> Result<Listing, Errno> {
    const SYSTEM: Node = directory!["cpu" => Node::Directory(cpus, 0), "node" => Node::Directory(domains, 0)];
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

fn topology(task: &Task) -> &'static Topology {
    task.platform().node().topology
}

fn all_cores(task: &Task) -> Range<u32> {
    0..task.platform().node().cores
}

/// The NUMA nodes that are `wanted`.
pub fn domains_where(task: &Task, wanted: impl Fn(u8) -> bool) -> Vec<u32> {
    (0..topology(task).domain_count()).filter(|&domain| wanted(domain)).map(u32::from).collect()
}

fn cpus(task: &Task, _: u32) -> Result<Listing, Errno> {
    let all = text(|task, _| line(list(&Vec::from_iter(all_cores(task)))), 0);
    let mut entries = listing([
        ("online", all.clone()),
        ("possible", all.clone()),
        ("present", all),
        ("offline", fixed("\n")),
        ("kernel_max", text(number, all_cores(task).end - 1)),
    ])?;
    entries.extend(all_cores(task).map(|core| (format!("cpu{core}").into(), Node::Directory(cpu, core))));
    Ok(entries)
}

fn cpu(task: &Task, core: u32) -> Result<Listing, Errno> {
    let mut entries = listing([
        ("cache", Node::Directory(caches::of_core, core)),
        ("online", fixed("1\n")),
        ("topology", Node::Directory(neighbours, core)),
    ])?;
    let domain = Shared::Domain.of(task, core).into();
    let link = Generator::Made(|_, domain| Ok(format!("../../node/node{domain}").into()), domain);
    entries.push((format!("node{domain}").into(), Node::Link(link)));
    Ok(entries)
}

fn neighbours(task: &Task, core: u32) -> Result<Listing, Errno> {
    let (threads, package) = (Shared::Core.with(task, core), Shared::Package.with(task, core));
    listing([
        ("core_id", text(number, Shared::Core.of(task, core).into())),
        ("core_cpus", text(as_mask, threads)),
        ("core_cpus_list", text(as_list, threads)),
        ("thread_siblings", text(as_mask, threads)),
        ("thread_siblings_list", text(as_list, threads)),
        ("physical_package_id", text(number, Shared::Package.of(task, core).into())),
        ("package_cpus", text(as_mask, package)),
        ("package_cpus_list", text(as_list, package)),
        ("core_siblings", text(as_mask, package)),
        ("core_siblings_list", text(as_list, package)),
    ])
}

fn domains(task: &Task, _: u32) -> Result<Listing, Errno> {
    let all = text(|task, _| line(list(&domains_where(task, |_| true))), 0);
    let with_cores =
        |task: &Task, _| line(list(&domains_where(task, |domain| Shared::Domain.cores(task, domain).next().is_some())));
    let with_memory = |task: &Task, _| line(list(&domains_where(task, |domain| machine::memory_of(task, domain) > 0)));
    let mut entries = listing([
        ("online", all.clone()),
        ("possible", all),
        ("has_cpu", text(with_cores, 0)),
        ("has_memory", text(with_memory, 0)),
    ])?;
    let entry = |number| (format!("node{number}").into(), Node::Directory(domain, number));
    entries.extend(domains_where(task, |_| true).into_iter().map(entry));
    Ok(entries)
}

fn domain(_: &Task, domain: u32) -> Result<Listing, Errno> {
    let distances = |task: &Task, from: u32| {
        let distance = |to| format!("{}", topology(task).distance(from as u8, to));
        line(Vec::from_iter((0..topology(task).domain_count()).map(distance)).join(" "))
    };
    listing([
        ("cpumap", text(as_mask, Shared::Domain.key(domain as u8))),
        ("cpulist", text(as_list, Shared::Domain.key(domain as u8))),
        ("distance", text(distances, domain)),
        ("meminfo", text(|task, domain| Ok(machine::domain_meminfo(task, domain as u8).into()), domain)),
    ])
}

/// A file of one line.
pub fn line(text: String) -> Result<Vec<u8>, Errno> {
    Ok((text + "\n").into())
}

fn number(_: &Task, number: u32) -> Result<Vec<u8>, Errno> {
    line(format!("{number}"))
}

fn sharers(task: &Task, key: u32) -> Vec<u32> {
    let [shared, number, ..] = key.to_le_bytes();
    Shared::ALL[usize::from(shared)].cores(task, number).collect()
}

/// A file that lists the cores that share something.
pub fn as_list(task: &Task, key: u32) -> Result<Vec<u8>, Errno> {
    line(list(&sharers(task, key)))
}

/// A file with their mask.
pub fn as_mask(task: &Task, key: u32) -> Result<Vec<u8>, Errno> {
    line(mask(&sharers(task, key), all_cores(task).end))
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
