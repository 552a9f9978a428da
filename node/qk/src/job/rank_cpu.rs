//! A rank's thread in user mode, and the system calls that QK answers itself.

use super::{Job, Space};
use crate::cpu::{self, tlb, vector};
use crate::portals;
use crate::user::Context;
use alloc::{sync::Arc, vec::Vec};
use core::any::Any;
use linux_abi::errno::Errno;
use linux_abi::platform::{self, BadAddress, Body, Cpu, Registers, Segment, Stop};
use qk_abi::{FIRST_PORTALS_CALL, smartmap};
use wire::Core;

struct RankCpu<'a> {
    context: Context<'a>,
    space: Option<Arc<Space>>,
    job: Arc<Job>,
}

/// Runs `body` on the calling thread.
pub fn serve(job: Arc<Job>, body: Body) {
    Context::with(true, |context| body(&mut RankCpu { context, space: None, job }));
}

impl Cpu for RankCpu<'_> {
    fn run(&mut self) -> Stop {
        self.context.run()
    }

    fn call(&self) -> &Registers {
        self.context.registers()
    }

    fn resume(&mut self, result: u64) -> Option<&Registers> {
        self.context.resume(result)
    }

    fn kernel_call(&mut self) -> Option<Result<u64, Errno>> {
        let (&Registers { rax, rdi, rsi, rdx, r10, r8, r9, .. }, space) =
            (self.context.registers(), self.space.as_ref()?);
        Some(match rax {
            smartmap::ATTACH => space.attach().map(u64::from),
            smartmap::FLUSH => {
                tlb::flush_here();
                Ok(0)
            }
            FIRST_PORTALS_CALL.. => portals::call(space, rax, [rdi, rsi, rdx, r10, r8, r9]),
            _ => return None,
        })
    }

    fn registers(&mut self) -> &mut Registers {
        self.context.registers_mut()
    }

    fn enter(&mut self, space: Option<Arc<dyn platform::Space>>) {
        let ours = |space| Arc::downcast::<Space>(space as Arc<dyn Any + Send + Sync>).expect("QK made the space");
        let space = space.map(ours);
        self.context.enter(space.as_ref().map(|space| space.tables().clone()));
        self.space = space;
    }

    fn base(&self, segment: Segment) -> u64 {
        self.context.base(segment)
    }

    fn set_base(&mut self, segment: Segment, base: u64) -> Result<(), BadAddress> {
        self.context.set_base(segment, base)
    }

    fn vector_state(&mut self) -> Vec<u8> {
        self.context.vector_state()
    }

    fn set_vector_state(&mut self, image: &[u8]) {
        self.context.set_vector_state(image);
    }

    fn vector_features(&self) -> u64 {
        vector::features().components
    }

    fn core(&self) -> Core {
        cpu::this().id
    }

    fn move_to(&mut self, core: Core) {
        self.context.move_to(self.job.check_core(core));
    }
}
