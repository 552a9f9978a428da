//! The PMIx server. One libpmix serves the ranks of every node as if they were its own host's, so it needs no exchange
//! with other servers. Where there is no libpmix, a stand-in turns the first attempt to connect into a clear failure.

mod abi;
mod library;
mod namespace;

use crate::{Event, Handler, Job};
use namespace::Namespace;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::ffi::OsStrExt;
use std::thread::{self, JoinHandle};
use wire::job::{Value, Variable};

/// Whether libpmix can serve.
pub fn check() -> Result<(), String> {
    library::get().map(drop)
}

/// The server of one job.
pub struct Server {
    environment: Vec<Variable>,
    _service: Box<dyn Send + Sync>,
}

impl Server {
    /// Registers `job` with libpmix, or starts the stand-in.
    pub fn start(job: &Job, on_event: Handler) -> io::Result<Self> {
        // Over TCP libpmix believes the user id that a client claims, so only this name keeps other users out.
        let name = format!("catamount-{:016x}", crate::random());
        let registered = library::get().and_then(|library| Namespace::register(library, &name, job, on_event.clone()));
        let (mut environment, service): (_, Box<dyn Send + Sync>) = match registered {
            Ok(namespace) => (namespace.environment().to_vec(), Box::new(namespace)),
            Err(cause) => {
                let stand_in = StandIn::start(cause, on_event)?;
                (stand_in.environment()?, Box::new(stand_in))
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
        Ok(Self { environment, _service: service })
    }

    /// The variables that lead a PMIx client here.
    pub fn environment(&self) -> Vec<Variable> {
        self.environment.clone()
    }
}

/// Accepts connections and never answers: a client that found no server would run as a singleton.
struct StandIn {
    listener: TcpListener,
    thread: Option<JoinHandle<()>>,
}

impl StandIn {
    fn start(cause: String, on_event: Handler) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let accepting = listener.try_clone()?;
        let thread = thread::Builder::new().name("pmix".into()).spawn(move || {
            let mut waiting = Vec::new();
            while let Ok((client, _)) = accepting.accept() {
                if waiting.is_empty() {
                    on_event(Event::Failed(format!(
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
