//! Whether an acknowledgement should wait for the program's own answer.
//!
//! Sharing a datagram saves a system call at each end, and so a third of a round trip. That pays while the program keeps
//! answering at once, and costs its peer dearly if it has gone off to compute. So the program must earn it.

use link::Nanos;
use wire::Nid;

/// How soon an answer must come.
const PROMPT: Nanos = 10_000;

/// The prompt answers that make up for a wait in vain, and for one that has lasted until a helper came.
const PENALTY: i32 = 8;
const ABSENCE_PENALTY: i32 = 64;
const ABSENCE: Nanos = 500_000;

/// The most that can be saved up. It covers an answer that an interrupt has made late, but not an absence.
const MOST_CREDIT: i32 = 2 * PENALTY;

/// A program that takes events until there are none would pay for a system call before it answers.
const SPARED_POLLS: u32 = 2;

#[derive(Default)]
pub struct Rapport {
    /// The peer whose message came last, and when the program could first have answered it.
    last: Option<(Nid, Nanos)>,
    /// Rises with each prompt answer. Acknowledgements wait while it is positive.
    credit: i32,
    is_holding: bool,
    spared_polls: u32,
}

impl Rapport {
    pub fn is_holding(&self) -> bool {
        self.is_holding
    }

    /// Whether this poll need not look at the socket.
    pub fn spares_poll(&mut self) -> bool {
        self.spared_polls = self.spared_polls.saturating_add(1);
        self.is_holding && self.spared_polls <= SPARED_POLLS
    }

    /// Whether the acknowledgement of what has just come from `peer` should wait.
    pub fn begins_to_hold(&mut self, peer: Nid, now: Nanos) -> bool {
        if self.is_holding || self.credit <= 0 {
            return false;
        }
        (self.last, self.is_holding, self.spared_polls) = (Some((peer, now)), true, 0);
        true
    }

    /// Whether one that waits may go on doing so.
    pub fn goes_on_holding(&self, now: Nanos) -> bool {
        self.is_holding && self.last.is_some_and(|(_, since)| now < since + PROMPT)
    }

    /// Nothing waits any longer. `was_owed` says whether there was anything to send.
    pub fn let_go(&mut self, now: Nanos, was_owed: bool) {
        if let Some((_, since)) = self.last.filter(|_| std::mem::take(&mut self.is_holding) && was_owed) {
            self.credit -= if now > since + ABSENCE { ABSENCE_PENALTY } else { PENALTY };
        }
    }

    /// What came from `peer` has been acknowledged without waiting.
    pub fn acknowledged(&mut self, peer: Nid, now: Nanos) {
        self.last = Some((peer, now));
    }

    /// The program has sent something.
    pub fn program_sent(&mut self, to: Nid, now: Nanos) {
        let is_prompt = self.last.is_some_and(|(peer, since)| peer == to && now < since + PROMPT);
        if is_prompt {
            self.credit = (self.credit + 1).min(MOST_CREDIT);
        } else {
            self.let_go(now, true);
        }
        (self.last, self.is_holding) = (None, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEER: Nid = Nid(1);

    /// A message comes, and the program answers after `delay`. Returns whether the acknowledgement waited.
    fn exchange(rapport: &mut Rapport, delay: Nanos) -> bool {
        let is_held = rapport.begins_to_hold(PEER, 0);
        if !is_held {
            rapport.acknowledged(PEER, 0);
        }
        rapport.program_sent(PEER, delay);
        is_held
    }

    #[test]
    fn only_a_program_that_answers_promptly_keeps_its_peer_waiting() {
        let rapport = &mut Rapport::default();
        assert_eq!([PROMPT, PROMPT, 0, 0, 0].map(|delay| exchange(rapport, delay)), [false, false, false, true, true]);
        let mut turns_lost_by = |delays: &[Nanos]| {
            (0..MOST_CREDIT).for_each(|_| _ = exchange(rapport, 0));
            assert!(delays.iter().all(|&delay| exchange(rapport, delay)));
            (0..).find(|_| exchange(rapport, 0))
        };
        assert_eq!(turns_lost_by(&[PROMPT]), Some(0));
        assert_eq!(turns_lost_by(&[PROMPT, PROMPT]), Some(1));
        assert_eq!(turns_lost_by(&[2 * ABSENCE]), Some(ABSENCE_PENALTY - MOST_CREDIT + 1));
    }
}
