//! A private network of hosts, made of namespaces. It needs root.
//!
//! ```text
//! let Some(network) = Network::new() else { return };
//! let ash = network.add_host("ash");
//! ash.run("ping", &["-c1", &network.address().to_string()]);
//! Yod::new("hostname").inside(&ash).run();
//! ```
//!
//! Nothing is added to the machine's own namespaces, and there is no route out. Process ids are the machine's, and so
//! are the files, but for `/run`, `/sys`, `/dev/shm` and `/etc/hosts`.

use rustix::process::{Pid, geteuid};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

/// The bridge that joins a network's hosts and taps.
pub const BRIDGE: &str = "br0";

/// A directory that each host has one of its own of, like a node's local disk.
pub const LOCAL_DISK: &str = "/run/local";

/// The bridge's address. Hosts have those from 10.77.1.1 on, and the rest of the /16 is free.
const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);
const FIRST_HOST: Ipv4Addr = Ipv4Addr::new(10, 77, 1, 1);

/// What holds a set of namespaces open. Its input ends when the test does, however that ends, and it then kills whatever
/// is left in them. Its arguments are the host's name, and a script that prepares what is particular to the host.
const KEEPER: &str = r#"
    set -e
    eval "$2"
    hostname "$1"
    ip link set lo up
    mount -t sysfs sysfs /sys
    mount -t tmpfs shm /dev/shm
    mount -t tmpfs local /run/local
    # UCX tells hosts apart by this.
    cat /proc/sys/kernel/random/uuid >"/run/boot_id.$1"
    mount --bind "/run/boot_id.$1" /proc/sys/kernel/random/boot_id
    echo ready
    set +e
    exec >/dev/null 2>&1
    read -r
    found=yes
    while [ "$found" ]; do
        found=
        for process in /proc/[0-9]*; do
            [ "$process" != /proc/$$ ] && [ "$process/ns/net" -ef /proc/$$/ns/net ] && kill -9 "${process#/proc/}" && found=yes
        done
    done
"#;

/// The files that a network's hosts share, and that go with it.
const SHARED_FILES: &str = "
    mount -t tmpfs run /run
    mkdir /run/local
    echo 127.0.0.1 localhost >/run/hosts
    mount --bind /run/hosts /etc/hosts
";

/// One host's network, mount, UTS and IPC namespaces. Dropping it kills every process in them.
pub struct Namespace {
    keeper: Child,
    name: String,
    address: Ipv4Addr,
}

impl Namespace {
    fn new(mut unshare: Command, name: &str, address: Ipv4Addr, preparation: &str) -> Self {
        unshare.args(["--net", "--mount", "--uts", "--ipc", "bash", "-c", KEEPER, "keeper", name, preparation]);
        // In a group of its own, it is spared whatever kills the test.
        let mut keeper = unshare.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answer = BufReader::new(keeper.stdout.take().unwrap()).lines().next();
        let namespace = Self { keeper, name: name.to_owned(), address };
        assert!(answer.is_some(), "the namespaces of {name} could not be prepared");
        writeln!(OpenOptions::new().append(true).open(namespace.path("/run/hosts")).unwrap(), "{address} {name}")
            .unwrap();
        namespace
    }

    /// Its host name, which every host of the network can look up.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its address on the network.
    pub fn address(&self) -> Ipv4Addr {
        self.address
    }

    /// Where the test finds the file that the host knows by the absolute `path`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.proc("root").join(path.as_ref().strip_prefix("/").unwrap())
    }

    /// Makes `command` run on this host.
    pub fn enter(&self, command: &mut Command) {
        let namespaces = ["net", "uts", "ipc", "mnt"].map(|kind| File::open(self.proc("ns").join(kind)).unwrap());
        let enter = move || {
            // A change of mount namespace also changes the directory.
            let mut directory = [0; libc::PATH_MAX as usize];
            // SAFETY: the buffer has the length that is given.
            let is_known = unsafe { !libc::getcwd(directory.as_mut_ptr(), directory.len()).is_null() };
            namespaces.iter().try_for_each(|namespace| move_into_link_name_space(namespace.as_fd(), None))?;
            // SAFETY: `getcwd` has left a string there.
            if is_known && unsafe { libc::chdir(directory.as_ptr()) } == 0 {
                Ok(())
            } else {
                Err(io::Error::last_os_error())
            }
        };
        // SAFETY: the closure only makes system calls.
        unsafe { command.pre_exec(enter) };
    }

    /// A command that runs on this host.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        self.enter(&mut command);
        command
    }

    /// Runs a short command on this host, which must succeed, and returns its output.
    #[track_caller]
    pub fn run(&self, program: &str, words: &[&str]) -> String {
        let output = self.command("timeout").arg("60").arg(program).args(words).output().unwrap();
        assert!(output.status.success(), "{program} {words:?} on {}: {output:?}", self.name);
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Runs `ip` with these words.
    #[track_caller]
    pub fn ip(&self, words: &[&str]) -> String {
        self.run("ip", words)
    }

    /// One of the counters of its IP layer, as `/proc/net/snmp` names them.
    pub fn ip_counter(&self, name: &str) -> usize {
        let text = fs::read_to_string(self.proc("net/snmp")).unwrap();
        let [names, values] = [0, 1].map(|line| text.lines().nth(line).unwrap().split(' '));
        names.zip(values).find(|&(its, _)| its == name).unwrap().1.parse().unwrap()
    }

    /// Runs `work` in this host's network namespace. The sockets that it makes stay there.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(self.proc("ns/net")).unwrap();
        let enter_and_work = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            work()
        };
        thread::scope(|scope| scope.spawn(enter_and_work).join().unwrap())
    }

    /// The processes that run on this host, each with its name.
    pub fn processes(&self) -> Vec<(Pid, String)> {
        let network_of = |process: &Path| Some(fs::metadata(process.join("ns/net")).ok()?.ino());
        let (own, keeper) = (network_of(&self.proc("")), Pid::from_child(&self.keeper));
        let here = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let name = fs::read_to_string(entry.path().join("comm")).ok()?;
            (pid != keeper && network_of(&entry.path()) == own).then(|| (pid, name.trim_end().to_owned()))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(here).collect()
    }

    fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.keeper.id()).into()
    }

    /// Runs these lines of words for `ip`.
    #[track_caller]
    fn configure(&self, lines: &str) {
        self.run("sh", &["-c", r#"echo "$0" | ip -batch -"#, lines]);
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // A line, since a child that is about to exec may hold a copy of the pipe.
        _ = self.keeper.stdin.as_ref().map(|mut input| writeln!(input));
        _ = self.keeper.wait();
    }
}

/// A host called `login` that has the network's bridge.
pub struct Network {
    login: Namespace,
    hosts: AtomicU32,
}

impl Deref for Network {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.login
    }
}

impl Network {
    /// A network, or `None` after saying that the test is skipped.
    pub fn new() -> Option<Self> {
        let probe = || Command::new("unshare").args(["--net", "--mount", "true"]).stderr(Stdio::null()).status();
        if !geteuid().is_root() || !probe().is_ok_and(|status| status.success()) {
            super::skip("it needs root, and the right to make namespaces");
            return None;
        }
        let login = Namespace::new(Command::new("unshare"), "login", GATEWAY, SHARED_FILES);
        // A bridge would otherwise change its hardware address whenever a port with a lower one joins.
        login.configure(&format!(
            "link add {BRIDGE} address 02:77:00:00:00:01 type bridge
             address add {GATEWAY}/16 dev {BRIDGE}
             link set {BRIDGE} up"
        ));
        Some(Self { login, hosts: AtomicU32::new(0) })
    }

    /// Makes a tap called `name` on the bridge, for a QEMU that runs on `login`.
    pub fn tap(&self, name: &str) {
        self.configure(&format!("tuntap add {name} mode tap\nlink set {name} master {BRIDGE} up"));
    }

    /// Makes a host, whose interface is `eth0`. The bridge's port for it is called `name` too.
    pub fn add_host(&self, name: &str) -> Namespace {
        let address = Ipv4Addr::from_bits(FIRST_HOST.to_bits() + self.hosts.fetch_add(1, Relaxed));
        let host = Namespace::new(self.command("unshare"), name, address, "");
        let keeper = host.keeper.id();
        self.configure(&format!(
            "link add name {name} type veth peer name eth0 netns {keeper}\nlink set dev {name} master {BRIDGE} up"
        ));
        host.configure(&format!("address add {address}/16 dev eth0\nlink set eth0 up"));
        host
    }

    /// Sets the MTU at both ends of `host`'s cable. It starts as 1500.
    pub fn set_mtu(&self, host: &Namespace, mtu: u32) {
        host.ip(&["link", "set", "eth0", "mtu", &mtu.to_string()]);
        self.ip(&["link", "set", "dev", host.name(), "mtu", &mtu.to_string()]);
    }

    /// Makes every frame to or from the host or tap called `name` vanish, with no sign on either side.
    pub fn cut_off(&self, name: &str) {
        self.ip(&["link", "set", "dev", name, "nomaster"]);
    }

    /// Undoes [`Network::cut_off`].
    pub fn restore(&self, name: &str) {
        self.ip(&["link", "set", "dev", name, "master", BRIDGE]);
    }
}
