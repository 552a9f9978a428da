//! `MPI_Allgather` and `MPI_Allgatherv`.

use super::buffer::{Argument, Buffer, Scratch, boundaries};
use super::communicator::{Communicator, Spread};
use super::{Outcome, Session, check, int};
use crate::span::Span;
use crate::team::{Outgoing, Senders, Team};
use std::ffi::c_int;

impl Communicator {
    /// Gives every rank's `send` to all.
    ///
    /// # Safety
    /// The arguments are the program's.
    #[inline]
    pub unsafe fn all_gather(&mut self, session: &Session, send: Argument, receive: Argument) -> Outcome {
        let mpi = &session.mpi;
        // SAFETY: the caller's promise.
        unsafe {
            let mut receive = Buffer::new(session, receive, self.size)?;
            let mut send = (send.address != mpi.abi.in_place()).then(|| Buffer::new(session, send, 1)).transpose()?;
            if int(receive.total)? == 0 {
                return Ok(());
            }
            receive.stage(mpi, send.is_none().then_some(self.rank))?;
            send.as_mut().map_or(Ok(()), |send| send.stage(mpi, [0]))?;
            let mine = send.as_ref().map_or_else(|| receive.bytes(self.rank), |send| send.bytes(0));
            match &self.spread {
                None => self.team.transfer(Senders::All, Outgoing::Same(mine), |rank| receive.bytes(rank))?,
                Some(spread) => through_leaders(session, &mut self.team, spread, mine, &receive)?,
            }
            receive.unstage(mpi, 0..self.size)
        }
    }
}

/// Each leader gathers its node's blocks, exchanges them with the others, and hands all of them to its team. They
/// travel node by node, which is usually how the program wants them, and then no copy is made.
unsafe fn through_leaders(
    session: &Session,
    team: &mut Team,
    spread: &Spread,
    mine: Span,
    receive: &Buffer,
) -> Outcome {
    let mpi = &session.mpi;
    let blocks = boundaries(spread.order().map(|rank| receive.len(rank)));
    let nodes = boundaries(spread.nodes.iter().map(Vec::len));
    let first = receive.bytes(0).start;
    let is_in_order =
        spread.order().zip(&blocks).all(|(rank, &at)| receive.bytes(rank).start == first.wrapping_add(at));
    let copy = (!is_in_order).then(|| Scratch::new(receive.total)).transpose()?;
    let whole = copy.as_ref().map_or(Span::new(first, receive.total), |copy| copy.0);
    let block = |position: usize| whole.part(blocks[position], blocks[position + 1] - blocks[position]);

    // SAFETY: the caller answers for the program's buffers, and `whole` has room for every block.
    unsafe {
        let gathered = team.gather(mine, |member| block(nodes[spread.here] + member));
        if let Some(leaders) = spread.leaders {
            let starts: Vec<_> = nodes.iter().map(|&position| blocks[position] as c_int).collect();
            let lens: Vec<_> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
            let in_place = mpi.abi.in_place();
            check((mpi.Allgatherv)(
                in_place,
                0,
                mpi.byte,
                whole.start,
                lens.as_ptr(),
                starts.as_ptr(),
                mpi.byte,
                leaders,
            ))?;
        }
        team.broadcast(0, whole);
        for (position, rank) in spread.order().enumerate() {
            receive.bytes(rank).fill_from(block(position));
        }
        Ok(gathered?)
    }
}
