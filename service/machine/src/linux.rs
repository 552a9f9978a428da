//! Linux nodes, each a PCT that is this program run again.

use crate::network::{Channel, Event, Port};
use crate::process::Launch;
use pct_linux::echoes::STOP_IN_STEP;
use pct_linux::handover::Settings;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Signal;
use std::ffi::{CStr, OsStr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, io};
use wire::Nid;
use wire::control::Message;

/// What the process is called, and how it knows that it is to be a PCT.
const NAME: &CStr = c"catamount-pct";

/// The PCT that has these ends of the network and of its handover socket.
pub(crate) fn launch(network: OwnedFd, handover: OwnedFd, in_step: bool) -> Launch {
    // This path still works if the program has been replaced or removed since it started.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(name()).args([&network, &handover].map(|fd| fd.as_raw_fd().to_string()));
    let stop = Signal::from_named_raw(STOP_IN_STEP as i32).filter(|_| in_step).unwrap_or(Signal::TERM);
    Launch { name: "its PCT", command, inherited: vec![network, handover], stop, pause: Signal::TSTP }
}

/// If this process was started as a Linux node, serves as one and returns the status to exit with.
///
/// A program that boots such nodes must call this before anything else.
pub fn serve_if_node() -> Option<ExitCode> {
    let mut words = env::args_os();
    words.next().filter(|first| first == name())?;
    let numbers: Vec<RawFd> = words.map(|word| word.to_str()?.parse().ok()).collect::<Option<_>>()?;
    let is_inherited = |&number: &RawFd| number > 2 && Path::new(&format!("/proc/self/fd/{number}")).exists();
    let numbers =
        <[RawFd; 2]>::try_from(numbers).ok().filter(|two| two[0] != two[1] && two.iter().all(is_inherited))?;
    // SAFETY: they are two open descriptors, and this process has yet to open or claim any.
    let [network, handover] = numbers.map(|number| unsafe { OwnedFd::from_raw_fd(number) });
    Some(match serve(network, handover) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    })
}

fn name() -> &'static OsStr {
    OsStr::from_bytes(NAME.to_bytes())
}

fn serve(network: OwnedFd, handover: OwnedFd) -> io::Result<()> {
    rustix::thread::set_name(NAME)?;
    [&network, &handover].into_iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    pct_linux::serve(handover, |&Settings { nid, key, .. }, inbox| {
        Port::start(nid, key, network, move |event| match event {
            // Both ends are the same program, so every control message decodes.
            Event::Message { from, bytes, .. } => {
                _ = wire::decode(&bytes).map(|message| inbox.send(pct::Event::Message { from, message }));
            }
            Event::Lost(nid) => inbox.send(pct::Event::Lost(nid)),
        })
    })
}

impl pct_linux::Network for Port {
    fn send(&self, to: Nid, message: &Message) {
        self.sender().send(to, Channel::Control, wire::encode(message));
    }

    fn hears(&self, nid: Nid) -> Option<bool> {
        self.sender().hears(nid)
    }

    fn forget(&self, nid: Nid) {
        self.sender().forget(nid);
    }

    fn forget_peers(&self) {
        self.sender().forget_peers();
    }
}
