//! What iod holds open for the node.

use super::client::{Client, Pending};
use super::directory::Listing;
use crate::{Task, errno::Errno};
use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;
use wire::Rank;
use wire::io::{Answer, Call, FileId, FileOp, Handle, Opened};

/// A handle of iod's, which is closed when this is dropped, unless other nodes share it.
pub struct Opening {
    pub client: Arc<Client>,
    pub handle: Handle,
    pub rank: Rank,
    pub file: FileId,
    /// Of a directory of software: all its entries, once a rank has listed them.
    pub listing: spin::Once<Listing>,
}

impl Opening {
    /// Takes charge of what `rank` has opened.
    pub fn new(client: &Arc<Client>, rank: Rank, opened: &Opened) -> Arc<Self> {
        let (handle, file) = (opened.handle, opened.status.stat.id());
        Arc::new(Self { client: client.clone(), handle, rank, file, listing: spin::Once::new() })
    }

    /// Does `op`, and waits for its result.
    pub fn call<T: Send + 'static>(
        &self,
        task: &Task,
        op: FileOp,
        accept: impl FnOnce(Answer) -> Result<T, Errno> + Send + 'static,
    ) -> Result<T, Errno> {
        self.client.call(task, Call::File(self.handle, op), accept)
    }

    /// Sends `op`. If it `is_common`, it may be answered as it was for another node that has the same opening.
    pub fn start<T: Send + 'static>(
        &self,
        task: &Task,
        op: FileOp,
        is_common: bool,
        accept: impl FnOnce(Answer) -> Result<T, Errno> + Send + 'static,
    ) -> Pending<T> {
        let call = Call::File(self.handle, op);
        match is_common && self.handle.is_shared() {
            true => self.client.start_shared(task, call, |_, answer| accept(answer)),
            false => self.client.start(task, call, |_, answer| accept(answer)),
        }
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        if !self.client.ended.load(Relaxed) && !self.handle.is_shared() {
            self.client.post(self.rank, Call::Close(self.handle));
        }
    }
}
