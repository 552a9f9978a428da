//! A kernel for tests on the host: one thread, and a few large pages of memory.

use crate::memory::Memory;
use crate::platform::{Access, BadAddress, Body, Exhausted, Instant, Node, Platform, Space, Thread};
use crate::process::Unborn;
use crate::{Job, Task};
use alloc::{collections::BTreeMap, sync::Arc, vec, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use qk_abi::layout::{LARGE_PAGE, PAGE};
use qk_abi::pct::{Extent, Grants, Phys, RankGrant};
use qk_abi::topology::Topology;
use spin::Mutex;
use wire::job::{Resources, User};
use wire::{Bytes, Core, Cores, JobId, Nid, Run, ending::RankEnd};

/// The rank's memory, which the pool's follows.
pub const SHARE: u64 = 6 * LARGE_PAGE;

type Ram = Arc<Mutex<Vec<u8>>>;

pub struct Kernel {
    ram: Ram,
    /// The bytes that it has been asked to zero.
    pub zeroed: AtomicU64,
}

/// The only thread of a job of one rank, with nothing mapped.
pub fn task() -> (Task, Arc<Kernel>) {
    let ram = Arc::new(Mutex::new(vec![0; (SHARE + LARGE_PAGE) as usize]));
    let kernel = Arc::new(Kernel { ram, zeroed: AtomicU64::new(0) });
    let description = wire::job::Job {
        id: JobId(0),
        token: 0,
        map: vec![Run { first: Nid(0), nodes: 1, ranks_a_node: 1, program: 0 }].try_into().unwrap(),
        programs: Vec::new(),
        environment: Vec::new(),
        directory: Bytes::from("/"),
        scratch: Bytes::from("/scratch"),
        user: User::default(),
        resources: Resources { cores: 1, heap: None, stack: LARGE_PAGE, image: 0, small_pages: false },
        portals: Default::default(),
        crowded: None,
        network: None,
        debugging: Default::default(),
        iod: Nid::SERVICE,
        own_iod: false,
        oversight: Default::default(),
        unix_time: 0,
    };
    let memory = vec![Extent { start: Phys(0), len: SHARE }];
    let ranks = vec![RankGrant { cores: Cores { first: Core(0), count: 1 }, memory }];
    let grants = Grants { ranks, pool: vec![Extent { start: Phys(SHARE), len: LARGE_PAGE }], ..Grants::default() };
    let job = Job::new(kernel.clone(), description, &grants);
    let rank = &job.ranks()[0];
    (Unborn::first(&job, rank).into_task(Core(0), Memory::new(&*kernel, rank).unwrap()), kernel)
}

fn bytes(start: Phys, len: usize) -> Range<usize> {
    start.0 as usize..start.0 as usize + len
}

impl Platform for Kernel {
    fn now(&self) -> Instant {
        Instant(0)
    }

    fn unix_origin(&self) -> u64 {
        0
    }

    fn random(&self, bytes: &mut [u8]) {
        bytes.fill(4);
    }

    fn node(&self) -> &Node {
        static FLAT: Topology = Topology::FLAT;
        static NODE: Node = Node { nid: Nid(0), cores: 1, memory: SHARE + LARGE_PAGE, tsc_hz: 1, topology: &FLAT };
        &NODE
    }

    fn heap_is_low(&self) -> bool {
        false
    }

    fn spawn(&self, _: Core, _: Body) -> Result<Arc<dyn Thread>, Exhausted> {
        Err(Exhausted)
    }

    fn current(&self) -> Arc<dyn Thread> {
        Arc::new(OnlyThread)
    }

    fn park(&self, _: Option<Instant>) {
        panic!("the only thread would wait for ever");
    }

    fn yield_now(&self) {}

    fn new_space(&self, _: u32) -> Result<Arc<dyn Space>, Exhausted> {
        Ok(Arc::new(Tables { ram: self.ram.clone(), pages: Mutex::default() }))
    }

    fn read_frames(&self, from: Phys, to: &mut [u8]) {
        to.copy_from_slice(&self.ram.lock()[bytes(from, to.len())]);
    }

    fn write_frames(&self, to: Phys, from: &[u8]) {
        self.ram.lock()[bytes(to, from.len())].copy_from_slice(from);
    }

    fn copy_frames(&self, from: Extent, to: Phys) {
        self.ram.lock().copy_within(bytes(from.start, from.len as usize), to.0 as usize);
    }

    fn zero_frames(&self, extent: Extent) {
        self.zeroed.fetch_add(extent.len, Relaxed);
        self.ram.lock()[bytes(extent.start, extent.len as usize)].fill(0);
    }

    fn send(&self, _: Nid, _: Vec<u8>) {
        panic!("there is no iod");
    }

    fn rank_ended(&self, _: RankEnd) {}
}

struct OnlyThread;

impl Thread for OnlyThread {
    fn unpark(&self) {}

    fn kick(&self) {}

    fn cpu_time(&self) -> u64 {
        0
    }
}

struct Tables {
    ram: Ram,
    pages: Mutex<BTreeMap<u64, (Phys, Access)>>,
}

impl Tables {
    fn byte(&self, address: u64, access: Access) -> Result<usize, BadAddress> {
        Ok(self.translate(address, 1, access)?.start.0 as usize)
    }
}

impl Space for Tables {
    fn map(&self, address: u64, frames: Extent, access: Access) -> Result<(), Exhausted> {
        let page = |offset| (address + offset, (Phys(frames.start.0 + offset), access | Access::READ));
        self.pages.lock().extend((0..frames.len).step_by(PAGE as usize).map(page));
        Ok(())
    }

    fn unmap(&self, address: u64, len: u64) -> Result<(), Exhausted> {
        self.pages.lock().retain(|page, _| !(address..address + len).contains(page));
        Ok(())
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), BadAddress> {
        for (byte, at) in bytes.iter_mut().zip(address..) {
            *byte = self.ram.lock()[self.byte(at, Access::READ)?];
        }
        Ok(())
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), BadAddress> {
        for (&byte, at) in bytes.iter().zip(address..) {
            self.ram.lock()[self.byte(at, Access::WRITE)?] = byte;
        }
        Ok(())
    }

    fn translate(&self, address: u64, len: u64, access: Access) -> Result<Extent, BadAddress> {
        let within = address % PAGE;
        let page = self.pages.lock().get(&(address - within)).copied();
        let (frame, _) = page.filter(|(_, allowed)| allowed.contains(access)).ok_or(BadAddress)?;
        Ok(Extent { start: Phys(frame.0 + within), len: len.min(PAGE - within) })
    }

    fn compare_exchange(&self, address: u64, old: u32, new: u32) -> Result<u32, BadAddress> {
        let mut found = [0; 4];
        self.read(address, &mut found)?;
        if found == old.to_le_bytes() {
            self.write(address, &new.to_le_bytes())?;
        }
        Ok(u32::from_le_bytes(found))
    }
}
