//! A communicator as one team on each of its nodes. Each team's member 0 is its *leader*, and goes through MPI to the
//! other nodes' leaders.

use super::abi::{Handle, UNDEFINED};
use super::buffer::{Argument, Buffer};
use super::library::output;
use super::{Failure, Outcome, Session, check, int};
use crate::space::Token;
use crate::span::Span;
use crate::team::{Board, MAX_MEMBERS, Team};
use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most communicators of leaders that a rank keeps. MPICH has only 2,048 in all, and the rest are the program's.
const MAX_SPREAD: usize = 32;

static SPREAD_COUNT: AtomicUsize = AtomicUsize::new(0);

/// A communicator whose collectives are done here.
pub struct Communicator {
    pub handle: Handle,
    pub rank: usize,
    pub size: usize,
    /// Its ranks on this node. If that is all of them, a member's number is its rank.
    pub team: Team,
    /// Set if it has ranks on other nodes.
    pub spread: Option<Spread>,
}

/// Where the ranks of a communicator on several nodes are. Nodes, and the ranks of each, are in order of rank.
pub struct Spread {
    /// On a leader, the communicator of all leaders, in which each has its node's number.
    pub leaders: Option<Handle>,
    /// Each node's ranks.
    pub nodes: Vec<Vec<usize>>,
    /// This node's number.
    pub here: usize,
    /// Each rank's node, and its number in that node's team.
    pub places: Vec<(usize, usize)>,
}

impl Spread {
    fn new(node_of_each: impl Iterator<Item = u32>, me: usize) -> Self {
        let (mut numbers, mut nodes, mut places) = (HashMap::new(), Vec::<Vec<usize>>::new(), Vec::new());
        for (rank, node) in node_of_each.enumerate() {
            let number = *numbers.entry(node).or_insert(nodes.len());
            nodes.resize_with(numbers.len(), Vec::new);
            places.push((number, nodes[number].len()));
            nodes[number].push(rank);
        }
        Self { leaders: None, nodes, here: places[me].0, places }
    }

    /// The ranks on this node.
    pub fn local(&self) -> &[usize] {
        &self.nodes[self.here]
    }

    /// All ranks, node by node.
    pub fn order(&self) -> impl Iterator<Item = usize> {
        self.nodes.iter().flatten().copied()
    }

    /// The most ranks on any node.
    pub fn widest(&self) -> usize {
        self.nodes.iter().map(Vec::len).max().unwrap_or(0)
    }
}

/// What each rank brings to a new communicator's teams.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Offer {
    board: Token,
    last_step: u64,
    ready: bool,
}

impl Communicator {
    /// Sets up the teams, unless every rank finds that the communicator is better left to MPI.
    ///
    /// # Safety
    /// `handle` is a communicator, and all its ranks call.
    pub unsafe fn new(session: &Session, handle: Handle) -> Outcome<Option<Self>> {
        let mpi = &session.mpi;
        // SAFETY: the caller's promise.
        let ask = |question: unsafe extern "C" fn(Handle, *mut c_int) -> c_int| unsafe {
            output(|answer| question(handle, answer)).map(|answer| answer as usize)
        };
        let (rank, size) = (ask(mpi.Comm_rank)?, ask(mpi.Comm_size)?);
        if size == 1 || ask(mpi.Comm_test_inter)? != 0 {
            return Ok(None);
        }
        // SAFETY: the caller's promise.
        let Some(nodes) = (unsafe { node_of_each(session, handle, size)? }) else { return Ok(None) };
        let mut spread = Spread::new(nodes.into_iter(), rank);
        if !(2..=MAX_MEMBERS).contains(&spread.widest()) {
            return Ok(None);
        }

        let is_spread = spread.nodes.len() > 1;
        let board = (!is_spread || SPREAD_COUNT.load(Relaxed) < MAX_SPREAD).then(|| session.boards().take()).flatten();
        let offer = board.map_or(Offer::default(), |board| Offer {
            board: session.space.window.shared_token(board.address()),
            last_step: board.last_step(),
            ready: true,
        });
        // SAFETY: the caller's promise.
        let offers = unsafe { mpi.gather(handle, size, offer)? };
        if !offers.iter().all(|offer| offer.ready) {
            board.into_iter().for_each(|board| session.boards().put_back(board));
            return Ok(None);
        }

        let local = spread.local().iter().map(|&rank| offers[rank]);
        let last_step = local.clone().map(|offer| offer.last_step).max().unwrap_or(0);
        // SAFETY: each rank of this node has offered a board, which it keeps mapped.
        let seen = |offer: Offer| unsafe { &*session.space.address(offer.board).cast::<Board>() };
        let (me, mut boards): (_, Box<[_]>) = (spread.places[rank].1, local.map(seen).collect());
        // Tokens are made from this process's own addresses, which on QK are not the ones that its peers use.
        boards[me] = board.unwrap_or(boards[me]);
        let team = Team::new(me, boards, last_step, session.space, session.patience);
        if is_spread {
            let colour = if team.me() == 0 { 0 } else { UNDEFINED };
            // SAFETY: the caller's promise.
            let leaders = output(|leaders| unsafe { (mpi.Comm_split)(handle, colour, rank as c_int, leaders) })?;
            spread.leaders = (team.me() == 0).then_some(leaders);
            SPREAD_COUNT.fetch_add(1, Relaxed);
        }
        Ok(Some(Self { handle, rank, size, team, spread: is_spread.then_some(spread) }))
    }

    /// Gives back what it holds. It waits for nobody, as MPI's own freeing need not.
    pub fn dissolve(self, session: &Session) {
        session.boards().leave(self.team);
        let Some(spread) = self.spread else { return };
        SPREAD_COUNT.fetch_sub(1, Relaxed);
        if let Some(mut leaders) = spread.leaders {
            // SAFETY: the communicator is ours alone.
            unsafe { (session.mpi.Comm_free)(&mut leaders) };
        }
    }

    /// `root` as one of its ranks.
    #[inline]
    pub fn root(&self, root: c_int) -> Outcome<usize> {
        usize::try_from(root).ok().filter(|&root| root < self.size).ok_or(Failure::Declined)
    }

    /// `MPI_Barrier`.
    #[inline]
    pub fn barrier(&mut self, session: &Session) -> Outcome {
        self.team.barrier();
        let Some(spread) = &self.spread else { return Ok(()) };
        // SAFETY: every leader calls.
        let outcome = spread.leaders.map_or(Ok(()), |leaders| check(unsafe { (session.mpi.Barrier)(leaders) }));
        self.team.follow_leader();
        outcome
    }

    /// `MPI_Bcast`.
    ///
    /// # Safety
    /// The arguments are the program's.
    #[inline(always)]
    pub unsafe fn broadcast(&mut self, session: &Session, buffer: Argument, root: c_int) -> Outcome {
        let root = self.root(root)?;
        // SAFETY: the caller's promise. Both ways make the same call of the team, so ranks may differ in theirs.
        unsafe {
            if let (None, Some(len)) = (&self.spread, buffer.plain_len(session, 1)) {
                self.team.broadcast(root, Span::new(buffer.address, len));
                return Ok(());
            }
            self.any_broadcast(session, buffer, root)
        }
    }

    #[inline(never)]
    unsafe fn any_broadcast(&mut self, session: &Session, buffer: Argument, root: usize) -> Outcome {
        let mpi = &session.mpi;
        // SAFETY: the caller's promise.
        unsafe {
            let mut buffer = Buffer::new(session, buffer, 1)?;
            let len = int(buffer.total)?;
            if len == 0 {
                return Ok(());
            }
            buffer.stage(mpi, (self.rank == root).then_some(0))?;
            let bytes = buffer.bytes(0);
            if let Some(spread) = &self.spread {
                let (node, member) = spread.places[root];
                // A root that is not a leader hands over first. Otherwise the leaders, who take longest, go first.
                let handed_over = node == spread.here && member != 0;
                if handed_over {
                    self.team.broadcast(member, bytes);
                }
                if let Some(leaders) = spread.leaders {
                    check((mpi.Bcast)(bytes.start, len, mpi.byte, node as c_int, leaders))?;
                }
                if !handed_over {
                    self.team.broadcast(0, bytes);
                }
            } else {
                self.team.broadcast(root, bytes);
            }
            buffer.unstage(mpi, (self.rank != root).then_some(0))
        }
    }
}

/// The node of each rank, unless some are of another job, which every rank then sees.
unsafe fn node_of_each(session: &Session, handle: Handle, size: usize) -> Outcome<Option<Vec<u32>>> {
    let mpi = &session.mpi;
    let ranks: Vec<c_int> = (0..size as c_int).collect();
    let mut in_world = ranks.clone();
    if handle != mpi.world {
        // SAFETY: the caller passes a communicator of `size` ranks.
        unsafe {
            let mut group = output(|group| (mpi.Comm_group)(handle, group))?;
            let mut world = output(|group| (mpi.Comm_group)(mpi.world, group))?;
            check((mpi.Group_translate_ranks)(group, size as c_int, ranks.as_ptr(), world, in_world.as_mut_ptr()))?;
            check((mpi.Group_free)(&mut group))?;
            check((mpi.Group_free)(&mut world))?;
        }
    }
    Ok(in_world.into_iter().map(|rank| session.nodes.get(usize::try_from(rank).ok()?).copied()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_are_numbered_by_their_lowest_rank() {
        let spread = Spread::new([7, 2, 7, 9, 2, 7].into_iter(), 4);
        assert_eq!(spread.nodes, [vec![0, 2, 5], vec![1, 4], vec![3]]);
        assert_eq!((spread.here, spread.places[5], spread.widest()), (1, (0, 2), 3));
    }
}
