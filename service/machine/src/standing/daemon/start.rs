//! Becoming the daemon.

use super::{Daemon, Listen, clients};
use crate::network::LinkFaults;
use crate::standing::client::Client;
use crate::standing::protocol::Reply;
use crate::standing::{Directory, Error, Version, line};
use crate::{Node, System};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};
use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use std::fs::{self, File};
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, io, panic, thread};

/// Where the daemon's standard error goes. It holds nothing unless the daemon has crashed.
const CRASH_LOG: &str = "crash.log";

/// What machine to boot.
#[derive(Debug)]
pub struct Config {
    /// What the nodes of this host run, if there are any.
    pub system: Option<System>,
    /// Those nodes. They take the lowest ids that no real node has.
    pub nodes: Vec<Node>,
    /// Where real nodes join, if they may.
    pub listen: Option<Listen>,
    /// What its switch does to frames.
    pub faults: LinkFaults,
    /// How long a node may be silent.
    pub silence: Duration,
    /// What this program is.
    pub version: Version,
}

/// Boots a machine in `directory`, under a daemon, and returns when every node of this host is ready. If this process ends sooner,
/// or a node fails, nothing is left running.
///
/// The process must have only one thread.
pub fn boot(directory: Directory, config: Config) -> Result<(), Error> {
    directory.lock()?;
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: there is no other thread.
    match unsafe { fork() }.map_err(io::Error::from)? {
        ForkResult::Parent { child } => {
            drop((directory, config, theirs));
            Client::new(ours).reply().map(drop).inspect_err(|_| _ = waitpid(child, None))
        }
        ForkResult::Child => {
            drop(ours);
            let served = serve(&directory, config, &theirs);
            directory.withdraw();
            // The lock goes before any connection does, so whoever waits for the end can boot again at once.
            drop(directory);
            if let Err(error) = &served {
                _ = line::send(&theirs, &Reply::Refused(error.to_string()), &[]);
            }
            std::process::exit(served.is_err().into())
        }
    }
}

fn serve(directory: &Directory, config: Config, booter: &UnixStream) -> Result<(), Error> {
    detach(directory)?;
    let (inbox, inputs) = mpsc::channel();
    let (signals, halt) = (Signal::SIGTERM | Signal::SIGINT | Signal::SIGHUP, inbox.clone());
    signals.thread_block().map_err(io::Error::from)?;
    let wait = move || signals.wait().map(|_| _ = halt.send(super::Input::Halt));
    thread::Builder::new().name("signals".into()).spawn(wait)?;

    let listener = directory.publish(&config.version)?;
    let daemon = Daemon::new(directory, config, inbox.clone())?;
    clients::listen(listener, booter.try_clone()?, inbox)?;
    daemon.run(&inputs);
    Ok(())
}

/// Lets go of all that the caller could wait for or change: its terminal, its directory and its descriptors.
fn detach(directory: &Directory) -> io::Result<()> {
    process::setsid()?;
    process::umask(Mode::RWXG | Mode::RWXO);
    env::set_current_dir("/")?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null)?;
    dup2_stdout(&null)?;
    dup2_stderr(File::create(directory.file(CRASH_LOG))?)?;
    let open = fs::read_dir("/proc/self/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for descriptor in open.filter(|&descriptor: &RawFd| descriptor > libc::STDERR_FILENO).collect::<Vec<_>>() {
        // SAFETY: all that this program opens is closed on exec, so one that is not was inherited, and has no owner.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
    // SAFETY: no handler is installed. A parent can leave this one ignored, and then nodes could not be waited for.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    // What the ranks of a killed PCT leave behind then falls to this process.
    process::set_child_subreaper(Some(process::getpid()))?;
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    _ = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

    // A machine without one of its threads would hang its users, whereas they are told of one that has gone.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    Ok(())
}
