//! What a poll that finds nothing does: usually nothing, but on a node that is short of real cores it gives up its own.

use qk_abi::layout::{NODE_PAGE, NodePage};
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// A program that polls between pieces of work should not pay for a yield each time.
const POLLS_A_PAUSE: u32 = 16;

static PAGE: LazyLock<Option<&NodePage>> = LazyLock::new(|| {
    let on_qk = rustix::system::uname().release().to_string_lossy().contains("catamount");
    // SAFETY: QK maps the page into every process, for good.
    on_qk.then(|| unsafe { &*ptr::with_exposed_provenance(NODE_PAGE as usize) })
});

/// How many polls in a row have found nothing. A program may poll several domains, and be idle in all but one.
static EMPTY_POLLS: AtomicU32 = AtomicU32::new(0);

/// Whether to [`pause`] after a poll, which was `busy` or found nothing.
pub fn should_pause(busy: bool) -> bool {
    let empty_polls = if busy { 0 } else { EMPTY_POLLS.load(Ordering::Relaxed).wrapping_add(1) };
    EMPTY_POLLS.store(empty_polls, Ordering::Relaxed);
    empty_polls % POLLS_A_PAUSE == POLLS_A_PAUSE - 1
        && PAGE.is_some_and(|page| page.crowded.load(Ordering::Relaxed) != 0)
}

/// Lets others use the core.
pub fn pause() {
    rustix::thread::sched_yield();
}
