//! What is special about Portals on Linux nodes, where it runs in the ranks' own processes.

use crate::support::kit::portals_program;
use crate::support::{Machine, Mpi, Running, Yod, c, mpi, processes, wait_until};
use rustix::process::{Pid, Signal};
use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;

const FAULTS: &str = "drop=5,dup=2,reorder=10,corrupt=1,seed=7";

fn program() -> PathBuf {
    portals_program("portals_linux")
}

fn part(name: &str, options: &str) -> Yod {
    Yod::new(&format!("-os linux {options}")).arg(program()).arg(name)
}

/// `PORTALS_ROUNDS` makes it longer.
#[test]
fn every_operation_happens_once_and_in_order_on_a_faulty_link() {
    for mode in ["generic", "accelerated"] {
        let job = part("order", &format!("-sz 3 -VN2 -portals {mode}")).env("YOD_LINK_FAULTS", FAULTS).run();
        assert_eq!(job.assert_success().sorted_lines(), ["ok"; 3]);
        let report = job.report();
        let sum =
            |name| [0, 1].map(|node| report["nodes"][node]["portals"][name].as_u64().unwrap()).iter().sum::<u64>();
        assert!(sum("retransmitted_packets") > 0, "{report}");
    }
}

#[test]
fn seven_ranks_flood_one_that_makes_no_call() {
    assert_eq!(part("flood", "-sz 8 -VN4").run().assert_success().sorted_lines(), ["ok"; 8]);
}

#[test]
fn operations_on_dead_peers_fail_within_the_node_and_beyond() {
    assert_eq!(part("deaths", "-sz 5 -VN3").run().assert_success().stdout, "ok\n");
}

#[test]
fn a_large_message_is_one_copy_unless_a_sandbox_forbids_that() {
    assert_eq!(part("copies", "-sz 2").run().assert_success().sorted_lines(), ["direct", "direct", "ok", "ok"]);
    let confined = Yod::new("-os linux -sz 2").arg(c("smartmap/sandbox")).arg(program()).arg("copies").run();
    assert_eq!(confined.assert_success().sorted_lines(), ["ok", "ok", "through the rings", "through the rings"]);
}

#[test]
fn a_programs_own_faults_reach_its_handler_or_end_it() {
    assert_eq!(part("faults", "-sz 1").run().assert_success().stdout, "ok\n");
    part("crash", "-sz 1").run().assert_failure(139, &["rank 0", "SIGSEGV"]);
}

#[test]
fn accelerated_mode_polls_on_the_spare_core() {
    let job = part("poller", "-sz 1 -portals accelerated").run();
    let has_core = job.assert_success().report()["crowded"] == false;
    assert_eq!(job.stdout, if has_core { "apart\nok\n" } else { "shared\nok\n" });
}

#[test]
fn a_rank_may_run_one_program_after_another() {
    let job = Yod::new("-os linux -sz 3 -VN2 sh -c").arg(r#""$0" order && "$0" order"#).arg(program());
    assert_eq!(job.env("PORTALS_ROUNDS", "1").run().assert_success().sorted_lines(), ["ok"; 6]);
}

#[test]
fn a_program_that_has_lost_its_descriptors_is_told_so() {
    let script = r#"eval "exec ${YOD_PORTALS_LAUNCH%%,*}<&-"; exec "$0" faults"#;
    let job = Yod::new("-os linux bash -c").arg(script).arg(program()).run();
    assert!(job.assert_failure(1, &["rank 0"]).stderr.contains("which yod gave this rank, has been closed"), "{job}");
}

/// The inode and address of each UDP socket on this host.
fn udp_sockets() -> Vec<(String, Ipv4Addr)> {
    let socket = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        (fields[9].to_owned(), u32::from_str_radix(&fields[1][..8], 16).unwrap().to_ne_bytes().into())
    };
    fs::read_to_string("/proc/net/udp").unwrap().lines().skip(1).map(socket).collect()
}

/// Those that `pid` has open.
fn udp_sockets_of(pid: Pid) -> Vec<(String, Ipv4Addr)> {
    let files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let open: Vec<_> = files.filter_map(|file| fs::read_link(file.path()).ok()).collect();
    udp_sockets().into_iter().filter(|(inode, _)| open.contains(&format!("socket:[{inode}]").into())).collect()
}

fn ranks_of(job: &mut Running) -> Vec<Pid> {
    let pid = |line: &str| Pid::from_raw(line.strip_prefix("running ")?.parse().ok()?);
    job.wait_for("\n", 3).lines().map(|line| pid(line).unwrap()).collect()
}

#[test]
fn jobs_run_side_by_side_on_loopback_and_a_killed_one_leaves_nothing() {
    let [mut doomed, mut other] = [(); 2].map(|()| part("ring", "-sz 3 -VN2").spawn());
    let ranks = ranks_of(&mut doomed);
    ranks_of(&mut other);
    let sockets: Vec<_> = ranks.iter().chain([&doomed.pid()]).flat_map(|&pid| udp_sockets_of(pid)).collect();
    assert!(sockets.len() >= 4 && sockets.iter().all(|(_, address)| address.is_loopback()), "{sockets:?}");

    doomed.signal(Signal::KILL);
    wait_until("the ranks have gone", || !ranks.iter().any(|&rank| processes::is_alive(rank)));
    wait_until("their sockets have gone", || !udp_sockets().iter().any(|socket| sockets.contains(socket)));
    fs::write(other.path("stop"), "").unwrap();
    assert_eq!(other.finish().assert_success().stdout.matches("ok\n").count(), 3);
}

#[test]
fn jobs_follow_each_other_on_a_standing_machine() {
    let machine = Machine::boot("-os linux -nodes 2x3");
    let run = |size, part| machine.yod(size).arg(program()).arg(part).env("PORTALS_ROUNDS", "1").run();
    assert_eq!(run("-sz 5", "deaths").assert_success().stdout, "ok\n");
    assert_eq!(run("-sz 6", "order").assert_success().sorted_lines(), ["ok"; 6]);
    let holds_sockets = |&node: &Pid| !udp_sockets_of(node).is_empty();
    wait_until("the nodes have closed the job's sockets", || !machine.node_processes().iter().any(holds_sockets));
}

#[test]
fn mpi_uses_portals_only_when_asked() {
    for (options, uses_portals) in [("", false), ("-portals generic", true)] {
        let job = Yod::new(&format!("-os linux -sz 3 -VN2 {options}")).arg(mpi(Mpi::Open, "mpi_messages")).run();
        assert_eq!((&*job.assert_success().stdout, &*job.stderr), ("ok\n", ""), "{job}");
        let sent = job.report()["nodes"][0]["portals"]["sent"]["bytes"].as_u64().unwrap();
        assert!(if uses_portals { sent > 8 << 20 } else { sent == 0 }, "{sent}");
    }
}
