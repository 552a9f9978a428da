//! The PMIx server of one host. One libpmix serves the ranks of every node on it, and leaves what concerns other hosts
//! to the exchange. Where there is no libpmix, a stand-in turns the first attempt to connect into a clear failure.

mod abi;
mod library;
mod namespace;
mod upcalls;

pub use namespace::Store;

use crate::service::Mailbox;
use crate::{Event, Job};
use namespace::Namespace;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::thread::{self, JoinHandle};
use wire::job::{Value, Variable};

/// Whether libpmix can serve.
pub fn check() -> Result<(), String> {
    library::get().map(drop)
}

/// The server of one job on this host.
pub struct Server {
    environment: Vec<Variable>,
    service: Result<Namespace, StandIn>,
}

impl Server {
    /// Registers `ranks` of `job` with libpmix, or starts the stand-in.
    pub fn start(job: &Job, ranks: Range<u32>, mailbox: Mailbox) -> io::Result<Self> {
        // Over TCP libpmix believes the user id that a client claims, so only this name keeps other users out.
        let name = format!("catamount-{:016x}", job.secret);
        let register = |library| Namespace::register(library, &name, &job.map, ranks, mailbox.clone());
        let (mut environment, service) = match library::get().and_then(register) {
            Ok(namespace) => (namespace.environment().to_vec(), Ok(namespace)),
            Err(cause) => {
                let stand_in = StandIn::start(cause, mailbox)?;
                (stand_in.environment()?, Err(stand_in))
            }
        };
        let scratch = job.scratch.as_os_str().as_bytes();
        let ours = [
            Variable::text("PMIX_NAMESPACE", name),
            Variable::new("PMIX_RANK", Value::Rank),
            Variable::new("PMIX_HOSTNAME", Value::Hostname),
            Variable::text("PMIX_SERVER_TMPDIR", scratch),
            Variable::text("PMIX_SYSTEM_TMPDIR", scratch),
        ];
        environment.retain(|theirs| ours.iter().all(|variable| variable.name != theirs.name));
        environment.extend(ours);
        environment.extend(library::COMPONENTS.map(|(name, value)| Variable::text(name, value)));
        Ok(Self { environment, service })
    }

    /// The variables that lead a PMIx client here.
    pub fn environment(&self) -> Vec<Variable> {
        self.environment.clone()
    }

    /// What the clients have committed, unless this is the stand-in.
    pub fn store(&self) -> Option<Store> {
        self.service.as_ref().ok().map(|namespace| namespace.store.clone())
    }
}

/// Accepts connections and never answers: a client that found no server would run as a singleton.
struct StandIn {
    listener: TcpListener,
    thread: Option<JoinHandle<()>>,
}

impl StandIn {
    fn start(cause: String, mailbox: Mailbox) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let accepting = listener.try_clone()?;
        let thread = thread::Builder::new().name("pmix".into()).spawn(move || {
            let mut waiting = Vec::new();
            while let Ok((client, _)) = accepting.accept() {
                if waiting.is_empty() {
                    mailbox.tell(Event::Failed(format!(
                        "this program's MPI starts through PMIx, but {cause}; install libpmix (Debian: libpmix2), \
                         or set YOD_LIBPMIX to the libpmix.so.2 that came with the MPI"
                    )));
                }
                waiting.push(client);
            }
        })?;
        Ok(Self { listener, thread: Some(thread) })
    }

    fn environment(&self) -> io::Result<Vec<Variable>> {
        let uri = format!("catamount.0;tcp4://{}", self.listener.local_addr()?);
        // Each generation of clients looks for its own name.
        Ok(["2", "21", "3", "4", "41"].map(|version| Variable::text(format!("PMIX_SERVER_URI{version}"), &*uri)).into())
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // This makes `accept` fail.
        if rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}
