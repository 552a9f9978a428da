//! Cutting a large transfer into pieces that are under way together.

use super::budget::Permit;
use super::client::{Client, Pending};
use crate::{Task, errno::Errno};
use alloc::collections::VecDeque;
use core::ops::Range;

/// How a transfer is cut up.
#[derive(Debug, Clone, Copy)]
pub struct Plan {
    /// The bytes in a message.
    pub piece: usize,
    /// How many messages may be under way.
    pub depth: usize,
}

impl Client {
    /// Moves `len` bytes as `plan` says. `start` sends for a span, and `finish` takes its result and says how many
    /// bytes were moved. It stops at the first span that falls short, and an error counts only if it comes first.
    pub fn pipeline<T>(
        &self,
        task: &Task,
        len: usize,
        plan: Plan,
        mut start: impl FnMut(Range<usize>, Permit) -> Result<Pending<T>, Errno>,
        mut finish: impl FnMut(usize, T) -> Result<usize, Errno>,
    ) -> Result<usize, Errno> {
        let mut under_way = VecDeque::new();
        let (mut sent, mut done, mut failure) = (0, 0, None);
        loop {
            while sent < len && under_way.len() < plan.depth && failure.is_none() {
                let span = sent..len.min(sent + plan.piece);
                let permit = match under_way.is_empty() {
                    true => self.reserve(task, span.len()),
                    false => match self.try_reserve(span.len()) {
                        Some(permit) => Ok(permit),
                        None => break,
                    },
                };
                match permit.and_then(|permit| start(span.clone(), permit)) {
                    Ok(pending) => under_way.push_back((span.len(), pending)),
                    Err(errno) => failure = Some(errno),
                }
                sent = span.end;
            }
            let Some((wanted, pending)) = under_way.pop_front() else { break };
            let moved = pending.wait(task).and_then(|result| finish(done, result));
            done += moved.unwrap_or(0);
            if moved != Ok(wanted) {
                failure = moved.err();
                // Nothing of a call may happen after it has returned.
                under_way.iter().for_each(|(_, pending)| drop(pending.wait(task)));
                break;
            }
        }
        failure.filter(|_| done == 0).map_or(Ok(done), Err)
    }
}
