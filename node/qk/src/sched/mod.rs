//! Which thread has each core, and when its timer fires.
//!
//! A core runs a loop on a stack of its own, and switches from there to a thread and back. There is no tick: the timer
//! is armed only for a deadline, or while a second thread is waiting for the core.

pub mod crowd;
mod idle;
mod system;
mod thread;

pub use system::{await_nic, poll_net_at, route_nic, set_system_core, system_core};
pub use thread::Thread;

use crate::clock::{self, Instant, NODE_PAGE};
use crate::cpu::{self, apic, trap};
use crate::memory::Grant;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::{boxed::Box, sync::Arc};
use core::sync::atomic::{AtomicUsize, Ordering::*};
use linux_abi::platform::Exhausted;
use spin::{Mutex, Once};
use wire::Core;

/// The size of the stack that a core's loop runs on. Arriving packets are handled there when the core is idle.
pub const SCHEDULER_STACK: usize = 48 << 10;

/// How long a thread keeps its core from another, in nanoseconds.
const SLICE: u64 = 3_000_000;

static SCHEDULERS: Once<Box<[Scheduler]>> = Once::new();

#[derive(Default)]
#[repr(align(128))]
struct Scheduler {
    /// Threads that have just been woken. They go first, as they tend to be brief and to have someone waiting on them.
    woken: Mutex<VecDeque<Arc<Thread>>>,
    /// The loop's stack pointer, while a thread runs.
    rsp: AtomicUsize,
    /// Only this core takes the lock, but for [`shrink_queues`].
    own: Mutex<Own>,
    crowd: crowd::State,
}

#[derive(Default)]
struct Own {
    current: Option<Arc<Thread>>,
    /// Why the current thread is switching to the loop.
    leaving: Leaving,
    /// Threads that were preempted or yielded.
    ready: VecDeque<Arc<Thread>>,
    /// When the first of `ready` has waited long enough.
    turn_due: Instant,
    /// Parked threads by deadline, and by address to tell equal deadlines apart.
    sleepers: BTreeMap<(Instant, usize), Arc<Thread>>,
    /// What the timer is set for.
    armed: Option<Instant>,
    /// Whether the core counts in the node page's `contended`.
    contended: bool,
}

#[derive(Default, Clone, Copy)]
enum Leaving {
    #[default]
    Ready,
    Parked,
    Moving(Core),
    Ended,
}

fn scheduler(core: Core) -> &'static Scheduler {
    &SCHEDULERS.wait()[core.0 as usize]
}

fn here() -> &'static Scheduler {
    scheduler(cpu::this().id)
}

/// Makes every core's queues.
pub fn init() {
    SCHEDULERS.call_once(|| cpu::all().iter().map(|_| Scheduler::default()).collect());
}

/// Gives back the memory that the cores' queues took while a job had threads in them.
pub fn shrink_queues() {
    for scheduler in SCHEDULERS.wait() {
        let mut own = scheduler.own.lock();
        own.ready.shrink_to_fit();
        own.sleepers = core::mem::take(&mut own.sleepers).into_iter().collect();
        scheduler.woken.lock().shrink_to_fit();
    }
}

/// Starts a thread on `core`, with a stack from `grant`.
pub fn spawn(grant: &Arc<Grant>, core: Core, body: thread::Body) -> Result<Arc<Thread>, Exhausted> {
    extern "C" fn entry() -> ! {
        let body = current().body.lock().take();
        body.expect("a thread starts once")();
        leave(Leaving::Ended);
        unreachable!("an ended thread is not resumed")
    }
    let thread = Thread::new(grant, core, body, entry)?;
    wake(thread.clone());
    Ok(thread)
}

/// The calling thread.
pub fn current() -> Arc<Thread> {
    here().own.lock().current.clone().expect("only a thread asks which it is")
}

fn wake(thread: Arc<Thread>) {
    let core = thread.core();
    scheduler(core).woken.lock().push_back(thread);
    cpu::get(core).alert();
}

/// Waits until [`Thread::unpark`] or `deadline`. An earlier unpark counts. The caller must hold no spin lock.
pub fn park(deadline: Option<Instant>) {
    let thread = current();
    if thread.begin_park() {
        let key = deadline.map(|deadline| (deadline, Arc::as_ptr(&thread).addr()));
        here().own.lock().sleepers.extend(key.map(|key| (key, thread.clone())));
        leave(Leaving::Parked);
        key.and_then(|key| here().own.lock().sleepers.remove(&key));
    }
    thread.end_park();
}

/// Lets the core's other threads run; on a crowded node, other cores too.
pub fn yield_now() {
    let scheduler = here();
    crate::portals::accelerate();
    if scheduler.woken.lock().is_empty() && scheduler.own.lock().ready.is_empty() {
        scheduler.crowd.wait();
    } else {
        leave(Leaving::Ready);
    }
}

/// Moves the calling thread to `core`.
pub fn move_to(core: Core) {
    leave(Leaving::Moving(core));
}

/// Does what the core was alerted for, before the calling thread goes back to user code: it may lose the core for a
/// while. An alert that comes later than all of this stays set.
pub fn attend() {
    let scheduler = here();
    loop {
        cpu::this().acknowledge();
        let now = clock::now();
        let mut own = scheduler.own.lock();
        if scheduler.woken.lock().is_empty() && (own.ready.is_empty() || now < own.turn_due) {
            return own.arm(now, None);
        }
        drop(own);
        leave(Leaving::Ready);
    }
}

/// Serves and ends an interrupt.
pub fn interrupt(vector: u8) {
    match vector {
        trap::SPURIOUS => return,
        trap::NIC => {
            crate::net::acknowledge();
            system::poll_net();
        }
        trap::TIMER => expire_timers(),
        _ => {}
    }
    apic::end_of_interrupt();
}

fn expire_timers() {
    let (now, mut own) = (clock::now(), here().own.lock());
    own.armed = None;
    while let Some(sleeper) = own.sleepers.first_entry().filter(|first| first.key().0 <= now) {
        sleeper.remove().unpark();
    }
    drop(own);
    if system::net_deadline().is_some_and(|deadline| deadline <= now) {
        system::poll_net();
    }
}

fn leave(why: Leaving) {
    let (scheduler, thread) = (here(), Arc::as_ptr(&current()));
    scheduler.own.lock().leaving = why;
    // SAFETY: the loop holds a handle on the thread until it has left, so this frame need not, and must not if the
    // thread never returns. The loop is in `switch`, having switched to this thread.
    unsafe { thread::switch(&(*thread).rsp, &scheduler.rsp) };
}

/// The calling core's loop.
pub fn run() -> ! {
    let (core, scheduler) = (cpu::this(), here());
    loop {
        core.acknowledge();
        let now = clock::now();
        let mut own = scheduler.own.lock();
        let Some(thread) = own.choose(&scheduler.woken, now) else {
            drop(own);
            idle::wait();
            continue;
        };
        own.current = Some(thread.clone());
        drop(own);
        // The thread must load its registers and tables, and arm the timer, before it runs user code.
        core.alert();
        thread.begin_turn(now);
        // SAFETY: a thread is in one queue at most, of its own core, and only while it is off its stack.
        unsafe { thread::switch(&scheduler.rsp, &thread.rsp) };
        let now = clock::now();
        thread.end_turn(now);
        let mut own = scheduler.own.lock();
        own.current = None;
        match own.leaving {
            Leaving::Ready => own.requeue(thread, now),
            Leaving::Parked => {}
            Leaving::Moving(core) => {
                thread.core.store(core.0, SeqCst);
                wake(thread);
            }
            Leaving::Ended => {
                drop(own);
                thread.bury();
            }
        }
    }
}

impl Own {
    /// The next thread: a woken one, unless a ready one has waited a whole slice.
    fn choose(&mut self, woken: &Mutex<VecDeque<Arc<Thread>>>, now: Instant) -> Option<Arc<Thread>> {
        if (self.ready.is_empty() || now < self.turn_due)
            && let Some(thread) = woken.lock().pop_front()
        {
            return Some(thread);
        }
        // Those that it passes over queue behind it, or they would take the core straight back.
        self.turn_due = Instant(now.0 + SLICE);
        self.ready.append(&mut woken.lock());
        self.ready.pop_front()
    }

    fn requeue(&mut self, thread: Arc<Thread>, now: Instant) {
        if self.ready.is_empty() {
            self.turn_due = Instant(now.0 + SLICE);
        }
        self.ready.push_back(thread);
    }

    /// Sets the timer for the next thing that needs it, which may be `also`, or stops it.
    fn arm(&mut self, now: Instant, also: Option<Instant>) {
        if self.contended == self.ready.is_empty() {
            self.contended = !self.contended;
            NODE_PAGE.0.contended.fetch_add(if self.contended { 1 } else { -1 }, Relaxed);
        }
        let sleeper = self.sleepers.first_key_value().map(|(key, _)| key.0);
        let turn = Some(self.turn_due).filter(|_| !self.ready.is_empty());
        let next = [sleeper, turn, also, system::net_deadline()].into_iter().flatten().min();
        if next != self.armed {
            self.armed = next;
            apic::set_timer(next.map(|next| next.0.saturating_sub(now.0)));
        }
    }
}
