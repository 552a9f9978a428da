//! `MPI_Alltoall` and `MPI_Alltoallv`.
//!
//! Across nodes, short blocks of one length go through the leaders, so that two nodes exchange one message instead of
//! one for each pair of their ranks. Long ones would only queue there, so each rank sends its own through MPI, and only
//! those that stay on the node go through the team.

use super::buffer::{Argument, Buffer, Scratch, boundaries};
use super::communicator::{Communicator, Spread};
use super::{Failure, Outcome, Session, check, int};
use crate::span::Span;
use crate::team::{Outgoing, Senders, Team};
use std::ffi::c_int;

/// The longest block that goes through the leaders.
const SHORT: usize = 256;

/// The most bytes that a leader holds for its node.
const MAX_HELD: usize = 32 << 20;

impl Communicator {
    /// Gives block `r` of every rank's `send` to rank `r`.
    ///
    /// # Safety
    /// The arguments are the program's.
    #[inline(always)]
    pub unsafe fn all_to_all(&mut self, session: &Session, send: Argument, receive: Argument) -> Outcome {
        // SAFETY: the caller's promise. Both ways make the same call of the team, so ranks may differ in theirs.
        unsafe {
            if let (None, Some(len)) = (&self.spread, receive.plain_len(session, self.size))
                && send.plain_len(session, self.size) == Some(len)
            {
                let [sent, received] = [send.address, receive.address].map(|row| Span::new(row, len * self.size));
                self.team.all_to_all(sent, received, len);
                return Ok(());
            }
            self.any_all_to_all(session, send, receive)
        }
    }

    #[inline(never)]
    unsafe fn any_all_to_all(&mut self, session: &Session, send: Argument, receive: Argument) -> Outcome {
        let mpi = &session.mpi;
        // SAFETY: the caller's promise.
        unsafe {
            let mut receive = Buffer::new(session, receive, self.size)?;
            let in_place = send.address == mpi.abi.in_place();
            let mut send = (!in_place).then(|| Buffer::new(session, send, self.size)).transpose()?;
            // Only with equal blocks does a rank know what the others have.
            if receive.argument.displacements.is_none() {
                if send.as_ref().is_some_and(|send| send.total != receive.total) {
                    return Err(Failure::Declined);
                }
                let (total, len) = (int(receive.total)? as usize, receive.len(0));
                if self.spread.as_ref().is_none_or(|spread| len <= SHORT && total * spread.widest() <= MAX_HELD) {
                    stage(session, send.as_mut(), &mut receive, 0..self.size)?;
                    let row = |buffer: &Buffer| Span::new(buffer.bytes(0).start, total);
                    let (sent, received) = (row(send.as_ref().unwrap_or(&receive)), row(&receive));
                    match &self.spread {
                        _ if total == 0 => {}
                        None => self.team.all_to_all(sent, received, len),
                        Some(spread) => through_leaders(session, &mut self.team, spread, sent, received)?,
                    }
                    return receive.unstage(mpi, 0..self.size);
                }
            }
            let Some(spread) = &self.spread else {
                return within_node(session, &mut self.team, send.as_mut(), &mut receive, |member| member);
            };
            let local =
                within_node(session, &mut self.team, send.as_mut(), &mut receive, |member| spread.local()[member]);
            self.between_nodes(session, spread, send.as_ref(), &receive).and(local)
        }
    }

    /// Has MPI exchange the blocks that are for other nodes.
    unsafe fn between_nodes(
        &self,
        session: &Session,
        spread: &Spread,
        send: Option<&Buffer>,
        receive: &Buffer,
    ) -> Outcome {
        let mpi = &session.mpi;
        let lists = |buffer: &Buffer| -> (Vec<i64>, Vec<i64>) {
            let count = |rank: usize| if spread.places[rank].0 == spread.here { 0 } else { buffer.count(rank) as i64 };
            (0..self.size).map(|rank| (count(rank), buffer.displacement(rank))).unzip()
        };
        let source = send.map_or(mpi.abi.in_place(), |send| send.argument.address);
        let (send, target) = (send.unwrap_or(receive), receive.argument.address);
        let ((sent, from), (received, to)) = (lists(send), lists(receive));
        macro_rules! call {
            ($function:expr, $lists:expr) => {{
                let lists = $lists;
                let [sent, from, received, to] = lists.each_ref().map(|list| list.as_ptr());
                let (sent_type, received_type) = (send.datatype.handle, receive.datatype.handle);
                // SAFETY: these are the program's arguments, with some counts made 0.
                check(unsafe {
                    $function(source, sent, from, sent_type, target, received, to, received_type, self.handle)
                })
            }};
        }
        let narrow = |list: Vec<i64>| list.into_iter().map(|number| number as c_int).collect::<Vec<_>>();
        match mpi.Alltoallv_c {
            Some(wide) => call!(wide, [sent, from, received, to]),
            // An MPI without that call gave us nothing wider than an `int`.
            None => call!(mpi.Alltoallv, [sent, from, received, to].map(narrow)),
        }
    }
}

/// Stages both buffers, with the blocks for `ranks` packed. Without `send`, they are sent from `receive`.
#[inline]
fn stage(
    session: &Session,
    send: Option<&mut Buffer>,
    receive: &mut Buffer,
    ranks: impl Iterator<Item = usize>,
) -> Outcome {
    match send {
        Some(send) => send.stage(&session.mpi, ranks).and_then(|()| receive.stage(&session.mpi, None)),
        None => receive.stage(&session.mpi, ranks),
    }
}

/// Exchanges the blocks of the team's members, whose ranks `rank_of` gives.
#[inline]
unsafe fn within_node(
    session: &Session,
    team: &mut Team,
    mut send: Option<&mut Buffer>,
    receive: &mut Buffer,
    rank_of: impl Fn(usize) -> usize + Copy,
) -> Outcome {
    let ranks = (0..team.size()).map(rank_of);
    stage(session, send.as_deref_mut(), receive, ranks.clone())?;
    let (senders, send) = send.as_deref().map_or((Senders::AllInPlace, &*receive), |send| (Senders::All, send));
    let outgoing = |member| send.bytes(rank_of(member));
    // SAFETY: the caller answers for the buffers.
    unsafe { team.transfer(senders, Outgoing::Each(&outgoing), |member| receive.bytes(rank_of(member)))? };
    receive.unstage(&session.mpi, ranks)
}

/// Exchanges rows of equal blocks, one for each rank, by way of the leaders.
unsafe fn through_leaders(session: &Session, team: &mut Team, spread: &Spread, sent: Span, received: Span) -> Outcome {
    let (mpi, members, len) = (&session.mpi, team.size(), received.len / spread.places.len());
    let held = if spread.leaders.is_some() { members * received.len } else { 0 };
    let (front, back) = (Scratch::new(held)?, Scratch::new(held)?);
    let row = |rows: &Scratch, member: usize| rows.0.part(member * received.len, received.len);
    let block = |blocks: Span, index: usize| blocks.part(index * len, len);

    // SAFETY: the caller answers for the program's rows, and each copy has room for a row for every member.
    unsafe {
        let gathered = team.gather(sent, |member| row(&front, member));
        if let Some(leaders) = spread.leaders {
            // A message between two nodes has the blocks for each of its receivers in turn, in the order of senders.
            for (position, receiver) in spread.order().enumerate() {
                for sender in 0..members {
                    block(back.0, position * members + sender).fill_from(block(row(&front, sender), receiver));
                }
            }
            let starts = boundaries(spread.nodes.iter().map(|ranks| ranks.len() * members * len));
            let (lens, places): (Vec<_>, Vec<_>) =
                starts.windows(2).map(|pair| ((pair[1] - pair[0]) as c_int, pair[0] as c_int)).unzip();
            let (lens, places) = (lens.as_ptr(), places.as_ptr());
            check((mpi.Alltoallv)(
                back.0.start,
                lens,
                places,
                mpi.byte,
                front.0.start,
                lens,
                places,
                mpi.byte,
                leaders,
            ))?;
            for receiver in 0..members {
                for (sender, &(node, member)) in spread.places.iter().enumerate() {
                    let arrived = block(front.0.skip(starts[node]), receiver * spread.nodes[node].len() + member);
                    block(row(&back, receiver), sender).fill_from(arrived);
                }
            }
        }
        Ok(team.scatter(|member| row(&back, member), received).and(gathered)?)
    }
}
