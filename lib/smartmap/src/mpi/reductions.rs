//! The reductions, for predefined operations on the datatypes that have kernels. MPI requires both to be the same on
//! every rank, and keeps the rest: so a program's own operations, commutative or not, are applied as MPI would.

use super::abi::Handle;
use super::buffer::{Counts, Scratch, boundaries};
use super::communicator::Communicator;
use super::{Failure, Outcome, Session, check, int};
use crate::span::Span;
use crate::team::{Kernel, Reduction, Team};
use std::ffi::c_int;
use std::ops::Range;

/// The arguments that all reductions have.
#[derive(Clone, Copy)]
pub struct Operands {
    pub send: *mut u8,
    pub receive: *mut u8,
    pub datatype: Handle,
    pub operation: Handle,
}

/// A rank's valid operand.
struct Vector {
    kernel: Kernel,
    bytes: Span,
    count: usize,
    element_size: usize,
}

impl Vector {
    /// The operand of `count` elements, for a rank that `receives` some of the result.
    #[inline(always)]
    fn new(session: &Session, operands: Operands, count: usize, receives: bool) -> Outcome<Self> {
        let (kernel, element_size) = session.catalogue.kernel(&session.mpi, operands.datatype, operands.operation)?;
        let in_place = session.mpi.abi.in_place();
        let start = if operands.send == in_place { operands.receive } else { operands.send };
        let is_invalid = |buffer: *mut u8| buffer.is_null() || buffer == in_place;
        if count != 0 && (is_invalid(start) || receives && is_invalid(operands.receive)) {
            return Err(Failure::Declined);
        }
        let len = count.checked_mul(element_size).ok_or(Failure::Declined)?;
        Ok(Self { kernel, bytes: Span::new(start, len), count, element_size })
    }

    /// Reduces within `team`, and puts the `wanted` elements at `target`.
    #[inline(always)]
    unsafe fn reduce(&self, team: &mut Team, wanted: Range<usize>, target: *mut u8) {
        let wanted = wanted.start * self.element_size..wanted.end * self.element_size;
        // SAFETY: the caller answers for the buffers.
        unsafe { team.reduce(&Reduction { kernel: self.kernel, source: self.bytes, wanted, target }) }
    }

    /// Reduces within `team`, to new memory of its leader's.
    unsafe fn reduce_to_leader(&self, team: &mut Team) -> Outcome<Scratch> {
        let wanted = if team.me() == 0 { self.count } else { 0 };
        let partial = Scratch::new(wanted * self.element_size)?;
        // SAFETY: the caller answers for the operand.
        unsafe { self.reduce(team, 0..wanted, partial.0.start) };
        Ok(partial)
    }
}

impl Communicator {
    /// `MPI_Allreduce`.
    ///
    /// # Safety
    /// The arguments are the program's.
    #[inline(always)]
    pub unsafe fn all_reduce(&mut self, session: &Session, operands: Operands, count: i64) -> Outcome {
        let (mpi, Operands { receive, datatype, operation, .. }) = (&session.mpi, operands);
        // SAFETY: the caller's promise.
        unsafe {
            let vector = Vector::new(session, operands, Counts::Equal(count).total(1)?, true)?;
            match &self.spread {
                _ if vector.count == 0 => {}
                None => vector.reduce(&mut self.team, 0..vector.count, receive),
                Some(spread) => {
                    let count = int(vector.count)?;
                    vector.reduce(&mut self.team, 0..spread.leaders.map_or(0, |_| vector.count), receive);
                    if let Some(leaders) = spread.leaders {
                        check((mpi.Allreduce)(mpi.abi.in_place(), receive, count, datatype, operation, leaders))?;
                    }
                    self.team.broadcast(0, Span::new(receive, vector.bytes.len));
                }
            }
        }
        Ok(())
    }

    /// `MPI_Reduce`.
    ///
    /// # Safety
    /// The arguments are the program's.
    #[inline]
    pub unsafe fn reduce(&mut self, session: &Session, operands: Operands, count: i64, root: c_int) -> Outcome {
        let (mpi, Operands { send, receive, datatype, operation }) = (&session.mpi, operands);
        let root = self.root(root)?;
        let is_root = self.rank == root;
        if send == mpi.abi.in_place() && !is_root {
            return Err(Failure::Declined);
        }
        // SAFETY: the caller's promise.
        unsafe {
            let vector = Vector::new(session, operands, Counts::Equal(count).total(1)?, is_root)?;
            let wanted = if is_root { vector.count } else { 0 };
            match &self.spread {
                _ if vector.count == 0 => {}
                None => vector.reduce(&mut self.team, 0..wanted, receive),
                Some(spread) => {
                    let (count, (node, member)) = (int(vector.count)?, spread.places[root]);
                    let partial = vector.reduce_to_leader(&mut self.team)?;
                    // Not in place: some MPICHs crash on that if the root is not rank 0.
                    let whole = Scratch::new(if node == spread.here { partial.0.len } else { 0 })?;
                    if let Some(leaders) = spread.leaders {
                        let (send, receive) = (partial.0.start, whole.0.start);
                        check((mpi.Reduce)(send, receive, count, datatype, operation, node as c_int, leaders))?;
                    }
                    if node == spread.here {
                        let outgoing = |reader| if reader == member { whole.0 } else { Span::EMPTY };
                        self.team.scatter(outgoing, Span::new(receive, wanted * vector.element_size))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// `MPI_Reduce_scatter` and `MPI_Reduce_scatter_block`.
    ///
    /// # Safety
    /// The arguments are the program's.
    pub unsafe fn reduce_scatter(&mut self, session: &Session, operands: Operands, counts: Counts) -> Outcome {
        let (mpi, Operands { receive, datatype, operation, .. }) = (&session.mpi, operands);
        // SAFETY: the caller's promise.
        unsafe {
            let (total, wanted) = (counts.total(self.size)?, counts.of(self.rank));
            let vector = Vector::new(session, operands, total, wanted != 0)?;
            if total == 0 {
                return Ok(());
            }
            let Some(spread) = &self.spread else {
                let first = counts.total(self.rank)?;
                vector.reduce(&mut self.team, first..first + wanted, receive);
                return Ok(());
            };
            let total = int(total)?;
            let partial = vector.reduce_to_leader(&mut self.team)?;
            let len_of = |rank| counts.of(rank) * vector.element_size;
            let share = Scratch::new(spread.leaders.map_or(0, |_| spread.local().iter().copied().map(len_of).sum()))?;
            let starts = boundaries(spread.local().iter().copied().map(len_of));
            let part = |member: usize| share.0.part(starts[member], starts[member + 1] - starts[member]);
            if let Some(leaders) = spread.leaders {
                if spread.order().eq(0..self.size) {
                    let count_of = |ranks: &Vec<usize>| ranks.iter().map(|&rank| counts.of(rank) as c_int).sum();
                    let counts: Vec<c_int> = spread.nodes.iter().map(count_of).collect();
                    let (send, receive) = (partial.0.start, share.0.start);
                    check((mpi.Reduce_scatter)(send, receive, counts.as_ptr(), datatype, operation, leaders))?;
                } else {
                    // The nodes' ranks are mingled, so no node's share of the result is in one piece.
                    check((mpi.Allreduce)(mpi.abi.in_place(), partial.0.start, total, datatype, operation, leaders))?;
                    let places = boundaries((0..self.size).map(len_of));
                    for (member, &rank) in spread.local().iter().enumerate() {
                        part(member).fill_from(partial.0.skip(places[rank]));
                    }
                }
            }
            Ok(self.team.scatter(part, Span::new(receive, len_of(self.rank)))?)
        }
    }
}
