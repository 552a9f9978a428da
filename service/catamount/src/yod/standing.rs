//! Getting a job nodes of a standing machine.

use super::error::Error;
use super::options::{self, Options, System};
use super::plan::{Plan, Span};
use crate::units::{node_list, size};
use machine::standing::{Allocation, Claim, Client, Directory, JobState, NodeState, NodeStatus, Os, Status, VARIABLE};
use machine::{Accel, Group, Node, Shape};
use qk_abi::layout::LARGE_PAGE;
use std::thread;
use std::time::{Duration, Instant};

/// A job that has just ended may still have its nodes. They are waited for this long, with a look this often.
const ENDING_LIMIT: Duration = Duration::from_secs(5);
const ENDING_POLL: Duration = Duration::from_millis(5);

/// How many characters of a command `cnw status` shows.
const SHOWN_COMMAND: usize = 60;

/// A standing machine, as it was a moment ago.
pub struct Standing {
    client: Client,
    status: Status,
}

/// What a job has been given.
pub struct Granted {
    /// Its hold on the nodes.
    pub allocation: Allocation,
    /// The nodes, in the order of the map.
    pub nodes: Vec<Node>,
    /// What runs them, if all are guests of this host.
    pub accel: Option<Accel>,
}

impl Standing {
    /// The user's machine, if it is up. Then `options` are made to describe it.
    pub fn find(options: &mut Options) -> Result<Option<Self>, Error> {
        let connected = Client::connect(&Directory::path_from_environment(), &crate::version());
        let Some(mut client) = connected.map_err(Error::launcher)? else { return Ok(None) };
        let machine = Self { status: client.status().map_err(Error::launcher)?, client };
        if let Some((asked, present)) = machine.conflict(options)? {
            return Err(Error::launcher(format_args!(
                "{asked} was asked for, but the standing machine's nodes {present}; \
                 leave that out, or set {VARIABLE}=/dev/null to boot nodes for this job alone"
            )));
        }
        options.os = Some(machine.system());
        options.memory = machine.status.nodes.iter().map(|node| node.memory_bytes).filter(|&bytes| bytes > 0).min();
        Ok(Some(machine))
    }

    /// Places the job on the nodes that are free, or says what is.
    pub fn plan(&mut self, options: &Options) -> Result<Plan, Error> {
        let deadline = Instant::now() + ENDING_LIMIT;
        loop {
            let planned = Plan::on(options.wish(), &spans(self.nodes(NodeState::Free)));
            // A job that takes all that there is must not miss those nodes either.
            let takes_all = options.subsets.iter().any(|subset| subset.size == Some(options::Size::All));
            let more_will_come = self.status.jobs.iter().any(|job| job.state == JobState::Ending);
            if planned.is_ok() && !takes_all || !more_will_come || Instant::now() > deadline {
                return planned.map_err(|misfit| Error::launcher(format_args!("{misfit}; {}", self.occupancy())));
            }
            thread::sleep(ENDING_POLL);
            self.refresh()?;
        }
    }

    /// Places the job, and takes its nodes.
    pub fn claim(mut self, options: &Options) -> Result<(Plan, Granted), Error> {
        let words: Vec<_> = options.subsets[0].command.iter().map(|word| word.to_string_lossy()).collect();
        let printable = |character: char| if character.is_control() { ' ' } else { character };
        let command: String = words.join(" ").chars().map(printable).take(SHOWN_COMMAND).collect();
        loop {
            let plan = self.plan(options)?;
            let nids: Vec<_> = plan.map.nodes().map(|node| node.nid).collect();
            let known = nids.iter().filter_map(|&nid| self.status.node(nid));
            let accel = self.accel().filter(|_| known.clone().all(|node| node.mac.is_none()));
            let nodes =
                known.map(|node| Node { nid: node.nid, cores: node.cores, memory: node.memory_bytes }).collect();
            let claim = Claim { nids, ranks: plan.map.size(), command: command.clone() };
            self.client = match self.client.claim(claim).map_err(Error::launcher)? {
                Ok(allocation) => return Ok((plan, Granted { allocation, nodes, accel })),
                // Another yod was quicker.
                Err(client) => client,
            };
            self.refresh()?;
        }
    }

    fn refresh(&mut self) -> Result<(), Error> {
        self.status = self.client.status().map_err(Error::launcher)?;
        Ok(())
    }

    fn system(&self) -> System {
        if self.status.os == Os::Qk { System::Qk } else { System::Linux }
    }

    fn accel(&self) -> Option<Accel> {
        self.status.accel.as_ref()?.parse().ok()
    }

    fn nodes(&self, state: NodeState) -> impl Iterator<Item = &NodeStatus> {
        self.status.nodes.iter().filter(move |node| node.state == state)
    }

    /// What the user asked of the nodes that is not so, and what is.
    fn conflict(&self, options: &Options) -> Result<Option<(String, String)>, Error> {
        let (nodes, asked) = (&self.status.nodes, options.asked);
        if asked.os && options.system() != self.system() {
            let other = if self.status.os == Os::Qk { Os::Linux } else { Os::Qk };
            return Ok(Some((format!("-os {}", other.name()), format!("run {}", self.status.os.name()))));
        }
        let groups = spans(nodes.iter()).into_iter().map(|span| Group { count: span.count, cores: span.cores });
        let shape = Shape::new(groups).map_err(Error::launcher)?;
        if let Some(wanted) = options.nodes.as_ref().filter(|wanted| asked.nodes && !wanted.is_like(&shape)) {
            return Ok(Some((format!("-nodes {wanted}"), format!("are {shape}"))));
        }
        if let Some(wanted) = options.memory.filter(|_| asked.memory)
            && let Some(node) = nodes.iter().find(|node| node.memory_bytes / LARGE_PAGE != wanted / LARGE_PAGE)
        {
            return Ok(Some((format!("-mem {}", size(wanted)), format!("have {}", size(node.memory_bytes)))));
        }
        Ok(match (options::variable("YOD_ACCEL", str::parse::<Accel>)?, self.accel()) {
            (Some(wanted), Some(accel)) if wanted != accel => {
                Some((format!("YOD_ACCEL={}", wanted.name()), format!("run under {}", accel.name())))
            }
            _ => None,
        })
    }

    /// Which nodes are free, and why the others are not.
    fn occupancy(&self) -> String {
        let part = |(state, name)| {
            let nids = node_list(self.nodes(state).map(|node| node.nid));
            (!nids.is_empty() || state == NodeState::Free)
                .then(|| format!("{name}: {}", if nids.is_empty() { "none" } else { &nids }))
        };
        let states = [(NodeState::Free, "free"), (NodeState::Busy, "busy"), (NodeState::Down, "down")];
        format!("the standing machine's nodes are {}", Vec::from_iter(states.into_iter().filter_map(part)).join("; "))
    }
}

fn spans<'a>(nodes: impl Iterator<Item = &'a NodeStatus>) -> Vec<Span> {
    let nodes: Vec<_> = nodes.collect();
    let alike = nodes.chunk_by(|one, next| one.nid.0 + 1 == next.nid.0 && one.cores == next.cores);
    alike.map(|alike| Span { first: alike[0].nid, count: alike.len() as u32, cores: alike[0].cores }).collect()
}
