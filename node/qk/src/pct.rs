//! Loading the PCT into ring 3, and serving its calls.

use crate::memory::{self, Grant, PageTables, STACK_BLOCK, UserMemory};
use crate::sched::{self, Thread};
use crate::user::Context;
use crate::{clock, console, cpu, job, net, reclaim};
use alloc::{boxed::Box, collections::VecDeque, sync::Arc, vec, vec::Vec};
use link::Channel;
use linux_abi::platform::{Access, Registers, Stop};
use qk_abi::layout::{PAGE, USER_END};
use qk_abi::pct::{Extent, Inventory, MAX_CALL, MEMORY, Notice, Phys, Request, STACK, Scrubbing};
use spin::{Mutex, Once};
use wire::ending::RankEnd;
use wire::{Core, Nid};

/// Enough page tables for a program and one stretch of memory.
const TABLES: u64 = 12;

/// Beyond this many bytes of unread notices, the network holds back control messages.
const BACKLOG: usize = 64 << 10;

static THREAD: Once<Arc<Thread>> = Once::new();

/// Encoded notices that the PCT has not read.
static NOTICES: Mutex<VecDeque<Vec<u8>>> = Mutex::new(VecDeque::new());

/// Whether the PCT is keeping up with control messages. When it catches up, [`net::poll`] is called.
pub fn has_room() -> bool {
    NOTICES.lock().iter().map(Vec::len).sum::<usize>() < BACKLOG
}

/// Queues a control message for the PCT.
pub fn deliver(from: Nid, bytes: &[u8]) {
    notify(&Notice::Message { from, bytes });
}

/// Tells the PCT that a node has stopped answering.
pub fn peer_lost(nid: Nid) {
    notify(&Notice::Lost(nid));
}

/// Tells the PCT that a rank has no process left.
pub fn rank_ended(end: RankEnd) {
    notify(&Notice::RankEnded(end));
}

/// Drops the notices that the PCT has not read.
pub fn discard_notices() {
    if !has_room() {
        sched::poll_net_at(clock::now());
    }
    *NOTICES.lock() = VecDeque::new();
}

fn notify(notice: &Notice) {
    NOTICES.lock().push_back(wire::encode(notice));
    THREAD.wait().unpark();
}

/// Loads the PCT from `image`. The result takes the node's id, and queues the PCT's thread on core 0.
pub fn load(image: &[u8]) -> impl FnOnce(Nid) + use<> {
    let program = linux_abi::elf::parse(image).expect("the PCT is not a static program");
    let pages =
        |segment: &linux_abi::elf::Segment| (segment.address % PAGE + segment.memory_len).next_multiple_of(PAGE);
    let needed = program.segments.iter().map(pages).sum::<u64>() + MEMORY;
    let (grant, mut left) = Grant::permanent(needed, TABLES * PAGE + STACK_BLOCK);
    let tables = Arc::new(PageTables::new(Arc::new(grant)).expect("the PCT's grant has room for its tables"));
    let mut map = |address: u64, len: u64, access| {
        let start = left.start;
        left.start.0 += len;
        tables
            .change(address, len, Some((start, access)), &mut false)
            .expect("the PCT's grant has room for its tables");
        start
    };
    for segment in &program.segments {
        let skip = segment.address % PAGE;
        let start = Phys(map(segment.address - skip, pages(segment), segment.access).0 + skip);
        let contents = &image[segment.offset as usize..][..segment.file_len as usize];
        tables.grant().frames(Extent { start, len: segment.file_len }).write(contents);
    }
    // The stack is at the bottom, so that it overflows into nothing.
    map(USER_END - MEMORY, MEMORY, Access::WRITE);
    let heap = USER_END - MEMORY + STACK;
    let first = Registers { rip: program.entry, rsp: heap - 8, rdi: heap, rsi: MEMORY - STACK, ..Default::default() };

    move |nid| start(nid, tables, first)
}

fn start(nid: Nid, tables: Arc<PageTables>, first: Registers) {
    let grant = tables.grant().clone();
    let body = move || {
        Context::with(false, |mut context| {
            *context.registers_mut() = first;
            context.enter(Some(tables.clone()));
            serve(nid, &tables, context)
        });
    };
    THREAD.call_once(|| sched::spawn(&grant, Core(0), Box::new(body)).expect("the PCT's grant has room for a stack"));
}

fn serve(nid: Nid, tables: &PageTables, mut context: Context) -> ! {
    loop {
        let stop = context.run();
        let Registers { rip, rdi: request_at, rsi: request_len, rdx: answer_at, r10: room, .. } = *context.registers();
        assert!(stop == Stop::Syscall, "the PCT crashed at {rip:#x}: {stop:x?}");
        assert!(request_len <= MAX_CALL as u64, "the PCT's request is too long");
        let mut request = vec![0; request_len as usize];
        tables.copy_in(request_at, &mut request).expect("the PCT's request is not in its memory");
        let answer = answer(nid, &mut context, wire::decode(&request).expect("the PCT's request is malformed"));
        assert!(answer.len() as u64 <= room, "the PCT left no room for its answer");
        tables.copy_out(answer_at, &answer).expect("the PCT's buffer is not in its memory");
        context.registers_mut().rax = answer.len() as u64;
        context.move_to(sched::system_core());
    }
}

fn answer(nid: Nid, context: &mut Context, request: Request) -> Vec<u8> {
    match request {
        Request::Inventory => {
            let (memory, topology) = (memory::node().grantable.clone(), crate::boot::topology().clone());
            wire::encode(&Inventory { nid, cores: cpu::all().len() as u32, memory, topology })
        }
        Request::Wait(deadline) => next_notice(deadline.map(clock::Instant)),
        Request::Now => wire::encode(&clock::now().0),
        Request::Hears(peer) => wire::encode(&net::hears(peer)),
        Request::Forget(peer) => wire::encode(&net::forget(peer)),
        Request::Send { to, bytes } => wire::encode(&net::send_system(to, Channel::Control, bytes.to_vec())),
        Request::Start { job, grants } => {
            reclaim::await_release();
            wire::encode(&job::start(nid, job.into_owned(), &grants))
        }
        Request::Signal(signal) => wire::encode(&job::signal(signal)),
        Request::Revoke => wire::encode(&job::revoke().expect("the PCT revoked a job that it had not started")),
        Request::ForgetPeers => wire::encode(&net::forget_peers()),
        Request::Reclaim => wire::encode(&reclaim::reclaim(context)),
        Request::Scrub => wire::encode(&match Grant::scrub_ahead() {
            false => Scrubbing::Done,
            true if NOTICES.lock().is_empty() => Scrubbing::Unfinished,
            true => Scrubbing::Interrupted,
        }),
        Request::Log(line) => wire::encode(&console::log(line)),
        Request::Panic(cause) => panic!("the PCT {cause}"),
    }
}

fn next_notice(deadline: Option<clock::Instant>) -> Vec<u8> {
    loop {
        let was_full = !has_room();
        let notice = NOTICES.lock().pop_front();
        if was_full {
            sched::poll_net_at(clock::now());
        }
        match notice {
            Some(notice) => return notice,
            None if deadline.is_some_and(|deadline| deadline <= clock::now()) => return wire::encode(&Notice::Tick),
            None => sched::park(deadline),
        }
    }
}
