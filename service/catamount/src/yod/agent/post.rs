//! Fitting an agent's node to what the allocation has of its host.

use crate::units::size;
use crate::yod::cluster::protocol::{Charter, Post, Prepared};
use crate::yod::error::{Context, Error};
use crate::yod::nodes::{self, Hardware};
use crate::yod::options::System;
use crate::yod::plan::Plan;
use crate::yod::{cluster, loopback, portals};
use machine::slurm::{Claim, address};
use machine::{Node, host};
use std::ffi::OsStr;
use std::net::UdpSocket;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use wire::NodeRanks;

/// What an agent has of its host, before the node starts.
pub struct Station {
    /// The node's part of the job.
    pub ranks: NodeRanks,
    /// Its size.
    pub node: Node,
    /// What it runs.
    pub hardware: Hardware,
    /// Where the agent and the node receive.
    pub socket: UdpSocket,
    /// A Linux node's processors, unless it must share them.
    pub claim: Option<Claim>,
    /// Where its ranks' Portals is to receive.
    pub ports: Option<loopback::Ports>,
}

impl Station {
    /// Takes the part of `charter` that is for the host called `name`, and says what yod needs to know of it.
    pub fn take(charter: &Charter, name: &str) -> Result<(Self, Prepared), Error> {
        let (map, system) = (&charter.brief.map, charter.brief.system);
        let own =
            charter.posts.iter().find(|post| post.host == name).and_then(|post| Some((post, map.node(post.nid)?)));
        let (post, ranks) =
            own.ok_or_else(|| Error::launcher("Slurm started an agent there that was not asked for"))?;
        let directory = Path::new(OsStr::from_bytes(&charter.directory));
        directory.join(".").metadata().cannot(format_args!("start the ranks in {directory:?}"))?;
        let (node, hardware) = (size_node(charter, post, ranks)?, Hardware::find(system)?);

        let is_told_crowded = portals::crowded()? == Some(true);
        let claim = match system {
            System::Linux if !is_told_crowded => Claim::take(post.cores).cannot("read its CPU set")?,
            _ => None,
        };
        let crowded = is_told_crowded || post.cores > host::cores() || system == System::Linux && claim.is_none();

        let own = match cluster::interfaces()? {
            Some(chosen) => {
                chosen.address().ok_or_else(|| Error::launcher("it has no interface that YOD_INTERFACE names"))?
            }
            None => {
                address::towards(charter.launcher.into()).cannot(format_args!("reach yod at {}", charter.launcher))?
            }
        };
        let (socket, address) = cluster::bind(own)?;
        let needs_ports = system == System::Linux && map.node_count() > 1;
        let (portals, ports) = needs_ports.then(|| loopback::reserve_on_host(own, ranks.count).ok()).flatten().unzip();
        let accel = hardware.system.accel().map(|accel| accel.name().into());
        let prepared = Prepared { address, memory: node.memory, accel, crowded, portals };
        Ok((Self { ranks, node, hardware, socket, claim, ports }, prepared))
    }
}

/// The node that this host would boot for these ranks, if it had only the allocation's memory.
fn size_node(charter: &Charter, post: &Post, ranks: NodeRanks) -> Result<Node, Error> {
    let (mut host, granted) = (nodes::host_for(charter.brief.system), post.memory.unwrap_or(u64::MAX));
    if let Some(wanted) = charter.memory.filter(|&wanted| wanted > granted) {
        let message = format!("-mem asks for {}, and the allocation has {} of it", size(wanted), size(granted));
        return Err(Error::launcher(message));
    }
    (host.available_memory, host.total_memory) = (host.available_memory.min(granted), host.total_memory.min(granted));
    let plan = Plan::of_node(ranks, post.cores, charter.resources.cores);
    Ok(plan.nodes(charter.memory, charter.resources, host).map_err(Error::launcher)?[0])
}
