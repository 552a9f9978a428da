//! Running a job. The nodes are started first, and everything else is done while they boot.

use super::describe::{self, Parts};
use super::driver::{Driver, End};
use super::environment::Environment;
use super::error::{Context, Error};
use super::job::{Event, Failure, Progress};
use super::nodes::{Nodes, Site};
use super::options::{Options, System};
use super::plan::Plan;
use super::program::Programs;
use super::report::{self, Facts};
use super::scratch::Scratch;
use super::streams::{Outlets, Printer, Streams, input};
use super::{loopback, meter, portals, say, signals, smartmap, verdict};
use crate::{image, units};
use machine::network::Channel;
use machine::{Handover, Heritage, Partition, Terms, host};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use wire::job::Job;
use wire::{Nid, Rank, RankMap};

/// yod holds both ends of a rank's two outputs and its PMI-1 socket, its input, and its PMIx connection.
const DESCRIPTORS_A_RANK: u64 = 8;

/// A node's socket and console, and what it is given at its start.
const DESCRIPTORS_A_NODE: u64 = 4;

const OTHER_DESCRIPTORS: u64 = 32;

/// Enough for the files that the ranks of most jobs have iod open.
const AMPLE_DESCRIPTORS: u64 = 512;

/// Runs the job, gives its message if it fails, and returns its status. An error means that it never started.
pub fn run(options: &Options, plan: &Plan, site: Site) -> Result<u8, Error> {
    let driver = Driver::new();
    let resources = describe::resources(options);
    let programs = Programs::find(&options.subsets)?;
    let create = |path| File::create(path).cannot(format_args!("write the report to {path:?}"));
    let report = options.report.as_ref().map(create).transpose()?;
    let user = describe::user()?;
    raise_descriptor_limit(&plan.map)?;
    let inbox = driver.inbox();
    signals::listen(move |signal| inbox.signal(signal)).cannot("listen for signals")?;

    let token = u64::from_ne_bytes(host::random().cannot("get random numbers")?);
    let scratch = Scratch::new(options.system(), token);
    let Nodes { partition, sizes: nodes, accel } = site.start(options, driver.inbox())?;
    let machine = &*partition;
    set_terms(options, &plan.map, machine, &scratch).cannot("give the nodes the job's terms")?;
    portals::notice(options, plan).into_iter().for_each(say);
    let libraries = image::unpack_libraries().cannot("unpack the ranks' libraries")?;
    let mut environment = Environment::of_user(options);
    // Those that the program was built with may have gone, or be for another version of the kernel.
    if programs.need_our_libraries() {
        environment.append("LD_LIBRARY_PATH", &libraries);
    }
    let check = programs.check_libraries(&environment);
    scratch.create()?;
    let pmi_job = pmi::Job {
        name: scratch.name.clone(),
        secret: u64::from_ne_bytes(host::random().cannot("get random numbers")?),
        map: plan.map.clone(),
        scratch: scratch.shared_memory.clone(),
        system: if options.system() == System::Qk { pmi::System::Qk } else { pmi::System::Linux },
        provider_directory: libraries.clone(),
        asks_for_portals: options.portals.is_some(),
        crowded: machine.is_crowded(),
    };
    let inbox = driver.inbox();
    let quiet = options.quiet;
    let on_event = move |event| match event {
        pmi::Event::Advice(_) if quiet => {}
        event => inbox.mpi(event),
    };
    let pmi = pmi::Server::start(&pmi_job, on_event).map_err(Error::launcher)?;
    let (map, programs, scratch, libraries, pmi) = (&plan.map, &programs, &scratch, &libraries, &pmi);
    let mut job =
        Parts { options, machine, map, programs, environment, user, token, scratch, libraries, pmi }.into_job()?;
    let _port = loopback::reserve(options, &mut job);
    check.finish()?;
    let streams = connect(options, &job, machine, pmi, &driver).cannot("give the ranks their streams")?;
    if options.verbose {
        say(format_args!("running {programs} as {}", units::count(map.size(), "rank")));
    }

    if !options.quiet {
        let inbox = driver.inbox();
        meter::start(&programs.to_string(), map.node_count(), move || inbox.reading());
    }
    let progress = Progress::new(job, super::oversight::readiness(machine), options.time_limit, driver.now());
    let end = driver.run(progress, machine, streams);
    meter::stop();

    if options.system() == System::Linux && matches!(end.record.failure, Some(Failure::Down(..) | Failure::Lost(_))) {
        machine::kill_strays(&scratch.files);
    }
    let mut error = verdict::explain(&end.record, map, resources.stack);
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
    if let Some(file) = report {
        let (system, crowded, elapsed) = (options.system(), machine.is_crowded(), driver.now());
        let iod = driver.served();
        let facts = Facts { iod, system, accel, crowded, nodes: &nodes, map, error: error.as_ref(), smartmap, elapsed };
        if let Err(unwritten) = report::write(file, &facts, &end.record).cannot("write the report") {
            messages.push(unwritten.message.clone());
            error.get_or_insert(unwritten);
        }
    }
    say_last(&messages, &end);
    Ok(error.map_or(0, |error| error.status))
}

/// Tells each Linux node what its ranks inherit from yod, and what to remove after them.
fn set_terms(options: &Options, map: &RankMap, machine: &dyn Partition, scratch: &Scratch) -> io::Result<()> {
    if options.system() != System::Linux {
        return Ok(());
    }
    let bytes = |path: PathBuf| path.into_os_string().into_encoded_bytes().into();
    let terms = Terms {
        smartmap: options.uses_smartmap(),
        scratch: scratch.on_host().into_iter().map(bytes).collect(),
        litter: pmi::shared_memory_prefixes(&scratch.name).into_iter().map(bytes).collect(),
        heritage: Heritage::of_this_process(),
    };
    map.nodes().try_for_each(|node| hand_over(machine, node.nid, |pct| pct.set_terms(&terms)))
}

/// Sends something to a Linux node's PCT. If that has gone, the job soon ends with the reason, which is not known here.
fn hand_over(machine: &dyn Partition, nid: Nid, send: impl FnOnce(&Handover) -> io::Result<()>) -> io::Result<()> {
    match send(machine.handover(nid).ok_or(ErrorKind::NotFound)?) {
        Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Ok(()),
        sent => sent,
    }
}

/// Gives each rank its standard streams and its PMI-1 socket: through iod on qk, and directly on Linux.
fn connect(
    options: &Options,
    job: &Job,
    machine: &dyn Partition,
    pmi: &pmi::Server,
    driver: &Driver,
) -> io::Result<Streams> {
    let failures = driver.inbox();
    let on_failure = move |errno| failures.event(Event::OutputFailed(errno));
    let printer = |outlet| Printer::new(outlet, job.map.size(), options.label);
    let (streams, ends) = Streams::open(0..job.map.size(), Outlets::find()?, Some(input::open()?), printer, on_failure)?;
    let mut ranks = (0..).map(Rank).zip(ends).map(|(rank, [input, output, errors])| {
        (rank, [input, output, errors, pmi.pmi1_socket(rank).expect("each rank's socket is taken once")])
    });
    match options.system() {
        System::Qk => {
            let network = machine.sender();
            let send = move |to, bytes| network.send(to, Channel::Io, bytes);
            let iod = iod::Server::start(iod::Config { map: job.map.clone() }, send)?;
            for (rank, descriptors) in ranks {
                (0..).zip(descriptors).for_each(|(number, descriptor)| iod.inherit(rank, number, descriptor));
            }
            driver.serve_io(iod);
        }
        System::Linux => {
            for node in job.map.nodes() {
                hand_over(machine, node.nid, |pct| pct.give(ranks.by_ref().take(node.count as usize)))?;
            }
        }
    }
    Ok(streams)
}

/// Ranks on Linux inherit the limit, so it rises only as far as needed.
fn raise_descriptor_limit(map: &RankMap) -> Result<(), Error> {
    let (ranks, nodes) = (u64::from(map.size()), u64::from(map.node_count()));
    let needed = DESCRIPTORS_A_RANK * ranks + DESCRIPTORS_A_NODE * nodes + OTHER_DESCRIPTORS;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if let Some(most) = maximum.filter(|&most| most < needed) {
        return Err(Error::launcher(format_args!("the job needs {needed} open files, and ulimit -H -n allows {most}")));
    }
    let current = current.map(|current| current.max(needed));
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).cannot("raise the limit on open files")?;
    // Linux takes tens of milliseconds to enlarge a descriptor table that threads share, so have it done before then.
    _ = rustix::io::fcntl_dupfd_cloexec(
        io::stderr(),
        (needed + AMPLE_DESCRIPTORS).min(current.unwrap_or(u64::MAX) - 1) as i32,
    );
    Ok(())
}

/// Gives `messages` on lines of their own, unless that would be to wait for a reader that yod has given up on.
fn say_last(messages: &[String], end: &End) {
    let has_room = || poll(&mut [PollFd::new(&io::stderr(), PollFlags::OUT)], Some(&Timespec::default())) == Ok(1);
    if end.mid_line && !messages.is_empty() {
        _ = writeln!(io::stderr());
    }
    messages.iter().take_while(|_| end.drained || has_room()).for_each(say);
}
