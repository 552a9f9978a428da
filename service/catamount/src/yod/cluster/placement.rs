//! Placing a job on the hosts of an allocation. Each host is one node, whose id is its place in Slurm's list.

use super::protocol::Post;
use crate::yod::error::Error;
use crate::yod::options::{Options, Size, Subset, Switch};
use crate::yod::plan::{Plan, Span};
use machine::slurm::{Allocation, Host};
use std::env;
use wire::Nid;

/// How to do without an allocation that is of no use.
pub const OPT_OUT: &str = "to run on this host alone, give -slurm off";

/// The allocation that the job is to run in, if there is one and the user has not asked for nodes on this host.
pub fn find(options: &Options) -> Result<Option<Allocation>, Error> {
    // A rank that runs yod has only its own part of the allocation.
    let is_local = options.asked.nodes || env::var_os("YOD_NID").is_some();
    if options.slurm.map_or(is_local, |choice| choice == Switch::Off) {
        return Ok(None);
    }
    match Allocation::from_environment().map_err(|cause| Error::launcher(format_args!("{cause}; {OPT_OUT}")))? {
        None if options.slurm.is_some() => Err(Error::launcher("-slurm on needs an allocation; use salloc or sbatch")),
        Some(_) if options.asked.nodes => Err(Error::launcher("the allocation decides the nodes; leave out -nodes")),
        Some(Allocation { siblings: copies @ 2.., .. }) => Err(Error::launcher(format_args!(
            "srun has started {copies} copies of yod, and each would take the whole allocation; \
             run yod without srun, or give -slurm off for a job in each task"
        ))),
        found => Ok(found),
    }
}

/// Places the job on hosts whose nodes have at most `max_cores`. What `options` leave open is taken from `allocation`.
pub fn plan(options: &mut Options, allocation: &Allocation, max_cores: u32) -> Result<(Plan, Vec<Post>), Error> {
    let (subsets, depth) = (options.subsets.clone(), options.depth);
    options.depth = depth.or(allocation.cpus_a_task);
    let mut planned = place(options, &allocation.hosts, max_cores);
    // More ranks than tasks are asked for, so each has one core, as it would anywhere else.
    if planned.is_err() && options.depth != depth {
        (options.subsets, options.depth) = (subsets, depth);
        planned = place(options, &allocation.hosts, max_cores);
    }
    let misfit =
        |misfit| Error::launcher(format_args!("{misfit}; the nodes are the hosts of Slurm's job {}", allocation.job));
    let (plan, wish) = (planned.map_err(misfit)?, options.wish());
    let posts = plan.map.nodes().map(|node| {
        let Host { name, memory, .. } = allocation.hosts[node.nid.0 as usize].clone();
        let cores = plan.cores_of(node.nid).min(node.count * wish.depth + wish.spare_cores);
        Post { host: name, nid: node.nid, cores, memory }
    });
    let posts = posts.collect();
    Ok((plan, posts))
}

fn place(options: &mut Options, hosts: &[Host], max_cores: u32) -> Result<Plan, String> {
    let (depth, spare) = (options.wish().depth, options.wish().spare_cores);
    let mut cores: Vec<_> = hosts.iter().map(|host| host.cpus.min(max_cores)).collect();
    // A line of a load file has one rank unless it says otherwise, since only one line could have all.
    if let [subset @ Subset { size: None, origin: None, .. }] = &mut options.subsets[..] {
        subset.size = Some(Size::All);
        let tasks: Option<Vec<_>> = hosts.iter().map(|host| host.tasks).collect();
        if let Some(tasks) = tasks.filter(|_| subset.ranks_a_node.is_none()) {
            let ranks: Vec<_> = tasks.iter().zip(&cores).map(|(&tasks, cores)| tasks.min(cores / depth)).collect();
            cores.iter_mut().zip(&ranks).for_each(|(cores, ranks)| *cores = (ranks * depth + spare).min(*cores));
            if let (size @ 1.., None) = (ranks.iter().sum(), &subset.list) {
                subset.size = Some(Size::Ranks(size));
            }
        }
    }
    let mut next = 0;
    let span = |alike: &[u32]| {
        next += alike.len() as u32;
        Span { first: Nid(next - alike.len() as u32), count: alike.len() as u32, cores: alike[0] }
    };
    Plan::on(options.wish(), &Vec::from_iter(cores.chunk_by(u32::eq).map(span)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each host's name, ranks and cores, on hosts of 4, 4 and 2 processors.
    fn placed(line: &str, tasks: Option<[u32; 3]>, cpus_a_task: Option<u32>) -> String {
        let host = |(index, (name, cpus)): (usize, (&str, u32))| Host {
            name: name.into(),
            cpus,
            tasks: tasks.map(|tasks| tasks[index]),
            memory: None,
        };
        let hosts = [("a", 4), ("b", 4), ("c", 2)].into_iter().enumerate().map(host).collect();
        let allocation = Allocation { job: 7, hosts, cpus_a_task, siblings: 1 };
        match plan(&mut Options::of(&format!("{line} app")), &allocation, 64) {
            Ok((plan, posts)) => {
                let each = plan
                    .map
                    .nodes()
                    .zip(posts)
                    .map(|(node, post)| format!("{}{}/{}", post.host, node.count, post.cores));
                Vec::from_iter(each).join(" ")
            }
            Err(error) => error.message,
        }
    }

    #[test]
    fn a_job_takes_the_whole_allocation_unless_it_says_otherwise() {
        for (line, expected) in [
            ("", "a4/4 b4/4 c2/2"),
            ("-SN", "a1/1 b1/1 c1/1"),
            ("-d 4", "a1/4 b1/4"),
            ("-sz 5", "a4/4 b1/1"),
            ("-list 2,0", "c2/2 a4/4"),
            ("-portals accelerated", "a3/4 b3/4 c1/2"),
        ] {
            assert_eq!(placed(line, None, None), expected, "{line}");
        }
        let misfit = placed("-sz 11", None, None);
        assert!(misfit.contains("hold 10 ranks") && misfit.contains("Slurm's job 7"), "{misfit}");
    }

    #[test]
    fn the_allocations_tasks_are_the_default_ranks() {
        assert_eq!(placed("", Some([2, 1, 1]), None), "a2/2 b1/1 c1/1");
        assert_eq!(placed("", Some([2, 1, 1]), Some(2)), "a2/4 b1/2 c1/2");
        assert_eq!(placed("-portals accelerated", Some([4, 4, 2]), None), "a4/4 b4/4 c2/2");
        assert_eq!(placed("-sz 3", Some([2, 2, 1]), Some(2)), "a2/4 b1/2");
        assert_eq!(placed("-sz 10", Some([2, 2, 1]), Some(2)), "a4/4 b4/4 c2/2");
        assert_eq!(placed("-sz all", Some([2, 1, 1]), None), "a4/4 b4/4 c2/2");
    }
}
