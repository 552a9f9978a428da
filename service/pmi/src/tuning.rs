//! The variables that choose how MPI communicates, each with its reason.
//!
//! One set serves every library, because yod cannot know which one a script will start. Each library ignores the
//! others' names, but Open MPI 4 and 5 share theirs, and both refuse a list that includes a component that they lack.
//! So a list that includes names only what both have, and any other list excludes.

use crate::{Job, System};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::{fs, io};
use wire::job::{Part, Value, Variable};

/// How far a job's ranks are from each other.
pub enum Reach {
    /// They are all on this host.
    OneHost,
    /// Some are on other hosts, which reach this one by that interface.
    Hosts { interface: Option<String> },
}

type Settings = &'static [(&'static str, &'static str)];

const EVERYWHERE: Settings = &[
    // Open MPI 4 otherwise takes a launcher that it does not know for none, and runs singletons.
    ("OMPI_MCA_schizo", "ompi"),
    ("OMPI_MCA_ess", "pmi"),
    // MPICH 5 refuses to choose when it finds both servers.
    ("MPIR_CVAR_PMI_VERSION", "1"),
    // Placing ranks is the PCT's work. This also spares Open MPI 4 a search of the hardware.
    ("OMPI_MCA_orte_bound_at_launch", "1"),
    // A rank would load all of each framework's components, just to choose these.
    ("OMPI_MCA_state", "app"),
    ("OMPI_MCA_errmgr", "default_app"),
    ("OMPI_MCA_pmix", "^flux,isolated,s1,s2,cray"),
    ("OMPI_MCA_shmem", "mmap"),
    ("OMPI_MCA_reachable", "weighted"),
    // Debian links libfabric to two libraries that would take over the signals of a crash, and write files about it.
    ("IPATH_NO_BACKTRACE", "1"),
    ("HFI_NO_BACKTRACE", "1"),
];

/// MPICH 5 then yields once this many polls in a row have found nothing. Its waits within a node never reach the provider.
const WHEN_CROWDED: Settings =
    &[("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1"), ("MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "16")];

/// Not over our provider, which yields by itself, and not at every `MPI_Test`.
const OPEN_MPI_WHEN_CROWDED: Settings = &[("OMPI_MCA_mpi_yield_when_idle", "1")];

/// For nodes that have no fabric and no GPU, where looking for them takes most of `MPI_Init`'s time.
const WITHOUT_DEVICES: Settings = &[("HWLOC_COMPONENTS", "-linuxio,-pci")];

/// Debian also excludes `pt2pt`, but Open MPI 4 has no other sound way to reach a window on another node.
const WITHOUT_FABRIC: Settings = &[("OMPI_MCA_osc", "^ucx,monitoring")];

/// Shared memory, with `process_vm_readv` for large messages. Open MPI 5 takes `vader` for its `sm`.
const OPEN_MPI_ON_ONE_NODE: Settings = &[("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,vader")];

const OPEN_MPI_OVER_TCP: Settings = &[("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,vader,tcp")];

/// When every rank's sockets are on one host. MPI would otherwise avoid the loopback interface.
const ON_LOOPBACK: Settings =
    &[("OMPI_MCA_btl_tcp_if_include", "lo"), ("OMPI_MCA_btl_tcp_disable_family", "6"), ("UCX_NET_DEVICES", "lo")];

const ON_LINUX: Settings = &[
    // These plug-ins of hwloc load X11, OpenCL and libxml2, and no MPI uses what they find.
    ("HWLOC_PLUGINS_BLACKLIST", "hwloc_gl,hwloc_opencl,hwloc_xml_libxml"),
];

const ON_QK: Settings = &[
    // Every library that a rank loads crosses the network, and is relocated by what may be an emulated core. These
    // lists leave out the components that Open MPI would load and then not choose.
    ("OMPI_MCA_coll", "^adapt,han,monitoring,sm,sync,hcoll,ucc,cuda"),
    ("OMPI_MCA_mpool", "^hugepage,memkind"),
    ("HWLOC_PLUGINS_PATH", ""),
    // Nothing pins memory here, so nobody needs to patch the C library to learn when it is unmapped.
    ("OMPI_MCA_memory", "^patcher"),
    ("OMPI_MCA_patcher", "^overwrite"),
    ("UCX_MEM_EVENTS", "no"),
    // UCX would reopen a peer's segment through /proc/PID/fd.
    ("UCX_POSIX_USE_PROC_LINK", "n"),
    // Intel MPI would map gigabytes of shared memory that it barely touches, and QK backs all that is mapped.
    ("I_MPI_SHM_HEAP_VSIZE", "0"),
    ("I_MPI_SHM_CELL_EXT_NUM_TOTAL", "16"),
    ("I_MPI_SHM_CELL_BWD_NUM", "8"),
    ("I_MPI_SHM_CELL_FWD_NUM", "4"),
];

const OUR_PROVIDER: Settings = &[
    // MPICH 5 prefers UCX. A build that has nothing else ignores this.
    ("MPIR_CVAR_CH4_NETMOD", "ofi"),
    ("FI_PROVIDER", "catamount"),
    // MPICH gives the provider only short and contiguous accumulates. They would not be atomic with the others.
    ("MPIR_CVAR_CH4_OFI_ENABLE_ATOMICS", "0"),
];

/// Debian's MPICH has only UCX, which stays in shared memory on one node.
const UCX_ON_ONE_NODE: Settings = &[("UCX_TLS", "self,posix,cma")];

const OPEN_MPI_OVER_PORTALS: Settings = &[
    // Every message goes through our provider, which matches tags.
    ("OMPI_MCA_pml", "cm"),
    ("OMPI_MCA_mtl", "ofi"),
    ("OMPI_MCA_mtl_ofi_provider_include", "catamount"),
    // So do Open MPI 5's windows, as RMA and atomics.
    ("OMPI_MCA_btl", "self,vader,ofi"),
    ("OMPI_MCA_btl_ofi_provider_include", "catamount"),
    ("OMPI_MCA_osc_rdma_btls", "ofi"),
    // Open MPI 4's use messages, unless the user chooses `rdma`: over RMA, its dynamic windows wait for their own lock.
    ("OMPI_MCA_osc_rdma_mtls", "ofi"),
    // Both would give the BTL operations that it lacks, or does without a sign. This has them compare and swap.
    ("OMPI_MCA_osc_rdma_acc_use_amo", "0"),
];

/// Debian's MPICH cannot use the provider. Its sockets are forwarded, so UCX takes the nodes of a host for one: it must
/// not try shared memory.
const UCX_ACROSS_QK_NODES: Settings = &[("UCX_TLS", "self,tcp")];

/// Where the drivers of InfiniBand, Omni-Path, EFA, usNIC and Slingshot list their devices.
const FABRIC_CLASSES: [&str; 2] = ["/sys/class/infiniband", "/sys/class/cxi"];

/// What NVIDIA's and AMD's drivers make. A program may give MPI buffers on such a device.
const GPU_FILES: [&str; 2] = ["/dev/nvidiactl", "/dev/kfd"];

/// Open MPI 4 names these files by the real host name and the local rank, so nodes that share a host would open each
/// other's. In the scratch directory they also go away however the job ends.
const DIRECTORIES_OF_A_NODE: [&str; 5] = [
    "OMPI_MCA_btl_vader_backing_directory",
    "OMPI_MCA_btl_sm_backing_directory",
    "OMPI_MCA_osc_sm_backing_directory",
    "OMPI_MCA_osc_rdma_backing_directory",
    "OMPI_MCA_orte_tmpdir_base",
];

/// Makes the directories that [`defaults`] names, for the nodes of `ranks`.
pub fn prepare(job: &Job, ranks: &Range<u32>) -> io::Result<()> {
    let mut nodes = job.map.nodes().filter(|node| job.system == System::Linux && ranks.contains(&node.first.0));
    nodes.try_for_each(|node| fs::create_dir_all(job.scratch.join(node.nid.hostname())))
}

/// What a host has that MPI may want to use.
#[derive(Clone, Copy, Default)]
struct Devices {
    fabric: bool,
    gpu: bool,
}

/// The variables for the ranks of `job` on this host.
pub fn defaults(job: &Job, reach: &Reach) -> Vec<Variable> {
    let lists_a_device = |class| fs::read_dir(class).is_ok_and(|mut devices| devices.next().is_some());
    let gpu = GPU_FILES.into_iter().any(|file| fs::metadata(file).is_ok());
    choose(job, reach, Devices { fabric: FABRIC_CLASSES.into_iter().any(lists_a_device), gpu })
}

fn choose(job: &Job, reach: &Reach, devices: Devices) -> Vec<Variable> {
    let (one_node, one_host) = (job.map.node_count() == 1, matches!(reach, Reach::OneHost));
    let (bare, local) = (&[WITHOUT_DEVICES, WITHOUT_FABRIC].concat(), if one_host { ON_LOOPBACK } else { &[] });
    let groups: &[&[_]] = match (job.system, one_node) {
        (System::Qk, true) => &[ON_QK, OUR_PROVIDER, bare, OPEN_MPI_ON_ONE_NODE, UCX_ON_ONE_NODE],
        (System::Qk, false) => &[ON_QK, OUR_PROVIDER, bare, OPEN_MPI_OVER_PORTALS, UCX_ACROSS_QK_NODES, local],
        (System::Linux, _) if job.asks_for_portals => &[ON_LINUX, OUR_PROVIDER, bare, OPEN_MPI_OVER_PORTALS, local],
        (System::Linux, _) if devices.fabric || devices.gpu && one_host => &[ON_LINUX],
        // All ranks must choose the same transport, and other hosts may have other devices. So MPI chooses.
        (System::Linux, _) if !one_host => &[ON_LINUX, WITHOUT_FABRIC],
        (System::Linux, true) => &[ON_LINUX, bare, OPEN_MPI_ON_ONE_NODE, local],
        (System::Linux, false) => &[ON_LINUX, bare, OPEN_MPI_OVER_TCP, local],
    };
    let is_over_provider = if job.system == System::Qk { !one_node } else { job.asks_for_portals };
    let crowded: &[Settings] = match (job.crowded, is_over_provider) {
        (false, _) => &[],
        (true, true) => &[WHEN_CROWDED],
        (true, false) => &[WHEN_CROWDED, OPEN_MPI_WHEN_CROWDED],
    };
    let settings = [&[EVERYWHERE], crowded, groups].into_iter().flatten().copied().flatten();
    let mut variables: Vec<_> = settings.map(|&(name, value)| Variable::text(name, value)).collect();
    if job.system == System::Qk || job.asks_for_portals {
        variables.extend([
            Variable::text("FI_PROVIDER_PATH", job.provider_directory.as_os_str().as_bytes()),
            Variable::text("FI_CATAMOUNT_RINGS", job.scratch.as_os_str().as_bytes()),
        ]);
    }
    if let (System::Qk, Reach::Hosts { interface: Some(name) }) = (job.system, reach) {
        // The node lists the first in /sys/class/net, where UCX looks for the second.
        variables.extend(["YOD_INTERFACE", "UCX_NET_DEVICES"].map(|variable| Variable::text(variable, &**name)));
    }
    if job.system == System::Linux {
        let scratch = [job.scratch.as_os_str().as_bytes(), b"/"].concat();
        let directory = Value::Joined(vec![Part::Text(scratch.into()), Part::Hostname]);
        variables.extend(DIRECTORIES_OF_A_NODE.map(|name| Variable::new(name, directory.clone())));
        variables.push(Variable::text(wire::smartmap::SCRATCH_VARIABLE, job.scratch.as_os_str().as_bytes()));
        // Omni-Path's library refuses to start without a key that the job's ranks share. It does not keep that secret.
        let half = |half: u8| BuildHasherDefault::<DefaultHasher>::new().hash_one((job.secret, half));
        let key = format!("{:016x}-{:016x}", half(0), half(1));
        variables.push(Variable::text("OMPI_MCA_orte_precondition_transports", key));
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;
    use wire::{Nid, Run};

    fn job(system: System, nodes: u32) -> Job {
        let map = vec![Run { first: Nid(0), nodes, ranks_a_node: 2, program: 0 }].try_into().unwrap();
        Job {
            name: "job".into(),
            secret: 1,
            map,
            scratch: "/scratch".into(),
            system,
            provider_directory: "/lib".into(),
            asks_for_portals: false,
            crowded: true,
        }
    }

    #[test]
    fn no_name_comes_twice() {
        for (system, nodes) in [(System::Qk, 1), (System::Qk, 2), (System::Linux, 1), (System::Linux, 2)] {
            let hosts = Reach::Hosts { interface: Some("eth0".into()) };
            for (asks_for_portals, reach) in [(false, &Reach::OneHost), (true, &Reach::OneHost), (true, &hosts)] {
                let mut names = HashSet::new();
                for variable in choose(&Job { asks_for_portals, ..job(system, nodes) }, reach, Devices::default()) {
                    assert!(names.insert(variable.name.to_vec()), "{variable:?}");
                }
            }
        }
    }

    #[test]
    fn ranks_on_several_hosts_are_not_kept_to_loopback() {
        for (system, asks_for_portals) in [(System::Qk, false), (System::Linux, false), (System::Linux, true)] {
            let (job, reach) = (Job { asks_for_portals, ..job(system, 2) }, Reach::Hosts { interface: None });
            let variables = choose(&job, &reach, Devices::default());
            assert!(
                variables.iter().all(|variable| variable.value != Value::Text(b"lo".to_vec().into())),
                "{variables:?}"
            );
        }
    }

    #[test]
    fn a_host_with_a_fabric_keeps_its_own_transports() {
        for variable in choose(&job(System::Linux, 2), &Reach::OneHost, Devices { fabric: true, gpu: false }) {
            let name = str::from_utf8(&variable.name).unwrap();
            assert!(
                !["OMPI_MCA_pml", "OMPI_MCA_btl", "OMPI_MCA_osc", "UCX_NET_DEVICES", "FI_PROVIDER"].contains(&name)
            );
        }
    }
}
