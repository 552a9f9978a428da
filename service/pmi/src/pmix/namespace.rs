//! A job as libpmix knows it, and the calls that libpmix makes about its ranks.

use super::abi::{Done, Info, Infos, Module, OPERATION_SUCCEEDED, Proc, SUCCESS, Status};
use super::library::Library;
use crate::{Event, Handler, Job};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{ptr, thread};
use wire::job::Variable;
use wire::{NodeRanks, Rank, RankMap};

/// PMIx counts a node's ranks in 16 bits.
const MAX_LOCAL_RANKS: u32 = u16::MAX as u32;

/// Each job's handler, by the name of its namespace.
static HANDLERS: Mutex<BTreeMap<Vec<u8>, Handler>> = Mutex::new(BTreeMap::new());

fn handlers() -> MutexGuard<'static, BTreeMap<Vec<u8>, Handler>> {
    HANDLERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A job whose ranks may connect.
pub struct Namespace {
    name: String,
    environment: Vec<Variable>,
}

impl Namespace {
    /// Tells libpmix about the job and each of its ranks.
    pub fn register(library: &Library, name: &str, job: &Job, on_event: Handler) -> Result<Self, String> {
        if job.map.runs().iter().any(|run| run.ranks_a_node > MAX_LOCAL_RANKS) {
            return Err(format!("PMIx allows at most {MAX_LOCAL_RANKS} ranks a node"));
        }
        let (first, facts, size) = (Proc::new(name, 0), describe(name, &job.map), job.map.size());
        // SAFETY: without a callback the call is complete when it returns, and it copies the facts.
        let status = unsafe {
            let name = first.namespace.as_ptr();
            (library.register_namespace)(name, size as c_int, facts.as_ptr(), facts.len(), None, ptr::null_mut())
        };
        library.check("PMIx_server_register_nspace", status)?;
        let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        for rank in 0..size {
            let client = Proc::new(name, rank);
            // SAFETY: as above.
            let status =
                unsafe { (library.register_client)(&client, uid, gid, ptr::null_mut(), None, ptr::null_mut()) };
            library.check("PMIx_server_register_client", status)?;
        }
        let environment = client_environment(library, &first)?;
        handlers().insert(name.into(), on_event);
        Ok(Self { name: name.to_owned(), environment })
    }

    /// What libpmix wants in rank 0's environment. Only `PMIX_RANK` differs for the others.
    pub fn environment(&self) -> &[Variable] {
        &self.environment
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        handlers().remove(self.name.as_bytes());
    }
}

/// The facts that MPI libraries ask for. libpmix derives each node's peers from the two maps.
fn describe(name: &str, map: &RankMap) -> Infos {
    let ranks_of = |node: NodeRanks| node.ranks().map(|rank| rank.to_string()).collect::<Vec<_>>().join(",");
    let hosts = map.nodes().map(|node| node.nid.hostname()).collect::<Vec<_>>().join(",");
    let ranks = map.nodes().map(ranks_of).collect::<Vec<_>>().join(";");
    let mut facts = Infos::default()
        .text("pmix.jobid", name)
        .number("pmix.univ.size", map.size())
        .number("pmix.job.size", map.size())
        .number("pmix.max.size", map.size())
        .number("pmix.num.nodes", map.node_count())
        .text("pmix.nmap", format!("raw:{hosts}"))
        .text("pmix.pmap", format!("raw:{ranks}"));
    for node in map.nodes() {
        for (local, rank) in (0..).zip(node.ranks()) {
            let about_rank = Infos::default()
                .rank("pmix.rank", rank.0)
                .rank("pmix.grank", rank.0)
                .number("pmix.appnum", node.program)
                .short("pmix.lrank", local)
                .short("pmix.nrank", local)
                .number("pmix.nodeid", node.index)
                .text("pmix.hname", node.nid.hostname());
            facts = facts.array("pmix.pdata", about_rank);
        }
    }
    facts
}

fn client_environment(library: &Library, client: &Proc) -> Result<Vec<Variable>, String> {
    let mut array: *mut *mut c_char = ptr::null_mut();
    // SAFETY: a null array is an empty one.
    library.check("PMIx_server_setup_fork", unsafe { (library.setup_fork)(client, &mut array) })?;
    let mut variables = Vec::new();
    // SAFETY: after a success the array holds strings up to a null, all of it from `malloc` and now ours.
    unsafe {
        for entry in (0..).map(|index| *array.add(index)).take_while(|entry| !entry.is_null()) {
            if let Some((name, value)) = CStr::from_ptr(entry).to_string_lossy().split_once('=') {
                variables.push(Variable::text(name, value));
            }
            libc::free(entry.cast());
        }
        libc::free(array.cast());
    }
    // It adds defaults for Open MPI too, which assume that every rank is on the server's host.
    variables.retain(|variable| variable.name.starts_with(b"PMIX_") && !variable.name.starts_with(b"PMIX_MCA_"));
    Ok(variables)
}

/// What libpmix calls, on its own thread.
pub static MODULE: Module =
    Module { connected, finalized, abort, unneeded: [0; 5], spawn, unserved: [0; 8], log, later: [0; 46] };

extern "C" fn connected(client: &Proc, _: *mut c_void, _: Done, _: *mut c_void) -> Status {
    report(client, Event::Initialised(Rank(client.rank)));
    OPERATION_SUCCEEDED
}

extern "C" fn finalized(client: &Proc, _: *mut c_void, _: Done, _: *mut c_void) -> Status {
    report(client, Event::Finalised(Rank(client.rank)));
    OPERATION_SUCCEEDED
}

/// Whichever ranks the caller names, the whole job ends.
unsafe extern "C" fn abort(
    client: &Proc,
    _: *mut c_void,
    code: c_int,
    text: *const c_char,
    _: *mut Proc,
    _: usize,
    done: Done,
    argument: *mut c_void,
) -> Status {
    // SAFETY: libpmix passes a string or null.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } }.to_string_lossy();
    // Open MPI 4's way of saying nothing.
    let text = if text == "N/A" { String::new() } else { text.trim().to_owned() };
    report(client, Event::Aborted { rank: Rank(client.rank), code, text });
    if let Some(done) = done {
        // SAFETY: this is libpmix's callback, with its argument, called once.
        unsafe { done(SUCCESS, argument) };
    }
    SUCCESS
}

/// It never answers: the rank waits until the job has been ended, and so adds no vaguer message of its own.
extern "C" fn spawn(
    client: &Proc,
    _: *const Info,
    _: usize,
    _: *const c_void,
    _: usize,
    _: *const c_void,
    _: *mut c_void,
) -> Status {
    report(client, Event::refused_spawn(Rank(client.rank)));
    SUCCESS
}

/// Open MPI 5 leaves all its warnings and errors to its launcher to print.
unsafe extern "C" fn log(
    client: &Proc,
    items: *const Info,
    count: usize,
    _: *const Info,
    _: usize,
    done: Done,
    argument: *mut c_void,
) {
    // SAFETY: libpmix passes that many items.
    for text in (0..count).filter_map(|index| unsafe { (*items.add(index)).text(c"pmix.log.stderr") }) {
        report(client, Event::Complained(text.to_string_lossy().into_owned()));
    }
    if let Some(done) = done {
        let argument = argument.expose_provenance();
        // SAFETY: this is libpmix's callback, with its argument, called once. It takes a lock that our caller holds.
        let finish = move || unsafe { done(SUCCESS, ptr::with_exposed_provenance_mut(argument)) };
        // Without a thread, the rank never hears that its text was printed, and does not wait to.
        let _ = thread::Builder::new().spawn(finish);
    }
}

fn report(client: &Proc, event: Event) {
    let handler = handlers().get(client.namespace()).cloned();
    if let Some(handler) = handler {
        handler(event);
    }
}
