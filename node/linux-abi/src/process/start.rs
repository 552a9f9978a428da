//! Starting a rank's first process, and any thread.

use super::limits::Limits;
use super::{CoreSet, Member, Name, Pid, Process, SharedPid, State, Thread};
use crate::errno::Errno;
use crate::files::Files;
use crate::memory::Memory;
use crate::platform::Cpu;
use crate::signal::SignalSet;
use crate::task::Local;
use crate::wait::WaitQueue;
use crate::{Job, Rank, Task, exec};
use alloc::{boxed::Box, sync::Arc, vec};
use core::cell::{Cell, RefCell};
use wire::Core;
use wire::ending::Ending;

/// A thread that is in its process and the table, but does not run yet. It must be started or abandoned.
pub(crate) struct Unborn {
    pub job: Arc<Job>,
    pub process: Arc<Process>,
    pub thread: Arc<Thread>,
}

/// Starts `rank`, or reports why it cannot be.
pub(crate) fn start_rank(job: &Arc<Job>, rank: &Arc<Rank>) {
    let unborn = Unborn::first(job, rank);
    let started = Memory::new(&**job.platform(), rank).and_then(|memory| {
        unborn.start(rank.cores().first, memory, |task, cpu| {
            if let Err(failure) = exec::start_program(task, cpu) {
                task.process.state.lock().end(failure.into());
            }
        })
    });
    if let Err(Errno(errno)) = started {
        let cause = "the node has no memory left for its page tables; raise -mem".into();
        unborn.process.state.lock().end(Ending::NotLoaded { errno, cause });
        unborn.abandon();
    }
}

impl Unborn {
    /// The one thread of a new first process of `rank`.
    pub fn first(job: &Arc<Job>, rank: &Arc<Rank>) -> Self {
        let files = Files::new(job.description());
        let mut table = job.table.lock();
        let pid = table.unused_id();
        let member = Member::new(pid, Name::default(), CoreSet::of(rank.cores()), SignalSet(0));
        let thread = member.thread.clone();
        let wire::job::Job { resources, debugging, .. } = job.description();
        let limits = Limits::new(resources.stack, rank.memory().usage().total, debugging.core_limit);
        let process = Arc::new(Process {
            pid,
            rank: rank.clone(),
            first: true,
            started: job.platform().now(),
            parent: SharedPid::new(Pid::LAUNCHER),
            group: SharedPid::new(pid),
            session: SharedPid::new(pid),
            files,
            state: spin::Mutex::new(State { members: vec![member], limits, ..State::default() }),
            changed: WaitQueue::new(),
        });
        table.insert(pid, process.clone());
        let mut life = rank.life.lock();
        (life.processes, life.threads) = (1, 1);
        Self { job: job.clone(), process, thread }
    }

    /// Runs the thread on `core`: first `prepare`, then user code.
    pub fn start(
        &self,
        core: Core,
        memory: Arc<Memory>,
        prepare: impl FnOnce(&Task, &mut dyn Cpu) + Send + 'static,
    ) -> Result<(), Errno> {
        let unborn = Self { job: self.job.clone(), process: self.process.clone(), thread: self.thread.clone() };
        let body = Box::new(move |cpu: &mut dyn Cpu| {
            cpu.enter(Some(memory.space().clone()));
            let task = unborn.into_task(core, memory);
            prepare(&task, cpu);
            task.run(cpu);
            task.finish(cpu);
        });
        let load = &self.process.rank.load;
        load.add(core);
        self.job.platform().spawn(core, body).map(drop).map_err(|_| {
            load.remove(core);
            Errno::AGAIN
        })
    }

    /// Makes it the calling thread.
    pub fn into_task(self, core: Core, memory: Arc<Memory>) -> Task {
        let Self { job, process, thread } = self;
        let handle = job.platform().current();
        let (memory, core) = (RefCell::new(memory), Cell::new(core));
        let task = Task { job, process, thread, handle, memory, core, local: Local::default() };
        task.process.state.lock().own(&task).handle = Some(task.handle.clone());
        task
    }

    /// Ends it without its having run.
    pub fn abandon(self) {
        self.job.thread_ended(&self.process, &self.thread, 0);
    }
}
