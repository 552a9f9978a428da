//! Sending a signal, and choosing the thread that will take it.

use super::actions::{Effect, STOPPING};
use super::{Info, Signal, SignalSet};
use crate::process::exit::News;
use crate::process::{Attention, Member, Pid, Process, State};
use crate::{Job, Task, errno::Errno};

impl Job {
    /// Sends a signal to `process`, or to its thread `tid`. It never waits.
    pub(crate) fn send(&self, process: &Process, tid: Option<Pid>, info: Info) -> Result<(), Errno> {
        let room = !self.platform().heap_is_low();
        let mut state = process.state.lock();
        let continues = info.signal == Signal::CONT && state.stopped && state.ending.is_none();
        state.post(tid, info, room)?;
        if continues {
            (state.stopped, state.news) = (false, Some(News::Continued));
            drop(state);
            process.changed.notify_all();
            self.tell_parent(process, News::Continued);
        }
        Ok(())
    }
}

impl Member {
    /// The signals that it would act on now.
    fn wanted(&self) -> SignalSet {
        if self.thread.attention().contains(Attention::END) { SignalSet(0) } else { !self.blocked | self.awaited }
    }
}

impl State {
    fn post(&mut self, tid: Option<Pid>, info: Info, room: bool) -> Result<(), Errno> {
        let signal = info.signal;
        let is_target = |member: &&Member| tid.is_none_or(|tid| member.thread.tid() == tid);
        if tid.is_some() && !self.members.iter().any(|member| is_target(&member)) {
            return Err(Errno::SRCH);
        }
        if signal == Signal::CONT {
            self.discard(STOPPING);
        } else if STOPPING.contains(signal) {
            self.discard(Signal::CONT.into());
        }
        // A blocked signal is kept whatever its action, since that may change before it is unblocked. As on Linux,
        // the first thread's mask decides that for the process.
        let mut targets = self.members.iter().filter(is_target);
        let held = targets.clone().next().is_some_and(|first| first.blocked.contains(signal));
        let taker = targets.find(|member| member.wanted().contains(signal));
        match self.actions.effect(signal) {
            Effect::Nothing if !held => return Ok(()),
            // At once, so that it also ends the waits that other signals do not.
            Effect::End if signal == Signal::KILL || taker.is_some_and(|taker| !taker.blocked.contains(signal)) => {
                self.scene.culprit = self.scene.culprit.or(taker.map(|taker| taker.thread.tid()));
                self.end_by(signal);
                return Ok(());
            }
            _ => taker.inspect(|taker| taker.alert(Attention::SIGNAL)),
        };
        self.signals = self.signals.wrapping_add(1);
        self.signalled.notify_all();
        match tid.and_then(|tid| self.member(tid)) {
            Some(member) => member.pending.push(info, room),
            None => self.pending.push(info, room),
        }
    }

    /// Forgets any of `signals` that are pending.
    pub(super) fn discard(&mut self, signals: SignalSet) {
        self.pending.discard(signals);
        self.members.iter_mut().for_each(|member| member.pending.discard(signals));
    }

    /// Finds threads for the process's signals, after one that may have been chosen has blocked them or ended.
    pub(crate) fn pass_on_pending(&self) {
        let mut left = self.pending.set();
        for member in &self.members {
            if left & member.wanted() != SignalSet(0) {
                member.alert(Attention::SIGNAL);
                left = left & !member.wanted();
            }
        }
    }

    /// Sets the caller's mask, and notes whether it has a signal to act on. Returns the old mask.
    pub(super) fn set_blocked(&mut self, task: &Task, mask: SignalSet) -> SignalSet {
        let (shared, stopped) = (self.pending.set(), self.stopped);
        let own = self.own(task);
        let old = core::mem::replace(&mut own.blocked, mask & !SignalSet::UNSTOPPABLE);
        let deliverable = (own.pending.set() | shared) & !own.blocked;
        task.thread.set_attention(Attention::SIGNAL, stopped || deliverable != SignalSet(0));
        self.pass_on_pending();
        old
    }

    /// Takes one of `wanted` that is pending for the caller, its own before its process's.
    pub(crate) fn take_signal(&mut self, task: &Task, wanted: SignalSet) -> Option<Info> {
        self.own(task).pending.take(wanted).or_else(|| self.pending.take(wanted))
    }
}

impl Task {
    /// Sends it `signal`, as a broken pipe does.
    pub fn raise(&self, signal: Signal) {
        // A thread can always be sent a signal that it does not have pending.
        let _ = self.job.send(&self.process, Some(self.tid()), self.as_sender(signal));
    }

    pub(super) fn as_sender(&self, signal: Signal) -> Info {
        Info::from_process(signal, self.process.pid(), self.job.description().user.uid)
    }

    /// Runs `call` with `mask` blocked in place of the usual signals, as `ppoll` does.
    pub fn with_signal_mask<T>(
        &self,
        mask: Option<SignalSet>,
        call: impl FnOnce() -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        let Some(mask) = mask else { return call() };
        let usual = self.process.state.lock().set_blocked(self, mask);
        let result = call();
        if let Err(Errno::INTR | Errno::RESTART | Errno::RESTART_UNLESS_HANDLED) = result {
            // The signal that interrupted it must still be unblocked when it comes to be delivered.
            self.local.saved_mask.set(Some(usual));
            self.thread.set_attention(Attention::SIGNAL, true);
        } else {
            self.process.state.lock().set_blocked(self, usual);
        }
        result
    }
}
