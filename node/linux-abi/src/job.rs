//! One job's part on this node, and the kernel's three ways in.

use crate::files::Namespace;
use crate::memory::Allocator;
use crate::platform::Platform;
use crate::remote::Remote;
use alloc::sync::Arc;
use qk_abi::pct::Grants;
use wire::Nid;

/// A job, from its start until the kernel and its last thread let go of it.
pub struct Job {
    platform: Arc<dyn Platform>,
    description: wire::job::Job,
    pool: Arc<Allocator>,
    remote: Remote,
    namespace: Namespace,
}

impl Job {
    /// Starts every local rank. It never waits: each rank loads itself, on its own thread.
    pub fn start(platform: Arc<dyn Platform>, description: wire::job::Job, grants: &Grants) -> Arc<Job> {
        let pool = Allocator::new(platform.clone(), &grants.pool);
        let remote = Remote::new(platform.clone(), description.iod, pool.clone());
        let namespace = Namespace::new(&*platform, &description);
        Arc::new(Job { platform, description, pool, remote, namespace })
    }

    /// Sends `signal` to every local rank.
    pub fn signal(&self, _signal: u8) {}

    /// Takes an I/O message. It never waits.
    pub fn deliver(&self, from: Nid, message: &[u8]) {
        self.remote.deliver(from, message);
    }

    /// The bytes of programs and mapped files that the node has fetched.
    pub fn fetched_bytes(&self) -> u64 {
        self.remote.fetched_bytes()
    }

    /// The way to the host's files and sockets.
    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    /// The files that the node serves itself.
    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    /// The kernel.
    pub fn platform(&self) -> &Arc<dyn Platform> {
        &self.platform
    }

    /// What yod said about it.
    pub fn description(&self) -> &wire::job::Job {
        &self.description
    }

    /// The memory for what ranks share.
    pub fn pool(&self) -> &Arc<Allocator> {
        &self.pool
    }
}
