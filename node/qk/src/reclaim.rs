//! Returning a node to the state that it was in after its boot, so that a standing machine can run jobs for ever.

use crate::memory::{self, Grant};
use crate::user::Context;
use crate::{clock, cpu, net, pct, sched};

/// How long a job's threads may take to leave their cores, and how often to look; in nanoseconds.
const RELEASE_LIMIT: u64 = 5_000_000_000;
const RELEASE_POLL: u64 = 100_000;

/// Waits until the last job has let go of its memory, and says whether it has.
pub fn await_release() -> bool {
    // Looks are counted rather than timed, since the clock goes on while a virtual node is paused.
    for _ in 0..RELEASE_LIMIT / RELEASE_POLL {
        if Grant::is_available() {
            return true;
        }
        sched::park(Some(clock::after(RELEASE_POLL)));
    }
    false
}

/// Drops all that the last job caused QK to keep. Returns the bytes that are then free, the heap's among them.
pub fn reclaim(context: &mut Context) -> Result<u64, &'static str> {
    // Messages that will never be delivered hold on to their job.
    net::forget_peers();
    if !await_release() {
        return Err("the job's memory is still in use");
    }
    // Ring 0 is never preempted, so a core that has run this thread has finished freeing what it held.
    cpu::all().iter().for_each(|core| context.move_to(core.id));
    sched::set_system_core(wire::Core(0));
    context.move_to(wire::Core(0));
    // No interrupt is served from here on, so nothing more arrives before the heap is measured.
    net::forget_peers();
    pct::discard_notices();
    sched::shrink_queues();
    if let count @ 1.. = cpu::trap::take_stray_nmis() {
        crate::console::say!("non-maskable interrupts without a cause, all ignored: {count}");
    }
    Ok(memory::node().grantable.iter().map(|extent| extent.len).sum::<u64>() + memory::HEAP.free() as u64)
}
