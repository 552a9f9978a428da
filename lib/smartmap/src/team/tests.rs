//! Teams of threads. A member that "lends" sees its buffers in its window; one that does not has to copy.

use super::*;
use std::sync::mpsc;
use std::time::Duration;

/// Lengths in bytes on both sides of every threshold.
const LENGTHS: [usize; 9] = [8, 56, 64, 1024, 1032, 5000, 16 << 10, 64 << 10, (130 << 10) + 8];

const PATIENCE: Patience = Patience { progress: || {}, crowded: true };

fn member(me: usize, boards: &[&'static Board], lends: bool) -> Team {
    let last_step = boards.iter().map(|board| board.last_step()).max().unwrap();
    Team::new(me, boards.into(), last_step, Space::mapped(0, 1..if lends { usize::MAX } else { 1 }), PATIENCE)
}

fn run(size: usize, lends: fn(usize) -> bool, work: impl Fn(&mut Team) + Copy + Send + 'static) {
    let boards: Vec<_> = (0..size).map(|_| Boards::new(None).take().unwrap()).collect();
    let teams: Vec<_> = (0..size).map(|me| member(me, &boards, lends(me))).collect();
    let (done, results) = mpsc::channel();
    for mut team in teams {
        let done = done.clone();
        std::thread::spawn(move || {
            done.send(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&mut team))))
        });
    }
    for _ in 0..size {
        results.recv_timeout(Duration::from_secs(120)).expect("the team hangs").expect("a member failed");
    }
}

/// Runs `work` for every length, in teams that lend, that copy, and that do both.
fn in_every_team(work: fn(&mut Team, usize)) {
    for size in [1, 2, 3, 10] {
        for lends in [|_| true, |_| false, |me| me % 2 == 0] {
            run(size, lends, move |team| LENGTHS.into_iter().for_each(|len| work(team, len / 8)));
        }
    }
}

fn span(words: &mut [u64]) -> Span {
    Span::new(words.as_mut_ptr().cast(), size_of_val(words))
}

fn words(from: usize, to: usize, count: usize) -> Vec<u64> {
    (0..count).map(|index| (from << 44 | to << 32 | index) as u64).collect()
}

fn broadcasts(team: &mut Team, count: usize) {
    // One root several times over gets ahead of its readers.
    for (turn, root) in [0, 0, 0, 0, 0, 0, team.size() - 1].into_iter().enumerate() {
        let mut buffer = words(team.me, turn, count);
        // SAFETY: the span is the buffer.
        unsafe { team.broadcast(root, span(&mut buffer)) };
        assert!(buffer == words(root, turn, count));
        buffer.fill(0);
    }
}

fn all_to_alls(team: &mut Team, count: usize) {
    let (me, members) = (team.me, 0..team.size());
    let count_between = |a: usize, b: usize| count / (1 + (a + b) % 3) * usize::from(a + b != 4);
    let blocks = |block: &dyn Fn(usize) -> Vec<u64>| members.clone().map(block).collect::<Vec<_>>();
    for senders in [Senders::All, Senders::AllInPlace] {
        let mut sent = blocks(&|peer| words(me, peer, count_between(me, peer)));
        let mut received = sent.clone();
        let targets: Vec<_> = received.iter_mut().map(|block| span(block)).collect();
        let apart = sent.iter_mut().map(|block| span(block)).collect();
        let sources: Vec<_> = if senders == Senders::All { apart } else { targets.clone() };
        // SAFETY: the spans are the blocks.
        let outcome = unsafe { team.transfer(senders, Outgoing::Each(&|peer| sources[peer]), |peer| targets[peer]) };
        assert_eq!(outcome, Ok(()));
        sent.iter_mut().for_each(|block| block.fill(0));
        assert!(received == blocks(&|peer| words(peer, me, count_between(me, peer))));
    }
}

fn sums(team: &mut Team, count: usize) {
    let (me, size) = (team.me, team.size());
    let sum = |index| (0..size).map(|from| (from << 44 | index) as u64).sum::<u64>();
    let (all, at_root, scattered) =
        (0..count, 0..count * usize::from(me == size - 1), me * count / size..(me + 1) * count / size);
    for wanted in [all, at_root, scattered] {
        for in_place in [false, true] {
            let (mut operand, mut apart) = (words(me, 0, count), vec![0; wanted.len()]);
            let (kernel, source) = (Operation::Sum.kernel(Element::Unsigned, 8).unwrap(), span(&mut operand));
            let target = if in_place { source } else { span(&mut apart) }.start;
            // SAFETY: the spans are the vectors.
            unsafe { team.reduce(&Reduction { kernel, source, wanted: 8 * wanted.start..8 * wanted.end, target }) };
            let result = if in_place { &operand[..wanted.len()] } else { &apart };
            assert!(result.iter().copied().eq(wanted.clone().map(sum)), "{count} words, {wanted:?}, {in_place}");
        }
    }
}

#[test]
fn broadcasts_reach_everyone() {
    in_every_team(broadcasts);
}

#[test]
fn all_to_alls_deliver_uneven_blocks() {
    in_every_team(all_to_alls);
}

#[test]
fn reductions_give_each_member_its_part() {
    in_every_team(sums);
}

#[test]
fn a_team_of_128_works() {
    run(
        128,
        |me| me % 5 != 0,
        |team| {
            for count in [1, 300] {
                broadcasts(team, count);
                all_to_alls(team, count);
                sums(team, count);
            }
        },
    );
}

#[test]
fn nobody_leaves_a_barrier_early() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    for size in [2, 8, 9, 20] {
        let arrivals: &AtomicUsize = Box::leak(Box::default());
        run(
            size,
            |_| true,
            move |team| {
                for round in 1..10 {
                    arrivals.fetch_add(1, Relaxed);
                    team.barrier();
                    assert!(arrivals.load(Relaxed) >= round * size);
                }
            },
        );
    }
}

#[test]
fn too_much_data_is_cut_short_and_reported() {
    run(
        2,
        |_| false,
        |team| {
            let (mut source, mut target) = ([7; 3], [0; 3]);
            let room = span(&mut target[..2]);
            // SAFETY: the spans are in the arrays.
            let outcome = unsafe { team.transfer(Senders::All, Outgoing::Same(span(&mut source)), |_| room) };
            assert_eq!(outcome, Err(Truncated));
            assert_eq!(target, [7, 7, 0]);
        },
    );
}

#[test]
fn a_board_is_reused_only_once_its_readers_have_caught_up() {
    let mut stock = Boards::new(None);
    let boards = [stock.take().unwrap(), stock.take().unwrap()];
    let (mut leader, mut follower) = (member(0, &boards, true), member(1, &boards, true));
    leader.follow_leader();
    stock.leave(leader);
    assert_ne!(stock.take().unwrap().address(), boards[0].address());
    follower.follow_leader();
    assert_eq!(stock.take().unwrap().address(), boards[0].address());
}
