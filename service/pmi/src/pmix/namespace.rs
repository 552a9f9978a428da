//! A job as libpmix knows it.

use super::abi::{Infos, Proc, SUCCESS};
use super::library::Library;
use super::upcalls::{self, mailboxes};
use crate::service::{Mailbox, Sequel};
use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;
use std::ptr;
use wire::job::Variable;
use wire::{NodeRanks, Rank, RankMap};

/// PMIx counts a node's ranks in 16 bits.
const MAX_LOCAL_RANKS: u32 = u16::MAX as u32;

/// What this host's ranks have committed.
#[derive(Clone)]
pub struct Store {
    library: &'static Library,
    name: String,
}

impl Store {
    /// Gives `sequel` what other hosts may see of `rank`'s data, as soon as the rank has committed it.
    pub fn find(&self, rank: Rank, sequel: Sequel) {
        let (supplied, argument) = upcalls::when_supplied(sequel);
        // SAFETY: libpmix copies the name, and calls back exactly if it accepts the request.
        unsafe {
            let status = (self.library.request_data)(&Proc::new(&self.name, rank.0), supplied, argument);
            if status != SUCCESS {
                supplied(status, ptr::null(), 0, argument);
            }
        }
    }
}

/// A job whose ranks on this host may connect.
pub struct Namespace {
    pub store: Store,
    environment: Vec<Variable>,
}

impl Namespace {
    /// Tells libpmix about the job, and that `ranks` are its clients.
    pub fn register(
        library: &'static Library,
        name: &str,
        map: &RankMap,
        ranks: Range<u32>,
        mailbox: Mailbox,
    ) -> Result<Self, String> {
        if map.runs().iter().any(|run| run.ranks_a_node > MAX_LOCAL_RANKS) {
            return Err(format!("PMIx allows at most {MAX_LOCAL_RANKS} ranks a node"));
        }
        let (first, facts, clients) = (Proc::new(name, ranks.start), describe(name, map), ranks.len() as c_int);
        // SAFETY: without a callback the call is complete when it returns, and it copies the facts.
        let status = unsafe {
            let name = first.namespace.as_ptr();
            (library.register_namespace)(name, clients, facts.as_ptr(), facts.len(), None, ptr::null_mut())
        };
        library.check("PMIx_server_register_nspace", status)?;
        let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        for rank in ranks {
            let client = Proc::new(name, rank);
            // SAFETY: as above.
            let status =
                unsafe { (library.register_client)(&client, uid, gid, ptr::null_mut(), None, ptr::null_mut()) };
            library.check("PMIx_server_register_client", status)?;
        }
        let environment = client_environment(library, &first)?;
        mailboxes().insert(name.into(), mailbox);
        Ok(Self { store: Store { library, name: name.to_owned() }, environment })
    }

    /// What libpmix wants in its first client's environment. Only `PMIX_RANK` differs for the others.
    pub fn environment(&self) -> &[Variable] {
        &self.environment
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        mailboxes().remove(self.store.name.as_bytes());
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
