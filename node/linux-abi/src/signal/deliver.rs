//! Acting on signals, on the way back to user code.

use super::actions::{Action, Effect};
use super::frame::{self, Trap};
use super::{Info, Signal, SignalSet};
use crate::platform::{Cpu, Registers};
use crate::process::Attention;
use crate::process::exit::News;
use crate::syscall::{Return, Sysno};
use crate::{Task, errno::Errno};
use linux_raw_sys::general::{SA_NODEFER, SA_RESETHAND, SA_RESTART};

/// The length of the `syscall` instruction.
const SYSCALL_LEN: u64 = 2;

/// If the call `number` was interrupted, makes it start again or fail, as suits the handler that is about to run.
fn conclude(registers: &mut Registers, number: u64, handler: Option<&Action>) {
    let restarts = if number == Sysno::rt_sigreturn.id() as u64 {
        // What it left in `rax` is not its result.
        return;
    } else if registers.rax == Errno::RESTART.into_register() {
        handler.is_none_or(|action| action.has(SA_RESTART))
    } else if registers.rax == Errno::RESTART_UNLESS_HANDLED.into_register() {
        handler.is_none()
    } else {
        return;
    };
    if restarts {
        (registers.rax, registers.rip) = (number, registers.rip.wrapping_sub(SYSCALL_LEN));
    } else {
        registers.rax = Errno::INTR.into_register();
    }
}

impl Task {
    /// Acts on every signal that is not blocked. `call` is the system call that has just ended, if one has.
    pub(crate) fn deliver_signals(&self, cpu: &mut dyn Cpu, mut call: Option<u64>) {
        while self.thread.attention().contains(Attention::SIGNAL) && !self.is_killed() {
            let mut state = self.process.state.lock();
            if state.stopped {
                drop(state);
                let continued = || (!self.process.state.lock().stopped).then_some(());
                // If it is killed instead, the loop ends.
                let _ = self.wait_killable(&self.process.changed, None, continued);
                continue;
            }
            let blocked = state.own(self).blocked;
            let Some(info) = state.take_signal(self, !blocked) else {
                state.set_blocked(self, self.local.saved_mask.take().unwrap_or(blocked));
                continue;
            };
            match state.actions.effect(info.signal) {
                Effect::Nothing => {}
                Effect::End => state.end_by(info.signal),
                Effect::Stop => {
                    let news = News::Stopped(info.signal);
                    (state.stopped, state.news) = (true, Some(news));
                    state.members.iter().for_each(|member| member.alert(Attention::SIGNAL));
                    drop(state);
                    self.job.tell_parent(&self.process, news);
                }
                Effect::Handler => {
                    let action = state.actions.get(info.signal);
                    drop(state);
                    if let Some(number) = call.take() {
                        conclude(cpu.registers(), number, Some(&action));
                    }
                    self.enter_handler(cpu, &action, info, Trap::default());
                }
            }
        }
        if let Some(number) = call {
            conclude(cpu.registers(), number, None);
        }
    }

    /// Delivers a signal that the thread cannot go on without handling. Blocked or ignored, it ends the process.
    pub(super) fn force(&self, cpu: &mut dyn Cpu, info: Info, trap: Trap) {
        let mut state = self.process.state.lock();
        if state.actions.effect(info.signal) != Effect::Handler || state.own(self).blocked.contains(info.signal) {
            return state.end_by(info.signal);
        }
        let action = state.actions.get(info.signal);
        drop(state);
        self.enter_handler(cpu, &action, info, trap);
    }

    fn enter_handler(&self, cpu: &mut dyn Cpu, action: &Action, info: Info, trap: Trap) {
        let blocked = self.process.state.lock().own(self).blocked;
        let on_return = self.local.saved_mask.take().unwrap_or(blocked);
        if frame::push(self, cpu, action, info, trap, on_return).is_err() {
            // There is no stack for the handler. One for `SIGSEGV` may have its own.
            return match info.signal {
                Signal::SEGV => self.process.state.lock().end_by(Signal::SEGV),
                _ => self.force(cpu, Info::from_kernel(Signal::SEGV), trap),
            };
        }
        let mut state = self.process.state.lock();
        let itself = if action.has(SA_NODEFER) { SignalSet(0) } else { info.signal.into() };
        state.set_blocked(self, blocked | action.mask | itself);
        if action.has(SA_RESETHAND) {
            state.actions.reset(info.signal);
        }
    }
}
