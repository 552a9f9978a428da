//! Running a job. The nodes are started first, and everything else is done while they boot.

use super::cluster::{self, Cluster, Hosts};
use super::describe::{self, Parts};
use super::driver::{Driver, End};
use super::error::{Context, Error};
use super::nodes::{self, Nodes, Site};
use super::options::Options;
use super::plan::Plan;
use super::program::Programs;
use super::report::{self, Facts};
use super::services::{self, Brief, Services};
use super::streams::{Outlets, Printer, Streams, input};
use super::verdict::{self, Names};
use super::{loopback, meter, oversight, portals, say, signals, smartmap};
use crate::units;
use machine::{Accel, Node, Partition};
use nix::sys::signal::SigSet;
use progress::{Event, Failure, Progress};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use wire::Nid;
use wire::job::{Job, User};

/// Where a job runs.
pub enum Venue {
    /// On nodes that this host serves.
    Here(Site),
    /// On the hosts of an allocation, each of which serves its own.
    Allocation(Hosts),
}

/// Runs the job, gives its message if it fails, and returns its status. An error means that it never started.
pub fn run(options: &Options, plan: &Plan, venue: Venue) -> Result<u8, Error> {
    let driver = Driver::new();
    let programs = Programs::find(&options.subsets)?;
    let create = |path| File::create(path).cannot(format_args!("write the report to {path:?}"));
    let report = options.report.as_ref().map(create).transpose()?;
    let user = describe::user()?;
    let is_here = matches!(venue, Venue::Here(_));
    if is_here {
        services::raise_descriptor_limit(plan.map.size(), plan.map.node_count())?;
    }
    let inbox = driver.inbox();
    let on_signal = move |signal| {
        if !is_here {
            cluster::cancellation::let_slurm_finish(signal);
        }
        inbox.signal(signal);
    };
    signals::listen(SigSet::empty(), on_signal).cannot("listen for signals")?;
    let brief = Brief::new(options, &plan.map, &programs)?;
    let launch = Launch { options, plan, programs, brief, user, driver, report };
    match venue {
        Venue::Here(site) => launch.here(site),
        Venue::Allocation(hosts) => launch.across(hosts),
    }
}

struct Launch<'a> {
    options: &'a Options,
    plan: &'a Plan,
    programs: Programs<'a>,
    brief: Brief,
    user: User,
    driver: Driver,
    report: Option<File>,
}

/// What a job ran on, for its last messages and its report.
struct Stage<'a> {
    machine: &'a dyn Partition,
    nodes: &'a [Node],
    names: &'a Names,
    accel: Option<Accel>,
    pmi: &'a pmi::Server,
}

impl Launch<'_> {
    fn here(&self, site: Site) -> Result<u8, Error> {
        let Self { options, plan, programs, brief, user, driver, .. } = self;
        let Nodes { partition, sizes: nodes, accel } = site.start(options, driver.inbox())?;
        let machine = &*partition;
        let services = Services::prepare(brief, machine, plan.map.nodes().collect())?;
        portals::notice(options, plan).into_iter().for_each(say);
        let check = programs.check_libraries(&services.search_environment());
        let pmi = pmi::Server::start(&services.for_pmi(), driver.inbox().for_mpi(options.quiet));
        let pmi = &pmi.map_err(Error::launcher)?;
        let (environment, scratch) = (services.environment(pmi), &services.scratch.files);
        let mut job = Parts { options, machine, brief, programs, environment, user, scratch }.into_job()?;
        let _port = loopback::reserve(options, &mut job);
        check.finish()?;
        let streams = self.connect(&services, pmi).cannot("give the ranks their streams")?;

        let end = self.drive(job, machine, streams);
        if matches!(end.record.failure, Some(Failure::Down(..) | Failure::Lost(_))) {
            services.kill_strays();
        }
        let stage = Stage { machine, nodes: &nodes, names: &Names::default(), accel, pmi };
        Ok(self.tell(&end, self.explain(&end, stage.names), &stage))
    }

    /// The programs' libraries are not checked, since a login host often lacks some that the others have.
    fn across(&self, hosts: Hosts) -> Result<u8, Error> {
        let Self { options, plan, programs, brief, user, driver, .. } = self;
        let names = &Names(hosts.posts.iter().map(|post| (post.nid, post.host.clone())).collect());
        let (cluster, streams) = Cluster::start(hosts, options, brief, driver.inbox())?;
        let (machine, environment, scratch) = (&cluster, brief.environment.clone(), Path::new(""));
        let job = Parts { options, machine, brief, programs, environment, user, scratch }.into_job();
        let job = job.inspect_err(|error| _ = cluster.conclude(Some(error.clone()), names))?;
        // Each agent gives its own node the environment and the scratch directory, and is its iod.
        let mut job = Job { environment: Vec::new(), iod: Nid::SERVICE, own_iod: true, ..job };
        loopback::join_hosts(&mut job, cluster.prepared.iter().map(|prepared| prepared.portals).collect());
        let accel = cluster.accel();
        nodes::emulation_notice(accel)?.filter(|_| !options.quiet).into_iter().for_each(say);
        portals::notice(options, plan).into_iter().for_each(say);
        let stage = Stage { machine, nodes: &cluster.nodes(), names, accel, pmi: &cluster.pmi };
        if options.verbose {
            nodes::describe(stage.nodes, names, options.system(), accel, machine.is_crowded());
        }

        let end = self.drive(job, machine, streams);
        let error = cluster.conclude(self.explain(&end, names), names);
        if options.verbose && end.drained {
            cluster.remarks().iter().for_each(say);
        }
        Ok(self.tell(&end, error, &stage))
    }

    /// Gives the ranks, which are all served by this host, yod's own streams.
    fn connect(&self, services: &Services, pmi: &pmi::Server) -> io::Result<Streams> {
        let (size, failures) = (self.plan.map.size(), self.driver.inbox());
        let on_failure = move |errno| failures.event(Event::OutputFailed(errno));
        let printer = |outlet| Printer::new(outlet, size, self.options.label);
        let (streams, ends) = Streams::open(0..size, Outlets::find()?, Some(input::open()?), printer, on_failure)?;
        services.connect(ends, pmi)?.into_iter().for_each(|iod| self.driver.serve_io(iod));
        Ok(streams)
    }

    /// Loads `job` and runs it to its end.
    fn drive(&self, job: Job, machine: &dyn Partition, streams: Streams) -> End {
        let Self { options, plan, programs, driver, .. } = self;
        if options.verbose {
            say(format_args!("running {programs} as {}", units::count(plan.map.size(), "rank")));
        }
        if !options.quiet {
            let inbox = driver.inbox();
            meter::start(&programs.to_string(), plan.map.node_count(), move || inbox.reading());
        }
        let progress = Progress::new(job, oversight::readiness(machine), options.time_limit, driver.now());
        let end = driver.run(progress, machine, streams);
        meter::stop();
        end
    }

    fn explain(&self, end: &End, names: &Names) -> Option<Error> {
        verdict::explain(&end.record, &self.plan.map, names, describe::resources(self.options).stack)
    }

    /// Gives the last messages, writes the report, and returns the status.
    fn tell(&self, end: &End, mut error: Option<Error>, stage: &Stage) -> u8 {
        let (options, &Stage { machine, nodes, names, accel, pmi }) = (self.options, stage);
        let smartmap = &smartmap::outcomes(options, &end.record, pmi);
        let mut messages = Vec::new();
        if options.verbose {
            for (nid, console) in machine.consoles() {
                messages.extend(console.iter().map(|line| format!("node {nid}: {line}")));
            }
            let unavailable: BTreeSet<_> = smartmap.values().flat_map(|outcome| &outcome.unavailable).collect();
            messages.extend(unavailable.into_iter().map(|what| format!("not available: {what}")));
        }
        messages.extend(error.iter().map(|error| error.message.clone()));
        if let Some(file) = &self.report {
            let (system, crowded, map, elapsed) =
                (options.system(), machine.is_crowded(), &self.plan.map, self.driver.now());
            let iod = self.driver.served();
            let facts =
                Facts { iod, system, accel, crowded, nodes, names, map, error: error.as_ref(), smartmap, elapsed };
            if let Err(unwritten) = report::write(file, &facts, &end.record).cannot("write the report") {
                messages.push(unwritten.message.clone());
                error.get_or_insert(unwritten);
            }
        }
        say_last(&messages, end);
        error.map_or(0, |error| error.status)
    }
}

/// Gives `messages` on lines of their own, unless that would be to wait for a reader that yod has given up on.
fn say_last(messages: &[String], end: &End) {
    let has_room = || poll(&mut [PollFd::new(&io::stderr(), PollFlags::OUT)], Some(&Timespec::default())) == Ok(1);
    if end.mid_line && !messages.is_empty() {
        _ = writeln!(io::stderr());
    }
    messages.iter().take_while(|_| end.drained || has_room()).for_each(say);
}
