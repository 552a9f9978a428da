//! Where a job's nodes come from: they are booted for it, or are a standing machine's.

use super::driver::Inbox;
use super::error::{Context, Error};
use super::options::{self, Options, Size, Subset, System};
use super::plan::{Host, Plan, Wish};
use super::standing::{Granted, Standing};
use super::verdict::Names;
use super::{describe, say};
use crate::{image, units};
use machine::network::LinkFaults;
use machine::{Accel, Machine, Node, Partition, Qemu, Shape, host};
use std::io::{self, IsTerminal};
use wire::job::Resources;

/// As on the Cray XT.
const QK_MEMORY_A_CORE: u64 = 2 << 30;

/// A job's nodes, before it uses them.
pub enum Site {
    /// They are yet to be booted.
    ToBoot(Vec<Node>),
    /// A standing machine has granted them.
    Standing(Box<Granted>),
}

/// A job's nodes, in use.
pub struct Nodes {
    /// The way to them.
    pub partition: Box<dyn Partition>,
    /// Their sizes, in the order of the map.
    pub sizes: Vec<Node>,
    /// What runs them, if they are virtual.
    pub accel: Option<Accel>,
}

/// Places the job as it would be placed now, and takes no nodes.
pub fn plan_only(options: &mut Options) -> Result<Plan, Error> {
    match Standing::find(options)? {
        Some(mut machine) => machine.plan(options),
        None => {
            Plan::to_boot(options.wish(), options.nodes.as_ref(), host_for(options.system())).map_err(Error::launcher)
        }
    }
}

/// Places the job on the standing machine if one is up, and else on nodes of its own.
pub fn plan(options: &mut Options) -> Result<(Plan, Site), Error> {
    if let Some(machine) = Standing::find(options)? {
        return machine.claim(options).map(|(plan, granted)| (plan, Site::Standing(Box::new(granted))));
    }
    let host = host_for(options.system());
    let plan = Plan::to_boot(options.wish(), options.nodes.as_ref(), host).map_err(Error::launcher)?;
    let nodes = plan.nodes(options.memory, describe::resources(options), host).map_err(Error::launcher)?;
    Ok((plan, Site::ToBoot(nodes)))
}

/// The nodes of a standing machine, which are those that a job of a rank on each core would get.
pub fn of_shape(system: System, shape: &Shape, memory: Option<u64>) -> Result<Vec<Node>, String> {
    let (host, nodes) = (host_for(system), shape.groups().map(|(_, group)| group.count).sum::<u32>());
    if nodes > machine::MAX_NODES {
        return Err(format!("-nodes asks for {nodes} nodes, and one host runs at most {}", machine::MAX_NODES));
    }
    if let Some((_, group)) = shape.groups().find(|(_, group)| group.cores > host.max_node_cores) {
        return Err(format!("-nodes asks for {} cores, and a node has at most {}", group.cores, host.max_node_cores));
    }
    let subsets = &[Subset { size: Some(Size::All), ..Subset::default() }];
    let plan = Plan::to_boot(Wish { subsets, depth: 1, spare_cores: 0 }, Some(shape), host)?;
    plan.nodes(memory, Resources { cores: 1, heap: None, stack: 0, image: 0, small_pages: false }, host)
}

/// What this host has for nodes that run `system`.
pub(super) fn host_for(system: System) -> Host {
    let (available_memory, total_memory) = (host::available_memory(), host::total_memory());
    let (max_node_cores, memory_a_core) = match system {
        System::Qk => (qk_abi::boot::MAX_CORES, QK_MEMORY_A_CORE),
        // Nothing is set aside for a Linux node, so the nodes may as well count on all that there is.
        System::Linux => (machine::MAX_LINUX_CORES, available_memory),
    };
    Host { cores: host::cores(), max_node_cores, memory_a_core, available_memory, total_memory }
}

/// How nodes that run `system` are booted on this host.
pub struct Hardware {
    /// What they run, and on what.
    pub system: machine::System,
    /// What their switch does to frames.
    pub faults: LinkFaults,
    /// What to tell a user at a terminal, who may not expect it.
    pub notice: Option<&'static str>,
}

impl Hardware {
    /// The best that the host has, unless the environment chooses.
    pub fn find(system: System) -> Result<Self, Error> {
        let faults = options::variable("YOD_LINK_FAULTS", str::parse)?.unwrap_or_default();
        let chosen = options::variable("YOD_ACCEL", str::parse)?;
        if system == System::Linux {
            return Ok(Self { system: machine::System::Linux, faults, notice: None });
        }
        let accel = chosen.unwrap_or_else(Accel::best);
        let notice = emulation_notice(Some(accel))?;
        Ok(Self { system: machine::System::Qk(Qemu::find(image::QK, accel).map_err(Error::launcher)?), faults, notice })
    }
}

/// What to tell a user at a terminal whose nodes run under `accel`, and who may not expect that.
pub(super) fn emulation_notice(accel: Option<Accel>) -> Result<Option<&'static str>, Error> {
    let is_chosen = options::variable("YOD_ACCEL", str::parse::<Accel>)?.is_some();
    Ok((accel == Some(Accel::Tcg) && !is_chosen && io::stderr().is_terminal())
        .then_some("this host has no KVM, so the nodes are emulated and slow; -os linux runs at full speed"))
}

impl Site {
    /// Boots the nodes or joins them, without waiting. `inbox` hears what they do.
    pub(super) fn start(self, options: &Options, inbox: Inbox) -> Result<Nodes, Error> {
        let on_event = move |event| inbox.machine(event);
        let nodes = match self {
            Self::ToBoot(sizes) => {
                let Hardware { system, faults, notice } = Hardware::find(options.system())?;
                let accel = system.accel();
                let machine = Machine::boot(system, &sizes, faults, on_event).cannot("boot the nodes")?;
                notice.filter(|_| !options.quiet).into_iter().for_each(say);
                Nodes { partition: Box::new(machine), sizes, accel }
            }
            Self::Standing(granted) => {
                let lease = granted.allocation.join(on_event).cannot("join the standing machine")?;
                if options.verbose {
                    say(format_args!("this is job {} of the standing machine", lease.job()));
                }
                Nodes { partition: Box::new(lease), sizes: granted.nodes, accel: granted.accel }
            }
        };
        if options.verbose {
            describe(&nodes.sizes, &Names::default(), options.system(), nodes.accel, nodes.partition.is_crowded());
        }
        if !options.quiet && options.system() == System::Linux && options.heap.is_some() && !options.uses_smartmap() {
            say("on Linux nodes, -heap has no effect with -smartmap off");
        }
        Ok(nodes)
    }
}

/// Says what each of `nodes` is.
pub(super) fn describe(nodes: &[Node], names: &Names, system: System, accel: Option<Accel>, is_crowded: bool) {
    let name = if system == System::Qk { "qk" } else { "linux" };
    let system = accel.map_or(name.into(), |accel| format!("qk under {}", accel.name()));
    for &Node { nid, cores, memory } in nodes {
        let (cores, memory) = (units::count(cores, "core"), units::size(memory));
        say(format_args!("{} is {system}, with {cores} and {memory}", names.node(nid)));
    }
    if is_crowded {
        say("the nodes have more cores than this host, so ranks that wait will yield");
    }
}
