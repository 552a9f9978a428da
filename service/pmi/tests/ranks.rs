//! Starts real Open MPI and MPICH ranks as plain processes of this host, as if on Linux nodes.

use pmi::{Event, Job, PMI1_DESCRIPTOR, Server, System};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, fs, io};
use tempfile::TempDir;
use wire::{Nid, Rank, Run};

const OPEN_MPI: &str = "mpicc.openmpi";
const MPICH: &str = "mpicc.mpich";
const LIMIT: Duration = Duration::from_secs(60);

/// Three ranks: two of one program on node 5, and one of another on node 2.
struct Launch {
    ranks: Vec<Child>,
    events: Receiver<Event>,
    _server: Server,
    _scratch: TempDir,
}

impl Launch {
    fn new(compiler: &str, arguments: &[&str]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let program = scratch.path().join("places");
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/programs/mpi_places.c");
        assert!(Command::new(compiler).arg("-o").args([&program, &source]).status().unwrap().success());

        let run = |first, ranks_a_node, program| Run { first: Nid(first), nodes: 1, ranks_a_node, program };
        let map = vec![run(5, 2, 0), run(2, 1, 1)].try_into().unwrap();
        let job = Job {
            name: scratch.path().file_name().unwrap().display().to_string(),
            secret: std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0),
            map,
            scratch: scratch.path().into(),
            system: System::Linux,
            provider_directory: "/".into(),
            asks_for_portals: false,
            crowded: true,
        };
        let (sender, events) = mpsc::channel();
        let server = Server::start(&job, move |event| _ = sender.send(event)).unwrap();
        let start = |(node, rank)| {
            // A shell puts the socket where the rank expects it.
            let mut command = Command::new("sh");
            command
                .arg("-c")
                .arg(format!("exec \"$@\" {PMI1_DESCRIPTOR}<&0 </dev/null"))
                .arg("sh")
                .arg(&program)
                .args(arguments);
            for variable in server.defaults().iter().chain(&server.environment()) {
                command.env(OsStr::from_bytes(&variable.name), OsStr::from_bytes(&variable.value_for(node, rank)));
            }
            command.stdin(server.pmi1_socket(rank).unwrap()).stdout(Stdio::piped()).spawn().unwrap()
        };
        let ranks = job.map.nodes().flat_map(|node| node.ranks().map(move |rank| (node, rank))).map(start).collect();
        Self { ranks, events, _server: server, _scratch: scratch }
    }

    /// The next event but for barriers, whose number is the MPI's own affair.
    fn next_event(&self) -> Event {
        let mut events = std::iter::from_fn(|| self.events.recv_timeout(LIMIT).ok());
        events.find(|event| !matches!(event, Event::Step(..))).expect("the ranks went quiet")
    }

    /// Takes the next three events, and checks that each rank caused one.
    fn expect_from_each(&self, event: fn(Rank) -> Event) {
        let events = [(); 3].map(|()| self.next_event());
        assert!((0..3).all(|rank| events.contains(&event(Rank(rank)))), "{events:?}");
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        for rank in &mut self.ranks {
            _ = rank.kill();
            _ = rank.wait();
        }
    }
}

#[test]
fn ranks_find_their_places_and_each_other() {
    for compiler in [OPEN_MPI, MPICH] {
        let mut launch = Launch::new(compiler, &[]);
        launch.expect_from_each(Event::Initialised);
        launch.expect_from_each(Event::Finalised);
        let output: String =
            launch.ranks.iter_mut().map(|rank| io::read_to_string(rank.stdout.take().unwrap()).unwrap()).collect();
        let expected =
            ["0 of 3, local 0 of 2, program 0", "1 of 3, local 1 of 2, program 0", "2 of 3, local 0 of 1, program 1"];
        assert_eq!(output.lines().collect::<Vec<_>>(), expected, "{compiler}");
    }
}

#[test]
fn an_abort_is_reported_with_its_code() {
    for compiler in [OPEN_MPI, MPICH] {
        let launch = Launch::new(compiler, &["abort"]);
        launch.expect_from_each(Event::Initialised);
        assert_eq!(launch.next_event(), Event::Aborted { rank: Rank(2), code: 42, text: String::new() }, "{compiler}");
    }
}

#[test]
fn without_libpmix_mpich_runs_and_open_mpi_fails_clearly() {
    const MISSING: &str = "/no/such/libpmix.so";
    // A process loads the library once, so this test needs one of its own.
    if env::var("YOD_LIBPMIX").as_deref() != Ok(MISSING) {
        let mut again = Command::new(env::current_exe().unwrap());
        return assert!(again.arg("without_libpmix").env("YOD_LIBPMIX", MISSING).status().unwrap().success());
    }
    let mpich = Launch::new(MPICH, &[]);
    mpich.expect_from_each(Event::Initialised);
    mpich.expect_from_each(Event::Finalised);
    let event = Launch::new(OPEN_MPI, &[]).next_event();
    assert!(
        matches!(&event, Event::Failed(text) if text.contains(MISSING) && text.contains("install libpmix")),
        "{event:?}"
    );
}

#[test]
fn the_servers_listen_on_loopback_only() {
    let _launch = Launch::new(MPICH, &[]);
    let targets = fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    let ours: Vec<_> = targets.map(|target| target.to_string_lossy().into_owned()).collect();
    let table = ["tcp", "tcp6", "udp", "udp6"]
        .map(|kind| fs::read_to_string(format!("/proc/net/{kind}")).unwrap_or_default())
        .concat();
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let addresses: Vec<_> =
        rows.filter(|row| ours.contains(&format!("socket:[{}]", row[9]))).map(|row| row[1]).collect();
    assert!(!addresses.is_empty() && addresses.iter().all(|address| address.starts_with("0100007F:")), "{addresses:?}");
}
