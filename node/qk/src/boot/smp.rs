//! Starting the other cores, all at once (Intel's manual, volume 3, section 9.4.4).
//!
//! Cores get their numbers only once it is known which have started and agree on the time, so a faulty one leaves no
//! gap. Whoever waits halts, which lets a host with few cores run the others.

use super::topology;
use crate::console::say;
use crate::cpu::{self, apic, trap, tsc};
use crate::memory::{self, phys};
use crate::{clock, sched};
use alloc::{boxed::Box, vec::Vec};
use board::skew::{self, Exchange};
use core::hint::spin_loop;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use qk_abi::boot::MAX_CORES;
use qk_abi::layout::PAGE;
use qk_abi::pct::Phys;
use spin::{Mutex, Once};

// All in nanoseconds.
/// How long a core may take to come up: generous, because a busy host may not run it.
const START_LIMIT: u64 = 20_000_000_000;
/// The pauses that hardware needs after a reset and after a start-up message.
const PAUSES: [u64; 2] = [10_000_000, 200_000];
/// How often the booting core looks whether the others are done.
const POLL: u64 = 100_000;

/// How many exchanges compare two counters, and how often one is corrected before its core is given up.
const EXCHANGES: usize = 16;
const CORRECTIONS: usize = 3;

/// The tops of the cores' first stacks, and how many `entry.s` has taken.
pub static STACKS: [AtomicUsize; MAX_CORES as usize] = [const { AtomicUsize::new(0) }; _];
pub static STACKS_TAKEN: AtomicU32 = AtomicU32::new(0);

static NEWCOMERS: Once<Box<[Newcomer]>> = Once::new();
static RELEASED: AtomicBool = AtomicBool::new(false);

/// How many cores have yet to do their part of the first scrubbing.
static SCRUBBING: AtomicUsize = AtomicUsize::new(0);

/// The booting core's counter, or [`ASKED`] while another waits for that.
static READING: AtomicU64 = AtomicU64::new(0);
const ASKED: u64 = u64::MAX;

struct Newcomer {
    apic_id: u32,
    stage: Mutex<Stage>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Called,
    Arrived,
    Comparing,
    /// It is left out, for this reason.
    Dismissed(&'static str),
}

unsafe extern "C" {
    static trampoline: u8;
    static trampoline_end: u8;
}

impl Newcomer {
    fn is(&self, stage: Stage) -> bool {
        *self.stage.lock() == stage
    }

    /// Says whether it was at `from`.
    fn advance(&self, from: Stage, to: Stage) -> bool {
        let mut stage = self.stage.lock();
        (*stage == from).then(|| *stage = to).is_some()
    }
}

/// Starts all of `chosen` but the first, which is the caller, in `page`. Returns those that run, the caller first. They
/// wait for [`release`]. A real node does without one that fails, and stops the rest of `listed`, which the firmware may
/// have left spinning.
pub fn start_other_cores(chosen: &[u32], listed: &[u32], page: Phys, is_real: bool) -> Vec<u32> {
    let (start, end) = (&raw const trampoline, &raw const trampoline_end);
    // SAFETY: the symbols bound a few bytes of the kernel's text, and nothing else uses memory below 1 MB.
    unsafe { start.copy_to_nonoverlapping(phys::pointer(page), end.addr() - start.addr()) };
    let newcomer = |&apic_id| Newcomer { apic_id, stage: Mutex::new(Stage::Called) };
    let newcomers = NEWCOMERS.call_once(|| chosen[1..].iter().map(newcomer).collect());
    STACKS[..newcomers.len()].iter().for_each(|top| top.store(memory::stack(sched::SCHEDULER_STACK), SeqCst));

    listed.iter().filter(|&&id| id != chosen[0] && id <= apic::max_id()).for_each(|&id| apic::reset_core(id));
    // A core that is running ignores the second try.
    for pause in PAUSES {
        wait_until(if is_real { pause } else { 0 }, || false);
        newcomers.iter().for_each(|core| apic::start_core(core.apic_id, (page.0 / PAGE) as u8));
    }
    wait_until(START_LIMIT, || !newcomers.iter().any(|core| core.is(Stage::Called)));

    let mut running = Vec::from([chosen[0]]);
    for core in newcomers {
        if !core.advance(Stage::Called, Stage::Dismissed("did not start")) && is_real {
            tell_time(core);
        }
        match *core.stage.lock() {
            Stage::Dismissed(why) if is_real => say!("the core with APIC id {} {why}, and is left out", core.apic_id),
            Stage::Dismissed(why) => panic!("the core with APIC id {} {why}", core.apic_id),
            _ => running.push(core.apic_id),
        }
    }
    SCRUBBING.store(if is_real { running.len() } else { 0 }, SeqCst);
    running
}

/// Lets the cores take their places and run their schedulers.
pub fn release() {
    RELEASED.store(true, SeqCst);
    cpu::all()[1..].iter().for_each(|core| apic::send(core.apic_id, trap::ALERT));
}

/// Does the caller's part of zeroing all memory, and waits for the other cores'. Returns the nanoseconds that it took.
pub fn scrub_together() -> u64 {
    let began = clock::now();
    scrub();
    wait_until(u64::MAX, || SCRUBBING.load(SeqCst) == 0);
    clock::now().0 - began.0
}

fn scrub() {
    let home = topology().domains.get(usize::from(topology().place(cpu::this().id).domain));
    // SAFETY: the PCT starts, and with it the first job, only once every core has counted itself off.
    unsafe { memory::scrub_at_boot(home.map_or(&[], |home| &home.memory)) };
    SCRUBBING.fetch_sub(1, SeqCst);
}

fn wait_until(nanoseconds: u64, is_done: impl Fn() -> bool) {
    let limit = clock::after(nanoseconds);
    while !is_done() && clock::now() < limit {
        apic::set_timer(Some(POLL));
        cpu::halt();
        apic::end_of_interrupt();
    }
    apic::set_timer(None);
}

/// Answers `core` while it compares its counter with the caller's.
fn tell_time(core: &Newcomer) {
    core.advance(Stage::Arrived, Stage::Comparing);
    apic::send(core.apic_id, trap::ALERT);
    let limit = clock::after(START_LIMIT);
    while core.is(Stage::Comparing) && clock::now() < limit {
        if READING.load(SeqCst) == ASKED {
            READING.store(tsc::read(), SeqCst);
        }
    }
    core.advance(Stage::Comparing, Stage::Dismissed("stopped answering"));
}

/// Brings the caller's counter into step with the booting core's, if it can.
fn agree_on_time() -> Stage {
    let exchange = |_| {
        let before = tsc::read();
        READING.swap(ASKED, SeqCst);
        while READING.load(SeqCst) == ASKED {
            spin_loop();
        }
        Exchange { before, theirs: READING.load(SeqCst), after: tsc::read() }
    };
    let correct = |ticks| {
        tsc::shift(ticks);
        say!("clock: moved the counter of the core with APIC id {} by {} ticks", apic::id(), ticks as i64);
    };
    let agrees = |_| skew::correction((0..EXCHANGES).map(exchange)).map(correct).is_none();
    if (0..=CORRECTIONS).any(agrees) { Stage::Arrived } else { Stage::Dismissed("keeps another time") }
}

/// Where `entry.s` brings each of them.
pub extern "C" fn other_core() -> ! {
    cpu::start();
    let Some(this) = NEWCOMERS.wait().iter().find(|core| core.apic_id == apic::id()) else { cpu::stop() };
    this.advance(Stage::Called, Stage::Arrived);
    while !RELEASED.load(SeqCst) {
        cpu::halt();
        apic::end_of_interrupt();
        if this.is(Stage::Comparing) {
            this.advance(Stage::Comparing, agree_on_time());
        }
    }
    if !this.is(Stage::Arrived) {
        cpu::stop();
    }
    cpu::take_place();
    apic::start_timer();
    if SCRUBBING.load(SeqCst) > 0 {
        scrub();
    }
    sched::run()
}
