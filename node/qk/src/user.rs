//! A thread's user-mode state, and running it until it needs more than QK's mechanism.

use crate::cpu::trap::{self, Frame, Trap};
use crate::cpu::{self, tlb, vector};
use crate::memory::{self, PageTables};
use crate::sched::{self, Thread};
use alloc::{sync::Arc, vec::Vec};
use core::cell::UnsafeCell;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use linux_abi::platform::{BadAddress, Registers, Segment, Stop};
use qk_abi::boot::MAX_CORES;
use wire::Core;
use x86_64::VirtAddr;
use x86_64::registers::model_specific::{FsBase, KernelGsBase};

/// For each core, the area of the thread whose vector registers and segment bases it holds. They stay there while
/// that thread sleeps, so a thread that has a core to itself never saves or loads them.
static RESIDENT: [AtomicPtr<vector::Area>; MAX_CORES as usize] = [const { AtomicPtr::new(ptr::null_mut()) }; _];

/// The calling thread's user-mode state. It lives on the thread's kernel stack, and does not move.
pub struct Context<'a> {
    frame: &'a mut Frame,
    /// Written by the next thread on the core, through [`RESIDENT`].
    vectors: &'a UnsafeCell<vector::Area>,
    bases: [VirtAddr; 2],
    tables: Option<Arc<PageTables>>,
    thread: Arc<Thread>,
    /// Whether its interruptions count as a rank's.
    is_rank: bool,
}

impl Context<'_> {
    /// Gives the calling thread zero registers and no address space, for the length of `body`.
    pub fn with(is_rank: bool, body: impl FnOnce(Context)) {
        let (frame, vectors) = (&mut Frame::new(), &UnsafeCell::new(vector::Area::initial()));
        body(Context { frame, vectors, bases: [VirtAddr::zero(); 2], tables: None, thread: sched::current(), is_rank });
    }

    /// Runs user code until it makes a system call, raises an exception or is kicked.
    pub fn run(&mut self) -> Stop {
        let mut trap = self.frame.take_trap();
        let stop = loop {
            match trap {
                Some(Trap::Exception { vector, error, address }) => {
                    cpu::this().traps.fetch_add(1, Relaxed);
                    cpu::this().page_faults.fetch_add((vector == trap::PAGE_FAULT).into(), Relaxed);
                    break Stop::Exception { vector, error, address };
                }
                Some(Trap::Interrupt(vector)) => {
                    cpu::this().interrupts.fetch_add(self.is_rank.into(), Relaxed);
                    sched::interrupt(vector);
                }
                None => {}
            }
            sched::attend();
            if self.thread.take_kick() {
                break Stop::Kicked;
            }
            trap = match self.install() {
                // SAFETY: the frame and the tables have just been installed.
                Ok(()) if unsafe { self.frame.run() }.is_some() => return Stop::Syscall,
                Ok(()) => self.frame.take_trap(),
                Err(trap) => Some(trap),
            };
        };
        // The alert may have been acknowledged with nothing installed.
        cpu::this().alert();
        stop
    }

    /// Ends a system call with `result`, and gives the registers of the next if nothing else comes first.
    #[inline]
    pub fn resume(&mut self, result: u64) -> Option<&Registers> {
        self.frame.registers.rax = result;
        // SAFETY: the core is alerted whenever it changes threads or this context changes, and when `run` returns
        // without having installed the frame and the tables.
        unsafe { self.frame.resume() }
    }

    /// Sets up the core for this thread.
    fn install(&mut self) -> Result<(), Trap> {
        self.become_resident();
        // SAFETY: the tables show the kernel, and `enter` unloads them before it lets go of them.
        unsafe { tlb::load(self.tables.as_ref().map_or_else(memory::kernel_root, |tables| tables.root())) };
        self.frame.install()
    }

    fn resident() -> &'static AtomicPtr<vector::Area> {
        &RESIDENT[cpu::this().id.0 as usize]
    }

    fn become_resident(&mut self) {
        let last = Self::resident().swap(self.vectors.get(), Relaxed);
        if last != self.vectors.get() {
            // SAFETY: a context withdraws its area before it ends or leaves the core, and is not running now.
            if let Some(last) = unsafe { last.as_mut() } {
                last.save();
            }
            self.vectors().restore();
            FsBase::write(self.bases[Segment::Fs as usize]);
            KernelGsBase::write(self.bases[Segment::Gs as usize]);
        }
    }

    /// Brings the registers that the core holds for this thread into the context, where they may be changed.
    fn withdraw(&mut self) {
        if Self::resident().compare_exchange(self.vectors.get(), ptr::null_mut(), Relaxed, Relaxed).is_ok() {
            self.vectors().save();
        }
        cpu::this().alert();
    }

    fn vectors(&mut self) -> &mut vector::Area {
        // SAFETY: only threads of this core touch the area, and none runs while the borrow lasts.
        unsafe { &mut *self.vectors.get() }
    }

    /// The general registers.
    pub fn registers(&self) -> &Registers {
        &self.frame.registers
    }

    /// The general registers, to be changed.
    pub fn registers_mut(&mut self) -> &mut Registers {
        cpu::this().alert();
        &mut self.frame.registers
    }

    /// Switches to other page tables, or to none.
    pub fn enter(&mut self, tables: Option<Arc<PageTables>>) {
        tlb::load_kernel_root();
        self.tables = tables;
        // With PCID the core may hold entries of these tables, some from peers' slots that have changed since.
        tlb::flush_here();
    }

    /// The base of a segment.
    pub fn base(&self, segment: Segment) -> u64 {
        self.bases[segment as usize].as_u64()
    }

    /// Sets the base of a segment.
    pub fn set_base(&mut self, segment: Segment, base: u64) -> Result<(), BadAddress> {
        self.bases[segment as usize] = (base >> 47 == 0).then(|| VirtAddr::new(base)).ok_or(BadAddress)?;
        self.withdraw();
        Ok(())
    }

    /// The x87 and vector registers.
    pub fn vector_state(&mut self) -> Vec<u8> {
        self.withdraw();
        let xmm = self.frame.xmm;
        self.vectors().export(&xmm).to_vec()
    }

    /// Sets the x87 and vector registers.
    pub fn set_vector_state(&mut self, image: &[u8]) {
        self.withdraw();
        self.frame.xmm = self.vectors().import(image);
    }

    /// Moves the thread to `core`.
    pub fn move_to(&mut self, core: Core) {
        if core != cpu::this().id {
            self.withdraw();
            tlb::load_kernel_root();
            sched::move_to(core);
            // The thread believes that it has flushed for SMARTMAP, and that was on the other core.
            tlb::flush_here();
        }
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        self.withdraw();
        self.enter(None);
    }
}
